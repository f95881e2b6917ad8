"""In the bridge: a connection to each server, on the official SDK."""

import asyncio
import base64
import contextlib
import os
import re
import threading
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

import httpx2
import mcp
import msgspec
from mcp import types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from luff.core.conversation import MAX_IMAGE_BYTES, Image, storable
from luff.core.inbox import MAX_IMAGES
from luff.core.text import one_line
from luff.settings.schema import McpServer
from luff.tools.mcp.messages import (
    MARK,
    Call,
    Cancel,
    Connect,
    Down,
    Listed,
    Listing,
    Progress,
    Report,
    Request,
    Result,
)
from luff.version import VERSION

CONNECT_SECONDS = 120  # The first run of `npx` or `uvx` downloads the server.
MAX_TOOLS, MAX_DESCRIPTION, MAX_RESULT = 500, 4000, 4_000_000
QUIET_SECONDS = 1.0  # between two listings, and two reports of progress
# Providers refuse these at the top of a schema. The server still checks its arguments.
_BRANCHES = ("oneOf", "anyOf", "allOf")
_NOT_AT_TOP = (*_BRANCHES, "$schema", "not", "enum")


async def serve(requests: asyncio.Queue[Request | None], report: Callable[[Report], None]) -> None:
    connections, tasks = dict[str, _Connection](), dict[str | int, asyncio.Task[None]]()
    while request := await requests.get():
        match request:
            case Connect(key, server):
                connections[key] = _Connection(key, server, report)
                tasks[key] = asyncio.create_task(connections[key].hold())
            case Call(id):
                tasks[id] = asyncio.create_task(connections[request.key].call(request))
            case Cancel(id) if id in tasks:
                tasks[id].cancel()
        tasks = {name: task for name, task in tasks.items() if not task.done()}
    for connection in connections.values():
        connection.end("Luff has left")
    await asyncio.gather(*tasks.values(), return_exceptions=True)


# Without these, npx and uvx cannot fetch a server behind a company's proxy.
_NETWORK_VARIABLE = re.compile(
    r"(HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|NODE_USE_(SYSTEM_CA|ENV_PROXY)"
    r"|PIP_CERT|UV_(NATIVE_TLS|SYSTEM_CERTS)|NPM_CONFIG_(CAFILE|PROXY|HTTPS_PROXY)|GIT_SSL_CAINFO",
    re.IGNORECASE,
)


