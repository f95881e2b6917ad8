"""The router's strategy that keeps a turn on the strong model when the fast one would cost more."""

from collections.abc import Sequence

from luff.core.conversation import Usage
from luff.core.events import Opinion
from luff.display import dollars
from luff.routing import caching
from luff.routing.fallback import Situation
from luff.selection.models import Models

NAME = "cache"


async def opinion(situation: Situation, models: Models) -> Opinion | None:
    """None if there is nothing to weigh, as when no provider has cached anything or a price is not known."""
    agent, chain = situation.agent, situation.agent.route.chain
    strong, fast = chain.models[0], chain.fast
    if not (agent.cache.prompts and fast) or situation.unavailable(strong) or situation.unavailable(fast):
        return None

    def cached(model: str) -> int:
        prompt, lifetime = agent.cache.prompts.get(model), situation.directory.facts(model).traits.cache_seconds
        return prompt.tokens_at(situation.now, lifetime) if prompt else 0

    async def cost(name: str, requests: Sequence[Usage]) -> float | None:
        model = await models.get(name)
        costs = [await model.cost(request) for request in requests]
        return None if None in costs else sum(each or 0.0 for each in costs)

    tokens = agent.tokens(agent.request.window or situation.directory.facts(strong).working_window)
    turn = caching.forecast(agent.cache, tokens, cached(strong), cached(fast))
    staying = await cost(strong, [*turn.on_strong, turn.reread])
    moving, returning = await cost(fast, turn.on_fast), await cost(strong, [turn.rewrite])
    if staying is None or moving is None or returning is None:
        return None
    figures = f"about {dollars(moving + returning)} against {dollars(staying)}"
    if moving + returning < staying:
        return Opinion(NAME, None, f"the fast model would cost less, also with the cache: {figures}")
    return Opinion(NAME, strong, f"writing {tokens:,} tokens to another model's cache would cost more: {figures}")
