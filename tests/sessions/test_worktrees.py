"""A session's worktree, with real git: what it starts with, what comes back, and what is never lost."""

import json
import shutil
from pathlib import Path

import pytest
from projects import commit_all, fill, git, tree
from support import Cast, Gate, eventually, everything, need

import luff
from luff.cli.worktrees import listing
from luff.settings import files
from luff.testing import call

LINES = "".join(f"line {number}\n" for number in range(20))


def shell(command):
    return call("shell", command=command)


@pytest.fixture
def apart(start, workspace):
    """A session in a worktree, and that worktree's folder."""
    fill(workspace, {"text": LINES, "old": "old", "data": b"\0one", ".gitignore": "*.log\n.luff\n"})
    commit_all(workspace)

    async def apart(steps=(), **options):
        rig = await start(list(steps), **{"approval_mode": "yolo", **options})
        rig.session = await rig.agent.new_session("s", worktree=True)
        return rig, Path((await rig.session.summary()).workspace)

    return apart


async def test_committed_and_uncommitted_work_comes_back_beside_the_users_and_can_be_undone(apart, workspace):
    fill(workspace, {"draft": "mine"})
    commit = "git -c user.name=T -c user.email=t@example.com commit -qam work"
    work = f"sed -i 's/line 1$/theirs/' text; rm old; {commit}; echo x > run; chmod +x run; ln -s text link"
    rig, folder = await apart([shell(work), "Done.", shell("pwd"), "Here."])
    assert (folder / "draft").read_text() == "mine" and not (await rig.session.worktree_diff()).unsaved
    await rig.session.run("go")
    fill(workspace, {"text": LINES.replace("line 18", "ours"), "draft": "mine still"})
    before, head = tree(workspace), git(workspace, "rev-parse", "HEAD")

    done = await rig.session.bring_back(digest=(await rig.session.worktree_diff()).digest)
    assert [file.path for file in done.files] == ["link", "old", "run", "text"] and "luff/s stays" in done.notes[0]
    assert (workspace / "text").read_text() == LINES.replace("line 18", "ours").replace("line 1\n", "theirs\n")
    assert (workspace / "link").is_symlink() and (workspace / "run").stat().st_mode & 0o100
    assert not folder.parent.exists() and git(workspace, "rev-parse", "HEAD") == head

    after = tree(workspace)
    await rig.session.undo()
    assert tree(workspace) == before
    await rig.session.redo()
    assert tree(workspace) == after
    await rig.session.run("where are you?")
    assert (await rig.journal("tool.finished"))[-1].result.splitlines()[0] == str(workspace)
    assert "merged your worktree's changes" in everything(rig.requests[-1])


async def test_a_conflict_touches_nothing_until_it_may_be_marked(apart, workspace):
    rig, folder = await apart()
    fill(folder, {"text": "theirs\n", "data": b"\0theirs", "new": "new"})
    (folder / "old").unlink()
    fill(workspace, {"text": "ours\n", "data": b"\0ours", "old": "changed"})
    before = tree(workspace), tree(folder)
    with pytest.raises(luff.ConflictError, match="because of data, old"):
        await rig.session.bring_back()
    assert (tree(workspace), tree(folder)) == before
    await rig.session.bring_back(mark_conflicts=True)
    assert (workspace / "text").read_text() == "<<<<<<< project\nours\n=======\ntheirs\n>>>>>>> luff/s\n"
    kept = [(workspace / name).read_bytes() for name in ("data", "data.luff-s", "old")]
    assert kept == [b"\0ours", b"\0theirs", b"changed"]
    await rig.session.undo()
    assert tree(workspace) == before[0]


