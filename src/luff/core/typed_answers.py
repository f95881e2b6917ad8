"""The message `/answer TEXT`, which answers an open question in the user's own words.

Any other message is for the model, so it must never reach an MCP server that has asked something. This one needs
nothing of a face but that it can send a message. It is withdrawn at once, so the model never reads it.
"""

import re

from luff.core import attached, inbox
from luff.core import events as ev
from luff.core.events import Event
from luff.core.inbox import OutgoingMessage
from luff.core.summary import Summary
from luff.errors import ConflictError

HOW = "To answer in your own words, send: /answer TEXT"
_ANSWER = re.compile(r"/answer\s+(\S.*)", re.DOTALL)


def accept(summary: Summary, id: str, outgoing: OutgoingMessage) -> list[Event]:
    """No events, if it is an ordinary message."""
    question = next((id for id, asked in summary.asked.items() if asked.kind == "agent"), None)
    if question is None or outgoing.origin != "user":
        return []
    typed, _ = attached.split(inbox.checked_text(outgoing.text))
    if not (answer := _ANSWER.fullmatch(typed.strip())):
        return []
    check_was_seen(summary.asked[question].seq, outgoing.as_of)
    return [
        ev.MessageAccepted(id, typed, "later", "user"),
        ev.MessageWithdrawn(id, typed, "later", "user"),
        *inbox.answer(summary, question, answer[1], None),
    ]


def check_was_seen(question_seq: int, as_of: int | None) -> None:
    if as_of is not None and as_of < question_seq:
        raise ConflictError("That answer was begun before the open question was asked. Read it, and answer again.")
