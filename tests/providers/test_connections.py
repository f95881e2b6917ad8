"""HTTP to a provider, against servers that write their bytes by hand."""

import asyncio
import base64
import contextlib
import re

import pytest
from support import eventually

from luff.providers import pool
from luff.providers.connection import BrokenOffError
from luff.providers.pool import Pool, UnreachableError

WHOLE = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
STREAM = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\none\r\n"
HANG_UP = object()  # at once after the reply before it


class Server:
    """It answers each request's head with the next of `replies`, and can be a proxy."""

    def __init__(self, replies):
        self.replies, self.heads, self.connections, self.handlers = list(replies), [], [], []

    async def handle(self, reader, writer):
        self.connections.append(writer)
        self.handlers.append(asyncio.current_task())
        with contextlib.suppress(OSError, asyncio.IncompleteReadError):
            while not writer.is_closing():
                self.heads.append(head := (await reader.readuntil(b"\r\n\r\n")).decode().lower())
                writer.write(reply := self.replies.pop(0))
                if self.replies[:1] == [HANG_UP]:
                    self.replies.pop(0)
                    writer.close()
                elif head.startswith("connect") and b" 200 " in reply:
                    await tunnel(reader, writer, *head.split()[1].split(":"))
                elif length := re.search(r"content-length: (\d+)", head):
                    await reader.readexactly(int(length[1]))
        writer.transport.abort()


async def tunnel(reader, writer, host, port):
    async def copy(source, sink):
        with contextlib.suppress(OSError):
            while data := await source.read(1 << 16):
                sink.write(data)
        sink.transport.abort()

    far_reader, far_writer = await asyncio.open_connection(host, port)
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))


@pytest.fixture
async def server():
    started = []

    async def server(*replies, tls=None):
        made = Server(replies)
        listener = await asyncio.start_server(made.handle, "127.0.0.1", 0, ssl=tls)
        made.place = f"127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        made.url = f"{'https' if tls else 'http'}://{made.place}"
        started.append((made, listener))
        return made

    yield server
    for made, listener in started:
        listener.close()
        await asyncio.gather(*made.handlers)


@pytest.fixture
async def pool_for(server):
    async with contextlib.AsyncExitStack() as stack:

        def pool_for(url, proxy=None):
            stack.push_async_callback((made := Pool(url, proxy)).close)
            return made

        yield pool_for


@pytest.fixture
def tls(private_tls, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(private_tls[1]))
    return private_tls[0]


async def post(connections, body=b"{}", **headers):
    with contextlib.closing(await connections.request("POST", "/v1", headers, [body], 60)) as response:
        return response.status, await response.first_bytes(1000)


def basic(pair):
    return f"basic {base64.b64encode(pair).decode().lower()}\r\n"


async def test_a_connection_serves_the_next_request(server, pool_for):
    host = await server(WHOLE, WHOLE)
    connections = pool_for(host.url)
    assert [await post(connections), await post(connections)] == [(200, b"ok")] * 2
    assert len(host.connections) == 1


async def test_a_connection_is_not_kept_for_long(server, pool_for, monkeypatch):
    monkeypatch.setattr(pool, "KEPT_SECONDS", 0)
    host = await server(WHOLE)
    await post(pool_for(host.url))
    await eventually(host.handlers[0].done)


async def test_a_request_that_a_kept_connection_drops_is_sent_again(server, pool_for):
    host = await server(WHOLE, b"", HANG_UP, WHOLE)
    connections = pool_for(host.url)
    await post(connections)
    assert await post(connections) == (200, b"ok") and len(host.connections) == 2


async def test_a_request_that_has_begun_to_be_answered_is_not_sent_again(server, pool_for):
    host = await server(WHOLE, b"HTTP/1.1 200", HANG_UP)
    connections = pool_for(host.url)
    await post(connections)
    with pytest.raises(BrokenOffError):
        await post(connections)
    assert len(host.heads) == 2


async def test_a_farewell_is_not_taken_for_the_next_response(server, pool_for):
    host = await server(WHOLE, WHOLE)
    connections = pool_for(host.url)
    await post(connections)
    host.connections[0].write(b"HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n")
    await eventually(host.handlers[0].done)
    assert await post(connections) == (200, b"ok")


@pytest.mark.parametrize(
    "reply",
    [
        b"HTTP/1.0 200 OK\r\n\r\nok",
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\n\r\n" + WHOLE,
        b"HTTP/1.1 200\nTransfer-Encoding: chunked\n\n1\r\no\r\n1;x=y\r\nk\r\n0\r\nTrailer: z\r\n\r\n",
    ],
)
async def test_a_body_is_read_however_it_is_framed(server, pool_for, reply):
    assert await post(pool_for((await server(reply, HANG_UP)).url)) == (200, b"ok")