async def test_nothing_is_written_through_a_link_or_after_a_stale_diff(apart, workspace, tmp_path):
    rig, folder = await apart()
    shown = await rig.session.worktree_diff()
    fill(folder, {"sub/new": "new"})
    with pytest.raises(luff.ConflictError, match="have changed since"):
        await rig.session.discard_worktree(digest=shown.digest)
    (tmp_path / "outside").mkdir()
    (workspace / "sub").symlink_to(tmp_path / "outside")
    with pytest.raises(luff.ConflictError, match="sub/new"):
        await rig.session.bring_back(mark_conflicts=True)
    assert not list((tmp_path / "outside").iterdir())


async def test_nothing_that_the_repository_configures_is_run(apart, workspace, tmp_path):
    script = f"#!/bin/sh\ntouch {tmp_path}/ran\ncat\n"
    for name in ("post-checkout", "reference-transaction", "post-index-change", "program"):
        fill(workspace, {f".git/hooks/{name}": script})
        (workspace / ".git/hooks" / name).chmod(0o755)
    for key in ("filter.f.clean", "filter.f.smudge", "merge.f.driver", "core.fsmonitor", "gpg.program"):
        git(workspace, "config", key, str(workspace / ".git/hooks/program"))
    fill(workspace, {".gitattributes": "* filter=f merge=f text eol=crlf\n", 'odd\n"name': "odd\r\n"})
    rig, folder = await apart()
    fill(folder, {"text": "theirs\n" + LINES, 'odd\n"name': "even\r\n"})
    fill(workspace, {"text": LINES + "ours\n"})
    assert len((await rig.session.bring_back()).files) == 2
    await rig.session.enter_worktree()
    fill(folder, {"text": "other"})
    await rig.session.discard_worktree()
    assert (workspace / "text").read_text() == f"theirs\n{LINES}ours\n" and not (tmp_path / "ran").exists()


async def test_ignored_files_keep_a_worktree_and_caches_do_not(apart, workspace):
    rig, folder = await apart()
    fill(folder, {"__pycache__/a.pyc": "x", "node_modules/a/b": "x"})
    assert not (await rig.session.worktree_diff()).unsaved
    fill(folder, {"results.log": "a day's work", "clone/a": "a"})
    commit_all(folder / "clone")
    assert (await rig.session.worktree_diff()).left_out == ["clone/", "results.log"]
    for removal in (rig.session.delete, rig.session.discard_worktree):
        with pytest.raises(luff.ConflictError):
            await removal()
    assert "results.log" in (await rig.session.bring_back()).notes[0] and (folder / "results.log").exists()
    await rig.session.enter_worktree()
    assert (await rig.session.summary()).worktree.branch == "luff/s-2"


async def test_a_discard_leaves_the_project_alone_and_names_a_last_copy(apart, workspace):
    rig, folder = await apart([shell("echo work > new"), "Done."])
    before = tree(workspace)
    await rig.session.run("go")
    done = await rig.session.discard_worktree()
    assert git(workspace, "show", f"{done.notes[0].split()[-1]}:new") == "work\n"
    assert tree(workspace) == before and not folder.exists() and "luff" not in git(workspace, "for-each-ref")
    assert not (await rig.session.diff()).files


async def test_commits_on_a_detached_head_outlive_the_session(apart, workspace):
    rig, folder = await apart()
    git(folder, "checkout", "-q", "--detach")
    git(folder, "commit", "-q", "--allow-empty", "-m", "astray")
    await rig.session.delete()
    assert not folder.exists() and "astray" in git(workspace, "log", "--branches", "--oneline")


async def test_a_session_whose_worktree_was_removed_says_how_to_go_on(apart):
    rig, folder = await apart(["Back."])
    shutil.rmtree(folder)
    with pytest.raises(luff.UsageError, match="luff worktree discard --session s"):
        await rig.session.run("go")
    await rig.session.discard_worktree()
    assert (await rig.session.run("go")).outcome == "completed"


async def test_only_the_user_brings_it_back_and_not_in_the_middle_of_a_turn(apart, monkeypatch):
    rig, _ = await apart([gate := Gate()])
    await rig.session.send("go")
    await gate.reached()
    with pytest.raises(luff.ConflictError, match="has not finished"):
        await rig.session.bring_back()
    await rig.session.cancel()
    await rig.session.ownership.vacated(None)
    monkeypatch.setenv("LUFF_AGENT", "1")
    with pytest.raises(luff.UsageError, match="Only the user"):
        await rig.session.bring_back()


