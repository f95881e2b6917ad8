"""`luff sessions export`, `import` and `prune`."""

import json
import time

import pytest
from support import assert_each_extends_the_last

from luff.testing import Gate, call


@pytest.fixture
async def exported(luff, workspace):
    (workspace / "f").write_text("before")
    provider = luff.script([call("edit_file", path="f", old="before", new="after"), "ok", "carried on"])
    await luff("-p", "go", "--session-id", "s", "--approval-mode", "auto_edit")
    await luff("steer", "still waiting")
    return provider, (await luff("sessions", "export")).out.encode()


async def test_a_session_moves_whole_and_goes_on_in_the_other_store(luff, exported, location, workspace):
    provider, export = exported
    luff.configure(provider.settings | {"store": str(location)})
    as_saved = b"\xef\xbb\xbf" + export.replace(b"\n", b"\r\n") + b"\r\n"
    assert "Imported 1 session." in (await luff("sessions", "import", input=as_saved)).err
    assert "1 that the store had already" in (await luff("sessions", "import", input=export)).err
    assert (await luff("sessions", "export", "s")).out.encode() == export
    assert (await luff("-p", "-r", "s")).out == "carried on\n"
    assert_each_extends_the_last(provider.requests)
    assert (await luff("undo", "--yes")).code == 0 and (workspace / "f").read_text() == "before"


async def test_a_damaged_export_is_refused_with_its_line_and_stores_nothing(luff, exported, tmp_path):
    lines, other = exported[1].splitlines(keepends=True), ("--store", str(tmp_path / "other.db"))
    escape = json.dumps({"type": "export.file", "path": "../../../escaped", "data": ""}).encode() + b"\n"
    for damaged, problem in [
        (lines[:-1], "cut short"),
        ([*lines[:3], *lines[4:]], "line 4: event 3 of session s is missing"),
        ([*lines[:-1], escape, lines[-1]], "leads out"),
        ([b"hello\n"], "line 1"),
    ]:
        done = await luff("sessions", "import", *other, input=b"".join(damaged))
        assert done.code == 2 and problem in done.err
    assert (await luff("sessions", "export", "--all", *other)).out == ""


async def test_prune_deletes_what_is_old_and_not_running(luff, start, clock):
    clock(-40 * 86_400)
    old, running = await start(["ok"]), await start([gate := Gate()])
    await old.session.run("go")
    await running.session.send("go")
    await gate.reached()
    clock(40 * 86_400)
    new = await start([])
    assert old.session.id in (await luff("sessions", "prune", "--older-than", "30d", "--dry-run")).out
    assert (await luff("sessions", "prune", "--older-than", "soon")).code == 2
    assert (await luff("sessions", "prune", "--older-than", "30d")).out == f"{old.session.id}\n"
    assert {row["id"] for row in (await luff("sessions", "-o", "json")).json} == {running.session.id, new.session.id}


async def test_pruning_takes_the_prompt_history_of_the_same_age_and_folder(luff, workspace, home):
    home.mkdir()
    entries = [
        "with no date",
        {"text": "old", "time": 1, "workspace": str(workspace)},
        {"text": "old, from elsewhere", "time": 1, "workspace": "/elsewhere"},
        {"text": "new", "time": time.time(), "workspace": str(workspace)},
    ]
    (history := home / "history.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    assert "2 lines of the prompt history" in (await luff("sessions", "prune", "--older-than", "1d", "--dry-run")).err
    assert len(history.read_text().splitlines()) == 4
    await luff("sessions", "prune", "--older-than", "1d")
    assert [json.loads(line) for line in history.read_text().splitlines()] == entries[2:]
