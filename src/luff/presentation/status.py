"""What a session is doing, in one word and on one line."""

from typing import Literal, TypeAlias

from msgspec import Struct

from luff.core.events import SERVED
from luff.core.summary import Summary
from luff.core.text import counted

Status: TypeAlias = Literal["new", "running", "asking", "paused", "interrupted", "completed", "cancelled", "failed"]


class Listed(Struct, frozen=True):
    summary: Summary
    status: Status
    activity: str  # what it is doing or asking, on one line

    @property
    def needs_user(self) -> bool:
        return self.status in ("asking", "interrupted")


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


def activity_of(summary: Summary) -> str:
    """Empty unless a turn is under way."""
    if asked := next(iter(summary.asked.values()), None):
        return "Go ahead with the plan?" if asked.kind == "plan" else asked.about
    if summary.turn is None or summary.brake.is_paused:
        return ""
    if summary.agents:
        return f"waiting for {counted(len(summary.agents), 'subagent')}"
    if summary.running:
        return next(iter(summary.running.values()))
    if summary.compacting:
        return "summarising"
    if summary.retrying:
        return "retrying"
    if summary.replying:
        return "waiting for the model"
    return "waiting for a job" if summary.jobs else "working"
