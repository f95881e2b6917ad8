"""Requests to one provider's address: the URL, the headers, the proxy and the connections."""

import asyncio
import urllib.parse
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import aiohttp
import msgspec
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from luff.providers import certificates, headers
from luff.providers.base import ModelFailure
from luff.providers.credentials import Credentials
from luff.providers.grants import Grant
from luff.providers.proxies import proxy_for
from luff.providers.target import Target

CONNECT_SECONDS = 10
MAX_PAGE_BYTES = 16 * 1024 * 1024

# From a key to the headers of a wire format.
OwnHeaders = Callable[[str | None], dict[str, str]]


class Transport:
    def __init__(self, target: Target, credentials: Credentials) -> None:
        self._target, self._credentials = target, credentials
        self.proxy = proxy_for(target)
        self.base_path = urllib.parse.urlsplit(target.base_url).path.rstrip("/")
        self._client: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        await self._credentials.close()
        if self._client:
            await self._client.close()

    async def post(self, path: str, own: OwnHeaders, body: list[bytes]) -> tuple[aiohttp.ClientResponse, Grant]:
        """`path` follows the base URL. A key that can be renewed and is refused is renewed once."""
        grant = await self._credentials.current()
        response = await self._send(self.base_path + path, own, body, grant, self._target.idle_timeout)
        # AWS answers an expired signature with 403.
        if self._target.renews_key and (response.status == 401 or (grant.sign and response.status == 403)):
            response.close()
            self._credentials.refused(grant)
            grant = await self._credentials.current()
            response = await self._send(self.base_path + path, own, body, grant, self._target.idle_timeout)
        return response, grant

    async def page(self, path: str, own: OwnHeaders, body: dict[str, Any] | None, seconds: float) -> Any:
        """The JSON at a path of the same host, or None if anything goes wrong."""
        pieces = None if body is None else [msgspec.json.encode(body)]
        try:
            grant = await self._credentials.current()  # It has a limit of its own, and the first request needs it too.
            async with asyncio.timeout(seconds):
                async with await self._send(path, own, pieces, grant, seconds) as response:
                    if response.status != 200 or response.content_type != "application/json":
                        return None
                    return msgspec.json.decode(await first_bytes(response, MAX_PAGE_BYTES))
        except (ModelFailure, aiohttp.ClientError, OSError, ValueError, RecursionError, msgspec.DecodeError):
            return None

    async def _send(
        self, path: str, own: OwnHeaders, body: list[bytes] | None, grant: Grant, idle_seconds: float
    ) -> aiohttp.ClientResponse:
        method, url, reused = "GET" if body is None else "POST", self._url(path), list[bool]()
        sent = self._headers(own, grant)
        if grant.sign:
            sent = grant.sign(method, str(url), sent, b"".join(body or ()))
        self._client = self._client or _new_client()
        uses_tls = url.scheme == "https" or str(self.proxy).lower().startswith("https:")
        try:
            return await self._client.request(
                method,
                url,
                data=None if body is None else _Pieces(body),
                headers=sent,
                timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=idle_seconds),
                proxy=self.proxy,
                ssl=certificates.trusted() if uses_tls else True,
                allow_redirects=False,  # A redirect would take the key to a host that the user did not name.
                trace_request_ctx={"reused": reused},
            )
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, ConnectionResetError):
            # The server had already closed a connection kept from before, as llama.cpp does after each stream.
            if reused:
                return await self._send(path, own, body, grant, idle_seconds)
            raise

    def _url(self, path: str) -> URL:
        base = urllib.parse.urlsplit(self._target.base_url)
        path, _, query = path.partition("?")
        return URL(base._replace(path=path, query="&".join(filter(None, [query, base.query])), fragment="").geturl())

    def _headers(self, own: OwnHeaders, grant: Grant) -> dict[str, str]:
        names = self._target.key_headers if grant.key else ()
        keyed = {name: f"Bearer {grant.key}" if name == "authorization" else str(grant.key) for name in names}
        usual = {"content-type": "application/json", **own(None if keyed else grant.key), **keyed, **grant.headers}
        return headers.joined(usual, self._target.headers)


async def first_bytes(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """The body or, if it is longer than `limit`, a little more of it than that."""
    body = bytearray()
    while len(body) <= limit and (chunk := await response.content.readany()):
        body += chunk
    return bytes(body)


class _Pieces(aiohttp.Payload):
    _autoclose = True

    def __init__(self, pieces: list[bytes]) -> None:
        super().__init__(pieces)
        self._size = sum(map(len, pieces))

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return b"".join(self._value).decode(encoding, errors)

    async def write(self, writer: AbstractStreamWriter) -> None:
        for piece in self._value:
            await writer.write(piece)


def _new_client() -> aiohttp.ClientSession:
    async def note_reuse(client: object, trace: SimpleNamespace, params: object) -> None:
        trace.trace_request_ctx["reused"].append(True)

    tracing = aiohttp.TraceConfig()
    tracing.on_connection_reuseconn.append(note_reuse)
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar(), trace_configs=[tracing]
    )
