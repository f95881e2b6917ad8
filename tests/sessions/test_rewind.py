"""Rewinding a conversation, taking that back, and forking one."""

import asyncio
import itertools
import json
import re
import subprocess
import sys

import pytest
from projects import actions, commit_all, fill, git, run, tree, write
from support import (
    Cast,
    assert_each_extends_the_last,
    everything,
    is_alive,
    last,
    leave_open,
    posix_only,
    recorded_pids,
    said,
)

import luff
from luff.core import rewinding
from luff.core.conversation import Usage
from luff.sessions import rewind
from luff.snapshots import restoring
from luff.testing import Gate, call

pytestmark = posix_only

THREE_STEPS = [write("one"), run("echo 2 > two"), write("three"), "done"]
FOREVER = "echo $$ >> ../pids; sleep 600"


@pytest.fixture
def work(start):
    async def work(steps, **options):
        rig = await start(steps, **{"approval_mode": "yolo", **options})
        await rig.session.run("go")
        return rig

    return work


def news_in(request, earlier):
    """What it adds to an earlier request, which must be its very beginning."""
    assert_each_extends_the_last([earlier, request])
    added = (message["content"] for message in request["messages"][len(earlier["messages"]) :])
    return [content for content in added if content != "[No reply yet.]"]


def tasks(*texts):
    return call("update_plan", items=[{"text": text, "status": "pending"} for text in texts])


async def test_to_a_step_the_request_is_the_old_one_and_the_message(work, workspace, location):
    rig = await work([*THREE_STEPS, "as you say"], store=location)
    count = len(await rig.journal())
    preview = await rig.session.rewind(2, preview=True)
    assert actions(preview) == {"three": "delete", "two": "delete"} and len(await rig.journal()) == count
    assert await rig.session.rewind(2, text="not that", digest=preview.digest) == preview
    assert await rig.outcomes() == [("completed", None)] * 2 and list(tree(workspace)) == ["one"]
    assert news_in(rig.requests[-1], rig.requests[1]) == ["not that"]
    assert [(point.step, point.text) for point in await rig.session.points()][:2] == [
        (1, "as you say"),
        (None, "not that"),
    ]


async def test_by_default_it_goes_to_before_the_latest_prompt_and_the_money_stays_spent(work, workspace):
    rig = await work(["first answer", *THREE_STEPS, "fresh"])
    await rig.session.run("second")
    spent = (await rig.session.summary()).usage
    rewound = await rig.session.rewind()
    summary = await rig.session.summary()
    assert (rewound.prompt, rewound.left_behind, tree(workspace)) == ("second", ["second"], {})
    assert summary.usage == spent and not (summary.can_resume or summary.busy or summary.brake.is_paused)
    await rig.session.run("third")
    assert said(rig.requests[-1]) == ["go", "third"]


async def test_with_no_message_it_waits_and_a_resume_asks_the_same_again(work):
    rig = await work([*THREE_STEPS, "again"])
    await rig.session.rewind(3)
    assert not (await rig.session.summary()).busy
    await rig.session.resume()
    await rig.journal()
    assert rig.requests[-1] == rig.requests[2]


async def test_the_conversation_alone_tells_the_model_which_files_differ(work, workspace):
    rig = await work([*THREE_STEPS, "noted"])
    assert not (await rig.session.rewind(2, keep_files=True, text="hm")).files
    await rig.journal()
    assert len(tree(workspace)) == 3 and "has left them: three, two." in last(rig.requests[-1])
    assert actions(await rig.session.undo()) == {"three": "delete"}


async def test_a_running_turn_is_stopped_with_what_it_started_and_an_earlier_job_goes_on(start, workspace):
    steps = [
        run(FOREVER, background=True),
        run(FOREVER, background=True),
        run(f"touch late; {FOREVER}"),
        "as you say",
        "then",
    ]
    rig = await start(steps, approval_mode="yolo")
    await rig.session.send("go")
    pids = await recorded_pids(workspace.parent / "pids", 3)
    await rig.session.send("afterwards", when="later")
    await rig.session.rewind(2, text="not that")
    await rig.until("turn.ended", answer="then")
    assert sum(map(is_alive, pids)) == 1 and len((await rig.session.summary()).jobs) == 1 and not tree(workspace)
    assert [last(request).split("\n")[0] for request in rig.requests[-2:]] == ["not that", "afterwards"]


