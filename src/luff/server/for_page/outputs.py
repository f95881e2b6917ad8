"""The whole output of a call: while it runs, and when it was too long for its result."""

import contextlib
import re
from pathlib import Path

from luff.decoding import decode
from luff.errors import NotFoundError
from luff.tools.output import LIVE_SUFFIX

SHOWN_BYTES = 1024 * 1024

_GAP = re.compile(r"(?<=bytes of output are left out here\.) (?:All|The first [\d,]+ bytes) of it: .*(?=\]$)", re.M)
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


def for_reader(result: str) -> tuple[str, bool]:
    """Without the path on the server at which the rest is kept. Also returns whether there is such a rest."""
    text, gaps = _GAP.subn("", result)
    return _as_on_a_screen(text), gaps > 0


def file_of(folder: Path, call: str) -> Path:
    """Of those that hold the call's output, the one that has most of it."""
    sizes = {}
    for suffix in (LIVE_SUFFIX, ".txt", ".log") if re.fullmatch(r"[\w.:-]{1,200}", call) else ():
        with contextlib.suppress(OSError):
            path = folder / f"{call}{suffix}"
            sizes[path] = path.stat().st_size
    if not sizes:
        raise NotFoundError("This server has no more of that call's output.")
    return max(sizes, key=sizes.__getitem__)


def end_of(path: Path) -> tuple[str, bool]:
    """As much as a page can show, and whether that is all."""
    try:
        with path.open("rb") as file:
            start = file.seek(max(path.stat().st_size - SHOWN_BYTES, 0))
            data = file.read(SHOWN_BYTES)
    except OSError:
        raise NotFoundError("That call has just ended.") from None
    whole_lines = data.partition(b"\n")[2] or data if start else data
    return _as_on_a_screen(decode(whole_lines).text), not start


def _as_on_a_screen(text: str) -> str:
    """A progress bar shows its last state."""
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in _ESCAPES.sub("", text).split("\n"))
