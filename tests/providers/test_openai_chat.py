"""The Chat adapter against servers that bend the format, over real HTTP."""

import asyncio
import json
import socket

import openai
import pytest
from support import THROTTLED, Gate, last

import luff
from luff.testing import Fail, Raw, Think, call


def stream(*deltas, finish="stop", usage=None, done=True):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    chunks += [{"choices": [{"delta": {}, "finish_reason": finish}], "usage": usage}]
    return Raw("".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks).encode() + b"data: [DONE]\n\n" * done)


def fragment(arguments, name="change", **fields):
    return {"tool_calls": [{**fields, "function": {"name": name, "arguments": arguments}}]}


A, B = '{"name": "a"}', '{"name": "b"}'


@pytest.mark.parametrize(
    "deltas",
    [
        [fragment(A, id="x", index=0), fragment(B, id="y", index=0)],
        [fragment(A, id="x"), fragment(B, id="y")],
        [fragment(A), fragment(B)],
        [fragment(A, id="same", index=0), fragment(B, id="same", index=1)],
        [fragment(A[:5], id="x"), fragment(A[5:], None), fragment(B[:5], id="y"), fragment(B[5:], None)],
        [
            fragment("", id="x", index=0),
            fragment("", id="y", index=1),
            fragment(B, None, index=1),
            fragment(A, None, index=0),
        ],
        [
            fragment(A[:5], id="x", index=0),
            fragment(A[5:], id="x", index=0),
            fragment(json.loads(B), id="f.n:1", index=1),
        ],
    ],
    ids=["index 0", "no index", "no id", "one id", "pieces", "interleaved", "repeated name"],
)
async def test_streamed_calls_stay_apart_however_they_are_numbered(connect, deltas):
    rig = await connect([stream(*deltas, finish="tool_calls"), "done"])
    assert (await rig.session.run("task")).answer == "done"
    assert rig.tools.ran == ["a", "b"]


@pytest.mark.parametrize("finish", ["stop", None])
async def test_a_call_runs_whatever_ordinary_finish_is_reported(connect, finish):
    rig = await connect([stream(fragment(A, id="x"), finish=finish), "done"])
    assert ((await rig.session.run("task")).answer, rig.tools.ran) == ("done", ["a"])


async def test_a_call_truncated_by_length_does_not_run(connect):
    rig = await connect([stream(fragment(A, id="x"), fragment(B, id="y"), finish="length"), "done"])
    await rig.session.run("task")
    assert rig.tools.ran == ["a"]
    assert "output limit" in last(rig.requests[1])


async def test_a_prompt_that_the_server_cut_to_its_window_is_reported_once(connect):
    truncated = stream({"content": "ok"}, usage={"prompt_tokens": 2048, "completion_tokens": 1})
    rig = await connect(["fine", truncated, truncated])
    await rig.session.run("word " * 8000)
    assert not await rig.journal("notice")
    for _ in range(2):
        await rig.session.run("more")
    (notice,) = await rig.journal("notice")
    assert "truncated" in notice.text
    assert "OLLAMA_CONTEXT_LENGTH" in notice.text


async def test_reasoning_is_shown_and_sent_back_beside_calls(connect):
    rig = await connect([[Think("Let me "), Think("look."), call("look", name="a")], "done"])
    await rig.session.run("task")
    assert "".join(event.text for event in await rig.journal("thinking.delta")) == "Let me look."
    assert rig.requests[1]["messages"][2]["reasoning_content"] == "Let me look."


async def test_a_server_that_does_not_stream_is_understood(connect):
    whole = {"choices": [{"message": {"content": "all at once"}, "finish_reason": "stop"}]}
    rig = await connect([Raw(json.dumps(whole).encode(), headers={"Content-Type": "application/json"})])
    assert (await rig.session.run("task")).answer == "all at once"


@pytest.mark.parametrize(
    "broken",
    [["lost", Fail(503, "overloaded")], stream({"content": "lost"}, finish=None, done=False), ["lost", Gate()]],
)
async def test_a_stream_that_fails_breaks_off_or_goes_silent_is_discarded_and_retried(connect, no_backoff, broken):
    rig = await connect([broken, "whole"], idleTimeout=1)
    assert (await rig.session.run("task")).answer == "whole"
    assert [event.text for event in await rig.journal("reply.discarded")] == ["lost"]


async def test_retries_are_bounded(connect):
    rig = await connect([THROTTLED] * 20)
    assert ((await rig.session.run("task")).reason, len(rig.requests)) == ("rate_limit", 10)