async def test_the_end_of_a_job_that_the_past_takes_for_running_is_told_again(work, workspace):
    job = run("until [ -e ../go ]; do sleep 0.01; done; echo its output", background=True)

    def wait(request):
        fill(workspace, {"../go": ""})
        return call("job", id=request["messages"][-1]["tool_call_id"], action="wait")

    rig = await work([job, wait, "done", "noted"])
    await rig.session.rewind(2, text="hm")
    await rig.journal()
    assert last(rig.requests[-1]).count("its output\n[Exit code 0]") == 1


async def test_pins_and_forbids_stay_and_the_model_is_told_of_them_again(start):
    rig = await start([[gate := Gate(), write("one")], "ok", write("tests/x"), "denied"], approval_mode="yolo")
    await rig.session.send("go")
    await gate.reached()
    await rig.session.send("be brief", pin=True)
    await rig.session.send("and quick")
    await rig.session.forbid("tests/")
    gate.open()
    await rig.journal()
    assert (await rig.session.rewind(text="anew")).left_behind == ["go", "be brief", "and quick"]
    (denied,) = await rig.journal("tool.finished")
    told = everything(rig.requests[2])
    assert (
        denied.denial and "pinned:\nbe brief" in told and "forbidden write_file(tests/)" in told and "quick" not in told
    )
    assert len(await rig.session.standing()) == 2


async def test_it_crosses_a_compaction(work):
    rig = await work([*THREE_STEPS, "the notes", "after", "noted"])
    await rig.session.compact()
    await rig.session.run("more")
    assert "the notes" in everything(rig.requests[-1])
    await rig.session.rewind(3, turn=(await rig.until("turn.started")).turn, text="hm")
    await rig.journal()
    assert news_in(rig.requests[-1], rig.requests[2]) == ["hm"]


async def test_the_task_list_and_the_goal_are_those_of_the_point(start):
    met = call("report_goal", status="met", summary="all")
    rig = await start([tasks("a"), tasks("a", "b"), met, "done"])
    await rig.session.run("go", goal="finish")
    await rig.session.rewind(2)
    assert (await rig.session.summary()).goal.text == "finish"
    assert [item.text for item in (await rig.journal("plan.updated"))[-1].items] == ["a"]
    await rig.session.rewind()
    assert (await rig.session.summary()).goal is None and not (await rig.journal("plan.updated"))[-1].items


async def test_before_a_plans_approval_it_is_plan_mode_again_and_a_redo_ends_that(start):
    rig = await start([call("present_plan", plan="do it"), "done"], approval_mode="auto_edit", on_question=leave_open)
    await rig.session.set_mode("plan")
    await rig.session.send("go")
    await rig.session.answer((await rig.until("question.asked")).id, "approve")
    await rig.journal()
    await rig.session.rewind(1)
    assert (await rig.session.summary()).config.approval_mode == "plan"
    await rig.session.redo()
    assert (await rig.session.summary()).config.approval_mode == "auto_edit"


async def planned_and_approved(start, *more):
    rig = await start([call("present_plan", plan="do it"), "done", *more], approval_mode="yolo", on_question=leave_open)
    await rig.session.set_mode("plan")
    await rig.session.send("go")
    await rig.session.answer((await rig.until("question.asked")).id, "approve")
    await rig.journal()
    await rig.session.ownership.vacated(20)
    return rig


async def test_a_message_that_lands_before_an_approval_is_answered_in_plan_mode(start, workspace):
    rig = await planned_and_approved(start, write("one"), "denied")
    await rig.session.rewind(1, text="plan again")
    await rig.journal()
    assert not tree(workspace)


async def test_a_redo_gives_no_wider_mode_than_an_approval_now_would(start):
    first = await planned_and_approved(start)
    await first.session.rewind(1)
    session = (await start([], id=first.session.id)).session
    await session.ownership.occupy()
    await session.redo()
    assert (await session.summary()).config.approval_mode == "default"


async def test_a_correction_does_not_become_the_task(work):
    rig = await work([*THREE_STEPS, [gate := Gate(), "never"]])
    await rig.session.rewind(2)
    await rig.session.send("use tabs")
    await gate.reached()
    assert rig.session.ownership.state.main.inbox.task == "go"


