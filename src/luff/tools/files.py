"""Reading, writing and editing files."""

import functools
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, BinaryIO

from msgspec import Meta
from msgspec.structs import replace

from luff import disk
from luff.core.calls import Output
from luff.core.conversation import MAX_IMAGE_BYTES, Image
from luff.core.events import FileChange, Preview
from luff.core.state.files import KnownFiles
from luff.core.text import counted
from luff.snapshots.objects import Objects
from luff.snapshots.versions import ABSENT, digest, version_of
from luff.threads import in_thread
from luff.tools import diffs, editing
from luff.tools.errors import ToolError
from luff.tools.invocation import Invocation
from luff.tools.traits import Arguments, Need, described
from luff.tools.workspace import Workspace

MAX_EDIT_BYTES = editing.MAX_BYTES
SMALL_BYTES = 32 * 1024  # It is read in less time than a thread takes to start.
MAX_LINE_BYTES = 2000  # in a file that is too large to be shown at once
MAX_PREVIEW = 500_000


@described("Read", kind="read", needs=Need.READ, read_only=True)
async def read_file(
    call: Invocation,
    path: str,
    offset: Annotated[int, Meta(ge=0), "The first line to show, counted from 1."] = 1,
    limit: Annotated[int, Meta(ge=1), "The most lines to show."] = 2000,
) -> Output:
    """Read a text file or an image. Each line is shown after its number and a tab, which are not part of the file."""
    real = call.workspace.resolve(path)
    size = _regular(real, path).st_size
    read = functools.partial(_read, call, real, path, size, max(offset, 1), limit)
    return read() if size <= SMALL_BYTES else await in_thread(read)


def _read(call: Invocation, real: Path, path: str, size: int, first: int, limit: int) -> Output:
    with real.open("rb") as file:
        if image := Image.of(start := file.read(8192)):
            if size > MAX_IMAGE_BYTES:
                raise ToolError(f"{path} is an image of {size:,} bytes, and the limit is {MAX_IMAGE_BYTES:,}.")
            return Output(f"{path} is this image.", images=(Image(image.media_type, start + file.read()),))
        if b"\0" in start:
            raise ToolError(f"{path} is not UTF-8 text: it is binary, or UTF-16 ({size:,} bytes).")
        file.seek(0)
        known = digest(file.read()) if size <= MAX_EDIT_BYTES else None
        file.seek(0)
        shown, room, number = list[str](), call.output.room, 0
        longest = max(size + 1, MAX_LINE_BYTES) if size <= room else MAX_LINE_BYTES
        left_out: list[int] = []  # lines that are shown only in part, and the first after those shown
        for number, (line, is_whole) in enumerate(_lines(file, longest), 1):
            if number < first:
                continue
            room -= len(line) + 8
            if len(shown) == limit or (shown and room < 0):
                shown.append(f"[The file goes on. Read from offset={number} for more.]")
                left_out.append(number)
                break
            shown.append(f"{number}\t{line}")
            if not is_whole:
                left_out.append(number)
    if number and not shown:
        raise ToolError(f"{path} has only {number} lines.")
    text, name = "\n".join(shown) or "(The file is empty.)", call.workspace.name(real)
    if known is None:
        return Output(text)
    unseen = call.known_files.unseen_from(name, known)
    if unseen is not None and unseen >= first:  # This read joins on to what was seen before.
        unseen = max(unseen, left_out[0]) if left_out else None
    return Output(text, digests={name: known}, unseen_from={} if unseen is None else {name: unseen})


def _written(before: bytes, arguments: Arguments) -> bytes:
    return editing.rewritten(before, arguments["content"])


def _preview_write(workspace: Workspace, known_files: KnownFiles, arguments: Arguments) -> Preview:
    path = arguments["path"]
    exists = workspace.resolve(path, writing=True).exists()
    before = _seen_content(workspace, known_files, path) if exists else b""
    return diff_preview(workspace, path, before, _written(before, arguments))


# The two writers do not await once they have looked at the file, so a cancel cannot leave their outcome in doubt.
@described("Write", kind="edit", needs=Need.WRITE, preview=_preview_write, rewrite=_written)
async def write_file(call: Invocation, path: str, content: str) -> Output:
    """Create a file, and its folders, or replace all of one that you have read. For a part, use edit_file."""
    real = call.workspace.resolve(path, writing=True)
    before = _seen_content(call.workspace, call.known_files, path) if real.exists() else None
    after = editing.rewritten(before or b"", content)
    report = f"{'Created' if before is None else 'Replaced'} {path} ({len(after):,} bytes)."
    return _store(call, real, before, after, report)


def _edited(before: bytes, arguments: Arguments, *, may_quote: bool = False) -> bytes:
    old, new, replace_all = arguments["old"], arguments["new"], arguments["replace_all"]
    content, _ = editing.replaced(before, old, new, replace_all, may_quote=may_quote)
    return content


def _preview_edit(workspace: Workspace, known_files: KnownFiles, arguments: Arguments) -> Preview:
    path = arguments["path"]
    before = _current(workspace, known_files, path)
    return diff_preview(workspace, path, before, _edited(before, arguments, may_quote=_is_open(workspace, path)))


