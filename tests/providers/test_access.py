"""Headers, keys from a command, queries and certificates, and that none of their secrets gets out."""

import asyncio
import json
import sys

import anthropic
import openai
import pytest
from support import is_alive, recorded_pids

from luff.errors import ModelUnavailableError, UsageError
from luff.providers import certificates, key_command
from luff.providers.catalogue import Catalogue
from luff.settings import files, schema
from luff.testing import Fail, Think, call


def catalogue(environ, **providers):
    return Catalogue(schema.parse({"providers": providers}, "settings").providers, environ)


def own(url, api="openai-chat", **more):
    provider = {"api": api, "baseUrl": url, "models": {"m": {"contextWindow": 100_000}}, **more}
    return {"model": {"name": "own:m"}, "providers": {"own": provider}}


@pytest.fixture
def counting(tmp_path):
    """A command that prints another key each time."""
    return f"echo >> '{tmp_path}/runs'; echo rotating-key-$(($(wc -l < '{tmp_path}/runs')))"


async def test_headers_and_a_query_are_sent_as_openais_sdk_sends_them(start, front, monkeypatch):
    monkeypatch.setenv("TEAM", "blue")
    host = front(["one", "two"])
    base, headers = f"{host.url}/openai/deployments/m", {"X-Team": "team ${TEAM}"}
    rig = await start(None, settings=own(f"{base}?api-version=2024-10-21", apiKey="k", headers=headers))
    await rig.session.run("go")
    extras = {"default_query": {"api-version": "2024-10-21"}, "default_headers": {"X-Team": "team blue"}}
    async with openai.AsyncOpenAI(base_url=base, api_key="k", **extras) as client:
        await (await client.chat.completions.create(**host.posts[0].body)).close()
    ours, theirs = ((it.path, it.query, it.headers["x-team"], it.headers["authorization"]) for it in host.posts)
    assert ours == theirs


async def test_anthropics_variables_mean_what_they_do_to_its_sdk(start, front, monkeypatch):
    host = front(["one", "two"], "anthropic")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", host.url)
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "the-token")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-One: a:b\nno colon\nanthropic-beta: mine")
    await (await start("anthropic:claude-opus-5-6")).session.run("go")
    async with anthropic.AsyncAnthropic() as client:
        await (await client.messages.create(**host.posts[0].body)).close()
    ours, theirs = ([it.headers.get(name) for name in ("authorization", "x-api-key", "x-one")] for it in host.posts)
    assert ours == theirs == ["Bearer the-token", None, "a:b"]
    assert host.posts[0].headers["anthropic-beta"] == "thinking-display-updates-2026-08-18,mine"


@pytest.mark.parametrize(
    ("more", "error", "words"),
    [
        ({"headers": {"X-A": "$UNSET"}}, ModelUnavailableError, r"providers.own.headers uses \$UNSET"),
        ({"headers": {"X-A": "one\r\nX-B: two"}}, UsageError, "line break"),
        ({"headers": {"X A": "one"}}, UsageError, "no header can have"),
        ({"headers": {"Content-Length": "1"}}, UsageError, "cannot set content-length"),
        ({"apiKey": "k", "apiKeyCommand": "true"}, UsageError, "both apiKey and apiKeyCommand"),
    ],
)
def test_a_bad_setting_is_named(more, error, words):
    with pytest.raises(error, match=words):
        catalogue({}, **own("http://127.0.0.1:1/v1", **more)["providers"]).target("own:m")


