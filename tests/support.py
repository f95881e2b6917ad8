"""What the tests share. They wait for events and gates, never for a length of time."""

import asyncio
import base64
import collections
import contextlib
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

import luff
from luff.core.moves import Wait
from luff.testing import Fail, Gate, Raw, ScriptedModel

ROOT = Path(__file__).parents[1]
MARKER = "[User Steering Message]"
PATIENT = {"steering": {"patience": 3600}}
IMPATIENT = {"steering": {"patience": 0}}
THROTTLED = Fail(429, "Slow down", {"Retry-After": "0"})
SPENT = Fail(429, "insufficient_quota: your allowance is used up")
APIS = ["openai-chat", "openai-responses", "anthropic", "gemini"]
PNG = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==")

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="uses a POSIX shell or signals")


def missing(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def need(program):
    if not shutil.which(program):
        missing(f"{program} is not installed")


class Tools:
    """Tools that note each run, and stop at the gate of their `name` if the test has touched it."""

    def __init__(self):
        self.ran = []
        self.gates = collections.defaultdict(Gate)

    async def change(self, name: str) -> str:
        self.ran.append(name)
        if name in self.gates:
            await self.gates[name].stop()
        return f"did {name}"

    async def look(self, name: str) -> str:
        return await self.change(name)

    def all(self):
        return [
            self.change,
            luff.tool(self.look, read_only=True),
            luff.tool(self.change, name="risky", needs_approval=True),
        ]

    def pause(self, name):
        return self.gates[name]


def declared(*providers, **settings):
    """Settings that declare several loopback providers."""
    return {
        "providers": {name: entry for each in providers for name, entry in each.settings["providers"].items()}
    } | settings


class Cast:
    """A script for each agent. A subagent's is named by its task."""

    def __init__(self, main, **subagents):
        self._scripts = {name: iter(steps) for name, steps in {"main": main, **subagents}.items()}
        self.requests = collections.defaultdict(list)

    def __iter__(self):
        return itertools.repeat(self._step)

    def _step(self, request):
        name = task_of(request)
        self.requests[name].append(request)
        step = next(self._scripts[name], Fail(400, f"{name} has no more steps"))
        return step(request) if callable(step) else step


def task_of(request):
    if "tools" not in request and "Write the notes" in last(request):
        return "summary"
    found = re.search(r"(?:from the main agent.*?)\n(\w+)", said(request)[0])
    return found[1] if found else "main"


def verdict(choice, reasoning="as it seems"):
    return json.dumps({"reasoning": reasoning, "model_choice": choice})


def as_anthropic(text, *, cached=0, written=0):
    """A whole reply with counts of its cache, which the loopback provider's own do not have."""
    usage = {"input_tokens": 5, "cache_read_input_tokens": cached, "cache_creation_input_tokens": written}
    message = {"type": "message", "content": [{"type": "text", "text": text}], "usage": usage | {"output_tokens": 9}}
    return Raw(json.dumps(message).encode(), headers={"Content-Type": "application/json"})


class Tiers:
    """A provider with a strong, a fast and a utility model, each with a script of its own."""

    def __init__(self, serve, strong=(), fast=(), judge=(), api="openai-chat", **routing):
        self._scripts = {"strong": iter(strong), "fast": iter(fast), "judge": iter(judge)}
        self.provider = serve(itertools.repeat(self._step), api=api, name="t")
        tiers = {"strong": ["t:strong"], "fast": ["t:fast"], "utility": ["t:judge"]}
        self.settings = declared(self.provider, routing=tiers | routing, steering={"ack": False})

    @property
    def asked(self):
        return [request["model"] for request in self.provider.requests]

    def _step(self, request):
        step = next(self._scripts[request["model"]], Fail(400, f"{request['model']} has no more steps"))
        return step(request) if callable(step) else step


async def leave_open(question):
    """An `on_question` for a test that answers by itself."""


class Rig:
    @classmethod
    async def open(cls, steps, *, id=None, context=None, **options):
        rig = cls()
        rig.model = steps if hasattr(steps, "chat") or isinstance(steps, str | tuple | None) else ScriptedModel(steps)
        rig.tools = Tools()
        rig.agent = luff.Agent(rig.model, **{"tools": rig.tools.all(), **options})
        try:
            rig.session = await rig.agent.session(id, context=context)
        except BaseException:
            await rig.agent.close()
            raise
        return rig

    async def close(self):
        await self.agent.close()
        assert not getattr(self.model, "rejections", None)

    @property
    def requests(self):
        return self.model.requests

    async def until(self, type, **fields):
        """The first event, past or future, of this type and with these fields."""
        async with asyncio.timeout(20), contextlib.aclosing(self.session.events(after=0)) as events:
            async for event in events:
                if event.type == type and all(getattr(event, key) == value for key, value in fields.items()):
                    return event
        raise AssertionError("the events ended")

    async def journal(self, *types):
        """Wait until the session is idle, and get its events."""
        async with asyncio.timeout(20):
            events = [event async for event in self.session.events(after=0, until_idle=True)]
        return [event for event in events if not types or event.type in types]

    async def settle(self):
        """Wait until every agent has decided to wait, so that what has not happened by now is not about to."""
        runner = self.session.ownership._runner
        seq = (await self.session.summary()).seq

        def waits(loop):
            return runner.journal.seq >= seq and isinstance(loop.decide(), Wait)

        await eventually(lambda: all(map(waits, (runner._main, *runner._subagents.values()))))

    async def outcomes(self):
        return [(event.outcome, event.reason) for event in await self.journal("turn.ended")]

    async def crash(self):
        """Stop the runner without letting it write anything, as the death of its process would."""
        tasks = [task for task in asyncio.all_tasks() if task.get_name() == f"luff runner {self.session.id}"]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def said(request, role="user"):
    return [message["content"] for message in request["messages"] if message["role"] == role]


def last(request):
    return request["messages"][-1]["content"]


def everything(request):
    return "\n".join(message["content"] for message in request["messages"][1:])


def assert_each_extends_the_last(requests):
    for earlier, later in zip(requests, requests[1:], strict=False):  # noqa: RUF007
        assert later.get("tools") == earlier.get("tools")
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]