class _Connection:
    def __init__(self, key: str, server: McpServer, report: Callable[[Report], None]) -> None:
        self._key, self._server, self._report = key, server, report
        self._client: mcp.Client | None = None
        self._stirred, self._ended, self._errors, self._status = asyncio.Event(), "", b"", 0
        self._up = asyncio.Event()

    def end(self, why: str) -> None:
        self._ended = self._ended or why
        self._stirred.set()

    async def hold(self) -> None:
        # Older servers on standard input die of the request with which a client of 2026 begins.
        mode = "legacy" if self._server.command else "auto"
        while not self._ended:
            try:
                await self._connect(mode)
            except Exception as error:
                cause = _cause(error)
                is_refusal = isinstance(cause, mcp.MCPError) and not isinstance(cause, mcp.ConnectionClosedError)
                if mode == "legacy" and is_refusal and not self._up.is_set():
                    mode = "auto"
                else:
                    self.end(self._told(cause))
        self._client = None
        self._up.set()
        await asyncio.sleep(0.05)  # for its last words
        last = one_line(["", *re.findall(r".*[^\W\d]{2}.*", self._errors.decode(errors="replace"))][-1], 300)
        self._report(Down(self._key, storable(f"{self._ended}. It last printed: {last}" if last else self._ended)))

    async def call(self, call: Call) -> None:
        reported = 0.0

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            nonlocal reported
            if time.monotonic() - reported >= QUIET_SECONDS:
                reported, share = time.monotonic(), f"{progress:g}{f' of {total:g}' if total else ''}"
                self._report(Progress(call.id, one_line(message or share, 200)))

        try:
            async with asyncio.timeout(self._server.tool_timeout):
                answer = await self._attempt(call, on_progress) or await self._attempt(call, on_progress)
            result = (
                _result(call.id, answer) if answer else Result(call.id, "Not run: the server drops its sessions.", True)
            )
        except TimeoutError:
            result = Result(call.id, f"No answer in {self._server.tool_timeout:g} s. It may have had its effect.", True)
        except mcp.ConnectionClosedError as error:
            return self.end(self._told(error))  # Luff fails the calls of a server that is down.
        except Exception as error:
            result = Result(call.id, f"The server failed the call: {self._told(error)}", True)
        return self._report(result)

    async def _attempt(self, call: Call, on_progress: Any) -> types.CallToolResult | None:
        """None if the server has refused it for want of a session, as after a restart. A new one is then opened."""
        await self._up.wait()
        if not (client := self._client):
            raise asyncio.CancelledError
        try:
            return await client.call_tool(call.tool, call.arguments, None, on_progress)
        except mcp.MCPError as error:
            if not (
                isinstance(error, mcp.SessionNotFoundError) or (self._status == 400 and "session" in str(error).lower())
            ):
                raise
        if self._client is client:
            self._client = None
            self._up.clear()
            self._stirred.set()
        return None

    async def _connect(self, mode: str) -> None:
        about = types.Implementation(name="luff", version=VERSION)
        async with (
            asyncio.timeout(CONNECT_SECONDS) as limit,
            mcp.Client(
                self._transport(), client_info=about, message_handler=self._heard, mode=mode, cache=None
            ) as client,
            asyncio.TaskGroup() as group,
        ):
            self._client, subscription = client, group.create_task(self._subscribe(client))
            while self._client is client and not self._ended:
                self._stirred.clear()
                self._report(Listed(self._key, await _tools(client)))
                self._up.set()
                limit.reschedule(None)
                listed = time.monotonic()
                await self._stirred.wait()
                await asyncio.sleep(0 if self._ended else listed + QUIET_SECONDS - time.monotonic())
            subscription.cancel()

    async def _subscribe(self, client: mcp.Client) -> None:
        """Since 2026, a server tells of changes only when it is asked to."""
        with contextlib.suppress(Exception):
            async with client.listen(tools_list_changed=True) as changes:
                async for _ in changes:
                    self._stirred.set()

    async def _heard(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._stirred.set()

    @contextlib.asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        server = self._server
        if server.command:
            marks = {"LUFF_AGENT": "1", MARK: str(os.getpid())}
            network = {name: value for name, value in os.environ.items() if _NETWORK_VARIABLE.fullmatch(name)}
            variables = network | server.env | marks
            given = {"command": server.command, "args": server.args, "env": variables, "cwd": server.cwd}
            source, sink = os.pipe()
            threading.Thread(target=self._drain, args=[source, asyncio.get_running_loop()], daemon=True).start()
            with open(sink, "w") as errors:  # noqa: PTH123
                async with stdio_client(mcp.StdioServerParameters.model_validate(given), errors) as streams:
                    errors.close()  # Now the pipe ends when the server does.
                    yield streams
        elif server.type == "sse":
            async with sse_client(server.url or "", server.headers) as streams:
                yield streams
        else:
            options: dict[str, Any] = {
                "timeout": httpx2.Timeout(30, read=None),
                "event_hooks": {"response": [self._saw]},
            }
            async with (
                httpx2.AsyncClient(headers=server.headers, **options) as http,
                streamable_http_client(
                    server.url or "", http_client=http, max_sse_event_size=16 * MAX_RESULT
                ) as streams,
            ):
                yield streams

    def _drain(self, source: int, loop: asyncio.AbstractEventLoop) -> None:
        with open(source, "rb", buffering=0) as errors:
            while data := errors.read(1 << 16):
                self._errors = (self._errors + data)[-2000:]
        if self._client:
            loop.call_soon_threadsafe(self._stirred.set)  # If it has died, the next listing fails.

    async def _saw(self, response: httpx2.Response) -> None:
        self._status = response.status_code if response.request.method == "POST" else self._status

    def _told(self, error: BaseException) -> str:
        if isinstance(error := _cause(error), TimeoutError):
            return f"it did not answer in {CONNECT_SECONDS} s"
        if self._status >= 400:
            advice = ". Give it a token in `headers`" if self._status in (401, 403) else ""
            return f"it answered HTTP {self._status}{advice}"
        if isinstance(error, OSError) and self._server.command:
            return f"cannot start {error.filename or self._server.command}: {error.strerror}"
        if isinstance(error, mcp.ConnectionClosedError) and self._server.command:
            return "it has exited"
        return storable(one_line(str(error), 500).rstrip(".") or type(error).__name__)


def _cause(error: BaseException) -> BaseException:
    return _cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


async def _tools(client: mcp.Client) -> tuple[Listing, ...]:
    tools, cursor = list[types.Tool](), None
    for _ in range(MAX_TOOLS if client.server_capabilities.tools else 0):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if len(tools) > MAX_TOOLS:
            raise ValueError(f"it has over {MAX_TOOLS} tools, which is the limit")
        if not (cursor := page.next_cursor):
            break
    return tuple(_listing(tool) for _, tool in sorted({tool.name: tool for tool in tools}.items()))


def _listing(tool: types.Tool) -> Listing:
    hints = tool.annotations or types.ToolAnnotations()
    schema, properties = {key: it for key, it in tool.input_schema.items() if key not in _NOT_AT_TOP}, dict[str, Any]()
    for branch in (*(each for key in _BRANCHES for each in tool.input_schema.get(key) or ()), schema):
        properties |= (isinstance(branch, dict) and branch.get("properties")) or {}
    description = (tool.description or tool.title or tool.name)[:MAX_DESCRIPTION]
    return Listing(
        tool.name,
        description,
        schema | {"type": "object", "properties": properties},
        bool(hints.read_only_hint),
        bool(hints.open_world_hint),
    )


def _result(id: int, result: types.CallToolResult) -> Result:
    parts, images = list[str](), list[Image]()
    for block in result.content:
        match block:
            case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
                parts.append(text)
            case types.ResourceLink():
                parts.append(f"[{block.name}: {block.uri}]")
            case types.ImageContent() if (
                len(images) < MAX_IMAGES
                and (image := Image.of(base64.b64decode(block.data)))
                and len(image.data) <= MAX_IMAGE_BYTES
            ):
                images.append(image)
                parts.append("[An image]")
            case _:
                parts.append(f"[Content of the type {block.type} is left out: it is too large, or cannot be shown.]")
    if not parts and result.structured_content is not None:
        parts.append(msgspec.json.encode(result.structured_content).decode())
    text = "\n".join(parts)
    cut = f"\n[The result goes on for {len(text) - MAX_RESULT:,} characters.]" if len(text) > MAX_RESULT else ""
    return Result(id, storable(text[:MAX_RESULT]) + cut, result.is_error, tuple(images))
