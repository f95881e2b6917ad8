"""How messages are put before the model, so that it can tell who wrote what."""

import re
from collections.abc import Iterator, Sequence

from luff.core import events as ev
from luff.core.events import MAIN
from luff.core.phrases import Phrases
from luff.core.policy import TurnPolicy
from luff.core.state.messages import Message
from luff.core.state.standing import StandingOrders

_FENCE = re.compile(r"<(?=\s*/?\s*(?:user_input|reported_data|own_notes)\b)", re.IGNORECASE)
_MARKER = re.compile(r"\[(?=\s*User\s+Steering\s+Message)", re.IGNORECASE)


def frame(messages: Sequence[Message], last_spoke: int, policy: TurnPolicy, *, opening: bool) -> str:
    """One boundary's messages as one piece of user content.

    When a turn is `opening`, only steers that an earlier turn left behind are framed as steers, and never the last
    message: that one is the prompt.
    """
    phrases, room = policy.phrases, room_for_each(messages, policy.window)
    if opening:
        steers = [each.id for each in messages[:-1] if each.is_the_users and each.in_turn and each.when != "later"]
    else:
        steers = [each.id for each in messages if each.is_the_users]
    parts: list[str] = []
    for message in messages:
        text = _excerpt(message, room, policy)
        if message.origin != "user":
            instruction = {"goal": phrases.goal_instruction, "hook": phrases.hook_instruction}.get(message.origin)
            parts.append(_lines(as_data(text, message.origin, phrases), instruction))
        elif message.is_relayed:
            parts.append(phrases.relayed.format(agent=message.to, text=_sealed(text)))
        else:
            quoted = as_steer(text, phrases) if message.id in steers else text
            parts.append(_lines(quoted, *_remarks(message, last_spoke, phrases)))
        if steers and message.id == steers[-1] and phrases.steer_instruction:
            parts.append(phrases.steer_instruction)
    return "\n\n".join(parts)


def room_for_each(messages: Sequence[Message], window: int) -> int:
    """In bytes. Together they get about half the window. The short ones are left whole, and the others share it."""
    total = window * 2
    large = sum(len(message.text.encode()) > total // len(messages) for message in messages)
    return max(total // max(large, 1), 2000)


def file_for(message: Message, room: int, policy: TurnPolicy) -> str | None:
    """Where the model can read the whole of a message that does not fit in its room."""
    fits = len(message.text.encode()) <= room
    return None if fits else f"{policy.long_message_path}{message.written}.txt"


def _excerpt(message: Message, room: int, policy: TurnPolicy) -> str:
    text, path = message.text, file_for(message, room, policy)
    if path is None:
        return text
    bytes_at_each_end = min(policy.excerpt_bytes, room) // 4
    kept = bytes_at_each_end * len(text) // len(text.encode())
    return policy.phrases.excerpt.format(head=text[:kept], tail=text[-kept:], size=f"{len(text):,}", path=path)


def _remarks(message: Message, last_spoke: int, phrases: Phrases) -> Iterator[str]:
    """What the model is told about a user's message, under its text."""
    if phrases.for_all and message.to is None:
        yield phrases.for_all
    elif message.copies:
        yield phrases.also_sent.format(agents=", ".join(message.copies))
    elif message.to not in (None, MAIN):
        yield phrases.redirected.format(agent=message.to)
    if message.goal:
        yield as_goal(message.goal, phrases)
    if message.pin:
        yield phrases.pinned
    if not message.follows(last_spoke):
        yield phrases.written_before


def _lines(*parts: str | None) -> str:
    """A profile leaves a phrase empty if its models are better off without it."""
    return "\n".join(filter(None, parts))


def as_goal(goal: ev.Goal, phrases: Phrases) -> str:
    text = phrases.goal.format(text=goal.text) if goal.text else None
    until = phrases.until.format(command=goal.until) if goal.until else None
    return _lines(text, until)


def as_standing_orders(orders: StandingOrders, phrases: Phrases) -> list[str]:
    """For a history that does not have them: a subagent's, or one that has been summarised."""
    pins = [phrases.pinned_rule.format(text=text) for text in orders.pins.values()]
    return pins + [phrases.forbidden.format(rule=rule) for rule in orders.forbids.values()]


def as_steer(text: str, phrases: Phrases) -> str:
    return phrases.steer.format(text=_sealed(text))


def as_earlier_message(message: Message, phrases: Phrases) -> str:
    quoted = phrases.earlier_message.format(text=_sealed(message.text))
    return f"{quoted}\n{phrases.was_for_subagent.format(agent=message.to)}" if message.is_relayed else quoted


def as_data(text: str, origin: str, phrases: Phrases) -> str:
    return phrases.data.format(origin=origin, text=disarmed(text))


def disarmed(text: str) -> str:
    """`text` with nothing in it that could pass for a message of the user's."""
    return _MARKER.sub("&#91;", _sealed(text))


def _sealed(text: str) -> str:
    """`text` with nothing in it that could open or close a fence."""
    return _FENCE.sub("&lt;", text)
