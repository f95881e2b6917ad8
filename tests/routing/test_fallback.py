"""Retries and switches that need nobody's answer."""

import itertools
import json
import socket

import pytest
from support import SPENT, THROTTLED, Gate, declared, last, leave_open

from luff.testing import Fail, ScriptedModel, call


def models(*scripts, windows=()):
    return tuple(
        ScriptedModel(steps, name=name, window=window or 128_000)
        for (steps, window), name in zip(itertools.zip_longest(scripts, windows), "abc", strict=False)
    )


def counts(chain):
    return [len(model.requests) for model in chain]


async def test_brief_throttles_do_not_move_the_session(start):
    rig = await start(chain := models([THROTTLED, THROTTLED, "strong"], []))
    assert ((await rig.session.run("task")).answer, counts(chain)) == ("strong", [3, 0])


async def test_the_backup_carries_on_in_the_same_turn_and_no_tool_runs_twice(start):
    rig = await start(
        chain := models(
            [call("change", name="one"), *[THROTTLED] * 3], [call("change", name="two").with_id("b"), "done"]
        )
    )
    result = await rig.session.run("task")
    assert (result.answer, result.models, rig.tools.ran, counts(chain)) == (
        "done",
        ["test:a", "test:b"],
        ["one", "two"],
        [4, 2],
    )
    (switch,) = await rig.journal("model.switched")
    assert (switch.previous, switch.model, switch.kind, "Slow down" in switch.reason) == (
        "test:a",
        "test:b",
        "rate_limit",
        True,
    )
    assert [event.model for event in await rig.journal("tool.started")] == ["test:a", "test:b"]


async def test_one_budget_covers_the_chain_and_the_error_lists_each_model(start):
    rig = await start(chain := models(*[itertools.repeat(THROTTLED)] * 3))
    result = await rig.session.run("task")
    assert (result.reason, counts(chain)) == ("rate_limit", [3, 3, 10])
    assert all(f"test:{name} failed (rate_limit)" in result.error for name in "abc")


async def test_backoff_is_under_ten_seconds_in_all(start, clock):
    rig = await start(models(*[itertools.repeat(Fail(503, "Busy"))] * 2))
    await rig.session.send("task")
    waits = []
    async for event in rig.session.events(until_idle=True):
        if event.type == "model.waiting":
            waits.append(event.until - event.time)
            clock(waits[-1])
            await rig.session.send("Any message makes the runner look at the clock.", when="batch")
    assert (len(waits), 3 < sum(waits) < 10) == (11, True)


async def test_a_spent_quota_is_asked_once_and_then_skipped_by_every_session_until_it_resets(start, clock):
    chain = models([Fail(429, "Daily quota. Try again in 2h."), "a again"], ["b"] * 3)
    rig, other = await start(chain), await start(chain)
    assert [(await each.session.run("task")).answer for each in (rig, rig, other)] == ["b"] * 3
    assert (counts(chain), await rig.journal("model.waiting")) == ([1, 3], [])
    assert "skipped test:a (quota, for another 2.0 h)" in (await other.journal("model.switched"))[0].reason
    clock(7200)
    assert (await rig.session.run("task")).answer == "a again"
    assert [event.model for event in await rig.journal("model.switched")] == ["test:b", "test:a"]


async def test_a_throttled_model_is_probed_once_a_turn_until_it_recovers(start):
    steps = [call("look", name="x"), "b"]
    rig = await start(chain := models([*[THROTTLED] * 4, "a", THROTTLED, "a"], steps * 2))
    seen = [((await rig.session.run("task")).answer, len(chain[0].requests)) for _ in range(4)]
    assert seen == [("b", 3), ("b", 4), ("a", 5), ("a", 7)]


async def test_a_long_delay_is_not_slept_through_if_there_is_a_backup(start):
    rig = await start(chain := models([Fail(429, "Later", {"Retry-After": "3600"})], ["b", "b"]))
    assert ([(await rig.session.run("task")).answer for _ in range(2)], counts(chain)) == (["b", "b"], [1, 2])


async def test_a_delay_of_up_to_a_minute_is_waited_out_and_a_steer_joins_the_next_request(start, clock):
    rig = await start(chain := models([Fail(429, "Later", {"Retry-After": "59"}), "a"], []))
    await rig.session.send("task")
    waiting = await rig.until("model.waiting")
    assert waiting.until - waiting.time == pytest.approx(59, abs=2)
    await rig.session.send("first", when="now")
    await rig.until("message.acknowledged")
    assert counts(chain) == [1, 0]
    clock(59)
    await rig.session.send("second")
    assert (await rig.outcomes(), "first" in last(chain[0].requests[1])) == ([("completed", None)], True)


@pytest.mark.parametrize("failure", [Fail(400, "Content Exists Risk"), Fail(400, "prompt is too long")])
async def test_a_policy_block_or_an_overflow_never_falls_back(start, failure):
    rig = await start(chain := models([failure], []))
    assert ((await rig.session.run("task")).outcome, counts(chain)) == ("failed", [1, 0])


async def test_a_model_whose_window_is_too_small_is_skipped_with_the_reason(start):
    rig = await start(chain := models(["ok", SPENT], [], ["c"], windows=[200_000, 8000, 128_000]))
    await rig.session.run("word " * 72_000)
    assert ((await rig.session.run("more")).answer, counts(chain)) == ("c", [2, 0, 1])
    assert "test:b (its window of 8,000 tokens is too small" in (await rig.journal("model.switched"))[0].reason


