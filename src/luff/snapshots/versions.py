"""What a path holds, and the journal's way of writing that.

A version is the file's mode in octal and its object's id, such as "100644 ce0136…", or "" if there is no file. A
link's content is its target. A path is written from the workspace or, if a file tool wrote outside the project, in
full. One that is not UTF-8 is written as "./" and its percent-encoding.
"""

import contextlib
import hashlib
import os
import re
import stat
import urllib.parse
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from luff import disk
from luff.core.conversation import storable
from luff.errors import StoreError
from luff.snapshots.objects import blob_id

MAX_READ_BYTES = 32 * 1024 * 1024
LINK = stat.S_IFLNK
ABSENT = ""


def digest(content: bytes) -> str:
    """The content that a model has seen of a file is known by this."""
    return hashlib.sha256(content).hexdigest()[:32]


def version_of(mode: int, id: str) -> str:
    return f"{LINK if stat.S_ISLNK(mode) else mode:o} {id}"


def parts_of(version: str) -> tuple[int, str]:
    if not (match := re.fullmatch(r"(10[0-7]{4}|120000) ([0-9a-f]{40})", version)):
        raise StoreError("The record of what it held is damaged.")
    return int(match[1], 8), match[2]


class Content(Struct, frozen=True):
    mode: int
    data: bytes

    @property
    def is_link(self) -> bool:
        return self.mode == LINK

    @property
    def is_text(self) -> bool:
        return not self.is_link and b"\0" not in self.data[:8000]

    @property
    def version(self) -> str:
        return version_of(self.mode, blob_id(self.data))


def version_or_absent(content: Content | None) -> str:
    return content.version if content else ABSENT


class Tree(Struct, frozen=True):
    """The files of a project. Nothing here follows a link."""

    root: Path  # the workspace
    project: Path
    private: tuple[Path, ...] = ()  # Luff's own, which may lie in the project
    folder_modes: Mapping[str, int] = {}  # for those that have to be made again

    def name_of(self, path: Path) -> str:
        name = os.path.relpath(path, self.root).replace(os.sep, "/")
        return name if storable(name) == name else f"./{urllib.parse.quote(os.fsencode(name))}"

    def path_of(self, name: str) -> Path:
        written = os.fsdecode(urllib.parse.unquote_to_bytes(name)) if name.startswith("./") else name
        path = Path(os.path.normpath(self.root / written))
        is_placed = self.project in path.parents or Path(written).is_absolute()
        if "\0" in written or not is_placed or any(map(path.is_relative_to, self.private)):
            raise StoreError("It is not a file of the project.")
        return path

    def folders_of(self, path: Path) -> list[Path]:
        """Those that lead to it, the outermost first: from the top of the project, if it lies in that."""
        return [folder for folder in reversed(path.parents) if not self.project.is_relative_to(folder)]

    def obstacle_to(self, path: Path) -> Path | None:
        """A file or a link that stands where one of its folders should be."""
        return next((it for it in self.folders_of(path) if it.is_symlink() or (it.exists() and not it.is_dir())), None)

    def read(self, path: Path) -> Content | None:
        """None if there is no file, though there may be a folder."""
        if self.obstacle_to(path) or not os.path.lexists(path):
            return None
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return Content(LINK, os.readlink(os.fsencode(path)))  # noqa: PTH115 - Path would tidy the target
        return None if stat.S_ISDIR(mode) else Content(mode, disk.read_regular(path, MAX_READ_BYTES))

    def version_at(self, path: Path) -> str:
        return version_or_absent(self.read(path))

    def write(self, path: Path, content: Content) -> None:
        if obstacle := self.obstacle_to(path):
            raise StoreError(f"{self.name_of(obstacle)} is not a folder.")
        if path.is_dir() and not path.is_symlink():
            for folder, _, _ in os.walk(path, topdown=False):
                Path(folder).rmdir()
        for missing in (folder for folder in self.folders_of(path) if not folder.is_dir()):
            missing.mkdir()
            if self.project in missing.parents and (mode := self.folder_modes.get(self.name_of(missing))):
                missing.chmod(stat.S_IMODE(mode) | stat.S_IRWXU)
        if content.is_link:
            disk.put_link(path, content.data)
        else:
            disk.put_file(path, content.data, stat.S_IMODE(content.mode))

    def remove(self, path: Path) -> None:
        """Also the folders of the project that this leaves empty, but never the workspace."""
        path.unlink()
        self.remove_empty_folders_of(path)

    def remove_empty_folders_of(self, path: Path) -> None:
        if self.obstacle_to(path):
            return
        with contextlib.suppress(OSError):  # The first that is not empty ends it.
            for folder in reversed(self.folders_of(path)):
                if self.project in folder.parents and not self.root.is_relative_to(folder) and folder.exists():
                    folder.rmdir()
