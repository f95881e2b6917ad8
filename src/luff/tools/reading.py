"""What a read shows of a file: some numbered lines, or a picture."""

import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

from msgspec import Struct

from luff import images
from luff.core.calls import Output
from luff.core.conversation import MAX_IMAGE_BYTES, Image
from luff.decoding import REPLACEMENT, UTF8, decode
from luff.snapshots.versions import digest
from luff.tools import editing
from luff.tools.errors import ToolError

MAX_LINE = 2000  # characters, in a file that is too large to be shown at once
SAMPLE_BYTES = 1024 * 1024  # A file that is too large to edit gets its encoding from this much of its start.
PIECE = 1024 * 1024  # characters of a line that are held at a time
NUMBER_BYTES = 8


class Window(Struct, frozen=True):
    """The part of a file that is asked for."""

    first: int
    limit: int
    column: int  # where the first line begins
    room: int  # in bytes


class Line(Struct, frozen=True):
    text: str  # It may be only the start of the line.
    length: int


class Shown(Struct, frozen=True):
    text: str
    first_left_out: int | None  # the first line, from the window's on, that is not shown whole


def text(real: Path, path: str, window: Window, unsaved: bytes | None = None) -> tuple[Shown, str | None]:
    """With the file's digest, unless the file is too large to edit. Any `unsaved` content is shown in its place."""
    with real.open("rb") if unsaved is None else io.BytesIO(unsaved) as file:
        size = os.fstat(file.fileno()).st_size if unsaved is None else len(unsaved)
        is_editable = size <= editing.MAX_BYTES
        data = file.read(editing.MAX_BYTES if is_editable else SAMPLE_BYTES)
        decoded = decode(data)
        if decoded.is_binary:
            raise ToolError(f"{path} is binary, or UTF-16 with no byte-order mark ({size:,} bytes).")
        with decoded.stream(file) as stream:
            shown = numbered(_lines(stream, window), window, path, cuts_lines=size > window.room)
    parts = [shown.text]
    if unsaved is not None:
        parts.append("[This is unsaved text from the user's editor. Searches and commands see the saved file.]")
    if decoded.encoding != UTF8:
        guess = "is" if decoded.has_mark else "seems to be"
        parts.append(f"[This file is not UTF-8. It {guess} {decoded.encoding}, and is shown as that.]")
    if REPLACEMENT in shown.text and not (is_editable and decoded.encode(decoded.text) == data):
        parts.append(f"[{REPLACEMENT} stands for bytes that are not valid {decoded.encoding.upper()}.]")
    return Shown("\n".join(parts), shown.first_left_out), digest(data) if is_editable else None


def numbered(lines: Iterable[Line], window: Window, path: str, *, cuts_lines: bool = True) -> Shown:
    shown, left_out, room, number = list[str](), list[int](), window.room, 0
    for number, line in enumerate(lines, 1):
        if number < window.first:
            continue
        column = 1 if shown else window.column
        if column > max(line.length, 1):
            raise ToolError(f"Line {number} of {path} has only {line.length:,} characters.")
        # A read that begins at a long line is asking for it, so that line may have all the room.
        is_wanted = not shown and (column > 1 or len(line.text.encode()) < room)
        part = _within(line.text if is_wanted or not cuts_lines else line.text[:MAX_LINE], window.room)
        rest = line.length - (column - 1) - len(part)
        mark = f" [… and {rest:,} more characters. Read on with offset={number}, column={column + len(part)}.]"
        entry = part + mark if rest else part
        room -= len(entry.encode()) + NUMBER_BYTES
        if len(shown) == window.limit or (shown and room < 0):
            shown.append(f"[The file goes on. Read from offset={number} for more.]")
            left_out.append(number)
            break
        shown.append(f"{number}\t{entry}")
        if rest or column > 1:
            left_out.append(number)
    if number and not shown:
        raise ToolError(f"{path} has only {number} lines.")
    return Shown("\n".join(shown) or "(The file is empty.)", min(left_out, default=None))


def image(real: Path, path: str) -> Output:
    with real.open("rb") as file:
        try:
            data, note = images.fitted(file.read(images.MAX_FILE_BYTES + 1))
        except ValueError as error:
            raise ToolError(f"{path} cannot be shown: {error}.") from None
    if len(data) > MAX_IMAGE_BYTES or not (picture := Image.of(data)):
        raise ToolError(f"{path} is a damaged image of {len(data):,} bytes, and the limit is {MAX_IMAGE_BYTES:,}.")
    return Output(f"{path} is this image. {note}".strip(), images=(picture,))


def _lines(stream: TextIO, window: Window) -> Iterator[Line]:
    """Of a line of any length, no more is kept than could be shown."""
    number = 0
    while piece := stream.readline(PIECE):
        number += 1
        start = window.column - 1 if number == window.first else 0
        kept, length, ending = "", 0, ""
        while piece:
            kept += piece[max(start - length, 0) :][: window.room - len(kept)]
            length, ending = length + len(piece), (ending + piece[-2:])[-2:]
            piece = "" if ending.endswith("\n") else stream.readline(PIECE)
        length -= len(ending) - len(ending.removesuffix("\n").removesuffix("\r"))
        yield Line(kept[: max(length - start, 0)], length)


def _within(text: str, size: int) -> str:
    """As much of the text as has that many bytes."""
    return text.encode()[:size].decode(errors="ignore")
