"""What came of a message, from the events that follow it."""

from collections.abc import AsyncIterator

from luff.core import events as ev
from luff.core.result import Result, tally
from luff.sessions.mailbox import Mailbox


async def awaited(mailbox: Mailbox, events: AsyncIterator[ev.Event], message: str) -> Result:
    """Of the turn that the message reaches. The `events` end when the session falls idle."""
    result, is_delivered = Result(mailbox.id), False
    async for event in events:
        if isinstance(event, ev.MessageWithdrawn) and event.id == message:
            return Result(mailbox.id, "cancelled", reason="withdrawn")
        if isinstance(event, ev.MessageDelivered) and event.id == message:
            is_delivered = True
        if is_delivered:
            tally(result, event)
            if isinstance(event, ev.TurnEnded):
                return result
        elif isinstance(event, ev.TurnEnded):  # An earlier turn's end may be why this one never starts.
            result.outcome, result.reason, result.error = event.outcome, event.reason, event.error
    if is_delivered or result.outcome == "completed":  # The session fell idle, and no turn's end says why.
        was_stopped = (await mailbox.summary()).halted
        result.outcome, result.reason = ("cancelled", "cancelled") if was_stopped else ("failed", "crashed")
    return result
