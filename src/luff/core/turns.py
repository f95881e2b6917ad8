"""The next move of an agent, as a function of its session's state.

A move is only carried out if its events can be appended to the very state that it was decided from. That makes
"look at the inbox" and "end the turn", or "start the call", one transaction.
"""

import math

from msgspec import Struct

from luff.core import calls
from luff.core import events as ev
from luff.core.conversation import Reply, ToolResult, Usage
from luff.core.events import Event, Outcome
from luff.core.features import budget, checks, compaction, subagents
from luff.core.features.acknowledgement import acknowledge
from luff.core.features.compaction import Compact
from luff.core.framing import frame, note_on
from luff.core.policy import TurnPolicy
from luff.core.state.agent import AgentState
from luff.core.state.messages import Message
from luff.core.state.session import SessionState

WARN_AT_REPEATS = 3
FAIL_AT_REPEATS = 5


class Record(Struct, frozen=True):
    """Append these. Calls that they start are then run."""

    events: list[Event]


class Request(Struct, frozen=True):
    """Append these, then ask the model."""

    events: list[Event]


class Wait(Struct, frozen=True):
    """Nothing can be done until the journal grows, a call ends, or this time comes."""

    until: float = math.inf


class Stop(Struct, frozen=True):
    """Interrupt what belongs to the turn, and end it early."""

    outcome: Outcome
    reason: str
    error: str | None = None


class Choose(Struct, frozen=True):
    """The turn has no model yet, or its model has failed or is too weak. `routing` decides what follows."""


class Rest(Struct, frozen=True):
    """There is no turn, and none to open; or the subagent has ended."""


Move = Record | Request | Compact | Wait | Stop | Choose | Rest

CANCELLED = Stop("cancelled", "cancelled")
CRASHED = Stop("failed", "crashed", "The process that was running this turn stopped.")


def next_move(
    state: SessionState, agent: AgentState, policy: TurnPolicy, now: float, attendance: budget.Attendance
) -> Move:
    summary, (deadline, overdue) = state.summary, budget.deadline(state, agent, policy.limits, attendance)
    if agent.ending:
        return Rest()
    if summary.turn is None:
        return Record(open_turn(state, policy)) if summary.busy else Rest()
    if is_stopping(state, agent):
        return CANCELLED
    if reports := calls.conclude_subagents(agent, policy):
        return Record(reports)
    if summary.only_compacts:
        if now < deadline and agent.compaction.requested and (compact := compaction.due(agent, policy)):
            return _with_model(agent, deadline, now) or compact
        idle = [] if agent.progress.usage != Usage() else [ev.Notice("There is nothing to summarise yet.")]
        return Record(
            [*idle, *_ending(agent, policy, "completed"), *(_work_turn(agent, policy) if summary.has_work else [])]
        )

    arrivals = [message for message in agent.inbox.waiting.values() if message.joins_next_step]
    awaits_jobs = any(job.steered for job in agent.calls.jobs.values())
    if not (agent.calls.current or agent.due or arrivals or awaits_jobs):
        if not agent.checks.running and (dead_end := checks.dead_end(agent)):
            return Stop("failed", *dead_end)
        if not agent.checks.running and (warning := calls.warn_of_jobs(agent, policy)):
            return Record(warning)
        if agent.checks.running or (due := checks.at_stop(agent, policy)):
            if now >= deadline:
                return Stop("failed", "max_time", overdue)
            return Wait(deadline) if agent.checks.running else Record(due)
        # In one append, so that no message can slip in between a turn and its follow-up.
        follow_up = _work_turn(agent, policy) if agent.inbox.waiting else []
        return Record([*_ending(agent, policy, "completed"), *follow_up])
    if now >= deadline:
        return Stop("failed", "max_time", overdue)
    if agent.calls.current:
        events, look_again = calls.plan(agent, policy, now)
        return Record(events) if events else Wait(min(look_again, deadline))
    only_waits = awaits_jobs and not agent.due and all(message.is_relayed for message in arrivals)
    if only_waits or checks.prompt_is_being_checked(agent, arrivals):
        return Wait(deadline)
    return (
        _spent(state, agent, arrivals, policy)
        or _with_model(agent, deadline, now)
        or compaction.due(agent, policy)
        or Request(_open_step(agent, arrivals, policy))
    )


