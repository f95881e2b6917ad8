"""Opening the store and the agent, and changing which one session the terminal shows."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

import luff
from luff.agent import Agent
from luff.core.text import counted
from luff.errors import ConflictError, LuffError
from luff.options import AgentOptions, leave_open
from luff.presentation.status import activity_of
from luff.session import Session
from luff.settings import files
from luff.settings.home import current_folder, store_location
from luff.store import Store, open_store
from luff.store.search import Search
from luff.terminal import first_run, paint, worktree_offers
from luff.terminal.attention import Attention
from luff.terminal.conversation import Conversation
from luff.terminal.launch import CHOOSE, Launch
from luff.terminal.leftovers import Leftovers
from luff.terminal.menu import Choice
from luff.terminal.overview import Overview
from luff.terminal.printer import Printer
from luff.terminal.screen import Backdrop, Screen

WATCH_SECONDS = 2  # between two looks at the other sessions


class Switcher:
    def __init__(
        self, screen: Screen, launch: Launch, commands: Sequence[Choice], tasks: asyncio.TaskGroup, leftovers: Leftovers
    ) -> None:
        self.screen, self.printer = screen, Printer(screen)
        self._launch, self._commands, self._tasks, self._loop = launch, commands, tasks, asyncio.get_running_loop()
        self._background: set[asyncio.Task[None]] = set()  # all that ends with the open session
        self._told: set[str] = set()
        self._leftovers, self._stack, self._attention = leftovers, leftovers.resources, Attention(screen)
        self._attached: set[str] = set()  # the sessions that outlive the terminal
        self._shown: set[str] = set()
        self._is_closed = self._is_detaching = False
        self._offering: asyncio.Task[None] | None = None
        self._current: Conversation | None = None
        self.agent: Agent

    @property
    def current(self) -> Conversation:
        assert self._current, "actions are only taken while a session is open"
        return self._current

    async def open(self) -> None:
        launch, folder = self._launch, current_folder()
        home = Path.home()
        where = f"~/{folder.relative_to(home).as_posix()}" if folder.is_relative_to(home) else str(folder)
        self.printer.emit(
            [paint.line(None, ("◢ Luff", "bold cyan"), (f" {luff.__version__}  {where.removesuffix('/.')}", "dim"))]
        )
        store = await open_store(store_location(files.load_own().store))
        self._stack.callback(store.close)
        if not launch.trust:
            await first_run.ask_trust(self.screen, self.printer, folder)
        options = self._options()
        if not launch.resume and await first_run.choose_models(self.screen, self.printer, options, store):
            options = self._options()
        self.agent = self._new_agent(options, store)
        if launch.resume == CHOOSE:
            running = [each for each in await self.agent.sessions(limit=2) if each.summary.busy]
            if launch.attaches and len(running) == 1:
                session = await self.agent.session(running[0].summary.id)
            else:
                session = await self.overview().choose() or await self.agent.new_session()
        elif launch.resume:
            session = await self.agent.resumed(launch.resume)
        else:
            worktree = launch.worktree or await worktree_offers.wants_worktree(
                self.agent, self.screen, self.printer, has_task=bool(launch.prompt)
            )
            session = await self.agent.new_session(launch.session_id, worktree=worktree)
        if launch.attaches and (await session.summary()).title:
            self._attached.add(session.id)
        await self.show(session, is_named_at_launch=True)

    def overview(self) -> Overview:
        open_id = self._current.session.id if self._current else ""
        return Overview(self.agent, self.screen, self.printer, self._leftovers, open_id)

    def detach(self) -> None:
        """Quit, and leave the open session's work going."""
        self._is_detaching = True
        self.screen.quit()

    async def close(self) -> None:
        self._is_closed = True
        await self._leave(farewell=True)
        for session in self._leftovers.running:
            self.printer.say(f"This goes on in the background: luff attach {session.id}")

    async def show(self, session: Session, *, is_named_at_launch: bool = False) -> None:
        """Run this session in place of the open one, which stays open if that fails, and else finishes its work."""
        if self._current and self._current.session.id == session.id:
            return
        is_busy, elsewhere = (await session.summary()).busy, False
        if not is_named_at_launch:
            session.ownership.only_visit()
        # To look at a session whose process has died is not to go on with it.
        if is_named_at_launch or not is_busy or await session.is_attended():
            try:
                await session.ownership.occupy()
            except ConflictError:
                elsewhere = True
        if elsewhere or (is_busy and not is_named_at_launch and session.id not in self._shown):
            self._attached.add(session.id)
        self._shown.add(session.id)
        self._leftovers.take_back(session)
        await self._leave()
        root = Path((await session.summary()).workspace)
        self.screen.draft.workspace = str(root)
        conversation = Conversation(
            session, root, self._attention, self.screen, self.printer, self.agent.models.directory, self._commands
        )
        await conversation.replay()
        self._current = self.screen.backdrop = conversation
        conversation.may_ring = self.agent.options.settings.alerts
        if elsewhere:
            self.printer.say("Another process runs this session. It goes on if you quit.")
        self.spawn(self._watch_others(conversation))
        self.spawn(self._watch_runner(conversation))
        self.spawn(conversation.follow())
        self._watch_worktree()
        self.screen.repaint()

    @contextlib.asynccontextmanager
    async def moving(self) -> AsyncIterator[None]:
        """Inside, the open session enters or leaves a worktree."""
        yield
        await self.current.catch_up()
        await self.current.move_to(root := Path(self.current.view.summary.workspace))
        self.screen.draft.workspace = str(root)
        self._watch_worktree()

    def _watch_worktree(self) -> None:
        if self._offering:
            self._offering.cancel()
        if self.current.view.summary.worktree:
            self._offering = self.spawn(worktree_offers.offer_when_done(self.current, self.printer, self.screen))

    async def start_afresh(self) -> None:
        """Open a new session, with the providers as the settings now give them."""
        earlier = self.agent
        agent = self._new_agent(self._options(), earlier.store)
        session = await agent.new_session()
        await self._leave()
        if not self._leftovers.running:
            await earlier.close()
        self.agent = agent
        await self.show(session)

    async def reload(self) -> None:
        """Apply the settings files as they now stand. The open session keeps its approval mode."""
        options = self.agent.options
        settings = options.read_settings(options.workspace) if options.read_settings else options.settings
        await self.current.session.set_mode(self.current.view.summary.config.approval_mode)
        await self.agent.reconfigure(replace(options, settings=settings))

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        async def reported() -> None:
            try:
                await work
            except LuffError as error:
                self.printer.error(str(error))

        task = self._tasks.create_task(reported())
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        task.add_done_callback(lambda _: work.close())  # in case it was cancelled before it began
        return task

    async def _watch_others(self, conversation: Conversation) -> None:
        """It rings for those that this process runs, since they have no terminal but this one."""
        known: set[str] = set()
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            with contextlib.suppress(LuffError):
                others = [
                    it for it in await self.agent.store.find(Search(busy=True)) if it.id != conversation.session.id
                ]
                asking = {it.id: it for it in others if it.questions and it.owner == self.agent.options.role.owner}
                ours = {session.id for session in self._leftovers.running}
                for id in (asking.keys() & ours) - known if conversation.may_ring else ():
                    self._attention.call(asking[id].title, activity_of(asking[id]))
                if len(asking) != conversation.others_waiting:
                    conversation.others_waiting = len(asking)
                    self.screen.repaint()
                known = set(asking)

    async def _watch_runner(self, conversation: Conversation) -> None:
        """A process that has died says nothing."""
        summary, told_at = conversation.view.summary, 0
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            with contextlib.suppress(LuffError):
                if summary.turn and summary.seq != told_at and not await conversation.session.is_attended():
                    await conversation.catch_up()
                    if summary.turn:
                        told_at = summary.seq
                        self.printer.warn("The process that ran this session has stopped. /continue goes on here.")

    def _new_agent(self, options: AgentOptions, store: Store) -> Agent:
        agent = self._leftovers.agent = Agent.of(options, store)
        self._stack.push_async_callback(agent.close)
        return agent

    def _options(self) -> AgentOptions:
        return replace(self._launch.options(self._notify, self._confirm, leave_open), interactive=True)

    def _notify(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._loop.call_soon_threadsafe(self.printer.warn, text)

    def _confirm(self, question: str) -> bool:
        """It is called in a thread."""
        return (
            not self._is_closed
            and asyncio.run_coroutine_threadsafe(
                first_run.ask_download(self.screen, self.printer, question), self._loop
            ).result()
        )

    async def _leave(self, *, farewell: bool = False) -> None:
        for task in (tasks := list(self._background)):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if conversation := self._current:
            self._current, self.screen.question = None, None
            session, summary = conversation.session, await conversation.session.summary()
            with_jobs = self._is_detaching and self._launch.leave_terminal is not None
            is_at_work = (summary.busy and not summary.cancelling) or (with_jobs and bool(summary.jobs))
            may_go_on = not farewell or self._is_detaching or session.id in self._attached
            if goes_on := is_at_work and may_go_on and await session.is_attended():
                self._leftovers.keep(session, with_jobs=with_jobs)
            else:
                await self.agent.release(session)
            await conversation.catch_up()
            self.screen.backdrop, self.screen.question = Backdrop(), None
            if goes_on and not farewell:
                self.printer.say("That session goes on. /sessions leads back to it.")
            elif goes_on and not session.ownership.runs_here:
                self.printer.say(f"This goes on in the background: luff attach {session.id}")
            elif summary.title and not goes_on:
                self.printer.say(f"To go back to {'this' if farewell else 'that'} session: luff -r {session.id}")
            if summary.worktree and summary.worktree_changed and not goes_on:
                self.printer.say(f"Its worktree is kept: luff worktree diff|bring-back|discard --session {session.id}")
            if waiting := conversation.view.waiting:
                self.printer.say(f"It keeps {counted(len(waiting), 'waiting message')}.")
