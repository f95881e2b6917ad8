"""The project: the top of the repository that holds a workspace, or else the workspace itself."""

import os
from pathlib import Path

from luff.core.conversation import storable
from luff.errors import UsageError

# The names of a folder's instructions for agents. The first that is there counts.
GUIDES = ("AGENTS.md", "CLAUDE.md", "GEMINI.md")


def project_of(workspace: Path) -> Path:
    """A repository of dotfiles, whose top is the home folder or above it, is not a project."""
    home = Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 - Path's can raise
    for folder in (workspace, *workspace.parents):
        if home.is_relative_to(folder):
            break
        if os.path.lexists(folder / ".git"):
            return folder
    return workspace


def lineage(workspace: Path, project: Path | None = None) -> list[Path]:
    """The folders from the top of the project down to the workspace."""
    folders = [workspace, *workspace.parents]
    return folders[folders.index(project or project_of(workspace)) :: -1]


def checked_folder(path: Path, what: str = "The workspace") -> Path:
    if not path.is_dir():
        raise UsageError(f"{what} {path} is not a folder.")
    if storable(str(path.resolve())) != str(path.resolve()):
        raise UsageError(f"{what} {path!r} has a name that is not UTF-8. Rename it.")
    return path.resolve()