def only_awaits_answers(state: SessionState, policy: TurnPolicy, now: float) -> bool:
    """Whether nothing can happen until a person writes, so that the turn can do without its runner."""

    def waits(agent: AgentState) -> bool:
        has_calls = any(id not in agent.calls.jobs or agent.calls.jobs[id].steered for id in calls.in_flight(agent))
        is_busy = has_calls or agent.checks.running or agent.request.draft is not None or now < agent.route.retry_at
        return not is_busy and isinstance(next_move(state, agent, policy, now, budget.Attendance(now)), Wait)

    return bool(state.questions) and all(map(waits, (state.main, *state.subagents)))


def is_stopping(state: SessionState, agent: AgentState) -> bool:
    return state.summary.cancelling or agent.is_stopping


def cuts_reply(state: SessionState, agent: AgentState) -> bool:
    steers = (message for message in agent.inbox.waiting.values() if message.interrupts)
    return is_stopping(state, agent) or any(steer.when == "now" for steer in steers)


def open_turn(state: SessionState, policy: TurnPolicy) -> list[Event]:
    if state.summary.has_work:
        return _work_turn(state.main, policy)
    return [ev.TurnStarted(only_compacts=True, turn=policy.new_turn_id())]


def _work_turn(agent: AgentState, policy: TurnPolicy) -> list[Event]:
    """Start a turn with all that was sent up to the last prompt or steer, or else with the first follow-up."""
    waiting = list(agent.inbox.waiting.values())
    users = [message for message in waiting if message.origin == "user" and not message.is_relayed]
    count = max((i + 1 for i, message in enumerate(users) if message.when != "later"), default=1)
    messages = [message for message in waiting if message.origin != "user" or message.is_relayed] + users[:count]
    goal_stands = agent.goal.current and not agent.goal.current.paused and not any(message.goal for message in messages)
    stale = [message for message in messages if message.origin == "goal" and not goal_stands]
    return [
        *(ev.MessageWithdrawn(each.id, each.text, each.when, each.origin) for each in stale),
        ev.TurnStarted(turn=policy.new_turn_id()),
        *_deliver(agent, [message for message in messages if message not in stale], 1, policy, opening=True),
    ]


def wind_down(agent: AgentState, stop: Stop, policy: TurnPolicy) -> list[Event]:
    """The next events on the way to an early end, once no call is running. There are none while subagents stop."""
    if (
        settled := calls.skip_pending(agent, policy)
        or calls.conclude_subagents(agent, policy)
        or calls.conclude_releases(agent)
    ):
        return settled
    if agent.children:
        return subagents.stop_all(agent)
    moot = [ev.QuestionWithdrawn(agent.route.question.id)] if agent.route.question else []
    return [*moot, *_ending(agent, policy, stop.outcome, stop.reason, stop.error)]


def recover(agent: AgentState, policy: TurnPolicy) -> list[Event]:
    """Settle what a dead runner left in the air. Nothing that had started is run again."""
    events: list[Event] = [] if agent.request.draft is None else [ev.ReplyDiscarded("".join(agent.request.draft))]
    unknown = calls.Output(policy.phrases.outcome_unknown, is_error=True)
    lost = calls.in_flight(agent)
    for call in lost:
        events += calls.finish(agent, call, unknown, policy)
    # The later calls of that reply may count on one whose outcome nobody knows.
    return events + (calls.skip_pending(agent, policy) if set(lost) - set(agent.calls.jobs) else [])


