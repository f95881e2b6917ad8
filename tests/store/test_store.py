"""The store's contract, and then what is particular to SQLite."""

import asyncio
import contextlib
import sqlite3
import stat

import pytest
from support import Gate, posix_only

import luff
from luff.core import events as ev
from luff.core.inbox import OutgoingMessage
from luff.sessions.mailbox import Mailbox
from luff.store import open_store, schema, sqlite
from luff.store.search import Search
from luff.store.sqlite import SQLiteStore
from luff.testing import call


@pytest.fixture
def where(tmp_path):
    return tmp_path / "new" / "db"


@pytest.fixture
async def connect(where):
    """Each connection stands for a process."""
    with contextlib.ExitStack() as stack:

        async def connect():
            return stack.enter_context(contextlib.closing(await open_store(where)))

        yield connect


@pytest.fixture
async def store(connect):
    store = await connect()
    assert await store.append("s", [ev.SessionCreated("/work", "test", ev.Config())], after=0)
    return store


class TestContract:
    @pytest.fixture
    def where(self, location):
        return location

    async def test_an_append_succeeds_only_on_the_state_that_it_was_decided_from(self, store, connect):
        other = await connect()
        assert await other.append("s", [ev.Notice("a"), ev.Notice("b")], after=1)
        assert not await store.append("s", [ev.Notice("stale")], after=1)
        assert not await store.append("s", [ev.SessionCreated("/other", "test", ev.Config())], after=0)
        assert [(event.seq, event.session, event.text) for event in await store.read("s", 1)] == [
            (2, "s", "a"),
            (3, "s", "b"),
        ]

    async def test_a_waiter_is_woken_by_any_process(self, store, connect, monkeypatch):
        monkeypatch.setattr("luff.store.postgres.listener.RECHECK_SECONDS", 3600)

        async def grown(seq):
            while not await store.read("s", seq):
                waiting.set()
                await store.wait("s", seq)

        for seq, writer in enumerate([store, await connect()], 1):
            waiting, waiter = asyncio.Event(), asyncio.create_task(grown(seq))
            await waiting.wait()
            await store.summary("s")
            await writer.append("s", [ev.Notice("news")], after=seq)
            await asyncio.wait_for(waiter, 20)

    async def test_one_runs_and_one_that_was_replaced_cannot_write_or_follow(self, store, connect):
        other = await connect()
        first = await store.claim("s")
        assert (await other.claim("s"), await store.claim("s"), await other.presence("s")) == (None, None, "running")
        with pytest.raises(luff.ConflictError):
            await other.delete("s")
        store.abandon("s")
        assert await claimed(other) > first
        with pytest.raises(luff.ConflictError):
            await store.append("s", [ev.Notice("zombie")], after=1, epoch=first)
        with pytest.raises(luff.ConflictError):
            await store.read("s", 1, epoch=first)

    async def test_a_claim_ends_with_its_process(self, store, connect):
        await Mailbox(store, "s").accept(OutgoingMessage("work"))
        other = await connect()
        assert await other.claim("s")
        assert await store.orphans() == {}
        other.close()
        assert (await store.orphans(), await store.presence("s")) == ({"s": "test"}, None)

    async def test_a_runner_cannot_leave_past_a_message(self, store, connect):
        other, epoch = await connect(), await store.claim("s")
        await Mailbox(other, "s").accept(OutgoingMessage("wait"))
        assert not await store.append("s", [], after=1, epoch=epoch, leave=True)
        assert await other.presence("s")
        assert await store.append("s", [], after=2, epoch=epoch, leave=True)
        assert not await other.presence("s")

    async def test_senders_at_once_lose_and_double_nothing_and_any_text_is_kept(self, store, connect):
        mailboxes, text = [Mailbox(await connect(), "s") for _ in range(3)], "'; -- %s \\ \0 \U0001f600"
        await asyncio.gather(*(each.accept(OutgoingMessage(text, id=f"m{n}")) for n in range(10) for each in mailboxes))
        assert sorted((it.id, it.text) for it in await store.waiting("s")) == [(f"m{n}", text) for n in range(10)]
        assert [event.seq for event in await store.read("s", 0)] == list(range(1, 12))

    async def test_a_shared_document_is_changed_atomically(self, store, connect):
        stores = [store, await connect()] * 10
        await asyncio.gather(*(each.change_shared("n", lambda text: str(int(text or 0) + 1)) for each in stores))
        assert (await store.shared("n"), await store.shared("other")) == ("20", None)

    async def test_sessions_are_listed_found_and_deleted(self, store):
        await store.append("hidden", [ev.SessionCreated("/work", ev.PUBLISHED, ev.Config())], after=0)
        await store.append("t", [ev.SessionCreated("/else", "test", ev.Config()), ev.TurnStarted(turn="x")], after=0)
        assert [it.id for it in await store.find(Search())] == ["t", "s"]
        assert [it.id for it in await store.find(Search(workspaces=["/work"]))] == ["s"]
        assert (await store.find_turn("x"), await store.find_turn("\0")) == (("t", 2), None)
        await store.delete("t")
        assert (await store.find_turn("x"), await store.read("t", 0), await store.workspaces()) == (None, [], ["/work"])
        assert set(await store.activity()) == {"s", "hidden"}


