"""A runner's hold on its session: the state, kept level with the store, and the right to append."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from pathlib import Path
from typing import Any, TypeVar

from luff.core.events import PASSING, Event, MessageDelivered
from luff.core.state.agent import AgentState
from luff.core.state.session import SessionState
from luff.errors import StoreError
from luff.options import Observer
from luff.store import Store
from luff.system import private_folder, write_private

T = TypeVar("T")


class Journal:
    def __init__(self, store: Store, state: SessionState, epoch: int) -> None:
        self.state = state
        self.has_left = False
        self.fault: BaseException | None = None
        self._store, self._epoch, self._id = store, epoch, state.summary.id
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
            if await self._store.append(self._id, events, after=after, epoch=self._epoch, leave=leave):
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
            while not self.has_left and (events := await self._store.read(self._id, self.seq, epoch=self._epoch)):
                self._fold(events)

    async def follow(self) -> None:
        """Fold in what others write, until cancelled."""
        while not self.has_left:
            seen = self.seq
            await self._store.wait(self._id, seen)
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
            self._store.abandon(self._id)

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
