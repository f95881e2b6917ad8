"""A conversation, as the library's users hold it."""

from collections.abc import AsyncIterator, Sequence

from luff.core import events as ev
from luff.core.events import ApprovalMode, Event, When
from luff.core.inbox import OutgoingMessage, checked_goal
from luff.core.receipts import Receipt
from luff.core.result import Result, tally
from luff.errors import StoreError
from luff.selection.models import ModelChoice
from luff.sessions.images import ImageSource, load_images
from luff.sessions.mailbox import Mailbox
from luff.sessions.ownership import Ownership
from luff.sessions.undo import Undo


class Session:
    """Get one from `Agent.session`. Every method works whether this process runs the session or another does."""

    def __init__(self, ownership: Ownership, cursor: int) -> None:
        self._ownership, self._mailbox, self._cursor = ownership, ownership.mailbox, cursor

    @property
    def id(self) -> str:
        return self._mailbox.id

    async def send(
        self,
        text: str,
        *,
        when: When | None = None,
        id: str | None = None,
        expect_turn: str | None = None,
        images: Sequence[ImageSource] = (),
        pin: bool = False,
        to: str | None = None,
        goal: str | None = None,
        until: str | None = None,
    ) -> Receipt:
        """Start a turn, steer the running one, or queue a follow-up. Returns once the message is on disk.

        Sending an `id` again only returns its receipt. With `expect_turn`, raises `ConflictError` unless that turn
        is running. Each of the `images` is a file's path, or its bytes. With `pin` the text is a standing rule,
        which survives every compaction word for word. A steer reaches the main agent and every running
        subagent, unless `to` is "main" or one subagent's id. From its delivery on, the work goes on until the model
        reports the `goal` met or blocked, and `until` that command passes.
        """
        aim, shown = checked_goal(goal, until), load_images(images)
        return await self._ownership.send(OutgoingMessage(text, when, id, expect_turn, shown, pin=pin, to=to, goal=aim))

    async def run(
        self, text: str, *, images: Sequence[ImageSource] = (), goal: str | None = None, until: str | None = None
    ) -> Result:
        """Give `text` a turn of its own, after any that is running, and wait for the end of it."""
        receipt, before = await self._ownership.send_for_own_turn(
            text, load_images(images), goal=checked_goal(goal, until)
        )
        return await result_of(self._mailbox, receipt.id, self.events(after=before, until_idle=True))

    def events(self, *, after: int | None = None, until_idle: bool = False) -> AsyncIterator[Event]:
        """The events that this object has not yet yielded or, with `after`, all that follow that seq.

        With `until_idle` it ends when no turn is running or about to. Otherwise it ends when the agent closes.
        """
        return self._events(self._cursor if after is None else after, until_idle)

    async def edit(self, id: str, text: str | None = None, *, when: When | None = None) -> Receipt:
        """Change a waiting message, which keeps its place. Raises `ConflictError` if it is too late."""
        return await self._mailbox.edit(id, text, when)

    async def withdraw(self, id: str) -> Receipt:
        """Take back a waiting message. Raises `ConflictError` if it is too late."""
        return await self._mailbox.withdraw(id)

    async def receipt(self, id: str) -> Receipt:
        """What has become of a message."""
        return await self._mailbox.receipt(id)

    async def waiting(self) -> list[Receipt]:
        """The messages that are not yet delivered, in order."""
        return await self._mailbox.waiting()

    async def cancel(self, turn: str | None = None, *, agent: str | None = None) -> bool:
        """Ask a turn to stop or, if none is named, whatever is running, background jobs too.

        Returns False if there was nothing to stop, as when that turn has already ended. Waiting messages stay
        waiting until the next `send` or `resume`. With `agent`, only that subagent stops, and the turn goes on.
        """
        return await self._mailbox.cancel(turn, agent)

    async def resume(self) -> None:
        """Carry on after a crash, a cancel or a failure, with no new prompt."""
        await self._ownership.resume()

    async def clear_goal(self) -> bool:
        """Drop the goal, and let the turn end when the model stops. Returns whether there was one."""
        return await self._mailbox.clear_goal()

    async def undo(self, step: int | None = None, *, turn: str | None = None, preview: bool = False) -> Undo:
        """Put back what the file tools have changed from a step on: by default, the last that changed a file.

        A file that has been changed since is refused, and what commands did is not undone. With `preview`, nothing
        is touched. Raises `NotFoundError` if there is nothing to undo.
        """
        undoing = await self._ownership.undo()
        return undoing.preview(turn, step) if preview else await undoing.apply(turn, step)

    async def compact(self, focus: str = "") -> None:
        """Have the conversation summarised: before the next request or, if no turn is running, now."""
        await self._ownership.compact(focus)

    async def set_mode(self, mode: ApprovalMode) -> None:
        """Change the approval mode at once. The approval of a plan leads back to the mode before `plan`."""
        await self._ownership.change(mode=mode)

    async def set_model(self, model: ModelChoice) -> None:
        """Use this model, or chain, from the next request on. Any wait for the old one ends."""
        await self._ownership.change(model=model)

    async def answer(self, id: str, answer: str, *, reason: str | None = None) -> None:
        """Answer an open question. The `reason` is why a call is denied, or a plan sent back; or the plan, edited."""
        await self._mailbox.answer(id, answer, reason)

    async def _events(self, after: int, until_idle: bool) -> AsyncIterator[Event]:
        try:
            async for event in self._mailbox.events(
                after, until_idle=until_idle, on_silence=self._ownership.raise_failure
            ):
                self._cursor = max(self._cursor, event.seq)
                yield event
        except StoreError:
            if not self._ownership.is_gone:
                raise


async def result_of(mailbox: Mailbox, message: str, events: AsyncIterator[Event]) -> Result:
    """Of the turn that a message reaches. The `events` start before it, and end when the session is idle."""
    result, delivered = Result(mailbox.id), False
    async for event in events:
        if isinstance(event, ev.MessageWithdrawn) and event.id == message:
            return Result(mailbox.id, "cancelled", reason="withdrawn")
        delivered |= isinstance(event, ev.MessageDelivered) and event.id == message
        if delivered:
            tally(result, event)
        elif isinstance(event, ev.TurnEnded):  # An earlier turn's end may be why this one never starts.
            result.outcome, result.reason, result.error = event.outcome, event.reason, event.error
        if delivered and isinstance(event, ev.TurnEnded):
            return result
    if delivered or result.outcome == "completed":  # The session fell idle, and no turn's end says why.
        stopped = (await mailbox.summary()).paused
        result.outcome, result.reason = ("cancelled", "cancelled") if stopped else ("failed", "crashed")
    return result
