"""How calls get their results. A step is over when every call of its reply has one."""

from collections.abc import Mapping

from msgspec import Struct, field

from luff.core import events as ev
from luff.core.conversation import Call, Image, storable
from luff.core.events import Event
from luff.core.features import subagents
from luff.core.policy import TurnPolicy
from luff.core.state.agent import AgentState
from luff.core.state.calls import RUN_HELD, CallState, Job


class Output(Struct, frozen=True):
    """What running a call gave. `events.ToolFinished` explains the fields."""

    text: str
    is_error: bool = False
    changed: tuple[str, ...] = ()
    digests: Mapping[str, str] = field(default_factory=dict)
    images: tuple[Image, ...] = ()
    diff: str = ""
    changes: tuple[ev.FileChange, ...] = ()
    scanned: bool = False
    lost: bool = False
    unseen_from: Mapping[str, int] = field(default_factory=dict)
    exit_code: int | None = None


def finish(agent: AgentState, call: str, output: Output, policy: TurnPolicy) -> list[Event]:
    """Record what a call gave: in its step if that still waits for it, and otherwise as a report in the inbox."""
    moot = _withdraw_servers_questions(agent, call)
    if job := agent.calls.jobs.get(call):
        report = policy.phrases.job_report.format(id=call, call=job.description, output=storable(output.text))
        reported = ev.MessageAccepted(policy.ids.of("report", call), report, "batch", "job")
        return [*moot, finished(job.call, output), reported]
    current = agent.calls.find(call)
    return [*moot, finished(current.call, output)] if current and current.running else []


def _withdraw_servers_questions(agent: AgentState, call: str) -> list[Event]:
    return [ev.QuestionWithdrawn(id) for id, asking in agent.calls.asked_by_servers.items() if asking == call]


def skip_pending(agent: AgentState, policy: TurnPolicy) -> list[Event]:
    """Give up on the calls that have not started."""
    skipped = Output(policy.phrases.not_run, is_error=True)
    events: list[Event] = []
    for each in agent.calls.pending:
        events += [*withdraw_question(each), finished(each.call, skipped)]
    return events


def conclude_releases(agent: AgentState) -> list[Event]:
    """Give each `run_held` its result, once the calls that it released have theirs."""
    events: list[Event] = []
    for releaser in agent.calls.current:
        if not (releaser.running and releaser.call.name == RUN_HELD):
            continue
        released = [each for each in agent.calls.current if each.parent == releaser.call.id]
        results = [each.result for each in released if each.result]
        if released and len(results) == len(released):
            output = Output(
                "\n\n".join(f"{result.call} ({result.name}):\n{result.text}" for result in results),
                is_error=any(result.is_error for result in results),
                images=tuple(image for result in results for image in result.images),
            )
            events.append(finished(releaser.call, output))
    return events


def conclude_subagents(agent: AgentState, policy: TurnPolicy, *, after_merges: bool = False) -> list[Event]:
    """Report the first subagent that has ended. With `after_merges`, one that has a worktree waits for its merge."""
    for child in agent.children.values():
        if child.assignment and (ended := child.ending) and not (after_merges and child.assignment.awaits_merge):
            output = Output(subagents.report(child, ended, policy.phrases), is_error=ended.outcome != "completed")
            return finish(agent, child.assignment.start.call, output, policy)
    return []


def warn_of_jobs(agent: AgentState, policy: TurnPolicy) -> list[Event]:
    """Tell an agent, once for each job, that the job will be stopped if the agent ends here."""
    is_the_end = agent.id is not None or (policy.leaves_when_done and not agent.inbox.waiting)
    doomed = {id: job for id, job in agent.calls.jobs.items() if not is_kept(job, agent, policy.keeps_jobs)}
    unwarned = {id: job for id, job in doomed.items() if not (job.warned or job.cancelled)}
    if not (is_the_end and unwarned):
        return []
    listed = "; ".join(f"{id}, {job.description}" for id, job in unwarned.items())
    return [ev.InputAdded(policy.phrases.jobs_will_stop.format(jobs=listed), tuple(unwarned))]


def is_kept(job: Job, agent: AgentState, keeps_jobs: bool) -> bool:
    """Whether it outlives the runner. A terminal and a sandbox cannot, and a subagent's jobs end with it."""
    is_plain_command = job.call.id in agent.calls.commands and not (job.steered or job.is_interactive)
    return keeps_jobs and is_plain_command and agent.id is None and not agent.config.sandbox


def stopped_job(job: Job) -> Event:
    """What the user is told of a job that ends with its agent or its runner."""
    return ev.Notice(f"Stopped the background job {job.description}, which had not finished.")


def abandon_jobs(agent: AgentState, policy: TurnPolicy) -> list[Event]:
    interrupted = Output(policy.phrases.interrupted, is_error=True)
    events: list[Event] = []
    for job in agent.calls.jobs.values():
        events += [*_withdraw_servers_questions(agent, job.call.id), finished(job.call, interrupted), stopped_job(job)]
    return events


def in_flight(agent: AgentState) -> dict[str, Call]:
    """The calls that some task is carrying out, in the foreground or as jobs. No task stands for a subagent."""
    started: list[Job | CallState] = [*agent.calls.jobs.values(), *working(agent)]
    return {each.call.id: each.call for each in started if not each.agent}


def working(agent: AgentState) -> list[CallState]:
    """The running calls of this step, other than `run_held`, which only waits for those that it released."""
    return [each for each in agent.calls.current if each.running and each.call.name != RUN_HELD]


def held(call: Call, result: str, *, after_denial: bool = False) -> Event:
    return ev.ToolHeld(call.id, call.name, call.arguments, result, is_error=False, after_denial=after_denial)


def withdraw_question(asking: CallState) -> list[Event]:
    return [ev.QuestionWithdrawn(asking.question.id)] if asking.question else []


def finished(call: Call, output: Output) -> Event:
    return ev.ToolFinished(
        call=call.id,
        name=call.name,
        arguments=call.arguments,
        result=storable(output.text),
        is_error=output.is_error,
        changed=output.changed,
        images=output.images,
        digests=dict(output.digests),
        diff=output.diff,
        changes=output.changes,
        scanned=output.scanned,
        lost=output.lost,
        unseen_from=dict(output.unseen_from),
        exit_code=output.exit_code,
    )
