"""Opening the store and the agent, and changing which one session the terminal shows."""

import asyncio
import contextlib
import dataclasses
from collections.abc import Coroutine, Sequence
from pathlib import Path
from typing import Any

import luff
from luff.agent import Agent
from luff.core.text import counted
from luff.errors import ConflictError, LuffError
from luff.options import AgentOptions, leave_open
from luff.session import Session
from luff.settings import files
from luff.settings.home import current_folder, store_location
from luff.store import Store, open_store
from luff.terminal import first_run, paint
from luff.terminal.conversation import Conversation
from luff.terminal.launch import Launch
from luff.terminal.menu import Choice
from luff.terminal.printer import Printer
from luff.terminal.screen import Backdrop, Screen


class Switcher:
    def __init__(self, screen: Screen, launch: Launch, commands: Sequence[Choice], tasks: asyncio.TaskGroup) -> None:
        self.screen, self.printer = screen, Printer(screen)
        self._launch, self._commands, self._tasks, self._loop = launch, commands, tasks, asyncio.get_running_loop()
        self._background: set[asyncio.Task[None]] = set()  # all that ends with the open session
        self._told: set[str] = set()
        self._stack = contextlib.AsyncExitStack()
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
        opening = self.agent.resumed(launch.resume) if launch.resume else self.agent.new_session(launch.session_id)
        await self.show(await opening)

    async def close(self) -> None:
        try:
            await self._leave(farewell=True)
        finally:
            await self._stack.aclose()

    async def show(self, session: Session) -> None:
        """Run this session in place of the open one, which stays open if that fails."""
        try:
            await session.ownership.occupy()
            elsewhere = False
        except ConflictError:
            elsewhere = True
        await self._leave()
        root = Path((await session.summary()).workspace)
        self.screen.draft.workspace = str(root)
        conversation = Conversation(
            session, root, self.screen, self.printer, self.agent.models.directory, self._commands
        )
        await conversation.replay()
        self._current = self.screen.backdrop = conversation
        if elsewhere:
            self.printer.warn("Another process runs this session. You can follow and steer it from here.")
        self.spawn(conversation.follow())
        self.screen.repaint()

    async def start_afresh(self) -> None:
        """Open a new session, with the providers as the settings now give them."""
        earlier = self.agent
        agent = self._new_agent(self._options(), earlier.store)
        session = await agent.new_session()
        await self._leave()
        await earlier.close()
        self.agent = agent
        await self.show(session)

    async def reload(self) -> None:
        """Apply the settings files as they now stand. The open session keeps its approval mode."""
        options = self.agent.options
        settings = options.read_settings(options.workspace) if options.read_settings else options.settings
        await self.current.session.set_mode(self.current.view.summary.config.approval_mode)
        await self.agent.reconfigure(dataclasses.replace(options, settings=settings))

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

    def _new_agent(self, options: AgentOptions, store: Store) -> Agent:
        agent = Agent.of(options, store)
        self._stack.push_async_callback(agent.close)
        return agent

    def _options(self) -> AgentOptions:
        return dataclasses.replace(self._launch.options(self._notify, self._confirm, leave_open), interactive=True)

    def _notify(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._loop.call_soon_threadsafe(self.printer.warn, text)

    def _confirm(self, question: str) -> bool:
        """It is called in a thread."""
        return asyncio.run_coroutine_threadsafe(
            first_run.ask_download(self.screen, self.printer, question), self._loop
        ).result()

    async def _leave(self, *, farewell: bool = False) -> None:
        for task in (tasks := list(self._background)):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if conversation := self._current:
            self._current, self.screen.question = None, None
            await self.agent.release(conversation.session)
            await conversation.catch_up()
            self.screen.backdrop, self.screen.question = Backdrop(), None
            if conversation.view.summary.title:
                self.printer.say(
                    f"To go back to {'this' if farewell else 'that'} session: luff -r {conversation.session.id}"
                )
            if waiting := conversation.view.waiting:
                self.printer.say(f"It keeps {counted(len(waiting), 'waiting message')}.")