async def test_it_has_the_projects_trust_and_rules_and_saves_rules_there(apart, workspace):
    rules = {"allow": ["shell(touch a)"], "deny": [f"read_file({workspace}/old)"]}
    fill(workspace, {".luff/settings.json": json.dumps({"permissions": rules})})
    files.load(workspace, print, trust=True)
    steps = [shell("touch a"), call("read_file", path="old"), "Done."]
    rig, folder = await apart(steps, settings=True, approval_mode="default")
    await rig.session.run("go")
    assert [event.is_error for event in await rig.journal("tool.finished")] == [False, True]
    assert files.add_rules_to_project(folder, "allow", ["shell(make)"]) == workspace / ".luff/settings.json"
    assert "shell(make)" in files.load(folder, pytest.fail).permissions.allow
    assert [file.path for file in (await rig.session.worktree_diff()).files] == ["a"]


async def test_in_the_sandbox_it_can_commit_and_cannot_reach_the_project(apart, workspace):
    need("bwrap")
    commit = "git add new && git -c user.name=T -c user.email=t@example.com commit -qm work"
    tamper = f"echo x > {workspace}/text; rm $(git rev-parse --git-dir)/luff"
    rig, _ = await apart([shell(f"echo x > new && {commit}; {tamper}"), "Done."], sandbox=True)
    await rig.session.run("go")
    shown = await rig.session.worktree_diff()
    assert (shown.commits, len(shown.files), (workspace / "text").read_text()) == (1, 1, LINES)


async def test_a_fork_is_listed_with_its_project_and_brings_back_what_it_inherited(apart, workspace):
    rig, _ = await apart([shell("echo x > new"), "Done."])
    await rig.session.run("go")
    fork = await rig.session.fork(id="f", worktree=True)
    assert {"s", "f"} <= {each.summary.id for each in await rig.agent.sessions()}
    assert (await rig.agent.resumed("latest")).id == "f"
    await fork.bring_back()
    assert (workspace / "new").exists() and not (await rig.session.worktree_diff()).unsaved
    await fork.undo()
    assert not (workspace / "new").exists() and not (await fork.diff()).files


async def test_subagents_work_apart_and_are_merged_as_changes_of_the_turn(apart, start, workspace):
    def delegate(task):
        return call("delegate", task=task, worktree=True)

    gate = Gate()
    cast = Cast(
        [[delegate("first"), delegate("second")], "Done."],
        first=[shell("sed -i 's/line 1$/first/' text"), [gate, "One."]],
        second=[call("write_file", path="new", content="second"), "Two."],
    )
    before, rig = tree(workspace), await start(cast, approval_mode="yolo")
    await rig.session.send("go")
    await gate.reached()
    await eventually((workspace / "new").exists)
    assert (workspace / "text").read_text() == LINES
    gate.open()
    await rig.until("turn.ended")
    await rig.session.ownership.vacated(None)
    assert "merged into your workspace: text" in everything(cast.requests["main"][-1])
    assert [file.path for file in (await rig.session.diff()).files] == ["new", "text"]
    await rig.session.undo()
    assert tree(workspace) == before and len(git(workspace, "worktree", "list").splitlines()) == 1


