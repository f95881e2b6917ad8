"""The streamed text of many sessions in one commit: what the store promises, and what a runner makes of that."""

import asyncio
import contextlib
import sqlite3
import types

import psycopg
import pytest
from support import Gate, Rig

import luff
from luff.core import events as ev
from luff.core.inbox import OutgoingMessage
from luff.prompts import Profile
from luff.providers.base import DraftCall
from luff.providers.connection import Connection
from luff.sessions.mailbox import Mailbox
from luff.store import open_store
from luff.store.postgres.listener import Listener
from luff.store.postgres.text import TextWrite
from luff.store.protocol import Text


@pytest.fixture
async def connect(location):
    """Each connection stands for a process."""
    with contextlib.ExitStack() as stack:

        async def connect():
            return stack.enter_context(contextlib.closing(await open_store(location)))

        yield connect


async def running(store, *ids):
    """Makes sessions that this process runs, and returns some text for each."""
    texts = []
    for id in ids:
        await store.append(id, [ev.SessionCreated("/work", "test", ev.Config())], after=0)
        epoch = await store.claim(id)
        await store.append(id, [ev.TurnStarted(turn=f"turn of {id}")], after=1, epoch=epoch)
        texts.append(Text(id, [ev.ThinkingDelta("\0 \\ '"), ev.TextDelta(f"for {id}")], after=2, epoch=epoch))
    return texts


def execute(location, statement):
    connection = psycopg.connect(location, options="-c search_path=luff") if is_postgres(location) else None
    with contextlib.closing(connection or sqlite3.connect(location)) as db:
        db.execute(statement)
        db.commit()


def is_postgres(location):
    return isinstance(location, str)


on_postgres = pytest.mark.parametrize("location", ["postgresql"], indirect=True)


async def test_each_sessions_text_is_conditional_by_itself(connect, location):
    store, other = await connect(), await connect()
    texts = await running(store, "first", "steered", "replaced", "abandoned", "last")
    await Mailbox(other, "steered").accept(OutgoingMessage("wait"))
    execute(location, "UPDATE sessions SET epoch = epoch + 1 WHERE id = 'replaced'")
    store.abandon("abandoned")
    assert await store.append_text(texts) == {"first", "last"}
    assert [(await other.summary(text.session)).seq for text in texts] == [4, 3, 2, 2, 4]
    assert [len(await other.read(text.session, 0)) for text in texts] == [4, 3, 2, 2, 4]
    assert [(event.seq, event.turn, event.text) for event in await other.read("last", 2)] == [
        (3, "turn of last", "\0 \\ '"),
        (4, "turn of last", "for last"),
    ]
    assert await store.append_text([Text("last", [ev.TextDelta("more")], 4, texts[-1].epoch)]) == {"last"}
    assert await store.append("last", [ev.Notice("and on")], after=5, epoch=texts[-1].epoch)


async def test_a_watch_hears_of_text_in_any_process_and_has_it_at_hand_only_if_that_is_all(connect, location):
    store, other = await connect(), await connect()
    (text,) = await running(store, "s")
    with contextlib.closing(store.watch("s")) as here, contextlib.closing(other.watch("s")) as there:
        await asyncio.gather(here.start(), there.start())
        await store.append_text([text])
        assert await there.wait(2, 20) == ()
        if not is_postgres(location):  # There, a notification may come first, or with no write at all.
            assert (await here.wait(2, 20), await here.wait(4, 0)) == (await other.read("s", 2), None)
        await store.append("s", [ev.Notice("between")], after=4)
        await store.append_text([Text("s", [ev.TextDelta("more")], 5, text.epoch)])
        assert await here.wait(4, 20) == ()


async def test_reads_at_once_each_get_their_own_whatever_becomes_of_the_others(connect, location):
    store = await connect()
    await store.append_text(await running(store, "s", "t", "spoiled"))
    execute(location, "UPDATE events SET event = 'spoiled' WHERE session = 'spoiled'")
    reads = ("s", 0, 9), ("spoiled", 0, 9), ("s", 1, 2), ("none", 0, 9), ("t", 3, 9)
    left, spoiled, *others = [asyncio.create_task(store.read(*each)) for each in reads]
    await asyncio.sleep(0)
    left.cancel()
    with pytest.raises(luff.StoreError):
        await spoiled
    found = [[(event.session, event.seq) for event in await each] for each in others]
    assert found == [[("s", 2), ("s", 3)], [], [("t", 4)]]


