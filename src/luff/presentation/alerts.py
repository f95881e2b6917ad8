"""When a session is worth calling the user back for, and with which words."""

from typing import Literal

from msgspec import Struct

from luff.core import events as ev
from luff.core.state.session import SessionState
from luff.core.text import one_line

LONG_TURN_SECONDS = 30
CHARACTERS = 200


class Alert(Struct, frozen=True):
    reason: Literal["question", "failed", "completed"]
    text: str


def alert_for(event: ev.Event, before: SessionState, *, is_watched: bool = True) -> Alert | None:
    """Whoever watches has no need to be told of a short turn's end."""
    match event:
        case ev.QuestionAsked(kind="plan"):
            return Alert("question", "Go ahead with the plan?")
        case ev.QuestionAsked():
            return Alert("question", one_line(event.text, CHARACTERS))
        case ev.TurnEnded(outcome="failed") if event.reason != "crashed":
            return Alert("failed", one_line(f"Failed: {event.error or event.reason}", CHARACTERS))
        case ev.TurnEnded(outcome="completed") if not before.summary.waiting:
            is_long = event.time - before.main.progress.started >= LONG_TURN_SECONDS
            if is_long or not is_watched:
                return Alert("completed", one_line(f"Done: {event.answer}", CHARACTERS))
    return None