def test_the_variables_of_headers_and_tokens_are_kept_from_commands():
    hidden = catalogue({}, own={"headers": {"Authorization": "Bearer $GATE"}}).secret_variables()
    assert {"GATE", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS", "AWS_BEARER_TOKEN_BEDROCK"} <= hidden


async def test_secrets_that_a_server_quotes_stay_out_of_the_journal(start, front, counting):
    host = front([Fail(400, "No: rotating-key-1, header-secret, query-secret")])
    more = {"apiKeyCommand": counting, "headers": {"X-Gate": "Bearer header-secret"}}
    rig = await start(None, settings=own(f"{host.url}/v1?code=query-secret", **more))
    await rig.session.send("go")
    journal = str(await rig.journal())
    assert "No: [key], [key], [key]" in journal and "-secret" not in journal and "rotating" not in journal


async def test_a_commands_key_is_kept_until_it_is_old(connect, counting, clock):
    rig = await connect(["one", "two", "three"], apiKeyCommand=counting)
    for text, seconds in [("a", 0), ("b", 301), ("c", 0)]:
        await rig.session.run(text)
        clock(seconds)
    assert [each["authorization"][-1] for each in rig.model.headers] == ["1", "1", "2"]


async def test_a_refused_key_is_renewed_and_signed_reasoning_outlasts_it(connect, counting):
    steps = [[Think("why"), call("look", name="a")], Fail(401, "expired"), "done"]
    rig = await connect(steps, "anthropic", apiKeyCommand=counting)
    assert (await rig.session.run("go")).answer == "done" and not await rig.journal("model.failed")
    assert [each["x-api-key"][-1] for each in rig.model.headers] == ["1", "1", "2"]
    assert rig.requests[2]["messages"][1]["content"][0]["type"] == "thinking"


async def test_a_key_is_renewed_only_once_for_a_request(connect, counting):
    rig = await connect([Fail(401, "no"), Fail(401, "no"), "done"], apiKeyCommand=counting)
    await rig.session.send("go")
    assert await rig.outcomes() == [("failed", "auth")] and len(rig.requests) == 2
    assert (await rig.session.run("again")).answer == "done"


async def test_the_models_of_a_provider_share_one_run_of_the_command(start, hosted, counting, tmp_path):
    provider = hosted("anthropic", [Fail(404, "no such model"), "done"])
    settings = {"providers": {"anthropic": {"apiKeyCommand": counting}}, "routing": {"onFailure": "switch"}}
    await (await start("anthropic:claude-a,anthropic:claude-b", settings=settings)).session.run("go")
    assert [each["x-api-key"] for each in provider.headers] == ["rotating-key-1"] * 2


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("echo half-a-secret; echo log in, half-a-secret >&2; exit 3", "exit code 3: log in, [key]"),
        ("true", "printed no key"),
        ("echo two words", "must print the key alone"),
        ("yes", "printed more than 16 KiB"),
    ],
)
async def test_a_command_that_fails_is_explained(connect, command, words):
    rig = await connect([], apiKeyCommand=command)
    await rig.session.send("go")
    assert await rig.outcomes() == [("failed", "auth")]
    reason = (await rig.journal("model.failed"))[0].reason
    assert reason.startswith("providers.loopback.apiKeyCommand") and words in reason


async def test_a_command_that_hangs_is_given_up(connect, monkeypatch):
    monkeypatch.setattr(key_command, "SECONDS", 0.05)
    rig = await connect([], apiKeyCommand="sleep 600")
    await rig.session.send("go")
    assert "did not finish" in (await rig.journal("model.failed"))[0].reason


async def test_a_command_that_is_cancelled_is_ended(tmp_path):
    running = asyncio.create_task(key_command.key_from(f"echo $$ > '{tmp_path}/pid'; sleep 600", "it"))
    (pid,) = await recorded_pids(tmp_path / "pid", 1)
    running.cancel()
    await asyncio.wait([running])
    assert not is_alive(pid)


@pytest.mark.parametrize("trust", [False, True])
def test_a_project_cannot_name_a_command_or_headers(workspace, trust):
    (workspace / ".luff").mkdir()
    written = {"providers": {"openai": {"apiKeyCommand": "true", "headers": {"X": "$HOME"}}}}
    (workspace / ".luff/settings.json").write_text(json.dumps(written))
    assert files.load(workspace, lambda text: None, trust=trust).providers == {}


async def test_a_private_authority_is_trusted_only_when_it_is_named(luff, front, private_tls):
    context, certificate = private_tls
    luff.configure(own(front([call("report", word="ready")], tls=context).url + "/v1"))
    refused = await luff("doctor", "--online")
    assert refused.code == 1 and "certificate is not trusted" in refused.out
    assert "called a tool" in (await luff("doctor", "--online", env={"SSL_CERT_FILE": str(certificate)})).out


async def test_on_macos_and_windows_truststore_verifies(start, front, private_tls, monkeypatch):
    import truststore

    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        system = certificates._of_system()
    assert isinstance(system, truststore.SSLContext)
    system.load_verify_locations(private_tls[1])
    monkeypatch.setattr(certificates, "_of_system", lambda: system)
    monkeypatch.setattr(certificates, "_reading", certificates._reading.__wrapped__)
    rig = await start(None, settings=own(front(["done"], tls=private_tls[0]).url + "/v1"))
    assert (await rig.session.run("go")).answer == "done"


async def test_doctor_online_has_a_line_for_each_model_and_no_secret(luff, front):
    host = front([call("report", word="ready"), "I would rather talk.", Fail(401, "Bad header-secret")])
    models = {name: {"contextWindow": 50_000} for name in ("m", "talker", "locked")}
    luff.configure(own(f"{host.url}/v1", headers={"X-Gate": "header-secret"}, models=models))
    assert (await luff("doctor")).code == 0 and host.seen == []
    result = await luff("doctor", "--online", "-o", "json")
    lines = [(each["status"], each["text"]) for each in json.loads(result.out) if each["check"] == "online"]
    assert result.code == 1 and [status for status, _ in lines] == ["ok", "problem", "problem"]
    assert "50,000 tokens" in lines[0][1] and "did not call the tool" in lines[1][1] and "HTTP 401" in lines[2][1]
    assert "header-secret" not in result.out
