"""One HTTP/1.1 connection, on asyncio's own sockets and TLS.

Each whole client library would slow every launch, and most would slow the streams: see benchmarks/http_clients.py.
"""

import asyncio
import re
import ssl
from collections.abc import Mapping, Sequence

from luff.providers.incoming import Incoming

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class BrokenOffError(ConnectionError):
    """The server hung up too soon, or what it sent is not HTTP."""


class Connection(asyncio.Protocol):
    """It takes in whatever arrives, so whoever has sent a request must keep reading, pause or abort."""

    _transport: asyncio.Transport

    def __init__(self) -> None:
        self.is_open = True
        self.response = Incoming()  # to the last request
        self._is_idle = True
        self._news = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        if self._is_idle:  # A farewell, such as a 408, must not pass for the next response.
            self.abort()
            return
        self.response.feed(data)
        self._news.set()

    def connection_lost(self, error: Exception | None) -> None:
        self.is_open = False
        self.response.end()
        self._news.set()

    def abort(self) -> None:
        if self.is_open:
            self.is_open = False
            self._transport.abort()

    async def start_tls(self, host: str, context: ssl.SSLContext) -> None:
        self._is_idle = True
        self._check_open()
        secured = await asyncio.get_running_loop().start_tls(self._transport, self, context, server_hostname=host)
        if secured is None:
            raise BrokenOffError("it hung up")
        self._transport = secured

    async def ask(self, method: str, target: str, headers: Mapping[str, str], body: Sequence[bytes]) -> None:
        """Send a request, and wait for the head of the response, which may come before all of the body has gone."""
        lines = [f"{method} {target} HTTP/1.1", *(f"{name}: {value.strip()}" for name, value in headers.items())]
        if _CONTROL_CHARACTER.search("".join(lines)):
            raise ValueError("a key or a header holds a line break or a control character")
        head = "\r\n".join([*lines, "", ""]).encode(errors="replace")
        self.response, self._is_idle = Incoming(), False
        self._check_open()
        for data in (b"".join([head, *body[:1]]), *body[1:]):  # A long history is not copied into one.
            if not self._transport.is_closing():
                self._transport.write(data)
        while not self.response.status:
            await self._more()

    async def read(self) -> bytes:
        """All that has come of the body, once there is any. It is empty at the body's end."""
        while not (body := self.response.take_body()) and not self.response.is_complete:
            await self._more()
        return body

    def pause_reading(self) -> None:
        if self.is_open:
            self._transport.pause_reading()

    def resume_reading(self) -> None:
        if self.is_open:
            self._transport.resume_reading()

    def make_ready(self) -> bool:
        """Prepare for another request, if the last response came whole and the server will take one."""
        self._is_idle = True
        return self.is_open and self.response.keeps_alive

    def _check_open(self) -> None:
        if not self.is_open:
            raise BrokenOffError("it hung up")

    async def _more(self) -> None:
        if self.response.fault:
            raise BrokenOffError(self.response.fault)
        self._news.clear()
        await self._news.wait()
