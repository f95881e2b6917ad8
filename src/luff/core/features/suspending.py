"""Which of an agent's commands stand still.

A pause suspends them all, and so does a `now` steer. A suspended command goes on only once the user has been heard:
the model has answered all that they have sent, they are not typing, and that answer is not about to stop it. A
subagent's command waits for the main agent's answer as well, which may be to stop the subagent.
"""

from luff.core import events as ev
from luff.core.state.agent import AgentState
from luff.core.state.session import SessionState


def wanted(state: SessionState, agent: AgentState, now: float) -> set[str]:
    """The commands that should be suspended."""
    summary, calls = state.summary, agent.calls
    if summary.brake.is_paused or (summary.busy and any(steer.when == "now" for steer in agent.inbox.steers)):
        return set(calls.commands)
    if summary.cancelling or now < summary.brake.typing_until or not _has_heard_user(state, agent):
        return set(calls.suspended)
    if agent.assignment and (agent.is_stopping or _is_being_stopped(agent.assignment.start.call, state.main)):
        return set(calls.suspended)
    return {call for call in calls.suspended if _is_being_stopped(call, agent)}


def changes(state: SessionState, agent: AgentState, now: float) -> list[ev.Event]:
    if not agent.calls.commands:
        return []
    should_be, are = wanted(state, agent, now), agent.calls.suspended
    return [
        (ev.ToolSuspended if id in should_be else ev.ToolContinued)(id, call.name, call.arguments)
        for id, call in agent.calls.commands.items()
        if (id in should_be) != (id in are)
    ]


def _has_heard_user(state: SessionState, agent: AgentState) -> bool:
    """After a failure the user has still to be heard. After a cancel nothing may be left standing still."""
    was_cancelled = state.summary.halted and state.summary.outcome == "cancelled" and not state.summary.turn
    return was_cancelled or not any(each.inbox.steers or each.inbox.owes_user for each in (agent, state.main))


def _is_being_stopped(job: str, agent: AgentState) -> bool:
    """If the reply first waits for the job, and would stop it only then, the job has to run."""
    calls = agent.calls
    if job in calls.held_stops or (job in calls.jobs and calls.jobs[job].cancelled):
        return True
    coming = [call for each in calls.current if not each.result for call in calls.carried_out_by(each.call)]
    actions = [call.arguments.get("action") for call in coming if calls.job_meant_by(call) == job]
    return next((action for action in actions if action != "read"), None) == "stop"
