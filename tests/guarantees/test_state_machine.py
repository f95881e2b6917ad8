"""Any mix of sends, edits, cancels, subagents, compactions, faults and crashes keeps the promises.

The real runtime runs on a real store. Nothing in it moves unless a rule lets it: the model and the tools wait to be
told, and another process's writes go unnoticed until `poll`, which puts them in a race with whatever comes next.
"""

import asyncio
import contextlib
import dataclasses
import functools
import itertools
import json
import re
import tempfile
import time
import types
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from simulation.promises import no_stale_action, no_turn_ends_over_a_steer
from support import Rig, assert_each_extends_the_last, everything, task_of

import luff
from luff.core.inbox import OutgoingMessage
from luff.prompts import Profile
from luff.providers.base import DraftCall, ModelFailure
from luff.providers.openai_chat import OpenAIChat
from luff.providers.target import Target
from luff.sessions.mailbox import Mailbox
from luff.store import open_store
from luff.store.postgres.listener import Listener
from luff.testing.chat import ChatCompletions

pytestmark = pytest.mark.slow

WHEN = st.sampled_from(["now", "next", "batch", "later"])
PICK = st.integers(0, 5)


@dataclasses.dataclass
class Asking:
    request: dict
    draft: object
    ending: asyncio.Future


class Puppet:
    name, window, profile = "test:puppet", 1_000_000, Profile()

    def __init__(self):
        self.requests, self.answered, self._asking = [], [], []

    async def cost(self, usage):
        return None

    def chat(self, context, cache_key):
        wire = OpenAIChat(Target("test", "puppet", "openai-chat", ""), context, cache_key)
        return types.SimpleNamespace(reply=functools.partial(self.reply, wire))

    async def reply(self, wire, history, draft, options=None):
        self.requests.append(json.loads(wire.body(history)))
        if "tools" not in self.requests[-1]:
            draft.say(f"NOTES {len(self.requests)}")
        self._asking.append(Asking(self.requests[-1], draft, asyncio.get_running_loop().create_future()))
        await self._asking[-1].ending

    @property
    def asked(self):
        """The open requests: one for each agent at most."""
        self._asking = [each for each in self._asking if not each.ending.done()]
        return self._asking

    def pick(self, pick):
        return self.asked[pick % len(self.asked)]

    def finish(self, asking):
        self.answered += [asking.request] if "tools" in asking.request else []
        if not (asking.draft.calls or asking.draft.text):
            asking.draft.say("done")
        asking.draft.finish = "stop"
        asking.ending.set_result(None)

    async def close(self):
        pass


