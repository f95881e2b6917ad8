"""What snapshots cost, in time and on disk. It needs git and a POSIX shell.

Run it with: .venv/bin/python benchmarks/snapshots.py

The library runs a scripted model in repositories of 2,000 and of 20,000 files. The cost of a command's two scans is
the time of a step with snapshots, less that of the same step without them.
"""

import asyncio
import contextlib
import itertools
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import luff
from luff.testing import ScriptedModel, call

STEPS, FIRST_TRIALS = 40, 5
SETTLING_SECONDS = 2.5  # Git and Luff both look harder at a file that has only just been written.


def git(project, *arguments):
    identity = "-c", "user.name=B", "-c", "user.email=b@example.com", "-c", "gc.auto=0"
    subprocess.run(["git", *identity, *arguments], cwd=project, check=True, capture_output=True)


def make_project(project, files):
    choose = random.Random(files)
    for number in range(files):
        file = project / f"package{number // 500}" / f"module{number // 20}" / f"file{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f"value{line} = {choose.random()}\n" for line in range(100)))
    time.sleep(SETTLING_SECONDS)
    for arguments in (["init"], ["add", "-A"], ["commit", "-m", "all"], ["status"]):
        git(project, *arguments)


def git_status_seconds(project):
    times = []
    for _ in range(STEPS):
        began = time.perf_counter()
        git(project, "status")
        times.append(time.perf_counter() - began)
    return statistics.median(times)


@contextlib.asynccontextmanager
async def fresh_session(project, steps, snapshots=True):
    """With a store of its own, and the times at which its model is asked."""
    asked, steps = [], iter(steps)

    def step(request):
        asked.append(time.perf_counter())
        return next(steps, "Done.")

    with tempfile.TemporaryDirectory() as home:
        settings = {"snapshots": snapshots, "steering": {"ack": False}}
        options = {"workspace": project, "store": Path(home, "db"), "approval_mode": "yolo", "settings": settings}
        async with luff.Agent(ScriptedModel(itertools.repeat(step)), **options) as agent:
            yield await agent.session(), asked, Path(home, "db-files")


async def step_seconds(project, command, snapshots):
    steps = [call("shell", command=command.format(number)) for number in range(STEPS + 1)]
    async with fresh_session(project, steps, snapshots) as (session, asked, files):
        await session.run("Go.")
        first, *later = (after - before for before, after in itertools.pairwise(asked))
        return first, statistics.median(later), any(files.glob("snapshots/*"))


async def during_the_first_snapshot(project, snapshots):
    """The time to the first request, and from a `now` steer to its request. Without snapshots the command runs."""
    async with fresh_session(project, [call("shell", command="sleep 5 > log")], snapshots) as (session, asked, _):
        began = time.perf_counter()
        await session.send("Go.")
        await asyncio.sleep(random.uniform(0.05, 0.15))
        steered = time.perf_counter()
        await session.send("Stop.", when="now")
        while len(asked) < 2:
            await asyncio.sleep(0.001)
        return asked[0] - began, asked[1] - steered


async def stored_megabytes(project, edit):
    choose = random.Random(0)
    (project / "big").write_text("".join(f"<{number}> {choose.randbytes(36).hex()}\n" for number in range(62_000)))
    async with fresh_session(project, map(edit, range(20))) as (session, _, files):
        await session.run("Go.")
        await session.ownership.vacated(60)
        return sum(path.stat().st_size for path in files.rglob("*") if path.is_file()) / 1e6


async def measure(project, files):
    make_project(project, files)
    status, changing = git_status_seconds(project), "echo {} >> package0/module0/file0.py"
    _, plain, _ = await step_seconds(project, changing, snapshots=False)
    first, scanned, _ = await step_seconds(project, changing, snapshots=True)
    *_, has_snapshot = await step_seconds(project, "echo {} | cat", snapshots=True)
    print(f"{files:,} files: git status takes {status * 1000:.1f} ms.")
    print(f"  A command's scans take {(scanned - plain) * 1000:.1f} ms, {(scanned - plain) / status:.1f} times that.")
    print(f"  The first command waits {first - plain:.2f} s. Commands that only read took a snapshot: {has_snapshot}.")
    for snapshots in (True, False):
        trials = [await during_the_first_snapshot(project, snapshots) for _ in range(FIRST_TRIALS)]
        request, steer = (statistics.median(times) * 1000 for times in zip(*trials, strict=True))
        print(f"  Snapshots {'on' if snapshots else 'off'}: first request {request:.1f} ms, steer {steer:.1f} ms.")


async def main():
    for files in (2000, 20_000):
        with tempfile.TemporaryDirectory() as folder:
            await measure(Path(folder), files)
    edits = {
        "edit_file": lambda number: call("edit_file", path="big", old=f"<{number}>", new="edited"),
        "sed": lambda number: call("shell", command=f"sed -i.old 's/<{number}>/edited/' big; rm big.old"),
    }
    for name, edit in edits.items():
        with tempfile.TemporaryDirectory() as folder:
            print(f"20 edits of a 5 MB file by {name} store {await stored_megabytes(Path(folder), edit):.1f} MB.")


if __name__ == "__main__":
    asyncio.run(main())