@described("Edit", kind="edit", needs=Need.READ | Need.WRITE, preview=_preview_edit, rewrite=_edited)
async def edit_file(
    call: Invocation,
    path: str,
    old: Annotated[str, "The exact text to replace, without line numbers."],
    new: str,
    replace_all: Annotated[bool, "Replace every occurrence. Otherwise `old` must occur exactly once."] = False,
) -> Output:
    """Replace some text in a file, and keep the rest as it is."""
    real = call.workspace.resolve(path, writing=True)
    before, may_quote = _current(call.workspace, call.known_files, path), _is_open(call.workspace, path)
    after, count = await in_thread(lambda: editing.replaced(before, old, new, replace_all, may_quote=may_quote))
    if real.read_bytes() != before:
        raise _changed(path)
    name = call.workspace.name(real)
    was_seen = call.known_files.had_seen(name, digest(before))
    output = _store(call, real, before, after, f"Edited {path} ({counted(count, 'replacement')}).")
    return output if was_seen else replace(output, unseen_from={name: 1})


def diff_preview(workspace: Workspace, path: str, before: bytes, after: bytes) -> Preview:
    name = workspace.name(workspace.resolve(path, writing=True))
    diff = diffs.whole(name, before, after)
    if len(diff) > MAX_PREVIEW:
        raise ToolError(
            f"Not run: this change needs approval, and its diff is over {MAX_PREVIEW:,} characters, too long to show. "
            "Make it in smaller parts, or with a command."
        )
    return Preview("diff", diff, path=name)


def _is_open(workspace: Workspace, path: str) -> bool:
    return workspace.access(path).kind == "open"


def _lines(file: BinaryIO, longest: int) -> Iterator[tuple[str, bool]]:
    """Each line as it is shown, and whether that is all of it."""
    encoding = "utf-8-sig"
    while piece := file.readline(longest):
        line, rest, encoding = piece.decode(encoding, "replace").removesuffix("\n").removesuffix("\r"), 0, "utf-8"
        while not piece.endswith(b"\n") and (piece := file.readline(1 << 20)):
            rest += len(piece.rstrip(b"\r\n"))
        yield (f"{line} [… and {rest:,} more bytes in this line]", False) if rest else (line, True)


def _regular(real: Path, path: str) -> os.stat_result:
    try:
        status = real.stat()
    except (FileNotFoundError, NotADirectoryError):
        raise ToolError(f"{path} does not exist.") from None
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{path} is {'a folder' if real.is_dir() else 'not a regular file'}.")
    return status


def _content(real: Path, path: str) -> bytes:
    if _regular(real, path).st_size > MAX_EDIT_BYTES:
        raise ToolError(f"{path} is over 16 MiB, the limit for changing a file.")
    if not os.access(real, os.W_OK):
        raise ToolError(f"{path} is read-only.")
    return real.read_bytes()


def _current(workspace: Workspace, known_files: KnownFiles, path: str) -> bytes:
    """What a file holds, unless that has changed since the agent met it."""
    real = workspace.resolve(path, writing=True)
    content = _content(real, path)
    if known_files.has_changed(workspace.name(real), digest(content)):
        raise _changed(path)
    return content


def _seen_content(workspace: Workspace, known_files: KnownFiles, path: str) -> bytes:
    """What a file holds, if the agent has seen all of it, so that replacing it loses nothing unawares."""
    content, name = _current(workspace, known_files, path), workspace.name(workspace.resolve(path))
    if content and not known_files.had_seen(name, digest(content)):
        unseen = known_files.unseen_from(name, digest(content))
        what = f"it from line {unseen} on" if unseen and unseen > 1 else "what it holds"
        raise ToolError(
            f"{path} exists, and you had not seen {what} when you wrote this call. Nothing was written. "
            "Read it with read_file first, or use edit_file, which is the only way if a line is too long to show."
        )
    return content


def _changed(path: str) -> ToolError:
    return ToolError(f"{path} has changed since you read it. Nothing was written. Read it again first.")


def _store(call: Invocation, real: Path, before: bytes | None, content: bytes, report: str) -> Output:
    objects = Objects(call.workspace.snapshots)
    earlier = ABSENT if before is None else version_of(real.stat().st_mode, objects.put(before))
    id = objects.put(content)
    call.workspace.make_room_for(real)
    disk.replace_file(real, content)
    name = call.workspace.name(real)
    return Output(
        report,
        changed=(name,),
        digests={name: digest(content)},
        diff=diffs.short(name, before or b"", content),
        changes=(FileChange(name, earlier, version_of(real.stat().st_mode, id)),),
    )


def changed_again(workspace: Workspace, written: FileChange) -> tuple[FileChange, str] | None:
    """What has become of a file since a tool wrote it, if anything has, with the digest of what it now holds."""
    real = workspace.resolve(written.path)
    content = _content(real, written.path)
    version = version_of(real.stat().st_mode, Objects(workspace.snapshots).put(content))
    return None if version == written.after else (FileChange(written.path, written.after, version), digest(content))
