"""What a command changed: finding it, showing it and taking it back."""

import os
import random
import shutil
import sys

import pytest
from projects import TEXT, actions, commit_all, fill, git, run, size_of, tree, write
from support import IMPATIENT, eventually, everything, last, posix_only

import luff
from luff.runtime.scans import Scans
from luff.snapshots import scanner
from luff.testing import Gate, ScriptedModel, call

pytestmark = posix_only

WAIT = "until [ -e ../go ]; do sleep 0.01; done"


@pytest.fixture
def work(start):
    async def work(*steps, **options):
        rig = await start([*steps, "done", "noted"], **{"approval_mode": "yolo", **options})
        rig.result = await rig.session.run("go")
        return rig

    return work


@pytest.fixture
def scans(monkeypatch):
    """Counts them."""
    taken, take = [], Scans.take
    monkeypatch.setattr(Scans, "take", lambda *args, **more: (taken.append(1), take(*args, **more))[1])
    return taken


async def test_a_rename_and_a_formatter_are_undone_with_the_edit_before_them(work, workspace):
    fill(workspace, {f"m{number}.py": "old_name  = 1\n" for number in range(21)})
    before = tree(workspace)
    edit = call("edit_file", path="m0.py", old="1", new="2")
    rig = await work(edit, run("sed -i.bak s/old_/new_/ *.py; rm *.bak"), run("for f in *.py; do echo >> $f; done"))
    assert sorted(rig.result.files_changed) == sorted(before)
    assert [len(each.changed) for each in await rig.journal("tool.finished")] == [1, 21, 21]
    undone = await rig.session.undo(turn=(await rig.until("turn.started")).turn)
    assert set(actions(undone).values()) == {"restore"} and tree(workspace) == before


async def test_a_tool_of_the_users_own_is_covered_too(work, workspace):
    def scribble() -> str:
        (workspace / "made").write_text("x")
        return "ok"

    rig = await work(call("scribble"), tools=[scribble])
    assert actions(await rig.session.undo()) == {"made": "delete"}


async def test_what_a_hook_does_to_other_files_belongs_to_its_call(work, workspace):
    rig = await work(write("a"), hooks=[luff.Hook("afterTool", "echo formatted >> a; echo x > b")])
    assert rig.result.files_changed == ["a", "b"]
    assert actions(await rig.session.undo()) == {"a": "delete", "b": "delete"}


async def test_a_command_that_only_reads_takes_no_snapshot(work, workspace, scans):
    rig = await work(run("ls | sort; git status; cat /etc/hosts"), write("a"), call("read_file", path="a"))
    assert not scans and not (await rig.session.diff()).notes


async def test_an_edit_between_two_commands_is_in_no_diff_and_outlives_the_undo(work, workspace):
    def meanwhile(request):
        fill(workspace, {"a": "mine\n" + (workspace / "a").read_text(), "other": "mine"})
        return run("echo second >> a")

    fill(workspace, {"a": TEXT})
    rig = await work(run("echo first >> a"), meanwhile)
    (file,) = (await rig.session.diff()).files
    assert (file.path, file.added, file.removed) == ("a", 2, 0) and "+mine" not in file.diff
    assert actions(await rig.session.undo(1)) == {"a": "merge"}
    assert ((workspace / "a").read_text(), (workspace / "other").read_text()) == ("mine\n" + TEXT, "mine")


@pytest.mark.parametrize(
    ("command", "edit", "why"),
    [
        ("echo theirs >> a", lambda root: fill(root, {"a": TEXT + "mine\n"}), "cannot be told apart"),
        ("echo theirs >> a", lambda root: (root / "a").unlink(), "moved or deleted"),
        ("rm a", lambda root: fill(root, {"a": "mine"}), "Another file"),
        ("rm a", lambda root: fill(root, {"a/b": "mine"}), "A folder with other files"),
        ("echo x > new", lambda root: fill(root, {"new": "x\nmine\n"}), "changed since"),
        ("rm -r sub", lambda root: (root / "sub").symlink_to(root.parent), "no longer a folder"),
    ],
)
async def test_a_file_that_cannot_be_merged_is_refused_and_left_alone(work, workspace, command, edit, why):
    fill(workspace, {"a": TEXT, "sub/c": "c"})
    rig = await work(run(command))
    edit(workspace)
    edited = tree(workspace.parent / "work")
    (file,) = (await rig.session.undo()).files
    assert file.action == "refuse" and why in file.reason
    assert tree(workspace) == edited and not (workspace.parent / "c").exists()