async def test_a_small_backup_never_gets_an_oversized_request_however_much_is_sent(start):
    chain = models([SPENT], [[gate := Gate(), "b"], *["b"] * 3], windows=[200_000, 8000])
    rig = await start(chain)
    await rig.session.send("task")
    await gate.reached()
    for _ in range(3):
        await rig.session.send("永" * 5000)
    gate.open()
    assert await rig.outcomes() == [("completed", None)]
    assert max(len(json.dumps(request, ensure_ascii=False).encode()) for request in chain[1].requests) < 8000 * 4


async def test_with_no_candidate_left_it_goes_back_to_the_model_it_was_on(start):
    first, second = models(["a", "a again"], [SPENT])
    rig = await start(first, settings={"routing": {"onFailure": "switch"}})
    await rig.session.run("task")
    await rig.session.set_model(second)
    assert (await rig.session.run("more")).answer == "a again"


async def test_an_unreachable_host_rules_out_all_its_models(start, serve):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        settings = declared(serve(["up"], name="up"))
        settings["providers"]["down"] = {"api": "gemini", "baseUrl": f"http://127.0.0.1:{unused.getsockname()[1]}"}
        rig = await start("down:big,down:small,up:m", settings=settings)
        assert (await rig.session.run("task")).answer == "up"
    assert [event.model for event in await rig.journal("model.failed")] == ["down:big"]


@pytest.mark.parametrize("refusal", [Fail(403, "Country, region, or territory not supported"), Fail(401, "Bad key")])
async def test_a_refused_region_or_key_is_not_tried_with_another_model(start, serve, refusal):
    a, b = serve([refusal], name="a"), serve(["b"], name="b")
    rig = await start("a:big,a:small,b:m", settings=declared(a, b))
    assert ((await rig.session.run("task")).answer, len(a.requests)) == ("b", 1)


async def test_a_link_without_a_key_is_named_at_the_start_and_passed_over(start, serve, caplog):
    rig = await start("anthropic:claude-opus-5-5,a:m", settings=declared(serve(["a"], name="a")))
    assert ("ANTHROPIC_API_KEY" in caplog.text, (await rig.session.run("task")).answer) == (True, "a")


async def test_a_silent_stream_is_given_up_on_and_the_retry_has_the_steer(connect, no_backoff):
    rig = await connect([["One chunk", gate := Gate()], "Whole."], idleTimeout=0.5)
    await rig.session.send("task")
    await gate.reached()
    await rig.session.send("steer")
    assert (await rig.outcomes(), "steer" in last(rig.requests[1])) == ([("completed", None)], True)


@pytest.mark.parametrize(
    ("entry", "failure", "asks"),
    [
        ({}, THROTTLED, False),
        ({}, SPENT, True),
        ({"actions": {"quota": "silent"}}, SPENT, False),
        ({"actions": {"transient": "prompt"}}, THROTTLED, True),
    ],
)
async def test_under_auto_only_transient_failures_switch_unasked_unless_the_policy_differs(
    start, serve, entry, failure, asks
):
    work = serve([failure, "small"], name="work")
    routing = {"strong": [{"model": "work:big", "maxAttempts": 1, **entry}], "fast": ["work:small"]}
    rig = await start("auto", settings=declared(work, routing=routing), on_question=lambda question: True)
    assert (await rig.session.run("task")).models == ["work:small"]
    assert [event.type for event in await rig.journal("question.asked", "model.switched")] == [
        "question.asked"
    ] * asks + ["model.switched"]


async def test_a_policy_can_make_a_throttle_terminal(start, serve):
    work = serve([Fail(429, "Slow down"), "small", "small"], name="work")
    strong = {"model": "work:big", "maxAttempts": 1, "stateTransitions": {"rate_limit": "terminal"}}
    rig = await start(
        "auto", settings=declared(work, routing={"strong": [strong], "fast": ["work:small"]}), on_question=leave_open
    )
    assert [(await rig.session.run("task")).models for _ in range(2)] == [["work:small"]] * 2


async def test_a_switch_starts_a_new_cache_key(start, serve, monkeypatch):
    provider = serve([call("look", name="x"), SPENT, "done"], api="openai-responses")
    monkeypatch.setenv("OPENAI_BASE_URL", provider.base_url)
    await (await start("openai:big,openai:small")).session.run("task")
    first, second, third = (request["prompt_cache_key"] for request in provider.requests)
    assert first == second != third


class TestABadRequest:
    BAD = Fail(400, "Provider returned error")

    async def test_it_goes_to_the_next_model_once_and_marks_no_health(self, start):
        first, second = ScriptedModel([self.BAD, "From a."], name="a"), ScriptedModel(["From b."], name="b")
        rig = await start((first, second))
        assert [(await rig.session.run(text)).answer for text in ("one", "two")] == ["From b.", "From a."]

    async def test_when_two_models_object_a_third_is_not_asked(self, start):
        models = tuple(ScriptedModel([self.BAD], name=name) for name in "abc")
        result = await (await start(models)).session.run("go")
        assert (result.reason, [len(model.requests) for model in models]) == ("bad_request", [1, 1, 0])

    async def test_it_needs_the_usual_consent(self, start):
        first, second = ScriptedModel([self.BAD], name="a"), ScriptedModel([], name="b")
        rig = await start((first, second), on_question=lambda question: False)
        assert (await rig.session.run("go")).reason == "bad_request" and second.requests == []

    async def test_with_no_image_in_the_history_none_is_dropped(self, start):
        rig = await start([Fail(400, "The image could not be pulled")])
        await rig.session.run("go")
        assert await rig.journal("context.rebased") == []
