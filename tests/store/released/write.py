"""Write the fixture of this version's format: a store with every type of event, its files, and its export.

Run it once for each new format, and never for an old one:

.venv/bin/python tests/store/released/write.py sqlite
.venv/bin/python tests/store/released/write.py postgres
"""

import asyncio
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))
from postgres import Postgres, programs
from support import PNG, SPENT, THROTTLED, Cast, Rig, Tools, as_anthropic, eventually, last, leave_open

import luff
from luff.core.events import FileChange
from luff.routing import caching
from luff.sessions import recovery
from luff.settings import trust
from luff.snapshots import objects
from luff.store.postgres.schema import MIGRATIONS as POSTGRES_MIGRATIONS
from luff.store.schema import MIGRATIONS
from luff.testing import Gate, LoopbackProvider, ScriptedModel, Think, call

WORKSPACE = Path("/tmp/luff-fixture")
OPTIONS = {"workspace": WORKSPACE, "on_question": leave_open, "approval_mode": "auto_edit"}


async def rig_for(id, model, **options):
    rig = Rig()
    rig.model, rig.tools = model if isinstance(model, str) else ScriptedModel(model), Tools()
    rig.agent = luff.Agent(rig.model, tools=rig.tools.all(), **OPTIONS | options)
    rig.session = await rig.agent.session(id, create=True)
    return rig


async def everyday():
    """Steers, held calls, a job, a subagent, an approval, a plan, a goal, an undo and a compaction."""

    def afterwards(request):
        if "Plan it" in last(request):
            return call("present_plan", plan="A plan.")
        return call("report_goal", status="met", summary="So.") if "mode is now" in last(request) else "Done."

    steps = [
        [Think("Hmm."), "Writing.", writing := Gate(), call("write_file", path="a.txt", content="é\n").with_id("w")],
        [call("run_held", ids=["w"]), call("update_plan", items=["One"]), call("risky", name="r")],
        call("shell", command="echo printing; sleep 60", background=True).with_id("j"),
        call("delegate", task="child"),
        *[afterwards] * 10,
    ]
    cast = Cast(steps, child=[child := Gate()], summary=["The notes."])
    hooks = [luff.Hook("afterTool", lambda about: None), luff.Hook("stop", "exit 1")]
    rig = await rig_for("everyday", cast, hooks=hooks, settings={"permissions": {"allow": ["shell"]}})
    session = rig.session
    await session.send("The task 任务")
    await writing.reached()
    await session.send("A rule", pin=True, id="rule")
    await session.edit("rule", "A standing rule")
    await session.withdraw((await session.send("Never mind", when="later")).id)
    writing.open()
    await session.answer((await rig.until("question.asked")).id, "always")
    await child.reached()
    await session.send("For all")
    await rig.until("tool.progress")
    await session.stop_job("j")
    await rig.until("tool.finished", call="j")
    await session.cancel(agent="a1")
    await rig.journal()
    await session.undo()
    await session.configure(budget=luff.Budget(steps=50))
    await session.set_mode("plan")
    await session.send("Plan it", goal="A goal")
    await session.answer((await rig.until("question.asked", kind="plan")).id, "approve")
    await rig.journal()
    await session.compact()
    await rig.journal()
    await rig.close()


async def outage():
    """Signed thinking, routing, an image, failures and a switch."""
    steps = [[Think("Signed."), gate := Gate(), "One."], THROTTLED, ["Half", SPENT], "From the other."]
    with LoopbackProvider(steps, api="anthropic") as provider:
        routing = {"strong": ["loopback:strong"], "fast": ["loopback:fast"], "utility": []}
        strategies = [lambda request: luff.RouteChoice("fast", "it is easy")]
        rig = await rig_for("outage", "auto", settings=provider.settings | {"routing": routing}, strategies=strategies)
        await rig.session.send("Go", images=[PNG])
        await gate.reached()
        await rig.session.send("And on")
        await rig.until("model.assessed")
        gate.open()
        await rig.journal()
        await rig.close()


async def crashed():
    """It is left in mid-call, with a steer and a follow-up waiting."""
    rig = await rig_for(
        "crashed",
        [
            Gate(),
            call("risky", name="r"),
            call("read_file", path="b.txt"),
            [call("write_file", path="b.txt", content=""), call("change", name="c")],
        ],
    )
    await rig.session.send("The crashed task")
    await eventually(lambda: rig.requests)
    await rig.session.cancel()
    await rig.journal()
    await rig.session.resume()
    await rig.until("question.asked")
    gate = rig.tools.pause("c")
    await rig.session.send("No approval")
    await gate.reached()
    await rig.session.send("A waiting steer", when="batch", id="steer")
    await rig.session.send("A follow-up", when="later", id="later")
    await rig.crash()
    await rig.close()


