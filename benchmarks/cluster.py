"""Servers and workers on PostgreSQL: a takeover, the latency of a steer, many streams, and what steps cost.

Run it with: .venv/bin/python benchmarks/cluster.py

With any flag of `benchmarks/server.py`, it measures that one load of streams and nothing else.
PostgreSQL, which syncs every commit, and all the processes are on this machine.
"""

import asyncio
import contextlib
import functools
import itertools
import json
import math
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil
from harness import chunk, provider, tool_call
from server import CROWD_COLUMNS, Load, Streams, begin, crowd, finish, load_from_flags, post, print_head, server

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from postgres import Postgres, query

TAKEOVERS, STEERS, SESSIONS, SECONDS = 5, 300, 20, 20


@contextlib.asynccontextmanager
async def cluster(postgres, respond, keep_bodies=False):
    """Yields a client, the provider's arrivals, a function that starts a worker, and the store's URL."""
    url, started = postgres.database(), []
    async with provider(respond, keep_bodies) as (folder, environment, arrivals):
        settings = json.loads((folder / "settings.json").read_text()) | {"store": url}
        (folder / "settings.json").write_text(json.dumps(settings))
        (work := folder / "work").mkdir()
        (work / "file").write_text("a line of text\n" * 70)

        async def worker(*flags):
            command = sys.executable, "-m", "luff", "worker", "--max-steps", "1000000", *flags
            process = await asyncio.create_subprocess_exec(*command, cwd=work, env=environment, stderr=subprocess.PIPE)
            started.append(process)
            await process.stderr.readuntil(b"worker.started")
            return process

        try:
            async with server(work, environment) as (client, _):
                yield client, arrivals, worker, url
        finally:
            for process in started:
                with contextlib.suppress(ProcessLookupError):
                    process.kill()
                await process.communicate()


@contextlib.asynccontextmanager
async def on_postgres(postgres, load, respond):
    """As `server.on_sqlite`. PostgreSQL's own processes are not among Luff's."""
    async with cluster(postgres, respond, keep_bodies=True) as (client, arrivals, worker, _):
        for _ in range(load.workers):
            await worker("--concurrency", str(math.ceil(load.sessions / load.workers)))
        yield client, psutil.Process().children, arrivals


async def start(client):
    id = (await post(client, "sessions"))["id"]
    await post(client, f"sessions/{id}/messages", text="task")


async def takeover(postgres):
    times = []
    async with cluster(postgres, Streams().respond) as (client, arrivals, worker, _):
        running = await worker()
        await start(client)
        await arrivals.get()
        for _ in range(TAKEOVERS):
            spare = await worker()
            await asyncio.sleep(random.uniform(0.5, 1.5))
            running.kill()
            killed, running = time.perf_counter(), spare
            times.append((await arrivals.get())[0] - killed)
    print(
        f"From SIGKILL to the next worker's request: median {statistics.median(times):.1f} s, most {max(times):.1f} s"
    )


async def latency(postgres, count):
    streams, times = Streams(), []
    async with cluster(postgres, streams.respond) as (client, arrivals, worker, _):
        await worker()
        clock, sessions = asyncio.create_task(streams.run()), await begin(client, count)
        for _ in range(count):
            await arrivals.get()
        for number in range(STEERS):
            await asyncio.sleep(random.uniform(0.02, 0.08))
            sent = time.perf_counter()
            await post(client, f"sessions/{list(sessions)[number % count]}/messages", text="steer", when="now")
            times.append(((await arrivals.get())[0] - sent) * 1000)
        await finish(streams, clock, sessions)
    p95 = statistics.quantiles(times, n=20)[-1]
    print(f"A now steer, among {count} streaming sessions: median {statistics.median(times):.1f} ms, p95 {p95:.1f} ms")


async def throughput(postgres, workers):
    numbers = itertools.count()

    async def respond(write):
        await write(chunk({"content": "Reading on."}) + tool_call("read_file", path="file", limit=100 + next(numbers)))

    def totals(url):
        """Transactions that wrote, events and their bytes, bytes of WAL, and steps."""
        columns = (
            "count(DISTINCT xmin::text), count(*), sum(length(event)), (pg_current_wal_lsn() - '0/0')::bigint,"
            """ count(*) FILTER (WHERE event LIKE '{"type":"step.started"%')"""
        )
        return query(url, f"SELECT {columns} FROM luff.events")[0]

    async with cluster(postgres, respond) as (client, _, worker, url):
        await asyncio.gather(*(worker("--concurrency", str(SESSIONS // workers)) for _ in range(workers)))
        await asyncio.gather(*(start(client) for _ in range(SESSIONS)))
        await asyncio.sleep(2)
        before, started = totals(url), time.perf_counter()
        await asyncio.sleep(SECONDS)
        *writes, steps = (now - then for now, then in zip(totals(url), before, strict=True))
        rate = steps / (time.perf_counter() - started)
    commits, events, size, log = (each / steps for each in writes)
    print(f"| {workers} | {rate:.0f} | {commits:.1f} | {events:.1f} | {size / 1000:.1f} | {log / 1000:.1f} |")


async def main(load):
    with contextlib.closing(Postgres(durable=True)) as postgres:
        print_head(CROWD_COLUMNS)
        await crowd(load or Load(sessions=200), functools.partial(on_postgres, postgres))
        if load:
            return
        await takeover(postgres)
        await latency(postgres, 10)
        print("| Workers | Steps a second | Commits a step | Events | Their kB | kB of WAL |\n" + "|---" * 6 + "|")
        for workers in (1, 2):
            await throughput(postgres, workers)


if __name__ == "__main__":
    asyncio.run(main(load_from_flags()))
