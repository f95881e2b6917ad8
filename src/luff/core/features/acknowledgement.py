"""The one line that tells the user that a steer was understood."""

from luff.core import events as ev
from luff.core.conversation import Usage
from luff.core.state.messages import Message

GRAPHEMES_IN = 320
GRAPHEMES_OUT = 90
GRAPHEMES_ECHOED = 64


def acknowledge(message: Message, sentence: str = "", model: str | None = None, usage: Usage | None = None) -> ev.Event:
    """With no `sentence` from a model, the message's own first words are echoed."""
    line = clip(sentence, GRAPHEMES_OUT)
    text = line or f"Understood. {clip(message.text, GRAPHEMES_ECHOED)}"
    return ev.MessageAcknowledged(message.id, text, message.when, message.origin, model if line else None, usage)


def clip(text: str, graphemes: int) -> str:
    """`text` on one line, in at most that many characters as a reader counts them, so that no emoji is split."""
    line = " ".join(text.split())[: graphemes * 32]
    if len(line) <= graphemes:
        return line
    import regex

    clusters = regex.findall(r"\X", line)
    return line if len(clusters) <= graphemes else "".join(clusters[: graphemes - 1]) + "…"
