"""What becomes of the calls of a reply.

Each call has a slot, and the step is over when every slot has a result. Calls start in order: reads and subagents
side by side, and a call that changes something alone. A steer gives results early. A running call moves to the
background, and a call that has not started is held, to be released by `run_held` into a slot of its own.
A denial holds the later changes of its reply in the same way, since they may count on the call that did not run.
"""

import math
from collections.abc import Mapping
from typing import Any

from msgspec import Struct, field

from luff.core import events as ev
from luff.core.conversation import Call, Image, storable
from luff.core.events import Event
from luff.core.features import checks, dialogue, subagents
from luff.core.policy import Allow, Ask, Delegate, HandledInCore, Refuse, TurnPolicy, Verdict
from luff.core.state.agent import AgentState
from luff.core.state.calls import CallState
from luff.core.state.messages import Message
from luff.core.summary import describe_call

RUN_HELD = "run_held"


class Output(Struct, frozen=True):
    """What running a call gave."""

    text: str
    is_error: bool = False
    changed: tuple[str, ...] = ()
    digests: Mapping[str, str] = field(default_factory=dict)
    images: tuple[Image, ...] = ()
    diff: str = ""
    replaced: Mapping[str, str] = field(default_factory=dict)
    unseen_from: Mapping[str, int] = field(default_factory=dict)


def plan(agent: AgentState, policy: TurnPolicy, now: float) -> tuple[list[Event], float]:
    """The events that move the step on or, if there are none, the time at which to look again."""
    steers = [message for message in agent.inbox.waiting.values() if message.interrupts]
    deadlines = [(call_state, _yields_at(call_state, agent, steers, policy.patience)) for call_state in _working(agent)]
    events = (
        conclude_releases(agent)
        or [_move_aside(call_state, policy) for call_state, deadline in deadlines if deadline <= now]
        or _start(agent, steers, policy)
    )
    return events, min((deadline for _, deadline in deadlines), default=math.inf)


def finish(agent: AgentState, call: str, output: Output, policy: TurnPolicy) -> list[Event]:
    """Record what a call gave: in its step if that still waits for it, and otherwise as a report in the inbox."""
    if job := agent.calls.jobs.get(call):
        report = policy.phrases.job_report.format(
            id=call, call=describe_call(job.call.name, job.call.arguments), output=storable(output.text)
        )
        return [_finished(job.call, output), ev.MessageAccepted(policy.new_id(), report, "batch", "job")]
    call_state = agent.calls.find(call)
    return [_finished(call_state.call, output)] if call_state and call_state.running else []


def skip_pending(agent: AgentState, policy: TurnPolicy) -> list[Event]:
    """Give up on the calls that have not started."""
    skipped = Output(policy.phrases.not_run, is_error=True)
    pending = [call_state for call_state in agent.calls.current if call_state.pending]
    return [
        event
        for call_state in pending
        for event in (*_withdraw_question(call_state), _finished(call_state.call, skipped))
    ]


def conclude_releases(agent: AgentState) -> list[Event]:
    """Give each `run_held` its result, once the calls that it released have theirs."""
    events: list[Event] = []
    for call_state in agent.calls.current:
        released = [other.result for other in agent.calls.current if other.parent == call_state.call.id]
        results = [result for result in released if result]
        if call_state.running and released and len(results) == len(released):
            text = "\n\n".join(f"{result.call} ({result.name}):\n{result.text}" for result in results)
            images = tuple(image for result in results for image in result.images)
            events.append(
                _finished(call_state.call, Output(text, any(each.is_error for each in results), images=images))
            )
    return events


def conclude_subagents(agent: AgentState, policy: TurnPolicy) -> list[Event]:
    """Report the first subagent that has ended."""
    for child in agent.children.values():
        if child.assignment and (ended := child.ending):
            output = Output(subagents.report(child, ended, policy.phrases), ended.outcome != "completed")
            return finish(agent, child.assignment.start.call, output, policy)
    return []


def warn_of_jobs(agent: AgentState, policy: TurnPolicy) -> list[Event]:
    """Tell an agent, once for each job, that the job will be stopped if the agent ends here."""
    is_the_end = agent.id is not None or (policy.leaves_when_done and not agent.inbox.waiting)
    unwarned = {id: job for id, job in agent.calls.jobs.items() if not (job.warned or job.cancelled)}
    if not (is_the_end and unwarned):
        return []
    listed = "; ".join(f"{id}, {describe_call(job.call.name, job.call.arguments)}" for id, job in unwarned.items())
    return [ev.InputAdded(policy.phrases.jobs_will_stop.format(jobs=listed), tuple(unwarned))]


