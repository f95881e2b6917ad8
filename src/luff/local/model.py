"""A local model as a `Model`: a server started at the first request, and spoken to like any other."""

import asyncio
import json
import secrets
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from luff import system
from luff.core.conversation import Context, Entry, Usage
from luff.local import catalogue
from luff.local.service import Record, Service, free_port
from luff.providers.base import PLAIN, Chat, Draft, ModelFailure, RequestOptions
from luff.providers.http import HttpModel
from luff.providers.target import Target
from luff.providers.traits import Traits

# On a small machine, reading a long prompt is minutes of silence.
IDLE_SECONDS = 3600.0
SERVICE = "model"


class LocalModel:
    def __init__(self, entry: catalogue.Entry, handling: catalogue.Handling, path: Path) -> None:
        self.name, self.window, self.profile = f"local:{entry.name}", entry.window, handling.prompt
        self._entry, self._handling, self._path = entry, handling, path
        self._process: asyncio.subprocess.Process | None = None
        self._starting: asyncio.Task[HttpModel] | None = None
        self._served: HttpModel | None = None

    def chat(self, context: Context, cache_key: str | None) -> Chat:
        return _LocalChat(self, context)

    async def cost(self, usage: Usage) -> float | None:
        return 0.0

    def share(self) -> Record:
        """Start a server that stays, for every later process to use in place of one of its own."""
        service, key, port = Service(SERVICE), secrets.token_urlsafe(), free_port()
        address = f"http://127.0.0.1:{port}"

        def is_ready() -> bool:
            return address in service.log.read_text("utf-8", "replace").splitlines()

        return service.start(_command(), self.name, address, is_ready, key, self._options(key, port))

    async def served(self) -> HttpModel:
        """The running server, which is started again if it has died. A cut request does not interrupt its start."""
        if not self._starting and (shared := Service(SERVICE).running()) and shared.serves == self.name:
            if self._served and self._served.target.key == shared.key:
                return self._served
            return await self._connect(shared.address, shared.key)
        is_alive = self._process is not None and self._process.returncode is None
        if not self._starting or (self._starting.done() and not is_alive):
            self._starting = asyncio.create_task(self._start())
        return await asyncio.shield(self._starting)

    async def close(self) -> None:
        if self._starting:
            self._starting.cancel()
            await asyncio.gather(self._starting, return_exceptions=True)
        if self._served:
            await self._served.close()
        if self._process:
            if self._process.returncode is None:
                self._process.kill()
            await self._process.communicate()

    async def _start(self) -> HttpModel:
        key = secrets.token_urlsafe()
        with tempfile.TemporaryFile() as log:
            self._process = process = await asyncio.create_subprocess_exec(
                *_command(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                **system.DETACHED,
            )
            assert process.stdin and process.stdout
            process.stdin.write(self._options(key, 0))
            if not (address := (await process.stdout.readline()).decode().strip()):
                await process.wait()
                log.seek(0)
                lines = log.read().decode(errors="replace").splitlines() or [f"exit code {process.returncode}"]
                cause = next((line for line in lines if " E " in line), lines[-1]).rpartition(" E ")[2]
                raise ModelFailure("not_found", f"cannot load {self._path}: {cause}")
        return await self._connect(address, key)

    def _options(self, key: str, port: int) -> bytes:
        options = {"path": str(self._path), "key": key, "window": self.window, "port": port}
        return json.dumps(options | {"template": self._handling.template_text()}).encode() + b"\n"

    async def _connect(self, address: str, key: str | None) -> HttpModel:
        if self._served:
            await self._served.close()
        self._served = HttpModel(
            Target(
                "local",
                self._entry.name,
                "openai-chat",
                f"{address}/v1",
                key,
                window=self.window,
                traits=Traits(images=False, efforts=()),
                idle_timeout=IDLE_SECONDS,
                request=self._handling.request,
            )
        )
        return self._served


def _command() -> list[str]:
    return system.python_module("luff.local.server")


class _LocalChat:
    def __init__(self, model: LocalModel, context: Context) -> None:
        self._model, self._context = model, context
        self._current: tuple[HttpModel, Chat] | None = None

    async def reply(self, history: Sequence[Entry], draft: Draft, options: RequestOptions = PLAIN) -> None:
        served = await self._model.served()
        if not self._current or self._current[0] is not served:
            self._current = served, served.chat(self._context, None)
        await self._current[1].reply(history, draft, options)
