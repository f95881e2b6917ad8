"""`luff route stats`."""

import sys
import time

from luff.cli.models import Folder
from luff.cli.output import say, table, write, write_json
from luff.display import dollars
from luff.selection.route_stats import RouteStats
from luff.sessions.mailbox import Mailbox
from luff.store import Store
from luff.store.search import Search


async def show(store: Store, days: float, output_format: str) -> None:
    stats = await _read(store, time.time() - days * 86400)
    uses = sorted(stats.uses.items(), key=lambda pair: -pair[1].turns)
    turns = sum(use.turns for _, use in uses)
    if output_format == "json":
        rows = [
            {
                "model": model,
                "turns": use.turns,
                "share": use.turns / max(turns, 1),
                "requests": use.requests,
                "cost": use.usage.cost,
                "saving": use.saving,
            }
            for model, use in uses
        ]
        totals = {"sources": stats.sources, "failures": stats.failures, "classifier_cost": stats.classifiers.cost}
        return write_json({"models": rows, "saving": stats.saving, **totals})
    if not turns:
        return say(f"Auto has routed no turn in the last {days:g} days. It needs a strong and a fast tier.")
    lines = [
        [
            model,
            f"{use.turns:,}",
            f"{use.turns / turns:.0%}",
            f"{use.requests:,}",
            *map(_dollars, (use.usage.cost, use.saving)),
        ]
        for model, use in uses
    ]
    sources = ", ".join(f"{source} {count:,}" for source, count in stats.sources.most_common())
    spent = f" Classifiers cost {_dollars(stats.classifiers.cost)}." if stats.classifiers.input_tokens else ""
    text = table([["MODEL", "TURNS", "SHARE", "REQUESTS", "COST", "SAVING"], *lines])
    text += f"\nDecisions: {sources}. A strategy failed in {stats.failures:,}.{spent}\n"
    write(sys.stdout, f"{text}{_verdict(stats.saving)}\n")
    return None


async def _read(store: Store, since: float) -> RouteStats:
    stats = RouteStats(Folder().catalogue)
    for summary in (each for each in await store.find(Search()) if each.updated >= since):
        events = [event async for batch in Mailbox(store, summary.id).stored() for event in batch]
        await stats.add_session(events, max(since, summary.created))  # A fork has copies of older events.
    return stats


def _verdict(saving: float | None) -> str:
    if saving is None:
        return "The saving is not known, since a price is missing."
    difference = f"{dollars(abs(saving))} {'less' if saving >= 0 else 'more'}"
    return (
        f"Auto cost about {difference} than the strong model alone would have, with the same tokens and its own cache."
    )


def _dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"-{dollars(-amount)}" if amount < 0 else dollars(amount)