class Machine(RuleBasedStateMachine):
    def __init__(self, url=None):
        super().__init__()
        self.stack = contextlib.ExitStack()
        self.folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.stack.enter_context(mock.patch("luff.store.sqlite.POLL_SECONDS", 3600))
        self.location = url or self.folder / "db"
        self.loop = self.stack.enter_context(contextlib.closing(asyncio.new_event_loop()))
        self.do, self.numbers = self.loop.run_until_complete, itertools.count()
        self.model, self.rig, self.journal = Puppet(), None, []
        self.compacts = False
        self.sent, self.ran, self.running = {}, [], {}

    @initialize(
        patience=st.sampled_from([0, 3600]),
        max_steps=st.sampled_from([3, 500]),
        compacts=st.booleans(),
        delegates=st.booleans(),
    )
    def begin(self, patience, max_steps, compacts, delegates):
        self.compacts = compacts

        async def work(name: str):
            self.ran.append(name)
            self.running[name] = self.loop.create_future()
            try:
                await self.running[name]
            finally:
                del self.running[name]

        async def leave_open(question):
            pass

        kinds = {"change": {}, "look": {"read_only": True}, "risky": {"needs_approval": True}}
        self.options = {
            "workspace": self.folder,
            "store": self.location,
            "tools": [luff.tool(work, name=name, **options) for name, options in kinds.items()],
            "builtin_tools": ["delegate"],
            "on_question": leave_open,
            "settings": {"steering": {"patience": patience, "ack": False}, "snapshots": False},
            "max_steps": max_steps,
        }
        self.rig = self.do(Rig.open(self.model, **self.options))
        self.other = Mailbox(self.do(open_store(self.location)), self.rig.session.id)
        self.send("next")
        if delegates:
            self.reply(["delegate", "delegate"])

    def settle(self):
        async def spin():
            for _ in range(25):
                await asyncio.sleep(0)

        while self.do(spin()) or (news := self.do(self.other.store.read(self.other.id, len(self.journal)))):
            self.journal += news

    def new_message(self):
        id = f"m{next(self.numbers)}"
        self.sent[id] = f"<<{id}>>"
        return id, self.sent[id]

    def of_type(self, type):
        return [event for event in self.journal if event.type == type]

    @rule(when=WHEN)
    def send(self, when):
        id, text = self.new_message()
        self.do(self.rig.session.send(text, when=when, id=id))
        self.settle()

    @rule(when=WHEN)
    def send_from_elsewhere(self, when):
        id, text = self.new_message()
        self.do(self.other.accept(OutgoingMessage(text, when, id)))
        self.settle()

    @precondition(lambda self: self.of_type("agent.started"))
    @rule(when=st.sampled_from(["now", "next", "batch"]), pick=PICK, here=st.booleans())
    def send_to_one(self, when, pick, here):
        id, text = self.new_message()
        to = [*(event.agent for event in self.of_type("agent.started")[-2:]), "main"]
        letter = OutgoingMessage(text, when, id, to=to[pick % len(to)])
        self.do(self.rig.session.ownership.send(letter) if here else self.other.accept(letter))
        self.settle()

    @precondition(lambda self: self.of_type("agent.started"))
    @rule()
    def stop_subagent(self):
        self.do(self.other.cancel(agent=self.of_type("agent.started")[-1].agent))
        self.settle()

    @rule(pick=PICK)
    def send_again(self, pick):
        id = list(self.sent)[-1 - pick % len(self.sent)]
        assert self.do(self.rig.session.send("<<resent>>", id=id)).text == self.sent[id]
        self.settle()

    @rule(pick=PICK, when=st.none() | WHEN)
    def edit(self, pick, when):
        id = list(self.sent)[-1 - pick % len(self.sent)]
        with contextlib.suppress(luff.ConflictError, luff.UsageError):
            self.sent[id] = self.do(self.other.edit(id, f"<<{id}.{next(self.numbers)}>>", when)).text
        self.settle()

    @rule(pick=PICK)
    def withdraw(self, pick):
        with contextlib.suppress(luff.ConflictError):
            self.do(self.other.withdraw(list(self.sent)[-1 - pick % len(self.sent)]))
        self.settle()

    @rule(pick=st.none() | PICK, here=st.booleans())
    def cancel(self, pick, here):
        turns = self.of_type("turn.started")
        self.do(
            (self.rig.session if here else self.other).cancel((pick and turns[-1 - pick % 2 % len(turns)].turn) or None)
        )
        self.settle()

    @rule()
    def resume(self):
        self.do(self.rig.session.resume())
        self.settle()

    @precondition(lambda self: self.compacts)
    @rule(here=st.booleans())
    def compact(self, here):
        self.do((self.rig.session if here else self.other).compact(""))
        self.settle()

    @rule(resume=st.booleans())
    def crash(self, resume):
        self.do(self.rig.crash())
        self.do(self.rig.close())
        self.rig = self.do(Rig.open(self.model, id=self.other.id, **self.options))
        if resume:
            self.resume()

    @rule()
    def poll(self):
        store = self.rig.session._mailbox.store
        self.loop.call_soon(getattr(store, "_poll", None) or store._doubt)
        self.settle()
        for receipt in self.do(self.other.waiting()):
            assert receipt.when != "now" or receipt.waiting_for.startswith(
                ("a runner", "the next message", "the summary")
            )

    @precondition(lambda self: self.model.asked)
    @rule(pick=PICK)
    def stream(self, pick):
        self.model.pick(pick).draft.say("words ")
        self.settle()

    def reply(self, names, pick=0):
        held, asking = [event.call for event in self.of_type("tool.held")][-2:] or ["nothing"], self.model.pick(pick)
        for name in names:
            word = f"c{next(self.numbers)}"
            arguments = {"run_held": {"ids": held}, "delegate": {"task": word}}.get(name, {"name": word})
            asking.draft.calls.append(DraftCall("always-the-same", name, json.dumps(arguments)))
        self.model.finish(asking)
        self.settle()

    @precondition(lambda self: self.model.asked)
    @rule(
        names=st.lists(st.sampled_from(["change", "look", "risky", "run_held", "delegate", "unknown"]), max_size=3),
        race=st.none() | WHEN,
        pick=PICK,
    )
    def finish_reply(self, names, race, pick):
        if race:
            self.send_from_elsewhere(race)
        if self.model.asked:
            self.reply(names, pick)

    @precondition(lambda self: self.model.asked)
    @rule(names=st.lists(st.sampled_from(["change", "look", "delegate"]), min_size=1, max_size=3), pick=PICK)
    def call_tools(self, names, pick):
        self.reply(names, pick)

    @precondition(lambda self: self.model.asked)
    @rule(kind=st.sampled_from(["rate_limit", "network", "bad_request"]), pick=PICK)
    def fail(self, kind, pick):
        self.model.pick(pick).ending.set_exception(ModelFailure(kind, "fault", retry_after=0))
        self.settle()

    @precondition(lambda self: self.running)
    @rule(pick=PICK)
    def finish_tool(self, pick):
        list(self.running.values())[pick % len(self.running)].set_result(None)
        self.settle()

    @rule(answer=st.sampled_from(["allow", "always", "deny"]))
    def answer(self, answer):
        for id in self.do(self.other.summary()).questions:
            with contextlib.suppress(luff.NotFoundError):
                self.do(self.rig.session.answer(id, answer))
        self.settle()

    @invariant()
    def no_turn_completes_over_a_steer_and_no_change_starts_before_one_is_seen(self):
        history = types.SimpleNamespace(journal=self.journal, ran=[])
        assert [*no_turn_ends_over_a_steer(history), *no_stale_action(history)] == []

    @invariant()
    def no_subagent_outlives_its_turn(self):
        running = set()
        for event in self.journal:
            running ^= {event.agent} if event.type in ("agent.started", "agent.ended") else set()
            assert event.type != "turn.ended" or not running

    @invariant()
    def requests_are_valid_and_only_grow(self):
        assert [
            ChatCompletions(request).fault() for request in self.model.requests[-3:] if ChatCompletions(request).fault()
        ] == []
        working = sorted((request for request in self.model.requests[-6:] if "tools" in request), key=task_of)
        for _, same_summary in itertools.groupby(
            working, lambda request: (task_of(request), re.findall(r"NOTES \d+", everything(request)))
        ):
            assert_each_extends_the_last(list(same_summary))

    @invariant()
    def no_message_is_summarised_before_it_is_answered(self):
        if self.model.requests and "tools" not in (request := self.model.requests[-1]):
            answered = "".join(map(everything, self.model.answered))
            assert [
                text
                for text in re.findall("<<.*?>>", re.sub("It did not see .*", "", everything(request)))
                if text not in answered
            ] == []

    @invariant()
    def nothing_runs_twice(self):
        assert len(self.ran) == len(set(self.ran))

    def drain(self):
        """However things stand, resuming gets every message that was not withdrawn to the model, once."""
        self.resume()
        for _ in range(300):
            self.poll()
            self.answer("deny")
            if self.running:
                self.finish_tool(0)
            elif self.model.asked:
                self.reply([])
            elif not (summary := self.do(self.other.summary())).waiting and not summary.busy:
                break
            else:
                self.resume()
        withdrawn = {event.id for event in self.of_type("message.withdrawn")}
        if any(self.do(self.other.receipt(id)).recipients[0].status == "delivered" for id in self.sent):
            self.resume()
            self.reply([])
        if self.of_type("context.rebased"):
            answered = "".join(map(everything, self.model.answered))
            assert {id for id, text in self.sent.items() if text not in answered} == withdrawn
            return
        final = {task_of(request): everything(request) for request in self.model.requests if "tools" in request}
        history = re.sub("It did not see .*", "", final.pop("main"))
        assert not [text for text in self.sent.values() for heard in final.values() if heard.count(text) > 1]
        assert {id: history.count(text) for id, text in self.sent.items()} == {
            id: int(id not in withdrawn) for id in self.sent
        }
        assert history.count("<<") == len(self.sent) - len(withdrawn)
        self.no_turn_completes_over_a_steer_and_no_change_starts_before_one_is_seen()

    def teardown(self):
        with self.stack:
            if self.rig:
                try:
                    self.drain()
                finally:
                    self.do(self.rig.close())
                    self.other.store.close()


def run(machine, examples):
    options = {"derandomize": True, "database": None, "deadline": None, "suppress_health_check": list(HealthCheck)}
    run_state_machine_as_test(machine, settings=settings(max_examples=examples, stateful_step_count=40, **options))


def test_on_sqlite():
    run(Machine, 40)


def test_on_postgresql(postgres, monkeypatch):
    """Statements run in the test's thread, and notifications are lost, so that here too nothing moves by itself."""

    async def at_once(database, work, patience=0):
        return database._attempt(work, time.monotonic() + 20)

    monkeypatch.setattr("luff.store.postgres.database.Database.run", at_once)
    monkeypatch.setattr("luff.store.postgres.listener.TICK_SECONDS", 0.005)
    monkeypatch.setattr(
        "luff.store.postgres.Listener",
        lambda db, on_write, on_doubt, on_tick: Listener(db, lambda *_: None, int, on_tick),
    )
    url = postgres.database()
    run(lambda: Machine(url), 20)
