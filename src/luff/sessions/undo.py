"""Taking back changes to files, while the conversation stays as it is."""

from collections.abc import Callable

from msgspec import Struct

from luff.core import events as ev
from luff.core import inbox
from luff.core.features.undo import Undo
from luff.core.ledger import Ledger, Origin
from luff.core.summary import Summary
from luff.core.text import some_of
from luff.errors import ConflictError, NotFoundError, UsageError
from luff.ids import new_id
from luff.sessions import restoration, rewind
from luff.sessions.past import Past


class _Choice(Struct, frozen=True):
    start: Origin
    changes: list[ev.FileChange]
    notes: list[str]
    redoes: int = 0


async def undo(past: Past, turn: str | None, step: int | None, *, preview: bool, digest: str | None) -> Undo:
    if step is not None and step < 1:
        raise UsageError(f"Steps are counted from 1, so `step` cannot be {step}.")

    def choose(ledger: Ledger) -> _Choice:
        start = ledger.start_of(turn, step)
        notes = []
        if running := [origin.description for origin in ledger.running]:
            notes.append(f"Still running, and may change more: {some_of(running, 3)}.")
        return _Choice(start, [change.file for change in ledger.since(start.began)], notes)

    return await _take_back(past, choose, preview=preview, digest=digest)


async def redo(past: Past, *, preview: bool, digest: str | None) -> Undo:
    """Take back the last undo or rewind."""
    if not (stack := (await past.read()).ledger.taken_back):
        raise NotFoundError("There is nothing to redo: no undo or rewind is left to take back.")
    last = stack[-1]
    if last.rewound:
        return await rewind.take_back(past, last, last.rewound, preview=preview, digest=digest)

    def choose(ledger: Ledger) -> _Choice:
        if ledger.taken_back[-1:] != [last]:
            raise ConflictError("Something else has been taken back meanwhile. Look at it again.")
        first = min((change.origin for change in last.removed), key=lambda origin: origin.began, default=None)
        start = Origin(past.state.summary.seq, first.turn if first else "", first.step if first else 1, "")
        return _Choice(start, last.files, [], redoes=last.seq)

    return await _take_back(past, choose, preview=preview, digest=digest)


async def _take_back(past: Past, choose: Callable[[Ledger], _Choice], *, preview: bool, digest: str | None) -> Undo:
    async with restoration.locked(past):
        choice = choose(past.ledger)
        plan = await restoration.planned(past.tree, past.objects, choice.changes, for_real=not preview)
        start = choice.start
        notes = [*([] if choice.redoes else restoration.shortfalls(past, plan, start.began)), *choice.notes]
        shown = Undo(start.turn, start.step, plan.files, digest=plan.digest(start.turn, start.step), notes=notes)
        if preview:
            return shown
        restoration.check_is_as_previewed(shown, digest)
        if plan.settled:
            restored = ev.FilesRestored(tuple(plan.settled), start.began, new_id(), choice.redoes, tuple(plan.changes))
            async with restoration.carried_out(past, plan, restored.id):
                await past.mailbox.record(lambda summary: _told(summary, restored))
        return shown


def _told(summary: Summary, restored: ev.FilesRestored) -> list[ev.Event]:
    """In a running turn it is also a steer, so that no further change starts before the model knows."""
    if not summary.turn or summary.cancelling or not summary.config.steering or summary.waiting >= inbox.MAX_WAITING:
        return [restored]
    verb = "brought back" if restored.redoes else "undone"
    outgoing = inbox.OutgoingMessage(f"I have {verb} your changes to {some_of(restored.paths, 20)}.", "next")
    return [restored, *inbox.accept(summary, new_id(), outgoing)]
