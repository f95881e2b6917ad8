"""What the agent has changed, as a person reads it."""

import os
import stat
from collections.abc import Sequence
from typing import Literal

from luff.core.conversation import storable
from luff.core.events import FileChange
from luff.core.features.undo import Diff, FileDiff
from luff.core.ledger import by_path
from luff.core.text import some_of
from luff.decoding import decode
from luff.errors import LuffError, NotFoundError
from luff.sessions.past import Past
from luff.snapshots.reverting import ConflictingEditError, Reverter
from luff.snapshots.versions import Content
from luff.tools import diffs

FILE_CHARACTERS = 500_000
ALL_CHARACTERS = 5_000_000


class Describer:
    """Tells the differences of many files. Past a limit for all together, it only says that it does not."""

    def __init__(self) -> None:
        self._room = ALL_CHARACTERS

    def describe(self, name: str, before: Content | None, after: Content | None) -> tuple[str, str]:
        """A unified diff, and a remark on what that cannot show."""
        if self._room <= 0:
            return "", "There is no room to show this file too."
        diff, remark = _of_data(name, before, after)
        if (more := len(diff) - FILE_CHARACTERS) > 0:
            diff, remark = diff[:FILE_CHARACTERS], f"The diff has {more:,} more characters."
        self._room -= len(diff)
        return diff, storable(f"{_of_kind(before, after)} {remark}".strip())


def diff_of(past: Past, turn: str | None) -> Diff:
    if turn is not None and not any(event.turn == turn for event in past.state.events):
        raise NotFoundError(f"Session {past.mailbox.id} has no turn {turn!r:.80}.")
    ledger, describer = past.ledger, Describer()
    files, notes = [], ledger.notes(turn=turn)
    chosen = (change.file for change in ledger.standing if turn in (None, change.origin.turn))
    for path, changes in by_path(chosen).items():
        try:
            before, after = _ends_of(past, changes)
        except (LuffError, OSError) as error:
            notes.append(f"The changes to {path} cannot be shown. {error}")
            continue
        if before != after:
            files.append(file_diff(describer, path, before, after))
    if running := [origin.description for origin in ledger.running if turn in (None, origin.turn)]:
        notes.append(f"Still running, so not all of their changes are here: {some_of(running, 3)}.")
    return Diff(files, notes)


def file_diff(describer: Describer, path: str, before: Content | None, after: Content | None) -> FileDiff:
    text, remark = describer.describe(path, before, after)
    added, removed = _counts(text)
    return FileDiff(path, _status(before, after), text, added, removed, remark)


def _ends_of(past: Past, changes: Sequence[FileChange]) -> tuple[Content | None, Content | None]:
    """The file as the last change left it and, before that, as it would be with only others' edits."""
    last = changes[-1]
    is_known_by_digest = any(" " not in version for it in changes for version in (it.before, it.after) if version)
    reverter = Reverter(past.objects, past.tree.read(past.tree.path_of(last.path)) if is_known_by_digest else None)
    after = reverter.content_of(last.after)
    try:
        return reverter.without(changes, after), after
    except ConflictingEditError:
        return reverter.content_of(changes[0].before), after


def _status(before: Content | None, after: Content | None) -> Literal["added", "changed", "deleted"]:
    if before is None:
        return "added"
    return "deleted" if after is None else "changed"


def _counts(diff: str) -> tuple[int, int]:
    marks = [line[:1] for line in diff.partition("\n@@")[2].split("\n")]
    return marks.count("+"), marks.count("-")


def _of_kind(before: Content | None, after: Content | None) -> str:
    if any(each and each.is_link for each in (before, after)):
        return f"It goes from {_kind(before)} to {_kind(after)}."
    if before and after and before.mode != after.mode:
        return f"Its mode goes from {stat.S_IMODE(before.mode):o} to {stat.S_IMODE(after.mode):o}."
    return ""


def _kind(content: Content | None) -> str:
    if content is None:
        return "nothing"
    return f"a link to {os.fsdecode(content.data)}" if content.is_link else "a file"


def _of_data(name: str, before: Content | None, after: Content | None) -> tuple[str, str]:
    files = [each if each and not each.is_link else None for each in (before, after)]
    old, new = (each.data if each else b"" for each in files)
    if old == new:
        return "", "It is empty." if not old and files.count(None) == 1 else ""
    if decode(old).is_binary or decode(new).is_binary:
        return "", f"It is not text, and goes from {len(old):,} to {len(new):,} bytes."
    diff = diffs.whole(name, old, new)
    return diff, "" if diff else "Only its line endings or its encoding change."
