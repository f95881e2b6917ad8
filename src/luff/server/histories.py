"""A session's conversation, in the form in which Skill Compose's clients restore one."""

import datetime
from typing import Any

from msgspec import Struct

from luff.core import attached, timeline
from luff.core import events as ev
from luff.session import Session


class History(Struct):
    session_id: str
    agent_id: str | None
    messages: list[dict[str, Any]]
    created_at: datetime.datetime
    updated_at: datetime.datetime


async def history_of(session: Session, callers_id: str) -> History:
    """It tells no more than the session's streams have."""
    summary, events = await session.summary(), [event async for batch in session.stored() for event in batch]
    hidden = summary.workspace if summary.owner == ev.PUBLISHED else None
    line = (event for event in timeline.line_to(events, events[-1].seq) if event.agent is None)
    return History(
        session_id=callers_id,
        agent_id=summary.preset,
        messages=[message for event in line if (message := _message(event, hidden))],
        created_at=datetime.datetime.fromtimestamp(summary.created, datetime.UTC),
        updated_at=datetime.datetime.fromtimestamp(summary.updated, datetime.UTC),
    )


def _message(event: ev.Event, hidden: str | None) -> dict[str, Any] | None:
    match event:
        case ev.MessageDelivered(origin="user"):
            return {"role": "user", "content": attached.split(event.text)[0]}
        case ev.ReplyFinished():
            calls = [{"type": "tool_use", "id": it.id, "name": it.name, "input": it.arguments} for it in event.calls]
            return {"role": "assistant", "content": [{"type": "text", "text": event.text}, *calls]}
        case ev.ToolAnswered():
            text = event.result.replace(hidden, ".") if hidden else event.result
            result = {"type": "tool_result", "tool_use_id": event.call, "content": text, "is_error": event.is_error}
            return {"role": "user", "content": [result]}
    return None
