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
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol

import msgspec
from msgspec.structs import replace

from luff import system
from luff.core.text import counted
from luff.errors import LuffError, UsageError
from luff.settings.schema import McpOAuth, McpServer
from luff.threads import in_thread
from luff.tools.errors import ToolError
from luff.tools.invocation import ServerQuestion, User
from luff.tools.mcp import names, rules
from luff.tools.mcp.messages import (
    Answer,
    Ask,
    Call,
    Cancel,
    Connect,
    Down,
    Kind,
    Listed,
    Listing,
    Offers,
    Progress,
    Report,
    Request,
    Result,
    Withdraw,
)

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
        self.offers: Offers | None = None  # the same
        self.problems: tuple[str, ...] = ()
        self.settled, self._created = asyncio.Event(), time.monotonic()

    @property
    def status(self) -> str:
        if self.state == "ready":
            offers = self.offers or Offers()
            others = {"prompt": len(offers.prompts), "resource": len(offers.resources)}
            has = [counted(len(self.tools or ()), "tool"), *(counted(n, noun) for noun, n in others.items() if n)]
            return f"ready, with {', '.join(has)}"
        return f"failed: {self.why}" if self.state == "failed" else self.state

    def revive(self) -> None:
        if self.state == "failed" and time.monotonic() - self.failed >= RETRY_SECONDS:
            self._servers.connect(self)

    async def settle(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.settled.wait(), seconds)

    async def await_offers(self, seconds: float) -> None:
        """If they are not known from an earlier run, wait until it has had this long to start."""
        if self.offers is None:
            await self.settle(self._created + seconds - time.monotonic())

    async def ready(self) -> None:
        """One that is down is started again."""
        if self.state == "failed":
            self._servers.connect(self)
        await self.settled.wait()
        if self.state == "failed":
            raise ToolError(f"Not run: the MCP server {self.name} is down: {self.why}.")

    async def call(
        self, tool: str, arguments: dict[str, Any], on_progress: Callable[[str], None], user: User
    ) -> Result:
        return await self._servers.call(_Pending(self, on_progress, user), "tool", tool, arguments)

    async def fetch(self, kind: Kind, name: str, arguments: dict[str, Any]) -> Result:
        """A prompt or a resource."""
        return await self._servers.call(_Pending(self, lambda text: None, None), kind, name, arguments)


class _Pending:
    """A request that has no result yet."""

    def __init__(self, server: Server, on_progress: Callable[[str], None], user: User | None) -> None:
        self.server, self.on_progress, self.user = server, on_progress, user
        self.result: asyncio.Future[Result] = asyncio.get_running_loop().create_future()


