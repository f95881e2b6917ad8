"""Where `auto` has sent turns, what that has cost, and what the strong model alone would have."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from luff.core import events as ev
from luff.core.chain import Chain
from luff.core.conversation import Usage
from luff.errors import LuffError
from luff.providers.catalogue import Catalogue
from luff.providers.prices import Tariff
from luff.providers.traits import Traits
from luff.routing.savings import StrongAlone


@dataclass
class Use:
    turns: int = 0
    requests: int = 0
    usage: Usage = field(default_factory=Usage)
    saving: float | None = 0.0  # on its requests. It is negative on those that wrote a cache again after a switch.


class RouteStats:
    def __init__(self, catalogue: Catalogue) -> None:
        self.uses: defaultdict[str, Use] = defaultdict(Use)
        self.sources, self.failures = Counter[str](), 0
        self.classifiers = Usage()
        self._catalogue, self._known = catalogue, dict[str, tuple[Tariff | None, Traits]]()

    @property
    def saving(self) -> float | None:
        """With the classifiers paid for. It is negative for a loss, and None if some price is not known."""
        savings = [use.saving for use in self.uses.values()]
        return None if None in savings else sum(each or 0.0 for each in savings) - (self.classifiers.cost or 0.0)

    async def add_session(self, events: Iterable[ev.Event], since: float) -> None:
        chain, alone = Chain(), StrongAlone()
        for event in events:
            if isinstance(event, ev.SessionCreated | ev.SessionConfigured):
                chain = event.config.chain
            elif isinstance(event, ev.ModelSwitched) and event.barred:
                chain = chain.without(event.previous)
            elif chain.fast:
                tariff, traits = self._of(chain.models[0])
                instead = alone.usage_of(event, traits.cache_seconds)
                if event.time >= since:
                    self._count(event)
                    await self._compare(event, instead, chain, tariff)

    def _count(self, event: ev.Event) -> None:
        if isinstance(event, ev.ModelRouted | ev.SteerAssessed):
            self.classifiers += ev.spending(event) or Usage()
        match event:
            case ev.ModelRouted(agent=None) if event.opinions or event.picked:
                self.uses[event.model].turns += bool(event.opinions)
                self.sources[event.source] += 1
                self.failures += event.failed
            case ev.ReplyFinished() | ev.CacheRefreshed() | ev.ModelFailed() if event.usage:
                self.uses[event.model].requests += isinstance(event, ev.ReplyFinished)
                self.uses[event.model].usage += event.usage

    async def _compare(self, event: ev.Event, instead: Usage | None, chain: Chain, tariff: Tariff | None) -> None:
        """Only the two tiers are compared: a stand-in for a model that failed was not the router's choice."""
        if not (instead and isinstance(event, ev.ReplyFinished | ev.CacheRefreshed)):
            return
        use, paid = self.uses[event.model], event.usage.cost
        is_strong = event.model == chain.models[0]
        is_the_same = is_strong and instead.cache_read_tokens == event.usage.cache_read_tokens
        if is_the_same or not (is_strong or chain.link(event.model).fast):
            return
        cost = await tariff.cost(instead) if tariff else None
        use.saving = None if use.saving is None or cost is None or paid is None else use.saving + cost - paid

    def _of(self, model: str) -> tuple[Tariff | None, Traits]:
        if model not in self._known:
            try:
                target = self._catalogue.target(model)
                self._known[model] = Tariff(target), target.traits
            except LuffError:  # Its provider is no longer set up.
                self._known[model] = None, Traits()
        return self._known[model]