def stopped_job(call: Call) -> Event:
    """What the user is told of a job that ends with its agent or its runner."""
    return ev.Notice(f"Stopped the background job {describe_call(call.name, call.arguments)}, which had not finished.")


def abandon_jobs(agent: AgentState, policy: TurnPolicy) -> list[Event]:
    interrupted = Output(policy.phrases.interrupted, is_error=True)
    return [
        event
        for job in agent.calls.jobs.values()
        for event in (_finished(job.call, interrupted), stopped_job(job.call))
    ]


def in_flight(agent: AgentState) -> dict[str, Call]:
    """The calls that some task is carrying out, in the foreground or as jobs."""
    groups = agent.calls.jobs.values(), _working(agent)
    return {each.call.id: each.call for group in groups for each in group if not each.agent}


def _working(agent: AgentState) -> list[CallState]:
    return [call_state for call_state in agent.calls.current if call_state.running and call_state.call.name != RUN_HELD]


def _yields_at(call_state: CallState, agent: AgentState, steers: list[Message], patience: float) -> float:
    if not steers:
        return math.inf
    if _only_waits(call_state.call) or any(steer.when == "now" for steer in steers):
        return -math.inf
    since = min(steer.since for steer in steers)
    if call_state.started is None or call_state.started <= since:
        return since + patience
    # Reads begun after the message share one patience, so that many of them cannot add up to a long wait.
    return min(other.started for other in agent.calls.current if other.started and other.started > since) + patience


def _only_waits(call: Call) -> bool:
    return call.name == "job" and call.arguments.get("action") == "wait"


def _move_aside(call_state: CallState, policy: TurnPolicy) -> Event:
    if _only_waits(call := call_state.call):
        return _finished(call, Output(policy.phrases.stopped_waiting))
    phrase = policy.phrases.subagent_moved_aside if call_state.agent else policy.phrases.moved_aside
    return ev.ToolBackgrounded(*_about(call), phrase.format(id=call.id, agent=call_state.agent), False, steered=True)


def _start(agent: AgentState, steers: list[Message], policy: TurnPolicy) -> list[Event]:
    pending = [call_state for call_state in agent.calls.current if call_state.pending]
    if pending and pending[0].answer and isinstance(verdict := _verdict(pending[0], policy), HandledInCore):
        return dialogue.conduct(pending[0], verdict.arguments, agent, policy)  # No steer undoes an answer.
    if any(steer.when == "now" for steer in steers):
        return _hold(pending, policy)
    working = _working(agent)
    if not all(call_state.read_only for call_state in working):
        return []
    events: list[Event] = []
    for index, call_state in enumerate(pending):
        call = call_state.call
        if call_state.question:
            return _hold(pending[index:], policy) if steers else events
        verdict = _verdict(call_state, policy)
        reads, hooked = (
            isinstance(verdict, Allow) and verdict.read_only,
            checks.awaits_hook(call_state, verdict, policy),
        )
        if reads and not hooked:
            events.append(_started(call, agent, read_only=True))
            continue
        if events or (working and not (reads or isinstance(verdict, Delegate))):
            break
        if steers:
            return _hold(pending[index:], policy)
        if not (reads or isinstance(verdict, Refuse)) and any(other.denied for other in agent.calls.current):
            return [_held(call, policy.phrases.held_after_denial, after_denial=True)]
        if hooked:
            return [] if call.id in agent.checks.running else [ev.CheckStarted(call.id, "beforeTool")]
        if isinstance(verdict, Delegate):
            return _delegate(call, verdict, agent, policy)
        if isinstance(verdict, HandledInCore):
            return dialogue.conduct(call_state, verdict.arguments, agent, policy)
        return _start_alone(call, verdict, agent, policy)
    return events


