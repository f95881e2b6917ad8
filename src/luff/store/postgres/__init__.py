"""The store for many hosts.

A runner's append is one statement, conditional on the session's seq and on its own claim. A sender locks the session's
row and, if the session then has work and no runner, defers a job for it in the same transaction.

Every commit is synced. Other processes outlive a crash of the database, and must not have seen what it then forgets.
"""

import asyncio
import contextlib
import functools
import os
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, LiteralString, TypeVar

import msgspec

from luff.core.attached import TYPED_TEXT_ENDS
from luff.core.events import PUBLISHED, SERVED, Event, decode_event
from luff.core.receipts import Receipt
from luff.core.summary import Summary
from luff.core.waiting import Presence
from luff.settings.home import luff_home
from luff.store import rows
from luff.store.postgres import jobs, schema
from luff.store.postgres.connections import Connection
from luff.store.postgres.database import RUNNER_SECONDS, SENDER_SECONDS, Database
from luff.store.postgres.listener import Listener
from luff.store.postgres.reads import SharedReads
from luff.store.postgres.text import TextWrite
from luff.store.protocol import Decide, Text
from luff.store.rows import Rows, decode_receipt, decode_summary
from luff.store.search import Search, in_any_case
from luff.store.watch import Watch, Watches

T = TypeVar("T")

# Of a session's row: another process that is alive has claimed it.
_ELSEWHERE = "coalesce(holder != %(me)s AND NOT pg_try_advisory_xact_lock_shared(holder), false)"
_QUEUED = (
    "(owner = ANY(%(served)s)"
    " OR EXISTS (SELECT FROM procrastinate_jobs WHERE lock = sessions.id AND status IN ('todo', 'doing')))"
)
_CREATE = """
    INSERT INTO sessions (id, workspace, owner, seq, busy, updated, minute, summary)
    VALUES (%(id)s, %(workspace)s, %(owner)s, %(seq)s, %(busy)s, %(updated)s, %(minute)s, %(summary)s)
    ON CONFLICT DO NOTHING"""
_UPDATE = """
    UPDATE sessions SET seq = %(seq)s, busy = %(busy)s, updated = %(updated)s, minute = %(minute)s,
        summary = %(summary)s, holder = CASE WHEN %(leave)s THEN NULL ELSE holder END
    WHERE id = %(id)s AND seq = %(after)s AND (%(epoch)s::bigint IS NULL OR (epoch = %(epoch)s AND holder = %(me)s))"""
_WRITE = """
    WITH session AS ({} RETURNING id),
    events AS (
        INSERT INTO events SELECT id, (r->>0)::bigint, r->>1 FROM session, json_array_elements(%(events)s::json) r
    ),
    turns AS (
        INSERT INTO turns SELECT r->>0, id, (r->>1)::bigint FROM session, json_array_elements(%(turns)s::json) r
    ),
    messages AS (
        INSERT INTO messages SELECT id, r->>0, (r->>1)::bigint, r->>2, r->>3
        FROM session, json_array_elements(%(messages)s::json) r
        ON CONFLICT (session, id) DO UPDATE SET status = excluded.status, receipt = excluded.receipt
    )
    SELECT pg_notify('luff', id || ' ' || %(seq)s) FROM session"""
# PostgreSQL's JSON can yield no NUL, so that is replaced.
_FIND = r"""
    WITH matches AS (
        SELECT id, word FROM sessions, unnest(%(words)s::text[]) word
        WHERE replace(summary, '\u0000', '\u0001')::json->>'title' ~ word
        UNION
        SELECT session, word FROM messages, unnest(%(words)s::text[]) word
        WHERE status != 'withdrawn' AND strpos(receipt, '"origin":"user"') > 0 AND split_part(
            split_part(replace(receipt, '\u0000', '\u0001')::json->>'text', %(attached)s, 1), %(expanded)s, 1
        ) ~ word
    )
    SELECT summary FROM sessions
    WHERE owner != %(published)s AND busy = coalesce(%(busy)s, busy)
    AND (%(places)s::text[] IS NULL OR workspace = ANY(%(places)s))
    AND (%(count)s = 0 OR id IN (SELECT id FROM matches GROUP BY id HAVING count(*) = %(count)s))
    ORDER BY minute DESC, updated DESC LIMIT %(limit)s OFFSET %(offset)s"""