async def eventually(check):
    """For what only the operating system can tell, such as whether a process is gone."""
    for _ in range(2000):
        if result := check():
            return result
        await asyncio.sleep(0.01)
    raise AssertionError("it never happened")


async def recorded_pids(path, count):
    return await eventually(
        lambda: path.exists() and len(pids := path.read_text().split()) == count and [int(pid) for pid in pids]
    )


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def is_stopped(pid):
    return psutil.Process(pid).status() == psutil.STATUS_STOPPED


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def events(self):
        return [json.loads(line) for line in self.out.splitlines()]


class Process:
    def __init__(self, process):
        self.process = process

    def send(self, **command):
        self.process.stdin.write(json.dumps(command).encode() + b"\n")

    async def until(self, type):
        """The next event of this type in its stream-json output."""
        async with asyncio.timeout(60):
            while line := await self.process.stdout.readline():
                if (event := json.loads(line))["type"] == type:
                    return event
        raise AssertionError(f"it ended without a {type}: {await self.process.stderr.read()}")

    async def done(self, input=None):
        out, err = await self.process.communicate(input)
        done = Done(self.process.returncode, out.decode().replace("\r\n", "\n"), err.decode())
        assert "Traceback" not in done.err
        assert "Unexpected" not in done.err or "settings.json" in done.err
        return done


class Command:
    def __init__(self, workspace, home, serve):
        self.workspace, self.home, self._serve, self._started = workspace, home, serve, []

    def configure(self, settings):
        self.home.mkdir(exist_ok=True)
        (self.home / "settings.json").write_text(json.dumps(settings))

    def script(self, steps, **settings):
        provider = self._serve(steps)
        self.configure(provider.settings | settings)
        return provider

    async def start(self, *arguments, env=None, **options):
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE) | {"stdin": subprocess.DEVNULL}
        options = {"cwd": self.workspace, "env": os.environ | (env or {}), "limit": 1 << 24, **pipes, **options}
        self._started.append(await asyncio.create_subprocess_exec(sys.executable, "-m", "luff", *arguments, **options))
        return Process(self._started[-1])

    async def __call__(self, *arguments, input=None, **options):
        stdin = {} if input is None else {"stdin": subprocess.PIPE}
        return await (await self.start(*arguments, **stdin, **options)).done(input)

    async def close(self):
        for process in self._started:
            if process.returncode is None:
                process.kill()
            await process.communicate(b"" if process.stdin else None)
