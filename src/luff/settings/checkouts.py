"""The worktrees that Luff makes. Each lies in `PROJECT.worktrees`, and has that project's settings and trust."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from luff.disk import read_regular
from luff.settings.project import project_of
from luff.settings.schema import RULE, InheritedRule

SUFFIX = ".worktrees"
MARK = "luff"  # a file in the worktree's own git folder, which tells it from one that the user has made


def worktrees_folder(project: Path) -> Path:
    return project.parent / f"{project.name}{SUFFIX}"


def main_project(project: Path) -> Path:
    """The project of which this is a worktree, or else itself."""
    if not project.parent.name.endswith(SUFFIX) or project.parent.name == SUFFIX:
        return project
    main = project.parent.with_name(project.parent.name.removesuffix(SUFFIX))
    with contextlib.suppress(OSError, ValueError):
        own = git_folder_of(project)
        # The mark counts only inside the project's own repository, where no download can have put it.
        if own.parent == _repository_of(main) / "worktrees" and (own / MARK).is_file():
            return main
    return project


def in_main_project(workspace: Path) -> Path:
    """The folder that this one is a copy of, or else itself."""
    if not any(part.endswith(SUFFIX) for part in workspace.parts):
        return workspace
    project = project_of(workspace)
    return main_project(project) / workspace.relative_to(project)


def git_folder_of(checkout: Path) -> Path:
    entry = checkout / ".git"
    if entry.is_dir():
        return entry.resolve()
    return (checkout / os.fsdecode(read_regular(entry, 10_000)).removeprefix("gitdir:").strip()).resolve()


def rules_for_copy(rules: Iterable[str], copy: Path) -> list[InheritedRule]:
    """If `copy` is a worktree: each rule that names a full path in its project, for the same path in the copy."""
    if (project := main_project(copy)) == copy:
        return []
    moved = []
    for match in filter(None, map(RULE.fullmatch, rules)):
        if match[1] in ("shell", "web_fetch") or not match[2]:
            continue
        pattern = os.path.expanduser(match[2].strip().replace("//", "/", 1))  # noqa: PTH111 - Path's can raise
        if f"{pattern}/".startswith(f"{project.as_posix()}/"):
            moved.append(InheritedRule(f"{match[1]}({copy.as_posix()}{pattern.removeprefix(project.as_posix())})"))
    return moved


def _repository_of(checkout: Path) -> Path:
    own = git_folder_of(checkout)
    return own.parents[1] if own.parent.name == "worktrees" else own
