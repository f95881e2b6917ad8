"""A session's events as the page gets them: with what they mean, so that the page need not work that out."""

from collections.abc import Sequence
from typing import Any

import msgspec

from luff.core import attached
from luff.core import events as ev
from luff.core.text import some_of
from luff.presentation import past, questions
from luff.presentation.calls import label
from luff.server import markup
from luff.server.replies import frame
from luff.session import Session


async def frames(events: Sequence[ev.Event], session: Session) -> bytes:
    """The last event also says what each waiting message is behind, if these may have changed that."""
    additions = [await meaning_of(event) for event in events]
    only_streams = all(isinstance(event, ev.TextDelta | ev.ThinkingDelta | ev.ToolProgress) for event in events)
    if not only_streams and (waiting := await session.waiting()):
        additions[-1]["obstacles"] = {receipt.id: receipt.obstacle for receipt in waiting}
    return b"".join(
        frame(event.seq, msgspec.json.encode(msgspec.to_builtins(event) | added if added else event))
        for event, added in zip(events, additions, strict=True)
    )


async def meaning_of(event: ev.Event) -> dict[str, Any]:
    match event:
        case ev.ReplyFinished():
            calls = [{"id": it.id, "name": it.name, "label": label(it.name, it.arguments)} for it in event.calls]
            return {"html": await markup.render(event.text), "opaque": None, "calls": calls}
        case ev.PlanPresented():
            return {"html": await markup.render(event.text)}
        case ev.MessageDelivered() if attached.has_meaning(event.text):
            return {"text": attached.split(event.text)[0]}
        case ev.FilesChanged():  # It can name thousands of files.
            guarded = {"paths": some_of(list(event.guarded)), "rules": ", ".join(dict.fromkeys(event.guarded.values()))}
            trespass = guarded | {"can_be_undone": past.can_be_undone(event)} if event.guarded else None
            return {"changes": None, "trespass": trespass}
        case ev.FilesRestored():
            return {"changes": None, "paths": past.restored_by(event)}
        case ev.ToolEvent():
            return {"label": label(event.name, event.arguments)}
        case ev.QuestionAsked():
            heading = questions.heading(event).removeprefix(event.reason).lstrip()
            scope = questions.scope_of_always(event) if event.grant else None
            return {"heading": heading, "preview": questions.preview(event), "scope": scope}
    return {}
