"""Counts for Prometheus. Each runner adds its own to one document in the store, so any server reports them all."""

import asyncio
import bisect
import collections
import contextlib
import itertools
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING

import msgspec

from luff.core import events as ev
from luff.core.state.session import SessionState
from luff.errors import StoreError
from luff.store import Store

if TYPE_CHECKING:
    from prometheus_client import Metric

DOCUMENT = "metrics"
FLUSH_SECONDS = 1.0
BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, float("inf"))
_COUNTERS = {
    "turns": ("outcome", "Turns that have ended."),
    "steps": ("model", "Replies of a model."),
    "model_failures": ("kind", "Requests that failed."),
    "fallbacks": ("kind", "Changes of model after a failure."),
}


class Meter:
    def __init__(self) -> None:
        self._counts: dict[str, float] = collections.defaultdict(float)  # by "name label"

    def observe(self, state: SessionState, event: ev.Event) -> None:
        match event:
            case ev.TurnEnded():
                self._counts[f"turns {event.outcome}"] += 1
            case ev.ReplyFinished():
                self._counts[f"steps {event.model}"] += 1
            case ev.ModelFailed():
                self._counts[f"model_failures {event.kind}"] += 1
            case ev.ModelSwitched() if event.kind:
                self._counts[f"fallbacks {event.kind}"] += 1
            case ev.MessageDelivered(origin="user", agent=None) if event.when != "later":
                if (message := state.main.inbox.waiting[event.id]).in_turn:
                    seconds = max(event.time - message.since, 0)
                    self._counts[f"steers {event.when} {bisect.bisect_left(BUCKETS, seconds)}"] += 1
                    self._counts[f"steers {event.when}"] += seconds

    @contextlib.asynccontextmanager
    async def flushing(self, store: Store) -> AsyncIterator[None]:
        async def regularly() -> None:
            while True:
                await asyncio.sleep(FLUSH_SECONDS)
                await self.flush(store)

        task = asyncio.create_task(regularly())
        try:
            yield
        finally:
            task.cancel()
            await self.flush(store)

    async def flush(self, store: Store) -> None:
        counts, self._counts = self._counts, collections.defaultdict(float)

        def added(text: str | None) -> str:
            totals = _decode(text)
            return msgspec.json.encode(totals | {key: totals.get(key, 0) + counts[key] for key in counts}).decode()

        try:
            if counts:
                await store.change_shared(DOCUMENT, added)
        except StoreError:
            for key, count in counts.items():
                self._counts[key] += count


async def exposition(store: Store) -> bytes:
    from prometheus_client import generate_latest
    from prometheus_client.registry import Collector

    totals, depths = _decode(await store.shared(DOCUMENT)), {ev.DEFAULT_QUEUE: 0} | await store.queue_depths()

    class Totals(Collector):
        def collect(self) -> "Iterator[Metric]":
            return _families(totals, depths)

    return generate_latest(Totals())


def _families(totals: dict[str, float], depths: dict[str, int]) -> "Iterator[Metric]":
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

    for name, (label, text) in _COUNTERS.items():
        counter = CounterMetricFamily(f"luff_{name}", text, labels=[label])
        for key, total in totals.items():
            if key.startswith(f"{name} "):
                counter.add_metric([key.partition(" ")[2]], total)
        yield counter
    gauge = GaugeMetricFamily("luff_queue_depth", "Sessions that wait for a worker.", labels=["queue"])
    for queue, depth in depths.items():
        gauge.add_metric([queue], depth)
    yield gauge
    latency = HistogramMetricFamily("luff_steer_latency_seconds", "From accepted to delivered.", labels=["when"])
    for when in ("now", "next", "batch"):
        counts = itertools.accumulate(totals.get(f"steers {when} {index}", 0) for index in range(len(BUCKETS)))
        bounds = [*map(str, BUCKETS[:-1]), "+Inf"]
        latency.add_metric([when], list(zip(bounds, counts, strict=True)), totals.get(f"steers {when}", 0))
    yield latency


def _decode(text: str | None) -> dict[str, float]:
    return msgspec.json.decode(text or "{}", type=dict[str, float])
