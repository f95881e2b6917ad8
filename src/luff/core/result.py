"""The account of one or more turns, folded from their events."""

from typing import Any

from msgspec import UNSET, Struct, field

from luff.core import events as ev
from luff.core.conversation import Usage
from luff.core.events import Event, Outcome


class Denial(Struct, frozen=True):
    name: str
    arguments: dict[str, object]
    reason: str
    unasked: bool = False  # It needed approval, and nobody could be asked.


class SideAnswer(Struct, frozen=True):
    text: str
    usage: Usage


class Result(Struct):
    """How some work ended. Of several turns, it has the totals of all and the outcome and answer of the last."""

    session: str
    outcome: Outcome = "completed"
    answer: str = ""
    usage: Usage = Usage()
    models: list[str] = field(default_factory=list)
    files_changed: list[str] = field(default_factory=list)
    denied: list[Denial] = field(default_factory=list)
    error: str | None = None
    reason: str | None = None
    output: Any = None  # the answer's value, if it was held to a schema or a type


def tally(result: Result, event: Event) -> None:
    if usage := ev.spending(event):
        result.usage += usage
    match event:
        case ev.ReplyFinished() if event.model not in result.models:
            result.models.append(event.model)
        case ev.ToolFinished():
            if event.changed:
                result.files_changed = list(dict.fromkeys([*result.files_changed, *event.changed]))
            if event.denial is not None:
                result.denied.append(Denial(event.name, event.arguments, event.denial, event.unasked))
        case ev.TurnEnded():
            result.outcome, result.answer = event.outcome, event.answer
            result.reason, result.error = event.reason, event.error
            result.output = None if event.output is UNSET else event.output
