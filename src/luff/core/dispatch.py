"""Which calls of a reply start next.

Calls start in the order in which the model wrote them. Reads and subagents run side by side, and a call that changes
something runs alone. A denial holds the later changes of its reply, since they may count on the call that did not
run. `steering.py` says what a steer does to all this.
"""

import math
from collections.abc import Mapping

from msgspec.structs import replace

from luff.core import calls, steering
from luff.core import events as ev
from luff.core.calls import Output
from luff.core.conversation import Call, storable
from luff.core.events import Event
from luff.core.features import checks, dialogue, subagents
from luff.core.moves import Assess, Record, Wait
from luff.core.policy import Moment, TurnPolicy
from luff.core.state.agent import AgentState
from luff.core.state.calls import RUN_HELD, CallState
from luff.core.state.session import SessionState
from luff.core.verdicts import Allow, Ask, Delegate, HandledInCore, Refuse, Verdict


def advance(state: SessionState, agent: AgentState, policy: TurnPolicy, moment: Moment) -> Record | Wait | Assess:
    """The next move of a step in which some call has no result yet."""
    if concluded := calls.conclude_releases(agent):
        return Record(concluded)
    deadlines = [(each, steering.moves_aside_at(each, agent, policy.patience)) for each in calls.working(agent)]
    if overdue := [each for each, deadline in deadlines if deadline <= moment.now]:
        return Record([steering.move_aside(each, agent, policy) for each in overdue])
    started = _start_next(agent, policy, moment.verdicts)
    if isinstance(started, Assess):
        return started
    if steering.delays_changes(state, moment.now) and any(map(_starts_a_change, started)):
        started = []
    return Record(started) if started else Wait(min((deadline for _, deadline in deadlines), default=math.inf))


def _start_next(agent: AgentState, policy: TurnPolicy, verdicts: Mapping[str, Verdict]) -> list[Event] | Assess:
    """Start all the reads at the head of the line or, if there are none, see to the first call."""
    pending = agent.calls.pending
    if not pending:
        return []
    first = pending[0]
    if first.question:
        return _while_asking(first, agent, policy, verdicts)
    if steering.holds_reads(agent) and not first.has_answer_for_model:
        return steering.hold(agent, policy)
    if not all(each.read_only for each in calls.working(agent)):
        return []

    reads: list[Event] = []
    for place, each in enumerate(pending):
        if each.call.id not in verdicts:  # Twice as many each time, so that a long run of reads takes linear time.
            return Assess([later.call for later in pending[place : 2 * place + 1]])
        verdict = _final_verdict(each, verdicts[each.call.id])
        if not (isinstance(verdict, Allow) and verdict.read_only) or checks.awaits_hook(each, verdict, policy):
            break
        reads.append(_started(each.call, agent, verdict))
    return reads or _see_to_first(first, verdict, agent, policy)


def _while_asking(
    first: CallState, agent: AgentState, policy: TurnPolicy, verdicts: Mapping[str, Verdict]
) -> list[Event] | Assess:
    """A question stays open until it is answered, or the user steers, or they forbid the call."""
    if steering.holds_changes(agent):
        return steering.hold(agent, policy)
    if not first.question or first.question.seq > agent.standing.last_forbidden:
        return []
    if first.call.id not in verdicts:
        return Assess([first.call])
    verdict = verdicts[first.call.id]
    if isinstance(verdict, Refuse) and verdict.denied:
        return [*calls.withdraw_question(first), _refusal(first.call, verdict, policy)]
    return []


def _see_to_first(first: CallState, verdict: Verdict, agent: AgentState, policy: TurnPolicy) -> list[Event]:
    """The first pending call is more than a plain read. This is all that can stand in its way, in order."""
    call = first.call
    if isinstance(verdict, HandledInCore) and first.has_answer_for_model:  # No steer takes an answer back.
        return dialogue.respond(first, verdict.arguments, agent, policy)
    is_read = isinstance(verdict, Allow) and verdict.read_only
    runs_alone = not (is_read or isinstance(verdict, Delegate))
    if runs_alone and calls.working(agent):
        return []
    if steering.holds_changes(agent):
        return steering.hold(agent, policy)
    follows_denial = any(each.denied for each in agent.calls.current)
    if follows_denial and not (is_read or isinstance(verdict, Refuse)):
        return [calls.held(call, policy.phrases.held_after_denial, after_denial=True)]
    if checks.awaits_hook(first, verdict, policy):
        return [] if call.id in agent.checks.running else [ev.CheckStarted(call.id, "beforeTool")]
    return _act_on(verdict, first, agent, policy)


