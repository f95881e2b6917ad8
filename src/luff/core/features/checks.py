"""When hooks and a goal's command run, and what comes of their answers.

A check runs beside the turn for as long as the journal says that it has started, so no steer ever waits for one.
"""

import msgspec
from msgspec.structs import replace

from luff.core import events as ev
from luff.core.conversation import Call, storable
from luff.core.events import Event
from luff.core.features import output
from luff.core.features.budget import Failure
from luff.core.inbox import MAX_MESSAGE_BYTES
from luff.core.policy import TurnPolicy
from luff.core.state.agent import AgentState
from luff.core.state.calls import RUN_HELD, CallState
from luff.core.state.messages import Message
from luff.core.text import one_line
from luff.core.verdicts import Allow, Ask, Delegate, Refuse, Verdict

# How often in a row a model may stop short of its goal without making a call.
IDLE_ROUNDS = 10


def awaits_hook(call_state: CallState, verdict: Verdict, policy: TurnPolicy) -> bool:
    could_run = isinstance(verdict, Allow | Ask | Delegate) and call_state.call.name != RUN_HELD
    return could_run and call_state.hook is None and call_state.call.name in policy.hooks.before_tools


def with_hook(verdict: Verdict, call_state: CallState) -> Verdict:
    """A hook can spare an ordinary question. It cannot lift a refusal, or one about a protected or secret file."""
    if call_state.hook is None or not isinstance(verdict, Allow | Ask | Delegate):
        return verdict
    hook = call_state.hook
    if hook.decision == "deny":
        return Refuse(f"A hook stopped it. {hook.reason}".strip(), denied=True)
    if hook.decision == "ask":
        reason = one_line(hook.reason, 2000)
        why = f"A hook asks ({reason})." if reason else "A hook asks."
        ask = verdict if isinstance(verdict, Ask) else _question_about(call_state.call, verdict)
        return replace(ask, reason=f"{why} {ask.reason}".rstrip(), remedy=why, grant=None, rules=())
    if hook.decision == "allow" and isinstance(verdict, Ask) and verdict.grant and not verdict.reason:
        return verdict.then
    return verdict


def _question_about(call: Call, verdict: Allow | Delegate) -> Ask:
    own = verdict.preview if isinstance(verdict, Allow) else None
    preview = own or ev.Preview("text", msgspec.json.encode(call.arguments).decode())
    return Ask(verdict, f"Run this call of {call.name}?", remedy="", preview=preview)


def on_delivery(agent: AgentState, messages: list[Message], policy: TurnPolicy) -> list[Event]:
    """Only what the user sends to the main agent sets a goal, or is shown to a hook."""
    if agent.id:
        return []
    users = [message for message in messages if message.origin == "user"]
    events: list[Event] = [ev.GoalSet(message.goal) for message in users if message.goal]
    schemas = (message.terms.output_schema for message in users if message.terms)
    events += [ev.InputAdded(output.instruction(schema, policy.phrases)) for schema in schemas if schema is not None]
    if policy.hooks.on_message:
        events += [ev.CheckStarted(message.id, "onMessage", message.text) for message in users]
    return events


def prompt_is_being_checked(agent: AgentState, arrivals: list[Message]) -> bool:
    """A turn's first request waits for what hooks add to its prompt, unless the user has written again."""
    return bool(agent.checks.running) and agent.progress.steps == 0 and not any(each.interrupts for each in arrivals)


def at_stop(agent: AgentState, policy: TurnPolicy) -> list[Event]:
    """The next stop check: an unmet goal; the Stop hooks, once a turn; the answer's form. In plan mode a goal waits."""
    goal = agent.goal.current
    if goal and not (goal.paused or goal.passed) and agent.config.approval_mode != "plan":
        if goal.text and not goal.reported:
            return [ev.MessageAccepted(policy.ids.of("goal", agent.seq), policy.phrases.goal_open, "batch", "goal")]
        return [ev.CheckStarted("until", "until", goal.until)]
    is_due = not (agent.id or agent.checks.stop_hooks_ran) and policy.hooks.at_stop
    return [ev.CheckStarted("stop", "stop")] if is_due else output.check(agent)


def dead_end(agent: AgentState) -> Failure | None:
    """Why the goal, or an answer that fits its schema, is given up."""
    if agent.goal.blocked:
        return Failure("blocked", f"The goal is blocked: {agent.goal.blocked}")
    if agent.goal.current and agent.goal.idle_rounds >= IDLE_ROUNDS:
        error = f"The model has stopped short of the goal {IDLE_ROUNDS} times in a row, and made no call."
        return Failure("no_progress", error)
    return output.failure(agent)


def finished(check: ev.CheckStarted, decision: ev.Decision | None, reason: str, policy: TurnPolicy) -> list[Event]:
    reason = storable(reason)[: MAX_MESSAGE_BYTES // 4]
    id = policy.ids.of("check", check.seq)
    events: list[Event] = [ev.CheckFinished(check.id, check.kind, decision, reason)]
    if check.kind == "until" and decision == "continue":
        text = policy.phrases.until_failed.format(command=check.text, output=reason)
        events.append(ev.MessageAccepted(id, text, "batch", "goal"))
    elif (check.kind == "stop" and decision == "continue") or (check.kind == "onMessage" and reason):
        events.append(ev.MessageAccepted(id, reason or "The work is not finished.", "batch", "hook"))
    return events
