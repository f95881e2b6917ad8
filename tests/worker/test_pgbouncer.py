"""The store, a server and workers, behind a real PgBouncer."""

import asyncio
import contextlib

import pytest
from postgres import PgBouncer, pgbouncer_program, query
from support import eventually, missing, posix_only
from test_cluster import YOLO, runner_of, worker  # noqa: F401 - a fixture

import luff as library
from luff.core import events as ev
from luff.store import open_store
from luff.store.postgres import listener
from luff.testing import Gate, ScriptedModel

pytestmark = posix_only
SETTINGS = """SELECT current_setting('search_path'), current_setting('transaction_isolation'),
    current_setting('idle_in_transaction_session_timeout')"""


@pytest.fixture
def pgbouncer(postgres):
    if not pgbouncer_program():
        missing("PgBouncer is not installed")
    with contextlib.ExitStack() as stack:
        yield lambda **settings: stack.enter_context(contextlib.closing(PgBouncer(postgres, **settings)))


async def settings_at(url):
    with contextlib.closing(await open_store(url)) as store:
        return await store.database.run(lambda db: db.execute(SETTINGS).fetchone())


async def test_a_pooled_connection_gets_the_settings_whatever_the_databases_own_are(postgres, pgbouncer, monkeypatch):
    url = postgres.database()
    query(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET default_transaction_isolation = serializable")
    monkeypatch.setenv("PGOPTIONS", "-c search_path=other")
    assert await settings_at(pgbouncer().before(url)) == ("luff", "read committed", "5s")


async def test_the_options_of_a_direct_url_come_before_luffs(postgres):
    url = f"{postgres.database()}?options=-c%20idle_in_transaction_session_timeout%3D9s"
    assert await settings_at(url) == ("luff", "read committed", "9s")


@pytest.mark.parametrize("mode", ["transaction", "statement"])
async def test_a_mode_that_shares_connections_is_refused_before_anything_is_changed(postgres, pgbouncer, mode):
    url = pgbouncer(pool_mode=mode).before(postgres.database())
    with pytest.raises(library.StoreError, match="pool_mode = session"):
        await open_store(url)
    assert query(url, "SELECT FROM pg_namespace WHERE nspname = 'luff'") == []
    assert query(url, "SHOW search_path") != [("luff",)]


async def test_a_write_wakes_another_process_and_a_claim_lasts_as_long_as_its_holder(
    postgres, pgbouncer, workspace, monkeypatch
):
    monkeypatch.setattr(listener, "RECHECK_SECONDS", 1e6)  # Only a notification can then bring the news.
    url = pgbouncer().before(postgres.database())
    async with library.Agent(ScriptedModel([]), workspace=workspace, store=url) as agent:
        id, ours = (await agent.session()).id, agent.store
        with contextlib.closing(await open_store(url)) as theirs:
            assert await theirs.claim(id) and await ours.claim(id) is None
            seq = (await ours.summary(id)).seq
            heard = []
            monkeypatch.setattr(ours.listener, "_on_write", lambda *news: heard.append(news))
            await theirs.record(id, lambda summary, receipt: [ev.Notice("news")])
            await eventually(lambda: (id, seq + 1) in heard)
        while await ours.presence(id):
            await asyncio.sleep(0.01)
        assert await ours.claim(id)


async def test_a_queued_turn_outlasts_its_worker_and_the_next_a_restart_of_the_pooler(
    luff,
    server,
    worker,  # noqa: F811
    postgres,
    pgbouncer,
):
    pooler, gate = pgbouncer(default_pool_size=9 + 2 * 13), Gate()
    luff.script([gate, "Taken over.", "Again."], store=pooler.before(postgres.database()))
    api = await server(None, *YOLO)
    session = await api.begin()
    assert b'luff_queue_depth{queue="default"} 1.0' in await api.ok("GET", "/metrics")
    workers = await asyncio.gather(*(worker("--stall-timeout", "2", *YOLO) for _ in range(2)))
    await gate.reached()
    await eventually(lambda: runner_of(session, workers))
    runner_of(session, workers).process.kill()
    await api.until(session, "turn.ended", answer="Taken over.")
    pooler.crash()
    pooler.start()
    message = {"text": "more", "id": "more"}
    while (status := (await api.request("POST", f"{session}/messages", message))[0]) == 503:
        pass  # The server has yet to connect again.
    assert status < 300
    await api.until(session, "turn.ended", answer="Again.")
