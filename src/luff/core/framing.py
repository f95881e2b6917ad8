"""How messages are put before the model, so that it can tell who wrote what."""

import re
from collections.abc import Sequence

from luff.core import events as ev
from luff.core.events import MAIN
from luff.core.policy import Phrases, TurnPolicy
from luff.core.state.messages import Message

_FENCE = re.compile(r"<(?=\s*/?\s*(?:user_input|reported_data|own_notes)\b)", re.IGNORECASE)
_MARKER = re.compile(r"\[(?=\s*User\s+Steering\s+Message)", re.IGNORECASE)


def frame(messages: Sequence[Message], last_spoke: int, policy: TurnPolicy, *, opening: bool) -> str:
    """One boundary's messages as one piece of user content.

    When a turn is `opening`, only steers that an earlier turn left behind are framed as steers, and never the last
    message: that one is the prompt.
    """
    phrases, parts = policy.phrases, []
    steers = [
        message.id
        for message in (messages[:-1] if opening else messages)
        if message.origin == "user"
        and not message.is_relayed
        and (not opening or (message.in_turn and message.when != "later"))
    ]
    # Together they get about half the window. The short ones are left whole, and the others share it.
    large = sum(len(message.text.encode()) > policy.window * 2 // len(messages) for message in messages)
    for message in messages:
        text = policy.fit(message, max(policy.window * 2 // max(large, 1), 2000))
        if message.origin != "user":
            told = {"goal": phrases.goal_instruction, "hook": phrases.hook_instruction}.get(message.origin)
            parts.append("\n".join(filter(None, [as_data(text, message.origin, phrases), told])))
            continue
        if message.is_relayed:
            parts.append(phrases.relayed.format(agent=message.to, text=_sealed(text)))
            continue
        if message.id in steers:
            text = as_steer(text, phrases)
        if message.copies:
            text = f"{text}\n{phrases.also_sent.format(agents=', '.join(message.copies))}"
        elif message.to not in (None, MAIN) and phrases.redirected:
            text = f"{text}\n{phrases.redirected.format(agent=message.to)}"
        if message.goal:
            text = f"{text}\n{as_goal(message.goal, phrases)}"
        if message.pin:
            text = f"{text}\n{phrases.pinned}"
        if message.written < last_spoke and phrases.written_before:
            text = f"{text}\n{phrases.written_before}"
        parts.append(text)
        if [message.id] == steers[-1:] and phrases.steer_instruction:
            parts.append(phrases.steer_instruction)
    return "\n\n".join(parts)


def as_goal(goal: ev.Goal, phrases: Phrases) -> str:
    parts = goal.text and phrases.goal.format(text=goal.text), goal.until and phrases.until.format(command=goal.until)
    return "\n".join(filter(None, parts))


def note_on(event: ev.Event, phrases: Phrases) -> str:
    """The user has undone some changes, a reply could not be used, or the user has turned the sandbox on."""
    if isinstance(event, ev.ModelFailed):
        return phrases.try_again.format(reason=disarmed(event.reason))
    if isinstance(event, ev.FilesRestored):
        return phrases.undone.format(paths=disarmed(", ".join(event.paths)))
    return phrases.sandboxed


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