class Servers:
    """A server's tools are kept in the `memory`, so that a later process can offer them before the server is up."""

    def __init__(self, memory: Memory, notify: Callable[[str], None]) -> None:
        self._memory, self._notify = memory, notify
        self._servers: dict[str, Server] = {}
        self._calls: dict[int, _Pending] = {}
        self._questions: dict[int, asyncio.Task[None]] = {}
        self._unchecked: dict[str, Sequence[Server]] = {}  # rules, with the servers that must be up to check them
        self._ids, self._saving = itertools.count(), set[asyncio.Task[None]]()
        self._bridge: _Bridge | None = None

    async def start(self, entries: Mapping[str, McpServer], root: Path) -> tuple[Server, ...]:
        wanted = [Server(name, entry, root, self) for name, entry in entries.items() if not entry.disabled]
        for server in wanted:
            if server.key not in self._servers and (known := await self._memory.shared(f"mcp {server.digest}")):
                server.tools = msgspec.json.decode(known, type=tuple[Listing, ...])
                if offers := await self._memory.shared(f"mcp offers {server.digest}"):
                    server.offers = msgspec.json.decode(offers, type=Offers)
            if self._servers.setdefault(server.key, server) is server:
                self.connect(server)
        return tuple(self._servers[server.key] for server in wanted)

    def check_rules(self, written: Iterable[str], configured: Collection[str], started: Sequence[Server]) -> None:
        """Report each rule that names no MCP tool: at once, or when the servers that it is about are up."""
        for rule in filter(names.is_pattern, written):
            if complaint := rules.without_server(rule, configured):
                self._notify(complaint)
            reached = [server for server in started if names.reaches(rule, server.name)]
            if reached:
                self._unchecked[rule] = reached
        self._check_waiting_rules()

    def connect(self, server: Server) -> None:
        server.state = "starting"
        server.settled.clear()
        try:
            request = Connect(server.key, server.name, resolved(server.entry, server.root))
            self._bridge = self._bridge or _Bridge(self._take)
            self._bridge.send(request)
        except (UsageError, OSError) as error:
            self._fail(server, str(error))

    async def call(self, pending: _Pending, kind: Kind, name: str, arguments: dict[str, Any]) -> Result:
        bridge = self._bridge
        assert bridge, "a server that is ready has one"
        id = next(self._ids)
        self._calls[id] = pending
        bridge.send(Call(id, pending.server.key, kind, name, arguments))
        try:
            return await pending.result
        finally:
            del self._calls[id]
            if pending.result.cancelled():
                bridge.send(Cancel(id))

    async def close(self) -> None:
        for question in self._questions.values():
            question.cancel()
        await asyncio.gather(*self._saving, *self._questions.values(), return_exceptions=True)
        if bridge := self._bridge:
            self._servers.clear()
            await bridge.close()

    def _take(self, report: Report | None) -> None:
        match report:
            case None:
                self._bridge = None
                for each in self._servers.values():
                    self._fail(each, each.why if each.state == "failed" else "Luff's MCP client has stopped")
            case Listed(key) if server := self._servers.get(key):
                self._take_listing(server, report)
            case Ask(question) if self._bridge:
                self._questions[question] = asyncio.create_task(self._put(report, self._bridge))
                self._questions[question].add_done_callback(lambda _: self._questions.pop(question, None))
            case Withdraw(question) if question in self._questions:
                self._questions[question].cancel()
            case Down(key, why) if server := self._servers.get(key):
                self._fail(server, why)
            case Progress(id, text) if id in self._calls:
                self._calls[id].on_progress(text)
            case Result(id) if id in self._calls and not self._calls[id].result.done():
                self._calls[id].result.set_result(report)

    def _take_listing(self, server: Server, listed: Listed) -> None:
        if (listed.tools, listed.offers) != (server.tools, server.offers):
            self._saving.add(task := asyncio.create_task(self._remember(server, listed)))
            task.add_done_callback(self._saving.discard)
        server.state, server.tools, server.offers = "ready", listed.tools, listed.offers
        server.problems = listed.problems
        for problem in listed.problems:
            self._notify(f"The MCP server {server.name}: {problem}.")
        self._check_waiting_rules()
        server.settled.set()

    def _check_waiting_rules(self) -> None:
        for rule, servers in list(self._unchecked.items()):
            if all(server.state == "ready" for server in servers):
                del self._unchecked[rule]
                tools = list(named((server, server.tools) for server in servers))
                if complaint := rules.without_tool(rule, tools, [server.name for server in servers]):
                    self._notify(complaint)

    async def _put(self, ask: Ask, bridge: "_Bridge") -> None:
        """Sessions share a server. If it is not known whose call it asks about, none of them is shown the question."""
        calls = [self._calls[id] for id in ask.calls if id in self._calls]
        sessions = {call.user.session if call.user else None for call in calls}
        answer = Answer(ask.question, "cancel")
        try:
            if len(sessions) == 1 and (user := calls[-1].user):
                given = await user.ask(ServerQuestion(calls[-1].server.name, ask.text, ask.options, ask.takes_text))
                answer = Answer(ask.question, given.action, given.text)
            else:
                answer = Answer(ask.question, "decline")
        except LuffError:  # The runner will meet the same fault.
            pass
        finally:
            bridge.send(answer)

    def _fail(self, server: Server, why: str) -> None:
        server.state, server.why, server.tools = "failed", why.rstrip("."), server.tools or ()
        server.failed = time.monotonic()
        server.settled.set()
        self._notify(f"The MCP server {server.name} is down: {server.why}.")
        for id, pending in list(self._calls.items()):
            if pending.server is server:
                text = f"The MCP server went down during the call: {server.why}. The call may have had its effect."
                self._take(Result(id, text, True))

    async def _remember(self, server: Server, listed: Listed) -> None:
        tools, offers = msgspec.json.encode(listed.tools).decode(), msgspec.json.encode(listed.offers).decode()
        with contextlib.suppress(LuffError):
            await self._memory.change_shared(f"mcp {server.digest}", lambda _: tools)
            await self._memory.change_shared(f"mcp offers {server.digest}", lambda _: offers)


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


def named(listed: Iterable[tuple[Server, Sequence[Listing] | None]]) -> dict[str, tuple[Server, Listing]]:
    """These servers' tools, each under the name that the model knows it by."""
    tools: dict[str, tuple[Server, Listing]] = {}
    for server, listings in listed:
        for listing in listings or ():
            name = names.of_tool(server.name, listing.name)
            tools[names.distinct(name, f"{server.name} {listing.name}") if name in tools else name] = server, listing
    return tools


def secret_variables(entries: Iterable[McpServer]) -> set[str]:
    """Those that the entries refer to, and that are named as keys are or hold a client's secret."""
    secrets: set[str] = set()
    for it in entries:
        used = _variables(*it.args, *map(_text, it.env.values()), *it.headers.values(), it.url or "")
        secrets |= {name for name in used if re.search("KEY|TOKEN|SECRET|PASSWORD", name, re.IGNORECASE)}
        if isinstance(it.oauth, McpOAuth):
            secrets |= _variables(it.oauth.client_secret or "")
    return secrets


def _variables(*texts: str) -> set[str]:
    return {match[1] or match[3] or match[4] or "" for text in texts for match in _REFERENCE.finditer(text)} - {""}


def _text(value: str | float) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def resolved(entry: McpServer, root: Path) -> McpServer:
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
    if isinstance(oauth := entry.oauth, McpOAuth):
        id, secret = oauth.client_id, oauth.client_secret
        oauth = replace(oauth, client_id=id and expanded(id), client_secret=secret and expanded(secret))
    return replace(
        entry,
        oauth=oauth,
        command=entry.command and os.path.expanduser(expanded(entry.command)),  # noqa: PTH111
        args=tuple(map(expanded, entry.args)),
        env={name: expanded(_text(text)) for name, text in entry.env.items()},
        cwd=str(root / os.path.expanduser(expanded(entry.cwd or ""))),  # noqa: PTH111
        url=entry.url and expanded(entry.url),
        headers=headers,
    )
