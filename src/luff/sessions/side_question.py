"""A side question: the model answers from the conversation so far, and nothing is journaled."""

import asyncio

from luff.assembly.environment import Environment
from luff.core.conversation import Input, ToolResult, Usage
from luff.core.inbox import checked_text
from luff.core.result import SideAnswer
from luff.core.state.session import SessionState
from luff.errors import ConflictError, ModelUnavailableError
from luff.providers import endings
from luff.providers.base import Draft, ModelFailure, RequestOptions, priced

DEADLINE_SECONDS = 300


async def ask_side_question(state: SessionState, environment: Environment, question: str) -> SideAnswer:
    """The request starts as the turn's own do, tools and all, so that it is read from the same cache."""
    agent, phrases = state.main, environment.phrases
    if not agent.request.context:
        raise ConflictError(f"Session {state.summary.id} has not begun, so there is nothing to ask about.")
    name = agent.route.upcoming
    model, draft = await environment.models.get(name), Draft()
    results = [
        call_state.result or ToolResult(call_state.call.id, call_state.call.name, phrases.unfinished)
        for call_state in agent.calls.current
        if call_state.parent is None
    ]
    history = [
        *agent.history.view(model.window),
        *results,
        Input(phrases.side_question.format(text=checked_text(question))),
    ]
    try:
        async with asyncio.timeout(DEADLINE_SECONDS):
            options = RequestOptions(agent.effort, prompt_tokens=agent.tokens(model.window))
            await model.chat(agent.request.context, state.cache_key(agent)).reply(history, draft, options)
        if fault := endings.fault_of(draft):
            raise fault
    except (ModelFailure, TimeoutError) as failure:
        raise ModelUnavailableError(f"{name} did not answer the side question: {str(failure) or 'too slow'}") from None
    return SideAnswer(draft.text, await priced(model, draft.usage or Usage()))
