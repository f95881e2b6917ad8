"""The way in, for the library's users and for every face."""

import asyncio
import contextlib
import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_args

from luff.assembly.builder import EnvironmentBuilder
from luff.core.chain import Chain
from luff.core.conversation import Call
from luff.core.effort import Effort, checked_effort
from luff.core.events import ApprovalMode, Budget
from luff.core.inbox import checked_budget, checked_id
from luff.core.mentions import PromptCommand
from luff.core.policy import Limits
from luff.core.summary import Summary
from luff.core.verdicts import Verdict
from luff.errors import ConflictError, LuffError, NotFoundError, UsageError
from luff.options import AgentOptions, OnQuestion, Role, SessionOptions
from luff.presentation.status import Listed
from luff.routing.health import Health, ModelHealth
from luff.routing.policy import default_choice
from luff.routing.strategies import Strategy
from luff.selection import overview
from luff.selection.health_store import HealthStore
from luff.selection.models import ModelChoice, Models
from luff.selection.router import Router
from luff.session import Session
from luff.sessions import listing, projects
from luff.sessions.mailbox import Mailbox
from luff.sessions.manager import SessionManager
from luff.settings import files, schema
from luff.settings.home import store_location
from luff.settings.project import checked_folder
from luff.store import Store, open_store
from luff.tools import toolbox
from luff.tools.base import Tool
from luff.tools.hooks import Hook

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

log = logging.getLogger("luff")


