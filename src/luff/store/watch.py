"""Who in this process is waiting for which session's journal to grow."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence

from luff.core.events import Event


class Watch:
    """Hears of each write to one session, until it is closed. So a wait costs no query, and mostly no timer."""

    def __init__(self, watches: "Watches", session: str, is_runner: bool) -> None:
        self.session, self._watches, self._is_runner = session, watches, is_runner
        self._loop = asyncio.get_running_loop()
        self._has_started = False
        self._heard: float = 0  # the highest seq since the last wait ended
        self._text: Sequence[Event] = ()  # the write that had that seq, if it was this process's text
        self._after: float = 0
        self._woken: asyncio.Future[None] | None = None
        self._deadline = math.inf
        self._timer: asyncio.TimerHandle | None = None

    async def start(self) -> None:
        """Every write from here on is heard of."""
        await self._watches.listen()
        self._has_started = True

    async def wait(self, after: int, seconds: float = math.inf) -> Sequence[Event] | None:
        """Wait until the journal has grown past `after`, or may have. Returns None if the time runs out first.

        It returns the new events if it has all of them at hand. If it returns none, read them from the store.
        """
        if not self._has_started:
            await self.start()
            return ()
        self._after = after
        if self._heard <= after:
            self._woken, self._deadline = self._loop.create_future(), self._loop.time() + seconds
            if not self._timer and seconds < math.inf:
                self._timer = self._loop.call_at(self._deadline, self._check_deadline)
            await self._woken
        heard, text = self._heard, self._text
        self._heard, self._text = 0, ()
        if heard <= after:
            return None
        return text if text and text[0].seq == after + 1 else ()

    def hear(self, seq: float, text: Sequence[Event]) -> None:
        if text and self._is_runner:  # It wrote that itself.
            self._after = max(self._after, seq)
        elif seq > max(self._heard, self._after):
            self._heard, self._text = seq, text
            self._wake()

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._watches.remove(self)

    def _check_deadline(self) -> None:
        self._timer = None
        if self._loop.time() < self._deadline:  # The timer was set for an earlier wait.
            self._timer = self._loop.call_at(self._deadline, self._check_deadline)
        else:
            self._wake()

    def _wake(self) -> None:
        if self._woken and not self._woken.done():
            self._woken.set_result(None)


class Watches:
    def __init__(self, listen: Callable[[], Awaitable[None]]) -> None:
        """Once `listen` has returned, the store tells of other processes' writes too, while any watch is open."""
        self.listen = listen
        self._by_session: dict[str, list[Watch]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_session)

    def open(self, session: str, *, is_runner: bool = False) -> Watch:
        watch = Watch(self, session, is_runner)
        self._by_session.setdefault(session, []).append(watch)
        return watch

    def remove(self, watch: Watch) -> None:
        watches = self._by_session[watch.session]
        watches.remove(watch)
        if not watches:
            del self._by_session[watch.session]

    def wake(self, session: str, seq: float, text: Sequence[Event] = ()) -> None:
        for watch in self._by_session.get(session, ()):
            watch.hear(seq, text)

    def wake_all(self) -> None:
        for session in self._by_session:
            self.wake(session, math.inf)
