"""The session routes, against real server processes."""

import asyncio
import base64
import contextlib
import io
import json
import os
import signal
import stat

import aiohttp
import psutil
import pytest
import uvicorn
from fastapi import FastAPI
from serving import TOKEN
from support import PNG, SPENT, eventually, everything, is_alive, last, posix_only

import luff
from luff.server import create_app, replies
from luff.testing import Gate, ScriptedModel, call

WRITE = call("write_file", path="f", content="x")


async def test_a_message_is_sent_again_edited_and_withdrawn(server):
    api = await server([[gate := Gate(), "one"], "two"])
    session = await api.begin()
    await gate.reached()
    body = {"text": "first", "when": "later", "id": "a", "images": [base64.b64encode(PNG).decode()]}
    assert [(await api.request("POST", f"{session}/messages", body))[0] for _ in range(2)] == [202, 202]
    await api.ok("POST", f"{session}/messages", {"text": "second", "when": "later", "id": "b"})
    assert (await api.request("POST", f"{session}/messages", {"text": "x", "expect_turn": "old"}))[0] == 409
    await api.ok("PATCH", f"{session}/messages/a", {"text": "changed"})
    assert (await api.ok("DELETE", f"{session}/messages/b"))["status"] == "withdrawn"
    assert [each["text"] for each in await api.ok("GET", f"{session}/messages")] == ["changed"]
    gate.open()
    await api.until(session, "turn.ended", answer="two")
    assert (await api.ok("GET", f"{session}/messages/a"))["status"] == "seen"
    assert (await api.request("DELETE", f"{session}/messages/a"))[0] == 409
    assert [part["type"] for part in last(api.provider.requests[1])] == ["image_url", "text"]


async def test_a_reader_that_leaves_or_stalls_misses_nothing_and_holds_nothing_up(server):
    steps = [[f"Step {n}. " + "x" * 50_000, call("list_directory", path="." + "/." * n)] for n in range(30)]
    api = await server([[gate := Gate(), *steps[0]], *steps[1:], "done"])
    session = await api.begin()
    async with api.stream("GET", f"{session}/events") as events:
        early = [await anext(events) for _ in range(5)]
    async with api.open("GET", f"{session}/events"):  # never read
        gate.open()
        await eventually(lambda: len(api.provider.requests) == 31)
    late = await api.frames(
        "GET", f"{session}/events?until_idle=true", headers={"Last-Event-ID": "5"}, read_bufsize=1 << 20
    )
    assert [(each["_id"], each["seq"]) for each in early + late] == [(n, n) for n in range(1, len(late) + 6)]
    assert late[-1]["answer"] == "done"
    assert (await api.request("GET", f"{session}/events", headers={"Last-Event-ID": "99999"}))[0] == 409


async def test_any_server_on_the_store_takes_any_request(server, workspace):
    owner = await server([["Half", Gate()], WRITE, ["Then", gate := Gate()]])
    other = await server(None)
    session = await owner.begin()
    await other.until(session, "text.delta")
    await other.ok("POST", f"{session}/messages", {"text": "a steer", "when": "now"})
    question = await other.until(session, "question.asked")
    assert (await other.ok("GET", session))["status"] == "asking"
    await other.ok("POST", f"{session}/questions/{question['id']}", {"answer": "allow"})
    await gate.reached()
    await other.until(session, "text.delta", text="Then")
    assert await other.ok("POST", f"{session}/cancel") == {"cancelled": True}
    ended = await other.until(session, "turn.ended")
    assert (ended["outcome"], ended["answer"], (workspace / "f").exists()) == ("cancelled", "", True)
    assert (await other.request("DELETE", session))[0] == 204
    assert ((await owner.request("GET", session))[0], await owner.ok("GET", "sessions")) == (404, [])


