"""The four wire formats over real HTTP, and one history going between them."""

import base64
import itertools
import json
from collections.abc import Iterator

import pydantic
import pytest
from anthropic.types import ToolParam
from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming
from google.genai import types as genai
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from support import APIS, PNG, SPENT, THROTTLED, Gate, Tiers, declared, verdict

from luff.core.conversation import NO_IMAGES
from luff.providers.gemini import UNSIGNED
from luff.testing import Fail, Raw, Think, call

each_api = pytest.mark.parametrize("api", APIS)

SDK_TYPES = {
    "openai-chat": CompletionCreateParamsStreaming,
    "openai-responses": ResponseCreateParamsStreaming,
    "anthropic": MessageCreateParamsStreaming,
}
BUILT_IN = {"openai-chat": "moonshot", "openai-responses": "openai", "anthropic": "anthropic", "gemini": "gemini"}
URL_VARIABLES = {api: f"{name.upper()}_BASE_URL" for api, name in BUILT_IN.items()}


def history(request):
    return request.get("messages") or request.get("input") or request["contents"]


def plain(value):
    """pydantic checks an `Iterable` only as it is read."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | Iterator) else value


def assert_valid_for_the_sdk(api, request):
    if api == "gemini":  # Its types refuse unknown fields.
        for content in [*request["contents"], request["systemInstruction"]]:
            genai.Content.model_validate_json(json.dumps(content))
        for tool in request.get("tools", ()):
            genai.Tool.model_validate_json(json.dumps(tool))
        genai.GenerationConfig.model_validate(request["generationConfig"])
        return
    if api == "openai-chat":  # This is Moonshot's and DeepSeek's addition to the format.
        request["messages"] = [{k: v for k, v in each.items() if k != "reasoning_content"} for each in history(request)]
    if api == "anthropic":  # The beta's type for a tool drops most keywords of a schema.
        request = dict(request)
        tools = request.pop("tools", [])
        assert plain(pydantic.TypeAdapter(list[ToolParam]).validate_python(tools)) == tools
    adapter = pydantic.TypeAdapter(SDK_TYPES[api])
    assert plain(adapter.validate_python(request)) == request  # Validation drops a field that it does not know.


@each_api
async def test_a_built_in_providers_requests_are_valid_for_its_sdk(start, serve, workspace, monkeypatch, api):
    (workspace / "shot.png").write_bytes(PNG)
    gate = Gate()
    first = [Think("hm"), "Looking.", call("look", name="a"), call("read_file", path="shot.png"), call("nothing")]
    provider = serve(
        [first, ["Half", gate], [Think("so"), "Done."], [call("look", name="b")], "", "Seen.", "Bye."], api=api
    )
    monkeypatch.setenv(URL_VARIABLES[api], provider.base_url)
    monkeypatch.setenv(f"{BUILT_IN[api].upper()}_API_KEY", "key-of-the-test")
    rig = await start(None, settings={"steering": {"ack": False}, "routing": {"classifier": "off"}})
    await rig.session.send("task", images=[PNG])
    await gate.reached()
    await rig.session.send("steer", when="now")
    assert await rig.outcomes() == [("completed", None)]
    await rig.session.run("more")
    result = await rig.session.run("again")
    assert (result.answer, provider.rejections, result.usage.cost > 0) == ("Bye.", [], True)
    assert "key-of-the-test" in str(provider.headers[0].values())
    assert json.dumps(provider.requests[-1]).count(base64.b64encode(PNG).decode()) == 2
    for earlier, later in itertools.pairwise(provider.requests):
        assert history(later)[: len(history(earlier))] == history(earlier)
    assert_valid_for_the_sdk(api, provider.requests[-1])
    caching = {"anthropic": "cache_control", "gemini": "contents"}.get(api, "prompt_cache_key")
    assert provider.requests[0][caching]


@each_api
async def test_a_classifiers_request_is_valid_for_the_sdk(start, serve, api):
    tiers = Tiers(serve, fast=["ok"], judge=[verdict("flash")], api=api)
    assert (await (await start(None, settings=tiers.settings)).session.run("go")).answer == "ok"
    assert_valid_for_the_sdk(api, tiers.provider.requests[0])


@pytest.mark.parametrize(("first", "second"), [*itertools.product(APIS, repeat=2)])
async def test_a_turn_goes_to_another_provider_and_back(start, serve, first, second):
    def step(*names):
        return [Think("plan"), "Working.", *(call("change", name=name).with_id(f"id.{name}:" * 12) for name in names)]

    a = serve([step("a1", "a2"), SPENT, [Think("end"), "Done."]], api=first, name="a")
    b = serve(
        [
            [call("change", name="b1").with_id("call_1")],
            [*step("b2"), call("change", name="b3").with_id("call_1")],
            SPENT,
        ],
        api=second,
        name="b",
    )
    rig = await start("a:m,b:m", settings=declared(a, b))
    last_call = rig.tools.pause("b3")
    await rig.session.send("task")
    await last_call.reached()
    await rig.session.send("steer", when="batch")
    await rig.session.set_model("a:m")
    last_call.open()
    assert await rig.outcomes() == [("completed", None)]
    assert (rig.tools.ran, a.rejections, b.rejections) == (["a1", "a2", "b1", "b2", "b3"], [], [])
    assert [event.model for event in await rig.journal("model.switched")] == ["b:m", "a:m"]
    before, after = history(a.requests[1]), history(a.requests[2])
    assert after[: len(before)] == before  # with its own signatures, as they were
    assert "plan" not in json.dumps(b.requests[0]).replace(json.dumps(b.requests[0].get("tools")), "").split("task")[-1]


async def test_gemini_gets_its_own_signatures_after_a_resume_and_a_placeholder_on_foreign_calls(start, serve):
    a = serve([call("look", name="foreign"), SPENT], name="a")
    b = serve([call("look", name="own"), "Done.", "Again."], api="gemini", name="b")
    rig = await start("a:m,b:m", settings=declared(a, b))
    await rig.session.run("task")
    await rig.close()
    resumed = await start(None, id=rig.session.id, settings=declared(a, b))
    assert (await resumed.session.run("more")).answer == "Again."
    signatures = [
        part["thoughtSignature"]
        for each in b.requests[-1]["contents"]
        for part in each["parts"]
        if "functionCall" in part
    ]
    assert (signatures[0], signatures[1] != UNSIGNED, b.rejections) == (UNSIGNED, True, [])


@pytest.mark.parametrize("api", APIS[1:])
async def test_a_refused_signature_is_dropped_in_one_rebase(connect, api):
    refusal = Fail(400, "Invalid signature in thinking block")
    rig = await connect([[Think("secret"), call("look", name="a")], refusal, "Done.", refusal, refusal], api)
    assert (await rig.session.run("task")).answer == "Done."
    assert len(json.dumps(rig.requests[2])) < len(json.dumps(rig.requests[1]))
    assert ((await rig.session.run("more")).reason, len(rig.requests), rig.tools.ran) == ("bad_request", 5, ["a"])


@each_api
async def test_a_failure_in_mid_stream_discards_the_reply_and_runs_none_of_its_calls(connect, no_backoff, api):
    rig = await connect([["Half", call("change", name="lost"), Fail(529, "Overloaded")], THROTTLED, "Whole."], api)
    assert (await rig.session.run("task")).answer == "Whole."
    events = await rig.journal("reply.discarded", "model.failed")
    assert [getattr(event, "kind", None) or event.text for event in events] == ["Half", "capacity", "rate_limit"]
    assert (rig.tools.ran, rig.requests[0]) == ([], rig.requests[2])


def sse(*events):
    return Raw("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode())


def anthropic_block(index, block, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": block}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)


@pytest.mark.parametrize(
    ("api", "events"),
    [
        (
            "openai-chat",
            [{"novel": 1}, {"choices": [{"delta": {"content": "Hi", "novel": 1}, "finish_reason": "stop"}]}],
        ),
        (
            "anthropic",
            [
                {"type": "novel"},
                *anthropic_block(0, {"type": "server_tool_use"}, {"type": "input_json_delta", "partial_json": "{}"}),
                *anthropic_block(
                    1, {"type": "text", "text": ""}, {"type": "novel"}, {"type": "text_delta", "text": "Hi"}
                ),
                {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
            ],
        ),
        (
            "gemini",
            [
                {"novel": 1},
                {"candidates": [{"content": {"parts": [{"novel": {}}, {"text": "Hi"}]}, "finishReason": "STOP"}]},
            ],
        ),
        (
            "openai-responses",
            [
                {"type": "response.novel"},
                {"type": "response.output_item.done", "item": {"type": "web_search_call"}},
                {"type": "response.output_text.delta", "delta": "Hi"},
                {"type": "response.completed", "response": {}},
            ],
        ),
    ],
)
async def test_unknown_blocks_and_events_are_passed_over(connect, api, events):
    assert (await (await connect([sse(*events)], api)).session.run("task")).answer == "Hi"


@pytest.mark.parametrize(
    ("api", "event", "kind"),
    [
        ("gemini", {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}, "incomplete"),
        ("gemini", {"candidates": [{"content": {"parts": [{"text": "No finish"}]}}]}, "network"),
        ("anthropic", {"type": "message_start", "message": {}}, "network"),
        ("openai-responses", {"type": "error", "code": "rate_limit_exceeded", "message": "Slow"}, "rate_limit"),
        (
            "openai-responses",
            {"type": "response.failed", "response": {"error": {"code": "server_is_overloaded"}}},
            "capacity",
        ),
    ],
)
async def test_a_stream_that_ends_badly_is_retried(connect, no_backoff, api, event, kind):
    rig = await connect([sse(event), "Whole."], api)
    assert (await rig.session.run("task")).answer == "Whole."
    assert [failed.kind for failed in await rig.journal("model.failed")] == [kind]


@each_api
async def test_a_refused_key_is_shown_nowhere(connect, monkeypatch, home, api):
    monkeypatch.setenv("WORK_KEY", key := "sk-" + "secret" * 100)
    rig = await connect([Fail(401, f"Incorrect API key: {key}")], api, apiKey="$WORK_KEY")
    result = await rig.session.run("task")
    assert (result.reason, "WORK_KEY" in result.error, len(rig.requests)) == ("auth", True, 1)
    assert not any(b"secretsecret" in path.read_bytes() for path in home.glob("sessions.db*") if path.is_file())


async def test_summaries_of_thinking_are_done_without_if_the_account_may_not_have_them(start, serve, monkeypatch):
    provider = serve(
        [Fail(400, "Your organization must be verified to generate reasoning summaries."), "a", "b"],
        api="openai-responses",
    )
    monkeypatch.setenv("OPENAI_BASE_URL", provider.base_url)
    rig = await start("openai:gpt-6-luna")
    assert [(await rig.session.run("task")).answer for _ in "ab"] == ["a", "b"]
    assert ["reasoning" in request for request in provider.requests] == [True, False, False]


async def test_images_are_left_out_for_a_model_that_is_known_or_found_to_be_blind(connect):
    known = await connect(["ok"], models={"scripted": {"images": False}})
    found = await connect([Fail(400, "This model does not take an image_url"), "ok"])
    for rig in (known, found):
        assert (await rig.session.run("What is this?", images=[PNG])).answer == "ok"
        assert history(rig.requests[-1])[-1]["content"] == f"What is this?\n{NO_IMAGES}"


async def test_settings_give_a_price_and_further_fields(connect):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 400}}
    facts = {"price": {"input": 2, "output": 10, "cacheRead": 0.5}, "extraBody": {"top_k": 5, "stream_options": None}}
    rig = await connect([sse({"choices": [{"finish_reason": "stop"}], "usage": usage})], models={"scripted": facts})
    assert (await rig.session.run("task")).usage.cost == pytest.approx((600 * 2 + 400 * 0.5 + 100 * 10) / 1e6)
    assert (rig.requests[0]["top_k"], "stream_options" in rig.requests[0]) == (5, False)


@pytest.mark.parametrize(
    ("api", "body"),
    [
        (
            "anthropic",
            sse(*anthropic_block(0, {"type": "text", "text": "Hi"}), {"type": "message_stop"}).body
            + b"data: [DONE]\n\n",
        ),
        (
            "gemini",
            sse(
                {
                    "candidates": [{"content": {"parts": [{"text": "Hi"}]}, "finishReason": "STOP"}],
                    "usageMetadata": {"promptTokenCount": 1, "cachedContentTokenCount": None},
                }
            ).body,
        ),
        (
            "openai-responses",
            sse(
                *({"type": "response.output_text.delta", "delta": text} for text in (None, "Hi")),
                {"type": "response.completed", "response": {}},
            ).body,
        ),
    ],
)
async def test_what_compatible_servers_add_or_leave_null_does_no_harm(connect, api, body):
    assert (await (await connect([Raw(body)], api)).session.run("task")).answer == "Hi"


async def test_a_key_is_hidden_even_if_the_server_escapes_it(connect):
    rig = await connect([Raw(rb'{"error": "Bad key abc\/def+123"}', 401)], apiKey="abc/def+123")
    assert "Bad key [key]" in (await rig.session.run("task")).error
