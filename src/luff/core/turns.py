"""The next move of an agent, as a function of its session's state.

A move is only carried out if its events can be appended to the very state that it was decided from. That makes
"look at the inbox" and "end the turn", or "start the call", one transaction.
"""

import math

from msgspec import Struct

from luff.core import budget, calls, checks, compaction, subagents
from luff.core import events as ev
from luff.core.acknowledgement import acknowledge
from luff.core.compaction import Compact
from luff.core.conversation import Reply, ToolResult, Usage
from luff.core.events import Event, Outcome
from luff.core.framing import frame, note_on
from luff.core.rules import Rules
from luff.core.state import SessionState
from luff.core.thread import Message, Thread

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


def next_move(state: SessionState, thread: Thread, rules: Rules, now: float, attendance: budget.Attendance) -> Move:
    summary, (deadline, overdue) = state.summary, budget.deadline(state, thread, rules.limits, attendance)
    if thread.ending:
        return Rest()
    if summary.turn is None:
        return Record(open_turn(state, rules)) if summary.busy else Rest()
    if is_stopping(state, thread):
        return CANCELLED
    if reports := calls.conclude_subagents(thread, rules):
        return Record(reports)
    if summary.only_compacts:
        if now < deadline and thread.compaction and (compact := compaction.due(thread, rules)):
            return _with_model(thread, deadline, now) or compact
        idle = [] if thread.progress.usage != Usage() else [ev.Notice("There is nothing to summarise yet.")]
        return Record(
            [*idle, *_ending(thread, rules, "completed"), *(_work_turn(thread, rules) if summary.has_work else [])]
        )

    arrivals = [message for message in thread.waiting.values() if message.joins_next_step]
    awaits_jobs = any(job.steered for job in thread.jobs.values())
    if not (thread.slots or thread.due or arrivals or awaits_jobs):
        if not thread.checks and (dead_end := checks.dead_end(thread)):
            return Stop("failed", *dead_end)
        if not thread.checks and (warning := calls.warn_of_jobs(thread, rules)):
            return Record(warning)
        if thread.checks or (due := checks.at_stop(thread, rules)):
            if now >= deadline:
                return Stop("failed", "max_time", overdue)
            return Wait(deadline) if thread.checks else Record(due)
        # In one append, so that no message can slip in between a turn and its follow-up.
        follow_up = _work_turn(thread, rules) if thread.waiting else []
        return Record([*_ending(thread, rules, "completed"), *follow_up])
    if now >= deadline:
        return Stop("failed", "max_time", overdue)
    if thread.slots:
        events, look_again = calls.plan(thread, rules, now)
        return Record(events) if events else Wait(min(look_again, deadline))
    only_waits = awaits_jobs and not thread.due and all(message.is_relayed for message in arrivals)
    if only_waits or checks.prompt_is_being_checked(thread, arrivals):
        return Wait(deadline)
    return (
        _spent(state, thread, arrivals, rules)
        or _with_model(thread, deadline, now)
        or compaction.due(thread, rules)
        or Request(_open_step(thread, arrivals, rules))
    )


def only_awaits_answers(state: SessionState, rules: Rules, now: float) -> bool:
    """Whether nothing can happen until a person writes, so that the turn can do without its runner."""

    def waits(thread: Thread) -> bool:
        has_calls = any(id not in thread.jobs or thread.jobs[id].steered for id in calls.in_flight(thread))
        is_busy = has_calls or thread.checks or thread.draft is not None or now < thread.route.retry_at
        return not is_busy and isinstance(next_move(state, thread, rules, now, budget.Attendance(now)), Wait)

    return bool(state.questions) and all(map(waits, (state.main, *state.subagents)))


def is_stopping(state: SessionState, thread: Thread) -> bool:
    return state.summary.cancelling or thread.stopping


def cuts_reply(state: SessionState, thread: Thread) -> bool:
    steers = (message for message in thread.waiting.values() if message.interrupts)
    return is_stopping(state, thread) or any(steer.when == "now" for steer in steers)


def open_turn(state: SessionState, rules: Rules) -> list[Event]:
    if state.summary.has_work:
        return _work_turn(state.main, rules)
    return [ev.TurnStarted(only_compacts=True, turn=rules.new_turn_id())]


def _work_turn(thread: Thread, rules: Rules) -> list[Event]:
    """Start a turn with all that was sent up to the last prompt or steer, or else with the first follow-up."""
    waiting = list(thread.waiting.values())
    users = [message for message in waiting if message.origin == "user" and not message.is_relayed]
    count = max((i + 1 for i, message in enumerate(users) if message.when != "later"), default=1)
    messages = [message for message in waiting if message.origin != "user" or message.is_relayed] + users[:count]
    goal_stands = thread.goal and not thread.goal.paused and not any(message.goal for message in messages)
    stale = [message for message in messages if message.origin == "goal" and not goal_stands]
    return [
        *(ev.MessageWithdrawn(each.id, each.text, each.when, each.origin) for each in stale),
        ev.TurnStarted(turn=rules.new_turn_id()),
        *_deliver(thread, [message for message in messages if message not in stale], 1, rules, opening=True),
    ]


