"""In the bridge: the way to one server, and what it shows of why the server fails."""

import asyncio
import contextlib
import os
import re
import threading
from collections.abc import AsyncIterator, Callable
from typing import Any

import httpx2
import mcp
from mcp.client.oauth import UserAuth
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client

from luff.core.text import one_line
from luff.settings.schema import McpServer
from luff.tools.mcp import oauth
from luff.tools.mcp.contents import MAX_RESULT
from luff.tools.mcp.messages import MARK

# Without these, npx and uvx cannot fetch a server behind a company's proxy.
_NETWORK_VARIABLE = re.compile(
    r"(HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|NODE_USE_(SYSTEM_CA|ENV_PROXY)"
    r"|PIP_CERT|UV_(NATIVE_TLS|SYSTEM_CERTS)|NPM_CONFIG_(CAFILE|PROXY|HTTPS_PROXY)|GIT_SSL_CAINFO",
    re.IGNORECASE,
)
_NO_SESSION = re.compile(rb"session|not initialized", re.IGNORECASE)


class Transport:
    def __init__(self, server: McpServer, on_exit: Callable[[], None], on_accepted: Callable[[], None]) -> None:
        """`on_accepted` is called, in the context of a request's sender, when an HTTP server has taken it on."""
        self._server, self._on_exit, self._on_accepted = server, on_exit, on_accepted
        self.is_sse = server.type == "sse"
        self.status = 0  # of the latest POST
        self.scopes: tuple[str, ...] = ()  # that the login had asked for, when it was last found wanting
        self._auth: UserAuth | None = None
        self._printed = b""
        self._tokens: set[str] = set()

    @property
    def last_words(self) -> str:
        lines = re.findall(r".*[^\W\d]{2}.*", self._printed.decode(errors="replace"))
        return one_line(lines[-1], 300) if lines else ""

    def without_tokens(self, text: str) -> str:
        """A server may quote the request that it was sent."""
        for token in self._tokens:
            text = text.replace(token, "[token]")
        return text

    def open(self) -> contextlib.AbstractAsyncContextManager[Any]:
        self.status = 0
        if self._server.command:
            return self._stdio()
        if self.is_sse:
            return sse_client(
                self._server.url or "",
                httpx_client_factory=lambda headers=None, timeout=None, auth=None: self._http_client(),
                max_sse_event_size=16 * MAX_RESULT,
            )
        return self._streamable_http()

    @contextlib.asynccontextmanager
    async def _stdio(self) -> AsyncIterator[Any]:
        server = self._server
        marks = {"LUFF_AGENT": "1", MARK: str(os.getpid())}
        network = {name: value for name, value in os.environ.items() if _NETWORK_VARIABLE.fullmatch(name)}
        given = {"command": server.command, "args": server.args, "env": network | server.env | marks, "cwd": server.cwd}
        source, sink = os.pipe()
        threading.Thread(target=self._drain, args=[source, asyncio.get_running_loop()], daemon=True).start()
        with open(sink, "w") as errors:  # noqa: PTH123
            async with stdio_client(mcp.StdioServerParameters.model_validate(given), errors) as streams:
                errors.close()  # Now the pipe ends when the server does.
                yield streams

    @contextlib.asynccontextmanager
    async def _streamable_http(self) -> AsyncIterator[Any]:
        url = self._server.url or ""
        async with (
            self._http_client() as http,
            streamable_http_client(url, http_client=http, max_sse_event_size=16 * MAX_RESULT) as streams,
        ):
            yield streams

    def _http_client(self) -> httpx2.AsyncClient:
        self._auth = oauth.auth_for(self._server) if oauth.is_possible(self._server) else None
        return httpx2.AsyncClient(
            headers=self._server.headers,
            auth=self._auth,
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={"response": [self._saw]},
        )

    def _drain(self, source: int, loop: asyncio.AbstractEventLoop) -> None:
        with open(source, "rb", buffering=0) as errors:
            while data := errors.read(1 << 16):
                self._printed = (self._printed + data)[-2000:]
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(self._on_exit)

    async def _saw(self, response: httpx2.Response) -> None:
        request = response.request
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if len(token) >= 8 and self._auth:  # A shorter one could be any word.
            self._tokens.add(token)
        if response.status_code in (401, 403) and self._auth and (tokens := await self._auth.get_tokens()):
            self.scopes = tuple(tokens.requested_scopes)
        if request.method != "POST":
            return
        self.status = response.status_code
        if response.is_success:
            self._on_accepted()
        # The protocol has 404 for an unknown session. Many servers answer 400, as the TypeScript SDK's examples do.
        elif self.status == 400 and MCP_SESSION_ID in request.headers and _NO_SESSION.search(await response.aread()):
            response.status_code = 404
