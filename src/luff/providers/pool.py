"""The connections to one server: making them, through a proxy and over TLS as needed, and keeping them for a while."""

import asyncio
import base64
import ipaddress
import ssl
import urllib.parse
from collections.abc import Callable, Mapping, Sequence
from urllib.parse import SplitResult

from luff.providers import certificates
from luff.providers.connection import BrokenOffError, Connection
from luff.version import VERSION

CONNECT_SECONDS = 10
KEPT_SECONDS = 15  # Later, a router on the way may have forgotten the connection, and would never answer.
NEXT_ADDRESS_SECONDS = 0.25  # A network on which IPv6 leads nowhere then costs little.
_PORTS = {"http": 80, "https": 443}
_USUAL_HEADERS = {"user-agent": f"Luff/{VERSION}", "accept": "*/*", "accept-encoding": "identity"}


class UnreachableError(ConnectionError):
    """No request was sent. The message says why."""


class Response:
    def __init__(self, connection: Connection, release: Callable[[Connection], None]) -> None:
        self.status, self.headers = connection.response.status, connection.response.headers
        self.content_type = self.headers.get("content-type", "").partition(";")[0].strip().lower()
        self.read = connection.read
        self.pause_reading, self.resume_reading = connection.pause_reading, connection.resume_reading
        self._connection, self._release = connection, release

    async def first_bytes(self, limit: int) -> bytes:
        """The body or, if it is longer than `limit`, a little more of it than that."""
        body = bytearray()
        while len(body) <= limit and (chunk := await self.read()):
            body += chunk
        return bytes(body)

    def close(self) -> None:
        """Before the body's end, this hangs up, which is what stops a model."""
        self._release(self._connection)


class Pool:
    """It follows no redirect, which would take the key to a host that the user did not name."""

    def __init__(self, url: str, proxy: str | None) -> None:
        self._server = urllib.parse.urlsplit(url)
        self._proxy = urllib.parse.urlsplit(proxy) if proxy else None
        self._idle: dict[Connection, asyncio.TimerHandle] = {}
        self._in_use: set[Connection] = set()
        if "https" in (self._server.scheme, self._proxy and self._proxy.scheme):
            certificates.start_reading()

    def url_of(self, target: str) -> str:
        return f"{self._server.scheme}://{_host_header(self._server)}{target}"

    async def request(
        self, method: str, target: str, headers: Mapping[str, str], body: Sequence[bytes], seconds: float
    ) -> Response:
        """`target` is a path and a query, already quoted. `seconds` is the longest wait for the response's head."""
        while True:
            kept = self._take_idle()
            connection = kept or await self._connect()
            self._in_use.add(connection)
            try:
                async with asyncio.timeout(seconds):
                    await self._ask(connection, method, target, headers, body)
                return Response(connection, self._release)
            except BaseException as error:
                self._drop(connection)
                # The server had closed a connection kept from before, as llama.cpp does after each stream.
                was_stale = kept and isinstance(error, BrokenOffError) and not connection.response.has_begun
                if not was_stale:
                    raise

    async def close(self) -> None:
        for connection in [*self._idle, *self._in_use]:
            self._drop(connection)
        await asyncio.sleep(0)  # asyncio closes the sockets in its next round.

    async def _ask(
        self, connection: Connection, method: str, target: str, headers: Mapping[str, str], body: Sequence[bytes]
    ) -> None:
        sent = {"host": _host_header(self._server), **_USUAL_HEADERS, **_login(self._server, "authorization")}
        sent |= {name.lower(): value for name, value in headers.items()}
        if method == "POST":
            sent["content-length"] = str(sum(map(len, body)))
        if self._proxy and self._server.scheme == "http":
            target, sent = self.url_of(target), sent | _login(self._proxy, "proxy-authorization")
        try:
            await connection.ask(method, target, sent, body)
        except ValueError as error:
            raise UnreachableError(str(error)) from None

    def _take_idle(self) -> Connection | None:
        while self._idle:
            connection, expiry = self._idle.popitem()
            expiry.cancel()
            if connection.is_open:
                return connection
        return None

    def _release(self, connection: Connection) -> None:
        self._in_use.discard(connection)
        if connection.make_ready():
            self._idle[connection] = asyncio.get_running_loop().call_later(KEPT_SECONDS, self._drop, connection)
        else:
            connection.abort()

    def _drop(self, connection: Connection) -> None:
        self._in_use.discard(connection)
        if expiry := self._idle.pop(connection, None):
            expiry.cancel()
        connection.abort()

    async def _connect(self) -> Connection:
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                return await self._open()
        except ssl.SSLCertVerificationError as error:
            why = getattr(error, "verify_message", None) or error
            advice = "add your company's authority to the system's store, or name its file in SSL_CERT_FILE"
            raise UnreachableError(f"its certificate is not trusted: {why} ({advice})") from None
        except TimeoutError:
            raise UnreachableError(f"no answer in {CONNECT_SECONDS} s") from None
        except (OSError, ValueError) as error:
            raise UnreachableError(str(error) or "it hung up") from None

    async def _open(self) -> Connection:
        first = self._proxy or self._server
        host, port = _host_and_port(first)
        _, connection = await asyncio.get_running_loop().create_connection(
            Connection, host, port, happy_eyeballs_delay=None if _is_ip(host) else NEXT_ADDRESS_SECONDS
        )
        try:
            if first.scheme == "https":
                await connection.start_tls(host, await certificates.trusted())
            if self._proxy and self._server.scheme == "https":
                await self._tunnel(connection, self._proxy)
        except BaseException:
            connection.abort()
            raise
        return connection

    async def _tunnel(self, connection: Connection, proxy: SplitResult) -> None:
        context, (host, port) = await certificates.trusted(), _host_and_port(self._server)
        place = _written(host, port)
        await connection.ask("CONNECT", place, {"host": place, **_login(proxy, "proxy-authorization")}, [])
        if connection.response.status >= 300:
            raise UnreachableError(f"HTTP {connection.response.status}")
        await connection.start_tls(host, context)


def _host_and_port(url: SplitResult) -> tuple[str, int]:
    host = url.hostname or ""
    return host if host.isascii() else host.encode("idna").decode(), url.port or _PORTS[url.scheme]


def _written(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _host_header(url: SplitResult) -> str:
    return _written(*_host_and_port(url)).removesuffix(f":{_PORTS[url.scheme]}")


def _login(url: SplitResult, header: str) -> dict[str, str]:
    if url.username is None:
        return {}
    pair = urllib.parse.unquote_to_bytes(f"{url.username}:{url.password or ''}")
    return {header: f"Basic {base64.b64encode(pair).decode()}"}


def _is_ip(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
