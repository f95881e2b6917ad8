"""One small request that shows whether a model can be reached, and can call a tool."""

import asyncio

from luff.core.conversation import Context, Input, ToolSpec
from luff.core.effort import Effort
from luff.core.events import Notice
from luff.providers.base import Draft, Model, ModelFailure, RequestOptions

SECONDS = 120.0

_TOOL = ToolSpec(
    "report",
    "Report a word.",
    {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]},
)
_CONTEXT = Context("This is a test of the connection. Answer only with a tool call.", (_TOOL,), has_fillers=False)


async def try_out(model: Model, effort: Effort | None) -> list[str]:
    """The request has the fields that a turn's would have. Returns any warnings, or raises `ModelFailure`."""
    chat, draft = model.chat(_CONTEXT, "luff-doctor"), Draft()
    try:
        async with asyncio.timeout(SECONDS):
            await chat.reply([Input('Call report with the word "ready".')], draft, RequestOptions(effort))
    except TimeoutError:
        raise ModelFailure("network", f"no whole reply came in {SECONDS:g} s") from None
    if draft.finish != "stop":
        raise ModelFailure("incomplete", f"the reply ended early ({draft.reason or draft.finish})")
    if not any(call.name == _TOOL.name and "word" in call.arguments for call in draft.finished_calls((), 0)):
        raise ModelFailure("incomplete", "it answered, but did not call the tool. Luff needs a model that calls tools")
    return [event.text for event in draft.take_news() if isinstance(event, Notice)]
