"""Undoing what the file tools changed. `snapshots/` has the tests of what commands changed."""

import pytest
from support import last, posix_only

import luff
from luff.testing import Gate, call

ORIGINAL = b"\xef\xbb\xbfone\r\ntwo\r\n"
STEPS = [
    call("write_file", path="new/made", content="made"),
    [call("edit_file", path="old", old="one", new="1"), call("edit_file", path="shared", old="one", new="1")],
    call("edit_file", path="old", old="two", new="2"),
    "done",
]


@pytest.fixture(autouse=True)
def files(workspace):
    for name in ("old", "shared"):
        (workspace / name).write_bytes(ORIGINAL)


async def test_the_last_step_is_undone_first_and_the_model_is_told(start, workspace):
    rig = await start([*STEPS, "noted"], approval_mode="auto_edit")
    await rig.session.run("go")
    preview = await rig.session.undo(preview=True)
    assert "-2" in preview.files[0].diff and b"2" in (workspace / "old").read_bytes()
    assert await rig.session.undo() == preview
    assert (workspace / "old").read_bytes() == ORIGINAL.replace(b"one", b"1")
    assert [(await rig.session.undo()).step for _ in range(2)] == [2, 1]
    assert (workspace / "old").read_bytes() == ORIGINAL and not (workspace / "new" / "made").exists()
    with pytest.raises(luff.NotFoundError, match="nothing to undo"):
        await rig.session.undo()
    await rig.session.run("go on")
    assert "undone your changes" in last(rig.requests[-1]) and "new/made" in last(rig.requests[-1])


async def test_after_a_restart_created_and_changed_files_go_back_and_an_edited_one_is_refused(luff, workspace):
    luff.script(STEPS)
    await luff("-p", "go", "--approval-mode", "auto_edit")
    (workspace / "shared").write_text("mine")
    assert "new/made" in (await luff("undo", "--list")).out
    asked = await luff("undo", "--step", "1")
    assert asked.code == 1 and "+two" in asked.out and "Not covered: git" in asked.err
    assert (workspace / "new" / "made").exists()
    assert (await luff("undo", "--yes", env={"LUFF_AGENT": "1"})).code == 2
    done = await luff("undo", "--step", "1", "--yes")
    assert done.code == 1 and "Refuse shared" in done.out and "2 of 3 files" in done.err
    assert ((workspace / "old").read_bytes(), (workspace / "shared").read_text()) == (ORIGINAL, "mine")
    assert not (workspace / "new" / "made").exists()


async def test_an_edit_of_the_users_between_two_of_the_agents_is_not_lost(start, workspace):
    def meanwhile(request):
        (workspace / "old").write_text("mine two")
        return call("read_file", path="old")

    rig = await start([STEPS[1], meanwhile, STEPS[2], "done"], approval_mode="auto_edit")
    await rig.session.run("go")
    assert [file.action for file in (await rig.session.undo(1)).files] == ["refuse", "restore"]
    assert (workspace / "old").read_text() == "mine 2"


async def test_an_undo_in_a_running_turn_holds_the_next_change(start, workspace):
    rig = await start([STEPS[1], [gate := Gate(), STEPS[2]], "ok"], approval_mode="auto_edit")
    await rig.session.send("go")
    await gate.reached()
    await rig.session.undo()
    gate.open()
    assert len(await rig.journal("tool.held")) == 1 and (workspace / "old").read_bytes() == ORIGINAL


async def test_over_http_a_preview_that_no_longer_holds_undoes_nothing(server, workspace):
    api = await server(STEPS, "--approval-mode", "auto_edit")
    await api.until(session := await api.begin(), "turn.ended")
    assert [each["step"] for each in await api.ok("GET", f"{session}/undo/steps")] == [3, 2, 1]
    digest = (await api.ok("GET", f"{session}/undo?step=2"))["digest"]
    (workspace / "shared").write_text("mine")
    assert (await api.request("POST", f"{session}/undo", {"step": 2, "digest": digest}))[0] == 409
    assert (workspace / "old").read_bytes() != ORIGINAL


@posix_only
async def test_a_write_can_be_undone_while_its_hook_runs_and_after_a_formatter(start, workspace):
    hooks = [luff.Hook("afterTool", "until [ -f go ]; do sleep 0.01; done; echo formatted >> old")]
    rig = await start([STEPS[2], "done"], approval_mode="auto_edit", hooks=hooks)
    await rig.session.send("go")
    await rig.until("files.changed")
    assert [file.action for file in (await rig.session.undo(preview=True)).files] == ["restore"]
    (workspace / "go").touch()
    await rig.journal()
    await rig.session.undo()
    assert (workspace / "old").read_bytes() == ORIGINAL and "A hook has changed the file" in last(rig.requests[1])
