"""The paths that a rule's pattern means.

A pattern is written as in .gitignore, or as a full path. One with no slash in it matches a name at any depth. Any
other starts at some folder, and may be read in several ways: `/build` is a folder of the workspace, or of the file
system. A deny rule holds under every reading. An allow rule gets the narrowest, so it leads out of the project only if
it leaves no doubt: if it begins with `~`, `//` or a drive.
"""

import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

MAX_WILDCARDS = 10  # Each one multiplies the ways in which a name may fail to match.


class PathPattern:
    def __init__(self, pattern: str, lineage: Sequence[Path], *, denies: bool) -> None:
        """`lineage` goes from the project's top to the workspace. Raises `ValueError` for what is no pattern."""
        pattern = re.sub(r"(?<![\\*])\*{3,}", "*", pattern)  # As in git, these are one.
        if len(re.findall(r"\*\*?", pattern)) > MAX_WILDCARDS:
            raise ValueError("it has too many wildcards")
        is_full = pattern.startswith(("~", "//")) or bool(PurePath(pattern).drive)
        pattern = os.path.expanduser(pattern[1:] if pattern.startswith("//") else pattern)  # noqa: PTH111 - Path's can raise
        if os.name == "nt":
            pattern = pattern.replace("\\", "/")
        self._denies, self._base = denies, _folded(lineage[0] if denies else lineage[-1])
        self._anywhere = (
            None if "/" in pattern.rstrip("/") and not pattern.startswith("**/") else _spec(pattern, denies)
        )
        parts = pattern.split("/")
        # The names of the folders that hold the workspace are no wildcards, whatever characters they have.
        holders = (folder.as_posix() for folder in (lineage[-1], *lineage[-1].parents))
        known = next((holder.count("/") + 1 for holder in holders if pattern.startswith(f"{holder}/")), 0)
        plain = next((i for i, part in enumerate(parts) if i >= known and re.search(r"[*?\[\\]", part)), len(parts))
        head, tail = "/".join(parts[:plain]), "/".join(parts[plain:])
        self._rest = _spec(f"/{tail}", denies) if tail else None
        starts = [_real(Path(head or "/"))] if is_full and not denies else _starts(head, lineage, denies)
        self._starts = set() if self._anywhere else set(map(_folded, starts))
        self.places = starts if head else []  # the files and folders that it names without a wildcard

    def matches(self, path: Path) -> bool:
        """`path` is a full one. Case is ignored, as some file systems ignore it."""
        name = _folded(path)
        if self._anywhere:
            is_in_reach = self._denies or name.startswith(self._base)
            return is_in_reach and self._anywhere.match_file(name.removeprefix(self._base).strip("/"))
        below = (name[len(start) :].rstrip("/") for start in self._starts if name.startswith(start))
        return any(self._rest is None or (rest and self._rest.match_file(rest)) for rest in below)


def _starts(head: str, lineage: Sequence[Path], denies: bool) -> list[Path]:
    """Where the part of a pattern before its first wildcard may lead."""
    full = [Path(head)] if PurePath(head).is_absolute() else []
    if not denies:
        in_project = [path for path in map(_real, full) if path.is_relative_to(lineage[0])]
        return in_project or [Path(os.path.normpath(lineage[-1] / head.lstrip("/")))]
    written = [*full, *(folder / head.lstrip("/") for folder in lineage)]
    return [*(Path(os.path.normpath(path)) for path in written), *map(_real, written)]


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _folded(path: Path) -> str:
    return path.as_posix().casefold().rstrip("/") + "/"


def _spec(pattern: str, denies: bool) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    if pattern.startswith(("!", "#")):  # In a .gitignore these would be an exception and a comment.
        pattern = f"\\{pattern}"
    # Brackets may be a set of characters, or part of a name, as in `app/[id]/`.
    as_written, as_a_name = pattern.casefold(), re.sub(r"(?<!\\)[][]", r"\\\g<0>", pattern).casefold()
    for readings in ([as_written, as_a_name] if denies else [as_written], [as_a_name]):
        with contextlib.suppress(re.error):  # `[user-id]` is no set, since r comes after i.
            return GitIgnoreSpec.from_lines(readings)
    raise ValueError("its brackets are no set of characters")