async def test_the_prompt_and_the_tools_are_those_of_the_point(start):
    met = call("report_goal", status="met", summary="all")
    rig = await start([write("AGENTS.md", "A RULE"), "done", met, "met", "anew"], approval_mode="yolo")
    await rig.session.ownership.occupy()
    await rig.session.run("go")
    await rig.session.run("more", goal="finish")
    await rig.session.rewind(1, turn=(await rig.until("turn.started")).turn, text="hm")
    await rig.until("turn.ended", answer="anew")
    assert news_in(rig.requests[-1], rig.requests[0]) == ["hm"]


@pytest.mark.slow
async def test_in_a_pause_the_preview_has_what_the_running_command_has_changed(start, workspace):
    rig = await start([run(f"touch early; {FOREVER}")], approval_mode="yolo")
    await rig.session.send("go")
    await recorded_pids(workspace.parent / "pids", 1)
    stale = await rig.session.rewind(preview=True)
    with pytest.raises(luff.ConflictError):
        await rig.session.rewind(digest=stale.digest)
    await rig.until("tool.continued")
    await rig.session.pause()
    preview = await rig.session.rewind(preview=True)
    assert actions(await rig.session.rewind(digest=preview.digest)) == {"early": "delete"}


async def test_a_resume_after_a_rewind_that_died_does_not_send_its_message(work):
    rig = await work(THREE_STEPS)
    await rig.agent.store.record(rig.session.id, lambda summary, _: rewinding.stopping(summary, "r", (), "not that"))
    await rig.session.resume()
    assert "was not sent: not that" in (await rig.journal("notice"))[0].text and len(rig.requests) == 4


async def test_a_goal_that_a_rewind_leaves_behind_is_not_taken_for_reached(luff, workspace):
    luff.script([write("one"), run(FOREVER), "as you say"])
    running = await luff.start("-p", "go", "--until", "false", "--approval-mode", "yolo", "-o", "json")
    await recorded_pids(workspace.parent / "pids", 1)
    await luff("rewind", "--yes", "anew")
    done = await running.done()
    assert done.code == 1 and "Not yet reached" in done.err and done.json["files_changed"] == []


async def test_a_fork_reads_the_long_output_that_its_history_names(work):
    def read_it(request):
        return call("read_file", path=re.search(r"of it: (.*)]", everything(request))[1], limit=1)

    rig = await work([run("seq 100000"), "done", read_it, "read"])
    await (await rig.session.fork()).run("look")
    assert last(rig.requests[-1]).startswith("1\t1\n")


async def test_a_subagent_is_stopped_and_its_work_taken_back(start, workspace):
    cast = Cast(
        [call("delegate", task="helper"), "as you say"], helper=[run("touch theirs"), [gate := Gate(), "never"]]
    )
    rig = await start(cast, approval_mode="yolo")
    await rig.session.send("go")
    await gate.reached()
    assert actions(await rig.session.rewind(1, text="alone")) == {"theirs": "delete"}
    assert await rig.outcomes() == [("cancelled", "cancelled"), ("completed", None)]
    assert said(cast.requests["main"][-1]) == ["go", "alone"] and not (await rig.session.summary()).agents


async def test_a_held_call_can_still_be_released_after_a_rewind(start, workspace):
    def release(request):
        return call("run_held", ids=[request["messages"][3]["tool_call_id"]])

    rig = await start([[gate := Gate(), write("one")], release, "done", release, "done"], approval_mode="yolo")
    await rig.session.send("go")
    await gate.reached()
    await rig.session.send("wait")
    gate.open()
    await rig.journal()
    assert actions(await rig.session.rewind(2, text="yes, after all")) == {"one": "delete"}
    await rig.journal()
    assert (workspace / "one").exists()


async def test_a_redo_brings_back_files_and_conversation_and_loses_no_newer_work(work, workspace):
    rig = await work([*THREE_STEPS, write("other"), "the new way", "noted"])
    old = tree(workspace)
    await rig.session.rewind(2, text="not that")
    await rig.journal()
    new = tree(workspace)
    assert (await rig.session.redo()).left_behind == ["not that"] and tree(workspace) == old
    await rig.session.redo()
    assert tree(workspace) == new
    await rig.session.redo()
    await rig.session.run("so")
    assert news_in(rig.requests[-1], rig.requests[3]) == ["done", "so"]
    assert sorted(file.path for file in (await rig.session.diff()).files) == sorted(old)