@posix_only
async def test_a_dead_workers_turn_is_resumed_with_its_steer_and_no_call_runs_twice(server, workspace):
    command = call("shell", command="echo $PPID >> ran; sleep 600")
    api = await server([command, "Recovered."], "--workers", "2", "--allow", "shell")
    session = await api.begin()
    worker = int(await eventually(lambda: (workspace / "ran").exists() and (workspace / "ran").read_text()))
    await api.ok("POST", f"{session}/messages", {"text": "before the crash", "when": "batch"})
    assert psutil.Process(worker).ppid() == api.process.pid
    os.kill(worker, signal.SIGKILL)
    await eventually(lambda: not psutil.pid_exists(worker) or psutil.Process(worker).status() == "zombie")
    assert (await api.until(session, "turn.ended"))["answer"] == "Recovered."
    sent = everything(api.provider.requests[-1])
    assert ("Outcome unknown" in sent, sent.count("before the crash"), (workspace / "ran").read_text()) == (
        True,
        1,
        f"{worker}\n",
    )


@posix_only
async def test_sigterm_lets_the_call_in_hand_finish_and_hands_the_turn_over(server, workspace):
    command = call("shell", command="until [ -e go ]; do sleep 0.05; done; echo finished")
    first = await server([[command, call("shell", command="echo $PPID > next")], "Carried on."], "--allow", "shell")
    second = await server(None, "--allow", "shell")
    session = await first.begin()
    async with first.stream("GET", f"{session}/events") as events:
        while (await anext(events))["type"] != "tool.started":
            pass
        first.process.terminate()
        with pytest.raises((StopAsyncIteration, aiohttp.ClientPayloadError)):
            await anext(events)
    assert (await second.until(session, "tool.started"))["name"] == "shell"
    (workspace / "go").touch()
    done = await first.running.done()
    assert (done.code, done.err, (await second.until(session, "turn.ended"))["outcome"]) == (0, "", "completed")
    assert "finished\n[Exit code 0]" in everything(first.provider.requests[-1])


async def test_a_terminals_dead_session_is_shown_and_not_resumed_unasked(server, luff):
    api = await server([gate := Gate(), "Resumed."])
    running = await luff.start("-p", "the task", "--session-id", "theirs", "--approval-mode", "yolo")
    await gate.reached()
    assert (await api.request("DELETE", "sessions/theirs"))[0] == 409
    running.process.kill()
    await running.done()
    await luff("steer", "--session", (await api.ok("POST", "sessions"))["id"], "for the server's own")
    await eventually(lambda: len(api.provider.requests) == 2)  # So the server has looked for work since the crash.
    assert (await api.ok("GET", "sessions/theirs"))["status"] == "interrupted"
    assert (await api.ok("POST", "sessions/theirs/resume"))["approval_mode"] == "default"


async def test_the_status_has_the_model_really_in_use_and_why(server):
    api = await server([SPENT, "small", "other"], "-m", "loopback:big,loopback:small", "--on-failure", "switch")
    session = await api.begin()
    await api.until(session, "turn.ended")
    status = await api.ok("GET", session)
    assert (status["model"], status["model_reason"][:5], status["usage"]["input_tokens"] > 0) == (
        "loopback:small",
        "quota",
        True,
    )
    assert [row["state"] for row in await api.ok("GET", "models")] == ["terminal", "healthy"]
    await api.ok("POST", "models/reset")
    assert [row["state"] for row in await api.ok("GET", "models")] == ["healthy"] * 2
    await api.ok("PATCH", session, {"model": "loopback:other"})
    await api.ok("POST", f"{session}/messages", {"text": "more"})
    await api.until(session, "reply.finished", model="loopback:other")


@posix_only
async def test_files_go_in_and_out_of_the_workspace_only(server, workspace, tmp_path):
    api = await server([], "--deny", "read_file(.env)")
    (workspace / ".env").touch()
    files = f"sessions/{(await api.ok('POST', 'sessions'))['id']}/files"
    await api.ok("PUT", f"{files}/a/页.html", data=b"<script>\xff")
    async with api.open("GET", f"{files}/a/页.html") as response:
        assert (await response.read(), response.content_type) == (b"<script>\xff", "application/octet-stream")
    assert await api.ok("GET", f"{files}?path=a") == [{"path": "a/页.html", "is_folder": False, "size": 9}]
    (workspace / "out").symlink_to(tmp_path)
    refused = [
        ("GET", "out/home/settings.json"),
        ("GET", "..%2Fhome%2Fsettings.json"),
        ("PUT", "out/x"),
        ("GET", ".env"),
        ("PUT", ".git/hooks/x"),
    ]
    assert [(await api.request(method, f"{files}/{path}"))[0] for method, path in refused] == [403] * 5
    assert [(await api.request(method, f"{files}/{path}"))[0] for method, path in [("GET", "no"), ("PUT", "a")]] == [
        404,
        409,
    ]


