"""When hooks and a goal's command run, and what comes of their answers.

A check runs beside the turn for as long as the journal says that it has started, so no steer ever waits for one.
"""

import msgspec
from msgspec.structs import replace

from luff.core import events as ev
from luff.core.conversation import storable
from luff.core.events import Event
from luff.core.inbox import MAX_MESSAGE_BYTES
from luff.core.policy import Allow, Ask, Delegate, Refuse, TurnPolicy, Verdict
from luff.core.state.agent import AgentState
from luff.core.state.calls import CallState
from luff.core.state.messages import Message
from luff.core.summary import one_line

# How often in a row a model may stop short of its goal without making a call.
IDLE_ROUNDS = 10


def awaits_hook(call_state: CallState, verdict: Verdict, policy: TurnPolicy) -> bool:
    could_run = isinstance(verdict, Allow | Ask | Delegate) and call_state.call.name != "run_held"
    return could_run and call_state.hook is None and policy.hooked("beforeTool", call_state.call.name)


def with_hook(verdict: Verdict, call_state: CallState) -> Verdict:
    """A hook can spare an ordinary question. It cannot lift a refusal, or one about a protected or secret file."""
    if call_state.hook is None or not isinstance(verdict, Allow | Ask | Delegate):
        return verdict
    decision, reason = call_state.hook.decision, one_line(call_state.hook.reason, 2000)
    if decision == "deny":
        return Refuse(f"A hook stopped it. {call_state.hook.reason}".strip(), denied=True)
    if decision == "ask":
        call, why = call_state.call, f"A hook asks{f' ({reason})' if reason else ''}."
        shown = call.arguments.get("command") if call.name == "shell" else msgspec.json.encode(call.arguments).decode()
        ask = verdict if isinstance(verdict, Ask) else Ask(verdict, f"Run this call of {call.name}?\n{shown}", "")
        return replace(ask, reason=f"{why} {ask.reason}".rstrip(), remedy=why, grant=None, rules=())
    is_ordinary = isinstance(verdict, Ask) and verdict.grant and not verdict.reason
    return verdict.then if decision == "allow" and isinstance(verdict, Ask) and is_ordinary else verdict


def on_delivery(agent: AgentState, messages: list[Message], policy: TurnPolicy) -> list[Event]:
    users = [message for message in messages if message.origin == "user" and not agent.id]
    events: list[Event] = [ev.GoalSet(message.goal) for message in users if message.goal]
    return events + [
        ev.CheckStarted(each.id, "onMessage", each.text) for each in users if policy.hooked("onMessage", None)
    ]


def prompt_is_being_checked(agent: AgentState, arrivals: list[Message]) -> bool:
    """A turn's first request waits for what hooks add to its prompt, unless the user has written again."""
    return bool(agent.checks.running) and agent.progress.steps == 0 and not any(each.interrupts for each in arrivals)


def at_stop(agent: AgentState, policy: TurnPolicy) -> list[Event]:
    """The next stop check: an unmet goal, and then the Stop hooks, once a turn. In plan mode a goal waits."""
    goal = agent.goal.current
    if goal and not (goal.paused or goal.passed) and agent.config.approval_mode != "plan":
        if goal.text and not goal.reported:
            return [ev.MessageAccepted(policy.new_id(), policy.phrases.goal_open, "batch", "goal")]
        return [ev.CheckStarted("until", "until", goal.until)]
    is_due = not (agent.id or agent.checks.stop_hooks_ran) and policy.hooked("stop", None)
    return [ev.CheckStarted("stop", "stop")] if is_due else []


def dead_end(agent: AgentState) -> tuple[str, str] | None:
    """The reason to give up on the goal, and what to say."""
    if agent.goal.blocked:
        return "blocked", f"The goal is blocked: {agent.goal.blocked}"
    if agent.goal.current and agent.goal.idle_rounds >= IDLE_ROUNDS:
        return "no_progress", f"The model has stopped short of the goal {IDLE_ROUNDS} times in a row, and made no call."
    return None


def finished(check: ev.CheckStarted, decision: ev.Decision | None, reason: str, policy: TurnPolicy) -> list[Event]:
    reason = storable(reason)[: MAX_MESSAGE_BYTES // 4]
    events: list[Event] = [ev.CheckFinished(check.id, check.kind, decision, reason)]
    if check.kind == "until" and decision == "continue":
        text = policy.phrases.until_failed.format(command=check.text, output=reason)
        events.append(ev.MessageAccepted(policy.new_id(), text, "batch", "goal"))
    elif (check.kind == "stop" and decision == "continue") or (check.kind == "onMessage" and reason):
        events.append(ev.MessageAccepted(policy.new_id(), reason or "The work is not finished.", "batch", "hook"))
    return events
