"""A project, the processes that work in it, and what must hold after any kill.

A kill is counted by what is found, and not by what was aimed at. The process is first frozen with SIGSTOP, so what
can be seen of it then is its state at its death.
"""

import asyncio
import collections
import contextlib
import json
import shutil
import sqlite3
import subprocess
import tempfile
import time
from pathlib import Path

import msgspec
import psutil
from projects import TEXT, commit_all, fill, tree
from support import eventually

from luff.core.events import AnyEvent

SESSION = "s"
FLAGS = "-p", "--approval-mode", "yolo", "--input-format", "stream-json", "-o", "stream-json"
PATIENCE_SECONDS = 100
FILES = [f"part{number % 4}/file{number}" for number in range(24)]


async def soon(check, pause=0.005):
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not (result := check()):
            await asyncio.sleep(pause)
    return result


class Victim:
    """A `luff` process. `lines` has the JSON that it has printed so far."""

    def __init__(self, run):
        self._run, self._process = run, psutil.Process(run.process.pid)
        self.lines = []
        self._reading = asyncio.create_task(self._read())

    @property
    def has_ended(self):
        return self._reading.done()

    @property
    def is_ready(self):
        """It has claimed the session, and has answered the first line of its input."""
        return bool(self.printed("standing"))

    def printed(self, type):
        return [line for line in self.lines if line["type"] == type]

    def send(self, **command):
        self._run.send(**command)

    async def until(self, check, pause=0.005):
        await soon(lambda: check() or self.has_ended, pause)
        assert check(), f"it ended too early: {await self._run.process.stderr.read()}"

    async def caught_up(self):
        """Wait until it has carried out all that it has been sent."""
        answers = len(self.printed("standing"))
        self.send(type="standing")
        await self.until(lambda: len(self.printed("standing")) > answers)

    async def freeze(self):
        """Returns False if it has ended."""
        with contextlib.suppress(psutil.NoSuchProcess):
            self._process.suspend()
            await soon(lambda: self._process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE), 0.0005)
            return self._process.status() == psutil.STATUS_STOPPED
        return False

    def thaw(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            self._process.resume()

    def family(self):
        """Its descendants, each with its name and status. One that it has yet to wait for is still among them."""
        found = []
        for child in self._process.children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                found.append((child, child.name(), child.status()))
        return found

    async def kill(self):
        self._process.kill()
        await self._reading
        assert b"Traceback" not in (await self._run.process.communicate(b"" if self._run.process.stdin else None))[1]

    async def finish(self):
        if self._run.process.stdin:
            self._run.process.stdin.close()
        await asyncio.wait_for(self._reading, PATIENCE_SECONDS)
        done = await self._run.done()
        assert done.code == 0, done.err

    async def stop_reading(self):
        self._reading.cancel()
        await asyncio.wait([self._reading])

    async def _read(self):
        while (line := await self._run.process.stdout.readline()).endswith(b"\n"):
            if line.startswith(b"{"):
                self.lines.append(json.loads(line))


class Scene:
    def __init__(self, luff, choose):
        self.luff, self.choose, self.project = luff, choose, luff.workspace
        self.counts = collections.Counter()
        self._victims = []
        self.launch_seconds = 0.0  # as the last launch took
        # Git holds the lock on its index for as long as it reads the large file.
        fill(self.project, dict.fromkeys(FILES, TEXT) | {"large": bytes(4_000_000)})
        commit_all(self.project)
        self._git_folder = self._read_git_folder()

    async def create_session(self):
        began = time.monotonic()
        assert (await self.luff(*FLAGS, "--session-id", SESSION)).code == 0
        self.launch_seconds = time.monotonic() - began

    async def runner(self):
        victim = await self._start(*FLAGS, "-r", SESSION, stdin=subprocess.PIPE)
        victim.send(type="standing")
        return victim

    async def ready_runner(self):
        began, victim = time.monotonic(), await self.runner()
        await victim.until(lambda: victim.is_ready)
        self.launch_seconds = time.monotonic() - began
        return victim

    async def command(self, *arguments):
        return await self._start(*arguments, "--session", SESSION, "--yes")

    async def aclose(self):
        for victim in self._victims:
            await victim.stop_reading()

    async def kill(self, victim):
        await victim.kill()
        self.counts["kills"] += 1
        await self.check_after_an_end()

    async def check_after_an_end(self):
        await eventually(lambda: not any(it.info["cwd"] == str(self.project) for it in psutil.process_iter(["cwd"])))
        assert self._read_git_folder() == self._git_folder, "the user's .git has changed"
        with self._copy_of_the_store() as store:
            assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]

    def journal(self):
        """The session's events. No process may be writing to the store."""
        with self._copy_of_the_store() as store:
            rows = store.execute("SELECT event FROM events WHERE session = ? ORDER BY seq", [SESSION]).fetchall()
        return [msgspec.json.decode(event, type=AnyEvent) for (event,) in rows]

    def files(self):
        """With the folders, since an empty one is something left behind too."""
        names = (path.relative_to(self.project) for path in self.project.rglob("*") if path.is_dir())
        return tree(self.project) | {name.as_posix(): "folder" for name in names if name.parts[0] != ".git"}

    def assert_files_are(self, expected, when):
        found = self.files()
        differing = sorted(name for name in {*found, *expected} if found.get(name) != expected.get(name))
        assert not differing, f"{when}, these are not as they should be: {differing}"

    async def _start(self, *arguments, **options):
        self._victims.append(Victim(await self.luff.start(*arguments, **options)))
        return self._victims[-1]

    @contextlib.contextmanager
    def _copy_of_the_store(self):
        """To open the store itself would recover its log, which is for the next process to do."""
        with tempfile.TemporaryDirectory() as folder:
            for name in ("sessions.db", "sessions.db-wal"):
                with contextlib.suppress(FileNotFoundError):
                    shutil.copy(self.luff.home / name, folder)
            with contextlib.closing(sqlite3.connect(Path(folder, "sessions.db"))) as store:
                yield store

    def _read_git_folder(self):
        folder = self.project / ".git"
        return tree(folder), {path: path.lstat().st_mtime_ns for path in (folder, *folder.rglob("*"))}
