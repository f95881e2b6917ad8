"""A side question: the model answers from the conversation so far, and nothing is journaled."""

import asyncio

from luff.core.conversation import Input, ToolResult, Usage
from luff.core.inbox import checked_text
from luff.core.state import SessionState
from luff.errors import ModelUnavailableError
from luff.providers import endings
from luff.providers.base import Draft, ModelFailure, priced
from luff.runtime.kit import Kit

DEADLINE_SECONDS = 300


async def ask_aside(state: SessionState, kit: Kit, question: str) -> tuple[str, Usage]:
    """The request starts as the turn's own do, tools and all, so that it is read from the same cache."""
    thread, phrases = state.main, kit.phrases
    name = thread.route.upcoming
    model, draft = await kit.models.get(name), Draft()
    results = [
        slot.result or ToolResult(slot.call.id, slot.call.name, phrases.unfinished)
        for slot in thread.slots
        if slot.parent is None
    ]
    history = [*thread.history.view(model.window), *results, Input(phrases.aside.format(text=checked_text(question)))]
    assert thread.context, "a runner sets the context when it takes over"
    try:
        async with asyncio.timeout(DEADLINE_SECONDS):
            await model.chat(thread.context, state.cache_key(thread)).reply(history, draft)
        if fault := endings.fault_of(draft):
            raise fault
    except (ModelFailure, TimeoutError) as failure:
        raise ModelUnavailableError(f"{name} did not answer the side question: {str(failure) or 'too slow'}") from None
    return draft.text, await priced(model, draft.usage or Usage())
