"""Which of an agent's commands stand still.

A pause suspends them all, and so does a `now` steer. A suspended command goes on only once the user has been heard:
the model has answered all that they have sent, they are not typing, and that answer is not about to stop it.
"""

from luff.core import events as ev
from luff.core.state.agent import AgentState
from luff.core.state.session import SessionState


def wanted(state: SessionState, agent: AgentState, now: float) -> set[str]:
    """The commands that should be suspended."""
    summary, calls, steers = state.summary, agent.calls, agent.inbox.steers
    if summary.brake.is_paused or (summary.turn and any(steer.when == "now" for steer in steers)):
        return set(calls.commands)
    if summary.turn and (summary.cancelling or steers or agent.inbox.owes_user or now < summary.brake.typing_until):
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


def _is_being_stopped(command: str, agent: AgentState) -> bool:
    """If the reply first waits for the job, and would stop it only then, the job has to run."""
    calls = agent.calls
    if command in calls.jobs and calls.jobs[command].cancelled:
        return True
    about_it = [each.call for each in calls.current if not each.result and calls.job_meant_by(each.call) == command]
    actions = [call.arguments.get("action") for call in about_it if call.arguments.get("action") != "read"]
    return actions[:1] == ["stop"]