def wind_down(thread: Thread, stop: Stop, rules: Rules) -> list[Event]:
    """The next events on the way to an early end, once no call is running. There are none while subagents stop."""
    if (
        settled := calls.skip_pending(thread, rules)
        or calls.conclude_subagents(thread, rules)
        or calls.conclude_releases(thread)
    ):
        return settled
    if thread.children:
        return subagents.stop_all(thread)
    moot = [ev.QuestionWithdrawn(thread.route.question.id)] if thread.route.question else []
    return [*moot, *_ending(thread, rules, stop.outcome, stop.reason, stop.error)]


def recover(thread: Thread, rules: Rules) -> list[Event]:
    """Settle what a dead runner left in the air. Nothing that had started is run again."""
    events: list[Event] = [] if thread.draft is None else [ev.ReplyDiscarded("".join(thread.draft))]
    unknown = calls.Output(rules.phrases.outcome_unknown, is_error=True)
    lost = calls.in_flight(thread)
    for call in lost:
        events += calls.finish(thread, call, unknown, rules)
    # The later calls of that reply may count on one whose outcome nobody knows.
    return events + (calls.skip_pending(thread, rules) if set(lost) - set(thread.jobs) else [])


def _ending(
    thread: Thread, rules: Rules, outcome: Outcome, reason: str | None = None, error: str | None = None
) -> list[Event]:
    """A turn does not wait for an acknowledgement that a model is still writing."""
    progress = thread.progress
    if thread.agent:
        ended = ev.AgentEnded(outcome, reason, progress.answer, progress.usage, error)
        return [*calls.abandon_jobs(thread, rules), *subagents.ending(thread, ended)]
    error = f"{error}\n{budget.account(thread)}" if reason in budget.REASONS else error
    overdue = [acknowledge(message) for message in progress.unacknowledged.values() if rules.acknowledges]
    # A turn that was cancelled just after its last reply has nothing left to ask when it is resumed.
    is_only_resumed = outcome == "completed" and not (progress.steps or progress.only_compacts)
    answer = thread.last_answer if is_only_resumed else progress.answer
    return [*overdue, ev.TurnEnded(outcome, reason, answer, progress.usage, error)]


def _with_model(thread: Thread, deadline: float, now: float) -> Wait | Choose | None:
    """What has to happen before a model can be asked."""
    route = thread.route
    if route.question:
        return Wait(deadline)
    if now < route.retry_at:
        return Wait(min(route.retry_at, deadline))
    return Choose() if route.needs_decision or thread.escalation else None


def _spent(state: SessionState, thread: Thread, arrivals: list[Message], rules: Rules) -> Stop | None:
    progress = thread.progress
    just_steered = _has_the_users(arrivals)
    if spent := budget.spent(state, thread, rules.limits, steered=just_steered or thread.owes_user):
        return Stop("failed", *spent)
    if progress.repeats >= FAIL_AT_REPEATS and not just_steered:
        return Stop("failed", "loop", f"The model made the same call with the same result {progress.repeats} times.")
    return None


def _open_step(thread: Thread, arrivals: list[Message], rules: Rules) -> list[Event]:
    step, last = thread.progress.steps + 1, next(reversed(thread.history.entries), None)
    # Data comes first, so that the model reads the user's reaction after its cause.
    events = _deliver(thread, sorted(arrivals, key=lambda message: message.origin == "user"), step, rules)
    if isinstance(last, Reply) and thread.progress.beginning and not _has_the_users(arrivals):
        events.insert(0, ev.InputAdded(rules.phrases.output_limit))
    elif isinstance(last, Reply) and not arrivals:
        events.append(ev.InputAdded(rules.phrases.carry_on))
    if not arrivals and isinstance(last, ToolResult) and thread.progress.repeats == WARN_AT_REPEATS:
        events.append(ev.InputAdded(rules.phrases.repeating.format(count=WARN_AT_REPEATS)))
    if (mode := thread.config.approval_mode) == "plan" != thread.mode_in_last_step:
        events.insert(0, ev.InputAdded(rules.phrases.plan_mode))
    elif thread.mode_in_last_step not in (None, mode):
        events.insert(0, ev.InputAdded(rules.phrases.mode_changed.format(mode=mode)))
    notes = [ev.InputAdded(note_on(event, rules.phrases)) for event in thread.untold]
    return [*notes, *events, ev.StepStarted(step, thread.route.upcoming, rules.window)]


def _deliver(thread: Thread, messages: list[Message], step: int, rules: Rules, opening: bool = False) -> list[Event]:
    if not messages:
        return []
    delivered = [ev.MessageDelivered(each.id, each.text, each.when, each.origin, step) for each in messages]
    framed = ev.InputAdded(frame(messages, thread.last_spoke, rules, opening=opening))
    is_overtaken = thread.progress.beginning and _has_the_users(messages)
    afresh = [ev.InputAdded(rules.phrases.begin_again)] if is_overtaken else []
    return [*afresh, *delivered, framed, *checks.on_delivery(thread, messages, rules)]


def _has_the_users(messages: list[Message]) -> bool:
    return any(message.origin == "user" and not message.is_relayed for message in messages)
