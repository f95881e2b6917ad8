"""The servers that this process uses, and its end of the bridge. Nothing here waits unless a call does."""

import asyncio
import contextlib
import hashlib
import itertools
import os
import queue
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Protocol

import msgspec
from msgspec.structs import replace

from luff import system
from luff.errors import LuffError, UsageError
from luff.settings.schema import McpServer
from luff.threads import in_thread
from luff.tools.errors import ToolError
from luff.tools.mcp.messages import Call, Cancel, Connect, Down, Listed, Listing, Progress, Report, Request, Result

RETRY_SECONDS = 30.0

_REFERENCE = re.compile(r"\$\$|\$\{(?:env:)?(\w+)(?::-([^}]*))?\}|\A\$([A-Za-z_]\w*)\Z|(?<=\ABearer )\$(\w+)\Z")
_TYPES = (None, "stdio", "http", "streamable-http", "streamable_http", "streamableHttp", "sse")


class Memory(Protocol):
    async def shared(self, name: str) -> str | None: ...
    async def change_shared(self, name: str, change: Callable[[str | None], str]) -> None: ...


class Server:
    def __init__(self, name: str, entry: McpServer, root: Path, servers: "Servers") -> None:
        self.name, self.entry, self.root, self._servers = name, entry, root, servers
        self.digest = hashlib.sha256(msgspec.json.encode([name, entry], order="sorted")).hexdigest()[:32]
        self.key = f"{self.digest} {root}"
        self.state: Literal["starting", "ready", "failed"] = "starting"
        self.why, self.failed = "", 0.0
        self.tools: tuple[Listing, ...] | None = None  # Until it is up, those that it had last time.
        self.settled = asyncio.Event()

    @property
    def status(self) -> str:
        if self.state == "ready":
            return f"ready, with {len(self.tools or ())} tool{'s' * (len(self.tools or ()) != 1)}"
        return f"failed: {self.why}" if self.state == "failed" else self.state

    def revive(self) -> None:
        if self.state == "failed" and time.monotonic() - self.failed >= RETRY_SECONDS:
            self._servers.connect(self)

    async def settle(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.settled.wait(), seconds)

    async def ready(self) -> None:
        """One that is down is started again."""
        if self.state == "failed":
            self._servers.connect(self)
        await self.settled.wait()
        if self.state == "failed":
            raise ToolError(f"Not run: the MCP server {self.name} is down: {self.why}.")

    async def call(self, tool: str, arguments: dict[str, Any], on_progress: Callable[[str], None]) -> Result:
        return await self._servers.call(self, tool, arguments, on_progress)


class Servers:
    """A server's tools are kept in the `memory`, so that a later process can offer them before the server is up."""

    def __init__(self, memory: Memory, notify: Callable[[str], None]) -> None:
        self._memory, self._notify = memory, notify
        self._servers: dict[str, Server] = {}
        self._calls: dict[int, tuple[Server, asyncio.Future[Result], Callable[[str], None]]] = {}
        self._ids, self._saving = itertools.count(), set[asyncio.Task[None]]()
        self._bridge: _Bridge | None = None

    async def start(self, entries: Mapping[str, McpServer], root: Path) -> tuple[Server, ...]:
        wanted = [Server(name, entry, root, self) for name, entry in entries.items() if not entry.disabled]
        for server in wanted:
            if server.key not in self._servers and (known := await self._memory.shared(f"mcp {server.digest}")):
                server.tools = msgspec.json.decode(known, type=tuple[Listing, ...])
            if self._servers.setdefault(server.key, server) is server:
                self.connect(server)
        return tuple(self._servers[server.key] for server in wanted)

    def connect(self, server: Server) -> None:
        server.state = "starting"
        server.settled.clear()
        try:
            request = Connect(server.key, _resolved(server.entry, server.root))
            self._bridge = self._bridge or _Bridge(self._take)
            self._bridge.send(request)
        except (UsageError, OSError) as error:
            self._fail(server, str(error))

    async def call(
        self, server: Server, tool: str, arguments: dict[str, Any], on_progress: Callable[[str], None]
    ) -> Result:
        bridge = self._bridge
        assert bridge, "a server that is ready has one"
        id, answer = next(self._ids), asyncio.get_running_loop().create_future()
        self._calls[id] = server, answer, on_progress
        bridge.send(Call(id, server.key, tool, arguments))
        try:
            result: Result = await answer
            return result
        finally:
            del self._calls[id]
            if answer.cancelled():
                bridge.send(Cancel(id))

    async def close(self) -> None:
        await asyncio.gather(*self._saving)
        if bridge := self._bridge:
            self._servers.clear()
            await bridge.close()

    def _take(self, report: Report | None) -> None:
        match report:
            case None:
                self._bridge = None
                for each in self._servers.values():
                    self._fail(each, each.why if each.state == "failed" else "Luff's MCP client has stopped")
            case Listed(key, tools) if server := self._servers.get(key):
                if tools != server.tools:
                    self._saving.add(task := asyncio.create_task(self._remember(server, tools)))
                    task.add_done_callback(self._saving.discard)
                server.state, server.tools = "ready", tools
                server.settled.set()
            case Down(key, why) if server := self._servers.get(key):
                self._fail(server, why)
            case Progress(id, text) if id in self._calls:
                self._calls[id][2](text)
            case Result(id) if id in self._calls and not self._calls[id][1].done():
                self._calls[id][1].set_result(report)

    def _fail(self, server: Server, why: str) -> None:
        server.state, server.why, server.tools = "failed", why.rstrip("."), server.tools or ()
        server.failed = time.monotonic()
        server.settled.set()
        self._notify(f"The MCP server {server.name} is down: {server.why}.")
        for id, (callee, _, _) in list(self._calls.items()):
            if callee is server:
                text = f"The MCP server went down during the call: {server.why}. The call may have had its effect."
                self._take(Result(id, text, True))

    async def _remember(self, server: Server, tools: tuple[Listing, ...]) -> None:
        with contextlib.suppress(LuffError):
            await self._memory.change_shared(f"mcp {server.digest}", lambda _: msgspec.json.encode(tools).decode())


