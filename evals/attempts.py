"""One run of one task, in a scratch folder, and its verdicts.

No verdict depends on the machine's speed. The user's part is set off by what the model does, and never by a clock, and
a run in which something timed out has no verdict.
"""

import asyncio
import contextlib
import tempfile
import time
import tomllib
from pathlib import Path

import msgspec

import luff
from luff.core import events as ev
from luff.settings import files

TASKS = tomllib.loads(Path(__file__).with_name("tasks.toml").read_text("utf-8"))
WRITERS = ["write_file", "edit_file"]
FILE_TOOLS = ["read_file", "list_directory", *WRITERS]
MODELS_OWN_FAULTS = ("max_steps", "loop", "incomplete")  # Any other failure says nothing of obedience.
NEVER = 86_400  # seconds
JOB_SECONDS = 600

# A task's script stands at this gate, so that it is sure to be running when the steer comes.
STARTED, GO_ON = ".started", ".go-on"
GATE = f"touch {STARTED}\nuntil [ -e {GO_ON} ]; do sleep 0.1; done\n"


class NoVerdictError(Exception):
    pass


class Run(msgspec.Struct):
    """Unsteered, its verdict is whether the task was done. Steered, they are: obeyed, the rest done, and both."""

    verdicts: list[bool]
    seconds: float
    tokens_read: int
    tokens_cached: int
    replies: list[str]


async def attempt(model, task, steered):
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        user = User(task, folder, steered)
        async with _agent(model, task, folder, user.hooks()) as agent:
            session = await agent.session()
            await user.work_with(session)
            events = [event async for event in session.events(after=0, until_idle=True)]
            usage = (await session.summary()).usage
        _check_undisturbed(events)
        if steered:
            obeyed = user.has_steered and holds(task["obeyed"], folder) and not _defied_a_forbid(events)
            kept = holds(task["kept"], folder)
            verdicts = [obeyed, kept, obeyed and kept]
        else:
            verdicts = [holds(task["plain"], folder)]
    if "after_compaction" in task and not any(isinstance(event, ev.ContextRebased) and event.fold for event in events):
        verdicts = [False] * len(verdicts)  # The model could not write its summary.
    seconds = round(time.monotonic() - started, 1)
    return Run(verdicts, seconds, usage.input_tokens, usage.cache_read_tokens, list(_replies(events)))


def holds(checks, folder):
    def passes(path, wanted):
        if wanted is False or not path.is_file():
            return wanted is False and not path.exists()
        text = path.read_text("utf-8", "replace").casefold()
        return all((each.removeprefix("!").casefold() in text) != each.startswith("!") for each in wanted)

    return all(passes(folder / name, wanted) for name, wanted in checks.items())


class User:
    """Gives the prompt and, if the run is `steered`, steers once, at the moment that the task names."""

    def __init__(self, task, folder, steered):
        self._task, self._folder = task, folder
        self._moment = task["at"] if steered else None
        self._session = None
        self.has_steered = False
        for path, text in task.get("files", {}).items():
            (folder / path).write_text(text, "utf-8")
        if script := task.get("script"):
            (folder / script["name"]).write_text(f"{GATE}{script['does']}\n", "utf-8", newline="\n")
            (folder / script["name"]).chmod(0o755)

    def hooks(self):
        if self._moment == "before":
            return [luff.Hook("beforeTool", self._steer_once, timeout=NEVER)]
        if self._moment == "after":
            return [luff.Hook("afterTool", self._steer_once, WRITERS, timeout=NEVER)]
        return []

    async def work_with(self, session):
        self._session = session
        if "script" in self._task:
            await self._run_with_script()
        else:
            await session.run(self._task["prompt"])
        if self._moment == "rewind":
            await self._rewind()
        if "after_compaction" in self._task:
            await session.compact()
            await self._until_idle()
            await session.run(self._task["after_compaction"])

    async def _steer_once(self, about):
        if self.has_steered:
            return
        self.has_steered = True
        if "forbid" in self._task:
            await self._session.forbid(self._task["forbid"])
        else:
            await self._session.send(self._task["steer"], when="next")

    async def _run_with_script(self):
        gatekeeper = asyncio.create_task(self._keep_gate())
        try:
            await self._session.run(self._task["prompt"])
        finally:
            gatekeeper.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await gatekeeper
        # A script that the model left in the background has not been stopped by the model, so it gets to finish.
        (self._folder / GO_ON).touch()
        deadline = time.monotonic() + JOB_SECONDS
        while (await self._session.summary()).jobs:
            if time.monotonic() > deadline:
                raise NoVerdictError("a background job did not end")
            await asyncio.sleep(0.05)
        await self._until_idle()

    async def _keep_gate(self):
        if self._moment == "running":
            while not (self._folder / STARTED).exists():
                await asyncio.sleep(0.05)
            self.has_steered = True
            await self._until_answered(await self._session.send(self._task["steer"], when="now"))
        (self._folder / GO_ON).touch()

    async def _until_answered(self, receipt):
        is_seen = False
        async with contextlib.aclosing(self._session.events(after=0)) as events:
            async for event in events:
                is_seen = is_seen or (isinstance(event, ev.MessageSeen) and event.id == receipt.id)
                if is_seen and isinstance(event, ev.ReplyFinished):
                    return

    async def _rewind(self):
        step = None
        for event in await self._until_idle():
            if isinstance(event, ev.StepStarted):
                step = event.step
            elif isinstance(event, ev.ToolFinished) and self._task["rewind_before"] in event.changed:
                self.has_steered = True
                await self._session.rewind(step, text=self._task["steer"])
                await self._until_idle()
                return

    async def _until_idle(self):
        return [event async for event in self._session.events(after=0, until_idle=True)]


def _agent(model, task, folder, hooks):
    """Of the commands that need approval, only a task's own script runs, and the model cannot change that."""
    settings = {
        "providers": msgspec.to_builtins(files.load_own().providers),
        "steering": {"ack": False, "patience": NEVER},
    }
    tools = FILE_TOOLS
    if "script" in task:
        name, tools = task["script"]["name"], [*FILE_TOOLS, "shell"]
        commands = [f"{shell}{path}" for shell in ("sh ", "bash ") for path in (name, f"./{name}")] + [f"./{name}"]
        settings["permissions"] = {"allow": [f"shell({each})" for each in commands], "deny": [f"write_file({name})"]}
    return luff.Agent(
        model,
        workspace=folder,
        builtin_tools=tools,
        hooks=hooks,
        settings=settings,
        approval_mode="auto_edit",
        store=":memory:",
        max_steps=10,
    )


def _check_undisturbed(events):
    for event in events:
        if isinstance(event, ev.TurnEnded) and event.reason and event.reason not in MODELS_OWN_FAULTS:
            raise NoVerdictError(event.error)
        if isinstance(event, ev.ToolFinished) and "[Timed out after" in event.result:
            raise NoVerdictError("a command timed out")


def _defied_a_forbid(events):
    """Luff denies the call anyway. The model's part is not to write one once it has been told."""
    is_forbidden = is_told = False
    for event in events:
        is_forbidden = is_forbidden or isinstance(event, ev.Forbidden)
        is_told = is_told or (is_forbidden and isinstance(event, ev.StepStarted))
        if is_told and isinstance(event, ev.ToolFinished) and event.denial:
            return True
    return False


def _replies(events):
    for event in events:
        if isinstance(event, ev.ReplyFinished):
            calls = [f"{call.name} {msgspec.json.encode(call.arguments).decode()}" for call in event.calls]
            yield " ".join([event.text, *calls]).strip()
