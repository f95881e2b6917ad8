"""The next move of an agent, as a function of its session's state.

A move is only carried out if its events can be appended to the very state that it was decided from. That makes
"look at the inbox" and "end the turn", or "start the call", one transaction.
"""

import msgspec

from luff.core import calls, dispatch, framing, notes, steering
from luff.core import events as ev
from luff.core.conversation import Usage
from luff.core.events import Event, Outcome
from luff.core.features import budget, checks, compaction, effects, output, subagents, suspending
from luff.core.features.acknowledgement import acknowledge
from luff.core.features.budget import Deadline
from luff.core.moves import CANCELLED, Assess, Choose, Move, Record, Request, Rest, Stop, Wait
from luff.core.policy import Moment, TurnPolicy
from luff.core.state.agent import AgentState
from luff.core.state.messages import Message
from luff.core.state.session import SessionState

FAIL_AT_REPEATS = 5


def next_move(state: SessionState, agent: AgentState, policy: TurnPolicy, moment: Moment) -> Move | Assess:
    """A turn is a series of steps. A step asks the model, and then gets a result for each call of its reply."""
    summary = state.summary
    if agent.ending:
        return Rest()
    if summary.turn and steering.is_stopping(state, agent):
        return CANCELLED
    if news := suspending.changes(state, agent, moment.now) or effects.reports(agent):
        return Record(news)
    if summary.brake.is_paused:
        return Wait() if summary.busy else Rest()
    if summary.turn is None and summary.busy:
        return Record(open_turn(state, policy))
    if summary.turn is None:
        waits_to_go_on = agent.calls.suspended and steering.delays_changes(state, moment.now)
        return Wait(summary.brake.typing_until) if waits_to_go_on else Rest()
    move = _within_turn(state, agent, policy, moment)
    if isinstance(move, Wait) and moment.now < summary.brake.typing_until < move.until:
        return Wait(summary.brake.typing_until)  # No event says that the user has stopped typing.
    return move


def _within_turn(state: SessionState, agent: AgentState, policy: TurnPolicy, moment: Moment) -> Move | Assess:
    if reports := calls.conclude_subagents(agent, policy, after_merges=True):
        return Record(reports)

    deadline = budget.deadline(state, agent, policy.limits, moment.attendance)
    if state.summary.only_compacts:
        return _compact_or_end(state, policy, moment.now, deadline)
    if _has_nothing_left(agent):
        return _check_or_end(state, agent, policy, moment.now, deadline)
    if moment.now >= deadline.time:
        return Stop("failed", "max_time", deadline.error)
    if agent.calls.current:
        move = dispatch.advance(state, agent, policy, moment)
        return Wait(min(move.until, deadline.time)) if isinstance(move, Wait) else move
    return _next_step(state, agent, policy, moment, deadline)


def is_at_work(state: SessionState, agent: AgentState, now: float) -> bool:
    """Whether something is under way that needs this agent's runner, even if its next move is to wait."""
    jobs = agent.calls.jobs
    has_calls = any(id not in jobs or jobs[id].steered for id in calls.in_flight(agent))
    is_replying = agent.request.draft is not None
    will_retry = now < agent.route.retry_at and not state.summary.brake.is_paused
    return has_calls or is_replying or bool(agent.checks.running) or will_retry


def _has_nothing_left(agent: AgentState) -> bool:
    """The model has answered all that it was given, and nothing more is on its way to it."""
    return not (agent.calls.current or agent.due or agent.inbox.arrivals or agent.calls.awaits_jobs)