class _Bridge:
    """A thread for each pipe, so that neither can block the event loop. Its end is reported as None."""

    def __init__(self, take: Callable[[Report | None], None]) -> None:
        self._requests: queue.SimpleQueue[Request | None] = queue.SimpleQueue()
        self._process = subprocess.Popen(
            system.python_module("luff.tools.mcp.bridge"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            **system.DETACHED,
        )
        self.send = self._requests.put
        self._reader = threading.Thread(target=self._read, args=[asyncio.get_running_loop(), take], daemon=True)
        self._reader.start()
        threading.Thread(target=self._write, daemon=True).start()

    async def close(self) -> None:
        self._requests.put(None)
        await in_thread(self._reader.join)

    def _write(self) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError), self._process.stdin as pipe:
            while request := self._requests.get():
                pipe.write(msgspec.json.encode(request) + b"\n")
                pipe.flush()

    def _read(self, loop: asyncio.AbstractEventLoop, take: Callable[[Report | None], None]) -> None:
        assert self._process.stdout
        with contextlib.suppress(RuntimeError), self._process.stdout as pipe:  # The loop may have closed.
            with contextlib.suppress(msgspec.DecodeError):
                for line in pipe:
                    loop.call_soon_threadsafe(take, msgspec.json.decode(line, type=Report))
            self._requests.put(None)
            self._process.wait()
            loop.call_soon_threadsafe(take, None)


def secret_variables(entries: Iterable[McpServer]) -> set[str]:
    """Those that the entries refer to, and that are named as keys are."""
    texts = (
        text for it in entries for text in (*it.args, *map(_text, it.env.values()), *it.headers.values(), it.url or "")
    )
    names = {match[1] or match[3] or match[4] or "" for text in texts for match in _REFERENCE.finditer(text)}
    return {name for name in names if re.search("KEY|TOKEN|SECRET|PASSWORD", name, re.IGNORECASE)}


def _text(value: str | float) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _resolved(entry: McpServer, root: Path) -> McpServer:
    def value(match: re.Match[str]) -> str:
        if not (name := match[1] or match[3] or match[4]):
            return "$"
        if (found := os.environ.get(name) or match[2]) is None:
            raise UsageError(f"it needs ${name}, which is not set")
        return found

    def expanded(text: str) -> str:
        return _REFERENCE.sub(value, text)

    if bool(entry.command) == bool(entry.url):
        raise UsageError('it needs either a "command" or a "url"')
    if entry.type not in _TYPES:
        raise UsageError(f"its type is {entry.type!r}, and has to be stdio, http or sse")
    headers = {name: expanded(text).strip() for name, text in entry.headers.items()}
    if odd := [name for name, text in headers.items() if not (text.isascii() and text.isprintable())]:
        raise UsageError(f"its header {odd[0]} holds characters that no header can")
    return replace(
        entry,
        command=entry.command and os.path.expanduser(expanded(entry.command)),  # noqa: PTH111
        args=tuple(map(expanded, entry.args)),
        env={name: expanded(_text(text)) for name, text in entry.env.items()},
        cwd=str(root / os.path.expanduser(expanded(entry.cwd or ""))),  # noqa: PTH111
        url=entry.url and expanded(entry.url),
        headers=headers,
    )
