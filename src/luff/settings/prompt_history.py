"""What the user has typed in the terminal, as one JSON value a line. The oldest come first."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec import Struct

from luff.disk import replace_file
from luff.settings.home import luff_home
from luff.system import private_folder

RECALLED_BYTES, RECALLED_ENTRIES = 2 * 1024 * 1024, 1000


class Entry(Struct, frozen=True):
    text: str
    time: float = 0.0
    workspace: str | None = None
    pasted: list[str] | None = None  # the paths that follow an @ in its pastes, or None if that is not known


def path() -> Path:
    return luff_home() / "history.jsonl"


def latest(file: Path) -> list[Entry]:
    """It is a convenience, so a file that cannot be used never stops a message."""
    lines: list[bytes] = []
    with contextlib.suppress(OSError), file.open("rb") as opened:
        opened.seek(max(0, file.stat().st_size - RECALLED_BYTES))
        lines = opened.readlines()
    return [entry for line in lines[-RECALLED_ENTRIES:] if (entry := _entry(line))]


def add(file: Path, entry: Entry) -> None:
    with contextlib.suppress(OSError):
        private_folder(file.parent)
        file.touch(mode=0o600)
        with file.open("a", encoding="ascii") as opened:
            opened.write(json.dumps(msgspec.structs.asdict(entry)) + "\n")


def prune(file: Path, is_doomed: Callable[[Entry], bool], *, dry_run: bool) -> int:
    """Returns how many entries go. A line that cannot be read goes too, since nobody can say what it holds."""
    lines = file.read_bytes().splitlines(keepends=True) if file.exists() else []
    kept = [line for line in lines if (entry := _entry(line)) and not is_doomed(entry)]
    if len(kept) < len(lines) and not dry_run:
        replace_file(file, b"".join(kept))
    return len(lines) - len(kept)


def _entry(line: bytes) -> Entry | None:
    """A line may also be a bare string, which has no time and no workspace."""
    try:
        value = json.loads(line)
        return Entry(value) if isinstance(value, str) else msgspec.convert(value, Entry)
    except (ValueError, RecursionError, msgspec.ValidationError):
        return None
