"""What a session is doing, in one word."""

from typing import Literal, TypeAlias

from luff.core.events import SERVED
from luff.core.summary import Summary

Status: TypeAlias = Literal["new", "running", "asking", "paused", "interrupted", "completed", "cancelled", "failed"]


def status_of(summary: Summary, *, orphaned: bool) -> Status:
    """A session is `orphaned` if its turn is open, and no process is running it."""
    if summary.brake.is_paused:
        return "paused"
    if summary.turn is None:
        will_be_picked_up = summary.busy and summary.owner in SERVED
        return "running" if will_be_picked_up else summary.outcome or "new"
    if orphaned:
        return "interrupted"
    return "asking" if summary.questions else "running"
