"""Diffs, and previews of what would be taken back, as Markdown."""

from collections.abc import Iterable

from luff.acp.calls import fenced
from luff.core import attached
from luff.core.features.undo import Diff, Undo
from luff.core.text import counted, one_line
from luff.presentation import past as words

MAX_LINES = 2000  # of all the diffs in one text. The files after that are only named.


def diff_of(found: Diff) -> str:
    files = ((f"{file.path} {words.size_of(file)} {file.remark}", file.diff) for file in found.files)
    return "\n\n".join([*_with_diffs(files), words.total_of(found), *found.notes, found.limits])


def preview_of(shown: Undo) -> str:
    files = ((f"{words.heading(file)} {file.reason}{file.remark}", file.diff) for file in shown.files)
    left_behind = (f"Left behind: {one_line(attached.split(text)[0], 200)}" for text in shown.left_behind)
    return "\n\n".join([*_with_diffs(files), *left_behind, *shown.notes, shown.limits])


def refusals_of(shown: Undo) -> str:
    return " ".join(f"{file.path}: {file.reason.rstrip('.')}." for file in shown.files if file.action == "refuse")


def _with_diffs(files: Iterable[tuple[str, str]]) -> list[str]:
    """Each file comes with its heading, which is fenced too, since a path could be taken for Markdown."""
    parts, room = [], MAX_LINES
    for heading, diff in files:
        lines = diff.splitlines()
        more = [f"… {counted(len(lines) - room, 'more line')}"] if len(lines) > room else []
        parts.append(fenced("\n".join([heading.strip(), *lines[:room], *more]), "diff"))
        room = max(room - len(lines), 0)
    return parts
