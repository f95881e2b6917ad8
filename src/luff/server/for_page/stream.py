"""The one stream that serves all the tabs of a browser."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import Any

import msgspec

from luff.agent import Agent
from luff.core import events as ev
from luff.errors import NotFoundError, StoreError
from luff.server.deps import Body, open_session
from luff.server.for_page import history, live, meanings, pulse
from luff.server.for_page.outline import Outlines
from luff.server.replies import frame

# No event says that a runner has died, or that a session is deleted.
LOOK_SECONDS = 2.0

News = dict[str, Any]


class Watch(Body):
    key: str  # The tab's own name for it, which comes back in its frames.
    session: str
    after: int | None = None  # None asks for the latest steps.


async def frames(agent: Agent, outlines: Outlines, watches: Sequence[Watch]) -> AsyncIterator[bytes]:
    """The queue is short, so that a slow reader slows the reading of the journal, and nothing piles up."""
    queue: asyncio.Queue[News | Exception] = asyncio.Queue(4)

    async def pour(key: str | None, source: AsyncIterator[News]) -> None:
        try:
            async for news in source:
                await queue.put(news | {"key": key})
        except NotFoundError:
            await queue.put({"key": key, "gone": True})
        except Exception as error:
            if key is None or isinstance(error, StoreError):
                await queue.put(error)
            else:  # One session that cannot be read must not take the stream from the other tabs.
                agent.options.notify(f"Cannot show a session on the page: {error!r}")
                await queue.put({"key": key, "problem": str(error)})

    tasks = [asyncio.create_task(pour(watch.key, _news_of(agent, outlines, watch))) for watch in watches]
    tasks.append(asyncio.create_task(pour(None, pulse.beats(agent))))
    try:
        while True:
            news = await queue.get()
            if isinstance(news, Exception):
                raise news
            yield frame(0, msgspec.json.encode(news))
    finally:
        for task in tasks:
            task.cancel()


async def _news_of(agent: Agent, outlines: Outlines, watch: Watch) -> AsyncIterator[News]:
    """Each has the `events` up to `seq`, and those parts of `live` that have changed."""
    session = await open_session(agent, watch.session)
    seq = (await session.summary()).seq
    told: dict[str, Any] = {}
    if watch.after is not None and 0 <= watch.after <= seq:
        seq = watch.after
    else:
        events = await history.before(agent.store, session.id, seq + 1, history.OPENING_STEPS)
        told = await live.from_summary(agent, session)
        yield {"first": events[0].seq, "seq": seq, "events": await meanings.explained(events), "live": told}
    outline = await outlines.of(session)
    is_first_look = True
    while True:
        events = await agent.store.read(session.id, seq, history.BATCH)
        seq = events[-1].seq if events else seq
        changed = {}
        if is_first_look or not _only_stream(events):
            await outline.catch_up(session)
            now = await live.from_summary(agent, session) | live.from_outline(agent, outline)
            changed = {name: value for name, value in now.items() if name not in told or told[name] != value}
            told, is_first_look = now, False
        if events or changed:
            yield {"seq": seq, "events": await meanings.explained(events), "live": changed}
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(LOOK_SECONDS):
                await session.wait_for_event(seq)


def _only_stream(events: Sequence[ev.Event]) -> bool:
    return bool(events) and all(isinstance(it, ev.PASSING) for it in events)
