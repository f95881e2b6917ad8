"""Effort, from whoever asks for it to the wire; and how little helper requests think."""

import itertools
import json
import re

import pytest
from support import Gate, declared, verdict
from test_formats import assert_valid_for_the_sdk, history

import luff
from luff.providers.traits import merged
from luff.selection import utility_models
from luff.testing import Fail, Think, call

QUIET = {"steering": {"ack": False}, "routing": {"classifier": "off"}}


def at(request, path):
    for name in path.split("."):
        request = (request or {}).get(name)
    return request


@pytest.mark.parametrize(
    ("model", "effort", "path", "sent"),
    [
        ("anthropic:claude-opus-5-6", "xhigh", "output_config.effort", "xhigh"),
        ("anthropic:claude-opus-4-6", "xhigh", "output_config.effort", "max"),
        ("anthropic:claude-haiku-4-5", "high", "output_config", None),
        ("anthropic:claude-opus-5-6", None, "output_config", None),
        ("openai:gpt-6.2-sol", "max", "reasoning", {"summary": "auto", "effort": "max"}),
        ("openai:gpt-4.1", "low", "reasoning", None),
        (
            "gemini:gemini-4-carbon",
            "max",
            "generationConfig.thinkingConfig",
            {"includeThoughts": True, "thinkingLevel": "HIGH"},
        ),
        ("gemini:gemini-4-neon", "max", "generationConfig.thinkingConfig.thinkingLevel", "XHIGH"),
        ("deepseek:deepseek-flash", "medium", "reasoning_effort", "high"),
        ("moonshot:kimi-k3", "low", "reasoning_effort", "low"),
        ("moonshot:kimi-k2.7-code", "low", "reasoning_effort", None),
        ("openrouter:a/b", "medium", "reasoning_effort", "medium"),
    ],
)
async def test_each_model_gets_the_nearest_level_that_it_takes(start, hosted, model, effort, path, sent):
    provider = hosted(model.partition(":")[0], ["ok"])
    await (await start(model, effort=effort)).session.run("go")
    assert at(provider.requests[0], path) == sent


async def test_the_session_wins_over_a_preset_a_chains_entry_and_the_settings(start, serve):
    provider = serve(["ok"] * 9, name="p")
    entry = {"model": "p:a", "effort": "medium", "isLastResort": True}
    settings = declared(
        provider, model={"effort": "low"}, routing={"strong": [entry]}, agents={"deep": {"effort": "high"}}
    )
    rig = await start(None, settings=settings)
    await (await rig.agent.new_session(model="p:b")).run("go")
    await rig.session.run("go")
    await (await rig.agent.new_session(agent="deep")).run("go")
    await (await rig.agent.new_session(agent="deep", effort="xhigh")).run("go")
    for choice in ("max", "default"):
        await rig.session.set_effort(choice)
        await rig.session.run("go")
    assert [each["reasoning_effort"] for each in provider.requests] == [
        "low",
        "medium",
        "high",
        "xhigh",
        "max",
        "medium",
    ]
    with pytest.raises(luff.UsageError, match="not an effort"):
        await rig.session.set_effort("hard")


async def test_the_flag_stays_with_the_session_until_another_replaces_it(luff):
    provider = luff.script(["ok"] * 3)
    await luff("-p", "go", "--effort", "high")
    await luff("-p", "go", "-r", "latest")
    await luff("-p", "go", "-r", "latest", "--effort", "low")
    assert [request["reasoning_effort"] for request in provider.requests] == ["high", "high", "low"]


async def test_the_routes_set_and_show_it(server):
    served = await server(["ok"])
    id = (await served.ok("POST", "sessions", {"effort": "low"}))["id"]
    assert (await served.ok("PATCH", f"sessions/{id}", {"effort": "max"}))["effort"] == "max"


async def test_the_terminal_sets_and_shows_it_and_what_fills_the_window(terminal):
    screen = await terminal([call("list_directory"), "Done."])
    await screen.send("/effort high")
    await screen.until("· high effort ·")
    await screen.send("go")
    await screen.until("Done.")
    await screen.send("/context")
    shown = await screen.until("Results of list_directory")
    figures = shown.replace(",", "")
    rows = [int(tokens) for tokens in re.findall(r"(\d+) +\d+% *$", figures, re.MULTILINE)]
    assert len(rows) >= 4 and f"About {sum(rows)} of" in figures
    assert screen.provider.requests[0]["reasoning_effort"] == "high"