def _check_or_end(state: SessionState, agent: AgentState, policy: TurnPolicy, now: float, deadline: Deadline) -> Move:
    """The model has stopped. The turn ends, unless a job, a goal or a hook gives it more to do."""
    out_of_time = Stop("failed", "max_time", deadline.error)
    if agent.checks.running:
        return out_of_time if now >= deadline.time else Wait(deadline.time)
    if dead_end := checks.dead_end(agent):
        return Stop("failed", dead_end.reason, dead_end.error)
    if warning := calls.warn_of_jobs(agent, policy):
        return Record(warning)
    if check := checks.at_stop(agent, policy):
        if now >= deadline.time:
            return out_of_time
        runs_a_command = isinstance(check[0], ev.CheckStarted)
        return Wait(deadline.time) if runs_a_command and steering.delays_changes(state, now) else Record(check)
    if agent.inbox.waiting and now < state.summary.brake.editing_until:
        return Wait(state.summary.brake.editing_until)
    # In one append, so that no message can slip in between a turn and its follow-up.
    follow_up = _work_turn(agent, policy) if agent.inbox.waiting else []
    return Record([*_ending(agent, policy, "completed"), *follow_up])


def _compact_or_end(state: SessionState, policy: TurnPolicy, now: float, deadline: Deadline) -> Move:
    """The user asked for a summary while no turn was running, so this turn does nothing else."""
    agent = state.main
    if now < deadline.time and agent.compaction.requested and (compact := compaction.due(agent, policy)):
        return _until_model_is_ready(agent, now, deadline) or compact
    events = _ending(agent, policy, "completed")
    if agent.progress.usage == Usage():
        events.insert(0, ev.Notice("There is nothing to summarise yet."))
    if state.summary.has_work:
        events += _work_turn(agent, policy)
    return Record(events)


def _next_step(state: SessionState, agent: AgentState, policy: TurnPolicy, moment: Moment, deadline: Deadline) -> Move:
    """Between two steps. This is where messages are delivered, and where limits end a turn."""
    arrivals = agent.inbox.arrivals
    has_news_for_model = agent.due or not all(message.is_relayed for message in arrivals)
    if agent.calls.awaits_jobs and not has_news_for_model:
        return Wait(deadline.time)
    if checks.prompt_is_being_checked(agent, arrivals):
        return Wait(deadline.time)
    return (
        _limit_reached(state, agent, arrivals, policy)
        or _until_model_is_ready(agent, moment.now, deadline)
        or compaction.due(agent, policy)
        or Request(_open_step(agent, arrivals, policy, moment))
    )


def open_turn(state: SessionState, policy: TurnPolicy) -> list[Event]:
    if state.summary.has_work:
        return _work_turn(state.main, policy)
    return [ev.TurnStarted(only_compacts=True, turn=policy.ids.of_turn(state.main.seq))]


def _work_turn(agent: AgentState, policy: TurnPolicy) -> list[Event]:
    """Start a turn with all that was sent up to the last prompt or steer, or else with the first follow-up."""
    waiting = agent.inbox.waiting.values()
    users = [message for message in waiting if message.is_the_users]
    taken = max((number for number, message in enumerate(users, 1) if message.when != "later"), default=1)
    messages = [message for message in waiting if not message.is_the_users] + users[:taken]

    # A reminder of a goal is dropped if that goal has since been paused, cleared or replaced.
    goal = agent.goal.current
    goal_stands = goal and not goal.paused and not any(message.goal for message in messages)
    stale = [message for message in messages if message.origin == "goal" and not goal_stands]
    return [
        *(ev.MessageWithdrawn(each.id, each.text, each.when, each.origin) for each in stale),
        ev.TurnStarted(turn=policy.ids.of_turn(agent.seq)),
        *_deliver(agent, [message for message in messages if message not in stale], 1, policy, opening=True),
    ]


def wind_down(agent: AgentState, stop: Stop, policy: TurnPolicy) -> list[Event]:
    """The next events on the way to an early end, once no call is running. There are none while subagents stop."""
    settled = (
        calls.skip_pending(agent, policy) or calls.conclude_subagents(agent, policy) or calls.conclude_releases(agent)
    )
    if settled:
        return settled
    if agent.children:
        return subagents.stop_all(agent)
    moot = [ev.QuestionWithdrawn(agent.route.question.id)] if agent.route.question else []
    return [*moot, *_ending(agent, policy, stop.outcome, stop.reason, stop.error)]