@on_postgres
async def test_a_session_that_a_frozen_sender_has_locked_holds_up_no_other(connect, location):
    store = await connect()
    texts = await running(store, "locked", "free")
    with psycopg.connect(location) as sender:
        sender.execute("SELECT FROM luff.sessions WHERE id = 'locked' FOR UPDATE")
        assert await store.append_text(texts) == {"free"}


@on_postgres
@pytest.mark.parametrize("is_committed", [True, False])
async def test_after_a_broken_connection_it_is_known_whose_text_was_stored(connect, monkeypatch, is_committed):
    store, attempt, breaks = await connect(), TextWrite.attempt, [True]
    texts = await running(store, "steered", "s")
    await Mailbox(await connect(), "steered").accept(OutgoingMessage("wait"))

    def breaking(write, db):
        if breaks and breaks.pop():
            if is_committed:
                attempt(write, db)
            db.close()
        return attempt(write, db)

    monkeypatch.setattr(TextWrite, "attempt", breaking)
    assert await store.append_text(texts) == ({"s"} if is_committed else set())
    assert len(await store.read("s", 2)) == (2 if is_committed else 0)


class Speaker:
    """A model whose replies the test writes."""

    name, window, profile = "test:speaker", 1_000_000, Profile()

    def __init__(self):
        self.asked = asyncio.Queue()

    def chat(self, context, cache_key):
        return self

    async def reply(self, history, draft, options=None):
        ended = asyncio.Event()

        def end():
            draft.finish = "stop"
            ended.set()

        self.asked.put_nowait(types.SimpleNamespace(say=draft.say, draft=draft, end=end))
        await ended.wait()

    async def cost(self, usage):
        return None

    async def close(self):
        pass


class Crowd:
    """Sessions of one agent. `around` is run in the place of the store's next write of text."""

    def __init__(self, agent, model):
        self.agent, self.model, self.around, self.rounds = agent, model, None, []
        self._append_text, agent.store.append_text = agent.store.append_text, self._spy

    async def _spy(self, texts):
        self.rounds.append({text.session for text in texts})
        around, self.around = self.around, None
        return await (around(lambda: self._append_text(texts)) if around else self._append_text(texts))

    async def streaming(self, id):
        """A session whose reply has begun with "a"."""
        rig = Rig()
        rig.session = await self.agent.session(id, create=True)
        rig.run = asyncio.create_task(rig.session.run("task"))
        rig.reply = await self.model.asked.get()
        rig.reply.say("a")
        await rig.until("text.delta")
        await rig.session.ownership._runner.journal.catch_up()  # Its first write is then over.
        return rig


@pytest.fixture
async def crowd(start, location, monkeypatch):
    monkeypatch.setattr("luff.runtime.streaming.SHORTEST_INTERVAL", 0)  # All that have text are due together.
    monkeypatch.setattr("luff.runtime.streaming.LONGEST_INTERVAL", 0)
    # A notification could set a runner reading just then, and its session would be passed over.
    monkeypatch.setattr(
        "luff.store.postgres.Listener",
        lambda database, on_write, on_doubt, on_tick: Listener(database, lambda *_: None, lambda: None, on_tick),
    )
    rig = await start(Speaker(), store=location, settings={"steering": {"ack": False}, "snapshots": False})
    return Crowd(rig.agent, rig.model)


async def streamed(rig):
    return [event.text for event in await rig.journal("text.delta")]


async def say_together(rigs, text):
    for rig in rigs:
        rig.reply.say(text)
    for rig in rigs:
        await rig.until("text.delta", text=text)


async def finish(*rigs):
    for rig in rigs:
        rig.reply.end()
    return [(await rig.run).answer for rig in rigs]


async def test_one_commit_takes_the_text_of_all_and_a_message_that_comes_first_costs_none(crowd):
    rigs, stored = [await crowd.streaming(id) for id in "xyz"], set()

    async def overtaken(write):
        await rigs[1].session.notify("first")
        stored.update(await write())
        return stored

    crowd.around = overtaken
    await say_together(rigs, "b")
    await say_together(rigs, "c")
    assert (crowd.rounds[0], stored, await finish(*rigs)) == ({"x", "y", "z"}, {"x", "z"}, ["abc"] * 3)
    assert [await streamed(rig) for rig in rigs] == [["a", "b", "c"]] * 3


