"""The actions that keys ask for, carried out one at a time. Text that cannot be sent goes back to the draft."""

import asyncio
import contextlib
import gc
from collections.abc import Awaitable
from typing import get_args

from luff.agent import Agent
from luff.caller import only_for_the_user
from luff.core import attached, goals, typed_answers
from luff.core.conversation import Image
from luff.core.events import ApprovalMode, Goal, QuestionAsked, When
from luff.core.inbox import checked_goal
from luff.errors import ConflictError, LuffError, UsageError
from luff.images import load_images
from luff.session import Session
from luff.terminal import markdown, permissions
from luff.terminal.answers import EDITED, IN_PROJECT, OTHER_RULE
from luff.terminal.conversation import Conversation
from luff.terminal.launch import Launch
from luff.terminal.leftovers import Leftovers
from luff.terminal.local_tasks import LocalTasks
from luff.terminal.printer import Printer
from luff.terminal.screen import FRAME_SECONDS, Screen
from luff.terminal.slash import SlashCommands
from luff.terminal.switcher import Switcher
from luff.tools import attachments

# The cycle of modes passes through `yolo`, so a wider mode only counts once the user has stayed on it.
MODE_SECONDS = 1.0

_MODES: tuple[ApprovalMode, ...] = get_args(ApprovalMode)


