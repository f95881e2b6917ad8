"""Whether an agent may go on. A turn's limits count all of its agents, and a subagent may have its own as well."""

import math
from collections.abc import Sequence

from msgspec import Struct

from luff.core import goals
from luff.core.conversation import Usage
from luff.core.policy import Limits
from luff.core.state.agent import AgentState
from luff.core.state.session import SessionState
from luff.core.summary import one_line

REASONS = ("max_steps", "max_time", "max_tokens", "max_cost", "no_progress")
LISTED_FILES = 10


class Attendance(Struct, frozen=True):
    """When the runner was there. A limit on time counts no other."""

    since: float
    stops: Sequence[tuple[float, float]] = ()  # the start and the length of each time that it was suspended

    def time_after(self, start: float, seconds: float) -> float:
        """When it will have worked that long on something that began at `start`."""
        start = max(start, self.since)
        return start + seconds + sum(length for began, length in self.stops if began >= start)


def of_session(state: SessionState, limits: Limits) -> Limits:
    return limits.within(state.summary.budget)


def deadline(state: SessionState, agent: AgentState, limits: Limits, attendance: Attendance) -> tuple[float, str]:
    """When time is up, and what to say then."""
    allowances = [("turn", state.main, of_session(state, limits).time), ("subagent", agent, agent.brief.max_time)]
    ends = [
        (attendance.time_after(each.progress.started, seconds), f"The {who} reached its time limit of {seconds:g} s.")
        for who, each, seconds in allowances
        if seconds
    ]
    return min(ends, default=(math.inf, ""))


def overspent(state: SessionState, agent: AgentState, limits: Limits, pending: Usage) -> tuple[str, str] | None:
    """The limit on tokens or cost that is reached, and what to say. `pending` is of a reply that is still coming."""
    brief, limits = agent.brief, of_session(state, limits)
    for who, usage, tokens, cost in (
        ("turn", state.main.progress.usage + pending, limits.tokens, limits.cost),
        ("subagent", agent.progress.usage + pending, brief.max_tokens, brief.max_cost),
    ):
        if tokens and _tokens(usage) >= tokens:
            return "max_tokens", f"The {who} reached its limit of {tokens:,} tokens."
        if cost and usage.cost is None and _tokens(usage):
            return "max_cost", f"The {who} has a limit of ${cost:g}, and used a model whose price is not known."
        if cost and (usage.cost or 0) >= cost:
            return "max_cost", f"The {who} reached its limit of ${cost:g}."
    return None


def spent(state: SessionState, agent: AgentState, limits: Limits, *, steered: bool) -> tuple[str, str] | None:
    """The reason to stop, and what to say. An agent that was `steered` gets one step past a limit of steps."""
    if reached := overspent(state, agent, limits, Usage()):
        return reached
    turn, own, brief, limits = state.main.progress, agent.progress, agent.brief, of_session(state, limits)
    most = min(limits.steps, turn.terms.max_steps or limits.steps)
    for who, taken, at_its_last, steps in (
        ("turn", turn.steps + turn.delegated_steps, own.steps + own.others_steps, most),
        ("subagent", own.steps, own.steps, brief.max_steps),
    ):
        if steps and taken >= steps and not (steered and at_its_last <= steps):
            return "max_steps", f"The {who} reached its limit of {steps:,} step{'s' * (steps != 1)}."
    return None


def account(agent: AgentState) -> str:
    """Where things stand. It asks no model, since there is no budget left for one."""
    progress, files = agent.progress, list(agent.progress.changed)
    cost = "" if progress.usage.cost is None else f", cost: ${progress.usage.cost:.4f}"
    lines = [f"Steps: {progress.steps + progress.delegated_steps:,}, tokens: {_tokens(progress.usage):,}{cost}."]
    more = f" and {len(files) - LISTED_FILES:,} more" * (len(files) > LISTED_FILES)
    lines.append(f"Changed by the file tools: {', '.join(files[:LISTED_FILES]) or 'nothing'}{more}.")
    if left := [item for item in agent.plans.tasks if item.status in ("pending", "in_progress")]:
        lines.append(f"Tasks left: {len(left)} of {len(agent.plans.tasks)}, from “{one_line(left[0].text)}” on.")
    if agent.goal.current:
        lines.append(f"Not yet reached: {one_line(goals.described(agent.goal.current), 200)}.")
    return "\n".join(lines)


def _tokens(usage: Usage) -> int:
    return usage.input_tokens + usage.output_tokens