async def test_a_session_whose_text_cannot_be_stored_fails_alone(crowd, location):
    broken, *sound = rigs = [await crowd.streaming(id) for id in "xyz"]
    if is_postgres(location):
        execute(location, "ALTER TABLE events ADD CHECK (session != 'x') NOT VALID")
    else:
        refusal = "WHEN new.session = 'x' BEGIN SELECT raise(ABORT, 'refused'); END"
        execute(location, f"CREATE TRIGGER refusal BEFORE INSERT ON events {refusal}")
    broken.reply.say("b")
    await say_together(sound, "b")
    with pytest.raises(luff.StoreError):
        await broken.run
    assert (len(crowd.rounds[0]), await finish(*sound)) == (len(rigs), ["ab", "ab"])
    assert [await streamed(rig) for rig in sound] == [["a", "b"]] * 2


@pytest.mark.parametrize("is_steer_first", [True, False])
async def test_a_cut_keeps_the_text_that_is_being_written_and_what_came_after_it(crowd, is_steer_first):
    rig, gate = await crowd.streaming("s"), Gate()

    async def slowly(write):
        stored = None if is_steer_first else await write()
        await gate.stop()
        return await write() if is_steer_first else stored

    crowd.around = slowly
    rig.reply.say("b")
    await gate.reached()
    rig.reply.say("c")
    await Mailbox(crowd.agent.store, "s").accept(OutgoingMessage("stop", "now"))
    gate.open()
    rig.reply = await crowd.model.asked.get()
    rig.reply.say("!")
    await finish(rig)
    replies = [(event.text, event.finish) for event in await rig.journal("reply.finished")]
    assert (replies, await streamed(rig)) == ([("abc", "cut"), ("!", "stop")], ["a", "b", "c", "!"])


@pytest.mark.parametrize("outcome", ["stored", "passed over", "unknown"])
async def test_a_reply_that_ends_waits_for_the_write_that_has_its_text(crowd, outcome):
    rig = await crowd.streaming("s")

    async def late(write):
        rig.reply.say("c")
        rig.reply.end()
        for _ in range(50):
            await asyncio.sleep(0)
        if outcome == "unknown":
            raise luff.StoreError("It does not answer.")
        return await write() if outcome == "stored" else set()

    crowd.around = late
    rig.reply.say("b")
    if outcome == "unknown":
        with pytest.raises(luff.StoreError, match="does not answer"):
            await rig.run
    else:
        assert ((await rig.run).answer, await streamed(rig)) == ("abc", ["a", "b", "c"])


async def test_the_subagents_of_one_session_share_its_part_of_a_commit(crowd):
    rig = await crowd.streaming("s")
    rig.reply.draft.calls += [DraftCall(f"call{n}", "delegate", '{"task": "look"}') for n in (1, 2)]
    rig.reply.end()
    replies = [await crowd.model.asked.get() for _ in range(2)]
    shares = []
    for text in "bcde":  # Each writes its first by itself.
        for reply in replies:
            reply.say(text)
        events = [await rig.until("text.delta", text=text, agent=agent) for agent in ("a1", "a2")]
        await rig.session.ownership._runner.journal.catch_up()
        shares.append(events[0].time == events[1].time)
    assert any(shares)
    await rig.session.cancel()
    await rig.run


async def test_among_many_streams_a_provider_is_read_only_when_its_text_is_due(start, serve, monkeypatch):
    monkeypatch.setattr("luff.runtime.streaming.INTERVAL_FOR_EACH_STREAM", 0.05)  # One stream counts as many.
    first, second, pauses, pause = Gate(), Gate(), [], Connection.pause_reading

    def noting(connection):
        pause(connection)
        pauses.append(connection._transport.is_reading())

    monkeypatch.setattr(Connection, "pause_reading", noting)
    rig = await start(None, settings=serve([["a", first, "b", second, "c"], "next"]).settings)
    run = asyncio.create_task(rig.session.run("task"))
    for text, gate in (("a", first), ("b", second)):
        await rig.until("text.delta", text=text)
        gate.open()
    assert ((await run).answer, set(pauses)) == ("abc", {False})
    assert (await rig.session.run("again")).answer == "next"
