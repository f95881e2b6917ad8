"""Taking back the conversation, and the files with it. `core/rewinding.py` says how it goes."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Collection, Sequence

from msgspec import Struct

from luff import prompts
from luff.core import events as ev
from luff.core import inbox, rewinding, timeline
from luff.core.features.undo import Point, Undo
from luff.core.ledger import Ledger, TakenBack
from luff.core.policy import Ids, TurnPolicy
from luff.core.state.session import SessionState
from luff.core.summary import Summary
from luff.core.text import one_line, some_of
from luff.errors import ConflictError, LuffError
from luff.ids import new_id, new_secret_id
from luff.sessions import restoration
from luff.sessions.past import Past
from luff.sessions.restoration import Plan

STOPPING_SECONDS = 90  # It covers the scan after a command, too.
SCAN_SECONDS = 3


class Way(Struct, frozen=True, kw_only=True):
    """Where a rewind goes, and what it takes back."""

    point: Point
    since: int | None  # The changes of the calls that started from this seq on are taken back. With None, no file is.
    chosen_at: int  # the session's last seq when the point was chosen
    redone: TakenBack | None = None

    def changes(self, ledger: Ledger) -> list[ev.FileChange]:
        later = [] if self.since is None else ledger.since(self.since)
        return [*(self.redone.files if self.redone else ()), *(change.file for change in later)]


async def rewind(
    past: Past,
    turn: str | None,
    step: int | None,
    text: str | None,
    *,
    keep_files: bool,
    preview: bool,
    digest: str | None,
) -> Undo:
    point = (await past.read()).point(turn, step)
    way = Way(point=point, since=None if keep_files else point.seq + 1, chosen_at=past.state.summary.seq)
    return await _go(past, way, None if text is None else inbox.checked_text(text), preview=preview, digest=digest)


async def take_back(
    past: Past, redone: TakenBack, rewound: ev.SessionRewound, *, preview: bool, digest: str | None
) -> Undo:
    """A redo of a rewind goes to just before it, and so also takes back what has been done since."""
    point = Point(turn="", step=None, text="", files=[], seq=rewound.came_from)
    since = rewound.seq if redone.moved_files else None
    way = Way(point=point, since=since, chosen_at=past.state.summary.seq, redone=redone)
    return await _go(past, way, None, preview=preview, digest=digest)


async def _go(past: Past, way: Way, text: str | None, *, preview: bool, digest: str | None) -> Undo:
    if preview:
        return await _previewed(past, way, digest)
    if digest:  # One that no longer holds must stop nothing.
        has_paused = await past.mailbox.pause()
        try:
            await _previewed(past, way, digest)
        except BaseException:
            if has_paused:
                await asyncio.shield(past.mailbox.resume())
            raise
    id, kept_jobs = new_id(), _jobs_that_go_on(past.state, way.point.seq)
    await past.mailbox.record(lambda summary: rewinding.stopping(summary, id, kept_jobs, text))
    try:
        await _until_quiet(past, id, kept_jobs)
        async with restoration.locked(past):
            shown, plan = await _planned(past, way, digest, for_real=True)
            async with restoration.carried_out(past, plan, id):
                await _arrive(past, id, lambda: events_of(past.state, way, plan, id))
    except BaseException:
        await asyncio.shield(_give_up(past, id, has_message=text is not None))
        raise
    return shown


async def _previewed(past: Past, way: Way, digest: str | None) -> Undo:
    """In a pause, it first waits for the runner to say what the suspended commands have changed."""
    store, session, deadline = past.mailbox.store, past.mailbox.id, time.time() + SCAN_SECONDS
    while rewinding.awaits_scan((await past.read()).state) and await store.presence(session) == "running":
        try:
            async with asyncio.timeout(deadline - time.time()):
                await store.wait(session, past.state.summary.seq)
        except TimeoutError:
            break
    async with restoration.locked(past):
        shown, _ = await _planned(past, way, digest, for_real=False)
    return shown


def events_of(state: SessionState, way: Way, plan: Plan, id: str) -> list[ev.Event]:
    """What records a rewind in a session that is quiet, once its plan has been carried out."""
    to, redoes = way.point.seq, way.redone.seq if way.redone else 0
    restored = []
    if way.since is not None:
        restored.append(
            ev.FilesRestored(
                paths=tuple(plan.settled),
                since=way.since,
                id=id,
                redoes=redoes,
                changes=tuple(plan.changes),
                is_of_rewind=True,
            )
        )
    then = Ledger(event for event in state.events if event.seq <= to)
    rewound = ev.SessionRewound(
        to=to,
        came_from=state.summary.seq,
        step=way.point.step,
        prompt=one_line(way.point.text) if way.point.step is None else "",
        id=id,
        redoes=redoes,
        leaves_work=any(isinstance(event, ev.TurnStarted | ev.StepStarted) for event in _left_behind(state, to)),
        differing=tuple(Ledger([*state.events, *restored]).differences_from(then)),
    )
    return [*restored, *rewinding.arrival(state, rewound)]


def notes_on_undos(past: Past, point: Point) -> list[str]:
    """An undo is the user's own edit, and so outlasts a rewind to before it."""
    undone = past.ledger.undone_since(past.ledger_at(point.seq))
    return (
        [f"You have undone earlier changes to these since, and they stay undone: {some_of(undone)}."] if undone else []
    )


