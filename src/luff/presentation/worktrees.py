"""The words in which every face tells of a worktree."""

from pathlib import Path

from luff.core import events as ev
from luff.core.features.undo import Diff
from luff.core.features.worktrees import WorktreeChanges
from luff.core.summary import Summary
from luff.core.text import counted, one_line, some_of
from luff.presentation.past import total_of


def moved(event: ev.WorktreeEntered | ev.WorktreeLeft) -> str:
    if isinstance(event, ev.WorktreeEntered):
        return f"Working in the worktree {event.worktree.path}, on the branch {event.worktree.branch}."
    if event.agent:
        merged = f"Merged {counted(len(event.changes), 'file')} from its worktree." if event.outcome != "kept" else ""
        return f"{merged} {event.note}".strip()
    if event.outcome == "discarded":
        return f"Discarded the worktree. The session goes on in {event.workspace}."
    return f"Brought back {counted(len(event.changes), 'file')}. The session goes on in {event.workspace}."


def total(changes: WorktreeChanges) -> str:
    if not changes.files:
        return f"{changes.branch} has no change to bring to {Path(changes.project).name}."
    return f"{changes.branch}: {total_of(Diff(changes.files, []))}"


def warnings(changes: WorktreeChanges) -> list[str]:
    lines = [f"Conflict in {conflict.path}. {conflict.reason}" for conflict in changes.conflicts]
    if changes.left_out:
        lines.append(f"Ignored, too large or another repository, so not brought back: {some_of(changes.left_out, 20)}.")
    return [*lines, *changes.notes]


def company(others: list[Summary]) -> str:
    """For a session that starts where these are at work."""
    more = f" and {counted(len(others) - 1, 'other')} are" if len(others) > 1 else " is"
    return f"Session {others[0].id} ({one_line(others[0].title, 40)}){more} at work in these same files."