async def test_a_redo_that_meets_an_edit_can_be_tried_again(work, workspace):
    rig = await work(run("echo 1 > a; echo 1 > b"))
    await rig.session.undo()
    fill(workspace, {"a": "mine"})
    assert actions(await rig.session.redo()) == {"a": "refuse", "b": "restore"}
    (workspace / "a").unlink()
    assert actions(await rig.session.redo()) == {"a": "restore"}
    assert [file.path for file in (await rig.session.diff()).files] == ["a", "b"]
    with pytest.raises(luff.NotFoundError, match="nothing to redo"):
        await rig.session.redo()


async def test_ignored_closed_secret_and_large_files_are_never_copied_and_the_preview_says_so(work, workspace, home):
    fill(workspace, {".gitignore": "*.log\n", "x.log": "1", ".env": "KEY=1", "closed": "1", "big": b"1" * 10_000_001})
    fill(workspace, {"touch.sh": "for f in x.log .env closed big a; do echo 2 >> $f; done"})
    settings = {"permissions": {"deny": ["read_file(closed)"]}}
    rig = await work(run("sh touch.sh"), settings=settings)
    preview = await rig.session.undo(preview=True)
    assert actions(preview) == {"a": "delete"} and "ignored" in preview.limits
    assert "also changed .env, big, closed, which cannot be taken back" in preview.notes[0]
    (cache,) = (path.parent for path in home.rglob("snapshots/*/objects"))
    copies = git(cache, "--git-dir=.", "cat-file", "--batch-all-objects", "--batch")
    assert "*.log" in copies and "KEY" not in copies and "1" * 100 not in copies


@pytest.mark.parametrize("command", [": > .gitignore", "rm .gitignore own/.gitignore", "echo '!build' >> .gitignore"])
async def test_a_file_that_a_command_stops_ignoring_is_not_taken_for_its_own(work, workspace, command):
    fill(workspace, {".gitignore": "build/\n", "build/precious": "1", "own/.gitignore": "*\n", "own/precious": "1"})
    before = tree(workspace)
    rig = await work(run(f"{command}; echo x > made"))
    await rig.session.undo()
    assert tree(workspace) == before


async def test_files_that_become_ignored_are_no_longer_followed(work, workspace):
    rig = await work(run("mkdir out; echo 1 > out/a"), run("echo out > .gitignore"), run("echo 2 > out/a"))
    assert [each.changed for each in await rig.journal("tool.finished")] == [("out/a",), (".gitignore",), ()]


@pytest.mark.parametrize("command", ["mv scratch kept", "mkdir kept; mv ../outside kept/only"])
async def test_a_file_that_was_moved_into_sight_is_not_deleted(work, workspace, clock, command):
    fill(workspace, {".gitignore": "scratch/", "scratch/only": "1", "../outside": "1", "a": "moved"})
    clock(60)
    rig = await work(run(f"{command}; mv a b"))
    undone = await rig.session.undo()
    assert actions(undone) == {"a": "restore", "b": "delete"} and "also changed kept/only" in undone.notes[0]


@pytest.mark.skipif(sys.platform != "linux", reason="macOS dates such a file's birth back")
async def test_a_new_file_with_an_old_date_is_deleted(work):
    rig = await work(run("echo 1 > unpacked; touch -t 200001010000 unpacked"))
    assert actions(await rig.session.undo()) == {"unpacked": "delete"}


async def test_a_file_that_is_ignored_and_tracked_is_covered(work, workspace):
    fill(workspace, {"lib/tracked": "1", "lib/gone": "2"})
    commit_all(workspace)
    fill(workspace, {".gitignore": "lib/", "lib/built": "3", "lib/added": "4"})
    before = tree(workspace)
    rig = await work(run("echo x >> lib/tracked; rm lib/gone; git add -f lib/added"), run("echo y > lib/gone"))
    assert actions(await rig.session.undo(1)) == {"lib/gone": "restore", "lib/tracked": "restore"}
    assert tree(workspace) == before


async def test_what_stays_in_a_moved_folder_is_named_and_a_tools_own_folder_stays_ignored(work, workspace):
    fill(workspace, {".gitignore": "*.db", "app/code": "1", "app/data.db": "2"})
    rig = await work(run("mv app server; mkdir env; echo '*' > env/.gitignore; : > env/python"))
    undone = await rig.session.undo()
    assert actions(undone) == {"app/code": "restore", "server/code": "delete"}
    assert undone.notes == ["These are not covered, and stay in a folder that a command made or moved: server/data.db."]


