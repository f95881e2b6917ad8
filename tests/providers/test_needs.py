"""What particular models need of a request."""

import json

import pytest

from luff.assembly import environment
from luff.core.conversation import NO_REPLY, Context
from luff.providers.plain_schemas import plain
from luff.testing import Fail, Raw, Think, call

QUIET = {"steering": {"ack": False}, "routing": {"classifier": "off"}}


async def steered_after_a_result(rig):
    changing = rig.tools.pause("a")
    await rig.session.send("task")
    await changing.reached()
    await rig.session.send("steer", when="batch")
    changing.open()
    return await rig.outcomes()


async def test_claudes_words_before_a_call_are_speech_and_go_back_as_they_came(start, hosted):
    provider = hosted("anthropic", [[Think(""), Think("I will skip the tests."), call("look", name="a")], "Done."])
    rig = await start("anthropic:claude-opus-5-6")
    await rig.session.run("go")
    assert [each.text for each in await rig.journal("reply.finished")] == ["I will skip the tests.", "Done."]
    assert not await rig.journal("thinking.delta") and provider.rejections == []
    assert [block["type"] for block in provider.requests[1]["messages"][1]["content"]] == [
        *["thinking"] * 2,
        "tool_use",
    ]
    assert provider.headers[0]["anthropic-beta"] == "thinking-display-updates-2026-08-18"


async def test_where_updates_are_refused_thinking_stays_thinking(start, hosted):
    provider = hosted("anthropic", [Fail(400, "thinking.adaptive.display: bad value"), [Think("Hmm."), "Done."]])
    assert (await (await start("anthropic:claude-opus-5-6")).session.run("go")).answer == "Done."
    assert "anthropic-beta" not in provider.headers[1]


@pytest.mark.parametrize("model", ["deepseek:deepseek-flash", "moonshot:kimi-k3"])
async def test_reasoning_goes_back_on_every_message_even_after_a_rebase(start, hosted, workspace, model):
    provider = hosted(model.partition(":")[0], [[Think("why"), "one"], "two", "three"])
    rig = await start(model)
    for text in "ab":
        await rig.session.run(text)
    (workspace / "AGENTS.md").write_text("A new rule.")
    await rig.session.run("c")
    replies = [message for message in provider.requests[-1]["messages"] if message["role"] == "assistant"]
    assert [message["reasoning_content"] for message in replies] == ["why", ""] and await rig.journal("context.rebased")


@pytest.mark.parametrize(("model", "fillers"), [("qwen", 0), ("Devstral-Small", 1)])
async def test_only_a_strict_template_gets_an_invented_reply(start, serve, model, fillers):
    provider = serve([call("change", name="a"), "ok"], name="p")
    await steered_after_a_result(await start(f"p:{model}", settings=provider.settings | QUIET))
    assert json.dumps(provider.requests[-1]).count(NO_REPLY) == fillers and provider.rejections == []


@pytest.mark.parametrize("status", [400, 500])
async def test_a_strict_template_under_another_name_is_learned_from_its_refusal(start, serve, status):
    provider = serve([call("change", name="a"), Fail(status, "Conversation roles must alternate user/assistant"), "ok"])
    rig = await start(None, settings=provider.settings | QUIET)
    await steered_after_a_result(rig)
    assert NO_REPLY in json.dumps(provider.requests[-1]) and not await rig.journal("model.failed")


async def test_a_session_that_was_stored_with_fillers_keeps_its_prefix(start, serve, monkeypatch):
    provider = serve([call("change", name="a"), "ok", "more"])
    with monkeypatch.context() as patched:
        patched.setattr(environment, "Context", lambda *parts, has_fillers: Context(*parts))
        rig = await start(None, settings=provider.settings | QUIET)
        await steered_after_a_result(rig)
        await rig.close()
    await (await start(None, id=rig.session.id, settings=provider.settings | QUIET)).session.run("again")
    before, after = (request["messages"] for request in provider.requests[1:])
    assert after[: len(before)] == before and NO_REPLY in json.dumps(before)


