"""One open session on the screen: it follows the events, and puts their questions."""

import asyncio
import contextlib
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from luff.core import attached, timeline
from luff.core import events as ev
from luff.core.events import ApprovalMode, Event
from luff.core.mentions import Mentionable
from luff.core.text import counted
from luff.errors import LuffError
from luff.presentation.alerts import alert_for
from luff.presentation.previews import preview_of
from luff.routing.directory import Directory
from luff.session import Session
from luff.terminal import live, paint
from luff.terminal.answers import choices_for
from luff.terminal.attention import Attention
from luff.terminal.completion import STALE_SECONDS, Paths, with_resources
from luff.terminal.menu import Choice, Menu
from luff.terminal.printer import Printer
from luff.terminal.screen import Backdrop, Lines, Screen
from luff.terminal.transcript import Transcript
from luff.terminal.typing_hold import TypingHold
from luff.terminal.view import View
from luff.tools.workspace import Workspace

REPLAYED_STEPS = 30
TICK_SECONDS = 0.1


class Conversation(Backdrop):
    def __init__(
        self,
        session: Session,
        root: Path,
        attention: Attention,
        screen: Screen,
        printer: Printer,
        directory: Directory,
        commands: Sequence[Choice],
    ) -> None:
        self.session, self.root, self.view = session, root, View(session.id)
        self.transcript = Transcript(self.view, printer.emit, lambda: screen.columns, self._preview)
        self.typing = TypingHold(session, self.view, screen)
        self._workspace: Workspace | None = None
        self.chosen_mode: ApprovalMode | None = None  # shown already, and not yet applied
        self.outputs: list[tuple[str, str]] = []  # of the user's commands, to go with the next message
        self.local_tasks: dict[object, str] = {}  # what the terminal itself is doing beside the turn
        self._screen, self._printer, self._directory, self._commands = screen, printer, directory, commands
        self.may_ring = False  # What is replayed is no news.
        self.others_waiting = 0  # how many other sessions need the user
        self._attention = attention
        self._asked: ev.QuestionAsked | None = None
        self._resources: list[Mentionable] = []
        self._wants_offers = asyncio.Event()
        self._windows: dict[str, int] = {}
        self._paths = self._paths_in(root)

    async def move_to(self, root: Path) -> None:
        self.root, self._paths = root, self._paths_in(root)
        self._workspace = await self.session.workspace()

    def _paths_in(self, root: Path) -> Paths:
        loop = asyncio.get_running_loop()
        return Paths(root, lambda: loop.call_soon_threadsafe(self._suggest_again))

    @property
    def mode(self) -> ApprovalMode:
        return self.chosen_mode or self.view.summary.config.approval_mode

    async def replay(self) -> None:
        """Fold all that is stored, and print the end of it."""
        with contextlib.suppress(LuffError):  # Its folder may be gone, which the next message will say.
            self._workspace = await self.session.workspace()
        events = [event async for batch in self.session.stored() for event in batch]
        line = timeline.line_to(events, events[-1].seq)  # What a rewind has left behind is not shown again.
        steps = [event.seq for event in line if type(event) is ev.StepStarted]
        start = steps[-REPLAYED_STEPS] if len(steps) > REPLAYED_STEPS else 0
        if start:
            self._printer.say(
                f"… {len(steps) - REPLAYED_STEPS:,} earlier steps: luff watch --session {self.session.id}"
            )
        shown = {event.seq for event in line if event.seq >= start}
        for event in events:
            if event.seq in shown:
                self._take(event)
            elif type(event) not in ev.DELTAS:  # Their replies have ended.
                self.view.apply(event)

    async def catch_up(self) -> None:
        """So that an action sees the effect of the one before it."""
        async for events in self.session.stored(self.view.summary.seq):
            for event in events:
                self._take(event)

    async def follow(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._tick())
            group.create_task(self._add_prompt_commands())
            group.create_task(self.typing.run())
            while True:
                try:
                    async for event in self.session.events(after=self.view.summary.seq):
                        self._take(event)
                except LuffError as error:
                    self._printer.error(f"{error} /continue tries again.")
                    await asyncio.sleep(5)

    def above(self, columns: int, rows: int) -> Lines:
        rest = live.work(self.view, self.transcript, columns)
        rest += [paint.line(columns, live.spinner(), f" {label}") for label in self.local_tasks.values()]
        rest += live.waiting(self.view, columns)
        reply = live.reply(self.transcript, columns, rows - len(rest) - 2)
        gap = reply and self._printer.group != self.transcript.reply_group
        return paint.fragments([*([[]] if gap else []), *reply, *([[]] if rest else []), *rest])

    def status(self, columns: int) -> Lines:
        if (model := self.view.main.route.upcoming) not in self._windows:
            self._windows[model] = self._directory.facts(model).working_window
        lines = live.status(self.view, self._windows[model], self.mode, columns)
        if count := self.others_waiting:
            need = f"  {counted(count, 'other session')} {'needs' if count == 1 else 'need'} you: /sessions"
            lines.append(paint.line(columns, (need, "yellow")))
        return paint.fragments(lines)

    def hint(self) -> str:
        summary, waiting = self.view.summary, self.view.waiting
        if summary.brake.is_paused:
            return "Ctrl+P goes on · what you send waits until then"
        if summary.turn and summary.brake.outrunning:
            return "Enter suspends what is running · Ctrl+P pauses"
        if summary.turn and any(message.when in ("next", "batch") for message in waiting):
            return "Enter sends it now · ↑ edits it"
        if summary.agents:
            return f"Enter steers all agents · /to {next(iter(summary.agents))} steers one · /agents"
        if summary.turn:
            return "Enter steers · Tab queues a follow-up · Ctrl+P pauses"
        return "Enter sends what is waiting · ↑ edits it" if waiting else "Describe a task · @ attaches · /help"

    def advice(self) -> str:
        draft = self._screen.draft
        is_question = draft.is_message and draft.buffer.text[-20:].rstrip().endswith(("?", "\uff1f"))
        if is_question and self.view.summary.turn and not self.view.state.questions:
            return "Only asking? With /btw before it, the work goes on undisturbed"
        return ""

    def note_key(self) -> None:
        self.typing.note_key()

    def last_shown(self) -> int:
        return self.view.summary.seq

    def suggestions(self, before_cursor: str, *, patient: bool) -> tuple[int, list[Choice]]:
        if re.fullmatch(r"/([a-z][\w:-]*)?", before_cursor) and self._screen.draft.buffer.text == before_cursor:
            self._wants_offers.set()
            return len(before_cursor), [each for each in self._commands if each.value.startswith(before_cursor)]
        if addressing := re.fullmatch(r"/to +(\w*)", before_cursor):
            agents = {**self.view.summary.agents, ev.MAIN: "the main agent alone"}
            found = [Choice(f"{id} ", id, title) for id, title in agents.items() if id.startswith(addressing[1])]
            return len(addressing[1]), found
        if mention := re.search(r"(?<!\S)@([^\s\"]{0,200})$", before_cursor[-202:]):
            self._wants_offers.set()
            files = self._paths.suggest(mention[1], patient=patient)
            return len(mention[0]), with_resources(files, self._resources, mention[1])
        return 0, []

    def waiting(self) -> list[tuple[str, str]]:
        return [(message.id, attached.split(message.text)[0]) for message in self.view.waiting]

    async def _add_prompt_commands(self) -> None:
        """An MCP server may come up late, so they are looked for again while the user is choosing one."""
        built_in = self._commands
        taken = {choice.value for choice in built_in}
        while True:
            with contextlib.suppress(LuffError):
                found, resources = await self.session.commands(), await self.session.resources()
                own = (
                    Choice(f"/{it.name} ", f"/{it.name} [{it.hint.strip('[]') or 'TEXT'}]", it.description)
                    for it in found
                )
                commands = [*built_in, *(choice for choice in own if choice.value not in taken)]
                if (commands, resources) != (self._commands, self._resources):
                    self._commands, self._resources = commands, resources
                    if self._wants_offers.is_set():
                        self._suggest_again()
            self._wants_offers.clear()
            await asyncio.sleep(STALE_SECONDS)
            await self._wants_offers.wait()

    def _preview(self, held: ev.ToolHeld) -> ev.Preview | None:
        return preview_of(held.name, held.arguments, self._workspace) if self._workspace else None

    def _take(self, event: Event) -> None:
        if event.seq > self.view.summary.seq:
            if self.may_ring and (alert := alert_for(event, self.view.state)):
                self._attention.call(self.view.summary.title, alert.text)
            self.transcript.show(event)
            self.view.apply(event)
            if not isinstance(event, ev.DELTAS):
                self._attention.show(self.view.summary)
            self._sync_question(self.view.state.questions)
            self._screen.repaint()

    def _sync_question(self, questions: Mapping[str, ev.QuestionAsked]) -> None:
        question = next(iter(questions.values()), None)
        if question is not self._asked:
            self._asked = question
            self._screen.question = (
                Menu(choices_for(question, self.root), self._answerer(question)) if question else None
            )

    def _answerer(self, question: ev.QuestionAsked) -> Callable[[str], None]:
        return lambda choice: self._screen.do(lambda controller: controller.answer(question, choice))

    def _suggest_again(self) -> None:
        if not (self._screen.completions and self._screen.completions.highlighted):
            self._screen.suggest()
            self._screen.repaint()

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            if self.view.summary.turn or self.view.main.calls.jobs or self.local_tasks:
                self._screen.repaint()