async def test_a_private_folder_comes_back_private(work, workspace):
    fill(workspace, {"private/deep/a": "1"})
    (workspace / "private").chmod(0o700)
    rig = await work(run("rm -r private"))
    await rig.session.undo()
    assert (workspace / "private").stat().st_mode & 0o777 == 0o700


async def test_scans_go_on_after_the_cache_was_deleted(work, home):
    def delete_it(request):
        shutil.rmtree(home / "sessions.db-files" / "snapshots")
        return run("touch b")

    rig = await work(run("touch a"), delete_it, run("touch c"))
    assert (await rig.journal("tool.finished"))[-1].changed == ("c",)


async def test_from_a_subfolder_the_whole_project_is_covered(start, workspace):
    fill(workspace, {"top": "1", "sub/a": "1"})
    commit_all(workspace)
    before = tree(workspace)
    async with luff.Agent(
        ScriptedModel([run("rm a ../top"), "done"]), workspace=workspace / "sub", approval_mode="yolo"
    ) as agent:
        session = await agent.session()
        assert (await session.run("go")).files_changed == ["a", "../top"]
        await session.undo()
    assert tree(workspace) == before


async def test_a_store_inside_the_project_is_left_out(work, workspace):
    rig = await work(run("echo 1 > a"), run("echo 2 > a"), store=workspace / "data [1]" / "sessions.db")
    assert rig.result.files_changed == ["a"]


async def test_a_moved_head_is_told_and_left_alone(work, workspace):
    commit_all(workspace)
    rig = await work(run("echo 1 > a; git add a; git -c user.name=T -c user.email=t@e commit -qm x"))
    head = git(workspace, "rev-parse", "HEAD")
    undone = await rig.session.undo()
    assert f"to {head[:8]} (main). Luff leaves git's state alone" in undone.notes[0]
    assert git(workspace, "rev-parse", "HEAD") == head and not (workspace / "a").exists()


@pytest.mark.parametrize(("name", "is_copied"), [("tests/t.py", True), ("tests/out.log", False)])
async def test_a_script_that_changes_a_forbidden_path_is_reported_at_once(start, workspace, name, is_copied):
    fill(
        workspace,
        {
            name: "1",
            "fix.sh": f"echo 2 > {name}; mkdir tests/__pycache__; : > tests/__pycache__/x",
            ".gitignore": "*.log",
        },
    )
    rig = await start([run("sh fix.sh"), "sorry"], approval_mode="yolo")
    await rig.session.forbid("tests/")
    await rig.session.run("go")
    event = await rig.until("files.changed")
    assert list(event.guarded) == [name] and bool(event.changes) == is_copied
    assert f"has changed {name}, which the user has closed" in last(rig.requests[1])


