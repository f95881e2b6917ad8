"""Real servers and workers on a real PostgreSQL."""

import asyncio
import collections
import contextlib
import itertools
import json
import re
import signal

import aiohttp
import psycopg
import pytest
from postgres import Postgres, query
from support import SPENT, declared, eventually, everything, is_alive, last, posix_only, recorded_pids

import luff as library
from luff.store import open_store
from luff.store.postgres import schema
from luff.testing import Gate, call

pytestmark = posix_only
YOLO = "--approval-mode", "yolo"


class Worker:
    @classmethod
    async def start(cls, luff, *arguments, **options):
        worker = cls()
        worker.process, worker.log = (await luff.start("worker", *arguments, **options)).process, []
        worker.reading = asyncio.create_task(worker._read())
        await eventually(lambda: worker.said("worker.started") or worker.reading.done())
        assert not worker.reading.done(), worker.log
        return worker

    def said(self, message):
        return [line for line in self.log if line["message"] == message]

    async def _read(self):
        async for line in self.process.stderr:
            self.log.append(json.loads(line) if line.startswith(b"{") else {"message": line.decode()})


@pytest.fixture
async def worker(luff):
    started = []

    async def worker(*arguments, **options):
        started.append(await Worker.start(luff, *arguments, **options))
        return started[-1]

    yield worker
    for each in started:
        with contextlib.suppress(ProcessLookupError):
            each.process.kill()
        await each.reading
        assert [line for line in each.log if "level" not in line or "exception" in line] == []


def runner_of(session, workers):
    """The worker that last took it."""
    taken = [
        (it["time"], each) for each in workers for it in each.said("session.taken") if session.endswith(it["session"])
    ]
    return max(taken, key=lambda pair: pair[0])[1] if taken else None


async def test_many_start_at_once_and_a_later_format_is_refused(postgres, monkeypatch):
    url = postgres.database()
    for extra in ([], ["ALTER TABLE sessions ADD COLUMN x int"]):
        monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, *extra])
        for store in await asyncio.gather(*(open_store(url) for _ in range(6))):
            store.close()
    monkeypatch.undo()
    with pytest.raises(library.StoreError, match="Upgrade Luff"):
        await open_store(url)


async def test_the_command_works_on_it_and_gives_its_url_to_nobody(luff, postgres):
    url = postgres.database()
    provider = luff.script([call("shell", command="env"), "ok"], store="$DATABASE_URL")
    assert (await luff("-p", "go", *YOLO, env={"DATABASE_URL": url})).out == "ok\n"
    assert "PATH=" in last(provider.requests[1]) and "the-password" not in last(provider.requests[1])
    done = await luff("sessions", env={"DATABASE_URL": f"{url}-gone"})
    assert done.code == 1 and "does not exist" in done.err and "the-password" not in done.err
    assert "DATABASE_URL, which is not set" in (await luff("sessions")).err


async def test_a_message_waits_for_a_worker_of_its_queue_which_has_the_key_and_the_workspace(
    luff, server, worker, postgres, serve, tmp_path
):
    settings = serve([call("write_file", path="made", content=""), "ok"]).settings
    settings["providers"]["loopback"]["apiKey"] = "$WORKERS_KEY"
    agents = {"far": {"queue": "far", "workspace": str(tmp_path / "far")}}
    luff.configure(settings | {"store": postgres.database(), "agents": agents})
    api, other = await asyncio.gather(server(None, *YOLO), worker(*YOLO))
    session = await api.begin(agent="far")
    assert (await api.ok("GET", f"{session}/messages"))[0]["waiting_for"] == "a worker of the queue 'far'"
    assert (await api.ok("GET", session))["status"] == "running"
    assert b'luff_queue_depth{queue="far"} 1.0' in await api.ok("GET", "/metrics")
    await worker("--queue", "far", *YOLO, env={"WORKERS_KEY": "key"})
    assert "is not a folder" in (await api.until(session, "turn.ended", outcome="failed"))["error"]
    (tmp_path / "far").mkdir()
    await api.ok("POST", f"{session}/resume")
    await api.until(session, "turn.ended", answer="ok")
    assert (tmp_path / "far" / "made").exists() and not other.said("session.taken")


async def test_a_question_gives_up_the_only_slot_and_its_answer_brings_a_worker(
    luff, server, worker, postgres, workspace
):
    luff.script([call("shell", command="touch made"), "The second.", "The first."], store=postgres.database())
    api, _ = await asyncio.gather(server(None), worker("--concurrency", "1"))
    question = await api.until(first := await api.begin(), "question.asked")
    assert (await api.ok("POST", "agent/run", {"request": "go"}))["answer"] == "The second."
    assert (await api.ok("GET", first))["status"] == "asking"
    assert f"Kept session {first.partition('/')[2]}" in (await luff("sessions", "prune", "--older-than", "0s")).err
    await api.ok("POST", f"{first}/questions/{question['id']}", {"answer": "allow"})
    await api.until(first, "turn.ended", answer="The first.")
    assert (workspace / "made").exists()


