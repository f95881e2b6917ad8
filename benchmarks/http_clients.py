"""What each HTTP client costs a launch, a step and a stream. It is how Luff's was chosen.

Run it with: uv run --with curl_cffi,niquests,pyreqwest,tornado benchmarks/http_clients.py

Each figure is the CPU time of a new process, with all its threads, and the median of three.
"""

import asyncio
import contextlib
import functools
import itertools
import statistics
import sys
import time

ROUNDS, STEPS, BURST, STREAMS, PACED = 3, 200, 20_000, 500, 40
CHUNK = b'data: {"choices": [{"delta": {"content": "word "}, "finish_reason": null}]}\n\n'


def with_luff():
    import urllib.parse

    from luff.providers.pool import Pool

    pools = functools.cache(lambda host: Pool(f"http://{host}", None))

    async def post(url, body, on_bytes):
        parts = urllib.parse.urlsplit(url)
        with contextlib.closing(await pools(parts.netloc).request("POST", parts.path, {}, [body], 60)) as response:
            while chunk := await response.read():
                on_bytes(chunk)

    return post


def with_aiohttp():
    import aiohttp

    client = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))

    async def post(url, body, on_bytes):
        async with client.post(url, data=body) as response:
            while chunk := await response.content.readany():
                on_bytes(chunk)

    return post


def with_httpx2():
    import httpx2

    client = httpx2.AsyncClient(limits=httpx2.Limits(), timeout=None, trust_env=False)

    async def post(url, body, on_bytes):
        async with client.stream("POST", url, content=body) as response:
            async for chunk in response.aiter_bytes():
                on_bytes(chunk)

    return post


def with_httpcore2():
    import httpcore2

    pool = httpcore2.AsyncConnectionPool(max_connections=None)

    async def post(url, body, on_bytes):
        async with pool.stream("POST", url, content=body) as response:
            async for chunk in response.aiter_stream():
                on_bytes(chunk)

    return post


def with_niquests():
    import niquests

    client = niquests.AsyncSession(pool_maxsize=STREAMS)
    client.trust_env = False

    async def post(url, body, on_bytes):
        response = await client.post(url, data=body, stream=True)
        async for chunk in await response.iter_content():
            on_bytes(chunk)

    return post


def with_curl_cffi():
    from curl_cffi import AsyncSession

    client = AsyncSession(max_clients=STREAMS, trust_env=False)

    async def post(url, body, on_bytes):
        await client.post(url, data=body, content_callback=on_bytes)

    return post


def with_tornado():
    from tornado.simple_httpclient import SimpleAsyncHTTPClient

    client = SimpleAsyncHTTPClient(max_clients=STREAMS)

    async def post(url, body, on_bytes):
        await client.fetch(url, method="POST", body=body, streaming_callback=on_bytes)

    return post


def with_pyreqwest():
    from pyreqwest.client import ClientBuilder

    client = ClientBuilder().no_proxy().build()

    async def post(url, body, on_bytes):
        async with client.post(url).body_bytes(body).streamed_read_buffer_limit(0).build_streamed() as response:
            while (chunk := await response.body_reader.read_chunk()) is not None:
                on_bytes(chunk)

    return post


CLIENTS = {name.removeprefix("with_"): client for name, client in vars().copy().items() if name.startswith("with_")}


async def measure(name, url):
    marks, sizes = [time.process_time()], []

    async def fetch(chunks, pause=0.0, body=b"{}"):
        await post(f"{url}/{chunks}/{pause}", body, lambda chunk: sizes.append(len(chunk)))

    post = CLIENTS[name]()
    await fetch(1)
    marks.append(time.process_time())
    for _ in range(STEPS):
        await fetch(3, body=b" " * 200_000)
    marks.append(time.process_time())
    await fetch(BURST)
    marks.append(time.process_time())
    await asyncio.gather(*(fetch(PACED, 0.05) for _ in range(STREAMS)))
    marks.append(time.process_time())
    assert sum(sizes) == len(CHUNK) * (1 + 3 * STEPS + BURST + STREAMS * PACED)
    print(*(1000 * (later - earlier) for earlier, later in itertools.pairwise(marks)), flush=True)


async def compare(names):
    from aiohttp import web

    async def handle(request):
        await request.read()
        response, pause = web.StreamResponse(), float(request.match_info["pause"])
        await response.prepare(request)
        for _ in range(int(request.match_info["chunks"])):
            await response.write(CHUNK)
            if pause:
                await asyncio.sleep(pause)
        return response

    app = web.Application()
    app.router.add_post("/{chunks}/{pause}", handle)
    server = web.AppRunner(app)
    await server.setup()
    await web.TCPSite(server, "127.0.0.1", 0, backlog=1024).start()
    url, rounds = f"http://127.0.0.1:{server.addresses[0][1]}", {name: [] for name in names}
    for _ in range(ROUNDS):
        for name in names:
            pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
            process = await asyncio.create_subprocess_exec(sys.executable, __file__, "--one", name, url, **pipes)
            out, errors = await process.communicate()
            if not out:
                raise SystemExit(errors.decode())
            rounds[name].append([float(figure) for figure in out.split()])
    await server.cleanup()
    print(f"| CPU, ms | Import and a request | {STEPS} requests | {BURST:,} chunks at once | {STREAMS} slow streams |")
    for name, figures in rounds.items():
        print(f"| {name} |", *(f"{statistics.median(column):,.0f} |" for column in zip(*figures, strict=True)))


if __name__ == "__main__":
    asyncio.run(measure(*sys.argv[2:]) if sys.argv[1:2] == ["--one"] else compare(sys.argv[1:] or list(CLIENTS)))
