"""The line of a conversation through its journal, and the points on it. A rewind makes the line skip what it left."""

import itertools
from collections.abc import Iterator, Sequence

from luff.core import events as ev
from luff.core.features.undo import Point
from luff.core.ledger import Ledger
from luff.core.text import describe_call, one_line
from luff.errors import NotFoundError, UsageError


def line_to(events: Sequence[ev.Event], seq: int) -> list[ev.Event]:
    """The events that the conversation consisted of, just after that one."""
    line = []
    for event in reversed(events):
        if event.seq <= seq:
            line.append(event)
            if type(event) is ev.SessionRewound:
                seq = event.to
    return line[::-1]


def users_messages(line: Sequence[ev.Event]) -> list[ev.MessageDelivered]:
    return [it for it in line if isinstance(it, ev.MessageDelivered) and it.origin == "user" and it.agent is None]


def points(line: Sequence[ev.Event], ledger: Ledger) -> list[Point]:
    """The earliest first. A step that was tried again counts from its last attempt."""
    by_step = {(each.turn, each.step): each.files for each in reversed(ledger.steps())}
    found: dict[tuple[str, int | None], Point] = {}
    for start, following in _stretches(line):
        turn = start.turn or ""
        if isinstance(start, ev.StepStarted):
            files = by_step.get((turn, start.step), [])
            found[turn, start.step] = Point(turn, start.step, _what_it_did(following), files, start.seq)
            if prompt := found.get((turn, None)):
                prompt.files.extend(set(files).difference(prompt.files))
        elif not start.only_compacts:
            opening = list(itertools.takewhile(lambda event: isinstance(event, ev.MessageDelivered), following))
            text = "\n\n".join(message.text for message in users_messages(opening))
            found[turn, None] = Point(turn, None, text, [], start.seq - 1)
    for point in found.values():
        point.files.sort()
    return list(found.values())


def chosen(among: Sequence[Point], turn: str | None, step: int | None) -> Point:
    """By default it is the latest prompt. A step with no turn is one of the latest turn."""
    if step is not None and step < 1:
        raise UsageError(f"Steps are counted from 1, so `step` cannot be {step}.")
    if not among:
        raise NotFoundError("There is nothing to go back to: this conversation has had no turn.")
    if turn is None:
        prompts = [point for point in among if point.step is None and point.text]
        turn = (prompts if prompts and step is None else among)[-1].turn
    of_turn = [point for point in among if point.turn == turn]
    if not of_turn:
        raise NotFoundError(f"This conversation has no turn {turn!r:.80}. A rewind may have left it behind.")
    if not (point := next((point for point in of_turn if point.step == step), None)):
        raise NotFoundError(f"Turn {turn} has no step {step}. It has {len(of_turn) - 1}.")
    return point


def _stretches(line: Sequence[ev.Event]) -> Iterator[tuple[ev.TurnStarted | ev.StepStarted, Sequence[ev.Event]]]:
    """Each start of a turn or of a main agent's step, with the events up to the next."""
    starts = [
        (place, event)
        for place, event in enumerate(line)
        if isinstance(event, ev.TurnStarted | ev.StepStarted) and event.agent is None
    ]
    ends = [*(place for place, _ in starts[1:]), len(line)]
    for (place, event), end in zip(starts, ends, strict=False):
        yield event, line[place + 1 : end]


def _what_it_did(events: Sequence[ev.Event]) -> str:
    own = [event for event in events if event.agent is None]
    calls = [describe_call(it.name, it.subject) for it in own if isinstance(it, ev.ToolStarted)]
    said = [it.text or ", ".join(call.name for call in it.calls) for it in own if isinstance(it, ev.ReplyFinished)]
    return one_line(", ".join(calls) or " ".join(said), 200)
