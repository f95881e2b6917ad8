"""Where a project's repository keeps its state. In a worktree that is outside the project."""

import contextlib
from pathlib import Path

from msgspec import Struct

from luff.disk import read_regular


class GitFolders(Struct, frozen=True):
    own: Path
    common: Path  # It has the objects, the config and the hooks.


def git_folders_of(project: Path) -> GitFolders | None:
    """A `.git` file could name any folder, so it counts only if that folder names it in return."""
    entry = project / ".git"
    if entry.is_dir():
        return GitFolders(entry.resolve(), entry.resolve()) if entry.resolve().is_relative_to(project) else None
    with contextlib.suppress(OSError, ValueError):
        own = _named_in(entry, "gitdir:")
        if own.parent.name == "worktrees" and _named_in(own / "gitdir") == entry:
            return GitFolders(own, own.parents[1])
        if any(own.is_relative_to(folder / ".git" / "modules") for folder in project.parents):  # a submodule
            return GitFolders(own, own)
    return None


def _named_in(file: Path, label: str = "") -> Path:
    return (file.parent / read_regular(file, 10_000).decode().removeprefix(label).strip()).resolve()
