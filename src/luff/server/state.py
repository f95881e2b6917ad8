"""One server process's hold on the store.

On SQLite it runs sessions, adopts those whose process has gone, and hands its own over. On PostgreSQL it runs none.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from pathlib import Path

from fastapi import HTTPException
from sse_starlette.sse import AppStatus

from luff import service
from luff.agent import Agent
from luff.core.events import PUBLISHED, ApprovalMode, strictest
from luff.errors import LuffError, UsageError
from luff.options import AgentOptions, Role
from luff.server.access import Keys
from luff.service import GRACE_SECONDS, MEMORY_SECONDS, RETRY_SECONDS
from luff.store import open_store
from luff.telemetry.metrics import Meter

SWEEP_SECONDS = 1.0


class StoppingError(LuffError):
    pass


class ServerState:
    def __init__(
        self, options: AgentOptions, location: Path | str, token: str | None, hosts: tuple[str, ...] = ()
    ) -> None:
        self.location, self.has_workers, self.meter = location, isinstance(location, str), Meter()
        role = Role.SERVER_WITH_WORKERS if self.has_workers else Role.SERVER
        self.options = service.as_service(options, role, self.meter)
        self.widest_mode = self.options.settings.approval_mode
        self.keys, self.hosts = Keys(options.settings, token), (*hosts, *options.settings.server.allowed_hosts)
        self._check()
        self._agent: Agent | None = None
        self._opening, self._stack = asyncio.Lock(), contextlib.AsyncExitStack()
        self._refused: dict[str, float] = {}

    async def agent(self) -> Agent:
        """It opens on first use too, since a mounted app gets no lifespan."""
        if self._agent is None:
            async with self._opening:
                self._agent = self._agent or await self._open()
        return self._agent

    @contextlib.asynccontextmanager
    async def lifespan(self, app: object) -> AsyncIterator[None]:
        await self.agent()
        try:
            yield
        finally:
            await self._stack.aclose()
            self._agent = None

    def refuse_if_stopping(self, advice: str) -> None:
        if AppStatus.should_exit:
            raise StoppingError(f"This server is stopping, and the turn goes on with the next worker. {advice}")

    def check_mode(self, mode: ApprovalMode | None) -> None:
        if mode and strictest(mode, self.widest_mode) != mode:
            raise HTTPException(
                403, f"The approval mode cannot be wider than this server's, which is {self.widest_mode}."
            )

    def _check(self) -> None:
        settings = self.options.settings
        service.check(self.options, runs=not self.has_workers)
        if odd := [
            each
            for each in settings.server.allowed_origins
            if "://" not in each or "/" in each.split("://")[1].rstrip("/")
        ]:
            raise UsageError(f"server.allowedOrigins: {odd[0]!r} is not an origin, such as https://app.example.com.")

    async def _open(self) -> Agent:
        store = await open_store(self.location)
        self._stack.callback(store.close)
        await self._stack.enter_async_context(self.meter.flushing(store))
        agent = Agent.of(self.options, store)
        self._stack.push_async_callback(agent.close)
        self._stack.push_async_callback(agent.hand_over, GRACE_SECONDS)
        self._stack.callback(asyncio.create_task(self._sweep(agent)).cancel)
        return agent

    async def _sweep(self, agent: Agent) -> None:
        while True:
            try:
                if not self.has_workers:
                    await self._adopt(agent)
            except LuffError as error:
                self.options.notify(str(error))
                await asyncio.sleep(RETRY_SECONDS)
            agent.forget(MEMORY_SECONDS)
            await asyncio.sleep(SWEEP_SECONDS)

    async def _adopt(self, agent: Agent) -> None:
        self._refused = {id: until for id, until in self._refused.items() if until > time.monotonic()}
        for id, owner in (await agent.store.orphans()).items():
            if self.options.role.adopts(owner) and id not in self._refused:
                try:
                    ownership = (await agent.session(id)).ownership
                    ownership.raise_failure()  # Its last runner here died, and the next might at once.
                    await ownership.adopt()
                except Exception as error:
                    self._refused[id] = time.monotonic() + RETRY_SECONDS
                    self.options.notify(f"Cannot resume {'a published session' if owner == PUBLISHED else id}: {error}")
