import json
import re
import subprocess
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Http
from support import MARKER, PNG, ROOT, eventually, everything, is_alive, last, leave_open, posix_only, recorded_pids

from luff.testing import Gate, call
from luff.tools.mcp import names

pytestmark = pytest.mark.slow

SCRIPT = str(ROOT / "tests" / "mcp_server.py")
STDIO = {"command": sys.executable, "args": [SCRIPT]}
WAIT = call("wait_for_mcp")


def offered(request):
    return [tool["function"]["name"] for tool in request["tools"]]


@pytest.fixture(params=["stdio", "http"])
async def entry(request, workspace):
    if request.param == "stdio":
        yield STDIO | {"env": {"GIVEN": "${NOTES_TOKEN}"}}
        return
    with subprocess.Popen([sys.executable, SCRIPT, "port"], cwd=workspace) as process:
        try:
            (port,) = await recorded_pids(workspace / "port", 1)
            yield {"url": f"http://127.0.0.1:{port}/mcp", "headers": {"Authorization": "Bearer ${NOTES_TOKEN}"}}
        finally:
            process.kill()


async def test_its_tools_are_asked_about_held_moved_aside_and_cancelled_as_ours_are(
    start, entry, workspace, monkeypatch
):
    monkeypatch.setenv("NOTES_TOKEN", "for-the-server")
    (workspace / "picture.png").write_bytes(PNG)
    steps = [
        WAIT,
        [call("mcp__notes__about"), call("mcp__notes__odd_name_picture"), call("mcp__notes__save", name="stale")],
        [call("mcp__notes__save"), call("mcp__notes__slow")],
        Gate(),
    ]
    settings = {"mcpServers": {"notes": entry}, "permissions": {"allow": ["mcp__notes__slow"]}}
    rig = await start(steps, settings=settings, on_question=leave_open)
    await rig.session.send("go")
    await rig.until("question.asked", name="mcp__notes__save")
    assert "for-the-server" in (await rig.until("tool.finished", name="mcp__notes__about")).result
    assert (await rig.until("tool.finished", name="mcp__notes__odd_name_picture")).images[0].data == PNG
    await rig.session.send("not that one")
    await rig.until("tool.held", name="mcp__notes__save")
    await rig.session.answer((await rig.until("question.asked", arguments={})).id, "allow")
    assert "name" in (await rig.until("tool.finished", name="mcp__notes__save", is_error=True)).result
    await eventually((workspace / "started").exists)
    await rig.session.send("and now?", when="now")
    await rig.until("tool.backgrounded", name="mcp__notes__slow")
    await eventually(lambda: len(rig.requests) == 4)
    assert MARKER in last(rig.requests[3]) and not (workspace / "stale").exists()
    await rig.session.cancel()
    await eventually((workspace / "cancelled").exists)


@posix_only
async def test_a_slow_server_holds_up_nothing_and_joins_at_the_next_turn(start, workspace):
    late = {"command": "sh", "args": ["-c", f"until [ -f up ]; do sleep 0.02; done; exec {sys.executable} {SCRIPT}"]}
    steps = [[gate := Gate(), call("look", name="a")], "one", call("mcp__late__grow"), "two", "three"]
    rig = await start(steps, settings={"mcpServers": {"late": late}}, approval_mode="yolo")
    await rig.session.send("first")
    await gate.reached()
    (workspace / "up").touch()
    (server,) = rig.agent._manager.builder.servers._servers.values()
    await server.settled.wait()
    gate.open()
    assert await rig.journal("context.rebased") == []
    await rig.session.run("second")
    await eventually(lambda: "grown" in [tool.name for tool in server.tools])
    await rig.session.run("third")
    joined = [[name for name in ("mcp__late__save", "mcp__late__grown") if name in offered(it)] for it in rig.requests]
    assert list(map(len, joined)) == [0, 0, 1, 1, 2] and len(await rig.journal("context.rebased")) == 2


