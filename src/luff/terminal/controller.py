"""The actions that keys ask for, carried out one at a time. Text that cannot be sent goes back to the draft."""

import asyncio
import contextlib
from collections.abc import Awaitable
from typing import get_args

from luff.core import attached, goals
from luff.core.conversation import Image
from luff.core.events import ApprovalMode, Goal, QuestionAsked, When
from luff.core.inbox import OutgoingMessage, checked_goal
from luff.errors import ConflictError, LuffError
from luff.sessions.images import load_images
from luff.sessions.mailbox import only_for_the_user
from luff.settings import files
from luff.terminal import attachments, commands, markdown
from luff.terminal.app import Launch
from luff.terminal.conversation import EDITED, IN_PROJECT
from luff.terminal.desk import Desk
from luff.terminal.local_tasks import LocalTasks
from luff.terminal.screen import Screen

# The cycle of modes passes through `yolo`, so a wider mode only counts once the user has stayed on it.
MODE_SECONDS = 1.0

_MODES: tuple[ApprovalMode, ...] = get_args(ApprovalMode)


class Controller:
    def __init__(self, screen: Screen, launch: Launch) -> None:
        self._screen, self._launch = screen, launch
        self._images = load_images(launch.images)  # for the first message
        self._widening: asyncio.Task[None] | None = None
        self.desk: Desk
        self.errands: LocalTasks

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                self.desk = Desk(self._screen, self._launch, commands.suggestions(), tasks)
                self.errands = LocalTasks(self.desk)
                try:
                    await self._serve()
                finally:
                    await self.desk.close()
        except ExceptionGroup as errors:
            while isinstance(error := errors.exceptions[0], ExceptionGroup):
                errors = error
            raise error from None

    async def submit(self, text: str, when: When | None = None, goal: Goal | None = None) -> None:
        try:
            await self.send(text, when, goal=goal)
        except LuffError:
            self._screen.draft.give_back([text])
            raise

    async def obey(self, line: str) -> None:
        """Carry out a line that starts with / or !."""
        if line.startswith("!"):
            return self.errands.run_command(line.lstrip("!").strip(), shared=not line.startswith("!!"))
        (name, *argument), command = line[1:].split(maxsplit=1), None
        try:
            return await (command := commands.find(name)).run(self, "".join(argument).strip())
        except LuffError:
            if command is None or command.needs_text:
                self._screen.draft.give_back([line])
            raise

    async def send(
        self, typed: str, when: When | None, *, pin: bool = False, to: str | None = None, goal: Goal | None = None
    ) -> None:
        await self._apply_mode()
        text, images = self.with_attachments(typed, self.desk.current.outputs)
        outgoing = OutgoingMessage(text, when, images=self._images + images, pin=pin, to=to, goal=goal)
        receipt = await self.desk.current.ownership.send(outgoing)
        self._images, self.desk.current.outputs = (), []
        if receipt.note:
            self._screen.say(receipt.note)

    async def revise(self, id: str, typed: str, when: When | None = None) -> None:
        """Change a waiting message or, with no text, withdraw it."""
        current, to = self.desk.current, None
        try:
            if not typed.strip():
                await current.mailbox.withdraw(id)
                return
            receipt = await current.mailbox.receipt(id)
            stored, to = receipt.text, receipt.to
            text, images = (
                (None, None)
                if typed == attached.split(stored)[0]
                else self.with_attachments(typed, attached.outputs(stored))
            )
            await current.mailbox.edit(id, text, when, images)
        except LuffError as error:
            self._screen.draft.give_back([_addressed(typed, to)])
            if isinstance(error, ConflictError):
                kept = " Your new text is back in the editor: Enter sends it." if typed.strip() else ""
                raise ConflictError(f"Too late: that message is no longer waiting.{kept}") from None
            raise

    async def hurry(self) -> None:
        current = self.desk.current
        if current.view.summary.paused and current.view.waiting:
            await current.ownership.resume()
        for message in current.view.waiting:
            if message.when in ("next", "batch"):
                with contextlib.suppress(ConflictError):
                    await current.mailbox.edit(message.id, None, "now")

    async def cancel(self) -> None:
        """Stop the terminal's own errands if there are any, and otherwise the turn."""
        current = self.desk.current
        if self.errands.stop():
            return
        if turn := current.view.summary.turn:
            await current.mailbox.cancel(turn)
        returned, aims = [], {message.id: message.goal for message in current.view.waiting}
        try:
            for id, text in current.waiting():
                with contextlib.suppress(ConflictError):
                    receipt = await current.mailbox.withdraw(id)
                    current.outputs += attached.outputs(receipt.text)
                    returned.append(_as_command(aim) if (aim := aims[id]) else _addressed(text, receipt.to))
        finally:
            if returned:
                self._screen.draft.give_back(returned)

    async def answer(self, question: QuestionAsked, choice: str, reason: str | None = None) -> None:
        only_for_the_user("answers questions")
        if question.kind == "plan" and choice == EDITED:
            if edited := await self._screen.edit_elsewhere(question.text):
                await self.desk.current.mailbox.answer(question.id, "approve", edited)
            return
        if question.kind == "approval" and choice == IN_PROJECT:
            path = files.allow_in_project(self.desk.current.root, question.rules)
            self.desk.printer.say(f"Added {', '.join(question.rules)} to {path}.")
            await self.desk.reload()
            choice = "allow"
        await self.desk.current.mailbox.answer(question.id, choice, reason)

    async def cycle_mode(self) -> None:
        current = self.desk.current
        if not current.ownership.runner:
            raise ConflictError("The approval mode belongs to the process that runs this session.")
        current.chosen_mode = mode = _MODES[(_MODES.index(current.mode) + 1) % len(_MODES)]

        async def later() -> None:
            await asyncio.sleep(MODE_SECONDS)
            self._screen.do(lambda controller: controller._apply_mode(only=mode))

        if self._widening:
            self._widening.cancel()
        if _MODES.index(mode) <= _MODES.index(current.view.summary.config.approval_mode):
            await self._apply_mode()
        else:
            self._widening = self.desk.spawn(later())

    async def toggle_expanded(self) -> None:
        transcript = self.desk.current.transcript
        transcript.expanded = not transcript.expanded
        if transcript.expanded:
            transcript.unfold()
        self._screen.say(
            "Output is shown in full. Ctrl+O folds it again." if transcript.expanded else "Output is folded."
        )

    async def _serve(self) -> None:
        await self.desk.open()
        self.desk.spawn(asyncio.to_thread(markdown.load_common_lexers))
        goal = checked_goal(self._launch.goal, self._launch.until)
        if prompt := self._launch.prompt or (goal and goals.prompt_for(goal)):
            await self._reporting(self.submit(prompt, goal=goal))
        while True:
            action = await self._screen.actions.get()
            await self._reporting(self.desk.current.catch_up())
            await self._reporting(action(self))
            self._screen.unfinished -= 1
            self._screen.repaint()

    async def _reporting(self, work: Awaitable[None]) -> None:
        try:
            await work
        except LuffError as error:
            self.desk.printer.error(str(error))

    async def _apply_mode(self, only: ApprovalMode | None = None) -> None:
        current = self.desk.current
        if (mode := current.chosen_mode) and only in (None, mode):
            try:
                await current.ownership.change(mode=mode)
                await current.catch_up()
            finally:
                current.chosen_mode = None

    def with_attachments(self, typed: str, outputs: list[tuple[str, str]]) -> tuple[str, tuple[Image, ...]]:
        current = self.desk.current
        runner = current.ownership.runner
        workspace = runner.environment.workspace if runner else self.desk.host.workspace(current.view.summary)
        return attachments.attach(typed, workspace, self._screen.draft.pasted, outputs)


def _addressed(text: str, to: str | None) -> str:
    return f"/to {to} {text}" if to else text


def _as_command(goal: Goal) -> str:
    return f"/until {goal.until}" if goal.until else f"/goal {goal.text}"
