"""A session's events as the protocol's updates."""

import base64
from collections.abc import Container, Iterator
from typing import Any

from acp import schema

from luff.acp import calls
from luff.core import events as ev
from luff.core.state.session import SessionState
from luff.presentation import past
from luff.presentation.calls import label
from luff.presentation.notices import notice
from luff.tools.workspace import Workspace


def updates(event: ev.Event, state: SessionState, workspace: Workspace, own: Container[str]) -> Iterator[Any]:
    """`state` is from before the event. The editor has shown its `own` messages already."""
    match event:
        case ev.TextDelta(agent=None):
            yield schema.AgentMessageChunk(content=schema.TextContentBlock(text=event.text))
        case ev.ThinkingDelta(agent=None):
            yield schema.AgentThoughtChunk(content=schema.TextContentBlock(text=event.text))
        case ev.MessageDelivered(origin="user", agent=None) if event.id not in own:
            yield schema.UserMessageChunk(content=schema.TextContentBlock(text=event.text), message_id=event.id)
            for image in state.main.inbox.waiting[event.id].images:
                shown = schema.ImageContentBlock(data=base64.b64encode(image.data).decode(), mime_type=image.media_type)
                yield schema.UserMessageChunk(content=shown, message_id=event.id)
        case ev.ReplyFinished():
            yield from _replied(event, state, workspace)
        case ev.ReplyDiscarded(agent=None) if event.text:
            yield remark("That reply broke off, and no longer counts.")
        case ev.ToolEvent() if _is_shown(event.name, event.arguments):
            status, content = _stage(event, workspace)
            yield schema.ToolCallProgress(tool_call_id=event.call, status=status, content=content)
        case ev.ToolProgress():
            yield schema.ToolCallProgress(tool_call_id=event.call, content=calls.verbatim(event.text))
        case ev.PlanUpdated():
            kept = (item for item in event.items if item.status != "cancelled")
            entries = [{"content": item.text, "priority": "medium", "status": item.status} for item in kept]
            yield schema.AgentPlanUpdate(entries=list(map(schema.PlanEntry.model_validate, entries)))
        case ev.SessionConfigured() if event.config.approval_mode != state.summary.config.approval_mode:
            yield schema.CurrentModeUpdate(current_mode_id=event.config.approval_mode)
        case ev.SessionPaused(rewinding=""):
            yield remark("Paused. Go on with /continue.")
        case ev.FilesChanged() if event.guarded:
            yield remark(past.trespass(event) + (" Take it back with /undo." if past.can_be_undone(event) else ""))
        case ev.QuestionAsked() | ev.PlanPresented() | ev.TurnEnded():
            pass  # These are requests and responses.
        case _ if text := notice(event):
            yield remark(text)


def _is_shown(name: str, arguments: dict[str, Any]) -> bool:
    """The protocol has an update of its own for the task list."""
    return label(name, arguments).kind != "tasks"


def _replied(reply: ev.ReplyFinished, state: SessionState, workspace: Workspace) -> Iterator[Any]:
    for call in reply.calls:
        if _is_shown(call.name, call.arguments):
            about = calls.described(call.name, call.arguments, workspace, reply.agent)
            yield schema.ToolCallStart(tool_call_id=call.id, status="pending", **about)
    if reply.agent is None:
        if reply.finish == "cut" and reply.text:
            yield schema.AgentMessageChunk(content=schema.TextContentBlock(text="…\n\n"))
        usage, spent = reply.usage, (state.summary.usage + reply.usage).cost
        cost = None if spent is None else schema.Cost(amount=spent, currency="USD")
        yield schema.UsageUpdate(used=usage.input_tokens + usage.output_tokens, size=state.summary.window, cost=cost)


def _stage(event: ev.ToolEvent, workspace: Workspace) -> tuple[Any, calls.Content | None]:
    match event:
        case ev.ToolFinished():
            return "failed" if event.is_error else "completed", calls.finished(event, workspace)
        case ev.ToolHeld(after_denial=True):
            return "failed", calls.words("Held, and not run: an earlier call of this reply was denied.")
        case ev.ToolHeld():
            return "failed", calls.words("Held, and not run: your message came first.")
        case ev.ToolBackgrounded():
            return "in_progress", calls.words("It goes on in the background.")
        case ev.ToolSuspended():
            return "in_progress", calls.words("It is suspended.")
        case ev.ToolContinued():
            return "in_progress", calls.words("It goes on.")
        case ev.ToolReleased():
            return "pending", []
    return "in_progress", None


def said(markdown: str) -> schema.AgentMessageChunk:
    return schema.AgentMessageChunk(content=schema.TextContentBlock(text=f"\n\n{markdown}\n"))


def remark(text: str) -> schema.AgentMessageChunk:
    return said("".join(f"> {line}\n" for line in text.splitlines()))
