"""The promises under simulation, and proof that the simulation would notice if one were broken."""

import math
import random

import pytest
from killing.session import survives
from msgspec.structs import replace
from simulation.promises import broken
from simulation.world import has_rewinds, history
from support import posix_only

from luff.core import framing, steering, turns
from luff.core.brake import Brake
from luff.core.features import compaction
from luff.core.state import session as session_state
from luff.core.state.agent import AgentState
from luff.core.state.calls import Calls
from luff.core.state.messages import Message
from luff.providers import endings
from luff.runtime.requests import Requests
from luff.snapshots import restoring

pytestmark = pytest.mark.slow


def check(seed, crash_at=None):
    faults = broken(history(seed, crash_at))
    assert not faults, f"tests/simulate.py --replay {seed}{f' --crash-at {crash_at}' * bool(crash_at)}: {faults}"


@pytest.mark.parametrize("first", range(0, 300, 100))
def test_every_promise_holds(first):
    for seed in range(first, first + 100):
        check(seed)


@pytest.mark.parametrize("seed", [466, 14545], ids=["a message for a subagent is summarised", "a cancel meets the end"])
def test_a_rare_history(seed):
    check(seed)


def test_through_a_crash_at_every_await_of_one_history():
    seed = next(seed for seed in range(100) if (world := history(seed, math.inf)).ran and len(world.journal) < 50)
    for crash_at in range(1, history(seed, math.inf).all_hosts[0].process.age + 1):
        check(seed, crash_at)


def test_a_seed_replays_exactly():
    for seed in range(10):
        first, second = ([(it.type, it.time, it.agent) for it in history(seed).journal] for _ in range(2))
        assert first == second


@posix_only
async def test_real_processes_survive_sigkill_in_a_snapshot_a_pause_and_a_restore(luff):
    counts = await survives(luff, random.Random(0), ["snapshot", "pause", "work"], [{"kind": "rewind"}])
    assert all(counts[each] for each in ("in a snapshot", "in a pause", "in a restore", "messages"))


def drops_all_but_the_last_message(patch):
    frame = framing.frame
    patch(framing, "frame", lambda messages, *rest, **more: frame(messages[-1:], *rest, **more))


def overlooks_a_batch_steer(patch):
    patch(Message, "joins_next_step", property(lambda message: message.when in ("now", "next")))


def holds_no_call(patch):
    patch(steering, "holds_changes", lambda agent: False)
    patch(steering, "holds_reads", lambda agent: False)


def moves_no_call_aside(patch):
    patch(steering, "moves_aside_at", lambda *_: math.inf)


def keeps_the_calls_of_a_cut_reply(patch):
    finished = Requests._finished
    patch(Requests, "_finished", lambda self, name, draft, finish, usage: finished(self, name, draft, "stop", usage))


def adds_to_an_input_that_was_sent(patch):
    add = AgentState._add_input
    patch(AgentState, "_add_input", lambda agent, text: (setattr(agent, "sent", 0), add(agent, text)))


def runs_a_dead_runners_calls_again(patch):
    recover = turns.recover
    patch(turns, "recover", lambda agent, policy: recover(replace(agent, calls=Calls()), policy))


def retries_on_another_model(patch):
    ask = Requests._ask

    def swapped(self, name, model, draft):
        return ask(self, name, model.world.models[1] if self._agent.route.failures else model, draft)

    patch(Requests, "_ask", swapped)


def leaves_data_unfenced(patch):
    patch(framing, "disarmed", lambda text: text)


def takes_any_reply_for_whole(patch):
    patch(endings, "fault_of", lambda *_, **__: None)


def leaves_the_users_words_to_the_summary(patch):
    patch(compaction, "_users_words", lambda *_: ([], 0))


def pays_typing_no_heed(patch):
    patch(steering, "delays_changes", lambda state, now: False)


def pays_a_pause_no_heed(patch):
    patch(Brake, "is_paused", property(lambda brake: False))


def rewinds_only_the_files(patch):
    patch(session_state, "go_back", lambda *_: None)


def leaves_a_crashed_restoration_as_it_is(patch):
    patch(restoring, "reverse", lambda *_: None)


SABOTAGE = [
    drops_all_but_the_last_message,
    overlooks_a_batch_steer,
    holds_no_call,
    moves_no_call_aside,
    keeps_the_calls_of_a_cut_reply,
    adds_to_an_input_that_was_sent,
    runs_a_dead_runners_calls_again,
    retries_on_another_model,
    leaves_data_unfenced,
    takes_any_reply_for_whole,
    leaves_the_users_words_to_the_summary,
    pays_typing_no_heed,
    rewinds_only_the_files,
]


@pytest.mark.parametrize(
    ("promise", "sabotage"),
    [*enumerate(SABOTAGE, 1), (12, pays_a_pause_no_heed), (13, leaves_a_crashed_restoration_as_it_is)],
)
def test_a_promise_that_is_broken_on_purpose_is_caught(promise, sabotage, monkeypatch):
    sabotage(monkeypatch.setattr)
    seeds = filter(has_rewinds, range(6000)) if promise == 13 else range(1500)
    assert any(promise in broken(history(seed)) for seed in seeds)