@dataclass(slots=True)
class _Claim:
    epoch: int
    summary: tuple[int, str] = (0, "")  # as this process last wrote it, with its seq
    heard: float | None = None  # the last seq that is known to exist, if no notification can have been missed since


class PostgresStore:
    probe_seconds = 3.0

    def __init__(self, url: str) -> None:
        self.is_worker = False  # Its claims can then be taken by the next worker that gets the session's job.
        self.secret_variables: Collection[str] = {
            "PGPASSWORD",
            *(name for name, value in os.environ.items() if value.strip() == url),
        }
        self.database, self._files = Database(url), luff_home() / "files"
        self.listener = Listener(self.database, self._heard, self._doubt, self._release_abandoned)
        self._reads = SharedReads(self.database)
        self._claims: dict[str, _Claim] = {}
        self._claiming: set[str] = set()
        self._abandoned: set[tuple[str, int]] = set()
        self._watches = Watches(self.listener.start)

    @classmethod
    async def open(cls, url: str) -> "PostgresStore":
        store = cls(url)
        try:
            await store.database.open(schema.migrate)
        except BaseException:
            store.close()
            raise
        return store

    def close(self) -> None:
        self.listener.close()
        self.database.close()
        self._watches.wake_all()

    def folder(self, session: str) -> Path:
        return rows.folder_in(self._files, session)

    def paths(self) -> list[Path]:
        return [self._files]

    async def append(
        self, session: str, events: Sequence[Event], *, after: int, epoch: int | None = None, leave: bool = False
    ) -> bool:
        claim, turns = self._claims.get(session), [event.turn for event in events]
        if epoch is not None and not (claim and claim.epoch == epoch):
            raise rows.replaced(session)
        attempts: list[Rows] = []

        def work(db: Connection) -> bool:
            seq, stored = claim.summary if claim and claim.summary[0] == after else self._row(db, session, epoch)
            if seq == after:
                summary = decode_summary(stored) if stored else Summary(session)
                attempts.append(rows.project(summary, events, functools.partial(_receipt, db, session), now))
                if self._write(db, summary, attempts[-1], after, epoch, leave):
                    return True
                self._row(db, session, epoch)
            return False

        def carefully(db: Connection) -> bool:
            """An attempt whose connection broke may have been committed."""
            query = "SELECT FROM events WHERE session = %s AND seq = %s AND event = %s"
            if attempts and events:
                db.execute("SELECT FROM sessions WHERE id = %s FOR SHARE", [session])  # It may still be running.
                if db.execute(query, [session, *attempts[-1].events[0]]).rowcount:
                    return True
            return work(db)

        now = time.time()
        if not await self.database.run(carefully, SENDER_SECONDS if epoch is None else RUNNER_SECONDS):
            for event, turn in zip(events, turns, strict=True):  # They may be offered again, in a later turn.
                event.turn = turn
            return False
        if claim:
            claim.summary = after + len(events), attempts[-1].summary
        if leave:
            self._claims.pop(session, None)
        self._heard(session, after + len(events))
        return True

    async def append_text(self, texts: Sequence[Text]) -> set[str]:
        known = {}  # the texts whose sessions this process was the last to write to, with the claims
        for text in texts:
            if (claim := self._claims.get(text.session)) and claim.summary[0] == text.after:
                known[text.session] = text, claim
        if not known:
            return set()
        write = TextWrite([(text, claim.summary[1]) for text, claim in known.values()], self.listener.holder)
        stored = await self.database.run(write.attempt, RUNNER_SECONDS)
        for session in stored:
            (text, claim), part = known[session], write.parts[session]
            claim.summary = part.seq, part.summary
            self._heard(session, part.seq, text.deltas)
        return stored

    async def record(self, session: str, decide: Decide, message: str | None = None) -> bool:
        def work(db: Connection) -> Sequence[Event]:
            with db.transaction():
                if not (locked := self._lock(db, session)):
                    raise rows.no_session(session)
                (summary, has_runner), after = locked, locked[0].seq
                if events := decide(summary, _receipt(db, session, message) if message else None):
                    added = rows.project(summary, events, functools.partial(_receipt, db, session), time.time())
                    self._write(db, summary, added, after)
                    if summary.busy and summary.owner in SERVED and not (has_runner or self.is_worker):
                        jobs.defer(db, summary)
                return events

        if events := await self.database.run(work):
            self._heard(session, events[-1].seq)
        return bool(events)

    async def restore(self, events: Sequence[Event]) -> bool:
        summary = Summary(events[0].session)
        added = rows.project(summary, events, lambda id: None, None)

        def work(db: Connection) -> bool:
            with db.transaction():
                if (is_new := self._write(db, summary, added, 0)) and summary.busy and summary.owner in SERVED:
                    jobs.defer(db, summary)
                return is_new

        return await self.database.run(work, RUNNER_SECONDS)

    async def summon(self, session: str, delay: float = 0) -> None:
        """See that a worker comes, if the session has work and no runner."""

        def work(db: Connection) -> None:
            with db.transaction():
                if (locked := self._lock(db, session)) and locked[0].busy and not locked[1]:
                    jobs.defer(db, locked[0], delay)

        await self.database.run(work)

    async def summon_for_the_deserted(self) -> None:
        """A terminal that takes up a server's session has no job, so nothing else notices its death."""
        query = f"""SELECT id FROM sessions
            WHERE busy AND CASE WHEN NOT by_worker AND owner = ANY(%(served)s) THEN NOT {_ELSEWHERE} END"""
        for session in await self._select(str, query):
            await self.summon(session)

    async def depose(self, session: str) -> Summary | None:
        """For the worker that has the session's job: any other worker's claim is void."""

        def work(db: Connection) -> Summary | None:
            with db.transaction():
                locked = self._lock(db, session)
                db.execute(
                    "UPDATE sessions SET holder = NULL WHERE id = %s AND by_worker AND holder != %s"
                    " RETURNING pg_notify('luff', id)",
                    [session, self.listener.holder],
                )
                return locked[0] if locked else None

        return await self.database.run(work)

    async def read(self, session: str, after: int, limit: int = 1000, epoch: int | None = None) -> list[Event]:
        if epoch is None:
            return await self._reads.read(session, after, limit)

        def work(db: Connection) -> list[Event]:
            query = "SELECT event FROM events WHERE session = %s AND seq > %s::bigint ORDER BY seq LIMIT %s"
            found = db.execute(query, [session, after, limit]).fetchall()
            self._row(db, session, epoch)  # Afterwards, since a successor claims before it writes.
            return [decode_event(event) for (event,) in found]

        return await self.database.run(work, RUNNER_SECONDS)

    def watch(self, session: str) -> Watch:
        return self._watches.open(session)

    async def wait(self, session: str, after: int, *, is_runner: bool = False) -> None:
        with contextlib.closing(self._watches.open(session, is_runner=is_runner)) as watch:
            await watch.start()
            claim = self._claims.get(session)
            if (seq := claim.heard if claim else None) is None:
                if claim:
                    claim.heard = 0
                patience = RUNNER_SECONDS if claim else SENDER_SECONDS
                seq = await self.database.run(lambda db: self._row(db, session, None)[0], patience)
                self._heard(session, seq)
            if seq <= after:
                await watch.wait(after)

    async def summary(self, session: str) -> Summary | None:
        found = await self._select(decode_summary, "SELECT summary FROM sessions WHERE id = %(id)s", id=session)
        return found[0] if found else None

    async def find(self, search: Search) -> list[Summary]:
        attached, expanded = TYPED_TEXT_ENDS
        words = list({in_any_case(word) for word in search.words})
        return await self._select(
            decode_summary,
            _FIND,
            published=PUBLISHED,
            words=words,
            count=len(words),
            places=None if search.workspaces is None else list(search.workspaces),
            busy=search.busy,
            limit=search.limit,
            offset=search.offset,
            attached=attached,
            expanded=expanded,
        )

    async def active(self, workspace: str) -> list[Summary]:
        query = (
            f"SELECT summary FROM sessions WHERE owner != %(it)s {_here(workspace)} AND (busy OR holder IS NOT NULL)"
        )
        return await self._select(decode_summary, query, it=PUBLISHED, workspace=workspace)

    async def activity(self, workspace: str | None = None) -> dict[str, float]:
        query = f"SELECT id, updated FROM sessions WHERE true {_here(workspace)}"
        return dict(await self._select(_pair, query, workspace=workspace))

    async def workspaces(self) -> list[str]:
        return await self._select(str, "SELECT DISTINCT workspace FROM sessions WHERE owner != %(it)s", it=PUBLISHED)

    async def orphans(self) -> dict[str, str]:
        query = (
            f"SELECT id, owner FROM sessions WHERE CASE WHEN busy AND NOT {_QUEUED} THEN NOT {_ELSEWHERE} END AND busy"
        )
        return {id: owner for id, owner in await self._select(_pair, query) if id not in self._claims}

    async def presence(self, session: str) -> Presence:
        if session in self._claims:
            return "running"
        query = f"SELECT {_ELSEWHERE}, {_QUEUED} FROM sessions WHERE id = %(id)s"
        is_running, is_queued = next(iter(await self._select(_pair, query, id=session)), (False, False))
        return "running" if is_running else "queued" if is_queued else None

    async def queue_depths(self) -> dict[str, int]:
        query = "SELECT queue_name, count(*) FILTER (WHERE status = 'todo') FROM procrastinate_jobs GROUP BY 1"
        return dict(await self._select(_pair, query))

    async def find_turn(self, turn: str) -> tuple[str, int] | None:
        found = await self._select(
            _pair, "SELECT session, seq FROM turns WHERE id = %(id)s", id=turn.replace("\0", " ")
        )
        return found[0] if found else None

    async def receipt(self, session: str, id: str) -> Receipt | None:
        return await self.database.run(lambda db: _receipt(db, session, id))

    async def waiting(self, session: str) -> list[Receipt]:
        query = "SELECT receipt FROM messages WHERE session = %(id)s AND status = 'waiting' ORDER BY seq"
        return await self._select(decode_receipt, query, id=session)

    async def shared(self, name: str) -> str | None:
        query, patience = "SELECT value FROM shared WHERE name = %s", RUNNER_SECONDS if self._claims else SENDER_SECONDS
        row = await self.database.run(lambda db: db.execute(query, [name]).fetchone(), patience)
        return row[0] if row else None

    async def change_shared(self, name: str, change: Callable[[str | None], str]) -> None:
        def work(db: Connection) -> None:
            lock = (
                "INSERT INTO shared VALUES (%s) ON CONFLICT (name) DO UPDATE SET value = shared.value RETURNING value"
            )
            with db.transaction():
                ((value,),) = db.execute(lock, [name])
                db.execute("UPDATE shared SET value = %s WHERE name = %s", [change(value), name])

        await self.database.run(work, RUNNER_SECONDS if self._claims else SENDER_SECONDS)

    async def delete(self, session: str) -> None:
        def work(db: Connection) -> None:
            with db.transaction():
                if (locked := self._lock(db, session)) and locked[1]:
                    raise rows.in_use(session)
                for table in ("events", "messages", "turns"):
                    db.execute(f"DELETE FROM {table} WHERE session = %s", [session])
                db.execute("DELETE FROM sessions WHERE id = %s", [session])
                db.execute("DELETE FROM procrastinate_jobs WHERE lock = %s AND status = 'todo'", [session])

        await self.database.run(work, RUNNER_SECONDS)
        await asyncio.to_thread(rows.remove_files, self.folder(session))

    async def claim(self, session: str) -> int | None:
        if session in self._claims or session in self._claiming:
            return None
        query = f"""UPDATE sessions SET epoch = epoch + 1, holder = %(me)s, by_worker = %(worker)s
            WHERE id = %(id)s AND NOT {_ELSEWHERE} RETURNING epoch, pg_notify('luff', id)"""
        self._claiming.add(session)
        try:
            await self.listener.start()
            found = await self._select(_pair, query, id=session, worker=self.is_worker)
        finally:
            self._claiming.remove(session)
        if found:
            self._claims[session] = _Claim(found[0][0])
        return found[0][0] if found else None

    def abandon(self, session: str) -> None:
        if claim := self._claims.pop(session, None):
            self._abandoned.add((session, claim.epoch))

    def _release_abandoned(self, db: Connection) -> None:
        for session, epoch in self._abandoned.copy():
            statement = "UPDATE sessions SET holder = NULL WHERE id = %s AND epoch = %s AND holder = %s"
            db.execute(statement, [session, epoch, self.listener.holder])
            self._abandoned.discard((session, epoch))

    def _heard(self, session: str, seq: float, text: Sequence[Event] = ()) -> None:
        if (claim := self._claims.get(session)) and claim.heard is not None:
            claim.heard = max(claim.heard, seq) if seq < float("inf") else None
        self._watches.wake(session, seq, text)

    def _doubt(self) -> None:
        for claim in self._claims.values():
            claim.heard = None
        self._watches.wake_all()

    def _row(self, db: Connection, session: str, epoch: int | None) -> tuple[int, str]:
        query = "SELECT seq, summary, epoch, holder FROM sessions WHERE id = %s"
        seq, summary, *claim = db.execute(query, [session]).fetchone() or (0, "")
        if epoch is not None and claim != [epoch, self.listener.holder]:
            raise rows.replaced(session)
        return seq, summary

    def _lock(self, db: Connection, session: str) -> tuple[Summary, bool] | None:
        """The session, and whether it has a runner."""
        query = f"SELECT summary, {_ELSEWHERE}, holder FROM sessions WHERE id = %(id)s FOR UPDATE"
        if not (row := db.execute(query, {"id": session, "me": self.listener.holder}).fetchone()):
            return None
        is_here = row[2] == self.listener.holder
        if is_here and session not in self._claims and session not in self._claiming:
            db.execute("UPDATE sessions SET holder = NULL WHERE id = %s", [session])  # It was abandoned.
            is_here = False
        return decode_summary(row[0]), row[1] or is_here

    def _write(
        self, db: Connection, summary: Summary, added: Rows, after: int, epoch: int | None = None, leave: bool = False
    ) -> bool:
        values = {name: getattr(summary, name) for name in ("id", "workspace", "owner", "seq", "busy", "updated")}
        values |= {name: msgspec.json.encode(getattr(added, name)).decode() for name in ("events", "turns", "messages")}
        values |= {"minute": int(summary.updated // 60), "summary": added.summary, "me": self.listener.holder}
        values |= {"after": after, "epoch": epoch, "leave": leave}
        return bool(db.execute(_WRITE.format(_UPDATE if after else _CREATE), values).rowcount)

    async def _select(self, make: Callable[..., T], query: LiteralString, **values: object) -> list[T]:
        values |= {"me": self.listener.holder, "served": list(SERVED)}
        return await self.database.run(lambda db: [make(*row) for row in db.execute(query, values)])


def _receipt(db: Connection, session: str, id: str) -> Receipt | None:
    row = db.execute("SELECT receipt FROM messages WHERE session = %s AND id = %s", [session, id]).fetchone()
    return decode_receipt(row[0]) if row else None


def _here(workspace: str | None) -> LiteralString:
    return "" if workspace is None else "AND workspace = %(workspace)s"


def _pair(first: Any, second: Any) -> tuple[Any, Any]:
    return first, second