@pytest.mark.parametrize(
    ("model", "api", "path"),
    [
        ("anthropic:claude-opus-5-6", "anthropic", "output_config"),
        ("openai:gpt-6.2-sol", "openai-responses", "reasoning"),
    ],
)
async def test_a_change_keeps_the_prefix_where_it_can_even_across_a_resume(start, hosted, model, api, path):
    provider = hosted(model.partition(":")[0], [[Think("a"), call("change", name="a")], [Think("b"), "one"], "two"])
    rig = await start(model, effort="low", settings=QUIET)
    changing = rig.tools.pause("a")
    await rig.session.send("go")
    await changing.reached()
    await rig.session.set_effort("max")
    changing.open()
    await rig.journal()
    await rig.close()
    again = await start(model, id=rig.session.id, settings=QUIET)
    await again.session.set_effort("default")
    assert (await again.session.run("more")).answer == "two"
    for earlier, later in itertools.pairwise(provider.requests):
        assert later[path]["effort"] == "low" and history(later)[: len(history(earlier))] == history(earlier)
    assert [history(each)[-1][path]["effort"] for each in provider.requests[1:]] == ["max", "medium"]
    assert provider.rejections == []
    assert_valid_for_the_sdk(api, provider.requests[-1])
    if api == "anthropic":  # After results alone, it would count only from the next prompt.
        assert history(provider.requests[1])[-2]["content"][0]["type"] == "text"
        assert ["output-config" in each["anthropic-beta"] for each in provider.headers] == [False, True, True]


async def test_a_server_that_refuses_a_change_in_place_gets_it_at_the_top(start, hosted):
    provider = hosted("openai", ["one", Fail(400, "configuration_update is not supported"), "two"])
    rig = await start("openai:gpt-6.1-terra")
    await rig.session.run("go")
    await rig.session.set_effort("high")
    assert (await rig.session.run("more")).answer == "two" and provider.requests[-1]["reasoning"]["effort"] == "high"


async def test_an_effort_that_the_server_refuses_is_an_error_and_not_dropped(start, serve):
    provider = serve([Fail(400, "unknown field reasoning_effort"), "ok"])
    result = await (await start(None, settings=provider.settings, effort="low")).session.run("go")
    assert (result.outcome, "reasoning_effort" in result.error) == ("failed", True)


async def test_extra_body_merges_in_depth(start, hosted):
    provider = hosted("openai", ["ok"])
    models = {"gpt-6-luna": {"extraBody": {"reasoning": {"mode": "pro", "summary": None}}}}
    rig = await start("openai:gpt-6-luna", effort="low", settings={"providers": {"openai": {"models": models}}})
    await rig.session.run("go")
    assert provider.requests[0]["reasoning"] == {"effort": "low", "mode": "pro"}


def test_an_object_of_another_type_is_not_merged():
    thinking = {"thinking": {"type": "adaptive", "display": "updates"}}
    assert merged(thinking, {"thinking": {"type": "disabled"}}) == {"thinking": {"type": "disabled"}}


@pytest.mark.parametrize(
    ("name", "path", "sent"),
    [
        ("anthropic", "thinking", {"type": "disabled"}),
        ("openai", "reasoning", {"effort": "none"}),
        ("deepseek", "thinking", {"type": "disabled"}),
        ("moonshot", "thinking", {"type": "disabled"}),
        ("gemini", "generationConfig.thinkingConfig", None),
    ],
)
async def test_a_helper_does_not_think_whatever_the_sessions_effort(start, hosted, name, path, sent):
    provider = hosted(name, [verdict("pro"), "ok"])
    await (await start(None, effort="max")).session.run("go")
    assert at(provider.requests[0], path) == sent and "max" not in json.dumps(at(provider.requests[0], path))


async def test_a_helper_that_keeps_missing_its_deadline_is_rested_in_every_process(start, serve):
    provider = serve(itertools.repeat(lambda request: Gate() if request["model"] == "judge" else "ok"), name="t")
    routing = {"strong": ["t:strong"], "fast": ["t:fast"], "utility": ["t:judge"], "deadline": 0.2}
    for _ in range(utility_models.MISSES + 1):
        rig = await start(None, settings=declared(provider, routing=routing))
        await rig.session.run("go")
    assert "no utility model is healthy" in str((await rig.until("model.routed")).opinions)
