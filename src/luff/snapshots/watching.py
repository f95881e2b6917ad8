"""Noticing changes to the files that deny rules name, even if a scan ignores them. Their contents are not read."""

import itertools
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from luff.snapshots.repository import signature_of

MAX_FILES = 1000  # in each place
_MADE_BY_TOOLS = re.compile(r"node_modules|__pycache__|\.venv|\..*_cache|\.git")


class Watcher:
    def __init__(self) -> None:
        self._signatures: dict[Path, dict[Path, str]] = {}

    def changed(self, places: Collection[Path]) -> set[Path]:
        """Since the last call, in the places that it was given too."""
        before, self._signatures = self._signatures, {place: _signatures_in(place) for place in places}
        compared = (before[place].items() ^ now.items() for place, now in self._signatures.items() if place in before)
        return {path for differences in compared for path, _ in differences}


def _signatures_in(place: Path) -> dict[Path, str]:
    """A place with too many files is not watched, since one more would push another out of the count."""
    files = list(itertools.islice(_files_in(place), MAX_FILES + 1))
    return {file: signature_of(file) for file in files} if len(files) <= MAX_FILES else {}


def _files_in(place: Path) -> Iterator[Path]:
    if os.path.isfile(place):  # noqa: PTH113 - Path's can raise
        yield place
    for folder, folders, names in os.walk(place):
        folders[:] = [name for name in folders if not _MADE_BY_TOOLS.fullmatch(name)]
        yield from (Path(folder, name) for name in names)
