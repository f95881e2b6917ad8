"""Reading, writing and editing files."""

import functools
import os
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from luff import disk
from luff.core.calls import Output
from luff.core.conversation import Image
from luff.core.events import FileChange, Preview
from luff.core.state.files import KnownFiles
from luff.core.text import counted
from luff.snapshots.objects import Objects
from luff.snapshots.versions import ABSENT, digest, version_of
from luff.threads import in_thread
from luff.tools import diffs, editing, pdf, reading
from luff.tools.errors import ToolError
from luff.tools.invocation import Invocation
from luff.tools.traits import Arguments, Need, described
from luff.tools.workspace import Workspace

MAX_EDIT_BYTES = editing.MAX_BYTES
SMALL_BYTES = 32 * 1024  # It is read in less time than a thread takes to start.
MAX_PREVIEW = 500_000


@described("Read", kind="read", needs=Need.READ, read_only=True)
async def read_file(
    call: Invocation,
    path: str,
    offset: Annotated[int, Meta(ge=0), "The first line to show, counted from 1."] = 1,
    limit: Annotated[int, Meta(ge=1), "The most lines to show."] = 2000,
    column: int = 1,  # It needs no description: a line that is cut says how to read on.
) -> Output:
    """Read a text file, PDF or image. Each line is shown after its number and a tab, which are not part of the file."""
    real = call.workspace.resolve(path)
    size = _regular(real, path).st_size
    window = reading.Window(first=max(offset, 1), limit=limit, column=max(column, 1), room=call.output.room)
    with real.open("rb") as file:
        start = file.read(16)
    if Image.of(start):
        return await in_thread(lambda: reading.image(real, path))
    if start.startswith(pdf.MAGIC):
        return await in_thread(lambda: Output(reading.numbered(pdf.lines(real, path, window), window, path).text))
    buffers = call.workspace.buffers_for(real)
    unsaved = await buffers.read(real) if buffers else None
    read = functools.partial(_read_text, call, real, path, window, unsaved)
    return read() if size <= SMALL_BYTES else await in_thread(read)


def _read_text(call: Invocation, real: Path, path: str, window: reading.Window, unsaved: bytes | None) -> Output:
    """With a record of how much of the file the agent has now seen."""
    shown, known = reading.text(real, path, window, unsaved)
    if known is None:
        return Output(shown.text)
    name = call.workspace.name(real)
    unseen = call.known_files.unseen_from(name, known)
    if unseen is not None and unseen >= window.first:  # This read joins on to what was seen before.
        unseen = None if shown.first_left_out is None else max(unseen, shown.first_left_out)
    return Output(shown.text, digests={name: known}, unseen_from={} if unseen is None else {name: unseen})


def _written(before: bytes, arguments: Arguments) -> bytes:
    return editing.rewritten(before, arguments["content"])[0]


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
    await _save_first(call, real, path, lambda: _seen_content(call.workspace, call.known_files, path))
    before = _seen_content(call.workspace, call.known_files, path) if real.exists() else None
    after, notes = editing.rewritten(before or b"", content)
    report = f"{'Created' if before is None else 'Replaced'} {path} ({len(after):,} bytes)."
    return _store(call, real, before, after, " ".join([report, *notes]))


def _edited(before: bytes, arguments: Arguments) -> bytes:
    return editing.replaced(before, arguments["old"], arguments["new"], arguments["replace_all"]).content


def _edit(workspace: Workspace, known_files: KnownFiles, arguments: Arguments) -> tuple[bytes, editing.Edited]:
    """What the file holds, and what the call makes of it."""
    path = arguments["path"]
    real = workspace.resolve(path, writing=True)
    before = workspace.as_read(real, _content(real, path))
    has_changed = known_files.has_changed(workspace.name(real), digest(before))
    may_quote = workspace.access(path).kind == "open"
    try:
        edited = editing.replaced(
            before, arguments["old"], arguments["new"], arguments["replace_all"], may_quote=may_quote
        )
    except ToolError as error:
        if has_changed:
            raise ToolError(f"{path} has changed since you read it. {error}") from None
        raise
    if not has_changed:
        return before, edited
    # A formatter or the user has been at it. Only text that is still there, once and to the letter, is safe to replace.
    if edited.is_loose or edited.count > 1:
        raise _changed(path)
    return before, replace(edited, notes=(*edited.notes, "Other parts of the file have changed since you read it."))


def _preview_edit(workspace: Workspace, known_files: KnownFiles, arguments: Arguments) -> Preview:
    before, edited = _edit(workspace, known_files, arguments)
    return diff_preview(workspace, arguments["path"], before, edited.content)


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
    arguments = {"path": path, "old": old, "new": new, "replace_all": replace_all}
    await _save_first(call, real, path, lambda: _edit(call.workspace, call.known_files, arguments))
    before, edited = await in_thread(lambda: _edit(call.workspace, call.known_files, arguments))
    if real.read_bytes() != before:
        raise _changed(path)
    name = call.workspace.name(real)
    was_seen = call.known_files.had_seen(name, digest(before))
    report = " ".join([f"Edited {path} ({counted(edited.count, 'replacement')}).", *edited.notes])
    output = _store(call, real, before, edited.content, report)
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


def _seen_content(workspace: Workspace, known_files: KnownFiles, path: str) -> bytes:
    """What a file holds, if the agent has seen all of it, so that replacing it loses nothing unawares."""
    real = workspace.resolve(path, writing=True)
    content, name = workspace.as_read(real, _content(real, path)), workspace.name(real)
    if known_files.has_changed(name, digest(content)):
        raise _changed(path)
    if content and not known_files.had_seen(name, digest(content)):
        unseen = known_files.unseen_from(name, digest(content))
        what = f"it from line {unseen} on" if unseen and unseen > 1 else "what it holds"
        raise ToolError(
            f"{path} exists, and you had not seen {what} when you wrote this call. Nothing was written. "
            "Read it with read_file first, or use edit_file, which is the only way if a line is too long to show."
        )
    return content


async def _save_first(call: Invocation, real: Path, path: str, rehearse: Callable[[], object]) -> None:
    """Have the user's editor save its changes to the file. `rehearse` raises if the write would be refused anyway."""
    buffers = call.workspace.buffers_for(real)
    if buffers and (unsaved := await buffers.to_save(real, path)):
        rehearse()
        await buffers.save(real, path, unsaved)


def _changed(path: str) -> ToolError:
    return ToolError(f"{path} has changed since you read it. Nothing was written. Read it again first.")


def _store(call: Invocation, real: Path, before: bytes | None, content: bytes, report: str) -> Output:
    objects = Objects(call.workspace.snapshots)
    earlier = ABSENT if before is None else version_of(real.stat().st_mode, objects.put(before))
    id = objects.put(content)
    call.workspace.make_room_for(real)
    disk.replace_file(real, content)
    if buffers := call.workspace.buffers_for(real):
        buffers.note_written(real, content)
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
