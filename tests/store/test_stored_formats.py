"""What any release has stored opens whole. The folders in `released/` are never changed: a new format adds one."""

import contextlib
import json
import shutil
import sqlite3

import pytest
from support import ROOT, everything

from luff.core.events import AnyEvent
from luff.store.schema import APPLICATION_ID, MIGRATIONS

FIXTURES = sorted((ROOT / "tests" / "store" / "released").glob("format-*"))
each_format = pytest.mark.parametrize("fixture", FIXTURES, ids=lambda folder: folder.name)


def written(fixture):
    return [json.loads(line) for line in (fixture / "export.jsonl").read_text("utf-8").splitlines()]


def within(old, new):
    """A later release may add fields."""
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    return len(old) == len(new) and all(map(within, old, new)) if isinstance(old, list) else old == new


def test_this_format_has_a_fixture_with_every_type_of_event():
    assert f"format-{len(MIGRATIONS)}" in [fixture.name for fixture in FIXTURES]
    stored = {line["type"] for fixture in FIXTURES for line in written(fixture)}
    assert {kind.__struct_config__.tag for kind in AnyEvent.__args__} - stored == set()


@each_format
async def test_the_store_and_its_export_are_read_whole(luff, home, location, fixture):
    shutil.copytree(fixture, home)
    assert within(written(fixture), (await luff("sessions", "export", "--all")).events)
    assert (await luff("sessions", "import", str(fixture / "export.jsonl"), "--store", str(location))).code == 0
    assert within(written(fixture), (await luff("sessions", "export", "--all", "--store", str(location))).events)


@each_format
async def test_its_sessions_go_on(start, home, workspace, fixture):
    shutil.copytree(fixture, home)
    with contextlib.closing(sqlite3.connect(home / "sessions.db")) as store, store:
        store.execute("UPDATE sessions SET summary = json_set(summary, '$.workspace', ?)", [str(workspace)])
    rig = await start(["Steered.", "Followed."], id="crashed")
    assert [receipt.id for receipt in await rig.session.waiting()] == ["steer", "later"]
    await rig.session.resume()
    assert (await rig.journal("turn.ended"))[-1].answer == "Followed." and rig.tools.ran == []
    assert all(
        text in everything(rig.requests[0]) for text in ("The crashed task", "Outcome unknown", "A waiting steer")
    )
    for id, kept in {"everyday": "A standing rule", "outage": "From the other."}.items():
        rig = await start(["On."], id=id)
        assert (await rig.session.run("Go on")).answer == "On." and kept in str(rig.requests[0])


@each_format
async def test_what_it_stored_for_an_undo_is_undone_and_redone(start, home, workspace, fixture):
    shutil.copytree(fixture, home)
    with contextlib.closing(sqlite3.connect(home / "sessions.db")) as store, store:
        store.execute("UPDATE sessions SET summary = json_set(summary, '$.workspace', ?)", [str(workspace)])
    (workspace / "b.txt").write_text("")
    session = (await start([], id="crashed")).session
    assert "-What an undo would put back." in (await session.diff()).files[0].diff
    await session.undo()
    assert (workspace / "b.txt").read_text() == "What an undo would put back.\n"
    await session.redo()
    assert (workspace / "b.txt").read_text() == ""


async def test_a_store_of_the_first_format_is_migrated(luff, home):
    home.mkdir()
    with contextlib.closing(sqlite3.connect(home / "sessions.db")) as store:
        store.executescript(
            ";".join([*MIGRATIONS[0], f"PRAGMA application_id = {APPLICATION_ID}", "PRAGMA user_version = 1"])
        )
    luff.script(["ok"])
    assert (await luff("-p", "go")).out == "ok\n"
