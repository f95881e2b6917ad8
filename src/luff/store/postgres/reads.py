"""Watchers' reads. One commit of text wakes many watchers at once, and one query then reads for them all."""

import asyncio

import msgspec

from luff.core.events import Event, decode_event
from luff.store.postgres.connections import Connection
from luff.store.postgres.database import Database

Read = tuple[str, int, int]  # the session, the seq after which to read, and the limit

_QUERY = """
    SELECT number - 1, event FROM json_array_elements(%s::json) WITH ORDINALITY AS reads (r, number), LATERAL (
        SELECT seq, event FROM events WHERE session = r->>0 AND seq > (r->>1)::bigint
        ORDER BY seq LIMIT (r->>2)::bigint
    ) AS found
    ORDER BY number, seq"""


class SharedReads:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._next: tuple[list[Read], asyncio.Task[list[list[str]]]] | None = None  # the query that has yet to start

    async def read(self, session: str, after: int, limit: int) -> list[Event]:
        if not self._next:
            reads = list[Read]()
            self._next = reads, asyncio.create_task(self._query(reads))
            self._next[1].add_done_callback(lambda task: task.cancelled() or task.exception())  # All may have left.
        reads, query = self._next
        number = len(reads)
        reads.append((session, after, limit))
        found = await asyncio.shield(query)
        try:
            return [decode_event(event) for event in found[number]]
        except msgspec.DecodeError as error:
            raise self._database.failure(error) from error

    async def _query(self, reads: list[Read]) -> list[list[str]]:
        def work(db: Connection) -> list[list[str]]:
            found: list[list[str]] = [[] for _ in reads]
            for number, event in db.execute(_QUERY, [msgspec.json.encode(reads).decode()]).fetchall():
                found[number].append(event)
            return found

        self._next = None
        return await self._database.run(work)
