"""The calls that are answered from the journal alone: the task list, questions, plans and the report on a goal.

They start as any change does, alone and only when no steer is waiting. A message from the user ends an open question,
since it is most likely the answer. One that was begun before the question appeared ends it too, and answers nothing.
"""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from luff.core import events as ev
from luff.core import plan
from luff.core.conversation import Call
from luff.core.events import Event
from luff.core.goals import REPORT_GOAL
from luff.core.policy import TurnPolicy
from luff.core.state.agent import AgentState
from luff.core.state.calls import CallState
from luff.core.state.messages import Message

NO_ANSWER = "(no answer)"


def respond(call_state: CallState, arguments: dict[str, Any], agent: AgentState, policy: TurnPolicy) -> list[Event]:
    """`arguments` are the call's, parsed."""
    return _RESPONSES[call_state.call.name](call_state, arguments, agent, policy)


def overtaken(call_state: CallState, agent: AgentState, policy: TurnPolicy) -> list[Event]:
    """For a question of the agent's that is open when the user writes."""
    question, phrases = call_state.question, policy.phrases
    assert question
    if not any(steer.follows(question.seq) for steer in agent.inbox.steers):
        text = phrases.met_an_older_message
    else:
        text = phrases.plan_met_a_message if question.kind == "plan" else phrases.question_met_a_message
    return [ev.QuestionWithdrawn(question.id), _result(call_state.call, text)]


def _update_plan(
    call_state: CallState, arguments: dict[str, Any], agent: AgentState, policy: TurnPolicy
) -> list[Event]:
    given = [plan.Item(item) if isinstance(item, str) else item for item in arguments["items"]]
    items, changes = plan.revised(agent.plans.tasks, given, agent.plans.ids_given)
    cause = _cited(agent, arguments["message"])
    if cause is None and arguments["change"]:  # The latest steer of this turn is the likeliest.
        steers = [each for each in agent.inbox.said_to_it if each.in_turn and each.since >= agent.progress.started]
        cause = steers[-1] if steers else None
    updated = ev.PlanUpdated(items, changes, cause.id if cause else None, arguments["change"] if cause else None)
    return [updated, _result(call_state.call, plan.listed(items))]


def _ask_user(call_state: CallState, arguments: dict[str, Any], agent: AgentState, policy: TurnPolicy) -> list[Event]:
    if call_state.answer and call_state.answer.answer != NO_ANSWER:
        return [_result(call_state.call, policy.phrases.answer.format(text=call_state.answer.answer))]
    if call_state.answer or not policy.can_ask(agent):
        return [_result(call_state.call, policy.phrases.nobody_to_ask)]
    options = tuple(dict.fromkeys(option for option in arguments["options"] if option.strip()))
    call = call_state.call.id
    id = policy.ids.of("question", call, agent.seq)
    return [ev.QuestionAsked(id, "agent", arguments["question"], options, default=NO_ANSWER, call=call)]


def _present_plan(
    call_state: CallState, arguments: dict[str, Any], agent: AgentState, policy: TurnPolicy
) -> list[Event]:
    phrases, text, answer = policy.phrases, arguments["plan"], call_state.answer
    if agent.config.approval_mode != "plan":
        return [_result(call_state.call, phrases.not_planning, is_error=not answer)]
    if answer and answer.answer == "approve":
        named = call_state.asked.mode if call_state.asked else None
        edited = answer.reason and answer.reason.strip() != text.strip()
        result = phrases.plan_edited.format(text=answer.reason) if edited else phrases.plan_approved
        return [*_approval(agent, answer.reason or text, None, named), _result(call_state.call, result)]
    if answer and answer.answer == "revise":
        return [_result(call_state.call, phrases.plan_sent_back.format(text=answer.reason or "(They gave no reason.)"))]
    presented = [] if answer else [ev.PlanPresented(text)]
    if answer or not policy.can_ask(agent):
        return [*presented, _result(call_state.call, phrases.plan_awaits)]
    question = ev.QuestionAsked(
        id=policy.ids.of("question", call_state.call.id, agent.seq),
        kind="plan",
        text=text,
        options=("approve", "revise", "later"),
        default="later",
        call=call_state.call.id,
        mode=agent.config.after_plan,
    )
    return [*presented, question]


def _approve_plan(
    call_state: CallState, arguments: dict[str, Any], agent: AgentState, policy: TurnPolicy
) -> list[Event]:
    shown, message = agent.plans.proposal, _cited(agent, arguments["message"])
    if agent.config.approval_mode != "plan":
        return [_result(call_state.call, policy.phrases.not_planning, is_error=True)]
    if not (shown and message and message.follows(shown.seq)):
        return [_result(call_state.call, policy.phrases.no_go_ahead, is_error=True)]
    return [*_approval(agent, shown.text, message.id), _result(call_state.call, policy.phrases.plan_approved)]


def _report_goal(
    call_state: CallState, arguments: dict[str, Any], agent: AgentState, policy: TurnPolicy
) -> list[Event]:
    if not (agent.goal.current and agent.goal.current.text):
        return [_result(call_state.call, policy.phrases.no_goal, is_error=True)]
    reply = policy.phrases.goal_met if arguments["status"] == "met" else policy.phrases.goal_blocked
    return [ev.GoalReported(arguments["status"], arguments["summary"]), _result(call_state.call, reply)]


_RESPONSES: dict[str, Callable[[CallState, dict[str, Any], AgentState, TurnPolicy], list[Event]]] = {
    "update_plan": _update_plan,
    "ask_user": _ask_user,
    "present_plan": _present_plan,
    "approve_plan": _approve_plan,
    REPORT_GOAL: _report_goal,
}


def _approval(agent: AgentState, text: str, message: str | None, named: ev.ApprovalMode | None = None) -> list[Event]:
    """The mode that follows is no wider than the one that the question `named`."""
    mode = ev.strictest(agent.config.after_plan, named)
    return [ev.PlanApproved(text, message), ev.SessionConfigured(replace(agent.config, approval_mode=mode))]


def _cited(agent: AgentState, citation: str) -> Message | None:
    """The user's latest message that has this id, or these words in it."""
    words = _plain(citation)
    return next(
        (it for it in reversed(agent.inbox.said_to_it) if words and (it.id == citation or words in _plain(it.text))),
        None,
    )


def _plain(text: str) -> str:
    return " ".join(text.casefold().split()).strip("\"'“”. ")


def _result(call: Call, text: str, *, is_error: bool = False) -> Event:
    return ev.ToolFinished(call.id, call.name, call.arguments, text, is_error)
