"""The default store: one SQLite file in WAL mode, shared by every process of one user.

Statements run on the event loop. Each takes well under a millisecond, less than a hop to a thread and back, and
none ever waits for a lock there: a busy database is tried again after an asynchronous pause.

A session's runner holds a lock on a file. That lock is only taken, probed or given up inside a write transaction,
so a probe cannot make a claim fail, and a runner's leaving is ordered against every message.

SQLite before 3.51.3, which most Pythons have, can lose commits when one process checkpoints the log just as another's
write starts that log afresh. So no checkpoint is left to SQLite. Each is made while a second connection holds the lock
for writing, which keeps every writer out.
"""

import asyncio
import contextlib
import functools
import sqlite3
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from luff import suspension
from luff.core.attached import TYPED_TEXT_ENDS
from luff.core.events import PUBLISHED, Event, decode_event, must_sync
from luff.core.receipts import Receipt
from luff.core.summary import Summary
from luff.core.waiting import Presence
from luff.errors import StoreError
from luff.store import rows, schema
from luff.store.protocol import Decide, Text
from luff.store.rows import decode_receipt, decode_summary
from luff.store.search import Search, in_any_case, roughly
from luff.store.watch import Watch, Watches
from luff.system import Lock, private_folder

T = TypeVar("T")

POLL_SECONDS = 0.01
BUSY_SECONDS = 30
PROBES_AT_ONCE = 20
LOG_BYTES = 4 * 1024 * 1024  # A longer write-ahead log is checkpointed, and cut back to this when it starts afresh.
# A process that runs many sessions lets the log grow longer. Each stream writes the same two pages again and again,
# and a checkpoint copies only their last version.
LOG_BYTES_FOR_EACH_SESSION = 32 * 1024

# A NUL would end the text, so it is replaced. The LIMIT makes SQLite take the text out only once.
_HAS_WORD = r"""(
    summary LIKE :rough{n} AND json_extract(replace(summary, '\u0000', '\u0001'), '$.title') GLOB :word{n}
    OR EXISTS (
        SELECT 1 FROM (
            SELECT json_extract(replace(receipt, '\u0000', '\u0001'), '$.text') AS text FROM messages
            WHERE session = sessions.id AND receipt LIKE :rough{n} AND receipt LIKE '%"origin":"user"%'
            AND status != 'withdrawn' LIMIT -1
        )
        WHERE substr(text, 1, min(instr(text || :attached, :attached), instr(text || :expanded, :expanded)))
        GLOB :word{n}
    )
)"""