async def claimed(store):
    for _ in range(2000):
        if epoch := await store.claim("s"):
            return epoch
        await asyncio.sleep(0.01)
    raise AssertionError("the claim was never given up")


async def test_processes_that_open_a_new_store_and_send_at_once_lose_and_double_nothing(luff, start, home):
    await asyncio.gather(*(luff("sessions") for _ in range(4)))
    rig = await start([])
    sent = await asyncio.gather(*(luff("steer", "--id", f"m{n % 4}", f"text {n % 4}") for n in range(8)))
    assert {done.code for done in sent} == {0}
    assert sorted(receipt.text for receipt in await rig.session.waiting()) == [f"text {n}" for n in range(4)]


async def test_a_locked_database_holds_up_no_other_task(store, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "new" / "db")) as other:
        other.execute("BEGIN IMMEDIATE")
        append = asyncio.create_task(store.append("s", [ev.Notice("patient")], after=1))
        await asyncio.sleep(0)
        assert not append.done()
        other.rollback()
    assert await append


async def test_accepting_and_starting_a_change_are_synced_and_streaming_is_not(store):
    levels = []
    events = [
        ev.MessageAccepted("m", "x", "next", "user"),
        ev.TextDelta("x"),
        ev.ToolStarted("a", "read", {}, read_only=True),
        ev.ToolStarted("b", "write", {}, read_only=False),
    ]
    for seq, event in enumerate(events, 1):
        await store.append("s", [event], after=seq)
        levels.append({1: "NORMAL", 2: "FULL"}[store._db.execute("PRAGMA synchronous").fetchone()[0]])
    assert levels == ["FULL", "NORMAL", "NORMAL", "FULL"]
    assert store._db.execute("PRAGMA journal_mode").fetchone() == ("wal",)


@posix_only
async def test_all_that_is_kept_is_private_to_the_user(start, home):
    rig = await start([call("shell", command="seq 100000 | tee numbers"), "ok"], approval_mode="yolo")
    await rig.session.run("task")
    await rig.session.ownership.vacated(20)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (home, *home.rglob("*"))}
    assert {"sessions.db", "sessions.db-wal", "call_1.txt"} <= set(modes)
    assert set(modes.values()) - {0o400} == {0o600, 0o700}


async def test_a_migration_is_applied_once_and_wholly_or_not_at_all(store, connect, monkeypatch):
    released = list(schema.MIGRATIONS)
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, ("ALTER TABLE sessions ADD COLUMN x", "broken")])
    with pytest.raises(luff.StoreError):
        await connect()
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, ("ALTER TABLE sessions ADD COLUMN x",)])
    for _ in range(2):
        assert (await (await connect()).summary("s")).workspace == "/work"
    monkeypatch.setattr(schema, "MIGRATIONS", released)
    with pytest.raises(luff.StoreError, match="Upgrade Luff"):
        await connect()


async def test_a_file_that_is_not_a_store_is_left_untouched(tmp_path):
    (tmp_path / "text").write_text("not a database, but long enough to look for a header in")
    with contextlib.closing(sqlite3.connect(tmp_path / "theirs")) as theirs:
        theirs.execute("CREATE TABLE accounts (id)")
    for name, problem in (("text", "not a database"), ("theirs", "another program's database")):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(luff.StoreError, match=problem):
            await SQLiteStore.open(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


async def test_a_full_disk_refuses_a_message_ends_the_runner_and_loses_nothing(start):
    gate = Gate()
    rig = await start([[gate, "x" * 100_000], "recovered"])
    run = asyncio.create_task(rig.session.run("task"))
    await gate.reached()
    await rig.session.send("accepted in time", when="batch")
    db = rig.session._mailbox.store._db
    db.execute("PRAGMA max_page_count = 1")
    with pytest.raises(luff.StoreError, match="disk is full"):
        await rig.session.send("y" * 100_000)
    gate.open()
    with pytest.raises(luff.StoreError, match="free some space, then resume"):
        await run
    db.execute("PRAGMA max_page_count = 100000")
    await rig.session.resume()
    assert [event.text for event in await rig.journal("message.seen")] == ["task", "accepted in time"]
    assert await rig.outcomes() == [("completed", None)]


async def test_sqlite_is_checkpointed_only_while_no_other_process_can_write(tmp_path, monkeypatch):
    """A checkpoint beside a write is what loses commits in SQLite before 3.51.3."""
    monkeypatch.setattr(sqlite, "LOG_BYTES", 100_000)
    store, could_write = await sqlite.SQLiteStore.open(tmp_path / "db"), []

    def try_to_write(statement):
        if "wal_checkpoint" in statement:
            with contextlib.closing(sqlite3.connect(tmp_path / "db", timeout=0)) as other:
                try:
                    could_write.append(bool(other.execute("BEGIN IMMEDIATE")))
                except sqlite3.OperationalError:
                    could_write.append(False)

    with contextlib.closing(store):
        assert store._db.execute("PRAGMA wal_autocheckpoint").fetchone() == (0,)
        store._db.set_trace_callback(try_to_write)
        for number in range(200):
            await store.change_shared(str(number), lambda _: "x" * 10_000)
        assert set(could_write) == {False} and len(could_write) < 100
        assert (tmp_path / "db-wal").stat().st_size < 200_000
