"""The calls that are answered from the journal alone: the task list, questions, plans and the report on a goal.

They start as any change does, alone and only when no steer is waiting. A message from the user ends an open question,
since it is most likely the answer.
"""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from luff.core import events as ev
from luff.core import plan
from luff.core.conversation import Call
from luff.core.events import Event
from luff.core.goals import REPORT_GOAL
from luff.core.rules import Rules
from luff.core.subagents import DELEGATE
from luff.core.thread import Message, Slot, Thread

NO_ANSWER = "(no answer)"


def conduct(slot: Slot, arguments: dict[str, Any], thread: Thread, rules: Rules) -> list[Event]:
    """`arguments` are the call's, parsed."""
    return TOOLS[slot.call.name](slot, arguments, thread, rules)


def overtaken(slot: Slot, rules: Rules) -> list[Event]:
    """For a question of the agent's that is open when the user writes."""
    assert slot.question
    text = rules.phrases.plan_met_a_message if slot.question.kind == "plan" else rules.phrases.question_met_a_message
    return [ev.QuestionWithdrawn(slot.question.id), _result(slot.call, text)]


def _update_plan(slot: Slot, arguments: dict[str, Any], thread: Thread, rules: Rules) -> list[Event]:
    given = [plan.Item(item) if isinstance(item, str) else item for item in arguments["items"]]
    items, changes = plan.revised(thread.plan, given, thread.plan_ids)
    cause = _cited(thread, arguments["message"])
    if cause is None and arguments["change"]:  # The latest steer of this turn is the likeliest.
        cause = next(
            (each for each in reversed(thread.said_to_it) if each.in_turn and each.since >= thread.progress.started),
            None,
        )
    updated = ev.PlanUpdated(items, changes, cause.id if cause else None, arguments["change"] if cause else None)
    return [updated, _result(slot.call, plan.listed(items))]


def _ask_user(slot: Slot, arguments: dict[str, Any], thread: Thread, rules: Rules) -> list[Event]:
    if slot.answer and slot.answer.answer != NO_ANSWER:
        return [_result(slot.call, rules.phrases.answer.format(text=slot.answer.answer))]
    if slot.answer or not rules.can_ask(thread):
        return [_result(slot.call, rules.phrases.nobody_to_ask)]
    options = tuple(dict.fromkeys(option for option in arguments["options"] if option.strip()))
    return [ev.QuestionAsked(rules.new_id(), "agent", arguments["question"], options, NO_ANSWER, slot.call.id)]


def _present_plan(slot: Slot, arguments: dict[str, Any], thread: Thread, rules: Rules) -> list[Event]:
    phrases, text, answer = rules.phrases, arguments["plan"], slot.answer
    if thread.config.approval_mode != "plan":
        return [_result(slot.call, phrases.not_planning, is_error=not answer)]
    if answer and answer.answer == "approve":
        named = slot.asked.mode if slot.asked else None
        edited = answer.reason and answer.reason.strip() != text.strip()
        result = phrases.plan_edited.format(text=answer.reason) if edited else phrases.plan_approved
        return [*_approval(thread, answer.reason or text, None, named), _result(slot.call, result)]
    if answer and answer.answer == "revise":
        return [_result(slot.call, phrases.plan_sent_back.format(text=answer.reason or "(They gave no reason.)"))]
    presented = [] if answer else [ev.PlanPresented(text)]
    if answer or not rules.can_ask(thread):
        return [*presented, _result(slot.call, phrases.plan_awaits)]
    options, mode = ("approve", "revise", "later"), thread.config.after_plan
    return [*presented, ev.QuestionAsked(rules.new_id(), "plan", text, options, "later", slot.call.id, mode=mode)]


def _approve_plan(slot: Slot, arguments: dict[str, Any], thread: Thread, rules: Rules) -> list[Event]:
    shown, message = thread.proposal, _cited(thread, arguments["message"])
    if thread.config.approval_mode != "plan":
        return [_result(slot.call, rules.phrases.not_planning, is_error=True)]
    if not (shown and message and message.written > shown.seq):
        return [_result(slot.call, rules.phrases.no_go_ahead, is_error=True)]
    return [*_approval(thread, shown.text, message.id), _result(slot.call, rules.phrases.plan_approved)]


def _report_goal(slot: Slot, arguments: dict[str, Any], thread: Thread, rules: Rules) -> list[Event]:
    if not (thread.goal and thread.goal.text):
        return [_result(slot.call, rules.phrases.no_goal, is_error=True)]
    reply = rules.phrases.goal_met if arguments["status"] == "met" else rules.phrases.goal_blocked
    return [ev.GoalReported(arguments["status"], arguments["summary"]), _result(slot.call, reply)]


TOOLS: dict[str, Callable[[Slot, dict[str, Any], Thread, Rules], list[Event]]] = {
    "update_plan": _update_plan,
    "ask_user": _ask_user,
    "present_plan": _present_plan,
    "approve_plan": _approve_plan,
    REPORT_GOAL: _report_goal,
}

CONDUCTED = (*TOOLS, DELEGATE)


def _approval(thread: Thread, text: str, message: str | None, named: ev.ApprovalMode | None = None) -> list[Event]:
    """The mode that follows is no wider than the one that the question `named`."""
    mode = ev.strictest(thread.config.after_plan, named)
    return [ev.PlanApproved(text, message), ev.SessionConfigured(replace(thread.config, approval_mode=mode))]


def _cited(thread: Thread, citation: str) -> Message | None:
    """The user's latest message that has this id, or these words in it."""
    words = _plain(citation)
    return next(
        (it for it in reversed(thread.said_to_it) if words and (it.id == citation or words in _plain(it.text))), None
    )


def _plain(text: str) -> str:
    return " ".join(text.casefold().split()).strip("\"'“”. ")


def _result(call: Call, text: str, *, is_error: bool = False) -> Event:
    return ev.ToolFinished(call.id, call.name, call.arguments, text, is_error)