async def test_a_crash_fails_the_call_and_the_next_starts_the_server_again(start, caplog):
    steps = [WAIT, call("mcp__notes__crash"), call("mcp__notes__save", name="f"), "done"]
    rig = await start(steps, settings={"mcpServers": {"notes": STDIO}}, approval_mode="yolo")
    await rig.session.run("go")
    assert "went down" in last(rig.requests[2]) and "the last words" in last(rig.requests[2])
    assert last(rig.requests[3]) == "saved f" and "notes is down" in caplog.text


@posix_only
async def test_broken_and_noisy_servers_are_named_and_the_others_work(luff):
    noise = f"yes not-json | head -n 2000; yes noise | head -c 50000000 >&2; exec {sys.executable} {SCRIPT}"
    servers = {
        "noisy": {"command": "sh", "args": ["-c", noise], "alwaysAllow": []},
        "absent": {"command": "no-such-program"},
        "keyless": {"url": "http://127.0.0.1:1/${NO_SUCH_KEY}"},
        "empty": {},
        "off": STDIO | {"disabled": True},
    }
    provider = luff.script([WAIT, call("mcp__noisy__about"), "ok"], mcpServers=servers)
    done = await luff("-p", "go", "--deny", "mcp__noisy__crash", env={"OPENAI_API_KEY": "the-key"})
    assert done.out == "ok\n" and "noise" not in done.err and done.err.count("is down") == 3
    assert "no-such-program" in done.err and "$NO_SUCH_KEY" in done.err and '"command" or a "url"' in done.err
    assert "LUFF_AGENT" in last(provider.requests[2]) and "the-key" not in last(provider.requests[2])
    assert "mcp__noisy__crash" not in offered(provider.requests[2])


@posix_only
async def test_added_tools_are_there_from_the_first_request_and_the_server_dies_with_luff(luff, workspace, home):
    provider = luff.script([call("mcp__notes__about"), call("mcp__notes__slow")])
    (home / "settings.json").write_text(before := "// mine\n" + (home / "settings.json").read_text())
    assert "ready, with 6 tools" in (await luff("mcp", "add", "notes", "--", sys.executable, SCRIPT)).err
    run = await luff.start("-p", "go", "--allow", "mcp__notes")
    await eventually((workspace / "started").exists)
    assert "wait_for_mcp" not in offered(provider.requests[0])
    run.process.kill()
    pid = int(re.search(r"pid (\d+)", everything(provider.requests[1]))[1])
    await eventually(lambda: not is_alive(pid))
    assert (await luff("mcp", "remove", "notes")).code == 0 and (await luff("mcp", "remove", "notes")).code == 2
    assert re.sub(r'\n *"mcpServers": \{\},', "", (home / "settings.json").read_text()) == before


async def test_a_projects_servers_start_only_once_they_are_trusted(luff, workspace):
    marks = {"command": sys.executable, "args": ["-c", "open('ran', 'w')"]}
    (workspace / ".mcp.json").write_text(json.dumps({"mcpServers": {"a b.c": marks}, "inputs": []}))
    assert "--trust" in (await luff("mcp", "list")).err and not (workspace / "ran").exists()
    assert (await luff("mcp", "list", "--trust", env={"LUFF_AGENT": "1"})).code == 2
    assert (await luff("mcp", "add", "--project", "x", "--", "x")).code == 2
    assert (await luff("mcp", "list", "--trust", "-o", "json")).json[0]["state"] == "failed"
    assert (workspace / "ran").exists()
    await luff("mcp", "remove", "a b.c")
    await luff("mcp", "add", "--project", "far", "https://example.invalid/${UNSET}", "-H", "X-Key: k")
    far = {"type": "http", "url": "https://example.invalid/${UNSET}", "headers": {"X-Key": "k"}}
    assert json.loads((workspace / ".mcp.json").read_text()) == {"mcpServers": {"far": far}, "inputs": []}
    assert "Ignored" not in (await luff("mcp")).err