async def test_a_token_is_always_needed_and_the_link_works_once(server, home):
    api = await server([], env={"LUFF_TOKEN": ""})
    token = (home / "server" / "token").read_text().strip()
    assert os.name == "nt" or stat.S_IMODE((home / "server" / "token").stat().st_mode) == 0o600
    for route, methods in (await api.ok("GET", "/openapi.json"))["paths"].items():
        for method in methods if route not in ("/healthz", "/readyz", "/api/v1/sign-in") else ():
            assert [(await api.request(method, route, token=wrong))[0] for wrong in (None, "", "wrong")] == [401] * 3, (
                route
            )
    signings = [await api.request("POST", "sign-in", {"code": api.code}, token=None) for _ in range(2)]
    assert (signings[0], signings[1][0]) == ((200, {"token": token}), 403)


async def test_host_and_origin_are_checked(server):
    api = await server(
        [], settings={"server": {"allowedHosts": ["luff.example"], "allowedOrigins": ["https://front.example"]}}
    )
    expected = [
        ({"Host": "other.example"}, 403),
        ({"Host": "luff.example:8443"}, 200),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": api.url}, 200),
        ({"Origin": "https://luff.example"}, 200),
    ]
    assert [
        (headers, (await api.request("GET", "sessions", headers=headers))[0]) for headers, _ in expected
    ] == expected
    preflight = {
        "Origin": "https://front.example",
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    async with api.open("OPTIONS", "sessions", token=None, headers=preflight) as response:
        assert response.headers["Access-Control-Allow-Origin"] == "https://front.example"
    async with api.open("GET", "/", token=None) as response:
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]


async def test_a_refusal_has_its_status_and_names_the_cause(server):
    api = await server([Gate()], "--approval-mode", "auto_edit")
    messages = f"{await api.begin(approval_mode='default')}/messages"

    async def endless():
        for _ in range(11):
            yield b" " * (1 << 20)

    as_json = {"headers": {"Content-Type": "application/json"}}
    for path, body, options, status, cause in [
        ("sessions", {"approval_mode": "yolo"}, {}, 403, "auto_edit"),
        ("sessions", {"model": "nobody:m"}, {}, 422, "no provider"),
        ("sessions", {"model": "anthropic:m"}, {}, 503, "ANTHROPIC_API_KEY"),
        ("sessions", {"agent": "nobody"}, {}, 404, "no agent"),
        (messages, {"text": "x", "when": "soon"}, {}, 422, "when"),
        (messages, {"text": " "}, {}, 422, "empty"),
        (messages, {"txt": "x"}, {}, 422, "txt"),
        (messages, None, {"data": b"{", **as_json}, 422, "JSON"),
        (
            messages,
            None,
            {"data": io.BytesIO(json.dumps({"text": "x" * (1 << 20) + "x"}).encode()), **as_json},
            413,
            "1 MiB",
        ),
        (messages, None, {"data": endless(), **as_json}, 413, "10 MiB"),
    ]:
        found, problem = await api.request("POST", path, body, **options)
        assert (found, cause in problem["detail"]) == (status, True), problem


async def test_the_mode_of_an_app_narrows_the_servers(server, workspace):
    (workspace / "mine.py").write_text("import luff\nagent = luff.Agent(approval_mode='default')\n")
    api = await server([], "--app", "mine:agent", "--approval-mode", "yolo")
    assert (await api.ok("POST", "sessions", {}))["approval_mode"] == "default"


