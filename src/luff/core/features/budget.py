"""Whether an agent may go on. A turn's limits count all of its agents, and a subagent may have its own as well."""

import math

from msgspec import Struct

from luff.core import goals
from luff.core.conversation import Usage
from luff.core.policy import Attendance, Limits
from luff.core.state.agent import AgentState
from luff.core.state.session import SessionState
from luff.core.text import counted, one_line, some_of

REASONS = ("max_steps", "max_time", "max_tokens", "max_cost", "no_progress")
LISTED_FILES = 10


class Deadline(Struct, frozen=True):
    time: float = math.inf
    error: str = ""  # what to say when it has passed


class Failure(Struct, frozen=True):
    """Why a turn cannot go on, as `turn.ended` says it."""

    reason: str
    error: str


def of_session(state: SessionState, limits: Limits) -> Limits:
    return limits.within(state.summary.budget)


def deadline(state: SessionState, agent: AgentState, limits: Limits, attendance: Attendance) -> Deadline:
    """The earlier of the turn's and the subagent's own. A pause does not count."""
    earliest, brake = Deadline(), state.summary.brake
    if brake.is_paused or not (limits.time or state.summary.budget.time or agent.brief.max_time):
        return earliest
    attendance = Attendance(attendance.since, [*attendance.stops, *brake.pauses])
    for who, started, seconds in (
        ("turn", state.main.progress.started, of_session(state, limits).time),
        ("subagent", agent.progress.started, agent.brief.max_time),
    ):
        if seconds and (time := attendance.time_after(started, seconds)) < earliest.time:
            earliest = Deadline(time, f"The {who} reached its time limit of {seconds:g} s.")
    return earliest


def overspent(state: SessionState, agent: AgentState, limits: Limits, pending: Usage) -> Failure | None:
    """The limit on tokens or cost that is reached. `pending` is of a reply that is still coming."""
    brief, limits = agent.brief, of_session(state, limits)
    for who, usage, tokens, cost in (
        ("turn", state.main.progress.usage + pending, limits.tokens, limits.cost),
        ("subagent", agent.progress.usage + pending, brief.max_tokens, brief.max_cost),
    ):
        if tokens and _tokens(usage) >= tokens:
            return Failure("max_tokens", f"The {who} reached its limit of {tokens:,} tokens.")
        if cost and usage.cost is None and _tokens(usage):
            return Failure(
                "max_cost", f"The {who} has a limit of ${cost:g}, and used a model whose price is not known."
            )
        if cost and (usage.cost or 0) >= cost:
            return Failure("max_cost", f"The {who} reached its limit of ${cost:g}.")
    return None


def spent(state: SessionState, agent: AgentState, limits: Limits, *, steered: bool) -> Failure | None:
    """The limit that is reached. An agent that was `steered` gets one step past a limit of steps."""
    if reached := overspent(state, agent, limits, Usage()):
        return reached
    turn, own, brief, limits = state.main.progress, agent.progress, agent.brief, of_session(state, limits)
    most = min(limits.steps, turn.terms.max_steps or limits.steps)
    for who, taken, taken_at_own_last_step, limit in (
        ("turn", turn.steps + turn.delegated_steps, own.steps + own.others_steps, most),
        ("subagent", own.steps, own.steps, brief.max_steps),
    ):
        gets_extra_step = steered and limit and taken_at_own_last_step <= limit
        if limit and taken >= limit and not gets_extra_step:
            return Failure("max_steps", f"The {who} reached its limit of {counted(limit, 'step')}.")
    return None


def account(agent: AgentState) -> str:
    """Where things stand. It asks no model, since there is no budget left for one."""
    progress, files = agent.progress, list(agent.progress.changed)
    cost = "" if progress.usage.cost is None else f", cost: ${progress.usage.cost:.4f}"
    lines = [f"Steps: {progress.steps + progress.delegated_steps:,}, tokens: {_tokens(progress.usage):,}{cost}."]
    lines.append(f"Changed: {some_of(files, LISTED_FILES)}." if files else "No file is known to have changed.")
    if left := [item for item in agent.plans.tasks if item.status in ("pending", "in_progress")]:
        lines.append(f"Tasks left: {len(left)} of {len(agent.plans.tasks)}, from “{one_line(left[0].text)}” on.")
    if agent.goal.current:
        lines.append(f"Not yet reached: {one_line(goals.described(agent.goal.current), 200)}.")
    return "\n".join(lines)


def _tokens(usage: Usage) -> int:
    return usage.input_tokens + usage.output_tokens
