"""The worktrees of subagents. One is made before its subagent starts, and merged after it has ended.

The merge is a change like any other of the turn: it waits for typing, a pause and a steer, and an undo takes it back.
It happens whole or not at all. What cannot be merged stays in the worktree, and the main agent is told where.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from luff.assembly.environment import Environment
from luff.core import events as ev
from luff.core import steering, turns
from luff.core.conversation import storable
from luff.core.moves import Stop
from luff.core.state.agent import AgentState
from luff.core.text import some_of
from luff.errors import LuffError
from luff.ids import new_id
from luff.runtime.changes import ChangeTracker
from luff.runtime.journal import AgentJournal, Journal
from luff.snapshots import locks, merging, restoring
from luff.snapshots.objects import Objects
from luff.snapshots.worktree_files import survey
from luff.snapshots.worktrees import Worktree
from luff.threads import in_thread


class _NotMergedError(LuffError):
    pass


class SubagentWorktrees:
    def __init__(self, journal: Journal, environment: Callable[[], Environment], changes: ChangeTracker) -> None:
        self._journal, self._environment, self._changes = journal, environment, changes
        self._is_leaving = False
        self._begun: set[tuple[str | None, bool]] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    def sync(self, tasks: asyncio.TaskGroup) -> None:
        for child in self._journal.state.main.children.values():
            if not (assignment := child.assignment) or self._is_leaving:
                continue
            job = child.id, assignment.awaits_merge
            if job not in self._begun and (assignment.awaits_worktree or assignment.awaits_merge):
                self._begun.add(job)
                self._tasks.add(task := tasks.create_task(self._see_to(child)))
                task.add_done_callback(self._tasks.discard)

    async def finish(self, *, leaving: bool = False) -> bool:
        """Returns whether there was anything to wait for. If the runner is `leaving`, no more merges begin."""
        self._is_leaving |= leaving
        self._journal.stir()
        if pending := set(self._tasks):
            await asyncio.wait(pending)
        return bool(pending)

    async def _see_to(self, child: AgentState) -> None:
        with contextlib.closing(AgentJournal(self._journal, child)) as journal:
            if child.assignment and (entered := child.assignment.entered):
                await self._settle(journal, entered.worktree)
            else:
                await self._make(journal)

    async def _make(self, journal: AgentJournal) -> None:
        environment, child = self._environment(), journal.agent
        workspace = environment.workspace
        worktree = Worktree(workspace.project, f"{journal.state.summary.id}-{child.id}")
        try:
            await in_thread(partial(worktree.create, None, workspace.root))
            entered = await in_thread(partial(worktree.entered, workspace.root))
        except LuffError as error:
            stop = Stop("failed", "crashed", storable(f"Its worktree could not be made. {error}"))
            await journal.commit(lambda: turns.wind_down(child, stop, environment.turn_policy()))
        else:
            await journal.commit(lambda: [entered])

    async def _settle(self, journal: AgentJournal, place: ev.Worktree) -> None:
        state = journal.state
        while self._is_held_back(journal.agent) and not self._is_leaving:
            is_typing = steering.delays_changes(state, time.time())
            await (journal.pause(state.summary.brake.typing_until) if is_typing else journal.pause())
        if self._is_held_back(journal.agent) or self._journal.has_left:
            return
        try:
            await self._bring_back(journal, place)
        except (LuffError, OSError) as error:
            root = str(self._environment().workspace.root)
            kept = ev.WorktreeLeft(root, "kept", new_id(), note=storable(f"Its changes stay in {place.path}. {error}"))
            await journal.commit(lambda: [kept])

    def _may_merge(self, child: AgentState) -> bool:
        state = self._journal.state
        is_awaited = child.id in state.main.children and not state.summary.cancelling
        is_complete = child.ending is not None and child.ending.outcome == "completed"
        return is_awaited and is_complete and state.main.config.approval_mode != "plan"

    def _is_held_back(self, child: AgentState) -> bool:
        state = self._journal.state
        is_braked = state.summary.brake.is_paused or steering.delays_changes(state, time.time())
        return self._may_merge(child) and (is_braked or steering.holds_changes(state.main))

    async def _bring_back(self, journal: AgentJournal, place: ev.Worktree) -> None:
        environment, top = self._environment(), Path(place.path)
        tree, objects = environment.workspace.tree, Objects(environment.workspace.snapshots)
        found = await in_thread(partial(survey, tree.project, top, place.base))
        async with locks.holding(objects.restore_lock):
            merge = await in_thread(partial(merging.merge, tree, top, found.changed))
            changes = merge.changes()
            if blocked := [tree.name_of(path) for path in (*merge.conflicts, *merge.obstacles)]:
                raise _NotMergedError(f"They conflict with the workspace in {some_of(blocked)}.")
            if guarded := environment.guards_of(change.path for change in changes):
                raise _NotMergedError(f"A deny rule protects {some_of(list(guarded))}.")
            if changes and not self._may_merge(journal.agent):
                raise _NotMergedError("The work was stopped before they were merged.")
            await in_thread(partial(merge.keep_in, objects))
            try:
                await in_thread(partial(restoring.carry_out, tree, objects, changes))
            except LuffError:
                await in_thread(partial(restoring.reverse, tree, objects, changes))
                raise
            self._changes.note(changes)
            note = f"These could not be merged, and stay in {top}: {some_of(found.left_out)}." if found.left_out else ""
            left = ev.WorktreeLeft(str(tree.root), "brought_back", new_id(), tuple(changes), storable(note))
            await journal.commit(lambda: [left])
        if not found.left_out:
            with contextlib.suppress(LuffError):  # It only takes room.
                await in_thread(lambda: Worktree.at(place).remove(keeps_commits=True))
