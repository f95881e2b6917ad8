"""What `luff worktree` and its commands do."""

import shlex
import sys

from msgspec import Struct

from luff.caller import only_for_the_user
from luff.cli.choosing import choose_session
from luff.cli.exits import COMPLETED, FAILED
from luff.cli.output import say, table, write, write_json
from luff.cli.previews import confirmed, show_files
from luff.core import events as ev
from luff.core.features.worktrees import WorktreeChanges
from luff.core.summary import Summary
from luff.core.text import counted
from luff.errors import LuffError, NotFoundError, UsageError
from luff.presentation import worktrees as words
from luff.sessions import projects, worktrees
from luff.sessions.mailbox import Mailbox
from luff.settings.checkouts import main_project, worktrees_folder
from luff.settings.home import current_folder
from luff.settings.project import project_of
from luff.store import Store


class _Row(Struct, frozen=True):
    session: str
    agent: str | None  # the subagent that has left it behind
    branch: str
    unsaved: str
    title: str
    path: str


async def listing(store: Store, output_format: str) -> None:
    rows = await _rows(store)
    if output_format == "json":
        write_json(rows)
    elif rows:
        lines = [[row.session, row.branch, row.unsaved or "-", row.title or "-"] for row in rows]
        write(sys.stdout, table([["SESSION", "BRANCH", "UNSAVED", "TITLE"], *lines]))
        for row in rows:
            if row.agent:
                say(
                    f"Subagent {row.agent} has left {row.path} behind. "
                    f"When you have what you need: git worktree remove --force {shlex.quote(row.path)}"
                )
    else:
        say("No session of this project has a worktree. Start one with --worktree.")


async def _rows(store: Store) -> list[_Row]:
    here = current_folder()
    folders = {path.name for path in worktrees_folder(main_project(project_of(here))).glob("*")}

    async def row(summary: Summary, place: ev.Worktree, workspace: str, agent: str | None) -> _Row:
        try:
            unsaved = _state_of(await worktrees.changes_at(store, place, workspace))
        except LuffError as error:
            unsaved = str(error)
        return _Row(summary.id, agent, place.branch, unsaved, summary.title, place.path)

    rows = []
    for summary in await projects.summaries(store, here):
        if summary.worktree:
            rows.append(await row(summary, summary.worktree, summary.workspace, None))
        for entered in await worktrees.left_by_subagents(store, summary, folders):
            rows.append(await row(summary, entered.worktree, entered.workspace, entered.agent))
    return rows


async def diff(store: Store, session: str | None, stat: bool, output_format: str) -> None:
    only_for_the_user("reads diffs")
    changes = await worktrees.changes_in(await _choose(store, session))
    if output_format == "json":
        write_json(changes)
    else:
        _show(changes, stat=stat)


async def bring_back(store: Store, session: str | None, mark_conflicts: bool, drop_left_out: bool, yes: bool) -> int:
    only_for_the_user("brings a worktree's changes back")
    mailbox = await _choose(store, session)
    worktrees.check_at_rest(await mailbox.summary())
    _show(shown := await worktrees.changes_in(mailbox), stat=False)
    if shown.conflicts and not mark_conflicts:
        say("Nothing was brought back. Settle the conflicts in the project or the worktree, or add --mark-conflicts.")
        return FAILED
    if not _agrees(f"Bring {counted(len(shown.files), 'file')} back to {shown.project}?", yes):
        return FAILED
    done = await worktrees.bring_back(
        mailbox, mark_conflicts=mark_conflicts, drop_left_out=drop_left_out, digest=shown.digest
    )
    way_back = f" Take that back with: luff undo --session {mailbox.id}" if done.files else ""
    for line in (f"Brought back {counted(len(done.files), 'file')}.{way_back}", *done.notes):
        say(line)
    return COMPLETED


async def discard(store: Store, session: str | None, yes: bool) -> int:
    only_for_the_user("discards a worktree")
    mailbox = await _choose(store, session)
    worktrees.check_at_rest(await mailbox.summary())
    _show(shown := await worktrees.changes_in(mailbox), stat=True)
    if not _agrees(f"Discard {shown.path}, with all that is in it?", yes):
        return FAILED
    done = await worktrees.discard(mailbox, digest=shown.digest)
    for line in (f"Discarded {done.path}.", *done.notes):
        say(line)
    return COMPLETED


async def _with_worktrees(store: Store) -> list[Summary]:
    return [summary for summary in await projects.summaries(store, current_folder()) if summary.worktree]


async def _choose(store: Store, id: str | None) -> Mailbox:
    """By default it is the session in whose worktree this runs, or else the only one that has a worktree."""
    if id is not None:
        return await choose_session(store, id)
    found = await _with_worktrees(store)
    found = [it for it in found if it.worktree and current_folder().is_relative_to(it.worktree.path)] or found
    if not found:
        raise NotFoundError("No session of this project has a worktree.")
    if len(found) > 1:
        listed = "".join(f"\n  {summary.id}  {summary.title}" for summary in found)
        raise UsageError(f"{len(found)} sessions have a worktree. Name one with --session:{listed}")
    return Mailbox(store, found[0].id)


def _state_of(changes: WorktreeChanges) -> str:
    counts = {"file": len(changes.files), "conflict": len(changes.conflicts), "left-out path": len(changes.left_out)}
    return ", ".join(counted(count, noun) for noun, count in counts.items() if count)


def _show(changes: WorktreeChanges, *, stat: bool) -> None:
    show_files(changes.files, stat=stat)
    for line in (words.total(changes), *words.warnings(changes)):
        say(line)


def _agrees(question: str, yes: bool) -> bool:
    if not (agrees := yes or confirmed(question)):
        say("The worktree stays as it is. To do it without being asked, add --yes.")
    return agrees