@pytest.mark.parametrize("ending", ["conflict", "cancel"])
async def test_a_subagents_work_that_is_not_merged_stays_in_its_worktree(
    apart, start, workspace, ending, monkeypatch, capsys
):
    gate = Gate()
    cast = Cast([call("delegate", task="work", worktree=True), "Done."], work=[shell("echo x > text"), [gate, "Done."]])
    rig = await start(cast, approval_mode="yolo")
    await rig.session.send("go")
    await gate.reached()
    if ending == "conflict":
        fill(workspace, {"text": "ours\n"})
        gate.open()
    else:
        await rig.session.cancel()
    await rig.until("turn.ended")
    await rig.session.ownership.vacated(None)
    (folder,) = workspace.with_name("work.worktrees").iterdir()
    assert (folder / "text").read_text() == "x\n" != (workspace / "text").read_text()
    assert str(folder) in (await rig.journal("tool.finished"))[-1].result

    await rig.session.fork()
    monkeypatch.chdir(workspace)
    await listing(rig.agent.store, "json")
    (row,) = json.loads(capsys.readouterr().out)
    assert (row["session"], row["agent"], row["path"]) == (rig.session.id, "a1", str(folder))
    assert "1 file" in row["unsaved"]
    git(workspace, "worktree", "remove", "--force", str(folder))
    await listing(rig.agent.store, "json")
    assert json.loads(capsys.readouterr().out) == []


async def test_a_subagents_merge_waits_while_the_user_types(apart, start, workspace):
    gate = Gate()
    cast = Cast([call("delegate", task="work", worktree=True), "Done."], work=[shell("touch new"), [gate, "Done."]])
    rig = await start(cast, approval_mode="yolo", settings={"steering": {"typingHold": 60}})
    await rig.session.send("go")
    await gate.reached()
    await rig.session.typing()
    gate.open()
    await rig.until("agent.ended")
    await rig.session.typing(done=True)
    await rig.until("turn.ended")
    order = [event.type for event in await rig.journal("user.typing", "worktree.left")]
    assert order == ["user.typing", "user.typing", "worktree.left"] and (workspace / "new").exists()


async def test_a_subagent_whose_worktree_cannot_be_made_fails_and_says_why(start, workspace):
    git(workspace, "init", "-q")
    rig = await start([call("delegate", task="work", worktree=True), "Done."])
    await rig.session.run("go")
    assert "needs a commit" in (await rig.journal("tool.finished"))[0].result


async def test_the_server_makes_shows_and_merges_one_and_does_not_delete_unsaved_work(apart, server, workspace):
    served = await server([call("write_file", path="new", content="x"), "Done."], "--approval-mode", "yolo")
    session = await served.begin(worktree=True)
    await served.until(session, "turn.ended")
    assert (await served.ok("GET", session))["worktree"]["unsaved"]
    assert (await served.request("DELETE", session))[0] == 409
    shown = await served.ok("GET", f"{session}/worktree")
    await served.ok("POST", f"{session}/worktree/bring-back", {"digest": shown["digest"]})
    assert (workspace / "new").exists() and (await served.ok("GET", session))["worktree"] is None
    assert "WorktreeChanges" in str(await served.ok("GET", "/openapi.json"))


async def test_a_rewind_after_bringing_back_takes_it_all_back_and_the_model_knows_where_it_is(apart, workspace):
    rig, _ = await apart([shell("touch one"), shell("touch two"), "Done.", "Again."])
    before = tree(workspace)
    await rig.session.run("go")
    await rig.session.bring_back()
    await rig.session.rewind(2)
    await rig.session.run("again")
    assert tree(workspace) == before and f"You now work there, in {workspace}" in everything(rig.requests[-1])


async def test_a_subagents_merge_is_made_by_the_next_process_after_a_crash(apart, start, workspace):
    gate = Gate()
    cast = Cast([call("delegate", task="work", worktree=True), "Done."], work=[shell("touch new"), [gate, "Done."]])
    rig = await start(cast, approval_mode="yolo", settings={"steering": {"typingHold": 60}})
    await rig.session.send("go")
    await gate.reached()
    await rig.session.typing()
    gate.open()
    await rig.until("agent.ended")
    await rig.crash()
    other = await start(["Done."], id=rig.session.id, approval_mode="yolo")
    await other.session.typing(done=True)
    await other.session.resume()
    await other.until("turn.ended")
    assert (workspace / "new").exists() and "merged into your workspace" in everything(other.requests[-1])