def _ending(
    agent: AgentState, policy: TurnPolicy, outcome: Outcome, reason: str | None = None, error: str | None = None
) -> list[Event]:
    """A turn does not wait for an acknowledgement that a model is still writing."""
    progress = agent.progress
    if agent.id:
        ended = ev.AgentEnded(outcome, reason, progress.answer, progress.usage, error)
        return [*calls.abandon_jobs(agent, policy), *subagents.ending(agent, ended)]
    error = f"{error}\n{budget.account(agent)}" if reason in budget.REASONS else error
    overdue = [acknowledge(message) for message in agent.inbox.unacknowledged.values() if policy.acknowledges]
    # A turn that was cancelled just after its last reply has nothing left to ask when it is resumed.
    is_only_resumed = outcome == "completed" and not (progress.steps or progress.only_compacts)
    answer = agent.last_answer if is_only_resumed else progress.answer
    return [*overdue, ev.TurnEnded(outcome, reason, answer, progress.usage, error)]


def _with_model(agent: AgentState, deadline: float, now: float) -> Wait | Choose | None:
    """What has to happen before a model can be asked."""
    route = agent.route
    if route.question:
        return Wait(deadline)
    if now < route.retry_at:
        return Wait(min(route.retry_at, deadline))
    return Choose() if route.needs_decision or agent.escalation else None


def _spent(state: SessionState, agent: AgentState, arrivals: list[Message], policy: TurnPolicy) -> Stop | None:
    progress = agent.progress
    just_steered = _has_the_users(arrivals)
    if spent := budget.spent(state, agent, policy.limits, steered=just_steered or agent.inbox.owes_user):
        return Stop("failed", *spent)
    if progress.repeats >= FAIL_AT_REPEATS and not just_steered:
        return Stop("failed", "loop", f"The model made the same call with the same result {progress.repeats} times.")
    return None


def _open_step(agent: AgentState, arrivals: list[Message], policy: TurnPolicy) -> list[Event]:
    step, last = agent.progress.steps + 1, next(reversed(agent.history.entries), None)
    # Data comes first, so that the model reads the user's reaction after its cause.
    events = _deliver(agent, sorted(arrivals, key=lambda message: message.origin == "user"), step, policy)
    if isinstance(last, Reply) and agent.progress.beginning and not _has_the_users(arrivals):
        events.insert(0, ev.InputAdded(policy.phrases.output_limit))
    elif isinstance(last, Reply) and not arrivals:
        events.append(ev.InputAdded(policy.phrases.carry_on))
    if not arrivals and isinstance(last, ToolResult) and agent.progress.repeats == WARN_AT_REPEATS:
        events.append(ev.InputAdded(policy.phrases.repeating.format(count=WARN_AT_REPEATS)))
    if (mode := agent.config.approval_mode) == "plan" != agent.mode_in_last_step:
        events.insert(0, ev.InputAdded(policy.phrases.plan_mode))
    elif agent.mode_in_last_step not in (None, mode):
        events.insert(0, ev.InputAdded(policy.phrases.mode_changed.format(mode=mode)))
    notes = [ev.InputAdded(note_on(event, policy.phrases)) for event in agent.untold]
    return [*notes, *events, ev.StepStarted(step, agent.route.upcoming, policy.window)]


def _deliver(
    agent: AgentState, messages: list[Message], step: int, policy: TurnPolicy, opening: bool = False
) -> list[Event]:
    if not messages:
        return []
    delivered = [ev.MessageDelivered(each.id, each.text, each.when, each.origin, step) for each in messages]
    framed = ev.InputAdded(frame(messages, agent.last_spoke, policy, opening=opening))
    is_overtaken = agent.progress.beginning and _has_the_users(messages)
    afresh = [ev.InputAdded(policy.phrases.begin_again)] if is_overtaken else []
    return [*afresh, *delivered, framed, *checks.on_delivery(agent, messages, policy)]


def _has_the_users(messages: list[Message]) -> bool:
    return any(message.origin == "user" and not message.is_relayed for message in messages)
