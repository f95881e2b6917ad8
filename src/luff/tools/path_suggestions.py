"""Suggestions for `@path`: any file whose path has the typed characters in order, the closest first."""

import heapq
import itertools
import re
from pathlib import Path

from luff.settings.project import project_of
from luff.tools import walk

MAX_FILES = 30_000
SUGGESTIONS = 20


def listing_of(root: Path) -> str:
    """Its files and folders, one a line."""
    files = [path.relative_to(root) for path in itertools.islice(walk.files(root, project_of(root)), MAX_FILES)]
    folders = {
        f"{folder.as_posix()}/" for parent in {each.parent for each in files} for folder in (parent, *parent.parents)
    }
    return "\n".join([*(each.as_posix() for each in files), *folders - {"./"}])


def closest(listing: str, typed: str) -> list[str]:
    query = typed.casefold().removeprefix("./")
    # One pass over one string keeps this within a key's time, however many files there are.
    pattern = "".join(rf"[^\n{re.escape(each)}]*+{re.escape(each)}" for each in query)
    names = re.findall(rf"^{pattern}.*", listing, re.IGNORECASE | re.MULTILINE)

    def distance(name: str) -> tuple[bool, bool, bool, int]:
        path = name.casefold()
        base = path.rstrip("/").rpartition("/")[2]
        return not (path.startswith(query) or base.startswith(query)), query not in base, query not in path, len(name)

    others = (name for name in names if name and not (name == typed and name.endswith("/")))
    return heapq.nsmallest(SUGGESTIONS, others, key=distance)
