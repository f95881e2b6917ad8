"""Servers that restart, list what is malformed or want a login."""

import contextlib
import json
import re
import stat
import subprocess
import sys

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Http
from support import ROOT, eventually, last, need, posix_only

from luff.testing import call

pytestmark = pytest.mark.slow

WAIT, WORK = call("wait_for_mcp"), call("mcp__far__work")


class Far:
    """A server of 2025 on streamable HTTP, which is its own authorization server."""

    def __init__(self):
        self.tools = [{"name": "work", "inputSchema": {"type": "object"}}]
        self.session, self.calls, self.after_call = "first", 0, None
        self.needs_login, self.token, self.grants, self.revoked, self.bearers = False, None, [], [], []
        self.app = web.Application()
        self.app.router.add_post("/mcp", self._serve)
        self.app.router.add_post("/other", self._serve)
        self.app.router.add_route("*", "/{path:.+}", self._authorize)

    @property
    def settings(self):
        return {"mcpServers": {"far": {"url": f"{self.origin}/mcp"}}}

    async def _serve(self, http):
        self.bearers.append(bearer := http.headers.get("Authorization"))
        if self.needs_login and (not self.token or bearer != f"Bearer {self.token}"):
            return web.Response(status=401, headers={"WWW-Authenticate": "Bearer"})
        request = await http.json()
        if request["method"] != "initialize" and http.headers.get("Mcp-Session-Id") != self.session:
            # With no id, as `@modelcontextprotocol/server-everything` answers.
            error = {"code": -32000, "message": "Bad Request: No valid session ID provided"}
            return web.json_response({"jsonrpc": "2.0", "error": error}, status=400)
        if "id" not in request:
            return web.Response(status=202)
        if request["method"] == "tools/call":
            self.calls += 1
            if self.after_call:
                return self.after_call(http)
        about = {"name": "far", "version": "1"}
        result = {
            "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about},
            "tools/list": {"tools": self.tools},
            "tools/call": {"content": [{"type": "text", "text": f"worked for {bearer}"}]},
        }.get(request["method"], {})
        reply = {"jsonrpc": "2.0", "id": request["id"], "result": result}
        return web.json_response(reply, headers={"Mcp-Session-Id": self.session})

    async def _authorize(self, http):
        match http.match_info["path"]:
            case ".well-known/oauth-protected-resource/mcp":
                return web.json_response({"resource": f"{self.origin}/mcp", "authorization_servers": [self.origin]})
            case ".well-known/oauth-authorization-server":
                kinds = ("authorization", "token", "registration", "revocation")
                endpoints = {f"{kind}_endpoint": f"{self.origin}/{kind}" for kind in kinds}
                supported = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
                return web.json_response({"issuer": self.origin, **endpoints, **supported})
            case "registration":
                return web.json_response(await http.json() | {"client_id": "luff"}, status=201)
            case "authorization":
                raise web.HTTPFound(f"{http.query['redirect_uri']}?code=c&state={http.query['state']}")
            case "token":
                self.grants.append((await http.post())["grant_type"])
                self.token = f"private-access-{len(self.grants)}"
                tokens = {"access_token": self.token, "refresh_token": f"private-refresh-{len(self.grants)}"}
                return web.json_response(tokens | {"token_type": "Bearer", "expires_in": 3600})
            case "revocation":
                self.revoked.append((await http.post())["token"])
                return web.Response()
        return web.Response(status=404)


@pytest.fixture
async def far():
    far = Far()
    async with Http(far.app) as http:
        far.origin = str(http.make_url("")).rstrip("/")
        yield far


async def test_a_restarted_server_gets_a_new_session_and_each_call_once(start, far):
    rig = await start([WAIT, WORK, last, WORK, last], settings=far.settings, approval_mode="yolo")
    await rig.session.run("go")
    far.session = "second"
    assert (await rig.session.run("again")).answer == "worked for None" and far.calls == 2


def _blames_a_session(http):
    return web.json_response({"error": "The browser session has crashed"}, status=400)


def _dies(http):
    http.transport.abort()
    return web.Response()


@pytest.mark.parametrize("ending", [_blames_a_session, _dies])
async def test_a_call_that_may_have_had_its_effect_is_not_repeated(start, far, ending):
    rig = await start([WAIT, WORK, last, WORK, last], settings=far.settings, approval_mode="yolo")
    far.after_call = ending
    assert "worked" not in (await rig.session.run("go")).answer and far.calls == 1
    far.after_call = None
    assert (await rig.session.run("again")).answer == "worked for None" and far.calls == 2


