"""What the user has the terminal do beside the turn: `!command` and side questions."""

import asyncio
import secrets
from collections.abc import Coroutine
from typing import Any

from luff import system
from luff.core.text import one_line
from luff.terminal import blocks, markdown, paint
from luff.terminal.switcher import Switcher
from luff.tools.output import Capture
from luff.tools.processes import Processes

SHOWN_BYTES = 20_000


class LocalTasks:
    def __init__(self, switcher: Switcher) -> None:
        self._switcher = switcher
        self._running: set[asyncio.Task[None]] = set()

    def stop(self) -> bool:
        """Returns whether there was anything to stop."""
        running = [task for task in self._running if not task.cancelling()]
        for task in running:
            task.cancel()
        return bool(running)

    def run_command(self, command: str, *, shared: bool) -> None:
        self._start(f"Running {one_line(command, 60)} · Esc stops it", self._run(command, shared))

    def ask_side_question(self, question: str) -> None:
        self._start(f"btw: {one_line(question, 60)} · Esc drops it", self._ask(question))

    def _start(self, label: str, work: Coroutine[Any, Any, None]) -> None:
        task, local_tasks = self._switcher.spawn(work), self._switcher.current.local_tasks
        self._running.add(task)
        local_tasks[task] = label
        for forget in (self._running.discard, local_tasks.pop, lambda _: self._switcher.screen.repaint()):
            task.add_done_callback(forget)

    async def _run(self, command: str, shared: bool) -> None:
        switcher, current = self._switcher, self._switcher.current
        capture = Capture(switcher.agent.store.folder(current.session.id) / f"{secrets.token_hex(4)}.txt", SHOWN_BYTES)
        hidden = {*switcher.agent.models.catalogue.secret_variables(), *switcher.agent.store.secret_variables}
        processes = Processes(system.find_shell(), current.root, lambda: hidden)
        ending = "stopped"
        try:
            ending = f"exit {await processes.run(command, capture.print, None)}"
        except (OSError, ValueError) as error:
            ending = str(error)
        finally:
            text = capture.text().rstrip()
            note = f"  {ending} · goes with your next message" if shared else f"  {ending}"
            head = paint.block(
                ("!", "bold cyan"), paint.text((command, "bold"), (note, "dim")), switcher.screen.columns
            )
            switcher.printer.emit(head + blocks.output(text.split("\n") if text else [], None, ""))
            if shared:
                current.outputs.append((f"!{one_line(command, 200)}", f"{text}\n[{ending}]".lstrip()))
            await processes.close()

    async def _ask(self, question: str) -> None:
        switcher, current = self._switcher, self._switcher.current
        model = current.view.main.route.upcoming
        answer = await current.session.side_question(question)
        current.view.totals.usage[model] += answer.usage
        columns = switcher.screen.columns
        head = blocks.message(("◇", "bold blue"), question, "blue", columns, "side question")
        switcher.printer.emit(
            head + markdown.render(answer.text.strip() or "The model could not answer without a tool.", columns)
        )