async def test_a_second_response_to_one_request_spoils_neither_it_nor_the_next(server, pool_for):
    host = await server(WHOLE + WHOLE.replace(b"200", b"500").replace(b"ok", b"no"), WHOLE)
    connections = pool_for(host.url)
    assert [await post(connections), await post(connections)] == [(200, b"ok")] * 2
    assert len(host.connections) == 2


async def test_a_body_that_falls_short_of_its_length_is_broken_off(server, pool_for):
    with pytest.raises(BrokenOffError):
        await post(pool_for((await server(WHOLE[:-1], HANG_UP)).url))


@pytest.mark.parametrize(
    "reply",
    [
        b"SSH-2.0-OpenSSH\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nX: " + b"x" * 200_000,
        b"HTTP/1.1 101 Go\r\nUpgrade: x\r\nConnection: upgrade\r\n\r\n",
    ],
    ids=["another protocol", "an endless head", "a switch"],
)
async def test_what_is_no_response_is_refused(server, pool_for, reply):
    with pytest.raises(BrokenOffError):
        await post(pool_for((await server(reply)).url), upgrade="x")


async def test_what_came_before_a_break_is_read_first(server, pool_for):
    response = await pool_for((await server(STREAM, HANG_UP)).url).request("GET", "/", {}, [], 60)
    assert await response.read() == b"one"
    with pytest.raises(BrokenOffError, match="hung up"):
        await response.read()


async def test_closing_a_stream_hangs_up(server, pool_for):
    host = await server(STREAM)
    (await pool_for(host.url).request("GET", "/", {}, [], 60)).close()
    await eventually(host.handlers[0].done)


async def test_giving_up_before_the_head_hangs_up(server, pool_for):
    host = await server(b"")
    asking = asyncio.create_task(post(pool_for(host.url)))
    await eventually(lambda: host.heads)
    asking.cancel()
    await eventually(host.handlers[0].done)


async def test_a_redirect_is_not_followed(server, pool_for):
    host = await server(b"HTTP/1.1 307 Go\r\nLocation: /elsewhere\r\nContent-Length: 0\r\n\r\n")
    assert await post(pool_for(host.url)) == (307, b"")


async def test_a_key_with_a_line_break_is_neither_sent_nor_shown(server, pool_for):
    host = await server(WHOLE)
    with pytest.raises(UnreachableError, match="line break") as raised:
        await post(pool_for(host.url), authorization="secret\r\nX-More: 1")
    assert "secret" not in str(raised.value) and not host.heads


async def test_a_login_in_the_url_is_sent_as_a_header(server, pool_for):
    host = await server(WHOLE)
    await post(pool_for(f"http://me:p%40ss@{host.place}"))
    assert f"authorization: {basic(b'me:p@ss')}" in host.heads[0] and f"host: {host.place}\r\n" in host.heads[0]


async def test_a_proxy_for_plain_http_gets_the_whole_url_and_its_login(server, pool_for):
    proxy = await server(WHOLE)
    await post(pool_for("http://bücher.invalid", f"http://me:pass@{proxy.place}"))
    assert proxy.heads[0].startswith("post http://xn--bcher-kva.invalid/v1 ")
    assert f"proxy-authorization: {basic(b'me:pass')}" in proxy.heads[0]


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_through_a_tunnel_each_side_sees_only_its_own_secret(server, pool_for, tls, scheme):
    host = await server(WHOLE, WHOLE, tls=tls)
    proxy = await server(b"HTTP/1.1 200 OK\r\n\r\n", tls=tls if scheme == "https" else None)
    connections = pool_for(host.url, f"{scheme}://me:pass@{proxy.place}")
    assert [await post(connections, b" " * 500_000, authorization="the-key") for _ in range(2)] == [(200, b"ok")] * 2
    (asked,) = proxy.heads
    assert asked.startswith(f"connect {host.place} ") and basic(b"me:pass") in asked and "the-key" not in asked
    assert "the-key" in host.heads[0] and "proxy-" not in host.heads[0]


async def test_a_proxy_that_refuses_is_reported(server, pool_for):
    proxy = await server(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")
    with pytest.raises(UnreachableError, match="HTTP 407"):
        await post(pool_for("https://provider.invalid", proxy.url))


async def test_a_certificate_for_another_name_is_refused(server, pool_for, tls):
    host = await server(WHOLE, tls=tls)
    with pytest.raises(UnreachableError, match=r"not trusted.*mismatch"):
        await post(pool_for(host.url.replace("127.0.0.1", "localhost")))
    assert not host.heads