class Controller:
    def __init__(
        self, screen: Screen, launch: Launch, commands: "SlashCommands[Controller]", leftovers: Leftovers
    ) -> None:
        self._leftovers = leftovers
        self.screen, self._launch, self._commands = screen, launch, commands
        self._images = load_images(launch.images)  # for the first message
        self._as_of: int | None = None  # of the draft that the current action comes from
        self._widening: asyncio.Task[None] | None = None
        self.switcher: Switcher
        self.local_tasks: LocalTasks

    @property
    def current(self) -> Conversation:
        return self.switcher.current

    @property
    def session(self) -> Session:
        return self.switcher.current.session

    @property
    def agent(self) -> Agent:
        return self.switcher.agent

    @property
    def printer(self) -> Printer:
        return self.switcher.printer

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                self.switcher = Switcher(
                    self.screen, self._launch, self._commands.suggestions(), tasks, self._leftovers
                )
                self.local_tasks = LocalTasks(self.switcher)
                try:
                    await self._serve()
                finally:
                    await self.switcher.close()
        except ExceptionGroup as errors:
            while isinstance(error := errors.exceptions[0], ExceptionGroup):
                errors = error
            raise error from None

    async def submit(
        self, text: str, when: When | None = None, goal: Goal | None = None, *, as_of: int | None = None
    ) -> None:
        self._as_of = self._as_of if as_of is None else as_of
        try:
            await self.send(text, when, goal=goal)
        except LuffError:
            self.screen.draft.give_back([text], self._as_of)
            raise

    async def obey(self, line: str, *, as_of: int | None = None) -> None:
        """Carry out a line that starts with / or !."""
        self._as_of = as_of
        if line.startswith("!"):
            return self.local_tasks.run_command(line.lstrip("!").strip(), shared=not line.startswith("!!"))
        name, *argument = line[1:].split(maxsplit=1)
        if not self._commands.has(name) and any(it.name == name.lower() for it in await self.session.commands()):
            return await self.submit(line, as_of=as_of)
        command = None
        try:
            command = self._commands.find(name)
            return await command.run(self, "".join(argument).strip())
        except LuffError:
            if command is None or command.needs_text:
                self.screen.draft.give_back([line], as_of)
            raise

    async def send(
        self,
        typed: str,
        when: When | None = None,
        *,
        pin: bool = False,
        to: str | None = None,
        goal: Goal | None = None,
    ) -> None:
        await self.apply_mode()
        text, images = await self.with_attachments(typed, self.current.outputs)
        goal, as_of = goal or Goal(), self._as_of
        if as_of is not None:  # It may be another session's.
            as_of = min(as_of, self.current.view.summary.seq)
        receipt = await self.session.send(
            text,
            when=when,
            images=self._images + images,
            pin=pin,
            to=to,
            goal=goal.text or None,
            until=goal.until or None,
            as_of=as_of,
        )
        self._images, self.current.outputs = (), []
        if receipt.note:
            self.screen.say(receipt.note)

    async def revise(self, id: str, typed: str, when: When | None = None, *, as_of: int | None = None) -> None:
        """Change a waiting message or, with no text, withdraw it."""
        current, to = self.current, None
        try:
            if not typed.strip():
                await current.session.withdraw(id)
                return
            receipt = await current.session.receipt(id)
            stored, to = receipt.text, receipt.to
            if typed == attached.split(stored)[0]:
                await current.session.edit(id, when=when)
            else:
                text, images = await self.with_attachments(typed, attached.outputs(stored))
                await current.session.edit(id, text, when=when, images=images, as_of=as_of)
        except LuffError as error:
            self.screen.draft.give_back([_addressed(typed, to)], as_of)
            if isinstance(error, ConflictError):
                kept = " Your new text is back in the editor: Enter sends it." if typed.strip() else ""
                raise ConflictError(f"Too late: that message is no longer waiting.{kept}") from None
            raise

    async def hurry(self) -> None:
        current = self.current
        if current.view.summary.halted and current.view.waiting:
            await current.session.resume()
        elif current.view.summary.brake.is_paused:
            self.screen.say("It is paused. Ctrl+P goes on.")
        await self.session.hurry()

    async def toggle_pause(self) -> None:
        if self.current.view.summary.brake.is_paused:
            await self.session.resume()
        elif not await self.session.pause():
            self.screen.say("Nothing is running.")

    async def cancel(self) -> None:
        """Stop the terminal's own tasks if there are any, and otherwise the turn."""
        current = self.current
        if self.local_tasks.stop():
            return
        if turn := current.view.summary.turn:
            await current.session.cancel(turn)
        elif current.view.summary.brake.is_paused:
            await current.session.cancel()
        as_of = min((message.as_of for message in current.view.waiting), default=None)
        returned, aims = [], {message.id: message.goal for message in current.view.waiting}
        try:
            for id, text in current.waiting():
                with contextlib.suppress(ConflictError):
                    receipt = await current.session.withdraw(id)
                    current.outputs += attached.outputs(receipt.text)
                    returned.append(_as_command(aim) if (aim := aims[id]) else _addressed(text, receipt.to))
        finally:
            if returned:
                self.screen.draft.give_back(returned, as_of)

    async def answer_in_words(self, question: QuestionAsked, text: str) -> None:
        if question.kind != "agent":
            raise UsageError("This question takes one of its choices.")
        typed_answers.check_was_seen(question.seq, self._as_of)
        await self.answer(question, text)

    async def answer(self, question: QuestionAsked, choice: str, reason: str | None = None) -> None:
        only_for_the_user("answers questions")
        await self.current.typing.let_go()  # They mean the call to run, whatever is in the draft.
        if question.kind == "plan" and choice == EDITED:
            if edited := await self.screen.edit_elsewhere(question.text):
                await self.session.answer(question.id, "approve", reason=edited)
            return
        if question.kind == "approval" and choice == IN_PROJECT:
            await permissions.keep(self.switcher, question.rules, in_project=True)
            choice = "allow"
        elif question.kind == "approval" and choice == OTHER_RULE:
            if not await permissions.edit_offer(self.switcher, question):
                return
            choice = "allow"
        await self.session.answer(question.id, choice, reason=reason)

    async def cycle_mode(self) -> None:
        current = self.current
        if not (current.session.ownership.runs_here or current.view.summary.owner == self.agent.options.role.owner):
            raise ConflictError("The approval mode belongs to the process that runs this session.")
        current.chosen_mode = mode = _MODES[(_MODES.index(current.mode) + 1) % len(_MODES)]

        async def later() -> None:
            await asyncio.sleep(MODE_SECONDS)
            self.screen.do(lambda controller: controller.apply_mode(only=mode))

        if self._widening:
            self._widening.cancel()
        if _MODES.index(mode) <= _MODES.index(current.view.summary.config.approval_mode):
            await self.apply_mode()
        else:
            self._widening = self.switcher.spawn(later())

    async def toggle_expanded(self) -> None:
        transcript = self.current.transcript
        transcript.expanded = not transcript.expanded
        if transcript.expanded:
            transcript.unfold()
        self.screen.say(
            "Output is shown in full. Ctrl+O folds it again." if transcript.expanded else "Output is folded."
        )

    async def _warm_up(self) -> None:
        await asyncio.sleep(2 * FRAME_SECONDS)  # The session is shown first.
        await asyncio.to_thread(markdown.warm_up)

    async def _serve(self) -> None:
        await self.switcher.open()
        gc.freeze()  # so that no later collection has to walk through the modules, or a long history
        gc.enable()
        self.switcher.spawn(self._warm_up())
        goal = checked_goal(self._launch.goal, self._launch.until)
        if prompt := self._launch.prompt or (goal and goals.prompt_for(goal)):
            await self._reporting(self.submit(prompt, goal=goal))
        while True:
            action = await self.screen.actions.get()
            await self._reporting(self.current.catch_up())
            await self._reporting(action(self))
            self._as_of = None
            self.screen.unfinished -= 1
            self.screen.repaint()

    async def _reporting(self, work: Awaitable[None]) -> None:
        try:
            await work
        except LuffError as error:
            self.printer.error(str(error))

    async def apply_mode(self, only: ApprovalMode | None = None) -> None:
        current = self.current
        if (mode := current.chosen_mode) and only in (None, mode):
            try:
                await current.session.set_mode(mode)
                await current.catch_up()
            finally:
                current.chosen_mode = None

    async def with_attachments(self, typed: str, outputs: list[tuple[str, str]]) -> tuple[str, tuple[Image, ...]]:
        environment = self.session.ownership.environment
        workspace = environment.workspace if environment else await self.session.workspace()
        text, images = attachments.attach(typed, workspace, self.screen.draft.pasted, outputs)
        return await self.session.expanded(text, pasted=self.screen.draft.pasted), images


def _addressed(text: str, to: str | None) -> str:
    return f"/to {to} {text}" if to else text


def _as_command(goal: Goal) -> str:
    return f"/until {goal.until}" if goal.until else f"/goal {goal.text}"