async def test_a_pause_gives_up_the_only_slot_and_a_resume_brings_a_worker(luff, server, worker, postgres, workspace):
    steps = [[gate := Gate(), call("write_file", path="made", content="")], "The second.", "The first."]
    luff.script(steps, store=postgres.database())
    api, _ = await asyncio.gather(server(None, *YOLO), worker(*YOLO, "--concurrency", "1"))
    first = await api.begin()
    await gate.reached()
    assert await api.ok("POST", f"{first}/pause") == {"paused": True}
    gate.open()
    assert (await api.ok("POST", "agent/run", {"request": "go"}))["answer"] == "The second."
    assert ((await api.ok("GET", first))["status"], (workspace / "made").exists()) == ("paused", False)
    await api.ok("POST", f"{first}/resume")
    await api.until(first, "turn.ended", answer="The first.")
    assert (workspace / "made").exists()


async def test_sigterm_hands_a_turn_over_at_a_step_boundary(luff, server, worker, postgres, workspace):
    steps = [call("shell", command="echo $$ > pid; until [ -f go ]; do sleep 0.01; done; echo whole"), "ok"]
    provider = luff.script(steps, store=postgres.database())
    api, first = await asyncio.gather(server(None, *YOLO), worker(*YOLO, "--port", "0"))
    session = await api.begin()
    await recorded_pids(workspace / "pid", 1)
    async with aiohttp.ClientSession(f"http://127.0.0.1:{first.said('probes.listening')[0]['port']}") as probes:
        assert (await probes.get("/readyz")).status == 200
        first.process.terminate()
        second = await worker(*YOLO, "--stall-timeout", "3600")
        assert [(await probes.get(path)).status for path in ("/healthz", "/readyz")] == [200, 503]
    (workspace / "go").touch()
    await api.until(session, "turn.ended", answer="ok")
    assert await first.process.wait() == 0 and "whole" in last(provider.requests[1])
    assert await eventually(lambda: second.said("turn.ended"))


async def test_health_and_metrics_are_shared_by_all(luff, server, worker, postgres, serve):
    spent, spare = serve([SPENT], name="spent"), serve([Gate(), "steered", "second"], name="spare")
    luff.configure(
        declared(
            spent, spare, store=postgres.database(), model={"name": "spent:m,spare:m"}, agents={"b": {"queue": "b"}}
        )
    )
    flags = "--on-failure", "switch"
    api, *workers = await asyncio.gather(server(None), worker(*flags), worker("-q", "b", *flags))
    session = await api.begin()
    await eventually(lambda: spare.requests)
    await api.ok("POST", f"{session}/messages", {"text": "now", "when": "now"})
    await api.until(session, "turn.ended", answer="steered")
    await api.until(await api.begin(agent="b"), "turn.ended", answer="second")
    assert len(spent.requests) == 1
    for each in workers:
        each.process.terminate()
        await each.process.wait()
    assert (await api.request("GET", "/metrics", token=None))[0] == 401
    metrics = (await api.ok("GET", "/metrics")).decode()
    assert 'luff_turns_total{outcome="completed"} 2.0' in metrics and 'luff_fallbacks_total{kind="quota"}' in metrics
    assert 'luff_steer_latency_seconds_count{when="now"} 1.0' in metrics


async def test_a_worker_that_was_replaced_kills_its_command_and_starts_none_of_its_successors(
    luff, server, worker, postgres, workspace
):
    steps = [call("shell", command=f"echo $$ >> {name}; exec sleep 600") for name in ("first", "second")]
    luff.script(steps, store=postgres.database())
    flags = *YOLO, "--stall-timeout", "2"
    api, frozen = await asyncio.gather(server(None, *YOLO), worker(*flags))
    await api.begin()
    (pid,) = await recorded_pids(workspace / "first", 1)
    frozen.process.send_signal(signal.SIGSTOP)
    await worker(*YOLO, "--stall-timeout", "3")
    (successors,) = await recorded_pids(workspace / "second", 1)
    assert is_alive(pid)
    frozen.process.send_signal(signal.SIGCONT)
    await eventually(lambda: frozen.said("session.lost"))
    assert not is_alive(pid) and (workspace / "second").read_text().split() == [str(successors)]