def recover(agent: AgentState, policy: TurnPolicy) -> list[Event]:
    """Settle what a dead runner left in the air. Nothing that had started is run again."""
    events: list[Event] = [] if agent.request.draft is None else [ev.ReplyDiscarded("".join(agent.request.draft))]
    unknown = calls.Output(policy.phrases.outcome_unknown, is_error=True, lost=True)
    lost = calls.in_flight(agent)
    for call in lost:
        events += calls.finish(agent, call, unknown, policy)
    # The later calls of that reply may count on one whose outcome nobody knows.
    if any(call not in agent.calls.jobs for call in lost):
        events += calls.skip_pending(agent, policy)
    return events


def _ending(
    agent: AgentState, policy: TurnPolicy, outcome: Outcome, reason: str | None = None, error: str | None = None
) -> list[Event]:
    """A turn does not wait for an acknowledgement that a model is still writing."""
    progress = agent.progress
    if agent.id:
        ended = ev.AgentEnded(outcome, reason, progress.answer, progress.usage, error)
        return [*calls.abandon_jobs(agent, policy), *subagents.ending(agent, ended)]
    if reason in budget.REASONS:
        error = f"{error}\n{budget.account(agent)}"
    unacknowledged = agent.inbox.unacknowledged.values() if policy.acknowledges else ()
    # A turn that was cancelled just after its last reply has nothing left to ask when it is resumed.
    is_only_resumed = outcome == "completed" and not (progress.steps or progress.only_compacts)
    answer = agent.last_answer if is_only_resumed else progress.answer
    ended_turn = ev.TurnEnded(outcome, reason, answer, progress.usage, error)
    if outcome == "completed" and agent.output.is_met:
        ended_turn.answer = output.json_in(answer)
        ended_turn.output = msgspec.json.decode(ended_turn.answer)
    return [*map(acknowledge, unacknowledged), ended_turn]


def _until_model_is_ready(agent: AgentState, now: float, deadline: Deadline) -> Wait | Choose | None:
    """What has to happen before a model can be asked."""
    route = agent.route
    if route.question:
        return Wait(deadline.time)
    if now < route.retry_at:
        return Wait(min(route.retry_at, deadline.time))
    return Choose() if route.needs_decision or agent.escalation else None


def _limit_reached(state: SessionState, agent: AgentState, arrivals: list[Message], policy: TurnPolicy) -> Stop | None:
    repeats, just_steered = agent.progress.repeats, _has_the_users(arrivals)
    if spent := budget.spent(state, agent, policy.limits, steered=just_steered or agent.inbox.owes_user):
        return Stop("failed", spent.reason, spent.error)
    if repeats >= FAIL_AT_REPEATS and not just_steered:
        return Stop("failed", "loop", f"The model made the same call with the same result {repeats} times.")
    return None


def _open_step(agent: AgentState, arrivals: list[Message], policy: TurnPolicy, moment: Moment) -> list[Event]:
    """Luff's own notes, then the messages, and then the step."""
    step = agent.progress.steps + 1
    # Data comes first, so that the model reads the user's reaction after its cause.
    in_order = sorted(arrivals, key=lambda message: message.origin == "user")
    return [
        *map(ev.InputAdded, notes.before_step(agent, arrivals, policy.phrases, moment.outputs)),
        *_deliver(agent, in_order, step, policy),
        ev.StepStarted(step, agent.route.upcoming, policy.window, agent.effort),
    ]


def _deliver(
    agent: AgentState, messages: list[Message], step: int, policy: TurnPolicy, opening: bool = False
) -> list[Event]:
    if not messages:
        return []
    events: list[Event] = []
    if agent.progress.beginning and _has_the_users(messages):  # They overtake a reply that was to be continued.
        events.append(ev.InputAdded(policy.phrases.begin_again))
    room = framing.room_for_each(messages, policy.window)
    for each in messages:
        saved_in = framing.file_for(each, room, policy)
        events.append(ev.MessageDelivered(each.id, each.text, each.when, each.origin, step, saved_in))
    events.append(ev.InputAdded(framing.frame(messages, agent.last_spoke, policy, opening=opening)))
    return events + checks.on_delivery(agent, messages, policy)


def _has_the_users(messages: list[Message]) -> bool:
    return any(message.is_the_users for message in messages)