@pytest.mark.parametrize(
    ("model", "limit"),
    [
        ("anthropic:claude-opus-5-6", 128_000),
        ("anthropic:claude-haiku-4-5", 64_000),
        ("deepseek:deepseek-flash", 384_000),
    ],
)
async def test_the_output_limit_is_the_models_own(start, hosted, model, limit):
    provider = hosted(model.partition(":")[0], ["ok"])
    await (await start(model)).session.run("go")
    assert provider.requests[0]["max_tokens"] == limit


async def test_the_output_limit_leaves_room_for_the_prompt(start, hosted):
    provider = hosted("deepseek", ["ok"])
    settings = {"providers": {"deepseek": {"models": {"deepseek-flash": {"contextWindow": 30_000}}}}}
    await (await start("deepseek:deepseek-flash", settings=settings)).session.run("go")
    assert 20_000 < provider.requests[0]["max_tokens"] < 30_000 - len(json.dumps(provider.requests[0])) / 5


async def test_usage_inside_a_choice_is_read(start, hosted):
    choice = {
        "delta": {"content": "ok"},
        "finish_reason": "stop",
        "usage": {"prompt_tokens": 7, "completion_tokens": 2},
    }
    hosted("moonshot", [Raw(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())])
    usage = (await (await start("moonshot:kimi-k3")).session.run("go")).usage
    assert (usage.input_tokens, usage.output_tokens, usage.estimated) == (7, 2, False)


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ({"enum": ["a"]}, {"type": "string", "enum": ["a"]}),
        ({"type": "string", "enum": [1, 2]}, {"type": "integer", "enum": [1, 2]}),
        ({"const": True}, {"type": "boolean", "enum": [True]}),
        ({"minItems": 1}, {"type": "array", "minItems": 1}),
        (
            {"type": "string", "anyOf": [{"format": "uri"}, {"type": "null"}]},
            {"anyOf": [{"type": "string", "format": "uri"}, {"type": "null"}]},
        ),
        ({"$ref": "#/$defs/Name", "description": "mine"}, {"type": "string", "description": "mine"}),
        ({"allOf": [{"$ref": "#/$defs/Name"}]}, {"type": "string", "description": "a name"}),
        ({"$ref": "#/$defs/Tree"}, {"type": "array", "items": {"type": "object"}}),
        ({"properties": {}, "required": ["gone"]}, {"type": "object", "properties": {}, "required": []}),
    ],
)
def test_a_schema_is_reworded_plainly(written, sent):
    definitions = {"Name": {"type": "string", "description": "a name"}, "Tree": {"items": {"$ref": "#/$defs/Tree"}}}
    schema = {"$schema": "x", "$defs": definitions, "properties": {"type": written}}
    before = json.dumps(schema)
    assert plain(schema) == {"type": "object", "properties": {"type": sent}} and json.dumps(schema) == before


def test_references_that_double_at_each_level_stay_bounded():
    levels = {str(n): {"properties": {name: {"$ref": f"#/$defs/{n + 1}"} for name in "ab"}} for n in range(40)}
    assert len(json.dumps(plain({"$defs": levels, "$ref": "#/$defs/0"}))) < 100_000


@pytest.mark.parametrize("model", ["moonshot:kimi-k3", "gemini:gemini-4-carbon"])
async def test_no_tool_has_a_reference_or_a_property_with_no_type(start, hosted, model):
    provider = hosted(model.partition(":")[0], ["ok"])
    await (await start(model, on_question=lambda question: True)).session.run("go")
    tools = provider.requests[0]["tools"]
    for tool in tools[0].get("functionDeclarations") or [each["function"] for each in tools]:
        schema = tool.get("parameters") or tool["parametersJsonSchema"]
        assert "$ref" not in json.dumps(schema)
        assert all(("type" in each) != ("anyOf" in each) for each in schema["properties"].values())
