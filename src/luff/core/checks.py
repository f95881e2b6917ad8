"""When hooks and a goal's command run, and what comes of their answers.

A check runs beside the turn for as long as the journal says that it has started, so no steer ever waits for one.
"""

import msgspec
from msgspec.structs import replace

from luff.core import events as ev
from luff.core.conversation import storable
from luff.core.events import Event
from luff.core.inbox import MAX_MESSAGE_BYTES
from luff.core.rules import Allow, Ask, Delegate, Refuse, Rules, Verdict
from luff.core.summary import one_line
from luff.core.thread import Message, Slot, Thread

# How often in a row a model may stop short of its goal without making a call.
IDLE_ROUNDS = 10


def awaits_hook(slot: Slot, verdict: Verdict, rules: Rules) -> bool:
    could_run = isinstance(verdict, Allow | Ask | Delegate) and slot.call.name != "run_held"
    return could_run and slot.hook is None and rules.hooked("beforeTool", slot.call.name)


def with_hook(verdict: Verdict, slot: Slot) -> Verdict:
    """A hook can spare an ordinary question. It cannot lift a refusal, or one about a protected or secret file."""
    if slot.hook is None or not isinstance(verdict, Allow | Ask | Delegate):
        return verdict
    decision, reason = slot.hook.decision, one_line(slot.hook.reason, 2000)
    if decision == "deny":
        return Refuse(f"A hook stopped it. {slot.hook.reason}".strip(), denied=True)
    if decision == "ask":
        call, why = slot.call, f"A hook asks{f' ({reason})' if reason else ''}."
        shown = call.arguments.get("command") if call.name == "shell" else msgspec.json.encode(call.arguments).decode()
        ask = verdict if isinstance(verdict, Ask) else Ask(verdict, f"Run this call of {call.name}?\n{shown}", "")
        return replace(ask, reason=f"{why} {ask.reason}".rstrip(), remedy=why, grant=None, rules=())
    is_ordinary = isinstance(verdict, Ask) and verdict.grant and not verdict.reason
    return verdict.then if decision == "allow" and isinstance(verdict, Ask) and is_ordinary else verdict


def on_delivery(thread: Thread, messages: list[Message], rules: Rules) -> list[Event]:
    users = [message for message in messages if message.origin == "user" and not thread.agent]
    events: list[Event] = [ev.GoalSet(message.goal) for message in users if message.goal]
    return events + [
        ev.CheckStarted(each.id, "onMessage", each.text) for each in users if rules.hooked("onMessage", None)
    ]


def prompt_is_being_checked(thread: Thread, arrivals: list[Message]) -> bool:
    """A turn's first request waits for what hooks add to its prompt, unless the user has written again."""
    return bool(thread.checks) and thread.progress.steps == 0 and not any(each.interrupts for each in arrivals)


def at_stop(thread: Thread, rules: Rules) -> list[Event]:
    """The next stop check: an unmet goal, and then the Stop hooks, once a turn. In plan mode a goal waits."""
    goal = thread.goal
    if goal and not (goal.paused or goal.passed) and thread.config.approval_mode != "plan":
        if goal.text and not goal.reported:
            return [ev.MessageAccepted(rules.new_id(), rules.phrases.goal_open, "batch", "goal")]
        return [ev.CheckStarted("until", "until", goal.until)]
    is_due = not (thread.agent or thread.progress.stop_hooked) and rules.hooked("stop", None)
    return [ev.CheckStarted("stop", "stop")] if is_due else []


def dead_end(thread: Thread) -> tuple[str, str] | None:
    """The reason to give up on the goal, and what to say."""
    if thread.progress.blocked:
        return "blocked", f"The goal is blocked: {thread.progress.blocked}"
    if thread.goal and thread.progress.idle_rounds >= IDLE_ROUNDS:
        return "no_progress", f"The model has stopped short of the goal {IDLE_ROUNDS} times in a row, and made no call."
    return None


def finished(check: ev.CheckStarted, decision: ev.Decision | None, reason: str, rules: Rules) -> list[Event]:
    reason = storable(reason)[: MAX_MESSAGE_BYTES // 4]
    events: list[Event] = [ev.CheckFinished(check.id, check.kind, decision, reason)]
    if check.kind == "until" and decision == "continue":
        text = rules.phrases.until_failed.format(command=check.text, output=reason)
        events.append(ev.MessageAccepted(rules.new_id(), text, "batch", "goal"))
    elif (check.kind == "stop" and decision == "continue") or (check.kind == "onMessage" and reason):
        events.append(ev.MessageAccepted(rules.new_id(), reason or "The work is not finished.", "batch", "hook"))
    return events
