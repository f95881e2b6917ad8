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

from luff.core import checks, dialogue, subagents
from luff.core import events as ev
from luff.core.conversation import Call, Image, storable
from luff.core.events import Event
from luff.core.rules import Allow, Ask, Conduct, Delegate, Refuse, Rules, Verdict
from luff.core.summary import describe_call
from luff.core.thread import Message, Slot, Thread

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


def plan(thread: Thread, rules: Rules, now: float) -> tuple[list[Event], float]:
    """The events that move the step on or, if there are none, the time at which to look again."""
    steers = [message for message in thread.waiting.values() if message.interrupts]
    deadlines = [(slot, _yields_at(slot, thread, steers, rules.patience)) for slot in _working(thread)]
    events = (
        conclude_releases(thread)
        or [_move_aside(slot, rules) for slot, deadline in deadlines if deadline <= now]
        or _start(thread, steers, rules)
    )
    return events, min((deadline for _, deadline in deadlines), default=math.inf)


def finish(thread: Thread, call: str, output: Output, rules: Rules) -> list[Event]:
    """Record what a call gave: in its step if that still waits for it, and otherwise as a report in the inbox."""
    if job := thread.jobs.get(call):
        report = rules.phrases.job_report.format(
            id=call, call=describe_call(job.call.name, job.call.arguments), output=storable(output.text)
        )
        return [_finished(job.call, output), ev.MessageAccepted(rules.new_id(), report, "batch", "job")]
    slot = thread.slot(call)
    return [_finished(slot.call, output)] if slot and slot.running else []


def skip_pending(thread: Thread, rules: Rules) -> list[Event]:
    """Give up on the calls that have not started."""
    skipped = Output(rules.phrases.not_run, is_error=True)
    pending = [slot for slot in thread.slots if slot.pending]
    return [event for slot in pending for event in (*_withdraw_question(slot), _finished(slot.call, skipped))]


def conclude_releases(thread: Thread) -> list[Event]:
    """Give each `run_held` its result, once the calls that it released have theirs."""
    events: list[Event] = []
    for slot in thread.slots:
        released = [other.result for other in thread.slots if other.parent == slot.call.id]
        results = [result for result in released if result]
        if slot.running and released and len(results) == len(released):
            text = "\n\n".join(f"{result.call} ({result.name}):\n{result.text}" for result in results)
            images = tuple(image for result in results for image in result.images)
            events.append(_finished(slot.call, Output(text, any(each.is_error for each in results), images=images)))
    return events


def conclude_subagents(thread: Thread, rules: Rules) -> list[Event]:
    """Report the first subagent that has ended."""
    for child in thread.children.values():
        if child.start and (ended := child.ending):
            output = Output(subagents.report(child, ended, rules.phrases), ended.outcome != "completed")
            return finish(thread, child.start.call, output, rules)
    return []


def warn_of_jobs(thread: Thread, rules: Rules) -> list[Event]:
    """Tell an agent, once for each job, that the job will be stopped if the agent ends here."""
    is_the_end = thread.agent is not None or (rules.leaves_when_done and not thread.waiting)
    unwarned = {id: job for id, job in thread.jobs.items() if not (job.warned or job.cancelled)}
    if not (is_the_end and unwarned):
        return []
    listed = "; ".join(f"{id}, {describe_call(job.call.name, job.call.arguments)}" for id, job in unwarned.items())
    return [ev.InputAdded(rules.phrases.jobs_will_stop.format(jobs=listed), tuple(unwarned))]


def stopped_job(call: Call) -> Event:
    """What the user is told of a job that ends with its agent or its runner."""
    return ev.Notice(f"Stopped the background job {describe_call(call.name, call.arguments)}, which had not finished.")


def abandon_jobs(thread: Thread, rules: Rules) -> list[Event]:
    interrupted = Output(rules.phrases.interrupted, is_error=True)
    return [
        event for job in thread.jobs.values() for event in (_finished(job.call, interrupted), stopped_job(job.call))
    ]


def in_flight(thread: Thread) -> dict[str, Call]:
    """The calls that some task is carrying out, in the foreground or as jobs."""
    groups = thread.jobs.values(), _working(thread)
    return {each.call.id: each.call for group in groups for each in group if not each.agent}


def _working(thread: Thread) -> list[Slot]:
    return [slot for slot in thread.slots if slot.running and slot.call.name != RUN_HELD]


def _yields_at(slot: Slot, thread: Thread, steers: list[Message], patience: float) -> float:
    if not steers:
        return math.inf
    if _only_waits(slot.call) or any(steer.when == "now" for steer in steers):
        return -math.inf
    since = min(steer.since for steer in steers)
    if slot.started is None or slot.started <= since:
        return since + patience
    # Reads begun after the message share one patience, so that many of them cannot add up to a long wait.
    return min(other.started for other in thread.slots if other.started and other.started > since) + patience


def _only_waits(call: Call) -> bool:
    return call.name == "job" and call.arguments.get("action") == "wait"


def _move_aside(slot: Slot, rules: Rules) -> Event:
    if _only_waits(call := slot.call):
        return _finished(call, Output(rules.phrases.stopped_waiting))
    phrase = rules.phrases.subagent_moved_aside if slot.agent else rules.phrases.moved_aside
    return ev.ToolBackgrounded(*_about(call), phrase.format(id=call.id, agent=slot.agent), False, steered=True)


