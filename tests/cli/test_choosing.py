"""Which session a command means when it is not told."""

import subprocess

from luff.testing import call


async def open_session(luff, id, **options):
    """One that has had a turn, and now only stands open."""
    flags = "--input-format", "stream-json", "-o", "stream-json", "--session-id", id, "--approval-mode", "auto_edit"
    running = await luff.start("-p", f"task of {id}", *flags, stdin=subprocess.PIPE, **options)
    await running.until("turn.ended")
    return running


async def test_one_of_this_project_is_chosen_and_named_and_one_above_it_never(luff, workspace):
    (workspace / "project/.git").mkdir(parents=True), (workspace / "project/api").mkdir()
    writes = [[call("write_file", path=name, content="x"), "done"] for name in ("notes", "code")]
    luff.script([step for steps in writes for step in steps])
    await open_session(luff, "above")
    assert "There is no session in" in (await luff("steer", "hello", cwd=workspace / "project")).err
    await luff("-p", "my task", "--session-id", "mine", "--approval-mode", "auto_edit", cwd=workspace / "project")
    done = await luff("undo", "--yes", cwd=workspace / "project/api")
    assert "Session mine: my task" in done.err
    assert (workspace / "notes").exists() and not (workspace / "project/code").exists()
    assert "mine" in (await luff("sessions", cwd=workspace / "project/api")).out
    assert "mine" not in (await luff("sessions")).out


async def test_an_open_session_and_a_later_one_are_ambiguous(luff, workspace):
    luff.script([call("write_file", path="notes", content="x"), "done", "done"])
    await open_session(luff, "open")
    await luff("-p", "later task", "--session-id", "later")
    done = await luff("undo", "--yes")
    assert done.code == 2 and "open  task of open" in done.err and "later  later task" in done.err
    assert (workspace / "notes").exists()