async def test_an_undo_outlasts_a_rewind_to_before_it_and_the_preview_says_so(work):
    rig = await work(THREE_STEPS)
    await rig.session.undo(1)
    assert "stay undone: one, two." in (await rig.session.rewind(3)).notes[0]


async def test_a_stale_preview_rewinds_nothing_and_sends_nothing(work, workspace):
    rig = await work(THREE_STEPS)
    digest = (await rig.session.rewind(preview=True)).digest
    fill(workspace, {"two": "mine"})
    with pytest.raises(luff.ConflictError, match="changed since the preview"):
        await rig.session.rewind(text="hm", digest=digest)
    assert len(tree(workspace)) == 3 and (await rig.journal())[-1].type == "turn.ended"


@pytest.mark.parametrize(
    ("place", "error"),
    [
        ({"step": 9}, "has no step 9. It has 4"),
        ({"turn": "x"}, "no turn 'x'"),
        ({"step": 0}, "counted from 1"),
        ({"text": " "}, "empty"),
    ],
)
async def test_a_bad_point_is_refused(work, place, error):
    rig = await work(THREE_STEPS)
    with pytest.raises(luff.LuffError, match=error):
        await rig.session.rewind(**place)


async def test_a_write_that_fails_half_way_changes_nothing(work, workspace, monkeypatch):
    rig = await work(THREE_STEPS)
    before, change, count = tree(workspace), restoring._change, itertools.count()

    def failing(*arguments):
        if next(count) == 2:
            raise OSError(28, "No space left on device")
        return change(*arguments)

    monkeypatch.setattr(restoring, "_change", failing)
    with pytest.raises(luff.StoreError, match="No space left"):
        await rig.session.rewind(text="hm")
    summary = await rig.session.summary()
    assert tree(workspace) == before and not (summary.waiting or summary.brake.is_paused)


DIES_IN_MID_RESTORE = """
import os, sys
from luff.cli.main import main
from luff.snapshots import restoring
change, done = restoring._change, []
restoring._change = lambda *arguments: os._exit(9) if len(done) == 2 else done.append(1) or change(*arguments)
sys.argv[1:] = ["rewind", "--yes"]
main()
"""


async def test_a_crash_in_mid_restore_is_reversed_at_the_next_start_of_any_session(luff, workspace):
    luff.script([*THREE_STEPS, "hello"])
    first = (await luff("-p", "go", "--approval-mode", "yolo", "-o", "json")).json["session"]
    before = tree(workspace)
    dying = await asyncio.create_subprocess_exec(
        sys.executable, "-c", DIES_IN_MID_RESTORE, cwd=workspace, stderr=subprocess.DEVNULL
    )
    assert await dying.wait() == 9 and len(tree(workspace)) == 1
    assert "The files are again as they were" in (await luff("-p", "hi")).err and tree(workspace) == before
    assert (await luff("rewind", "--yes", "--session", first)).code == 0 and not tree(workspace)


DIES_BEFORE_THE_RENAME = """
import os, pathlib, sys
from luff.cli.main import main
replace = pathlib.Path.replace
pathlib.Path.replace = lambda path, to: os._exit(9) if pathlib.Path(to).name == "file" else replace(path, to)
main()
"""


@pytest.mark.parametrize("writer", ["undo", "write_file"])
async def test_a_crash_in_mid_write_leaves_nothing_in_the_project(luff, workspace, writer):
    fill(workspace, {"old/deep/file": "kept", "old/.luff-of-another-file.tmp": ""})
    luff.script([run("rm -r old/deep"), "Removed.", *([write("old/file")] if writer == "write_file" else []), "On."])
    await luff("-p", "go", "--approval-mode", "yolo", "--session-id", "s")
    before = sorted(workspace.rglob("*"))
    arguments = ["undo", "--yes"] if writer == "undo" else ["-p", "write", "--approval-mode", "yolo", "-r", "s"]
    dying = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", DIES_BEFORE_THE_RENAME, *arguments), cwd=workspace, stdin=subprocess.DEVNULL
    )
    assert await dying.wait() == 9 and len(list(workspace.rglob("*.tmp"))) == 2
    assert (await luff("-p", "go on", "-r", "s")).out == "On.\n" and sorted(workspace.rglob("*")) == before


