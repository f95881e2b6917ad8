"""A runner's hold on its session: the state, kept level with the store, and the right to append."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from pathlib import Path
from typing import Any, TypeVar

from luff.core.events import DELTAS, PASSING, Event, MessageDelivered
from luff.core.state.agent import AgentState
from luff.core.state.session import SessionState
from luff.errors import StoreError
from luff.options import Observer
from luff.store import Store
from luff.store.protocol import Text
from luff.system import private_folder, write_private

T = TypeVar("T")


class Journal:
    def __init__(self, store: Store, state: SessionState, epoch: int) -> None:
        self.state = state
        self.has_left = False
        self.fault: BaseException | None = None
        self.store, self._epoch, self._id = store, epoch, state.summary.id
        self._folding = asyncio.Lock()
        self.observers: Sequence[Observer] = ()
        self.listeners: list[Callable[[], None]] = []  # called when there is something new to decide from

    @property
    def seq(self) -> int:
        return self.state.summary.seq

    async def append(self, events: Sequence[Event], *, after: int, leave: bool = False) -> bool:
        """Record a decision made when the state was at `after`. If it has moved on, catch up and return False."""
        async with self._folding:
            if after != self.seq or self.has_left:  # Another agent has written meanwhile.
                return False
            _save_long_messages(events)
            if await self.store.append(self._id, events, after=after, epoch=self._epoch, leave=leave):
                self.has_left |= leave
                self._fold(events)
                return True
        await self.catch_up()
        return False

    async def commit(self, decide: Callable[[], Sequence[Event]]) -> None:
        """Record what `decide` returns, asking again as long as somebody else writes first."""
        while not self.has_left and (events := decide()) and not await self.append(events, after=self.seq):
            pass

    async def catch_up(self) -> None:
        async with self._folding:
            while not self.has_left and (events := await self.store.read(self._id, self.seq, epoch=self._epoch)):
                self._fold(events)

    async def follow(self) -> None:
        """Fold in what others write, until cancelled."""
        while not self.has_left:
            seen = self.seq
            await self.store.wait(self._id, seen, is_runner=True)
            if self.seq == seen:
                await self.catch_up()

    def fail(self, fault: BaseException) -> None:
        """For work that a turn waits for, and that cannot finish. Every agent that waits then raises it."""
        self.fault = fault
        self.stir()

    def stir(self) -> None:
        for listener in self.listeners:
            listener()

    def abandon(self) -> None:
        if not self.has_left:
            self.has_left = True
            self.store.abandon(self._id)

    def _fold(self, events: Sequence[Event]) -> None:
        for event in events:
            for observer in self.observers:
                observer(self.state, event)
            self.state.apply(event)
        if not all(isinstance(event, PASSING) for event in events):
            self.stir()


class AgentJournal:
    """One agent's share of the journal: what it appends is its own, and it waits by itself."""

    def __init__(self, journal: Journal, agent: AgentState) -> None:
        self.shared, self.state, self.agent = journal, journal.state, agent
        self._stirred = asyncio.Event()
        journal.listeners.append(self.stir)

    @property
    def seq(self) -> int:
        return self.shared.seq

    async def append(self, events: Sequence[Event], *, after: int) -> bool:
        return await self.shared.append(self._own(events), after=after)

    async def commit(self, decide: Callable[[], Sequence[Event]]) -> None:
        await self.shared.commit(lambda: self._own(decide()))

    def stir(self, _: object = None) -> None:
        """End the current `pause`, or else the next one."""
        self._stirred.set()

    async def pause(self, until: float = math.inf) -> None:
        loop = asyncio.get_running_loop()
        timer = loop.call_later(until - time.time(), self.stir) if until < math.inf else None
        try:
            await self._stirred.wait()
        finally:
            self._stirred.clear()
            if timer:
                timer.cancel()
        if self.shared.fault:
            raise self.shared.fault

    @contextlib.asynccontextmanager
    async def running(self, work: Coroutine[Any, Any, T]) -> AsyncIterator[asyncio.Task[T]]:
        """A task whose end ends a `pause`. On leaving, it is done or cancelled."""
        task = asyncio.create_task(work)
        task.add_done_callback(self.stir)
        try:
            yield task
        finally:
            task.cancel()
            await asyncio.wait([task])

    def close(self) -> None:
        self.shared.listeners.remove(self.stir)

    def _own(self, events: Sequence[Event]) -> Sequence[Event]:
        for event in events:
            event.agent = event.agent or self.agent.id
        return events


async def append_text_together(store: Store, texts: Sequence[tuple[AgentJournal, Sequence[Event]]]) -> list[bool]:
    """Append the streamed text of many agents in one commit. Returns, for each, whether it was stored.

    It waits for no session: one that is reading or writing just now is passed over.
    """
    held: dict[Journal, list[Event]] = {}
    is_offered: list[bool] = []
    try:
        for agent, events in texts:
            journal, is_text = agent.shared, all(isinstance(event, DELTAS) for event in events)
            if is_text and not (journal._folding.locked() or journal.has_left):
                await journal._folding.acquire()
                held[journal] = []
            is_offered.append(is_text and journal in held)
            if is_offered[-1]:
                held[journal] += agent._own(events)
        appends = [Text(journal._id, events, journal.seq, journal._epoch) for journal, events in held.items()]
        stored = await store.append_text(appends) if appends else set()
        for journal, events in held.items():
            try:
                # Once it has left, its state may be another runner's, which reads the text for itself.
                if journal._id in stored and not journal.has_left:
                    journal._fold(events)
            except Exception as error:
                journal.fail(error)
    finally:
        for journal in held:
            journal._folding.release()
    return [offered and agent.shared._id in stored for offered, (agent, _) in zip(is_offered, texts, strict=True)]


def _save_long_messages(events: Sequence[Event]) -> None:
    """The file that a delivery names is there before the model is told of it."""
    for event in events:
        if isinstance(event, MessageDelivered) and event.saved_in:
            path = Path(event.saved_in)
            try:
                private_folder(path.parent)
                write_private(path, event.text.encode())
            except OSError as error:
                raise StoreError(f"Cannot write {path}: {error.strerror}. The message is still waiting.") from None