async def braked():
    """Typing, a pause, a suspended command and standing orders."""
    rig = await rig_for("braked", [call("shell", command="sleep 60"), gate := Gate()], approval_mode="yolo")
    session = rig.session
    await session.lift((await session.forbid("git push")).id)
    await session.forbid("tests/")
    await session.send("The braked task")
    await rig.until("tool.started")
    await session.pause()
    await rig.until("tool.suspended")
    await session.resume()
    await rig.until("tool.continued")
    await session.typing()
    await session.send("Wait", when="now", as_of=2)
    await gate.reached()
    await rig.close()


async def rewound():
    """What a command changed, a rewind, its redo and a fork."""
    rig = await rig_for("rewound", [call("shell", command="echo made > c.txt"), "Made."], approval_mode="yolo")
    await rig.session.run("The rewound task")
    await rig.session.rewind(1)
    await rig.session.redo()
    await rig.session.fork(2, id="forked")
    await rig.close()


async def daily():
    """A subfolder's guide, a rule of the session's own, and a line typed into a job from another process."""
    (WORKSPACE / "web").mkdir()
    (WORKSPACE / "web" / "AGENTS.md").write_text("A rule of that folder.\n")
    steps = [call("list_directory", path="web"), call("shell", command="sh", interactive=True).with_id("j"), "Open."]
    rig, other = await rig_for("daily", steps), await rig_for("daily", [])
    await rig.session.allow("shell(sh)")
    await rig.session.run("The daily task")
    await other.session.write_job("j", "true")
    await rig.session.revoke("shell(sh)")
    await rig.session.rename("Every day")
    await other.close()
    await rig.close()


async def thrifty():
    """An effort that is raised, and a cache that is refreshed."""
    caching.MARGIN_SECONDS = 300
    steps = [*(call("read_file", path=name) for name in "xyz"), *[as_anthropic("Cached.", written=9000)] * 2]
    with LoopbackProvider(steps, api="anthropic") as provider:
        routing = {"strong": ["loopback:claude-opus-5-6"], "fast": ["loopback:claude-sonnet-5-6"], "utility": []}
        strategies = [lambda request: luff.RouteChoice("fast", "it is easy")]
        rig = await rig_for("thrifty", "auto", settings=provider.settings | {"routing": routing}, strategies=strategies)
        await rig.session.ownership.occupy("The thrifty task")
        await rig.until("cache.refreshed")
        await rig.close()


async def apart():
    """A worktree that is brought back."""
    identity = ["-c", "user.name=T", "-c", "user.email=t@example.com"]
    for arguments in (["init", "-q"], ["commit", "-q", "--allow-empty", "-m", "First"]):
        subprocess.run(["git", *identity, *arguments], cwd=WORKSPACE, check=True)
    rig = await rig_for("apart", [call("write_file", path="d.txt", content="d"), "Written."], approval_mode="yolo")
    await rig.session.enter_worktree()
    await rig.session.run("The task in a worktree")
    await rig.session.bring_back()
    await rig.close()


async def packed():
    """Large versions in a pack, and an undo of which Luff has died in the middle."""
    objects.LARGE_BYTES, objects.UNPACKED_BYTES = 100, 0
    rig = await rig_for(
        "packed", [call("shell", command="seq 200 > e.txt; seq 300 > f.txt"), "Made."], approval_mode="yolo"
    )
    await rig.session.run("The packed task")
    past = await rig.session._past()
    await rig.close()
    past.objects.pack()
    made = [change.file for change in past.ledger.standing]
    recovery.mark(past, "unrecorded", [FileChange(each.path, each.after, each.before) for each in made])


def dump(url):
    """Luff's own tables. Procrastinate's are built again from the steps that `migrations` names."""
    options = ["--exclude-table=luff.procrastinate_*", "--table=luff.*", "--inserts", "--no-owner", "--no-comments"]
    lines = subprocess.check_output([programs() / "pg_dump", *options, url]).split(b"\n")
    return b"".join(line + b"\n" for line in lines if line and not line.startswith((b"--", b"\\")))


def write(name, scenes, url=None):
    (target := Path(__file__).with_name(name)).mkdir()
    WORKSPACE.mkdir()
    (WORKSPACE / "b.txt").write_text("What an undo would put back.\n")
    with tempfile.TemporaryDirectory() as home:
        os.environ["LUFF_HOME"] = home
        OPTIONS["store"] = url
        trust.decide(WORKSPACE / ".luff" / "settings.json", b"{}", trusted=True)
        for scene in scenes:
            asyncio.run(scene())
        export = [sys.executable, "-m", "luff", "sessions", "export", "--all", *(["--store", url] if url else [])]
        (target / "export.jsonl").write_bytes(subprocess.check_output(export))
        if url:
            (target / "dump.sql").write_bytes(dump(url))
        shutil.copytree(home, target, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.lock", "lock"))
    shutil.rmtree(WORKSPACE)


def main(kind):
    scenes = (everyday, outage, crashed, braked, rewound, daily, thrifty, apart, packed)
    if kind == "sqlite":
        write(f"format-{len(MIGRATIONS)}", scenes)
    else:
        with contextlib.closing(Postgres()) as server:
            write(f"postgres-{len(POSTGRES_MIGRATIONS)}", scenes, server.database())


if __name__ == "__main__":
    main(sys.argv[1])
