"""A process's one standing connection. It hears of other processes' writes, and shows that this one is alive.

It holds an advisory lock on a number of its own, the `holder` of the sessions that this process runs. PostgreSQL frees
the lock when the connection ends, so a runner's death is known without a time-out.
"""

import asyncio
import concurrent.futures
import contextlib
import secrets
import threading
import time
from collections.abc import Callable

import psycopg

from luff.store.postgres.connections import Connection, set_up
from luff.store.postgres.database import SENDER_SECONDS, Database

TICK_SECONDS = 0.1
# Notifications are only a wake-up. Everyone looks for themselves this often, and after each broken connection.
RECHECK_SECONDS = 10.0


class Listener:
    """The first two callbacks are run on the event loop, and `on_tick` in the listener's thread."""

    def __init__(
        self,
        database: Database,
        on_write: Callable[[str, float], None],
        on_doubt: Callable[[], None],
        on_tick: Callable[[Connection], None],
    ) -> None:
        self.holder = secrets.randbits(62) | 1 << 62
        self.last_outage = float("-inf")  # on the monotonic clock
        self._database, self._on_write, self._on_doubt, self._on_tick = database, on_write, on_doubt, on_tick
        self._started: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._started.set_running_or_notify_cancel()
        self._thread: threading.Thread | None = None
        self._closed = threading.Event()

    async def start(self) -> None:
        if not self._thread:
            self._thread = threading.Thread(target=self._run, args=[asyncio.get_running_loop()], daemon=True)
            self._thread.start()
        if not self._started.done():
            try:
                await asyncio.wait_for(asyncio.wrap_future(self._started), SENDER_SECONDS * 3)
            except TimeoutError as error:
                raise self._database.failure(error) from None

    def close(self) -> None:
        self._closed.set()
        if self._thread:
            self._thread.join(1)

    def _run(self, loop: asyncio.AbstractEventLoop) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            while not self._closed.is_set():
                try:
                    with self._database.connect() as db:
                        set_up(db)
                        self._listen(db, loop)
                except psycopg.Error:
                    self.last_outage = time.monotonic()
                    self._closed.wait(TICK_SECONDS * 2)

    def _listen(self, db: Connection, loop: asyncio.AbstractEventLoop) -> None:
        db.execute("SELECT pg_advisory_lock(%s)", [self.holder])
        db.execute("LISTEN luff")
        if not self._started.done():
            self._started.set_result(None)
        rechecked = float("-inf")
        while not self._closed.is_set():
            if time.monotonic() - rechecked > RECHECK_SECONDS:
                db.execute("SELECT")
                rechecked = time.monotonic()
                loop.call_soon_threadsafe(self._on_doubt)
            # It stops after the first, but gives all that came with that one.
            if payloads := [each.payload for each in db.notifies(timeout=TICK_SECONDS, stop_after=1)]:
                loop.call_soon_threadsafe(self._tell, payloads)
            self._on_tick(db)
        db.execute("SELECT pg_advisory_unlock_all()")

    def _tell(self, payloads: list[str]) -> None:
        for payload in payloads:
            session, _, rest = payload.partition(" ")
            seq, _, writer = rest.partition(" ")
            if writer != str(self.holder):
                self._on_write(session, int(seq) if seq.isdecimal() else float("inf"))
