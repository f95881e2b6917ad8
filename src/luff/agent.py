"""The library's entry point."""

import asyncio
import contextlib
import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_args

from luff.assembly.builder import checked_folder
from luff.assembly.options import AgentOptions, OnQuestion
from luff.core.events import ApprovalMode
from luff.core.policy import Limits
from luff.errors import ConflictError, UsageError
from luff.routing.strategies import Strategy
from luff.selection.models import ModelChoice
from luff.session import Session
from luff.sessions.manager import SessionManager
from luff.settings import files, schema
from luff.settings.home import store_location
from luff.store import open_store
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
        workspace: str | os.PathLike[str] = ".",
        tools: Iterable[Callable[..., Any]] = (),
        builtin_tools: bool | Iterable[str] = True,
        instructions: str | None = None,
        approval_mode: ApprovalMode | None = None,
        on_question: OnQuestion | None = None,
        hooks: Iterable[Hook] = (),
        sandbox: bool = False,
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
        if approval_mode not in (None, *get_args(ApprovalMode)):
            choices = list(get_args(ApprovalMode))
            raise UsageError(
                f"{approval_mode!r} is not an approval mode. {schema.suggest(str(approval_mode), choices)}"
            )
        limits = {"max_steps": max_steps, "max_time": max_time, "max_tokens": max_tokens, "max_cost": max_cost}
        for name, limit in limits.items():
            if limit is not None and not limit > 0:
                raise UsageError(f"{name} must be more than 0, not {limit!r}.")
        self._options = AgentOptions(
            owner="library",
            workspace=root,
            settings=files.load(root, log.warning) if settings is True else schema.parse(settings or {}, "settings"),
            limits=Limits(max_steps or Limits().steps, max_time, max_tokens, max_cost),
            consent=lambda question: allow_download,
            notify=log.warning,
            read_settings=(lambda other: files.load(other, log.warning)) if settings is True else None,
            model=model,
            approval_mode=approval_mode,
            tools=tuple(map(Tool, tools)),
            builtin_tools=builtin_tools if isinstance(builtin_tools, bool) else tuple(builtin_tools),
            instructions=instructions,
            on_question=on_question,
            hooks=tuple(hooks),
            sandbox=sandbox,
            strategies=tuple(strategies),
            tracer_provider=tracer_provider,
        )
        if not all(isinstance(hook, Hook) for hook in self._options.hooks):
            raise UsageError("`hooks` is a list of luff.Hook, as in luff.Hook('beforeTool', my_function).")
        if not all(map(callable, self._options.strategies)):
            raise UsageError(
                "Each of `strategies` is a function from a luff.RouteRequest to a luff.RouteChoice or None."
            )
        toolbox.assemble(self._options.builtin_tools, self._options.tools, None)  # A bad name is refused here.
        self._store = store
        self._is_transient = (store or self._options.settings.store) == ":memory:"
        self._host: SessionManager | None = None
        self._opening = asyncio.Lock()
        self._resources = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        await self._open()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def session(self, id: str | None = None, *, context: object = None, create: bool = False) -> Session:
        """A new session, or the stored one with this `id`. With `create`, an unknown `id` names a new one.

        Opening a session starts nothing: `send`, `run` and `resume` do. A tool with a parameter named `context`
        gets the object given here.
        """
        host = await self._open()
        if id is None:
            return Session(await host.create(context=context), cursor=1)
        if create:
            with contextlib.suppress(ConflictError):
                await host.create(id)
        ownership = await host.open(id, context)
        return Session(ownership, cursor=(await ownership.mailbox.summary()).seq)

    async def close(self) -> None:
        """Cancel the turns that run here, end their commands, and close the store. Sessions can be resumed."""
        self._host = None
        await self._resources.aclose()

    def _store_location(self) -> Path | str:
        if self._store is None:
            return store_location(self._options.settings.store)
        return store_location(os.fspath(self._store), Path())

    async def _open(self) -> SessionManager:
        async with self._opening:
            if self._host is None:
                location = self._store_location()
                if self._is_transient:
                    location = Path(self._resources.enter_context(tempfile.TemporaryDirectory())) / "sessions.db"
                store = await open_store(location)
                self._resources.callback(store.close)
                self._host = SessionManager(self._options, store)
                self._resources.push_async_callback(self._host.close)
            return self._host