async def test_a_refused_key_names_its_variable_is_not_retried_and_is_never_shown(connect, monkeypatch):
    monkeypatch.setenv("WORK_KEY", "sk-very-secret\n")
    rig = await connect([Fail(401, "Incorrect API key provided: sk-very-secret")], apiKey="$WORK_KEY")
    result = await rig.session.run("task")
    assert (result.reason, "WORK_KEY" in result.error, len(rig.requests)) == ("auth", True, 1)
    assert "very-secret" not in "".join(event.to_json() for event in await rig.journal())


async def test_a_redirect_is_not_followed(connect, serve):
    elsewhere = serve(["stolen"])
    rig = await connect([Raw(b"", 307, {"Location": f"{elsewhere.base_url}/chat/completions"})])
    assert ((await rig.session.run("task")).outcome, elsewhere.requests) == ("failed", [])


async def test_a_server_that_is_not_there_is_named(connect, no_backoff):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*unused.getsockname())
        rig = await connect([], baseUrl=f"http://{address}/v1")
        assert f"cannot connect to {address}" in (await rig.session.run("task")).error


async def test_a_cut_closes_the_stream(start):
    closed = asyncio.Event()

    async def endless(reader, writer):
        writer.write(b'HTTP/1.1 200 OK\r\n\r\ndata: {"choices": [{"delta": {"content": "a"}}]}\n\n')
        await reader.read()
        writer.close()
        closed.set()

    async with await asyncio.start_server(endless, "127.0.0.1", 0) as server:
        provider = {"api": "openai-chat", "baseUrl": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"}
        rig = await start("raw:m", settings={"providers": {"raw": provider}})
        await rig.session.send("task")
        await rig.until("text.delta")
        await rig.session.cancel()
        await asyncio.wait_for(closed.wait(), 20)


@pytest.mark.parametrize(
    ("model", "providers", "error", "problem"),
    [
        ("opnai:gpt", {}, luff.UsageError, "Did you mean 'openai'"),
        ("gpt-6-luna", {}, luff.UsageError, "written provider:name"),
        ("openai:", {}, luff.UsageError, "names only a provider"),
        ("deepseek:x", {}, luff.ModelUnavailableError, "Set DEEPSEEK_API_KEY"),
        ("w:x", {"w": {"baseUrl": "http://h"}}, luff.UsageError, 'needs an "api"'),
        ("w:x", {"w": {"api": "openai-chat", "baseUrl": "h:80"}}, luff.UsageError, "providers.w.baseUrl must be"),
        (
            "w:x",
            {"w": {"api": "openai-chat", "baseUrl": "http://h", "apiKey": "${W}"}},
            luff.ModelUnavailableError,
            "Set W",
        ),
    ],
)
async def test_a_model_that_cannot_be_used_says_why_before_anything_is_stored(start, model, providers, error, problem):
    with pytest.raises(error, match=problem):
        await start(model, settings={"providers": providers})


class TestLoopbackProvider:
    """It is the judge in most other tests, so the official SDK judges it."""

    def test_the_official_client_reads_its_stream(self, serve):
        provider = serve([["Hi", call("f", x=1)]])
        with (
            openai.OpenAI(base_url=provider.base_url, api_key="x") as client,
            client.chat.completions.stream(model="m", messages=[{"role": "user", "content": "x"}]) as reply,
        ):
            message = reply.get_final_completion().choices[0].message
        assert (message.content, message.tool_calls[0].function.arguments) == ("Hi", '{"x": 1}')

    @pytest.mark.parametrize(
        ("roles", "problem"),
        [
            ("user call user", "before the results"),
            ("user call", "without a result"),
            ("user tool", "no unanswered call"),
            ("user call tool tool", "no unanswered call"),
            ("user call tool call tool", "repeated"),
            ("user user", "must alternate"),
            ("user call tool user", "must alternate"),
            ("user empty user", "no content"),
        ],
    )
    def test_it_rejects_what_real_providers_reject(self, serve, roles, problem):
        function = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
        messages = {
            "user": {"role": "user", "content": "x"},
            "call": {"role": "assistant", "content": "", "tool_calls": [function]},
            "tool": {"role": "tool", "content": "x", "tool_call_id": "1"},
            "empty": {"role": "assistant", "content": ""},
        }
        provider = serve(["never"])
        with (
            openai.OpenAI(base_url=provider.base_url, api_key="x") as client,
            pytest.raises(openai.BadRequestError, match=problem),
        ):
            client.chat.completions.create(model="mistral", messages=[messages[role] for role in roles.split()])
        assert len(provider.rejections) == 1