class SQLiteStore:
    probe_seconds = 0.5
    secret_variables: Collection[str] = ()

    def __init__(self, path: Path) -> None:
        self.path = path
        self._files = path.with_name(f"{path.name}-files")
        self._log = path.with_name(f"{path.name}-wal")
        self._locks: dict[str, Lock] = {}
        self._watches = Watches(self._start_polling)
        self._poller: asyncio.TimerHandle | None = None
        self._data_version = self._change = 0
        self._syncs: bool | None = None
        self._db: sqlite3.Connection

    @classmethod
    async def open(cls, path: Path) -> "SQLiteStore":
        store = cls(path)
        await store._attempt(store._connect)
        try:
            if await store._attempt(store._prepare) < len(schema.MIGRATIONS):
                await store._write(lambda: schema.migrate(store._db, str(path)), sync=True)
        except BaseException:
            store.close()
            raise
        return store

    def close(self) -> None:
        if self._poller:
            self._poller.cancel()
        self._watches.wake_all()
        for session in list(self._locks):
            self.abandon(session)
        self._db.close()

    def folder(self, session: str) -> Path:
        return rows.folder_in(self._files, session)

    def paths(self) -> list[Path]:
        # Merely opening and closing one of these would drop this process's locks on it.
        return [self._files, *(self.path.with_name(self.path.name + suffix) for suffix in ("", "-wal", "-shm"))]

    async def append(
        self, session: str, events: Sequence[Event], *, after: int, epoch: int | None = None, leave: bool = False
    ) -> bool:
        def work() -> bool:
            row = self._db.execute("SELECT summary, epoch FROM sessions WHERE id = ?", (session,)).fetchone()
            if epoch is not None and (not row or row[1] != epoch or session not in self._locks):
                raise rows.replaced(session)
            summary = decode_summary(row[0]) if row else Summary(session)
            if summary.seq != after:
                return False
            if events:
                self._insert(summary, events, time.time())
            if leave:
                self._db.execute("UPDATE sessions SET claimed = 0 WHERE id = ?", (session,))
                self.abandon(session)
            return True

        appended = await self._write(work, sync=must_sync(events))
        if appended and events:
            self._watches.wake(session, after + len(events))
        return appended

    async def append_text(self, texts: Sequence[Text]) -> set[str]:
        def work() -> list[Text]:
            now, change, stored = time.time(), self._next_change(), list[Text]()
            added, summaries = list[tuple[str, int, str]](), list[tuple[int, int, str, str]]()
            query = "SELECT summary FROM sessions WHERE id = ? AND seq = ? AND epoch = ?"
            for text in texts:
                row = self._db.execute(query, (text.session, text.after, text.epoch)).fetchone()
                if row and text.session in self._locks:
                    summary, events = rows.project_text(row[0], text.deltas, now)
                    added += events
                    summaries.append((text.after + len(events), change + len(stored), summary, text.session))
                    stored.append(text)
            self._db.executemany("INSERT INTO events VALUES (?, ?, ?)", added)
            self._db.executemany("UPDATE sessions SET seq = ?, change = ?, summary = ? WHERE id = ?", summaries)
            return stored

        try:
            stored = await self._write(work)
        except StoreError:  # Nothing was stored, and the fault may be that of one session.
            return set()
        for text in stored:
            self._watches.wake(text.session, text.deltas[-1].seq, text.deltas)
        return {text.session for text in stored}

    async def record(self, session: str, decide: Decide, message: str | None = None) -> bool:
        def work() -> Sequence[Event]:
            if not (row := self._db.execute("SELECT summary FROM sessions WHERE id = ?", (session,)).fetchone()):
                raise rows.no_session(session)
            summary = decode_summary(row[0])
            if events := decide(summary, self._receipt(session, message) if message else None):
                self._insert(summary, events, time.time())
            return events

        if events := await self._write(work, sync=True):
            self._watches.wake(session, events[-1].seq)
        return bool(events)

    async def restore(self, events: Sequence[Event]) -> bool:
        def work() -> bool:
            if is_new := not self._last_seq(events[0].session):
                self._insert(Summary(events[0].session), events, None)
            return is_new

        return await self._write(work, sync=True)

    async def read(self, session: str, after: int, limit: int = 1000, epoch: int | None = None) -> list[Event]:
        if epoch is not None and session not in self._locks:  # Nobody can take a lock from a live process.
            raise rows.replaced(session)
        query = "SELECT event FROM events WHERE session = ? AND seq > ? ORDER BY seq LIMIT ?"
        return await self._select(decode_event, query, session, after, limit)

    async def summary(self, session: str) -> Summary | None:
        found = await self._select(decode_summary, "SELECT summary FROM sessions WHERE id = ?", session)
        return found[0] if found else None

    async def find(self, search: Search) -> list[Summary]:
        values: dict[str, Any] = {f"word{n}": f"*{in_any_case(word)}*" for n, word in enumerate(search.words)}
        values |= {f"rough{n}": roughly(word) for n, word in enumerate(search.words)}
        has_words = "".join(f" AND {_HAS_WORD.format(n=n)}" for n in range(len(search.words)))
        places = None if search.workspaces is None else msgspec.json.encode(search.workspaces).decode()
        values |= {"published": PUBLISHED, "places": places, "busy": search.busy, "limit": search.limit or -1}
        values |= {"offset": search.offset, "attached": TYPED_TEXT_ENDS[0], "expanded": TYPED_TEXT_ENDS[1]}
        query = f"""SELECT summary FROM sessions WHERE owner != :published AND busy = coalesce(:busy, busy)
            AND (:places IS NULL OR workspace IN (SELECT value FROM json_each(:places))) {has_words}
            ORDER BY change DESC LIMIT :limit OFFSET :offset"""
        return await self._attempt(
            lambda: [decode_summary(row[0]) for row in self._db.execute(query, values).fetchall()]
        )

    async def active(self, workspace: str) -> list[Summary]:
        query = "SELECT summary FROM sessions WHERE workspace = ? AND (busy OR claimed) AND owner != ?"
        return await self._select(decode_summary, query, workspace, PUBLISHED)

    async def activity(self, workspace: str | None = None) -> dict[str, float]:
        query = "SELECT id, json_extract(summary, '$.updated') FROM sessions WHERE workspace = coalesce(?, workspace)"
        return await self._attempt(lambda: dict(self._db.execute(query, (workspace,)).fetchall()))

    async def workspaces(self) -> list[str]:
        return await self._select(str, "SELECT DISTINCT workspace FROM sessions WHERE owner != ?", PUBLISHED)

    async def orphans(self) -> dict[str, str]:
        def elsewhere() -> dict[str, str]:
            busy = self._db.execute("SELECT id, owner FROM sessions WHERE busy").fetchall()
            return {id: owner for id, owner in busy if id not in self._locks}

        found, candidates = dict[str, str](), list((await self._attempt(elsewhere)).items())
        for start in range(0, len(candidates), PROBES_AT_ONCE):  # Every other writer waits meanwhile.
            batch = candidates[start : start + PROBES_AT_ONCE]
            found |= await self._write(functools.partial(self._unlocked, batch))
            await asyncio.sleep(0)
        return found

    async def find_turn(self, turn: str) -> tuple[str, int] | None:
        query = "SELECT session, seq FROM turns WHERE id = ?"
        row = await self._attempt(lambda: self._db.execute(query, (turn,)).fetchone())
        return (row[0], row[1]) if row else None

    async def receipt(self, session: str, id: str) -> Receipt | None:
        return await self._attempt(lambda: self._receipt(session, id))

    async def waiting(self, session: str) -> list[Receipt]:
        query = "SELECT receipt FROM messages WHERE session = ? AND status = 'waiting' ORDER BY seq"
        return await self._select(decode_receipt, query, session)

    async def shared(self, name: str) -> str | None:
        return await self._attempt(lambda: self._shared(name))

    async def change_shared(self, name: str, change: Callable[[str | None], str]) -> None:
        statement = "INSERT OR REPLACE INTO shared VALUES (?, ?)"
        await self._write(lambda: self._db.execute(statement, (name, change(self._shared(name)))))

    async def delete(self, session: str) -> None:
        def work() -> None:
            if session in self._locks or not (lock := self._take_lock(session)):
                raise rows.in_use(session)
            lock.release()
            self._db.execute("DELETE FROM events WHERE session = ?", (session,))
            self._db.execute("DELETE FROM messages WHERE session = ?", (session,))
            self._db.execute("DELETE FROM turns WHERE session = ?", (session,))
            self._db.execute("DELETE FROM sessions WHERE id = ?", (session,))
            self.folder(session).with_suffix(".lock").unlink()

        await self._write(work)
        await asyncio.to_thread(rows.remove_files, self.folder(session))

    async def claim(self, session: str) -> int | None:
        def work() -> int | None:
            if not (lock := self._take_lock(session)):
                return None
            self._locks[session] = lock
            self._db.execute("UPDATE sessions SET epoch = epoch + 1, claimed = 1 WHERE id = ?", (session,))
            return int(self._db.execute("SELECT epoch FROM sessions WHERE id = ?", (session,)).fetchone()[0])

        if session in self._locks:
            return None
        try:
            return await self._write(work)
        except StoreError:
            self.abandon(session)
            raise

    def abandon(self, session: str) -> None:
        if lock := self._locks.pop(session, None):
            lock.release()

    async def presence(self, session: str) -> Presence:
        if session in self._locks:
            return "running"
        free = await self._write(lambda: self._unlocked([(session, "")]))
        return None if free else "running"

    async def queue_depths(self) -> dict[str, int]:
        return {}

    def watch(self, session: str) -> Watch:
        return self._watches.open(session)

    async def wait(self, session: str, after: int, *, is_runner: bool = False) -> None:
        with contextlib.closing(self._watches.open(session, is_runner=is_runner)) as watch:
            await watch.start()
            if await self._attempt(lambda: self._last_seq(session)) <= after:
                await watch.wait(after)

    async def _start_polling(self) -> None:
        if not self._poller:
            change = await self._attempt(self._last_change)
            if not self._poller:
                self._change, self._poller = change, asyncio.get_running_loop().call_later(POLL_SECONDS, self._poll)

    def _poll(self) -> None:
        """Notice other processes' writes. `data_version` changes with each, and costs microseconds to read."""
        self._poller = asyncio.get_running_loop().call_later(POLL_SECONDS, self._poll) if self._watches else None
        try:
            if (version := self._db.execute("PRAGMA data_version").fetchone()[0]) != self._data_version:
                query = "SELECT id, seq, change FROM sessions WHERE change > ? ORDER BY change"
                for session, seq, change in self._db.execute(query, (self._change,)).fetchall():
                    self._watches.wake(session, seq)
                    self._change = change
                self._data_version = version
        except sqlite3.Error:
            self._watches.wake_all()  # Each watcher then meets the error when it reads.

    def _last_change(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(change), 0) FROM sessions").fetchone()[0])

    def _next_change(self) -> int:
        return max(self._last_change() + 1, time.time_ns())  # The clock keeps it rising if the last one is deleted.

    def _unlocked(self, sessions: list[tuple[str, str]]) -> dict[str, str]:
        free = {}
        for session, owner in sessions:
            if lock := self._take_lock(session):
                lock.release()
                free[session] = owner
        return free

    def _connect(self) -> None:
        private_folder(self.path.parent)
        if not self.path.exists():
            self.path.touch(mode=0o600)  # SQLite gives its -wal and -shm files the same mode.
        self._db = sqlite3.connect(self.path, timeout=0, isolation_level=None)

    def _prepare(self) -> int:
        version = schema.version(self._db, str(self.path))
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA fullfsync = ON")  # On macOS, a plain fsync stops at the drive's cache.
        self._db.execute("PRAGMA wal_autocheckpoint = 0")
        self._db.execute(f"PRAGMA journal_size_limit = {LOG_BYTES}")
        self._db.execute("PRAGMA secure_delete = ON")  # A deleted session's text does not stay in free pages.
        self._db.execute("PRAGMA cache_size = -16384")  # In KiB, at most. Each session that streams uses two pages.
        return version

    def _insert(self, summary: Summary, events: Sequence[Event], now: float | None) -> None:
        added = rows.project(summary, events, functools.partial(self._receipt, summary.id), now)
        self._db.executemany("INSERT INTO events VALUES (?, ?, ?)", [(summary.id, *row) for row in added.events])
        for message in added.messages:
            self._db.execute(
                "INSERT INTO messages VALUES (?, ?, ?, ?, ?) ON CONFLICT (session, id)"
                " DO UPDATE SET status = excluded.status, receipt = excluded.receipt",
                (summary.id, *message),
            )
        for turn, seq in added.turns:
            self._db.execute("INSERT INTO turns VALUES (?, ?, ?)", (turn, summary.id, seq))
        row = summary.id, summary.workspace, summary.owner, summary.seq, summary.busy, self._next_change()
        self._db.execute(
            "INSERT INTO sessions (id, workspace, owner, seq, busy, change, summary) VALUES (?, ?, ?, ?, ?, ?, ?)"
            " ON CONFLICT (id) DO UPDATE"
            " SET seq = excluded.seq, busy = excluded.busy, change = excluded.change, summary = excluded.summary",
            (*row, added.summary),
        )

    def _receipt(self, session: str, id: str) -> Receipt | None:
        row = self._db.execute("SELECT receipt FROM messages WHERE session = ? AND id = ?", (session, id)).fetchone()
        return decode_receipt(row[0]) if row else None

    def _shared(self, name: str) -> str | None:
        row = self._db.execute("SELECT value FROM shared WHERE name = ?", (name,)).fetchone()
        return str(row[0]) if row else None

    def _last_seq(self, session: str) -> int:
        row = self._db.execute("SELECT seq FROM sessions WHERE id = ?", (session,)).fetchone()
        return int(row[0]) if row else 0

    def _take_lock(self, session: str) -> Lock | None:
        private_folder(self._files)
        return Lock.take(self.folder(session).with_suffix(".lock"))

    async def _select(self, decode: Callable[[str], T], query: str, *parameters: Any) -> list[T]:
        return await self._attempt(lambda: [decode(row[0]) for row in self._db.execute(query, parameters).fetchall()])

    async def _write(self, work: Callable[[], T], *, sync: bool = False) -> T:
        def transaction() -> T:
            if sync != self._syncs:
                self._db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
                self._syncs = sync
            with suspension.put_off():
                self._db.execute("BEGIN IMMEDIATE")
                with self._db:
                    result = work()
                self._checkpoint_if_due()
            return result

        return await self._attempt(transaction)

    def _checkpoint_if_due(self) -> None:
        """The write before it has been committed, so a failure here is none of its. A later write tries again.

        A FULL checkpoint would not do: when it cannot get the lock for writing, it goes on without it.
        """
        with contextlib.suppress(sqlite3.Error, OSError):
            limit = max(LOG_BYTES, LOG_BYTES_FOR_EACH_SESSION * len(self._locks))
            if self._log.stat().st_size > limit:
                self._db.execute(f"PRAGMA journal_size_limit = {limit}")
                with contextlib.closing(sqlite3.connect(self.path, timeout=0, isolation_level=None)) as guard:
                    guard.execute("BEGIN IMMEDIATE")
                    self._db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    async def _attempt(self, work: Callable[[], T]) -> T:
        pause, deadline = 0.001, suspension.clock() + BUSY_SECONDS
        while True:
            try:
                return work()
            except (sqlite3.Error, OSError, msgspec.DecodeError) as error:
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                if code != sqlite3.SQLITE_BUSY or suspension.clock() > deadline:
                    raise StoreError(
                        f"Cannot use the store {self.path}: {error}. {_ADVICE.get(code, '')}".strip()
                    ) from error
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 0.02)


_RESUME = "All that was accepted is still stored: free some space, then resume the session."
_ADVICE = {
    sqlite3.SQLITE_FULL: _RESUME,
    sqlite3.SQLITE_IOERR: f"The disk may be full. {_RESUME}",
    sqlite3.SQLITE_BUSY: f"Another program has kept it locked for {BUSY_SECONDS} s.",
    sqlite3.SQLITE_NOTADB: "Move that file away, or set LUFF_HOME to another folder.",
    sqlite3.SQLITE_CORRUPT: "Move that file away, or set LUFF_HOME to another folder.",
}
