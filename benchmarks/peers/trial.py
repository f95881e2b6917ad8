"""One run of one agent: its command line, its settings, a scratch home, and a mock to talk to."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from peers.settings import SETTINGS, library

HERE = Path(__file__).parent
PROMPT = "Do the work"
LIBRARIES = ("agents", "pydantic", "langgraph")


class TrialError(Exception):
    """The trial did not go as scripted, so it has no figures."""


class Agent:
    """Its home lasts from one trial to the next, as a user's does."""

    def __init__(self, name, peers, scratch):
        self.name, self.peers, self.home = name, peers, scratch / name
        if name in ("floor", *LIBRARIES):
            self.program = sys.executable if name == "floor" else peers / name / "bin/python"
        else:
            self.program = (
                Path(sys.executable).with_name("luff") if name == "luff" else peers / "npm/node_modules/.bin" / name
            )

    @property
    def arguments(self):
        """For one task, to its end."""
        return {
            "luff": ["--max-steps", "10000", "-p", PROMPT],
            "claude": ["-p", PROMPT],
            "opencode": ["run", PROMPT],
            "codex": ["exec", "--skip-git-repo-check", PROMPT],
            "pi": ["-p", PROMPT],
            "gemini": ["--yolo", "-m", "gemini-2.5-pro", "-p", PROMPT],
        }.get(self.name, [HERE / "libraries.py", self.name, PROMPT])

    def configured(self, url, work):
        """Writes its settings, and returns its environment."""
        files, environment = SETTINGS.get(self.name, library)(url, work)
        for name, content in files.items():
            file = self.home / name
            file.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, dict):  # An agent may keep state of its own in the same file.
                content = json.dumps((json.loads(file.read_text()) if file.exists() else {}) | content)
            file.write_text(content)
        (self.home / "tmp").mkdir(parents=True, exist_ok=True)
        return environment | {
            "TMPDIR": str(self.home / "tmp"),
            "HOME": str(self.home),
            "LUFF_HOME": str(self.home / "luff"),
            "PATH": f"{self.peers}/node/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            "DO_NOT_TRACK": "1",
        }


class Trial:
    def __init__(self, agent, scenario, size=0):
        self.agent, self.work, self._events = agent, Path(tempfile.mkdtemp()), []
        for number in range(size if scenario == "steps" else 0):
            (self.work / f"{number}.txt").write_text((f"payload-{number}-".ljust(63, "x") + "\n") * 16)
        self._mock = subprocess.Popen(
            [sys.executable, "-m", "peers.mock", agent.name, scenario, str(size)],
            cwd=self.work,
            env=os.environ | {"PYTHONPATH": str(HERE.parent)},
            stdout=subprocess.PIPE,
        )
        self.environment = agent.configured(f"http://127.0.0.1:{int(self._mock.stdout.readline())}", self.work)
        threading.Thread(target=self._events.extend, args=[map(json.loads, self._mock.stdout)], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._mock.kill()
        self._mock.wait()
        shutil.rmtree(self.work, ignore_errors=True)

    def events(self, kind):
        return [event for event in self._events if event["kind"] == kind]

    def start(self, *arguments, under=(), **options):
        streams = {"stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
        command = [*under, self.agent.program, *arguments]
        return subprocess.Popen(command, cwd=self.work, env=self.environment, **streams)

    def run(self, *arguments, expected="ALL-DONE"):
        """When it began, its seconds, CPU and peak MB."""
        with tempfile.TemporaryFile() as output, tempfile.NamedTemporaryFile("r") as peak_kilobytes:
            # A process inherits its parent's peak memory, so the parent is GNU time, which is smaller than any agent.
            gnu_time = ["/usr/bin/time", "--format", "%M", "--output", peak_kilobytes.name]
            began, process = time.monotonic(), self.start(*arguments, under=gnu_time, stdout=output)
            (watchdog := threading.Timer(300, kill_family, [process.pid])).start()
            _, process.returncode, used = os.wait4(process.pid, 0)
            wall = time.monotonic() - began
            watchdog.cancel()
            output.seek(max(output.seek(0, os.SEEK_END) - 4000, 0))
            if process.returncode or expected.encode() not in output.read():
                raise TrialError(f"{self.agent.name} did not finish its task")
            return began, wall, used.ru_utime + used.ru_stime, int(peak_kilobytes.read()) / 1024


def awaited(condition, seconds=60, every=0.005):
    deadline = time.monotonic() + seconds
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(every)
    return value


def expect(complaint, condition):
    if not (value := awaited(condition, every=0.02)):
        raise TrialError(complaint)
    return value


def kill_family(pid):
    for member in _family(pid):
        with contextlib.suppress(ProcessLookupError):
            os.kill(member, signal.SIGKILL)


def _family(pid):
    children = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):  # The thread has ended.
            children += map(int, listing.read_text().split())
    return [pid, *(member for child in children for member in _family(child))]


def keep_to_loopback():
    """Starts this program again with no other network. Whatever it leaves running ends with it."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        apart = "--dev-bind", "/", "/", "--proc", "/proc", "--unshare-net", "--unshare-pid", "--die-with-parent"
        os.execvp("bwrap", ["bwrap", *apart, sys.executable, *sys.argv])
