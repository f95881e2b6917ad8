"""The files of a tree, less those that the project's ignore files name."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from luff.disk import read_regular

IGNORE_FILES = (".git/info/exclude", ".gitignore", ".ignore", ".rgignore")  # A later one has the last word.
MAX_IGNORE_BYTES = 1_000_000


class _Rules:
    """The ignore files of one folder."""

    def __init__(self, folder: Path, lines: list[str]) -> None:
        from pathspec import GitIgnoreSpec

        patterns: list[Any] = []
        for line in lines:
            with contextlib.suppress(ValueError, re.error):  # Git, too, passes over a line that is no pattern.
                patterns += GitIgnoreSpec.from_lines([line]).patterns
        self.folder, self._spec = folder, GitIgnoreSpec(patterns)
        # Most names match no pattern, and one expression tells that much faster than one for each.
        expressions = (re.sub(r"\(\?P<\w+>", "(?:", each.regex.pattern) for each in patterns if each.regex)
        self._matches_any = re.compile("|".join(f"(?:{each})" for each in expressions)).search

    def verdict(self, name: str) -> bool | None:
        """Whether they ignore this path, or None if they say nothing of it."""
        return self._spec.check_file(name).include if self._matches_any(name) else None


def entries(folder: Path, project: Path) -> Iterator[tuple[os.DirEntry[str], bool]]:
    """What is in one folder, by name, and whether each is ignored."""
    return _judged(folder, _listing(folder), _inherited(folder, project) + _own(folder))


def files(folder: Path, project: Path, is_forced: Callable[[str], bool] = lambda name: False) -> Iterator[Path]:
    """The files under a folder. Links to folders are not followed, so a walk cannot leave the workspace.

    A file or a folder whose name `is_forced` counts even if it is ignored.
    """
    return map(Path, file_entries(folder, project, is_forced))


def file_entries(
    folder: Path, project: Path, is_forced: Callable[[str], bool] = lambda name: False
) -> Iterator[os.DirEntry[str]]:
    """As `files`, in a fraction of the time that it takes to make a `Path` of each."""
    return _files(folder, _inherited(folder, project), is_forced)


def _files(folder: Path, inherited: list[_Rules], is_forced: Callable[[str], bool]) -> Iterator[os.DirEntry[str]]:
    with contextlib.suppress(PermissionError, FileNotFoundError):
        listing = _listing(folder)
        names = {entry.name for entry in listing}
        own = [] if names.isdisjoint((".git", *IGNORE_FILES)) else _own(folder)
        # A repository inside another is not subject to the outer one's rules.
        ignores = own if ".git" in names else inherited + own
        for entry, ignored in _judged(folder, listing, ignores):
            if ignored and not is_forced(entry.name):
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from _files(folder / entry.name, [] if ignored else ignores, is_forced)
            elif entry.is_file(follow_symlinks=False) or os.path.isfile(entry):  # noqa: PTH113 - links may loop
                yield entry


def _listing(folder: Path) -> list[os.DirEntry[str]]:
    return sorted(os.scandir(folder), key=lambda entry: entry.name)


def _judged(
    folder: Path, listing: list[os.DirEntry[str]], ignores: list[_Rules]
) -> Iterator[tuple[os.DirEntry[str], bool]]:
    nearest_first = [("".join(f"{part}/" for part in folder.relative_to(it.folder).parts), it) for it in ignores[::-1]]
    for entry in listing:
        name = f"{entry.name}/" if entry.is_dir(follow_symlinks=False) else entry.name
        verdicts = (rules.verdict(prefix + name) for prefix, rules in nearest_first)
        yield entry, entry.name == ".git" or next((verdict for verdict in verdicts if verdict is not None), False)


def _inherited(folder: Path, project: Path) -> list[_Rules]:
    """The rules from above `folder`, up to the top of the project. One who asks for an ignored folder gets none."""
    ignores: list[_Rules] = []
    for below, parent in zip([folder, *folder.parents], folder.parents, strict=False):
        if not parent.is_relative_to(project) or os.path.lexists(below / ".git"):
            break
        ignores = _own(parent) + ignores
    return [rules for rules in ignores if not rules.verdict(f"{folder.relative_to(rules.folder).as_posix()}/")]


def _own(folder: Path) -> list[_Rules]:
    lines: list[str] = []
    for name in IGNORE_FILES:
        with contextlib.suppress(OSError):
            lines += read_regular(folder / name, MAX_IGNORE_BYTES).decode("utf-8-sig", "replace").splitlines()
    return [_Rules(folder, lines)] if lines else []