def closing_policy() -> TurnPolicy:
    """For ending a turn with no runner, which needs no model."""
    return TurnPolicy(phrases=prompts.phrases({}), ids=Ids(new_secret_id()), window=0, patience=0)


async def _planned(past: Past, way: Way, digest: str | None, *, for_real: bool) -> tuple[Undo, Plan]:
    point, state = way.point, past.state
    # The point may be on a line that has been left, to which taking back later changes would not bring the files.
    if any(isinstance(event, ev.SessionRewound) and event.seq > way.chosen_at for event in state.events):
        raise ConflictError("The session was rewound meanwhile. Nothing more was taken back.")
    plan = await restoration.planned(past.tree, past.objects, way.changes(past.ledger), for_real=for_real)
    notes = [] if way.since is None else restoration.shortfalls(past, plan, way.since)
    if way.since is not None and not way.redone:
        notes += notes_on_undos(past, point)
    if state.summary.turn:
        notes.append("The running turn is stopped first.")
    shown = Undo(
        turn=point.turn,
        step=point.step,
        files=plan.files,
        digest=plan.digest(point.seq),
        notes=notes,
        rewinds=True,
        left_behind=[message.text for message in timeline.users_messages(_left_behind(state, point.seq))],
        prompt=point.text if point.step is None else "",
    )
    restoration.check_is_as_previewed(shown, digest)
    return shown, plan


def _left_behind(state: SessionState, to: int) -> list[ev.Event]:
    kept = {event.seq for event in timeline.line_to(state.events, to)}
    return [event for event in timeline.line_to(state.events, state.summary.seq) if event.seq not in kept]


def _jobs_that_go_on(state: SessionState, to: int) -> set[str]:
    """A subagent, or a call that a steer moved aside, is part of its turn and ends with it."""
    return {id for id, job in state.at(to).main.calls.jobs.items() if not (job.steered or job.agent)}


async def _until_quiet(past: Past, id: str, kept_jobs: Collection[str]) -> None:
    store, session = past.mailbox.store, past.mailbox.id
    deadline = time.time() + STOPPING_SECONDS
    while not rewinding.is_quiet(summary := await past.mailbox.summary(), kept_jobs):
        _check_still_ours(summary, id)
        if time.time() > deadline:
            raise ConflictError(f"Session {session} has not stopped in {STOPPING_SECONDS} s. Nothing was taken back.")
        if await store.presence(session) != "running" and await _close_down(past):
            continue
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(store.probe_seconds):
                await store.wait(session, summary.seq)


async def _close_down(past: Past) -> bool:
    """Be the session's runner just long enough to end what its last one left. Returns False if it has another."""
    store, session = past.mailbox.store, past.mailbox.id
    if (epoch := await store.claim(session)) is None:
        return False
    has_left = False
    try:
        state = (await Past(past.mailbox, past.tree).read()).state
        after = state.summary.seq
        events = rewinding.close_down(state, closing_policy(), time.time())
        has_left = await store.append(session, events, after=after, epoch=epoch, leave=True)
    finally:
        if not has_left:
            store.abandon(session)
    return True


async def _arrive(past: Past, id: str, make: Callable[[], Sequence[ev.Event]]) -> None:
    def decide(summary: Summary) -> list[ev.Event]:
        _check_still_ours(summary, id)
        return list(events) if summary.seq == past.state.summary.seq else []

    events = make()
    while not await past.mailbox.record(decide):
        await past.read()
        events = make()


def _check_still_ours(summary: Summary, id: str) -> None:
    if summary.brake.rewinding != id:
        raise ConflictError("The session was resumed, cancelled or rewound meanwhile. Nothing was taken back.")


async def _give_up(past: Past, id: str, *, has_message: bool) -> None:
    """The work stays stopped. The message was meant for another place, and its sender gets an error."""
    with contextlib.suppress(LuffError):
        if has_message and not await _has_arrived(past, id):
            with contextlib.suppress(ConflictError):
                await past.mailbox.withdraw(id)
        await past.mailbox.record(
            lambda summary: [ev.CancelRequested(all_jobs=False)] if summary.brake.rewinding == id else []
        )


async def _has_arrived(past: Past, id: str) -> bool:
    return any(isinstance(event, ev.SessionRewound) and event.id == id for event in (await past.read()).state.events)
