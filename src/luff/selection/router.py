"""Asking the router's strategies in order. None of them can fail a turn, or hold it up past its deadline."""

import asyncio
import functools
import logging
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence

from msgspec.structs import replace

from luff.core.conversation import storable
from luff.core.events import Opinion
from luff.core.text import one_line
from luff.errors import LuffError, UsageError
from luff.providers.base import ModelFailure
from luff.routing import strategies
from luff.routing.fallback import Situation
from luff.routing.strategies import RouteChoice, RouteRequest, Strategy
from luff.selection import switching_cost
from luff.selection.classifiers import Classifiers
from luff.selection.models import Models
from luff.selection.utility_models import UtilityModels
from luff.settings.schema import Settings
from luff.threads import call_function

log = logging.getLogger("luff")


class Router:
    def __init__(
        self, models: Models, helpers: UtilityModels, classifiers: Classifiers, own: Sequence[Strategy]
    ) -> None:
        self.helpers, self.classifiers, self._models, self._own = helpers, classifiers, models, own

    def check(self, settings: Settings) -> None:
        """Raises `UsageError` for a setting that could never work."""
        self._users(settings)
        self.classifiers.check(settings)

    async def consult(self, settings: Settings, situation: Situation, *, every: bool = False) -> list[Opinion]:
        """Up to the first strategy that decides, unless `every` one is to be asked."""
        opinions: list[Opinion] = []
        try:
            for opinion in strategies.standing(situation):
                opinions.append(opinion)
                if opinion.model and not every:
                    return opinions
            request, chain = strategies.request_for(situation.agent), situation.agent.route.chain

            def unavailable(model: str) -> str | None:
                return situation.unavailable(model) if model in chain.models else "it is in neither tier"

            of_cache = await switching_cost.opinion(situation, self._models)
            opinions += await self.classify(settings, request, unavailable, every=every, of_cache=of_cache)
            return opinions if opinions[-1].model and not every else [*opinions, strategies.default(situation)]
        except Exception as error:
            log.debug("Routing raised", exc_info=error)
            model = situation.agent.route.preferred
            return [*opinions, Opinion(strategies.EXCEPTION, model, f"routing failed: {_told(error)}", failed=True)]

    async def classify(
        self,
        settings: Settings,
        request: RouteRequest,
        unavailable: Callable[[str], str | None] = lambda model: None,
        *,
        every: bool = False,
        of_cache: Opinion | None = None,
    ) -> list[Opinion]:
        """What the strategies that read the request say: the user's own, and then the classifiers.

        What the cache says stands between them, so that no classifier is paid for a choice that could save nothing.
        """
        opinions = []
        for name, strategy in self._readers(settings, of_cache):
            opinion = await _timed(name, strategy(request), settings.routing.deadline)
            opinions.append(strategies.if_available(opinion, unavailable))
            if opinions[-1].model and not every:
                break
        return opinions

    def _readers(
        self, settings: Settings, of_cache: Opinion | None
    ) -> Iterator[tuple[str, Callable[[RouteRequest], Awaitable[Opinion]]]]:
        for strategy in self._users(settings):
            yield getattr(strategy, "__name__", type(strategy).__name__), functools.partial(_users_opinion, strategy)
        if of_cache:
            yield of_cache.strategy, functools.partial(_known, of_cache)
        yield from self.classifiers.in_order(settings)

    def _users(self, settings: Settings) -> list[Strategy]:
        return [*self._own, *map(_resolved, settings.routing.strategies)]


async def _timed(name: str, asking: Awaitable[Opinion], deadline: float) -> Opinion:
    started = time.perf_counter()
    try:
        async with asyncio.timeout(deadline) as limit:
            opinion = await asking
    except Exception as error:
        log.debug("The strategy %s raised", name, exc_info=error)
        opinion = Opinion("", None, f"no answer in {deadline:g} s" if limit.expired() else _told(error), failed=True)
    latency = round((time.perf_counter() - started) * 1000, 2)
    return replace(opinion, strategy=name, reason=storable(one_line(opinion.reason, 400)), latency_ms=latency)


async def _known(opinion: Opinion, request: RouteRequest) -> Opinion:
    return opinion


async def _users_opinion(strategy: Strategy, request: RouteRequest) -> Opinion:
    match await call_function(strategy, request):
        case None:
            return Opinion("", None, "it declined")
        case RouteChoice(str(model), str(reason)):
            return Opinion("", {"strong": request.strong, "fast": request.fast}.get(model, storable(model)), reason)
        case other:
            raise TypeError(f"it returned {other!r:.80}, and not a luff.RouteChoice or None")


@functools.cache
def _resolved(name: str) -> Strategy:
    import pkgutil

    problem = "it is not a function"
    try:
        if callable(found := pkgutil.resolve_name(name)):
            return found  # type: ignore[no-any-return]
    except Exception as error:
        problem = _told(error)
    raise UsageError(f"routing.strategies: cannot use {name!r} ({problem}). Write it as module:function.")


def _told(error: Exception) -> str:
    return storable(str(error) if isinstance(error, LuffError | ModelFailure) else f"{type(error).__name__}: {error}")
