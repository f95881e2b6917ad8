"""Keeping a provider's prompt cache alive while an agent waits: for a command, an answer or the next prompt."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable

from luff.core import events as ev
from luff.core.conversation import Usage
from luff.core.features import budget
from luff.core.policy import TurnPolicy
from luff.errors import LuffError
from luff.providers.base import Draft, Model, ModelFailure, priced
from luff.routing import caching
from luff.runtime.journal import AgentJournal

DEADLINE_SECONDS = 15


class CacheKeeper:
    """It lives as long as its agent's loop, so a session that nothing runs gets no request."""

    def __init__(self, journal: AgentJournal) -> None:
        self._journal, self._agent = journal, journal.agent
        self._task: asyncio.Task[None] | None = None

    def start(
        self, model: Model, repeat: Callable[[Draft], Awaitable[None]], lifetime: float, policy: TurnPolicy
    ) -> None:
        """`repeat` sends the last request again, with nothing to be generated."""
        self.stop()
        self._task = asyncio.create_task(self._keep(model, repeat, lifetime, policy))

    def stop(self) -> None:
        if self._task:
            self._task.cancel()

    async def close(self) -> None:
        self.stop()
        await asyncio.gather(*filter(None, [self._task]), return_exceptions=True)

    async def _keep(
        self, model: Model, repeat: Callable[[Draft], Awaitable[None]], lifetime: float, policy: TurnPolicy
    ) -> None:
        """A failure ends it for this wait, and counts against nothing: the next real request will tell."""
        prompts = self._agent.cache.prompts
        with contextlib.suppress(ModelFailure, TimeoutError, LuffError):
            while (due := caching.refresh_time(prompts.get(model.name), lifetime, policy.cache_refreshes)) is not None:
                await asyncio.sleep(due - time.time())
                prompt = prompts.get(model.name)
                if not (prompt and prompt.tokens_at(time.time(), lifetime) and self._is_wanted(model, policy)):
                    return
                draft = Draft()
                async with asyncio.timeout(DEADLINE_SECONDS):
                    await repeat(draft)
                usage = await priced(model, draft.usage or Usage(prompt.tokens, estimated=True))
                await self._record(ev.CacheRefreshed(model.name, usage))
                if usage.cache_read_tokens < prompt.tokens / 2:  # It had gone already, and might again.
                    return

    async def _record(self, event: ev.Event) -> None:
        await self._journal.commit(lambda: [event])

    def _is_wanted(self, model: Model, policy: TurnPolicy) -> bool:
        state, route = self._journal.state, self._agent.route
        may_be_asked_again = model.name in (*route.chain.models, route.pinned)
        is_overspent = budget.overspent(state, self._agent, policy.limits, Usage()) is not None
        return may_be_asked_again and not (state.summary.brake.is_paused or is_overspent)
