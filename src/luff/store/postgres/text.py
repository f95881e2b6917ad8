"""The streamed text of many sessions, in one statement.

Each session's part is conditional, as any append of a runner's is. A row that somebody has locked is passed over, so
that one frozen sender does not hold up the text of all, and no two statements can wait for each other.

Its notifications name their writer, which then passes over its own.
"""

import time
from collections.abc import Sequence

import msgspec
import psycopg
from msgspec import Struct

from luff.store import rows
from luff.store.postgres.connections import Connection
from luff.store.protocol import Text

_WRITE = """
    WITH parts AS (
        SELECT * FROM json_to_recordset(%(parts)s::json)
        AS (id text, after bigint, epoch bigint, seq bigint, summary text, events json)
    ),
    free AS MATERIALIZED (
        SELECT parts.* FROM parts JOIN sessions USING (id)
        WHERE sessions.seq = after AND sessions.epoch = parts.epoch AND holder = %(me)s
        FOR UPDATE OF sessions SKIP LOCKED
    ),
    summaries AS (
        UPDATE sessions SET seq = free.seq, updated = %(now)s, minute = %(minute)s, summary = free.summary
        FROM free WHERE sessions.id = free.id
    ),
    added AS (INSERT INTO events SELECT id, (r->>1)::bigint, r->>2 FROM free, json_array_elements(free.events) r)
    SELECT id, pg_notify('luff', id || ' ' || seq || ' ' || %(me)s) FROM free"""
_STORED = """
    SELECT session FROM json_array_elements(%s::json) r
    JOIN events ON session = r->>0 AND seq = (r->>1)::bigint AND event = r->>2"""


class Part(Struct, frozen=True):
    id: str
    after: int
    epoch: int
    seq: int
    summary: str
    events: list[tuple[str, int, str]]


class TextWrite:
    def __init__(self, texts: Sequence[tuple[Text, str]], holder: int) -> None:
        """Each text comes with its session's summary, as that is stored."""
        self._holder, self._now, self._was_sent = holder, time.time(), False
        self.parts: dict[str, Part] = {}
        for text, stored in texts:
            summary, events = rows.project_text(stored, text.deltas, self._now)
            part = Part(text.session, text.after, text.epoch, text.after + len(events), summary, events)
            self.parts[text.session] = part

    def attempt(self, db: Connection) -> set[str]:
        """Returns the sessions whose text is stored. An earlier attempt, whose connection broke, may have stored it."""
        if self._was_sent:
            db.execute("SELECT FROM sessions WHERE id = ANY(%s) FOR SHARE", [list(self.parts)])  # It may still run.
            firsts = msgspec.json.encode([part.events[0] for part in self.parts.values()]).decode()
            return {session for (session,) in db.execute(_STORED, [firsts])}
        self._was_sent = True
        parts = msgspec.json.encode(list(self.parts.values())).decode()
        values = {"parts": parts, "me": self._holder, "now": self._now, "minute": int(self._now // 60)}
        try:
            return {session for session, _ in db.execute(_WRITE, values)}
        except psycopg.Error:
            if db.closed:
                raise
            return set()  # Nothing was stored, and the fault may be that of one session.