async def test_a_turn_whose_runner_died_is_rewound_without_one(start, workspace, location):
    rig = await start([write("one"), run(FOREVER), "as you say"], approval_mode="yolo", store=location)
    await rig.session.send("go")
    await recorded_pids(workspace.parent / "pids", 1)
    await rig.crash()
    rewound = await rig.session.rewind(1, text="again")
    await rig.journal()
    assert "no full record of what was changed by shell(" in rewound.notes[0] and not tree(workspace)
    assert said(rig.requests[-1]) == ["go", "again"]


async def test_a_rewind_and_its_redo_survive_an_export(luff, workspace, tmp_path):
    luff.script(THREE_STEPS)
    id = (await luff("-p", "go", "--approval-mode", "yolo", "-o", "json")).json["session"]
    before = tree(workspace)
    assert (await luff("rewind", "--step", "2", "--yes")).code == 0
    exported, elsewhere = (await luff("sessions", "export", id)).out, {"LUFF_HOME": str(tmp_path / "other")}
    await luff("sessions", "import", "-", input=exported.encode(), env=elsewhere)
    assert (await luff("redo", "--yes", env=elsewhere)).code == 0 and tree(workspace) == before
    assert "+2" in (await luff("diff", env=elsewhere)).out


async def test_from_the_shell_it_reaches_into_a_headless_run_which_goes_on(luff, workspace):
    provider = luff.script([write("one"), run(f"touch two; {FOREVER}"), "as you say"])
    running = await luff.start("-p", "go", "--approval-mode", "yolo")
    (pid,) = await recorded_pids(workspace.parent / "pids", 1)
    assert (await luff("rewind", "--step", "2", "no")).code == 1
    assert "shell(touch two" in (await luff("rewind", "--list")).out and is_alive(pid)
    assert (await luff("rewind", "--yes", env={"LUFF_AGENT": "1"})).code == 2
    assert (await luff("rewind", "--step", "2", "--yes", "not that")).code == 0
    done = await running.done()
    assert (done.code, done.out, list(tree(workspace))) == (0, "as you say\n", ["one"]) and not is_alive(pid)
    assert last(provider.requests[-1]) == "not that"


async def test_over_standard_input(luff, workspace):
    luff.script([*THREE_STEPS, "as you say"])
    formats = "--input-format", "stream-json", "-o", "stream-json"
    process = await luff.start("-p", "go", "--approval-mode", "yolo", *formats, stdin=subprocess.PIPE)
    await process.until("turn.ended")
    for line in ({"type": "diff"}, {"type": "fork", "id": "copy"}, {"type": "rewind", "step": 2, "text": "no"}):
        process.send(**line)
    assert len((await process.until("diff"))["result"]["files"]) == 3
    assert (await process.until("fork"))["result"]["id"] == "copy"
    assert (await process.until("turn.ended"))["answer"] == "as you say" and list(tree(workspace)) == ["one"]
    process.send(type="redo")
    await process.until("session.rewound")
    assert (await process.done(b"")).code == 0 and len(tree(workspace)) == 3


async def test_over_http(server, workspace):
    api = await server([*THREE_STEPS, "as you say"], "--approval-mode", "yolo")
    turn = (await api.until(session := await api.begin(), "turn.ended"))["turn"]
    assert len((await api.ok("GET", f"{session}/diff?turn={turn}"))["files"]) == 3
    assert (await api.request("GET", f"{session}/diff?turn=none"))[0] == 404
    assert [each["step"] for each in await api.ok("GET", f"{session}/points")] == [4, 3, 2, 1, None]
    assert (await api.ok("POST", f"{session}/fork", {"step": 2, "id": "copy"}))["id"] == "copy"
    await api.ok("POST", f"{session}/rewind", {"step": 2, "text": "no"})
    await api.until(session, "turn.ended", answer="as you say")
    assert list(tree(workspace)) == ["one"] and len((await api.ok("POST", f"{session}/redo"))["files"]) == 2


