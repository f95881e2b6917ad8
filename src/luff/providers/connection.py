"""One HTTP/1.1 connection. h11 speaks the protocol, and asyncio has the socket.

A whole client library would add about a third to a launch: see benchmarks/http_clients.py.
"""

import asyncio
import ssl
from collections.abc import Mapping, Sequence

import h11

MAX_HEAD_BYTES = 100 * 1024


class BrokenOffError(ConnectionError):
    """The server hung up too soon, or what it sent is not HTTP."""


class Connection(asyncio.Protocol):
    """It takes in whatever arrives, so whoever has sent a request must keep reading, or abort."""

    _transport: asyncio.Transport

    def __init__(self) -> None:
        self._http = _new_conversation()
        self._news = asyncio.Event()
        self.is_open = True
        self.has_answered = False  # Some of the response to the last request has come.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        if self._http.our_state is h11.IDLE:  # A farewell, such as a 408, must not pass for the next response.
            self.abort()
            return
        self.has_answered = True
        self._http.receive_data(data)
        self._news.set()

    def connection_lost(self, error: Exception | None) -> None:
        self.is_open = False
        self._http.receive_data(b"")
        self._news.set()

    def abort(self) -> None:
        if self.is_open:
            self.is_open = False
            self._transport.abort()

    async def start_tls(self, host: str, context: ssl.SSLContext) -> None:
        self._http = _new_conversation()
        secured = await asyncio.get_running_loop().start_tls(self._transport, self, context, server_hostname=host)
        if secured is None:
            raise BrokenOffError("it hung up")
        self._transport = secured

    async def ask(self, method: str, target: str, headers: Mapping[str, str], body: Sequence[bytes]) -> h11.Response:
        """Send a request, and wait for the head of the response, which may come before all of the body has gone."""
        self.has_answered = False
        fields = [(name.encode(), value.strip().encode(errors="replace")) for name, value in headers.items()]
        try:
            head = self._http.send(h11.Request(method=method, target=target, headers=fields))
        except h11.LocalProtocolError:  # Its message would quote the key.
            raise ValueError("a key or a header holds a line break or a control character") from None
        pieces = [self._http.send(h11.Data(piece)) for piece in body]
        self._http.send(h11.EndOfMessage())
        for data in (b"".join([head, *pieces[:1]]), *pieces[1:]):  # A long history is not copied into one.
            if not self._transport.is_closing():
                self._transport.write(data)
        while not isinstance(event := self._next_event(), h11.Response):
            if event is h11.NEED_DATA:
                await self._more()
            elif not isinstance(event, h11.InformationalResponse):
                raise BrokenOffError("it switched to another protocol")
        return event

    async def read(self) -> bytes:
        """All that has come of the body, once there is any. It is empty at the body's end."""
        body = bytearray()
        while self._http.their_state not in (h11.DONE, h11.MUST_CLOSE):
            try:
                event = self._next_event()
            except BrokenOffError:
                if body:  # The next read raises it again.
                    break
                raise
            if type(event) is h11.Data:
                body += event.data
            elif event is h11.NEED_DATA and body:
                break
            elif event is h11.NEED_DATA:
                await self._more()
        return bytes(body)

    def pause_reading(self) -> None:
        if self.is_open:
            self._transport.pause_reading()

    def resume_reading(self) -> None:
        if self.is_open:
            self._transport.resume_reading()

    def make_ready(self) -> bool:
        """Prepare for another request, if the last response was read to its end and the server will take one."""
        is_whole = self._http.our_state is self._http.their_state is h11.DONE
        if not (self.is_open and is_whole) or self._http.trailing_data[0]:
            return False
        self._http.start_next_cycle()
        return True

    def _next_event(self) -> object:
        try:
            return self._http.next_event()
        except h11.RemoteProtocolError:
            raise BrokenOffError("what it sent is not HTTP" if self.is_open else "it hung up") from None

    async def _more(self) -> None:
        self._news.clear()
        await self._news.wait()


def _new_conversation() -> h11.Connection:
    return h11.Connection(h11.CLIENT, max_incomplete_event_size=MAX_HEAD_BYTES)
