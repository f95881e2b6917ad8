"""Running an agent's hooks and its goal's command. `core/features/checks.py` says when."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from luff.assembly.environment import Environment
from luff.core import events as ev
from luff.core.calls import Output
from luff.core.conversation import Call, storable
from luff.core.features import checks
from luff.core.features.output import json_in, sent_back
from luff.core.framing import as_data
from luff.errors import LuffError
from luff.reconciler import TaskReconciler
from luff.runtime.journal import AgentJournal
from luff.threads import in_thread
from luff.tools import files, hooks
from luff.tools.errors import ToolError
from luff.tools.output import Capture
from luff.tools.processes import Processes
from luff.tools.shell import exit_line

UNTIL_SECONDS = 1800
UNTIL_BYTES = 12_000
NOT_FOUND = 127


class Checks:
    def __init__(self, journal: AgentJournal, environment: Callable[[], Environment], processes: Processes) -> None:
        self._journal, self._agent = journal, journal.agent
        self._environment, self._processes = environment, processes
        self._brake = processes.new_brake()  # for the goal's command
        self._running = TaskReconciler(self._run, journal.shared.fail)

    def sync(self) -> None:
        self._running.sync({str(check.seq): check for check in self._agent.checks.running.values()})
        self._brake.set(self._journal.state.summary.brake.is_paused)

    async def close(self) -> None:
        await self._running.close()

    async def after(self, call: Call, output: Output) -> Output:
        """The call has had its effect, so its result stands even if its hooks are interrupted."""
        if not self._environment().hooked("afterTool", call.name):
            return output
        with contextlib.suppress(asyncio.CancelledError, LuffError):
            if written := output.changes:  # It can be undone while the hooks run.
                await self._journal.commit(lambda: [ev.FilesChanged(call.id, written)])
                output = replace(output, changes=())
            result = {"result": storable(output.text), "is_error": output.is_error}
            if context := (await self._hear("afterTool", _about(call) | result)).context:
                added = as_data(context[: self._environment().output_room], "hook", self._environment().phrases)
                output = replace(output, text=f"{output.text}\n{added}")
            for change in written:  # What a formatter has done counts as part of the call.
                with contextlib.suppress(OSError, ToolError):
                    if again := files.changed_again(self._environment().workspace, change):
                        text = f"{output.text}\n{self._environment().phrases.reformatted}"
                        output = replace(output, text=text, changes=(again[0],), digests={change.path: again[1]})
        return output

    async def _run(self, key: str, check: ev.CheckStarted) -> None:
        if check.kind == "output":
            await self._check_answer(check)
            return
        decision, reason = await (self._until(check) if check.kind == "until" else self._hooks(check))
        events = checks.finished(check, decision, reason, self._environment().turn_policy())
        await self._journal.commit(lambda: events if self._agent.checks.running.get(check.id) is check else [])

    async def _hooks(self, check: ev.CheckStarted) -> tuple[ev.Decision | None, str]:
        if check.kind == "onMessage":
            return None, (await self._hear("onMessage", {"id": check.id, "text": check.text})).context
        if check.kind == "beforeTool" and (call_state := self._agent.calls.find(check.id)):
            heard = await self._hear("beforeTool", _about(call_state.call))
        else:
            progress = self._agent.progress
            heard = await self._hear("stop", {"answer": progress.answer, "files_changed": list(progress.changed)})
        return heard.decision, heard.reason

    async def _check_answer(self, check: ev.CheckStarted) -> None:
        from luff import schemas

        agent, environment = self._agent, self._environment()
        own = (shape for shape in environment.output_shapes() if shape.schema == agent.output.schema)
        shape = next(own, schemas.Shape(agent.output.schema or {}))
        fault = await in_thread(lambda: schemas.fault_in(json_in(check.text), shape))

        def verdict() -> list[ev.Event]:
            if agent.checks.running.get(check.id) is not check:
                return []
            if fault is None:
                return [ev.CheckFinished(check.id, "output", "allow")]
            rejected = ev.CheckFinished(check.id, "output", "continue", storable(fault))
            return [rejected, *sent_back(agent, storable(fault), environment.phrases)]

        await self._journal.commit(verdict)

    async def _hear(self, kind: ev.HookKind, about: dict[str, Any]) -> hooks.Heard:
        environment, summary = self._environment(), self._journal.state.summary
        where = {
            "session": summary.id,
            "turn": summary.turn,
            "agent": self._agent.id,
            "workspace": summary.workspace,
        }
        heard = await hooks.ask(environment.hooks, kind, where | about, self._processes)
        notices = [ev.Notice(storable(fault)) for fault in heard.faults]
        await self._journal.commit(lambda: notices)
        return heard

    async def _until(self, check: ev.CheckStarted) -> tuple[ev.Decision, str]:
        """It is the user's own command, so nobody is asked. It runs the agent's code, so the sandbox holds for it."""
        environment = self._environment()
        if objection := environment.permission_policy(self._journal.state, self._agent).objection_to(check.text):
            return "deny", f"its command may not run. {objection}"
        capture = Capture(
            environment.workspace.outputs / f"until-{check.seq}.txt", min(UNTIL_BYTES, environment.output_room)
        )
        try:
            code = await self._processes.run(
                check.text, capture.print, UNTIL_SECONDS, environment.sandbox_for(self._agent), self._brake
            )
        except (OSError, LuffError) as error:
            return "deny", f"its command could not be run. {error}"
        ending = f"[Timed out after {UNTIL_SECONDS:,} s.]" if code is None else exit_line(code)
        if code == NOT_FOUND and environment.sandbox_for(self._agent):
            ending += " The sandbox hides the user's home. They can show it a folder with the setting sandbox.read."
        return "allow" if code == 0 else "continue", f"{capture.text().rstrip()}\n{ending}".lstrip()


def _about(call: Call) -> dict[str, Any]:
    return {"call": call.id, "tool": call.name, "arguments": call.arguments}
