"""Where an agent works, and the one place that decides whether a file may be shown to a model."""

import functools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from msgspec import Struct

from luff.core.conversation import storable
from luff.snapshots.versions import Tree
from luff.system import private_folder
from luff.tools.errors import ToolError

if TYPE_CHECKING:
    from luff.tools.buffers import Buffers

# Writing to these can make a program run later, or change what Luff allows.
PROTECTED = (".luff", ".git", ".mcp.json")


class OutsideError(ToolError):
    pass


class Access(Struct, frozen=True):
    """An `open` path is read unasked, a `secret` or `outside` one with approval, and a `closed` one never."""

    kind: Literal["open", "secret", "closed", "outside"]
    reason: str = ""  # a clause, such as "the deny rule read_file(.env) closes it"


OPEN = Access("open")


class ReadingRules(Protocol):
    def closing(self, path: Path, *, searching: bool) -> str | None:
        """The deny rule that closes this path. One for `grep` closes it only to searches."""

    def denial(self, tool: str, spellings: Iterable[Path]) -> str | None:
        """The deny rule that keeps this tool from a path."""

    def opens(self, path: Path) -> bool:
        """Whether an allow rule names it, so that it may be read though it is a secret."""

    def reaches(self, path: Path) -> bool:
        """Whether an allow rule covers it, so that it may be read though it is outside."""


class Workspace(Struct, frozen=True):
    root: Path  # with links resolved, like the paths below
    project: Path  # It holds the root, and may be read.
    outputs: Path  # the session's own files, which may be read as well
    private: tuple[Path, ...] = ()  # Luff's settings and store, which a workspace such as ~ contains
    rules: ReadingRules | None = None
    skills: tuple[Path, ...] = ()  # their folders, which may be read too
    inherited: tuple[Path, ...] = ()  # the `outputs` of the sessions that it was forked from, which its history names
    added: tuple[Path, ...] = ()  # further folders that count as the workspace
    confined: bool = True  # No approval takes the tools beyond these folders.
    buffers: "Buffers | None" = None  # the unsaved text in the user's editor

    @property
    def snapshots(self) -> Path:
        """Where what files held is kept, for an undo."""
        return self.outputs / "undo"

    @property
    def scratch(self) -> Path:
        """The session's own folder, in which anything may be written."""
        return self.outputs / "scratch"

    @property
    def tree(self) -> Tree:
        return Tree(self.root, self.project, self.private)

    def access(self, path: str | Path) -> Access:
        """Whether a model may be shown this path. A link is as closed as its own name, or as what it leads to."""
        written, real = self.spellings(path)
        access = self.access_of_real(real)
        if written == real or access.kind == "closed":
            return access
        by_name = self.access_of_real(written)
        return by_name if by_name.kind in ("closed", "secret") else access

    def access_of_real(self, path: Path, *, searching: bool = False) -> Access:
        """As `access`, for a full path that is known to have no link in it."""
        from luff.tools.secret_files import is_secret

        is_lent = self._is_lent(path)
        if self.rules and (rule := self.rules.closing(path, searching=searching)):
            return Access("closed", f"the deny rule {rule} closes it")
        if not is_lent and _within(path, *self.private):
            return Access("closed", "it is part of Luff's own settings or store")
        if is_secret(path) and not (self.rules and self.rules.opens(path)):
            return Access("secret", "it is a usual place for secrets")
        if not (is_lent or self._is_in_reach(path)):
            return Access("outside", "it leads out of the project")
        return OPEN

    def resolve(self, path: str, *, writing: bool = False) -> Path:
        """Where `path` really leads, if the tools can go there. They use this result, never the path as written."""
        if "\0" in path:
            raise ToolError("A path cannot hold a NUL character.")
        real = self.spellings(path)[1]
        if storable(str(real)) != str(real):
            raise ToolError(f"{storable(path)} leads to a name that is not UTF-8.")
        if self.is_scratch(real) or (not writing and self._is_lent(real)):
            return real
        if self.confined and not (self.is_writable(real) if writing else self._is_in_reach(real)):
            raise OutsideError(f"{path} leads outside the workspace, {self.root}.")
        if _within(real, *self.private):
            raise OutsideError(f"{path} is part of Luff's own settings or store.")
        return real

    def is_readable(self, real: Path) -> bool:
        """Whether it lies where reading needs no approval. It may still be closed or secret."""
        return self._is_lent(real) or (self._is_in_reach(real) and not _within(real, *self.private))

    def is_writable(self, real: Path) -> bool:
        """Whether it lies where the approval mode decides about a write."""
        return _within(real, self.root, *self.added)

    def is_scratch(self, real: Path) -> bool:
        return _within(real, self.scratch)

    def buffers_for(self, real: Path) -> "Buffers | None":
        """An editor is asked only about the project's files."""
        is_in_project = _within(real, self.project, *self.added) and not _within(real, *self.private, self.outputs)
        return self.buffers if is_in_project else None

    def as_read(self, real: Path, on_disk: bytes) -> bytes:
        """The unsaved content that the last read of this file showed, or else what is on disk."""
        return self.buffers.as_read(real, on_disk) if self.buffers else on_disk

    def denial(self, tool: str, path: str) -> str | None:
        """The deny rule that keeps this tool from the path, if there is one."""
        return self.rules.denial(tool, self.spellings(path)) if self.rules else None

    def spellings(self, path: str | Path) -> tuple[Path, Path]:
        """The full path as it is written, and with its links resolved."""
        full = self.root / os.path.expanduser(path)  # noqa: PTH111 - Path's can raise
        return Path(os.path.normpath(full)), Path(os.path.realpath(full))

    def name(self, path: Path) -> str:
        """How a path is shown to the model."""
        return ("/".join(path.parts[len(self.root.parts) :]) or ".") if _within(path, self.root) else path.as_posix()

    def is_protected(self, path: str) -> bool:
        # Some file systems ignore case, and Windows ignores a name's trailing dots and spaces.
        names = map(self.name, self.spellings(path))
        parts = {part.casefold().rstrip(". ") for name in names for part in name.split("/")}
        folders = [Path(os.path.realpath(self.root / name)) for name in PROTECTED]
        return not parts.isdisjoint(PROTECTED) or any(map(self.resolve(path).is_relative_to, folders))

    def make_room_for(self, file: Path) -> None:
        """Make a new file's folders, but not the workspace: its user has moved or deleted it."""
        if not self.root.is_dir():
            raise ToolError(f"The workspace {self.root} is gone: it was moved or deleted. Stop, and tell the user.")
        if self.is_scratch(file):
            private_folder(self.scratch)
        file.parent.mkdir(parents=True, exist_ok=True)

    def _is_in_reach(self, path: Path) -> bool:
        if _within(path, self.project, *self.added):
            return True
        return not self.confined and self.rules is not None and self.rules.reaches(path)

    def _is_lent(self, path: Path) -> bool:
        """The snapshots are not, since they hold what secret files held too."""
        if not _within(path, self.outputs, *self.inherited, *self.skills):
            return False
        return not _within(path, *(folder / self.snapshots.name for folder in (self.outputs, *self.inherited)))


def _within(path: Path, *folders: Path) -> bool:
    """As `Path.is_relative_to`, which took a tenth of a step."""
    return (os.path.normcase(path) + os.sep).startswith(_prefixes(folders))


@functools.lru_cache(256)
def _prefixes(folders: tuple[Path, ...]) -> tuple[str, ...]:
    return tuple(os.path.normcase(folder).rstrip(os.sep) + os.sep for folder in folders)