def _start(thread: Thread, steers: list[Message], rules: Rules) -> list[Event]:
    pending = [slot for slot in thread.slots if slot.pending]
    if pending and pending[0].answer and isinstance(verdict := _verdict(pending[0], rules), Conduct):
        return dialogue.conduct(pending[0], verdict.arguments, thread, rules)  # No steer undoes an answer.
    if any(steer.when == "now" for steer in steers):
        return _hold(pending, rules)
    working = _working(thread)
    if not all(slot.read_only for slot in working):
        return []
    events: list[Event] = []
    for index, slot in enumerate(pending):
        call = slot.call
        if slot.question:
            return _hold(pending[index:], rules) if steers else events
        verdict = _verdict(slot, rules)
        reads, hooked = isinstance(verdict, Allow) and verdict.read_only, checks.awaits_hook(slot, verdict, rules)
        if reads and not hooked:
            events.append(_started(call, thread, read_only=True))
            continue
        if events or (working and not (reads or isinstance(verdict, Delegate))):
            break
        if steers:
            return _hold(pending[index:], rules)
        if not (reads or isinstance(verdict, Refuse)) and any(other.denied for other in thread.slots):
            return [_held(call, rules.phrases.held_after_denial, after_denial=True)]
        if hooked:
            return [] if call.id in thread.checks else [ev.CheckStarted(call.id, "beforeTool")]
        if isinstance(verdict, Delegate):
            return _delegate(call, verdict, thread, rules)
        if isinstance(verdict, Conduct):
            return dialogue.conduct(slot, verdict.arguments, thread, rules)
        return _start_alone(call, verdict, thread, rules)
    return events


def _verdict(slot: Slot, rules: Rules) -> Verdict:
    if slot.call.malformed:
        return Refuse(slot.call.malformed)
    approval = slot.asked if slot.answer and slot.asked and slot.asked.kind == "approval" else None
    if approval and slot.answer and slot.answer.answer == "deny":
        return Refuse(slot.answer.reason or "The user said no.", denied=True, unasked=slot.answer.unasked)
    verdict = checks.with_hook(rules.assess(slot.call), slot)
    if isinstance(verdict, Ask) and approval and storable(verdict.in_full) == approval.text:
        return verdict.then
    return verdict


def _start_alone(call: Call, verdict: Allow | Ask | Refuse, thread: Thread, rules: Rules) -> list[Event]:
    if isinstance(verdict, Ask) and not rules.can_ask(thread):
        verdict = verdict.unasked()
    if isinstance(verdict, Refuse):
        reason = storable(verdict.reason)
        if verdict.denied:
            result = rules.phrases.denied.format(reason=reason)
            return [ev.ToolFinished(*_about(call), result, is_error=True, denial=reason, unasked=verdict.unasked)]
        return [_finished(call, Output(reason, is_error=True))]
    if isinstance(verdict, Ask):
        options = ("allow", "always", "deny") if verdict.grant else ("allow", "deny")
        question = ev.QuestionAsked(
            id=rules.new_id(),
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
        return _release(call, thread, rules)
    events: list[Event] = [_started(call, thread)]
    if verdict.background:
        result = rules.phrases.in_background.format(id=call.id)
        events.append(ev.ToolBackgrounded(*_about(call), result, False, steered=False))
    return events


def _delegate(call: Call, wish: Delegate, thread: Thread, rules: Rules) -> list[Event]:
    if len(thread.children) >= subagents.AT_ONCE:
        return []
    return [_started(call, thread), *subagents.start(thread, call.id, wish, rules.phrases)]


def _release(call: Call, thread: Thread, rules: Rules) -> list[Event]:
    # A call that this very step released and held again is off limits: one step cannot have two slots for it.
    available = {id: held for id, held in thread.held.items() if held.name != RUN_HELD and not thread.slot(id)}
    ids = list(dict.fromkeys(call.arguments["ids"]))
    if missing := [id for id in ids if id not in available]:
        text = rules.phrases.not_held.format(missing=", ".join(missing), held=", ".join(available) or "none")
        return [_finished(call, Output(text, is_error=True))]
    released = [ev.ToolReleased(*_about(available[id]), by=call.id) for id in ids]
    return [_started(call, thread), *released]


def _hold(slots: list[Slot], rules: Rules) -> list[Event]:
    events: list[Event] = []
    for slot in slots:
        if slot.question and slot.question.kind != "approval":
            events += dialogue.overtaken(slot, rules)
            continue
        events += [*_withdraw_question(slot), _held(slot.call, rules.phrases.held)]
    return events


def _held(call: Call, phrase: str, *, after_denial: bool = False) -> Event:
    # What a held `run_held` named is still held, so those are the ids to offer again.
    ids = call.arguments.get("ids") if call.name == RUN_HELD else [call.id]
    return ev.ToolHeld(*_about(call), phrase.format(ids=ids), is_error=False, after_denial=after_denial)


def _withdraw_question(slot: Slot) -> list[Event]:
    return [ev.QuestionWithdrawn(slot.question.id)] if slot.question else []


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


def _started(call: Call, thread: Thread, *, read_only: bool = False) -> Event:
    return ev.ToolStarted(*_about(call), read_only, thread.route.model)


def _about(call: Call) -> tuple[str, str, dict[str, Any]]:
    return call.id, call.name, call.arguments
