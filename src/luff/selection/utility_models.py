"""Helper requests: one question to a small model. Their failures never move a session to another model."""

import asyncio
import time
from collections.abc import Container, Iterable

from luff.core.conversation import Context, Input, Usage
from luff.providers import endings
from luff.providers.base import Draft, Model, ModelFailure, RequestOptions, priced
from luff.routing.health import Mark
from luff.selection.health_store import MAIN, UTILITY, HealthStore
from luff.selection.models import Models
from luff.store import Store

# A model that misses its deadline so often in a row is rested. Each process asks little, so the store keeps the count.
MISSES = 3
REST_SECONDS = 600
_MISSED = "utility-misses"


class UtilityModels:
    def __init__(self, models: Models, store: Store) -> None:
        self._store = store
        self._models, self._health_stores = models, {name: HealthStore(store, name) for name in (MAIN, UTILITY)}

    async def first_healthy(self, names: Iterable[str], failing: Container[str] = ()) -> str | None:
        healths = [await health_store.read() for health_store in self._health_stores.values()]
        for name in names:
            facts = self._models.directory.facts(name)
            marked = any(health.mark_on(facts.address, time.time()) for health in healths)
            if not (facts.problem or marked or name in failing):
                return name
        return None

    async def ask(self, name: str, context: Context, text: str, deadline: float) -> tuple[str, Usage | None]:
        """A model that fails is left alone for a while. The caller cancels this once `deadline` seconds have passed."""
        started = time.monotonic()
        try:
            answer = await ask(await self._models.get(name), context, text)
        except asyncio.CancelledError:
            if time.monotonic() - started > deadline * 0.8:  # The caller's clock began a little earlier.
                await self._note_miss(name)
            raise
        except ModelFailure as failure:
            now, address = time.time(), self._models.directory.address(name)
            until = None if failure.retry_after is None else now + failure.retry_after
            mark = Mark.made("terminal", failure.kind, failure.reason, until, now)
            await self._health_stores[UTILITY].mark(address.key(failure.scope), mark)
            raise
        if await self._store.shared(f"{_MISSED} {name}"):
            await self._store.change_shared(f"{_MISSED} {name}", lambda count: "")
        return answer

    async def _note_miss(self, name: str) -> None:
        await self._store.change_shared(f"{_MISSED} {name}", lambda count: str(int(count or 0) + 1))
        if int(await self._store.shared(f"{_MISSED} {name}") or 0) >= MISSES:
            mark = Mark("terminal", "network", "it keeps missing its deadline", time.time() + REST_SECONDS)
            await self._health_stores[UTILITY].mark(self._models.directory.address(name).key("model"), mark)


async def ask(model: Model, context: Context, text: str) -> tuple[str, Usage | None]:
    """The reply, which is empty unless it came whole, and what it used."""
    draft = Draft()
    try:
        await model.chat(context, None).reply([Input(text)], draft, RequestOptions(is_quick=True))
    except ModelFailure as failure:
        if failure.kind != "bad_request" or type(context) is Context:
            raise
        return await ask(model, Context(context.system), text)  # Not every server takes a schema.
    text = "" if endings.fault_of(draft) else draft.text
    return text, await priced(model, draft.usage) if draft.usage else None
