"""What the user has the terminal do beside the turn: `!command` and side questions."""

import asyncio
import secrets
from collections.abc import Coroutine
from typing import Any

from luff import system
from luff.core.text import one_line
from luff.terminal import blocks, markdown, paint
from luff.terminal.desk import Desk
from luff.tools.output import Capture
from luff.tools.processes import Processes

SHOWN_BYTES = 20_000


class LocalTasks:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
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
        task, errands = self._desk.spawn(work), self._desk.current.errands
        self._running.add(task)
        errands[task] = label
        for forget in (self._running.discard, errands.pop, lambda _: self._desk.screen.repaint()):
            task.add_done_callback(forget)

    async def _run(self, command: str, shared: bool) -> None:
        desk, current = self._desk, self._desk.current
        capture = Capture(current.mailbox.store.folder(current.mailbox.id) / f"{secrets.token_hex(4)}.txt", SHOWN_BYTES)
        hidden = {*desk.host.models.catalogue.secret_variables(), *desk.host.store.secret_variables}
        processes = Processes(system.find_shell(), current.root, lambda: hidden)
        ending = "stopped"
        try:
            ending = f"exit {await processes.run(command, capture.write, None)}"
        except (OSError, ValueError) as error:
            ending = str(error)
        finally:
            text = capture.text().rstrip()
            note = f"  {ending}" + " · goes with your next message" * shared
            head = paint.block(("!", "bold cyan"), paint.text((command, "bold"), (note, "dim")), desk.screen.columns)
            desk.printer.emit(
                head + blocks.output([each.rpartition("\r")[2] for each in text.split("\n")] if text else [], None, "")
            )
            current.outputs += [(f"!{one_line(command, 200)}", f"{text}\n[{ending}]".lstrip())] * shared
            await processes.close()

    async def _ask(self, question: str) -> None:
        desk, current = self._desk, self._desk.current
        model = current.view.main.route.upcoming
        answer, usage = await current.ownership.aside(question)
        current.view.totals.usage[model] += usage
        columns = desk.screen.columns
        head = blocks.message(("◇", "bold blue"), question, "blue", columns, "side question")
        desk.printer.emit(
            head + markdown.render(answer.strip() or "The model could not answer without a tool.", columns)
        )
