"""The connections to PostgreSQL: a bounded pool, each used from a thread.

psycopg's asynchronous side cannot run on the event loop that Windows needs for subprocesses. In a thread, a statement
also runs to its end whatever becomes of the task that asked for it.
"""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import msgspec
import psycopg
from psycopg import conninfo
from psycopg_pool import ConnectionPool

from luff import suspension
from luff.core.text import one_line
from luff.errors import StoreError, UsageError
from luff.store.postgres import connections
from luff.store.postgres.connections import Connection

T = TypeVar("T")

POOL_SIZE = 8
# How long an outage is waited out: for a sender, who had better be told, and for a runner, whose commands would die.
SENDER_SECONDS, RUNNER_SECONDS = 2.0, 30.0
STATEMENT_SECONDS = 8.0  # on top of those, for a database that hangs
_DEFAULTS: dict[str, Any] = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "application_name": "luff",
    "options": "",  # PGOPTIONS is meant for other programs, and could name another schema.
}

logging.getLogger("psycopg").addHandler(logging.NullHandler())  # What matters of its warnings comes as a StoreError.


class Database:
    def __init__(self, url: str) -> None:
        try:
            given = conninfo.conninfo_to_dict(url)
        except psycopg.Error:  # Its message may quote the password.
            raise UsageError(
                "The store's URL cannot be read. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE."
            ) from None
        self.conninfo = conninfo.make_conninfo("", **_DEFAULTS | given | {"client_encoding": "UTF8"})
        self.name = f"postgresql://{str(given.get('host', '')).rpartition('@')[2]}/{given.get('dbname', '')}"
        self._threads = ThreadPoolExecutor(POOL_SIZE, "luff store")
        self._pool = ConnectionPool[Connection](
            self.conninfo,
            kwargs={"autocommit": True},
            configure=connections.set_up,
            min_size=1,
            max_size=POOL_SIZE,
            reconnect_timeout=1,
            open=False,
        )

    async def open(self, prepare: Callable[[Connection], None]) -> None:
        def work() -> None:
            with self.connect() as db:  # The pool would hide why it cannot connect.
                if connections.is_shared(db, self.connect):
                    raise StoreError(
                        f"Cannot use the store {self.name}: its connection pooler is in transaction or statement mode. "
                        "Luff needs LISTEN and advisory locks, so set pool_mode = session, or connect directly."
                    )
                connections.set_up(db)
                prepare(db)
            self._pool.open()

        try:
            await asyncio.wrap_future(self._threads.submit(work))
        except psycopg.Error as error:
            raise self.failure(error) from error

    def connect(self) -> Connection:
        """One outside the pool, which is yet to be set up."""
        return psycopg.connect(self.conninfo, autocommit=True)

    async def run(self, work: Callable[[Connection], T], patience: float = SENDER_SECONDS) -> T:
        """If the connection breaks, `work` is done again on another, though it may have been committed."""
        try:
            async with asyncio.timeout(patience + STATEMENT_SECONDS):
                return await asyncio.wrap_future(
                    self._threads.submit(self._attempt, work, suspension.clock() + patience)
                )
        except (psycopg.Error, msgspec.DecodeError, TimeoutError, RuntimeError) as error:
            raise self.failure(error) from error

    def failure(self, error: Exception) -> StoreError:
        return StoreError(f"Cannot use the store {self.name}: {one_line(str(error), 300) or 'it does not answer'}")

    def close(self) -> None:
        self._pool.close(timeout=1)
        self._threads.shutdown(wait=False)

    def _attempt(self, work: Callable[[Connection], T], deadline: float) -> T:
        while True:
            db = None
            try:
                patience = min(max(deadline - suspension.clock(), 0.1), 1)
                with self._pool.connection(timeout=patience) as db, suspension.put_off():
                    return work(db)
            except psycopg.Error:
                if (db and not db.closed) or self._pool.closed or suspension.clock() > deadline:
                    raise
