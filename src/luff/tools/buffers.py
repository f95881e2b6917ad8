"""The text that an editor shows and has not saved.

A read shows that text in the place of the file. A write never works on it. Instead the editor is asked to save, and
the write then changes the file on disk like any other. So the snapshot from before the write holds the user's edits,
and an undo leads back to them.

An editor does not say whether a buffer is unsaved. It only gives the text, which may also differ from the disk because
the editor has yet to reload the file. So text that the file is known to have held lately does not count as unsaved.
"""

from pathlib import Path
from typing import Protocol

from msgspec import Struct

from luff import disk
from luff.core.conversation import storable
from luff.decoding import MARK
from luff.snapshots.versions import digest
from luff.tools.errors import ToolError

MAX_BYTES = 2 * 1024 * 1024


class Editor(Protocol):
    async def text_of(self, path: Path) -> str | None:
        """None if the editor cannot say."""

    async def save(self, path: Path, text: str) -> None:
        """It does nothing if the editor cannot save, or will not."""


class Unsaved(Struct, frozen=True):
    text: str  # as the editor gave it
    on_disk: bytes

    @property
    def content(self) -> bytes:
        """What a save would write: the text with the file's own byte-order mark and line endings."""
        text = storable(self.text).removeprefix(MARK)
        if self.on_disk.count(b"\r\n") == self.on_disk.count(b"\n") > 0:
            text = text.replace("\r\n", "\n").replace("\n", "\r\n")
        return (MARK + text if self.on_disk.startswith(MARK.encode()) else text).encode()


class Buffers:
    """Those of one session. Its paths have their links resolved, and have passed the checks on what may be read."""

    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._read: dict[Path, Unsaved] = {}  # what the last read of each file showed
        self._held: dict[Path, set[str]] = {}  # each file's versions, since the editor was last seen to be up to date
        self._conflicts: set[Path] = set()  # the files that changed on disk while they had unsaved text

    async def read(self, real: Path) -> bytes | None:
        """The file's unsaved content, if it has any."""
        if unsaved := await self._unsaved(real):
            self._read[real] = unsaved
            return unsaved.content
        self._read.pop(real, None)
        return None

    def as_read(self, real: Path, on_disk: bytes) -> bytes:
        """What a write would start from, as far as that is known without asking the editor."""
        unsaved = self._read.get(real)
        return unsaved.content if unsaved and unsaved.on_disk == on_disk else on_disk

    async def to_save(self, real: Path, path: str) -> Unsaved | None:
        """What must be saved before a write. Raises unless that is just what the last read showed."""
        unsaved = await self._unsaved(real)
        if unsaved is None:
            self._read.pop(real, None)
        elif real in self._conflicts:
            raise ToolError(
                f"{path} has changed on disk, and also has unsaved changes in the user's editor. "
                "Nothing was written. Ask the user to save the file or to reload it."
            )
        elif unsaved != self._read.get(real):
            raise ToolError(
                f"{path} has unsaved changes in the user's editor that you have not read. Nothing was written. "
                "Read it with read_file first."
            )
        return unsaved

    async def save(self, real: Path, path: str, unsaved: Unsaved) -> None:
        await self._editor.save(real, unsaved.text)
        if _plain_file(real) == unsaved.on_disk:
            raise ToolError(
                f"{path} has unsaved changes in the user's editor, and the editor did not save them. "
                "Nothing was written. Ask the user to save the file."
            )
        self._read.pop(real, None)
        self.note_written(real, unsaved.content)

    def note_written(self, real: Path, content: bytes) -> None:
        self._held.setdefault(real, set()).add(_version(content.decode(errors="replace")))

    async def _unsaved(self, real: Path) -> Unsaved | None:
        on_disk = _plain_file(real)
        if on_disk is None or (text := await self._editor.text_of(real)) is None:
            return None
        shown, saved = _version(text), _version(on_disk.decode())
        if shown == saved:
            self._held[real] = {saved}
            self._conflicts.discard(real)
            return None
        held = self._held.setdefault(real, set())
        held.add(saved)
        if shown in held:
            return None
        earlier = self._read.get(real)
        if earlier and saved not in (_version(earlier.on_disk.decode()), _version(earlier.text)):
            self._conflicts.add(real)
        return Unsaved(text, on_disk)


def _plain_file(real: Path) -> bytes | None:
    """None unless it is text in UTF-8. An editor may decode any other file wrongly, and a save would then damage it."""
    try:
        content = disk.read_regular(real, MAX_BYTES)
        is_binary = "\0" in content.decode()
    except (OSError, UnicodeError):
        return None
    return None if is_binary else content


def _version(text: str) -> str:
    """Editors differ in whether their text has the byte-order mark, carriage returns and the last line's ending."""
    return digest(storable(text).removeprefix(MARK).replace("\r\n", "\n").removesuffix("\n").encode())
