"""Events as the page gets them: with what they mean, and without what it would not show."""

import asyncio
from collections.abc import Sequence
from typing import Any

import msgspec

from luff.core import attached
from luff.core import events as ev
from luff.core.text import some_of
from luff.presentation import past, questions
from luff.presentation.calls import label, output_of
from luff.server import markup
from luff.server.for_page import outputs

_FLAG_ABOUT_MODELS = "use --on-failure"  # The page has advice of its own in place of this.
_WITH_MARKDOWN = (ev.ReplyFinished, ev.PlanPresented, ev.PlanApproved, ev.QuestionAsked)
_NEVER_SHOWN = (ev.UserTyping, ev.GuideFound, ev.CacheRefreshed, ev.SteerAssessed)


async def explained(events: Sequence[ev.Event]) -> list[dict[str, Any]]:
    """Markdown is rendered in a thread, so that no steer waits for it."""

    def explain() -> list[dict[str, Any]]:
        return [msgspec.to_builtins(event) | _meaning_of(event) for event in _worth_sending(events)]

    has_markdown = any(isinstance(event, _WITH_MARKDOWN) for event in events)
    return await asyncio.to_thread(explain) if has_markdown else explain()


def _worth_sending(events: Sequence[ev.Event]) -> list[ev.Event]:
    """A finished reply has all of its text, and a call's later output replaces its earlier."""
    kept = []
    finished: set[str | None] = set()
    reported: set[str] = set()
    for event in reversed(events):
        match event:
            case ev.ReplyFinished() | ev.ReplyDiscarded():
                finished.add(event.agent)
            case ev.TextDelta() if event.agent in finished:
                continue
            case ev.ToolProgress() if event.call in reported:
                continue
            case ev.ToolProgress() | ev.ToolFinished():
                reported.add(event.call)
        if not isinstance(event, _NEVER_SHOWN):
            kept.append(event)
    return kept[::-1]


def _meaning_of(event: ev.Event) -> dict[str, Any]:
    match event:
        case ev.ReplyFinished():
            return {"html": markup.html_of(event.text), "opaque": None, "calls": None}
        case ev.PlanPresented() | ev.PlanApproved():
            return {"html": markup.html_of(event.text)}
        case ev.MessageEvent():
            typed, names = attached.split(event.text)
            return {"text": typed, "attached": names}
        case ev.TurnEnded(error=str(error)) | ev.AgentEnded(error=str(error)):
            lines = [line for line in error.split("\n") if _FLAG_ABOUT_MODELS not in line]
            return {"error": "\n".join(lines), "is_of_model": _FLAG_ABOUT_MODELS in error}
        case ev.InputAdded():
            return {"text": None}
        case ev.ContextSet():
            return {"context": None, "fold": None}
        case ev.FilesChanged():  # It can name thousands of files.
            guarded = {"paths": some_of(list(event.guarded)), "rules": ", ".join(dict.fromkeys(event.guarded.values()))}
            trespass = guarded | {"can_be_undone": past.can_be_undone(event)} if event.guarded else None
            return {"changes": None, "trespass": trespass}
        case ev.FilesRestored():
            return {"changes": None, "paths": past.restored_by(event)}
        case ev.WorktreeLeft():
            return {"changes": None, "count": len(event.changes)}
        case ev.ToolFinished():
            result, is_cut = outputs.for_reader(output_of(event))
            return {"label": label(event.name, event.arguments), "result": result, "is_cut": is_cut, "changes": None}
        case ev.ToolEvent():
            return {"label": label(event.name, event.arguments)}
        case ev.QuestionAsked():
            return {
                "heading": questions.heading(event).removeprefix(event.reason).lstrip(),
                "preview": questions.preview(event),
                "scope": questions.scope_of_always(event) if event.grant else None,
                "html": markup.html_of(event.text) if event.kind == "agent" and not event.server else None,
                "arguments": None,
            }
    return {}