async def test_app_gives_every_worker_the_users_tools_and_commands_get_no_token(server, workspace):
    (workspace / "mine.py").write_text(
        "import luff\n\ndef double(n: int):\n    return 2 * n\n\nagent = luff.Agent(tools=[double])\n"
    )
    steps = [[call("double", n=21), call("shell", command="echo token=$LUFF_TOKEN.")], "done"]
    api = await server(steps, "--app", "mine:agent", "--workers", "2", "--allow", "shell")
    await api.until(await api.begin(), "turn.ended")
    assert "42\ntoken=." in everything(api.provider.requests[-1])
    workers = [child.pid for child in psutil.Process(api.process.pid).children()]
    api.process.kill()
    await eventually(lambda: not any(map(is_alive, workers)))


@pytest.mark.parametrize(
    ("arguments", "settings", "problem"),
    [
        (["--app", "gone:agent"], {}, "No module named 'gone'"),
        ([], {"agents": {"desk": {"tools": ["read_fil"]}}}, "Did you mean 'read_file'"),
        ([], {"agents": {"desk": {"published": True, "token": "$UNSET_TOKEN"}}}, "UNSET_TOKEN"),
    ],
)
async def test_a_mistake_stops_the_start(luff, arguments, settings, problem):
    luff.script([], **settings)
    done = await luff("serve", "--port", "0", *arguments)
    assert (done.code, problem in done.err) == (2, True)


async def test_it_can_be_mounted_and_an_idle_stream_has_a_heartbeat(workspace, monkeypatch):
    monkeypatch.setattr(replies, "HEARTBEAT_SECONDS", 0.05)
    mounted = create_app(luff.Agent(ScriptedModel(["Mounted."]), workspace=workspace), token=TOKEN)
    outer = FastAPI(lifespan=mounted.router.lifespan_context)
    outer.mount("/luff", mounted)
    listener = uvicorn.Server(uvicorn.Config(outer, port=0, log_level="error", ws="none"))
    serving = asyncio.create_task(listener.serve())
    await eventually(lambda: listener.started)
    base = f"http://127.0.0.1:{listener.servers[0].sockets[0].getsockname()[1]}/luff/"
    async with aiohttp.ClientSession(base, headers={"Authorization": f"Bearer {TOKEN}"}) as client:
        outcome = await (await client.post("api/v1/agent/run", json={"request": "task"})).json()
        async with client.get(f"api/v1/sessions/{outcome['session_id']}/events") as response:
            await response.content.readuntil(b": heartbeat")
        assert (outcome["answer"], "page/main.js" in await (await client.get("")).text()) == ("Mounted.", True)
    listener.should_exit = True
    await serving


@pytest.mark.parametrize("refused", [{"model": "nobody:m"}, {"budget": {"cost": 1}}])
async def test_a_change_that_is_refused_in_part_changes_nothing(server, refused):
    api = await server([], "--approval-mode", "yolo")
    before = await api.ok("POST", "sessions", {})
    change = {"approval_mode": "plan", "budget": {"steps": 3}, "model": "loopback:other"} | refused
    assert (await api.request("PATCH", f"sessions/{before['id']}", change))[0] == 422
    assert await api.ok("GET", f"sessions/{before['id']}") == before


async def test_a_command_takes_any_type_of_json_and_one_with_no_fields_ignores_its_body(server):
    api = await server([])
    session = f"sessions/{(await api.ok('POST', 'sessions', {}))['id']}"
    patch = {"data": b'{"approval_mode": "plan"}', "headers": {"Content-Type": "application/merge-patch+json"}}
    assert (await api.request("PATCH", session, None, **patch))[1]["approval_mode"] == "plan"
    assert (await api.request("PATCH", session, None, data=b"{}", headers={"Content-Type": "text/plain"}))[0] == 422
    assert (await api.request("POST", f"{session}/resume", {"stray": 1}))[0] == 200


async def test_headers_without_end_are_refused(server):
    api = await server([])
    reader, writer = await asyncio.open_connection("127.0.0.1", int(api.url.rpartition(":")[2]))
    with contextlib.closing(writer):
        writer.write(b"GET /healthz HTTP/1.1\r\nX: " + b"x" * 17_000)
        assert b" 400 " in await reader.readline()
