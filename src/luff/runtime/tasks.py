"""The tasks that carry out calls. They mirror the journal: a call has one for exactly as long as it is in flight.

A task does not know whether its call is in the foreground. Moving a call aside is only an event.
"""

import asyncio
import contextlib
import os
import time
from functools import partial

from msgspec.structs import replace

from luff.assembly.environment import Environment
from luff.core import calls
from luff.core.calls import Output
from luff.core.conversation import Call, storable
from luff.core.events import Event, Notice, ToolFinished, ToolProgress
from luff.core.features import suspending
from luff.core.framing import as_data
from luff.core.policy import TurnPolicy
from luff.errors import LuffError
from luff.runtime import jobs
from luff.runtime.changes import ChangeTracker
from luff.runtime.checks import Checks
from luff.runtime.jobs import Running
from luff.runtime.journal import AgentJournal
from luff.runtime.reach import guides_reached
from luff.runtime.server_questions import ServerQuestions
from luff.tools.brake import CallBrake
from luff.tools.errors import ToolError
from luff.tools.invocation import Invocation, JobRequest, WebAccess
from luff.tools.kept_jobs import KeptJob
from luff.tools.keyboard import Keyboard
from luff.tools.output import Capture
from luff.tools.processes import Processes
from luff.tools.toolbox import WEB_FETCH
from luff.tools.workspace import Workspace

# A tool that has not stopped this long after being cancelled is left behind.
STOP_SECONDS = 3.0
# How often a call's latest output is journaled: in the foreground, and as a job.
PROGRESS_SECONDS, JOB_PROGRESS_SECONDS = 1.0, 5.0
# How much of the end of a suspended command's output the model is shown.
SUSPENDED_CHARACTERS = 4000


