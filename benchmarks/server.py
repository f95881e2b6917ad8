"""The server under many streaming sessions, the latency of a steer through another worker, and the cost of idling.

Run it with: .venv/bin/python benchmarks/server.py [--sessions N] [--workers N] [--deltas N] [--seconds N]

With any flag, it measures that one load and nothing else. The provider and all the clients are in this process, on the
same cores as the real `luff serve`. Each delta's text is the time at which the provider wrote it, so its age is known
when a reader gets it. Whatever this process itself is late by counts against the server.
"""

import argparse
import asyncio
import collections
import contextlib
import gc
import json
import random
import re
import statistics
import subprocess
import sys
import time
from typing import NamedTuple

import aiohttp
import psutil
from harness import chunk, provider

DELTAS_A_SECOND, STEERS_A_SECOND, IDLE_SECONDS, STEERS = 20, 10, 30, 300
SETTLING_SECONDS = 2  # between the start of the last session and the measurement
STAMPED = chunk({"content": "%.4f "})


class Load(NamedTuple):
    sessions: int = 1000
    workers: int = 1
    deltas: int = DELTAS_A_SECOND  # a second, in each session
    seconds: int = 20


class Streams:
    """Every reply streams until `over` is set. One clock drives them all, which keeps this process light."""

    def __init__(self, deltas_a_second=DELTAS_A_SECOND):
        self.sent, self.over, self._rate = 0, asyncio.Event(), deltas_a_second
        self._slices = [set() for _ in range(10)]  # The replies of one slice get their deltas together.

    async def respond(self, write):
        writers = min(self._slices, key=len)
        writers.add(write)
        try:
            await self.over.wait()
        finally:
            writers.discard(write)
        await write(chunk({}, "stop"))

    async def run(self):
        started, slices = time.perf_counter(), len(self._slices)
        for tick in range(self._rate * slices * 600):
            await asyncio.sleep(started + tick / self._rate / slices - time.perf_counter())
            if self.over.is_set():
                return
            delta = STAMPED % time.perf_counter()
            for write in list(self._slices[tick % slices]):
                try:
                    await write(delta)
                    self.sent += 1
                except ConnectionError:
                    pass


class Reader(asyncio.Protocol):
    """Reads a session's events until it is idle. It only notes what came when, and parses that afterwards."""

    def __init__(self, id):
        self._id, self._times, self._pieces = id, [], []
        self.ended = asyncio.get_running_loop().create_future()

    def connection_made(self, transport):
        transport.write(
            f"GET /api/v1/sessions/{self._id}/events?until_idle=true HTTP/1.1\r\n"
            "Host: localhost\r\nAuthorization: Bearer benchmark\r\nConnection: close\r\n\r\n".encode()
        )

    def data_received(self, data):
        self._times.append(time.perf_counter())
        self._pieces.append(data)

    def connection_lost(self, error):
        self.ended.set_result(None)

    def events(self):
        """Each with the time at which its last byte came. The server's HTTP chunks hold whole events."""
        partial = b""
        for arrived, piece in zip(self._times, self._pieces, strict=True):
            *lines, partial = (partial + piece).split(b"\n")
            yield from ((arrived, json.loads(line[6:])) for line in lines if line.startswith(b"data: "))


