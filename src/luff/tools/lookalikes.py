"""Characters and names that look the same, so that a model types one for the other."""

import os
import unicodedata
from pathlib import Path

_SPACES = dict.fromkeys([0xA0, *range(0x2000, 0x200B), 0x202F, 0x205F, 0x3000], " ")
_SINGLE_QUOTES = dict.fromkeys(range(0x2018, 0x201C), "'")
_DOUBLE_QUOTES = dict.fromkeys(range(0x201C, 0x2020), '"')
_DASHES = dict.fromkeys([*range(0x2010, 0x2016), 0x2212], "-")
_AS_TYPED = _SPACES | _SINGLE_QUOTES | _DOUBLE_QUOTES | _DASHES


def as_typed(text: str) -> str:
    """With plain spaces, quotes and dashes, and each accent joined to its letter."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).translate(_AS_TYPED)


def path_meant(root: Path, path: str, *, may_be_new: bool) -> str:
    """`path`, with each name that does not exist replaced by the only one that looks like it.

    It looks only inside `root`. The name of a file that may be new is changed only in how its accents are stored.
    """
    if "\0" in path or os.path.lexists(root / path):
        return path
    parts = list(Path(path).parts)
    for place, part in enumerate(parts):
        folder = root.joinpath(*parts[:place])
        if os.path.lexists(folder / part):
            continue
        alike = [name for name in _names(folder, root) if as_typed(name) == as_typed(part)]
        if may_be_new and place == len(parts) - 1:
            alike = [name for name in alike if unicodedata.normalize("NFC", name) == unicodedata.normalize("NFC", part)]
        if len(alike) != 1:
            break
        parts[place] = alike[0]
    return path if tuple(parts) == Path(path).parts else Path(*parts).as_posix()


def _names(folder: Path, root: Path) -> list[str]:
    if not Path(os.path.realpath(folder)).is_relative_to(root):
        return []
    try:
        return [entry.name for entry in os.scandir(folder)]
    except OSError:
        return []