@posix_only
async def test_an_sse_address_works_as_it_is_added_and_after_a_restart(start, workspace):
    @contextlib.asynccontextmanager
    async def serving():
        command = [sys.executable, ROOT / "tests" / "mcp_desk.py", "sse", "port"]
        with subprocess.Popen(command, cwd=workspace) as process:
            try:
                await eventually((workspace / "listening").exists)
                (workspace / "listening").unlink()
                yield f"http://127.0.0.1:{(workspace / 'port').read_text()}/sse"
            finally:
                process.kill()

    count = call("mcp__desk__count")
    async with serving() as url:
        settings = {"mcpServers": {"desk": {"type": "http", "url": url}}}
        rig = await start([WAIT, count, last, count, last], settings=settings, approval_mode="yolo")
        assert (await rig.session.run("go")).answer == "counted"
    async with serving():
        assert (await rig.session.run("again")).answer == "counted"
    assert (workspace / "counted").read_text() == "xx"


async def test_malformed_tools_and_rules_that_name_no_tool_are_reported_and_the_rest_works(luff, far):
    far.tools += [
        {"name": "bare", "inputSchema": {}},
        {"name": "schemaless"},
        {"name": "odd", "inputSchema": {"type": "object", "anyOf": 3}},
        "nonsense",
    ]
    rules = {"allow": ["mcp__far__wo*", "mcp__far"], "deny": ["mcp__far__wrok", "mcp__farr__work"]}
    luff.script([WAIT, WORK, last], permissions=rules, **far.settings)
    run, listing = await luff("-p", "go"), await luff("mcp", "list", "-o", "json")
    assert run.out == "worked for None\n" and run.err.count("is left out") == 3 and "schemaless" in run.err
    assert listing.json[0]["tools"] == ["mcp__far__bare", "mcp__far__work"] and len(listing.json[0]["problems"]) == 3
    for said in (run.err, listing.err):
        assert re.findall(r"The rule (\S+) .* Did you mean (\S+)\?", said) == [
            ("mcp__farr__work", "mcp__far"),
            ("mcp__far__wrok", "mcp__far__work"),
        ]


async def log_in(luff):
    login = await luff.start("mcp", "login", "far", env={"BROWSER": "true"})
    address = re.search(r"http\S+", (await login.process.stderr.readline()).decode())[0]
    async with aiohttp.ClientSession() as browser:
        await browser.get(address)
    return await login.done()


@posix_only
async def test_a_login_is_private_refreshed_bound_to_its_url_and_ended_by_a_logout(luff, far, home):
    far.needs_login = True
    tokens = home / "mcp-logins" / "oauth.sqlite3"
    provider = luff.script([WORK, call("read_file", path=str(tokens)), "done"], **far.settings)
    assert "Run: luff mcp login far" in (await luff("mcp", "list")).out
    assert "far: ready, with 1 tool" in (await log_in(luff)).err
    assert stat.S_IMODE(tokens.stat().st_mode) == 0o600

    far.token = None  # It has expired.
    run = await luff("-p", "go", "--approval-mode", "yolo", "-o", "stream-json")
    assert far.grants == ["authorization_code", "refresh_token"]
    assert last(provider.requests[1]) == "worked for Bearer [token]" and "Luff's own" in last(provider.requests[2])
    assert "private-" not in run.out + run.err + json.dumps(provider.requests)
    assert [file for file in home.rglob("*") if file.is_file() and b"private-" in file.read_bytes()] == [tokens]

    far.bearers.clear()
    luff.configure({"mcpServers": {"far": {"url": f"{far.origin}/other"}}})
    assert "needs a login" in (await luff("mcp", "list")).out and set(far.bearers) == {None}

    luff.configure(far.settings)
    assert "deleted and revoked" in (await luff("mcp", "logout", "far")).err and "private-refresh-2" in far.revoked
    assert b"private-" not in tokens.read_bytes()


async def test_the_sandbox_hides_the_tokens_even_from_a_workspace_that_holds_them(use, workspace, monkeypatch):
    need("bwrap")
    monkeypatch.setenv("LUFF_HOME", str(workspace))
    (workspace / "mcp-logins").mkdir()
    (workspace / "mcp-logins" / "oauth.sqlite3").write_text("private-access")
    (workspace / "plain").write_text("plain-text")
    (workspace / "show.sh").write_text("cat plain mcp-logins/*")
    seen = await use(call("shell", command="sh show.sh"), sandbox=True, approval_mode="yolo")
    assert "plain-text" in seen.result and "private-access" not in seen.result


async def test_only_the_user_logs_in_and_only_to_a_server_with_a_url(luff):
    luff.configure({"mcpServers": {"near": {"command": "true"}}})
    assert "it has no URL" in (await luff("mcp", "login", "near")).err
    assert "There is no MCP server 'far'" in (await luff("mcp", "logout", "far")).err
    assert (await luff("mcp", "logout", "near", env={"LUFF_AGENT": "1"})).code == 2
