"""Streamed text on its way to the journal. One commit takes the text of many replies.

A request journals the start and the end of its reply itself. In between, its `TextStream` only joins a queue whenever
there is new text, and the request's task sleeps. One `_Writer` for each store takes the streams that are due, and
writes their text in one round.

Among very many streams, the providers are read in rounds too. Several deltas then cost one read, and an overloaded
process falls behind with its text, but still turns its event loop quickly.

A round never tries twice. Text that it could not store, say because a steer came first, goes back to its own request,
which appends it in the usual way. So a session meets its conflicts and failures alone, and holds up no other.
"""

import asyncio
import heapq
import itertools
from collections.abc import Iterable, Sequence

from luff.core.events import Event
from luff.providers.base import Draft
from luff.runtime.journal import AgentJournal, append_text_together
from luff.store import Store

# The time between two writes of one stream grows with the number of streams, from the shortest to the longest.
SHORTEST_INTERVAL, LONGEST_INTERVAL, INTERVAL_FOR_EACH_STREAM = 0.04, 0.2, 0.0004
# Rounds are small, so that in an overloaded process it is text that grows late, and not steers.
STREAMS_IN_A_ROUND = 32
ROUND_SECONDS = 0.005  # the least time from the start of one round to the start of the next
TURNS_TO_READ = 3  # of the event loop: for the socket, for TLS, and for the task that parses

_writers: dict[Store, "_Writer"] = {}  # of the stores that have open streams


class TextStream:
    """The news of one draft, in order. Until `share`, and after a failed round, its request is to `take` them."""

    def __init__(self, journal: AgentJournal, draft: Draft) -> None:
        self.journal, self.draft = journal, draft
        self.is_shared = False
        self.written = 0.0  # when its text was last written, by the event loop's clock
        self._returned: list[Event] = []
        self._fault: Exception | None = None
        store = journal.shared.store
        self._writer = _writers.get(store) or _writers.setdefault(store, _Writer(store))
        self._writer.streams.add(self)

    def note_news(self) -> None:
        if self.is_shared:
            self._writer.enqueue(self)
        else:
            self.journal.stir()

    def share(self) -> None:
        """Leave what follows to the writer."""
        self.is_shared, self.written = True, asyncio.get_running_loop().time()
        if self.draft.has_news:
            self._writer.enqueue(self)

    def take(self) -> list[Event]:
        if self._fault:
            raise self._fault
        returned, self._returned = self._returned, []
        return returned + self.draft.take_news()

    def give_back(self, events: Sequence[Event]) -> None:
        self.is_shared, self._returned = False, list(events)
        self.journal.stir()

    def fail(self, fault: Exception) -> None:
        """Its text may have been stored or not, so its request must not go on."""
        self.is_shared, self._fault = False, fault
        self.journal.stir()

    def close(self) -> None:
        self.is_shared = False
        self._writer.remove(self)

    async def settled(self) -> None:
        """Wait until no round has any of its text in hand."""
        await self._writer.released(self)


class _Writer:
    def __init__(self, store: Store) -> None:
        self.streams: set[TextStream] = set()
        self._store, self._loop = store, asyncio.get_running_loop()
        self._queue: list[tuple[float, int, TextStream]] = []  # a heap, by the time at which each is due
        self._queued: set[TextStream] = set()
        self._paused: set[TextStream] = set()
        self._order = itertools.count()
        self._timer: asyncio.TimerHandle | None = None
        self._round: asyncio.Task[None] | None = None
        self._in_hand: dict[TextStream, list[Event]] = {}
        self._next_round = 0.0

    @property
    def _interval(self) -> float:
        return min(max(len(self.streams) * INTERVAL_FOR_EACH_STREAM, SHORTEST_INTERVAL), LONGEST_INTERVAL)

    def enqueue(self, stream: TextStream) -> None:
        if stream not in self._queued:
            self._queued.add(stream)
            heapq.heappush(self._queue, (stream.written + self._interval, next(self._order), stream))
            if self._queue[0][2] is stream:
                self._plan_round()

    def remove(self, stream: TextStream) -> None:
        self.streams.remove(stream)
        if not self.streams:
            del _writers[self._store]
            self._queue.clear()
            self._plan_round()

    async def released(self, stream: TextStream) -> None:
        if self._round and stream in self._in_hand:
            await asyncio.wait([self._round])

    def _plan_round(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._queue and not self._round:
            self._timer = self._loop.call_at(max(self._queue[0][0], self._next_round), self._start_round)

    def _start_round(self) -> None:
        self._next_round = self._loop.time() + ROUND_SECONDS
        self._round = self._loop.create_task(self._write_round(), name="luff text")

    async def _write_round(self) -> None:
        due = self._pop_due()
        await self._read_paused(due)
        self._in_hand = self._take_text(due)
        if self._interval > SHORTEST_INTERVAL:
            self._pause(self._in_hand)
        try:
            texts = [(stream.journal, events) for stream, events in self._in_hand.items()]
            stored = await append_text_together(self._store, texts)
            for (stream, events), is_stored in zip(self._in_hand.items(), stored, strict=True):
                if not is_stored:
                    stream.give_back(events)
        except Exception as error:
            for stream in self._in_hand:
                stream.fail(error)
        finally:
            self._round, self._in_hand = None, {}
        self._plan_round()

    def _pop_due(self) -> list[TextStream]:
        due, now = list[TextStream](), self._loop.time()
        while self._queue and self._queue[0][0] <= now and len(due) < STREAMS_IN_A_ROUND:
            due.append(heapq.heappop(self._queue)[2])
        return due

    async def _read_paused(self, due: list[TextStream]) -> None:
        if paused := self._paused.intersection(due):
            self._paused -= paused
            for stream in due:
                if stream.draft.source:
                    stream.draft.source.resume_reading()
            for _ in range(TURNS_TO_READ):
                await asyncio.sleep(0)

    def _pause(self, streams: Iterable[TextStream]) -> None:
        """Until each is due again. One that had no text is not paused, so its next is read at once."""
        for stream in streams:
            if stream.draft.source:
                stream.draft.source.pause_reading()
                self._paused.add(stream)
                self.enqueue(stream)

    def _take_text(self, due: list[TextStream]) -> dict[TextStream, list[Event]]:
        self._queued.difference_update(due)
        texts, now = dict[TextStream, list[Event]](), self._loop.time()
        for stream in due:
            if stream.is_shared and (events := stream.take()):
                texts[stream], stream.written = events, now
        return texts
