"""`luff route stats`: where `auto` has sent turns, and what that has cost."""

import sys
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from luff.cli.models import Folder
from luff.cli.output import say, table, write, write_json
from luff.core import events as ev
from luff.core.chain import Chain
from luff.core.conversation import Usage
from luff.display import dollars
from luff.errors import LuffError
from luff.providers.prices import Tariff
from luff.sessions.mailbox import Mailbox
from luff.store import Store


@dataclass
class _Use:
    turns: int = 0
    requests: int = 0
    usage: Usage = field(default_factory=Usage)
    instead_of: list[tuple[str, Usage]] = field(default_factory=list)  # each request that spared a strong model


class _Ledger:
    def __init__(self) -> None:
        self.uses: defaultdict[str, _Use] = defaultdict(_Use)
        self.sources, self.failures = Counter[str](), 0
        self.classifiers = Usage()

    def add(self, event: ev.Event, chain: Chain) -> None:
        if isinstance(event, ev.ModelRouted | ev.SteerAssessed):
            self.classifiers += ev.spending(event) or Usage()
        match event:
            case ev.ModelRouted(agent=None) if event.opinions or event.picked:
                self.uses[event.model].turns += bool(event.opinions)
                self.sources[event.source] += 1
                self.failures += event.failed
            case ev.ReplyFinished():
                use = self.uses[event.model]
                use.requests, use.usage = use.requests + 1, use.usage + event.usage
                if chain.link(event.model).fast:
                    use.instead_of.append((chain.models[0], event.usage))
            case ev.ModelFailed(usage=Usage() as usage):
                self.uses[event.model].usage += usage


async def show(store: Store, days: float, output_format: str) -> None:
    ledger, prices = await _read(store, time.time() - days * 86400), _Prices()
    turns = sum(use.turns for use in ledger.uses.values())
    rows = [
        {
            "model": model,
            "turns": use.turns,
            "share": use.turns / max(turns, 1),
            "requests": use.requests,
            "cost": use.usage.cost,
            "saving": await prices.saving(use),
        }
        for model, use in sorted(ledger.uses.items(), key=lambda pair: -pair[1].turns)
    ]
    if output_format == "json":
        totals = {"sources": ledger.sources, "failures": ledger.failures, "classifier_cost": ledger.classifiers.cost}
        return write_json({"models": rows, **totals})
    if not turns:
        return say(f"Auto has routed no turn in the last {days:g} days. It needs a strong and a fast tier.")
    lines = [
        [
            str(it["model"]),
            f"{it['turns']:,}",
            f"{it['share']:.0%}",
            f"{it['requests']:,}",
            *map(_dollars, (it["cost"], it["saving"])),
        ]
        for it in rows
    ]
    sources = ", ".join(f"{source} {count:,}" for source, count in ledger.sources.most_common())
    spent = f" Classifiers cost {_dollars(ledger.classifiers.cost)}." if ledger.classifiers.input_tokens else ""
    text = table([["MODEL", "TURNS", "SHARE", "REQUESTS", "COST", "SAVING"], *lines])
    text += f"\nDecisions: {sources}. A strategy failed in {ledger.failures:,}.{spent}\n"
    write(sys.stdout, text + "The saving is an estimate: the same tokens, at the strong model's price.\n")
    return None


async def _read(store: Store, since: float) -> _Ledger:
    ledger = _Ledger()
    for summary in (each for each in await store.summaries() if each.updated >= since):
        chain = Chain()
        async for events in Mailbox(store, summary.id).stored():
            for event in events:
                if isinstance(event, ev.SessionCreated | ev.SessionConfigured):
                    chain = event.config.chain
                elif chain.fast and event.time >= max(since, summary.created):  # A fork has copies of older events.
                    ledger.add(event, chain)
    return ledger


class _Prices:
    def __init__(self) -> None:
        self._catalogue = Folder().catalogue

    async def saving(self, use: _Use) -> float | None:
        saved = 0.0
        for strong, usage in use.instead_of:
            try:
                cost = await Tariff(self._catalogue.target(strong)).cost(usage)
            except LuffError:  # Its provider is no longer set up.
                return None
            if cost is None or usage.cost is None:
                return None
            saved += cost - usage.cost
        return saved


def _dollars(amount: object) -> str:
    return dollars(amount) if isinstance(amount, float) else "unknown"