async def test_nothing_is_lost_or_doubled_through_every_kind_of_death(luff, server, worker, postgres, workspace):
    over, numbers, accepted = asyncio.Event(), itertools.count(), collections.defaultdict(list)

    def reply(request):
        return "done" if over.is_set() else call("shell", command=f"echo {next(numbers)} >> ran; sleep 0.4")

    async def steer(session):
        """As a client should: what got no receipt is sent again under its id."""
        for number in range(10_000):
            body = {"text": f"<{session} {number}>", "id": f"m{number}", "when": ["now", "next", "batch"][number % 3]}
            for api in itertools.islice(itertools.cycle(servers[:: (-1) ** number]), 1000):
                with contextlib.suppress(aiohttp.ClientError):
                    if (await api.request("POST", f"{session}/messages", body))[0] == 202:
                        accepted[session].append(body["text"])
                        break
                await asyncio.sleep(0.05)
            await asyncio.sleep(0.3)
            if over.is_set():
                return

    async def all_go_on():
        for session in sessions:
            await servers[0].until(session, "message.seen", id=f"m{len(accepted[session]) + 1}")

    with contextlib.closing(Postgres()) as database:
        provider = luff.script(itertools.repeat(reply), store=(url := database.database()), steering={"ack": False})
        started = await asyncio.gather(
            *(server(None, *YOLO) for _ in range(2)), *(worker(*YOLO, "--stall-timeout", "3") for _ in range(3))
        )
        servers, workers = started[:2], started[2:]
        sessions = [await servers[number % 2].begin(f"<task {number}>") for number in range(3)]
        async with asyncio.TaskGroup() as group:
            for session in sessions:
                group.create_task(steer(session))
            await all_go_on()
            runner_of(sessions[0], workers).process.kill()
            await all_go_on()
            (frozen := runner_of(sessions[0], workers)).process.send_signal(signal.SIGSTOP)
            await all_go_on()
            frozen.process.send_signal(signal.SIGCONT)
            await eventually(lambda: frozen.said("session.lost"))
            servers[1].process.kill()
            await all_go_on()
            await asyncio.to_thread(database.crash)
            refused = servers[0].request("POST", f"{sessions[0]}/messages", {"text": "<never>"})
            probes = (servers[0].request("GET", path) for path in ("/readyz", "/healthz"))
            assert [status for status, _ in await asyncio.gather(refused, *probes)] == [503, 503, 200]
            await asyncio.to_thread(database.start)
            await all_go_on()
            over.set()
        for number, session in enumerate(sessions):
            events = await servers[0].frames("GET", f"{session}/events?until_idle=true")
            assert {event["outcome"] for event in events if event["type"] == "turn.ended"} == {"completed"}
            final = [text for text in map(everything, provider.requests) if f"<task {number}>" in text][-1]
            assert re.findall(r"<sessions/.*?>|<never>", final) == accepted[session]
        ran = (workspace / "ran").read_text().split()
        assert len(ran) == len(set(ran)) > 0 and provider.rejections == []
        await eventually(lambda: not query(url, "SELECT FROM luff.procrastinate_jobs"))


async def test_a_worker_outlasts_a_frozen_database_and_a_crash_in_mid_fetch(luff, server, worker, postgres, workspace):
    with contextlib.closing(Postgres()) as database:
        luff.script([call("shell", command="echo $$ > pid; exec sleep 600"), "ok"], store=(url := database.database()))
        api, only = await asyncio.gather(server(None, *YOLO), worker(*YOLO, "--stall-timeout", "4"))
        await api.begin()
        (pid,) = await recorded_pids(workspace / "pid", 1)
        with contextlib.closing(psycopg.connect(url)) as blocker:
            blocker.execute("LOCK luff.procrastinate_workers, luff.procrastinate_jobs")
            waited = "SELECT FROM pg_stat_activity WHERE now() - query_start > '4 s' AND query LIKE '%fetch_job%'"
            await eventually(lambda: query(url, waited))
            blocker.rollback()
            blocker.execute("LOCK luff.procrastinate_jobs")
            await eventually(lambda: query(url, waited.replace("4 s", "0.3 s")))
            await asyncio.to_thread(database.crash)
        await asyncio.to_thread(database.start)
        await api.until(await api.begin(), "turn.ended", answer="ok")
        assert is_alive(pid) and not only.said("job.stalled")


async def test_a_servers_session_goes_on_when_the_command_that_took_it_up_is_killed(luff, server, worker, postgres):
    luff.script([gate := Gate(), "ok"], store=postgres.database())
    api, _ = await asyncio.gather(server(None), worker())
    await api.ok("POST", "sessions", {"id": "s"})
    command = await luff.start("-p", "-r", "s", "go")
    await gate.reached()
    command.process.kill()
    await api.until("sessions/s", "turn.ended", answer="ok")