class CallTasks:
    def __init__(
        self, journal: AgentJournal, environment: Environment, policy: TurnPolicy, changes: ChangeTracker
    ) -> None:
        self.environment, self._changes = environment, changes
        self._journal, self._agent, self._policy = journal, journal.agent, policy
        self._processes = Processes(
            environment.shell, environment.workspace.root, lambda: self.environment.secret_variables
        )
        self._checks = Checks(journal, lambda: self.environment, self._processes)
        self._running: dict[str, Running] = {}

    async def sync(self) -> None:
        """Start what the journal says has started, stop what it has given up on, and record what has ended."""
        self._checks.sync()
        in_flight = calls.in_flight(self._agent)
        self._running |= {id: self._start(call) for id, call in in_flight.items() if id not in self._running}
        self._set_brakes()
        for id, running in list(self._running.items()):
            job = self._agent.calls.jobs.get(id)
            if running.task.done():
                scan = self._changes.last_scan_of(id)
                if scan is None or scan.done():
                    await self._record(id)
            elif id not in in_flight or (job and job.cancelled):
                running.stop()

    def suspended_outputs(self) -> dict[str, str]:
        suspended = self._agent.calls.suspended.intersection(self._running)
        return {id: storable(self._running[id].output.text()[-SUSPENDED_CHARACTERS:].strip()) for id in suspended}

    async def interrupt_turn(self) -> bool:
        """Stop the calls that belong to the turn. Returns whether there were any."""
        await self._stop(ids := self.of_turn())
        for id in ids:
            await self._record(id)
        return bool(ids)

    def of_turn(self) -> list[str]:
        known = self._agent.calls.jobs
        return [id for id in self._running if id not in known or known[id].steered or known[id].cancelled]

    def farewells(self) -> list[Event]:
        """The events that end every job, for a runner that is leaving. Subagents go on with the next runner."""
        events: list[Event] = []
        for id, job in self._agent.calls.jobs.items():
            if running := self._running.get(id):
                events += self._finish(id)
                if running.task.done() or job.cancelled:
                    continue
                if kept := running.kept:
                    events.append(
                        Notice(f"Left {job.description} running as process {kept.pid}. Its output: {kept.log}")
                    )
                else:
                    events.append(calls.stopped_job(job))
        return events

    async def close(self) -> None:
        for running in self._running.values():
            if running.kept and not running.task.cancelling():
                running.kept.stays = True
        await self._stop(list(self._running))
        for id in self._running:
            await self._last_scan(id)
            self._changes.forget(id)
        await self._checks.close()
        await self._processes.close()

    async def act(self, request: JobRequest, brake: CallBrake) -> str:
        """The `job` tool. Each part of a job's output comes once: here, or at its end in its report."""
        id = request.id
        if child := self._agent.child_for(id) or self._agent.children.get(id):
            return await jobs.act_on_subagent(self._journal.shared, child, request, brake)
        if id not in self._agent.calls.jobs or not (running := self._running.get(id)):
            if id in self._agent.calls.ids and id not in self._agent.calls.held:
                return f"Job {id} has already ended, and its output has been reported."
            raise ToolError(f"There is no job {id}. Running jobs: {', '.join(self._agent.calls.jobs) or 'none'}.")
        earlier, is_in_time = "", True
        if request.action == "write":
            self.type_into(id, request.input)
            earlier = running.output.take()  # An old prompt must not pass for the answer.
        if request.action == "stop":
            await self._stop([id])
        elif request.action != "read":
            is_in_time = await jobs.wait_for(running, request, brake)
        if running.task.done():
            await self._last_scan(id)
            return f"{earlier}\nJob {id} has ended. Its report follows.".lstrip("\n")
        missing = " The pattern has not come." if request.until and not is_in_time else ""
        return f"Job {id} is still running.{missing} Its new output:\n{earlier + running.output.take() or '(none)'}"

    def has(self, id: str) -> bool:
        return id in self._running

    def type_into(self, id: str, text: str) -> None:
        job = self._agent.calls.jobs.get(id)
        if not (job and job.is_interactive):
            raise ToolError(f"Job {id} takes no input. Start the command again with `interactive`.")
        self._running[id].keyboard.type(text)

    def _set_brakes(self) -> None:
        """A command gets its signal before the journal says that it is suspended, and goes on only after."""
        state, calls = self._journal.state, self._agent.calls
        suspended = calls.suspended | suspending.wanted(state, self._agent, time.time()) if calls.commands else set()
        for id, running in self._running.items():
            running.brake.set(state.summary.brake.is_paused or id in suspended or self._changes.keeps_waiting(id))

    def _start(self, call: Call) -> Running:
        environment = self.environment
        capture = Capture(environment.workspace.outputs / f"{call.id}.txt", environment.output_room)
        invocation = Invocation(
            workspace=environment.workspace_for(self._agent),
            known_files=self._agent.files,
            output=capture,
            processes=self._processes,
            brake=self._processes.new_brake(),
            jobs=self,
            context=environment.context(),
            sandbox=environment.sandbox_for(self._agent),
            skills=environment.skills_for(self._agent),
            web=self._web_access(call),
            keyboard=Keyboard(),
            kept=KeptJob(environment.workspace.outputs / f"{call.id}.log") if self._is_kept(call) else None,
            user=ServerQuestions(self._journal, self._policy, call.id),
        )

        async def run() -> Output:
            tracing = environment.tracing
            with tracing.within(self._journal.state, call.id) if tracing else contextlib.nullcontext():
                output = await environment.tools[call.name].run(call.arguments, invocation)
                output = _as_changes_of_project(output, environment.workspace)
                if self._agent.brief.worktree:  # No scan looks there.
                    return await self._checks.after(call, output)
                self._changes.note(output.changes)
                hooked = await self._checks.after(call, output)
                if hooked is not output:
                    self._changes.note(hooked.changes)
                return hooked

        self._changes.begin(call.id, self._agent)
        task = asyncio.create_task(run())
        task.add_done_callback(self._journal.stir)
        reporter = asyncio.create_task(self._report(call.id, capture))
        task.add_done_callback(lambda _: reporter.cancel())
        task.add_done_callback(lambda _: capture.unpublish())
        return Running(task, capture, invocation.brake, invocation.keyboard, invocation.kept)

    def _is_kept(self, call: Call) -> bool:
        job = self._agent.calls.jobs.get(call.id)
        return job is not None and calls.is_kept(job, self._agent, self.environment.keeps_jobs)

    def _web_access(self, call: Call) -> WebAccess:
        environment, state = self.environment, self._agent.calls.find(call.id)
        may_be_private = False
        if call.name == WEB_FETCH and environment.tools[WEB_FETCH].built_in:
            from luff.tools.web_verdicts import may_reach_private

            asked = state.asked if state else None
            may_be_private = may_reach_private(str(call.arguments["url"]), asked, environment.permissions)
        return WebAccess(
            may_be_private, environment.private_hosts, lambda text: as_data(text, "web", self._policy.phrases)
        )

    async def _report(self, id: str, capture: Capture) -> None:
        shown = ""
        with contextlib.suppress(LuffError):  # The runner will meet the same fault.
            while not self._journal.shared.has_left:
                job = self._agent.calls.jobs.get(id)
                await asyncio.sleep(JOB_PROGRESS_SECONDS if job and not job.is_interactive else PROGRESS_SECONDS)
                capture.publish()
                text = capture.last_lines()
                if text != shown and await self._journal.append([ToolProgress(id, text)], after=self._journal.seq):
                    shown = text

    async def _stop(self, ids: list[str]) -> None:
        for id in ids:
            self._running[id].stop()
        if ids:
            await asyncio.wait([self._running[id].task for id in ids], timeout=STOP_SECONDS)

    async def _last_scan(self, id: str) -> None:
        if (scan := self._changes.last_scan_of(id)) and not scan.done():
            await asyncio.wait([scan])

    async def _record(self, id: str) -> None:
        await self._last_scan(id)
        await self._journal.commit(partial(self._finish, id))
        self._changes.forget(id)
        del self._running[id]

    def _finish(self, id: str) -> list[Event]:
        running = self._running[id]
        if running.task.done() and not running.task.cancelled():
            output = running.task.result()
        elif running.kept and not running.task.cancelling():
            output = Output(f"{running.output.text().rstrip()}\n{self._policy.phrases.left_running}".lstrip())
        else:
            output = Output(
                f"{running.output.text().rstrip()}\n{self._policy.phrases.interrupted}".lstrip(), is_error=True
            )
        events = calls.finish(self._agent, id, self._changes.completed(id, output), self._policy)
        finished = [event for event in events if isinstance(event, ToolFinished)]
        return [*events, *(news for each in finished for news in guides_reached(each, self._agent, self.environment))]


def _as_changes_of_project(output: Output, workspace: Workspace) -> Output:
    """What is written in the scratch folder changes nothing, and the rest is named as a scan would name it."""
    if not output.changes or not any(os.path.isabs(change.path) for change in output.changes):  # noqa: PTH117
        return output
    places = [(change, workspace.root / change.path) for change in output.changes]
    if any(workspace.is_scratch(path) for _, path in places):
        return replace(output, changed=(), changes=())
    changes = (
        replace(change, path=workspace.tree.name_of(path)) if workspace.project in path.parents else change
        for change, path in places
    )
    return replace(output, changes=tuple(changes))
