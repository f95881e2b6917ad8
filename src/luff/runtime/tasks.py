"""The tasks that carry out calls. They mirror the journal: a call has one for exactly as long as it is in flight.

A task does not know whether its call is in the foreground. Moving a call aside is only an event.
"""

import asyncio
import contextlib
import time
from functools import partial

from msgspec import Struct

from luff.assembly.environment import Environment
from luff.core import calls
from luff.core.calls import Output
from luff.core.conversation import Call, storable
from luff.core.events import CancelRequested, Event, ToolProgress
from luff.core.features import suspending
from luff.core.policy import TurnPolicy
from luff.core.state.agent import AgentState
from luff.errors import LuffError
from luff.runtime.changes import ChangeTracker
from luff.runtime.checks import Checks
from luff.runtime.journal import AgentJournal
from luff.tools.brake import CallBrake
from luff.tools.errors import ToolError
from luff.tools.invocation import Invocation
from luff.tools.output import Capture
from luff.tools.processes import Processes

# A tool that has not stopped this long after being cancelled is left behind.
STOP_SECONDS = 3.0
# How often a call's latest output is journaled: in the foreground, and as a job.
PROGRESS_SECONDS, JOB_PROGRESS_SECONDS = 1.0, 5.0
# How much of the end of a suspended command's output the model is shown.
SUSPENDED_CHARACTERS = 4000


class _Running(Struct, frozen=True):
    task: asyncio.Task[Output]
    output: Capture
    brake: CallBrake

    def stop(self) -> None:
        if not self.task.cancelling():  # A second cancel would interrupt its clean-up.
            self.task.cancel()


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
        self._running: dict[str, _Running] = {}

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
        jobs = self._agent.calls.jobs
        return [id for id in self._running if id not in jobs or jobs[id].steered or jobs[id].cancelled]

    def farewells(self) -> list[Event]:
        """The events that end every job, for a runner that is leaving. Subagents go on with the next runner."""
        events: list[Event] = []
        for id, job in self._agent.calls.jobs.items():
            if running := self._running.get(id):
                events += self._finish(id)
                if not (running.task.done() or job.cancelled):
                    events.append(calls.stopped_job(job))
        return events

    async def close(self) -> None:
        await self._stop(list(self._running))
        for id in self._running:
            await self._last_scan(id)
            self._changes.forget(id)
        await self._checks.close()
        await self._processes.close()

    async def act(self, id: str, action: str, timeout: float, brake: CallBrake) -> str:
        """The `job` tool. However a job ends, its output comes once, in its report."""
        if child := self._agent.child_for(id) or self._agent.children.get(id):
            return await self._act_on_subagent(child, action, timeout, brake)
        if id not in self._agent.calls.jobs or not (running := self._running.get(id)):
            if id in self._agent.calls.ids and id not in self._agent.calls.held:
                return f"Job {id} has already ended, and its output has been reported."
            raise ToolError(f"There is no job {id}. Running jobs: {', '.join(self._agent.calls.jobs) or 'none'}.")
        if action == "stop":
            await self._stop([id])
        elif action == "wait":
            await brake.wait(running.task, timeout)
        if running.task.done():
            await self._last_scan(id)
            return f"Job {id} has ended. Its report follows."
        return f"Job {id} is still running. Its output so far:\n{running.output.text() or '(none)'}"

    async def _act_on_subagent(self, child: AgentState, action: str, timeout: float, brake: CallBrake) -> str:
        with contextlib.closing(AgentJournal(self._journal.shared, child)) as journal:

            async def until_it_ends() -> None:
                while not child.ending:
                    await journal.pause()

            await journal.commit(lambda: [CancelRequested(True)] if action == "stop" and not child.ending else [])
            if action != "read":
                async with journal.running(until_it_ends()) as ending:
                    await brake.wait(ending, timeout if action == "wait" else None)
                    if ending.done():
                        ending.result()
        if child.ending:
            return f"Subagent {child.id} has ended. Its report follows."
        said = child.progress.answer.strip() or "(nothing)"
        return f"Subagent {child.id} is at its step {child.progress.steps}. The last that it said:\n{said}"

    def _set_brakes(self) -> None:
        """A command gets its signal before the journal says that it is suspended, and goes on only after."""
        state, calls = self._journal.state, self._agent.calls
        suspended = calls.suspended | suspending.wanted(state, self._agent, time.time()) if calls.commands else set()
        for id, running in self._running.items():
            running.brake.set(state.summary.brake.is_paused or id in suspended or self._changes.keeps_waiting(id))

    def _start(self, call: Call) -> _Running:
        environment = self.environment
        capture = Capture(environment.workspace.outputs / f"{call.id}.txt", environment.output_room)
        invocation = Invocation(
            workspace=environment.workspace,
            known_files=self._agent.files,
            output=capture,
            processes=self._processes,
            brake=self._processes.new_brake(),
            jobs=self,
            context=environment.context(),
            sandbox=environment.sandbox_for(self._agent),
            skills=environment.skills_for(self._agent),
        )

        async def run() -> Output:
            tracing = environment.tracing
            with tracing.within(self._journal.state, call.id) if tracing else contextlib.nullcontext():
                output = await environment.tools[call.name].run(call.arguments, invocation)
                self._changes.note(output.changes)
                hooked = await self._checks.after(call, output)
                self._changes.note(hooked.changes if hooked is not output else ())
                return hooked

        self._changes.begin(call.id, self._agent)
        task = asyncio.create_task(run())
        task.add_done_callback(self._journal.stir)
        reporter = asyncio.create_task(self._report(call.id, capture))
        task.add_done_callback(lambda _: reporter.cancel())
        return _Running(task, capture, invocation.brake)

    async def _report(self, id: str, capture: Capture) -> None:
        shown = ""
        with contextlib.suppress(LuffError):  # The runner will meet the same fault.
            while not self._journal.shared.has_left:
                await asyncio.sleep(JOB_PROGRESS_SECONDS if id in self._agent.calls.jobs else PROGRESS_SECONDS)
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
        else:
            output = Output(
                f"{running.output.text().rstrip()}\n{self._policy.phrases.interrupted}".lstrip(), is_error=True
            )
        return calls.finish(self._agent, id, self._changes.completed(id, output), self._policy)