def _verdict(call_state: CallState, policy: TurnPolicy) -> Verdict:
    if call_state.call.malformed:
        return Refuse(call_state.call.malformed)
    approval = (
        call_state.asked if call_state.answer and call_state.asked and call_state.asked.kind == "approval" else None
    )
    if approval and call_state.answer and call_state.answer.answer == "deny":
        return Refuse(call_state.answer.reason or "The user said no.", denied=True, unasked=call_state.answer.unasked)
    verdict = checks.with_hook(policy.assess(call_state.call), call_state)
    if isinstance(verdict, Ask) and approval and storable(verdict.in_full) == approval.text:
        return verdict.then
    return verdict


def _start_alone(call: Call, verdict: Allow | Ask | Refuse, agent: AgentState, policy: TurnPolicy) -> list[Event]:
    if isinstance(verdict, Ask) and not policy.can_ask(agent):
        verdict = verdict.unasked()
    if isinstance(verdict, Refuse):
        reason = storable(verdict.reason)
        if verdict.denied:
            result = policy.phrases.denied.format(reason=reason)
            return [ev.ToolFinished(*_about(call), result, is_error=True, denial=reason, unasked=verdict.unasked)]
        return [_finished(call, Output(reason, is_error=True))]
    if isinstance(verdict, Ask):
        options = ("allow", "always", "deny") if verdict.grant else ("allow", "deny")
        question = ev.QuestionAsked(
            id=policy.new_id(),
            kind="approval",
            text=storable(verdict.in_full),
            options=options,
            default="deny",
            call=call.id,
            name=call.name,
            arguments=call.arguments,
            grant=verdict.grant,
            rules=verdict.rules,
            reason=storable(verdict.reason),
        )
        return [question]
    if call.name == RUN_HELD:
        return _release(call, agent, policy)
    events: list[Event] = [_started(call, agent)]
    if verdict.background:
        result = policy.phrases.in_background.format(id=call.id)
        events.append(ev.ToolBackgrounded(*_about(call), result, False, steered=False))
    return events


def _delegate(call: Call, wish: Delegate, agent: AgentState, policy: TurnPolicy) -> list[Event]:
    if len(agent.children) >= subagents.AT_ONCE:
        return []
    return [_started(call, agent), *subagents.start(agent, call.id, wish, policy.phrases)]


def _release(call: Call, agent: AgentState, policy: TurnPolicy) -> list[Event]:
    # A call that this very step released and held again is off limits: one step cannot have two slots for it.
    available = {
        id: held for id, held in agent.calls.held.items() if held.name != RUN_HELD and not agent.calls.find(id)
    }
    ids = list(dict.fromkeys(call.arguments["ids"]))
    if missing := [id for id in ids if id not in available]:
        text = policy.phrases.not_held.format(missing=", ".join(missing), held=", ".join(available) or "none")
        return [_finished(call, Output(text, is_error=True))]
    released = [ev.ToolReleased(*_about(available[id]), by=call.id) for id in ids]
    return [_started(call, agent), *released]


def _hold(slots: list[CallState], policy: TurnPolicy) -> list[Event]:
    events: list[Event] = []
    for call_state in slots:
        if call_state.question and call_state.question.kind != "approval":
            events += dialogue.overtaken(call_state, policy)
            continue
        events += [*_withdraw_question(call_state), _held(call_state.call, policy.phrases.held)]
    return events


def _held(call: Call, phrase: str, *, after_denial: bool = False) -> Event:
    # What a held `run_held` named is still held, so those are the ids to offer again.
    ids = call.arguments.get("ids") if call.name == RUN_HELD else [call.id]
    return ev.ToolHeld(*_about(call), phrase.format(ids=ids), is_error=False, after_denial=after_denial)


def _withdraw_question(call_state: CallState) -> list[Event]:
    return [ev.QuestionWithdrawn(call_state.question.id)] if call_state.question else []


def _finished(call: Call, output: Output) -> Event:
    return ev.ToolFinished(
        *_about(call),
        result=storable(output.text),
        is_error=output.is_error,
        changed=output.changed,
        images=output.images,
        digests=dict(output.digests),
        diff=output.diff,
        replaced=dict(output.replaced),
        unseen_from=dict(output.unseen_from),
    )


def _started(call: Call, agent: AgentState, *, read_only: bool = False) -> Event:
    return ev.ToolStarted(*_about(call), read_only, agent.route.model)


def _about(call: Call) -> tuple[str, str, dict[str, Any]]:
    return call.id, call.name, call.arguments