async def test_without_git_the_file_tools_undo_works_and_the_rest_is_said(work, workspace, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/bash").symlink_to(shutil.which("bash"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    rig = await work(write("a"), run("echo 1 > b"), run("echo 1 > c"))
    (notice,) = await rig.journal("notice")
    undone = await rig.session.undo()
    assert "Git is not installed" in notice.text and actions(undone) == {"a": "delete"}
    assert undone.notes == ["There is no full record of what was changed by shell(echo 1 > b), shell(echo 1 > c)."]
    assert actions(await rig.session.redo()) == {"a": "restore"}


async def test_past_the_limit_on_files_it_is_the_same(work, workspace, monkeypatch):
    monkeypatch.setattr(scanner, "MAX_FILES", 3)
    fill(workspace, dict.fromkeys("wxyz", "1"))
    rig = await work(write("a"), run("rm w"))
    undone = await rig.session.undo()
    assert "over 3 files" in (await rig.until("notice")).text
    assert actions(undone) == {"a": "delete"} and "shell(rm w)" in undone.notes[0]


async def test_snapshots_can_be_turned_off(work, scans):
    rig = await work(run("echo 1 > b"), settings={"snapshots": False})
    with pytest.raises(luff.NotFoundError, match=r"no full record of what was changed by shell\(echo 1 > b\)"):
        await rig.session.undo()
    assert not scans


async def test_the_first_snapshot_keeps_no_steer_waiting_and_its_command_is_held(start, workspace, monkeypatch):
    take = Scans.take

    def slow(*arguments, **more):
        (workspace.parent / "scanning").touch()
        os.system(f"cd {workspace}; {WAIT}")
        return take(*arguments, **more)

    monkeypatch.setattr(Scans, "take", slow)
    rig = await start([run("touch a"), [gate := Gate(), "as you say"]], approval_mode="yolo")
    await rig.session.send("go")
    await eventually((workspace.parent / "scanning").exists)
    await rig.session.send("stop")
    await gate.reached()
    (workspace.parent / "go").touch()
    gate.open()
    assert len(await rig.journal("tool.held")) == 1 and not (workspace / "a").exists()


async def test_an_edit_during_a_pause_is_not_the_suspended_commands(start, workspace):
    rig = await start([run(f"echo 1 > early; {WAIT}; echo 1 > late"), "done"], approval_mode="yolo")
    await rig.session.send("go")
    await eventually((workspace / "early").exists)
    await rig.session.pause()
    await rig.until("files.changed")
    fill(workspace, {"mine": "1", "../go": ""})
    await rig.session.resume()
    (finished,) = await rig.journal("tool.finished")
    assert finished.changed == ("early", "late") and finished.scanned


async def test_a_cancelled_commands_changes_are_known(start, workspace):
    rig = await start([run(f"echo 1 > early; {WAIT}")], approval_mode="yolo")
    await rig.session.send("go")
    await eventually((workspace / "early").exists)
    await rig.session.cancel()
    await rig.journal()
    undone = await rig.session.undo()
    assert actions(undone) == {"early": "delete"} and not undone.notes


async def test_beside_a_job_each_change_is_counted_once_and_an_edit_after_its_turn_is_the_users(start, workspace):
    job = run(f"echo 1 > early; {WAIT}; echo 1 > late", background=True)

    def wait(request):
        fill(workspace, {"../go": ""})
        return call("job", id=started.call, action="wait")

    rig = await start(
        [job, [gate := Gate(), write("a")], "done", run("true | tee"), wait, "done"], approval_mode="yolo"
    )
    await rig.session.send("go")
    await eventually((workspace / "early").exists)
    gate.open()
    started = await rig.until("tool.started")
    await rig.journal()
    await eventually(lambda: not rig.session.ownership._runner._changes._suspects)
    fill(workspace, {"mine": "1"})
    await rig.session.run("more")
    assert {each.step: each.files for each in await rig.session.undo_steps()} == {1: ["early"], 2: ["a"]}
    assert "no full record" in (await rig.session.diff()).notes[0]


async def test_an_undo_while_a_command_runs_is_not_taken_for_that_commands_work(start, workspace):
    steps = [write("a"), run(f": > ../began; {WAIT}; echo 1 > b"), "ok", "ok"]
    rig = await start(steps, approval_mode="yolo", settings=IMPATIENT)
    await rig.session.send("go")
    await eventually((workspace.parent / "began").exists)
    assert "Still running" in (await rig.session.undo()).notes[0]
    await rig.until("message.seen", text="I have undone your changes to a.")
    fill(workspace, {"../go": ""})
    await rig.journal()
    assert [each.files for each in await rig.session.undo_steps()] == [["b"]]
    assert "undone your changes" in everything(rig.requests[-1])


async def test_a_second_session_shares_the_copy_and_deleting_both_frees_all(work, workspace, home):
    fill(workspace, {"noise": random.Random(0).randbytes(1_000_000)})
    first, second = await work(run("touch a")), await work(run("touch b"))
    files = first.agent.store.folder("").parent
    assert 1_000_000 < size_of(files) < 1_100_000
    await first.session.delete()
    assert actions(await second.session.undo()) == {"b": "delete"}
    await second.session.delete()
    await second.agent.close()
    await first.agent.close()
    assert size_of(files) < 1000


@pytest.mark.slow
@pytest.mark.parametrize("by", ["the file tool", "a command"])
async def test_twenty_small_edits_of_a_large_file_take_little_room_and_all_come_back(work, workspace, by):
    choose = random.Random(0)
    fill(workspace, {"big": "".join(f"<{number}> {choose.randbytes(36).hex()}\n" for number in range(62_000))})
    before = tree(workspace)
    edits = [
        run(f"sed -i.log 's/<{number}>/edited/' big; rm big.log")
        if by == "a command"
        else call("edit_file", path="big", old=f"<{number}>", new="edited")
        for number in range(20)
    ]
    rig = await work(*edits)
    await rig.session.ownership.vacated(60)
    assert size_of(rig.agent.store.folder("").parent) < 30_000_000
    await rig.session.undo(11)
    await rig.session.undo(1)
    assert tree(workspace) == before
