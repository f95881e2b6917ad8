"""How long it takes to search many sessions, and to attach to a long one. It needs a POSIX system.

Run it with: .venv/bin/python benchmarks/sessions.py [POSTGRESQL_URL]

The search is in a store of 10,000 sessions with five messages each. The attach is to a detached session of 5,000 steps
that is waiting for its model, and is timed from launch until the terminal shows that.
"""

import asyncio
import itertools
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import chunk, provider, tool_call
from terminal import PROSE, opened

import luff
from luff.core import events as ev

SESSIONS, MESSAGES, STEPS, RUNS = 10_000, 5, 5000, 9


def session_events(number, folder, words):
    events = [ev.SessionCreated(str(folder), "terminal", ev.Config())]
    for message in range(MESSAGES):
        text = " ".join(random.choices(words, k=30)) + (" Größe" if (number, message) == (0, 4) else "")
        fields = (str(message), text, "next", "user")
        events += [ev.MessageAccepted(*fields), ev.MessageDelivered(*fields, step=1)]
    for seq, event in enumerate(events, 1):
        event.seq, event.session, event.time = seq, f"s{number}", time.time()
    return events


async def search(location):
    words = Path(luff.__file__).with_name("session.py").read_text("utf-8").split()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        async with luff.Agent(workspace=folder, store=location or folder / "sessions.db") as agent:
            for number in range(SESSIONS):
                await agent.store.restore(session_events(number, folder, words))
            for label, text in {"No search": "", "A common word": "turn", "A word of the oldest": "GRÖßE"}.items():
                times = []
                for _ in range(RUNS):
                    started = time.perf_counter()
                    found = await agent.sessions(text)
                    times.append(time.perf_counter() - started)
                print(f"| {label} | {len(found)} | {statistics.median(times) * 1000:.0f} |")


async def attach():
    requests, is_long = itertools.count(), asyncio.Event()

    async def respond(write):
        if (number := next(requests)) < STEPS:
            return await write(chunk({"content": PROSE}) + tool_call("read_file", path="f", offset=number % 10 + 1))
        is_long.set()
        return await asyncio.Event().wait()

    async with provider(respond) as (folder, environment, _):
        (folder / "work").mkdir()
        (folder / "work" / "f").write_text("a line\n" * 20)

        def run(*arguments):
            command = [sys.executable, "-m", "luff", *arguments]
            subprocess.run(command, cwd=folder / "work", env=environment, check=True, capture_output=True)

        run("--detach", "go", "--max-steps", str(STEPS + 1), "--session-id", "long")
        await is_long.wait()
        rows = {"A launch": ([], "bench:m", []), "An attach": (["attach", "long"], "Waiting for the model", [])}
        for _ in range(RUNS):
            for arguments, awaited, times in rows.values():
                started = time.perf_counter()
                async with opened(folder / "work", environment, *arguments) as terminal:
                    await terminal.shows(awaited)
                    times.append(time.perf_counter() - started)
        run("cancel", "--session", "long")
        for label, (_, _, times) in rows.items():
            print(f"| {label} | {statistics.median(times) * 1000:.0f} |")


if __name__ == "__main__":
    asyncio.run(search(next(iter(sys.argv[1:]), None)))
    asyncio.run(attach())
