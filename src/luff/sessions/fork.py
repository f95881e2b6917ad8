"""A new session from a point of another. It is a copy of the journal, which is then rewound and set to rest."""

import functools
import itertools
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from luff import system
from luff.core import events as ev
from luff.core import rewinding
from luff.core.conversation import storable
from luff.core.features.undo import Point
from luff.core.inbox import checked_new_session_id
from luff.core.state.session import SessionState
from luff.core.text import some_of
from luff.errors import ConflictError, StoreError, UsageError
from luff.ids import new_id
from luff.sessions import restoration, rewind
from luff.sessions.mailbox import Mailbox
from luff.sessions.past import Past, objects_of
from luff.sessions.restoration import Plan
from luff.snapshots import locks, restoring
from luff.snapshots.objects import Objects
from luff.snapshots.versions import Tree
from luff.snapshots.worktrees import Worktree
from luff.threads import in_thread


class _Start(Struct, frozen=True):
    """Where a fork's files are, and what has been done to them to make them those of its point."""

    tree: Tree
    plan: Plan | None = None  # None in the same folder, whose files stay as they are
    notes: Sequence[str] = ()  # what a worktree lacks
    entered: ev.WorktreeEntered | None = None


async def fork(past: Past, turn: str | None, step: int | None, id: str | None, *, worktree: bool) -> str:
    """Returns the new session's id."""
    store, source = past.mailbox.store, (await past.read()).state.summary
    id = new_id() if id is None else checked_new_session_id(id)
    taken = ConflictError(f"There is already a session {id!r}. Choose another id.")
    if source.owner == ev.PUBLISHED:
        raise UsageError("A published agent's session cannot be forked.")
    if await store.summary(id):
        raise taken
    point, copied = _point(past, turn, step), await _journal(past)
    objects, own_worktree = objects_of(Mailbox(store, id)), None
    try:
        await _copy_objects(past.objects, objects)
        start = _Start(past.tree)
        if worktree:
            own_worktree = await _new_worktree(past, id, point)
            start = await _taken_back_in(own_worktree, past, objects, point)
        if not await store.restore(_forked(copied, id, point, start)):
            raise taken
    except BaseException:
        if own_worktree:
            await in_thread(own_worktree.abandon)
        if not await store.summary(id):
            system.remove_folder(store.folder(id))
        raise
    return id


def _point(past: Past, turn: str | None, step: int | None) -> Point:
    """By default it is the present or, in a running turn, the start of the step that is under way."""
    summary = past.state.summary
    if turn is not None or step is not None:
        return past.point(turn, step)
    if summary.turn and not summary.only_compacts:
        return past.points()[-1]
    last_start = max((it.seq for it in past.state.events if isinstance(it, ev.TurnStarted)), default=0)
    return Point(turn="", step=None, text="", files=[], seq=last_start - 1 if summary.turn else summary.seq)


async def _journal(past: Past) -> list[ev.Event]:
    last = past.state.summary.seq
    return [event async for events in past.mailbox.stored() for event in events if event.seq <= last]


async def _copy_objects(source: Objects, target: Objects) -> None:
    if not source.folder.is_dir():
        return
    system.private_folder(target.folder)
    passing = shutil.ignore_patterns("*.lock", "*.tmp")
    async with locks.holding(source.pack_lock):
        try:
            await in_thread(lambda: shutil.copytree(source.folder, target.folder, ignore=passing, dirs_exist_ok=True))
        except OSError as error:
            raise StoreError(f"Cannot copy {source.folder}: {error}") from None


async def _new_worktree(past: Past, id: str, point: Point) -> Worktree:
    """If a command has moved HEAD since the point, the branch starts where HEAD was."""
    commit = next((head.commit for origin, head in past.ledger.heads if origin.began > point.seq), None)
    worktree = Worktree(past.tree.project, id)
    await in_thread(functools.partial(worktree.create, commit, past.tree.root))
    return worktree


async def _taken_back_in(worktree: Worktree, past: Past, objects: Objects, point: Point) -> _Start:
    root = worktree.path / past.tree.root.relative_to(past.tree.project)
    tree = Tree(root, worktree.path, folder_modes=past.tree.folder_modes)
    later = (change.file for change in past.ledger.since(point.seq + 1))
    changes = (change for change in later if not Path(change.path).is_absolute())  # The others are not in the worktree.
    # The base is the project as it now is, so bringing the fork back also takes out what came after its point.
    entered = await in_thread(functools.partial(worktree.entered, past.tree.root, past.state.summary.worktree))
    plan = await restoration.planned(tree, objects, changes, for_real=True)
    await in_thread(functools.partial(restoring.carry_out, tree, objects, plan.changes))
    notes = [*past.ledger.notes(point.seq + 1), *rewind.notes_on_undos(past, point)]
    if refused := [file.path for file in plan.files if file.action == "refuse"]:
        notes.append(f"In the worktree, these could not be put as they were: {some_of(refused)}.")
    if worktree.submodules:
        notes.append(f"Fill these with `git submodule update --init` in the worktree: {some_of(worktree.submodules)}.")
    return _Start(tree, plan, notes, entered)


def _forked(copied: list[ev.Event], id: str, point: Point, start: _Start) -> list[ev.Event]:
    """A turn's id is its own in the whole store, so each gets a new one."""
    source, state, now = copied[0].session, SessionState(id), time.time()
    turn_ids = {event.turn: new_id() for event in copied if isinstance(event, ev.TurnStarted)}
    events = [replace(event, session=id, turn=turn_ids.get(event.turn)) for event in copied]
    for event in events:
        state.apply(event)

    def record(new: list[ev.Event]) -> None:
        for event in new:
            rewinding.record(state, event, now)
        events.extend(new)

    if state.summary.busy or state.summary.brake.is_paused:
        record([ev.CancelRequested(all_jobs=True)])
    events += rewinding.close_down(state, rewind.closing_policy(), now)
    waiting = list(state.main.inbox.waiting.values())  # They were sent to the other session.
    record([ev.MessageWithdrawn(each.id, each.text, each.when, each.origin) for each in waiting])
    way = rewind.Way(point=point, since=point.seq + 1 if start.plan else None, chosen_at=state.summary.seq)
    record(rewind.events_of(state, way, start.plan or Plan(), new_id()))
    record([ev.SessionForked(source, moved=start.plan is not None)])
    if start.entered:
        record([start.entered])
    record([ev.Notice(storable(note)) for note in start.notes])
    return events


def shortfalls_in(events: list[ev.Event]) -> list[str]:
    """What a new fork's worktree lacks. Its journal ends with these."""
    notices = itertools.takewhile(lambda event: not isinstance(event, ev.SessionForked), reversed(events))
    return [event.text for event in notices if isinstance(event, ev.Notice)][::-1]
