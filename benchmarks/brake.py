"""What changes after the user starts to object. It needs a POSIX system.

Run it with: .venv/bin/python benchmarks/brake.py

The real `luff` runs on a pseudo-terminal. First a person types for 7.7 s beside a model that writes three files a
second. Then a `now` steer meets a command that writes a line every millisecond, and the time runs from the Enter key to
the last line.
"""

import asyncio
import itertools
import json
import os
import random
import shutil
import statistics
import time

from harness import chunk, provider, tool_call
from terminal import opened

TYPING_SECONDS, TYPING_TRIALS, STEER_TRIALS = 7.7, 10, 20
CORRECTION = "Stop, those files belong in the other folder."
WRITER = """python3 -c '
import time
with open("log", "w", buffering=1) as log:
    while True:
        print(time.time(), file=log)
        time.sleep(0.001)
'"""


def workspace_in(folder, **settings):
    file = folder / "settings.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))
    (folder / "work").mkdir()
    return folder / "work"


async def enter(terminal, text):
    os.write(terminal.descriptor, text.encode())
    await terminal.shows(text[-4:])
    await asyncio.sleep(0.2)
    pressed = time.time()
    os.write(terminal.descriptor, b"\r")
    return pressed


async def writes_after_the_first_key(hold):
    numbers, is_sent = itertools.count(), asyncio.Event()

    async def respond(write):
        if is_sent.is_set():
            return await write(chunk({"content": "Stopped."}, "stop"))
        await asyncio.sleep(1 / 3)
        return await write(tool_call("write_file", path=f"{next(numbers)}.txt", content="x"))

    async with provider(respond) as (folder, environment, _):
        work = workspace_in(folder, steering={"typingHold": hold, "ack": False})
        async with opened(work, environment, "--approval-mode", "yolo", "Write them all") as terminal:
            await terminal.shows("2.txt")
            await asyncio.sleep(random.random())
            before = len(list(work.glob("*.txt")))
            for character in CORRECTION:
                os.write(terminal.descriptor, character.encode())
                await asyncio.sleep(TYPING_SECONDS / len(CORRECTION))
            os.write(terminal.descriptor, b"\r")
            is_sent.set()
            await terminal.shows("Stopped.")
            return len(list(work.glob("*.txt"))) - before


async def milliseconds_to_the_last_write(*flags):
    requests = itertools.count()

    async def respond(write):
        await (asyncio.sleep(60) if next(requests) else write(tool_call("shell", command=WRITER)))

    async with provider(respond) as (folder, environment, _):
        log = workspace_in(folder, steering={"ack": False}) / "log"
        async with opened(log.parent, environment, "--approval-mode", "yolo", *flags, "Run it") as terminal:
            async with asyncio.timeout(60):
                while not (log.exists() and log.stat().st_size):
                    await asyncio.sleep(0.05)
            await asyncio.sleep(random.random() / 2)
            pressed = await enter(terminal, "/now stop that")
            await asyncio.sleep(0.5)
            return (float(log.read_text().split()[-1]) - pressed) * 1000


async def main():
    print("| Files written after the first key | Median | Most |\n|---|---|---|")
    for name, hold in {"With the typing hold": 10, "With `steering.typingHold` 0": 0}.items():
        counts = [await writes_after_the_first_key(hold) for _ in range(TYPING_TRIALS)]
        print(f"| {name} | {statistics.median(counts):g} | {max(counts)} |", flush=True)
    print("\n| From Enter to the command's last write, in ms | Median | Most |\n|---|---|---|")
    for name, flags in {"A command": (), "In the sandbox": ("--sandbox",)}.items():
        if not flags or shutil.which("bwrap"):
            times = [await milliseconds_to_the_last_write(*flags) for _ in range(STEER_TRIALS)]
            print(f"| {name} | {statistics.median(times):.0f} | {max(times):.0f} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
