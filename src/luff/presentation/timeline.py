"""A conversation as turns and steps, with what each took and did, and where the steers landed."""

from collections.abc import Sequence

from msgspec import Struct, field

from luff.core import attached
from luff.core import events as ev
from luff.core.text import one_line
from luff.core.timeline import line_to
from luff.presentation.calls import Label, label

NAMED_CALLS = 3


class Landing(Struct):
    text: str
    seconds: float  # from sending to delivery


class NamedCall(Struct):
    name: str
    label: Label


class StepEntry(Struct):
    step: int
    seq: int
    model: str
    start: float
    seconds: float = 0.0
    said: str = ""
    calls: list[NamedCall] = field(default_factory=list)  # the first few
    call_count: int = 0
    files: list[str] = field(default_factory=list)
    steers: list[Landing] = field(default_factory=list)  # those that landed just before it
    held: int = 0
    failed: bool = False


class TurnEntry(Struct):
    id: str
    seq: int
    start: float
    seconds: float = 0.0
    prompt: str = ""
    outcome: ev.Outcome | None = None
    steps: list[StepEntry] = field(default_factory=list)


def turns_of(events: Sequence[ev.Event]) -> list[TurnEntry]:
    """The earliest first, without what a rewind has left behind, and without turns that only summarised."""
    turns: list[TurnEntry] = []
    turn: TurnEntry | None = None
    sent: dict[str, float] = {}
    landed: list[Landing] = []
    for event in line_to(events, events[-1].seq if events else 0):
        if isinstance(event, ev.MessageAccepted):
            sent[event.id] = event.time
        elif isinstance(event, ev.TurnStarted) and not event.only_compacts:
            turn, landed = TurnEntry(event.turn or "", event.seq, event.time), []
            turns.append(turn)
        if turn is None:
            continue
        if isinstance(event, ev.SessionRewound):  # It leads into this turn, to the start of a step that is left behind.
            turn.steps = [step for step in turn.steps if step.seq < event.to]
            turn.outcome, turn = "cancelled", None
            continue
        turn.seconds = event.time - turn.start
        match event:
            case ev.MessageDelivered(origin="user", agent=None):
                text = one_line(attached.split(event.text)[0], 200)
                if turn.steps or turn.prompt:
                    landed.append(Landing(text, event.time - sent.get(event.id, event.time)))
                else:
                    turn.prompt = text
            case ev.StepStarted(agent=None):
                if turn.steps and turn.steps[-1].step == event.step:  # It is tried again.
                    landed = turn.steps.pop().steers + landed
                turn.steps.append(StepEntry(event.step, event.seq, event.model, event.time, steers=landed))
                landed = []
            case ev.TurnEnded():
                turn.outcome, turn = event.outcome, None
            case _ if turn.steps:
                _add_to(turn.steps[-1], event)
    return turns


def _add_to(step: StepEntry, event: ev.Event) -> None:
    step.seconds = event.time - step.start
    if isinstance(event, ev.ToolFinished):
        step.files += [path for path in event.changed[:20] if path not in step.files]
    match event:
        case ev.ReplyFinished(agent=None):
            step.said, step.call_count = one_line(event.text, 120), len(event.calls)
            step.calls = [NamedCall(it.name, label(it.name, it.arguments)) for it in event.calls[:NAMED_CALLS]]
        case ev.ToolHeld(agent=None):
            step.held += 1
        case ev.ToolFinished(agent=None, is_error=True) | ev.ModelFailed(agent=None):
            step.failed = True