@contextlib.asynccontextmanager
async def server(folder, environment, *flags):
    """Yields a client, and a function that gives all of the server's processes."""
    command = sys.executable, "-m", "luff", "serve", "--port", "0", *flags
    environment = environment | {"LUFF_TOKEN": "benchmark"}
    process = await asyncio.create_subprocess_exec(*command, cwd=folder, env=environment, stdout=subprocess.PIPE)
    url = re.search(rb"http://[^/]+", await process.stdout.readuntil(b"#code"))[0].decode()
    connector = aiohttp.TCPConnector(limit=0, force_close=True)  # As if each request were another user's.
    options = {"connector": connector, "timeout": aiohttp.ClientTimeout(), "raise_for_status": True}
    try:
        async with aiohttp.ClientSession(
            f"{url}/api/v1/", headers={"Authorization": "Bearer benchmark"}, **options
        ) as client:
            await (await client.get("sessions")).read()
            yield client, lambda: [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
    finally:
        process.terminate()
        await process.wait()


async def post(client, path, **body):
    async with client.post(path, json=body) as response:
        return await response.json()


async def begin(client, count):
    """Starts that many turns. Returns the reader of each, by its session's id."""

    async def one():
        async with client.post("sessions", json={}) as response:
            id, url = (await response.json())["id"], response.url
        await post(client, f"sessions/{id}/messages", text="task")
        _, reader = await asyncio.get_running_loop().create_connection(lambda: Reader(id), url.host, url.port)
        return id, reader

    readers = {}
    while left := count - len(readers):
        readers.update(await asyncio.gather(*(one() for _ in range(min(left, 10)))))
    return readers


async def finish(streams, clock, readers):
    streams.over.set()
    await asyncio.gather(clock, *(reader.ended for reader in readers.values()))


def cpu_seconds(processes):
    return sum(sum(each.cpu_times()[:2]) for each in processes)


def spread(seconds):
    """The median, p95 and p99, in milliseconds."""
    percentiles = statistics.quantiles(seconds, n=100)
    return " / ".join(f"{percentiles[rank - 1] * 1000:.0f}" for rank in (50, 95, 99))


async def steer_for(seconds, client, ids):
    """Sends `now` steers at random times, and waits for none. Returns the time and the receipt of each."""
    started, steers = time.perf_counter(), []
    for number, moment in enumerate(sorted(random.uniform(0, seconds) for _ in range(seconds * STEERS_A_SECOND))):
        await asyncio.sleep(started + moment - time.perf_counter())
        sending = post(client, f"sessions/{random.choice(ids)}/messages", text=f"<{number}>", when="now")
        steers.append((started + moment, asyncio.create_task(sending)))
    return [(sent, await receipt) for sent, receipt in steers]


CROWD_COLUMNS = (
    "Sessions",
    "Workers",
    "Deltas a second (written / read)",
    "Age of text, ms (median / p95 / p99)",
    "`now` steer, ms (the same)",
    "Steers delivered once",
    "Luff's cores",
    "Memory, MB",
)


@contextlib.asynccontextmanager
async def on_sqlite(load, respond):
    """Yields a client, a function that gives Luff's processes, and the provider's arrivals with their bodies."""
    async with (
        provider(respond, keep_bodies=True) as (folder, environment, arrivals),
        server(folder, environment, "--workers", str(load.workers)) as (client, processes),
    ):
        yield client, processes, arrivals


async def crowd(load, serving=on_sqlite):
    """Prints a row of `CROWD_COLUMNS`."""
    streams = Streams(load.deltas)
    async with serving(load, streams.respond) as (client, processes, arrivals):
        clock, readers = asyncio.create_task(streams.run()), await begin(client, load.sessions)
        gc.disable()  # This process's own collections would hold up every stream at once.
        await asyncio.sleep(SETTLING_SECONDS)
        running = processes()
        started, sent, spent = time.perf_counter(), streams.sent, cpu_seconds(running)
        steers = await steer_for(load.seconds, client, list(readers))
        ended, sent, spent = time.perf_counter(), streams.sent - sent, cpu_seconds(running) - spent
        memory = sum(each.memory_info().rss for each in running)
        await asyncio.sleep(SETTLING_SECONDS)
        await finish(streams, clock, readers)
        gc.enable()

    ages, delivered = [], collections.Counter()
    for arrived, event in (each for reader in readers.values() for each in reader.events()):
        if event["type"] == "text.delta":
            ages += [arrived - written for written in map(float, event["text"].split()) if started <= written < ended]
        elif event["type"] == "message.delivered":
            delivered[event["id"]] += 1
    first, most = {}, collections.Counter()  # of each steer: its first request, and how often it stood in any one
    while not arrivals.empty():
        arrived, body = arrivals.get_nowait()
        if b'"tools"' not in body:  # It asks for an acknowledgement, and is no step.
            continue
        found = collections.Counter(re.findall(r"<\d+>", body.decode()))
        first, most = dict.fromkeys(found, arrived) | first, most | found
    delays = [first[receipt["text"]] - sent_at for sent_at, receipt in steers]
    once = sum(delivered[receipt["id"]] == 1 == most[receipt["text"]] for _, receipt in steers)
    # No reader gets the deltas that were on their way at a cut, or those of an acknowledgement.
    rates = f"{sent / (ended - started):,.0f} / {len(ages) / (ended - started):,.0f}"
    cells = f"{load.sessions:,}", load.workers, rates, spread(ages), spread(delays), f"{once} of {len(steers)}"
    print_row(*cells, f"{spent / (ended - started):.2f}", f"{memory / 1e6:.0f}")


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(columns):
    print_row(*columns)
    print("|---" * len(columns) + "|")


async def latency(count):
    streams, times = Streams(), []
    async with (
        provider(streams.respond) as (folder, environment, arrivals),
        server(folder, environment) as (runs, _),
        server(folder, environment) as (other, _),
    ):
        clock, sessions = asyncio.create_task(streams.run()), await begin(runs, count)
        for _ in range(count):
            await arrivals.get()
        for number in range(STEERS):
            await asyncio.sleep(random.uniform(0.02, 0.08))
            sent = time.perf_counter()
            await post(other, f"sessions/{list(sessions)[number % count]}/messages", text="steer", when="now")
            times.append(((await arrivals.get())[0] - sent) * 1000)
        await finish(streams, clock, sessions)
    p95 = statistics.quantiles(times, n=20)[-1]
    print(f"At {count} sessions, through another worker: median {statistics.median(times):.1f} ms, p95 {p95:.1f} ms")


async def idle():
    async with provider(None) as (folder, environment, _), server(folder, environment) as (_, processes):
        await asyncio.sleep(2)
        before = cpu_seconds(processes())
        await asyncio.sleep(IDLE_SECONDS)
        print(f"Idle: {(cpu_seconds(processes()) - before) / IDLE_SECONDS:.2%} of a core")


def load_from_flags():
    """None if no flag is given."""
    parser = argparse.ArgumentParser(argument_default=argparse.SUPPRESS)
    for name in Load._fields:
        parser.add_argument(f"--{name}", type=int)
    return Load(**given) if (given := vars(parser.parse_args())) else None


async def main(load):
    print_head(CROWD_COLUMNS)
    if load:
        await crowd(load)
        return
    for sessions, workers in ((100, 1), (500, 1), (750, 1), (1000, 1), (1000, 2)):
        await crowd(Load(sessions, workers))
    await latency(50)
    await idle()


if __name__ == "__main__":
    asyncio.run(main(load_from_flags()))
