"""What any release has stored opens whole. What is in `released/` is never changed: a new format adds to it.

A fixture that is named for a commit was written by that commit's code. Those for PostgreSQL are dumps of a real server.
"""

import contextlib
import json
import re
import shutil
import sqlite3
from pathlib import Path

import msgspec
import psycopg
import pytest
from procrastinate.schema import SchemaManager
from projects import fill, run, tree
from support import ROOT, everything, posix_only

from luff.core.events import AnyEvent
from luff.sessions import archive
from luff.settings import files, schema, trust
from luff.snapshots.cache import Cache
from luff.store import open_store
from luff.store.postgres.schema import MIGRATIONS as POSTGRES_MIGRATIONS
from luff.store.schema import APPLICATION_ID, MIGRATIONS
from luff.store.search import Search

RELEASED = ROOT / "tests" / "store" / "released"
FIXTURES = sorted(path.parent.name for path in RELEASED.glob("*/export.jsonl"))
LATEST = [f"format-{len(MIGRATIONS)}", f"postgres-{len(POSTGRES_MIGRATIONS)}"]
ONLY_READ = {"tool.wrote"}  # These events are no longer written.
THEIR_WORKSPACE = "/tmp/luff-fixture"


def each_of(names):
    cases = [pytest.param(name, marks=[pytest.mark.slow] if name.startswith("postgres") else []) for name in names]
    return pytest.mark.parametrize("name", cases)


@pytest.fixture
def stored(name, request, home, workspace):
    """The location of a copy of the fixture's store, in which the sessions have the test's workspace."""
    shutil.copytree(RELEASED / name, home)
    for marker in home.glob("*/restoring/*.json"):
        marker.write_text(
            json.dumps(json.loads(marker.read_text()) | dict.fromkeys(("root", "project"), str(workspace)))
        )
    for cache in home.glob("*/snapshots/*/"):
        cache.rename(Cache.of(workspace, cache.parent).folder)
    paths = json.dumps(THEIR_WORKSPACE), json.dumps(str(workspace))
    if name.startswith("format"):
        with contextlib.closing(sqlite3.connect(home / "sessions.db")) as store, store:
            store.execute("UPDATE sessions SET summary = replace(summary, ?, ?)", paths)
        return home / "sessions.db"
    url = request.getfixturevalue("postgres").database()
    with psycopg.connect(url, autocommit=True) as db:
        db.execute("CREATE SCHEMA luff")
        db.execute((home / "dump.sql").read_bytes())
        db.execute("SET search_path = luff")
        for (step,) in db.execute("SELECT name FROM migrations WHERE name LIKE '%.sql' ORDER BY name").fetchall():
            db.execute(Path(SchemaManager.get_migrations_path(), step).read_bytes())
        db.execute("UPDATE sessions SET summary = replace(summary, %s, %s)", paths)
    return url


def export_of(name):
    return (RELEASED / name / "export.jsonl").read_bytes().splitlines()


def within(old, new):
    """A later release may add fields."""
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    return len(old) == len(new) and all(map(within, old, new)) if isinstance(old, list) else old == new


async def assert_holds_all_of(name, store):
    """Each event and each file, and what the store keeps beside them to list and to search by."""
    written = list(map(json.loads, export_of(name)))
    ids = [line["session"] for line in written if line["type"] == "export.end"]
    assert within(written, [json.loads(line) for id in ids async for line in archive.exported(store, id, pytest.fail)])
    assert sorted(summary.id for summary in await store.find(Search())) == sorted(ids)
    assert [summary.id for summary in await store.find(Search(words=["STANDING", "任务"]))] == ["everyday"]
    for line in written:
        if line["type"] == "message.accepted" and line["session"] != "forked":
            assert await store.receipt(line["session"], line["id"])


@pytest.mark.parametrize("name", LATEST)
def test_this_format_has_a_fixture_with_every_type_of_event(name):
    held = {json.loads(line)["type"] for line in export_of(name)}
    assert {kind.__struct_config__.tag for kind in AnyEvent.__args__} - held == ONLY_READ
    assert all(f'"type":"{type}"'.encode() in b"".join(export_of("format-2-188d8da")) for type in ONLY_READ)


@each_of(FIXTURES)
async def test_the_store_is_read_whole(name, stored):
    with contextlib.closing(await open_store(stored)) as store:
        await assert_holds_all_of(name, store)