def _act_on(verdict: Verdict, first: CallState, agent: AgentState, policy: TurnPolicy) -> list[Event]:
    call = first.call
    match verdict:
        case Allow() if call.name == RUN_HELD:
            return _release(call, agent, policy)
        case Allow(background=True):
            phrase = policy.phrases.in_terminal if call.arguments.get("interactive") else policy.phrases.in_background
            result = phrase.format(id=call.id)
            job = ev.ToolBackgrounded(call.id, call.name, call.arguments, result, is_error=False, steered=False)
            return [_started(call, agent, verdict), job]
        case Allow():
            return [_started(call, agent, verdict)]
        case Ask() if policy.can_ask(agent):
            return [_question(call, verdict, policy.ids.of("question", call.id, agent.seq))]
        case Ask():
            return [_refusal(call, verdict.unasked(), policy)]
        case Refuse():
            return [_refusal(call, verdict, policy)]
        case HandledInCore():
            return dialogue.respond(first, verdict.arguments, agent, policy)
        case Delegate() if len(agent.children) >= subagents.AT_ONCE:
            return []
        case Delegate():
            started = _started(call, agent, Allow(read_only=False, subject=verdict.title))
            return [started, *subagents.start(agent, call.id, verdict, policy.phrases)]


def _final_verdict(pending: CallState, assessed: Verdict) -> Verdict:
    """What permissions say of a call, together with what its hooks and the user have said."""
    if pending.call.malformed:
        return Refuse(pending.call.malformed)
    asked, answer = pending.asked, pending.answer
    verdict = checks.with_hook(assessed, pending)
    if not (asked and answer and asked.kind == "approval"):
        return verdict
    if answer.answer == "deny":
        return Refuse(answer.reason or "The user said no.", denied=True, unasked=answer.unasked)
    # The user approved what they were shown. If the file has changed since, so has the diff, and they are asked again.
    if isinstance(verdict, Ask) and storable(verdict.in_full) == asked.text:
        return verdict.then
    return verdict


def _question(call: Call, ask: Ask, id: str) -> Event:
    return ev.QuestionAsked(
        id=id,
        kind="approval",
        text=storable(ask.in_full),
        options=("allow", "always", "deny") if ask.grant else ("allow", "deny"),
        default="deny",
        call=call.id,
        name=call.name,
        arguments=call.arguments,
        grant=ask.grant,
        rules=ask.rules,
        reason=storable(ask.reason),
        preview=ask.preview and replace(ask.preview, text=storable(ask.preview.text)),
    )


def _refusal(call: Call, refuse: Refuse, policy: TurnPolicy) -> Event:
    reason = storable(refuse.reason)
    if not refuse.denied:
        return calls.finished(call, Output(reason, is_error=True))
    result = policy.phrases.denied.format(reason=reason)
    return ev.ToolFinished(
        call.id, call.name, call.arguments, result, is_error=True, denial=reason, unasked=refuse.unasked
    )


def _release(call: Call, agent: AgentState, policy: TurnPolicy) -> list[Event]:
    """`run_held` puts the calls that it names back in line, right after itself."""
    # A call that this very step released and held again is off limits: one step cannot have it twice.
    available = {
        id: held for id, held in agent.calls.held.items() if held.name != RUN_HELD and not agent.calls.find(id)
    }
    ids = list(dict.fromkeys(call.arguments["ids"]))
    if missing := [id for id in ids if id not in available]:
        text = policy.phrases.not_held.format(missing=", ".join(missing), held=", ".join(available) or "none")
        return [calls.finished(call, Output(text, is_error=True))]
    released = [ev.ToolReleased(id, available[id].name, available[id].arguments, by=call.id) for id in ids]
    return [_started(call, agent, Allow(read_only=False)), *released]


def _started(call: Call, agent: AgentState, allow: Allow) -> Event:
    return ev.ToolStarted(
        call=call.id,
        name=call.name,
        arguments=call.arguments,
        read_only=allow.read_only,
        model=agent.route.model,
        subject=storable(allow.subject),
        is_command=allow.is_command,
        watched=allow.watched if allow.watched or allow.is_command else None,
    )


def _starts_a_change(event: Event) -> bool:
    return isinstance(event, ev.ToolStarted) and not event.read_only