async def test_a_fork_has_the_conversation_to_its_point_and_leaves_the_original_alone(work, workspace, location):
    rig = await work([*THREE_STEPS, "in the fork"], store=location)
    await rig.session.forbid("tests/")
    journal, files = await rig.journal(), tree(workspace)
    fork = await rig.session.fork(2, id="copy")
    assert (await fork.summary()).usage == Usage() and len(await fork.standing()) == 1
    assert (await fork.run("another way")).answer == "in the fork"
    assert "three, two" in "".join(news_in(rig.requests[-1], rig.requests[1]))
    assert await rig.journal() == journal and tree(workspace) == files
    with pytest.raises(luff.ConflictError, match="already a session 'copy'"):
        await rig.session.fork(id="copy")
    await rig.session.delete()
    assert len((await fork.undo(turn=(await fork.points())[-1].turn)).done) == 3


async def test_a_fork_of_a_running_turn_starts_at_its_step_and_takes_no_waiting_message(start):
    rig = await start([write("one"), [gate := Gate(), "done"], "in the fork", "later"], approval_mode="yolo")
    await rig.session.send("go")
    await gate.reached()
    await rig.session.send("afterwards", when="later")
    fork = await rig.session.fork()
    assert not await fork.waiting() and (await rig.session.summary()).turn
    await fork.run("here")
    assert news_in(rig.requests[-1], rig.requests[1]) == ["here"]


async def test_a_fork_in_a_worktree_has_that_points_files_and_commit(work, workspace):
    fill(workspace, {"kept": "1", "gone": "1", ".gitignore": ".luff\n", ".luff/settings.json": json.dumps({})})
    commit_all(workspace)
    fill(workspace, {"uncommitted": "mine"})
    head, at_the_point = git(workspace, "rev-parse", "HEAD"), []
    commit = run("rm gone; git add -A; git -c user.name=T -c user.email=t@e commit -qm x")
    rig = await work(
        [write("one"), lambda request: at_the_point.append(tree(workspace)) or commit, "done", write("own"), "ok"]
    )
    files = tree(workspace)
    fork = await rig.session.fork(2, id="try:2", worktree=True)
    folder = workspace.with_name("work.worktrees") / "try-2"
    assert tree(folder) == at_the_point[0] and git(folder, "rev-parse", "HEAD") == head
    assert git(folder, "status", "--short", "--branch").split("\n") == ["## luff/try-2", "?? one", "?? uncommitted", ""]
    await fork.run("here")
    assert (
        (folder / "own").exists()
        and tree(workspace) == files
        and str(folder) in rig.requests[-1]["messages"][0]["content"]
    )


async def test_a_worktree_of_a_sparse_checkout_with_a_submodule_has_no_changes(work, workspace):
    fill(workspace, {"in/a": "1", "out/b": "2", "in/module/c": "3"})
    commit_all(workspace / "in/module")
    commit_all(workspace)
    git(workspace, "sparse-checkout", "set", "in")
    fork = await (await work(["done"])).session.fork(worktree=True)
    assert git((await fork.summary()).workspace, "status", "--short") == ""
    assert "in/module" in [event async for event in fork.events(after=0, until_idle=True)][-1].text


async def test_a_worktree_needs_a_repository_and_leaves_nothing_behind_without_one(work):
    rig = await work(THREE_STEPS)
    with pytest.raises(luff.UsageError, match="needs a git repository"):
        await rig.session.fork(id="copy", worktree=True)
    assert not await rig.agent.store.summary("copy") and not rig.agent.store.folder("copy").exists()


async def test_a_rewind_whose_point_another_has_just_left_behind_is_refused(work, workspace, monkeypatch):
    rig, go = await work(THREE_STEPS), rewind._go

    async def after_another(*arguments, **options):
        monkeypatch.setattr(rewind, "_go", go)
        await rig.session.rewind(1)
        return await go(*arguments, **options)

    monkeypatch.setattr(rewind, "_go", after_another)
    with pytest.raises(luff.ConflictError, match="rewound meanwhile"):
        await rig.session.rewind(3)
    assert len(await rig.journal("session.rewound")) == 1
    await rig.session.redo()
    assert sorted(path.name for path in workspace.iterdir()) == ["one", "three", "two"]