async def test_agents_and_hooks_choose_tools_by_server(server):
    agents = {"some": {"tools": ["mcp__notes__sa*"]}, "open": {"published": True, "token": "t"}}
    steps = [WAIT, call("mcp__notes__save", name="f"), "ok", "ok"]
    hooks = {"beforeTool": [{"command": "exit 1", "tools": ["mcp__notes"]}]}
    api = await server(steps, settings={"mcpServers": {"notes": STDIO}, "agents": agents, "hooks": hooks})
    await api.ok("POST", "agent/run", {"request": "go", "agent_id": "some"})
    await api.request("POST", "published/open/chat/sync", {"request": "go"}, token="t")
    requests = api.provider.requests
    assert offered(requests[1]) == ["run_held", "job", "mcp__notes__save"] and "A hook stopped" in last(requests[2])
    assert not [name for name in offered(requests[3]) if "mcp" in name]


async def test_the_terminal_asks_for_trust_and_shows_the_servers(terminal, workspace):
    (workspace / ".mcp.json").write_text(json.dumps({"mcpServers": {"broken": {}}}))
    screen = await terminal([], ready="Trust this project's MCP servers?")
    await screen.press("Down", "Down", "Enter")
    await screen.until("broken is down")
    await screen.send("/mcp")
    await screen.until("failed: it needs either")


def test_every_name_is_one_that_providers_take():
    made = {names.of_tool(server, tool) for server in ("a__b", "名", "s" * 80) for tool in ("x.y", "t" * 90, "t" * 91)}
    assert len(made) == 9 and all(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) for name in made)
    assert not names.covers("mcp__git", "mcp__github__push") and not names.covers("mcp__a", names.of_tool("a__b", "x"))


OLD_SERVER = """
import json, sys
schema = {"type": "object", "anyOf": [{"properties": {"a": {"type": "string"}}}]}
about = {"name": "old", "version": "1"}
results = {
    "initialize": {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "serverInfo": about},
    "tools/list": {"tools": [{"name": "twice", "inputSchema": schema}] * 2},
    "tools/call": {"content": [{"type": "text", "text": "called"}]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": results[request["method"]]}), flush=True)
"""


async def test_a_server_of_2024_that_dies_of_unknown_requests(start):
    old = {"command": sys.executable, "args": ["-c", OLD_SERVER], "env": {"PORT": 80}}
    rig = await start(
        [WAIT, call("mcp__old__twice"), last], settings={"mcpServers": {"old": old}}, approval_mode="yolo"
    )
    assert (await rig.session.run("go")).answer == "called"
    assert rig.requests[1]["tools"][-1]["function"]["parameters"] == {
        "type": "object",
        "properties": {"a": {"type": "string"}},
    }


@pytest.mark.parametrize("status", [400, 404])
async def test_an_http_server_that_has_forgotten_the_session_gets_a_new_one(start, status):
    known, calls = {}, []
    exec(OLD_SERVER.partition("for request")[0], known)

    async def respond(http):
        request, session = await http.json(), f"s{len(calls)}"
        if request["method"] != "initialize" and http.headers.get("Mcp-Session-Id") != session:
            error = {"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": "No valid session ID"}}
            return web.json_response(error, status=status)
        if "id" not in request:
            return web.Response(status=202)
        calls.extend([request] * (request["method"] == "tools/call"))
        reply = {"jsonrpc": "2.0", "id": request["id"], "result": known["results"][request["method"]]}
        return web.json_response(reply, headers={"Mcp-Session-Id": session})

    (app := web.Application()).router.add_post("/", respond)
    async with Http(app) as server:
        settings = {"mcpServers": {"old": {"url": str(server.make_url("/"))}}}
        rig = await start([WAIT, *[call("mcp__old__twice")] * 2, last], settings=settings, approval_mode="yolo")
        assert (await rig.session.run("go")).answer == "called" and len(calls) == 2