class Agent:
    """A model, some tools and a workspace. Use it in `async with`; leaving that cancels what is still running.

    `docs/library.md` describes each argument.
    """

    def __init__(
        self,
        model: ModelChoice | None = None,
        *,
        effort: Effort | None = None,
        workspace: str | os.PathLike[str] = ".",
        add_dirs: Iterable[str | os.PathLike[str]] = (),
        tools: Iterable[Callable[..., Any]] = (),
        builtin_tools: bool | Iterable[str] = True,
        instructions: str | None = None,
        approval_mode: ApprovalMode | None = None,
        on_question: OnQuestion | None = None,
        hooks: Iterable[Hook] = (),
        sandbox: bool = False,
        keep_jobs: bool = False,
        strategies: Iterable[Strategy] = (),
        settings: Mapping[str, Any] | bool = False,
        store: str | os.PathLike[str] | None = None,
        max_steps: int | None = None,
        max_time: float | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        allow_download: bool = False,
        tracer_provider: "TracerProvider | None" = None,
    ) -> None:
        root = checked_folder(Path(workspace).expanduser())
        limits = {"max_steps": max_steps, "max_time": max_time, "max_tokens": max_tokens, "max_cost": max_cost}
        for name, limit in limits.items():
            if limit is not None and not limit > 0:
                raise UsageError(f"{name} must be more than 0, not {limit!r}.")
        options = AgentOptions(
            role=Role.LIBRARY,
            workspace=root,
            settings=files.load(root, log.warning) if settings is True else schema.parse(settings or {}, "settings"),
            limits=Limits(max_steps or Limits().steps, max_time, max_tokens, max_cost),
            consent=lambda question: allow_download,
            notify=log.warning,
            read_settings=(lambda other: files.load(other, log.warning)) if settings is True else None,
            model=model,
            effort=checked_effort(effort),
            approval_mode=_checked_mode(approval_mode),
            tools=tuple(map(Tool, tools)),
            builtin_tools=builtin_tools if isinstance(builtin_tools, bool) else tuple(builtin_tools),
            instructions=instructions,
            on_question=on_question,
            hooks=tuple(hooks),
            sandbox=sandbox,
            added_folders=[checked_folder(Path(folder).expanduser(), "The added folder") for folder in add_dirs],
            keeps_jobs=keep_jobs,
            strategies=tuple(strategies),
            tracer_provider=tracer_provider,
        )
        if not all(isinstance(hook, Hook) for hook in options.hooks):
            raise UsageError("`hooks` is a list of luff.Hook, as in luff.Hook('beforeTool', my_function).")
        if not all(map(callable, options.strategies)):
            raise UsageError(
                "Each of `strategies` is a function from a luff.RouteRequest to a luff.RouteChoice or None."
            )
        toolbox.assemble(options.builtin_tools, options.tools, None)  # A bad name is refused here.
        self._set_up(options, store)

    @classmethod
    def of(cls, options: AgentOptions, store: Store | None = None) -> "Agent":
        """For a face, which has options that the library does not. A `store` that it lends stays its own to close."""
        agent = cls.__new__(cls)
        agent._set_up(options, None)
        if store:
            agent._use(store)
        return agent

    def _set_up(self, options: AgentOptions, store: str | os.PathLike[str] | None) -> None:
        self._first_options, self._store_argument = options, store
        self._manager: SessionManager | None = None
        self._opening = asyncio.Lock()
        self._resources = contextlib.AsyncExitStack()

    @property
    def options(self) -> AgentOptions:
        return self._manager.builder.options if self._manager else self._first_options

    async def __aenter__(self) -> Self:
        await self._open()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Cancel the turns that run here, end their commands, and close the store. Sessions can be resumed."""
        try:
            await self._resources.aclose()
        finally:
            self._manager = None

    # Sessions

    async def session(self, id: str | None = None, *, context: object = None, create: bool = False) -> Session:
        """A new session, or the stored one with this `id`. With `create`, an unknown `id` names a new one.

        Opening a session starts nothing: `send`, `run` and `resume` do. A tool with a parameter named `context`
        gets the object given here.
        """
        if id is None:
            return await self.new_session(context=context)
        if create:
            with contextlib.suppress(ConflictError):
                await self.new_session(id)
        mailbox = Mailbox((await self._open()).store, checked_id(id, "session"))
        return self._session(mailbox, context, cursor=(await mailbox.summary()).seq)

    async def new_session(
        self,
        id: str | None = None,
        *,
        context: object = None,
        agent: str | None = None,
        model: str | None = None,
        effort: Effort | None = None,
        approval_mode: ApprovalMode | None = None,
        sandbox: bool = False,
        budget: Budget | None = None,
        published: bool = False,
        worktree: bool = False,
    ) -> Session:
        """A new session that differs from the others. `agent` names one of the settings' agents.

        The mode and the budget can only narrow this agent's own. Raises `ConflictError` if the `id` is taken.
        With `worktree`, it works in a git worktree and on a branch of its own.
        """
        options = SessionOptions(
            preset=agent,
            model=model,
            effort=checked_effort(effort),
            approval_mode=_checked_mode(approval_mode),
            published=published,
            sandbox=sandbox,
            budget=checked_budget(budget),
            worktree=worktree,
        )
        return self._session(await (await self._open()).create(id, options), context, cursor=1)

    async def recent(self, limit: int | None = None) -> list[Summary]:
        """Among the `limit` latest sessions of this project, those that this kind of program began and wrote to."""
        summaries = await projects.summaries((await self._open()).store, self.options.workspace, limit)
        return [summary for summary in summaries if summary.owner == self.options.role.owner and summary.title]

    async def sessions(
        self,
        search: str = "",
        *,
        limit: int | None = 50,
        offset: int = 0,
        everywhere: bool = False,
        urgent_first: bool = True,
    ) -> list[Listed]:
        """A page of this project's sessions, or of all. First come those that need the user, then those at work.

        Each word of `search` must be in the title, or in something that the user typed.
        """
        store, folder = (await self._open()).store, None if everywhere else self.options.workspace
        return await listing.page(store, folder, search, limit=limit, offset=offset, urgent_first=urgent_first)

    async def at_work_here(self) -> list[Summary]:
        """The sessions that are running a turn in the files that a new one would work in."""
        return await projects.at_work_in((await self._open()).store, self.options.workspace)

    async def resumed(self, id: str) -> Session:
        """As `session`, but the `id` may be "latest"."""
        if id != "latest":
            return await self.session(id)
        if recent := await self.recent(20) or await self.recent():
            return await self.session(recent[0].id)
        raise NotFoundError(f"There is no session to resume in {self.options.workspace}.")

    async def release(self, session: Session) -> None:
        """Stop running a session here. One that never had a message is deleted."""
        ran_here = session.ownership.runs_here
        await self._opened.release(session.id)
        if not ran_here or (summary := await session.summary()).title:
            return
        if summary.worktree:
            with contextlib.suppress(ConflictError):  # The user has worked there.
                await session.delete()
        else:
            await self.store.delete(session.id)

    def forget(self, idle_for: float) -> None:
        """Free the memory of sessions that have not been used for that many seconds. The store has all of them."""
        self._opened.forget(idle_for)

    async def hand_over(self, grace: float) -> None:
        """Stop running sessions here within that many seconds, and leave their turns open for another process."""
        await self._opened.hand_over(grace)

    # Models

    @property
    def models(self) -> Models:
        return self._opened.builder.models

    @property
    def router(self) -> Router:
        return self._opened.builder.router

    async def health(self) -> Health:
        return await HealthStore(self.store).read()

    async def model_health(self, chain: Chain | None = None) -> list[ModelHealth]:
        """The models of that chain or else of a new session's, then its helpers and those that could stand in."""
        settings, models = self.options.settings, self.models
        if not (chain and chain.links):
            chain = models.chain(self.options.model or default_choice(settings, os.environ), settings.routing)
        return await overview.model_health(self.store, chain, settings, models.catalogue, models.directory)

    async def reset_health(self, model: str | None = None) -> None:
        """Forget a model's failures, or those of all."""
        if model:
            self.models.catalogue.check(model)
        await overview.reset_health(self.store, self.models.directory, model)

    # Options and the store

    def check(self, settings: schema.Settings) -> None:
        """Raises `UsageError` if a rule, a hook or a router in these settings could not be used."""
        builder = self._opened.builder
        builder.router.check(settings)
        builder.hooks(settings)
        builder.rules(settings, self.options.workspace)

    def commands(self) -> list[PromptCommand]:
        """As `Session.commands`, for a session that has yet to be made."""
        return self._opened.builder.prompt_commands(Summary("new", workspace=str(self.options.workspace))).listed()

    def judge(self, command: str) -> Verdict:
        """What would become of this shell command in a new session. Nothing is run."""
        return self._opened.builder.policy_for_new_session().assess(Call("", "shell", {"command": command}))

    def detach(self) -> None:
        """Note that nobody watches this process any more, so that every end of a turn is worth a `notify` hook."""
        self._opened.builder.is_detached = True

    async def reconfigure(self, options: AgentOptions) -> None:
        """Go on with other options, at once, unless they cannot be used. The providers and the store stay."""
        builder, earlier = self._opened.builder, self.options
        builder.options = options
        try:
            await self._opened.refresh()
        except LuffError:
            builder.options = earlier
            raise
        self._first_options = options

    @property
    def store(self) -> Store:
        return self._opened.store

    @property
    def store_location(self) -> Path | str | None:
        """A file or a URL. It is None if the store is deleted on close."""
        if self.options.role is Role.LIBRARY and (self._store_argument or self.options.settings.store) == ":memory:":
            return None
        if self._store_argument is None:
            return store_location(self.options.settings.store)
        return store_location(os.fspath(self._store_argument), Path())

    @property
    def _opened(self) -> SessionManager:
        if self._manager is None:
            raise UsageError("This agent is not open. Use it in `async with`.")
        return self._manager

    async def _open(self) -> SessionManager:
        async with self._opening:
            if self._manager is None:
                location = self.store_location
                if location is None:
                    location = Path(self._resources.enter_context(tempfile.TemporaryDirectory())) / "sessions.db"
                store = await open_store(location)
                self._resources.callback(store.close)
                self._use(store)
            return self._opened

    def _use(self, store: Store) -> None:
        self._manager = SessionManager(EnvironmentBuilder(self.options, store), store)
        self._resources.push_async_callback(self._manager.close)

    def _session(self, mailbox: Mailbox, context: object, cursor: int) -> Session:
        manager = self._opened
        ownership = manager.ownership_of(mailbox)
        if context is not None:
            manager.builder.local(mailbox.id).context = context
        return Session(mailbox, ownership, manager.builder, cursor, self.session)


def _checked_mode(mode: ApprovalMode | None) -> ApprovalMode | None:
    if mode not in (None, *get_args(ApprovalMode)):
        raise UsageError(f"{mode!r} is not an approval mode. {schema.suggest(str(mode), list(get_args(ApprovalMode)))}")
    return mode
