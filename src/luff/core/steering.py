"""The steering rule: what a waiting message does to the work that is in its way.

A user's message with the timing `now` or `next` is a steer. From the moment that it is in the journal until the model
has it:

1. No call that changes something starts. It is *held*: its result says that it did not run, and the model can release
   it with `run_held` once it has read the steer. The calls behind it are held with it. The plain reads in front
   of it still start, unless the steer is `now`.
2. A running call gets some patience, or none if the steer is `now`. Then it *moves aside*: it goes on in the
   background, and its result so far says so.
3. An open question is withdrawn, since the steer may well be its answer.
4. A `now` steer also cuts the reply that is streaming, and suspends running commands (`features/suspending.py`).

So every call of the step soon has a result, and the next request can carry the steer. A `batch` message joins that
request too, but hurries nothing. A `later` message waits for the turn to end.

Before a message is sent, its writer is *typing*. No change starts then either, but nothing is held: the call simply
waits, and runs if no steer comes of it.
"""

import math

from luff.core import calls
from luff.core import events as ev
from luff.core.calls import Output
from luff.core.conversation import Call
from luff.core.events import Event
from luff.core.features import dialogue
from luff.core.policy import TurnPolicy
from luff.core.state.agent import AgentState
from luff.core.state.calls import JOB, CallState
from luff.core.state.session import SessionState


def holds_changes(agent: AgentState) -> bool:
    return bool(agent.inbox.steers)


def delays_changes(state: SessionState, now: float) -> bool:
    return now < state.summary.brake.typing_until


def holds_reads(agent: AgentState) -> bool:
    return _is_urgent(agent)


def cuts_reply(state: SessionState, agent: AgentState) -> bool:
    return is_stopping(state, agent) or _is_urgent(agent)


def is_stopping(state: SessionState, agent: AgentState) -> bool:
    return state.summary.cancelling or agent.is_stopping


def hold(agent: AgentState, policy: TurnPolicy) -> list[Event]:
    """Give each pending call a result that says that a steer came first, and withdraw any question about it."""
    events: list[Event] = []
    for each in agent.calls.pending:
        if each.question and each.question.kind != "approval":
            events += dialogue.overtaken(each, agent, policy)
        else:
            events += [*calls.withdraw_question(each), calls.held(each.call, policy.phrases.held)]
    return events


def moves_aside_at(running: CallState, agent: AgentState, patience: float) -> float:
    """When a running call stops keeping the steers waiting."""
    steers = agent.inbox.steers
    if not steers:
        return math.inf
    if _is_urgent(agent) or _only_waits(running.call) or running.call.id in agent.calls.suspended:
        return -math.inf
    sent = min(steer.since for steer in steers)
    if running.started is None or running.started <= sent:
        return sent + patience
    # Reads begun after the message share one patience, so that many of them cannot add up to a long wait.
    begun_since = [each.started for each in agent.calls.current if each.started and each.started > sent]
    return min(begun_since) + patience


def move_aside(running: CallState, agent: AgentState, policy: TurnPolicy) -> Event:
    call, phrases = running.call, policy.phrases
    if _only_waits(call):
        return calls.finished(call, Output(phrases.stopped_waiting))
    if call.id in agent.calls.suspended:
        phrase = phrases.suspended_aside
    else:
        phrase = phrases.subagent_moved_aside if running.agent else phrases.moved_aside
    result = phrase.format(id=call.id, agent=running.agent)
    return ev.ToolBackgrounded(call.id, call.name, call.arguments, result, is_error=False, steered=True)


def _is_urgent(agent: AgentState) -> bool:
    return any(steer.when == "now" for steer in agent.inbox.steers)


def _only_waits(call: Call) -> bool:
    """Waiting for a job is no work, so it simply ends."""
    return call.name == JOB and call.arguments.get("action") == "wait"