@pytest.mark.parametrize("name", FIXTURES)
async def test_its_export_is_imported_whole(name, location):
    with contextlib.closing(await open_store(location)) as store:
        assert all([is_new async for _, is_new in archive.imported(store, export_of(name), name)])
        await assert_holds_all_of(name, store)


@each_of(FIXTURES)
async def test_its_sessions_go_on(start, stored):
    rig = await start(["Steered.", "Followed."], id="crashed", store=stored)
    assert [receipt.id for receipt in await rig.session.waiting()] == ["steer", "later"]
    await rig.session.resume()
    assert (await rig.journal("turn.ended"))[-1].answer == "Followed." and rig.tools.ran == []
    assert all(
        text in everything(rig.requests[0]) for text in ("The crashed task", "Outcome unknown", "A waiting steer")
    )
    for id, kept in {"everyday": "A standing rule", "outage": "From the other."}.items():
        rig = await start(["On."], id=id, store=stored)
        assert (await rig.session.run("Go on")).answer == "On." and kept in str(rig.requests[0])


@each_of(FIXTURES)
async def test_what_it_stored_for_an_undo_is_undone_and_redone(start, workspace, stored):
    (workspace / "b.txt").write_text("")
    session = (await start([], id="crashed", store=stored)).session
    assert "-What an undo would put back." in (await session.diff()).files[0].diff
    await session.undo()
    assert (workspace / "b.txt").read_text() == "What an undo would put back.\n"
    await session.redo()
    assert (workspace / "b.txt").read_text() == ""


@posix_only
@each_of(name for name in FIXTURES if any((RELEASED / name).glob("*/snapshots")))
async def test_its_snapshots_are_used_on(start, home, workspace, stored):
    """An undo was half done, what it took back is in a pack, and the project's shared copy is out of date."""
    made = {name: "".join(f"{n}\n" for n in range(1, last + 1)) for name, last in {"e.txt": 200, "f.txt": 300}.items()}
    fill(workspace, {"f.txt": made["f.txt"], "b.txt": "Edited since."})
    (workspace / "f.txt").chmod(0o644)
    before, indexes = tree(workspace), list(home.glob("*/snapshots/*/views/*/index-*"))
    rig = await start([run("rm b.txt"), "Removed."], id="packed", store=stored, approval_mode="yolo")
    assert (await rig.session.run("Go on")).files_changed == ["b.txt"]
    assert {name: content.decode() for name, (_, content) in tree(workspace).items()} == made
    assert list(home.glob("*/snapshots/*/views/*/index-*")) == indexes != []
    await rig.session.undo()
    await rig.session.undo()
    assert tree(workspace) == {"b.txt": before["b.txt"]}


@pytest.mark.parametrize("name", [name for name in FIXTURES if (RELEASED / name / "trusted").exists()])
@posix_only
def test_a_project_that_was_trusted_still_is(name, home):
    shutil.copytree(RELEASED / name / "trusted", home / "trusted")
    assert trust.is_trusted(Path(THEIR_WORKSPACE, ".luff", "settings.json"), b"{}")


@pytest.mark.parametrize("file", sorted(RELEASED.glob("settings-*.json")), ids=lambda file: file.stem)
def test_its_settings_are_read_whole(file, home, workspace):
    home.mkdir()
    shutil.copy(file, home / "settings.json")
    read = json.loads(msgspec.json.encode(files.load(workspace, pytest.fail)))
    assert within(json.loads(file.read_bytes()), read)


def test_the_latest_settings_have_every_key():
    written = set(re.findall(r'"(\w+)":', (RELEASED / f"settings-with-{LATEST[0]}.json").read_text()))
    sections = msgspec.json.schema_components([schema.Settings])[1].values()
    assert {key for section in sections for key in section["properties"]} - written == set()


async def test_a_store_of_the_first_format_is_migrated(luff, home):
    home.mkdir()
    with contextlib.closing(sqlite3.connect(home / "sessions.db")) as store:
        store.executescript(
            ";".join([*MIGRATIONS[0], f"PRAGMA application_id = {APPLICATION_ID}", "PRAGMA user_version = 1"])
        )
    luff.script(["ok"])
    assert (await luff("-p", "go")).out == "ok\n"
