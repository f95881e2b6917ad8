"""When a steer's effect is put on its receipt."""

from luff.core import events as ev
from luff.core.state.agent import AgentState
from luff.core.state.calls import JOB, RUN_HELD, CallState


def reports(agent: AgentState) -> list[ev.Event]:
    """Once the model has answered, and what it asked for that bears on the effect has been decided."""
    if not agent.effects.changed or agent.inbox.owes_user or agent.inbox.steers:
        return []
    if any(_bears_on_an_effect(each, agent) for each in agent.calls.pending):
        return []
    news = [each for each in agent.effects.changed.values() if each.effect != each.reported]
    return [ev.MessageAnswered(it.message.id, it.message.text, it.message.when, "user", it.effect) for it in news]


def _bears_on_an_effect(pending: CallState, agent: AgentState) -> bool:
    call = pending.call
    stops_a_job = call.name == JOB and call.arguments.get("action") == "stop"
    held = (agent.calls.held.get(id) for record in agent.effects.changed.values() for id in record.held)
    is_repeated = any(each and (each.name, each.arguments) == (call.name, call.arguments) for each in held)
    return stops_a_job or is_repeated or pending.parent is not None or call.name in (RUN_HELD, "update_plan")
