"""`auto`: which strategy decides, that none can fail a turn, and when a turn moves up."""

import asyncio
import functools
import itertools
import json

import pytest
from support import APIS, SPENT, Tiers, last, verdict

import luff
from luff.routing import policy, scoring, strategies
from luff.settings.schema import parse
from luff.testing import Fail, Gate, call

FLASH, PRO = verdict("flash"), verdict("pro")


@pytest.fixture
def tiers(serve):
    return functools.partial(Tiers, serve)


async def routes(rig):
    return [(event.model, event.source) for event in await rig.journal("model.routed")]


@pytest.mark.parametrize(
    ("environ", "setting", "chosen"),
    [
        ({"LUFF_MODEL": "a:x", "GEMINI_MODEL": "g"}, "b:y", "a:x"),
        ({"GEMINI_MODEL": "gemini-2.5-pro"}, "b:y", "gemini:gemini-2.5-pro"),
        ({"GEMINI_MODEL": "auto"}, "b:y", "auto"),
        ({"LUFF_MODEL": " ", "GEMINI_MODEL": ""}, "b:y", "b:y"),
        ({}, None, "auto"),
    ],
)
def test_precedence(environ, setting, chosen):
    assert policy.default_choice(parse({"model": {"name": setting}} if setting else {}, ""), environ) == chosen


async def test_a_named_model_beats_the_environment_and_runs_no_classifier(start, tiers, monkeypatch):
    monkeypatch.setenv("LUFF_MODEL", "t:strong")
    rig = await start("t:fast", settings=(t := tiers(fast=["ok"])).settings)
    await rig.session.run("redesign everything")
    assert (t.asked, await routes(rig)) == (["fast"], [("t:fast", "override")])


@pytest.mark.parametrize("api", APIS)
async def test_each_turn_is_classified_once_under_a_schema_and_a_change_is_told(start, tiers, api):
    t = tiers(["hard done"], [call("look", name="a"), "easy done"], [FLASH, PRO], api)
    rig = await start(None, settings=t.settings)
    first, second = await rig.session.run("fix the typo"), await rig.session.run("now redesign it")
    assert (first.models, second.models) == (["t:fast"], ["t:strong"])
    assert t.asked == ["judge", "fast", "fast", "judge", "strong"]
    routed, _, switched = await rig.journal("model.routed", "model.switched")
    assert (routed.source, routed.reason, routed.failed) == ("classifier", "as it seems", False)
    assert routed.latency_ms >= routed.opinions[-1].latency_ms > 0
    assert (switched.previous, switched.model) == ("t:fast", "t:strong")
    replies = [event.usage for event in await rig.journal("reply.finished")]
    assert first.usage == routed.opinions[-1].usage + replies[0] + replies[1]
    asked = json.dumps(t.provider.requests[3])
    assert all(part in asked for part in ('"enum": ["flash", "pro"]', "fix the typo", "easy done", "now redesign it"))
    assert "did a" not in asked and "tools" not in t.provider.requests[3]
    assert not t.provider.rejections


@pytest.mark.parametrize(("score", "model"), [(69, "t:fast"), (70, "t:strong"), (101, "t:strong")])
async def test_the_numerical_classifier_compares_with_its_threshold(start, tiers, score, model):
    reply = json.dumps({"reasoning": "so", "score": score})
    rig = await start(None, settings=tiers(["ok"], ["ok"], [reply], classifier="numerical", threshold=70).settings)
    await rig.session.run("go")
    assert await routes(rig) == [(model, "default" if score > 100 else "numerical-classifier")]


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (Fail(500, "down"), "down"),
        (Gate(), "no answer in 0.2 s"),
        ("I would rather write a poem", "not the JSON"),
        (verdict("ultra"), "not the JSON"),
        ("{" * 100_000, "not the JSON"),
    ],
    ids=["dead", "slow", "babbling", "inventive", "endless"],
)
async def test_a_bad_classifier_never_fails_a_turn(start, tiers, reply, why):
    deadline = 0.2 if isinstance(reply, Gate) else 60
    rig = await start(None, settings=tiers(["ok"], judge=[reply], deadline=deadline).settings)
    assert (await rig.session.run("go")).answer == "ok"
    (routed,) = await rig.journal("model.routed")
    assert (routed.model, routed.source, routed.failed) == ("t:strong", "default", True)
    assert why in routed.reason


async def test_a_server_that_takes_no_schema_is_asked_without_and_may_fence_its_json(start, tiers):
    t = tiers(fast=["ok"], judge=[Fail(400, "response_format is unavailable"), f"```json\n{FLASH}\n```"])
    rig = await start(None, settings=t.settings)
    assert (await rig.session.run("go")).models == ["t:fast"]
    assert ["response_format" in request for request in t.provider.requests[:2]] == [True, False]


async def test_a_cancel_ends_routing_and_a_steer_joins_the_first_request(start, tiers):
    gates = Gate(), Gate()
    t = tiers(["ok"], judge=[gates[0], [gates[1], PRO]], deadline=60)
    rig = await start(None, settings=t.settings)
    await rig.session.send("go")
    await gates[0].reached()
    await rig.session.cancel()
    assert await rig.outcomes() == [("cancelled", "cancelled")]
    await rig.session.send("again")
    await gates[1].reached()
    await rig.session.send("use tabs", when="now")
    gates[1].open()
    await rig.journal()
    assert t.asked == ["judge", "judge", "strong"] and "use tabs" in last(t.provider.requests[-1])


async def test_own_strategies_come_before_classifiers_and_one_that_goes_wrong_is_passed_over(start, tiers):
    def broken(request):
        raise KeyError("oops")

    def elsewhere(request):
        return luff.RouteChoice("other:model", "it is cheap")

    async def docs(request):
        return luff.RouteChoice("fast", "only prose") if "docs" in request.text else None

    t = tiers(["ok"], ["ok"], [PRO])
    rig = await start(None, settings=t.settings, strategies=[broken, lambda request: "fast", elsewhere, docs])
    await rig.session.run("the docs")
    await rig.session.run("the code")
    assert await routes(rig) == [("t:fast", "docs"), ("t:strong", "classifier")]
    said = (await rig.until("model.routed")).opinions[4:]
    assert [(each.failed, each.model) for each in said] == [
        (True, None),
        (True, None),
        (False, None),
        (False, "t:fast"),
    ]
    assert "KeyError" in said[0].reason and "RouteChoice" in said[1].reason and "neither tier" in said[2].reason


async def test_if_routing_itself_fails_the_configured_model_is_used(start, tiers, monkeypatch):
    monkeypatch.setattr(strategies, "request_for", lambda thread: 1 / 0)
    rig = await start(None, settings=tiers(["ok"]).settings)
    assert (await rig.session.run("go")).answer == "ok"
    routed = await rig.until("model.routed", model="t:strong", source="router-exception", failed=True)
    assert "ZeroDivisionError" in routed.reason


async def test_a_spent_fast_model_gives_way_to_the_strong_one_and_is_then_not_picked(start, tiers):
    t = tiers(["one", "two"], [SPENT], [FLASH, FLASH])
    rig = await start(None, settings=t.settings, on_question=lambda question: pytest.fail("nobody need be asked"))
    assert [(await rig.session.run(text)).answer for text in "ab"] == ["one", "two"]
    assert await routes(rig) == [("t:fast", "classifier"), ("t:strong", "default")]
    assert "t:fast, which is unavailable (quota" in (await rig.journal("model.routed"))[1].opinions[-2].reason


async def test_fallback_comes_before_any_classifier(start, tiers):
    t = tiers([SPENT], ["one", "two"], [PRO])
    rig = await start(None, settings=t.settings)
    assert [(await rig.session.run(text)).answer for text in "ab"] == ["one", "two"]
    assert (await routes(rig), t.asked.count("judge")) == ([("t:strong", "classifier"), ("t:fast", "fallback")], 1)


async def test_planning_is_strong_and_carrying_out_the_plan_is_fast(start, tiers):
    done = call("update_plan", items=[{"text": "do it", "status": "completed"}])
    t = tiers(
        [call("present_plan", plan="1. do it"), call("update_plan", items=["do it"]), "ok", "ok"], [done, "ok"], [PRO]
    )
    rig = await start(None, settings=t.settings, approval_mode="plan", on_question=lambda question: True)
    for text in ("plan it", "go on", "something new"):
        await rig.session.run(text)
    assert await routes(rig) == [("t:strong", "approval-mode"), ("t:fast", "approval-mode"), ("t:strong", "classifier")]


@pytest.mark.parametrize(
    ("steps", "why"),
    [
        ([call("look", name="a")] * 3, "same result 3 times"),
        ([call("read_file", path=name) for name in "abc"], "failed in 3 steps"),
        ([step for name in "abc" for step in (call("look", name=name), call("read_file", path="x"))], "failed 3 times"),
    ],
)
async def test_a_turn_that_flounders_moves_up_and_the_next_starts_afresh(start, tiers, steps, why):
    rig = await start(None, settings=tiers(["rescued"], [*steps, "easy"], [FLASH, FLASH]).settings)
    assert [(await rig.session.run(text)).answer for text in "ab"] == ["rescued", "easy"]
    assert why in (await rig.until("model.routed", source="escalation", model="t:strong")).reason


async def test_failures_side_by_side_and_denials_are_no_evidence(start, tiers):
    steps = [[call("read_file", path=name) for name in "abc"], *(call("risky", name=name) for name in "abc"), "done"]
    rig = await start(None, settings=tiers(fast=steps, judge=[FLASH]).settings)
    assert (await rig.session.run("go")).models == ["t:fast"]


@pytest.mark.parametrize(("rating", "model"), [(PRO, "strong"), (FLASH, "fast")])
async def test_a_steer_is_delivered_before_it_is_classified_and_a_hard_one_moves_the_turn_up(
    start, tiers, rating, model
):
    replying, judging, working = Gate(), Gate(), Gate()
    fast = [replying, [working, call("look", name="a")], "done"]
    rig = await start(None, settings=(t := tiers(["done"], fast, [FLASH, [judging, rating]], deadline=60)).settings)
    await rig.session.send("rename it")
    await replying.reached()
    await rig.session.send("and make it thread-safe", when="now")
    await asyncio.gather(working.reached(), judging.reached())
    judging.open()
    await rig.until("model.assessed", harder=model == "strong")
    working.open()
    assert await rig.outcomes() == [("completed", None)]
    assert t.asked[-1] == model


async def test_the_second_correction_is_read_by_the_strong_model_and_a_resume_stays_there(start, tiers):
    gates = Gate(), Gate(), Gate()
    t = tiers([gates[2], "done"], gates[:2], itertools.repeat(FLASH))
    rig = await start(None, settings=t.settings)
    await rig.session.send("go")
    for gate, text in zip(gates, ("no", "not that"), strict=False):
        await gate.reached()
        await rig.session.send(text, when="now")
    await gates[2].reached()
    await rig.session.cancel()
    await rig.journal()
    await rig.session.resume()
    assert await routes(rig) == [("t:fast", "classifier"), *[("t:strong", "escalation")] * 2]


async def test_a_turn_does_not_move_up_to_a_model_that_is_out(start, tiers):
    fast = ["stand-in", *[call("look", name="a")] * 3, "done"]
    t = tiers([SPENT], fast, [PRO, FLASH])
    await (await start(None, settings=t.settings)).session.run("spend it")
    t.settings["routing"]["onFailure"] = "stop"
    rig = await start(None, settings=t.settings)
    assert (await rig.session.run("go")).answer == "done"
    assert "t:strong is unavailable" in (await rig.until("model.routed", source="escalation", model="t:fast")).reason


async def test_a_subagent_works_on_its_parents_pick_with_no_classifier_of_its_own(start, tiers):
    t = tiers(fast=[call("delegate", task="alpha"), "report", "done"], judge=[FLASH])
    assert (await (await start(None, settings=t.settings)).session.run("go")).answer == "done"
    assert t.asked == ["judge", "fast", "fast", "fast"]


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"routing": {"classifier": "numeric"}}, "routing.classifier.*numerical"),
        ({"routing": {"threshold": 0}}, "routing.threshold"),
        ({"routing": {"deadline": "2s"}}, "routing.deadline"),
        ({"routing": {"localClassifier": "embeded"}}, "routing.localClassifier"),
        ({"routing": {"localClassifier": "openai:gpt-6-luna"}}, "routing.localClassifier.*not on this machine"),
        ({"routing": {"examples": "none.jsonl"}}, "routing.examples.*none.jsonl"),
        ({"routing": {"strategies": ["no_such_module:f"]}}, "routing.strategies.*no_such_module"),
        ({"experimental": {"gemmaModelRouter": {"enabled": "yes"}}}, "gemmaModelRouter.enabled"),
        ({"experimental": {"gemmaModelRouter": {"enabled": True, "classifier": {"host": "9379"}}}}, "classifier.host"),
    ],
)
async def test_a_bad_setting_names_its_key(start, monkeypatch, settings, key):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    with pytest.raises(luff.UsageError, match=key):
        await start([], settings=settings)


def test_apgr_is_a_half_for_chance_and_rewards_the_right_order():
    best, chance, worst = scoring.gains([1, 0, 0, 0], scores=[0.9, 0.1, 0.2, 0.3], lengths=[1, 2, 3, 4])
    assert (best.apgr, chance.apgr, worst.apgr) == (0.875, 0.5, 0.125)


async def test_explain_shows_every_strategy_and_runs_no_turn(luff, tiers):
    luff.configure((t := tiers(judge=[verdict("flash", "tiny \x1b[31m"), FLASH])).settings)
    text = (await luff("route", "explain", "fix the typo")).out
    assert "→ classifier" in text and "t:fast, by classifier" in text and "\x1b" not in text
    shown = (await luff("route", "explain", "fix it", "--approval-mode", "plan", "-o", "json")).json
    assert (shown["model"], shown["source"], t.asked) == ("t:strong", "approval-mode", ["judge", "judge"])
    assert [each["strategy"] for each in shown["opinions"]] == [
        *("fallback", "override", "approval-mode", "escalation", "classifier", "default")
    ]


async def test_stats_give_each_models_share_cost_and_saving(luff, start, tiers):
    t = tiers(["ok"], ["ok"] * 3, [FLASH] * 3 + [PRO])
    prices = {"strong": 10, "fast": 1, "judge": 1}
    t.settings["providers"]["t"]["models"] = {
        name: {"price": {"input": at, "output": at}} for name, at in prices.items()
    }
    luff.configure(t.settings)
    rig = await start(None, settings=True)
    for text in "abcd":
        await rig.session.run(text)
    fast, strong = (await luff("route", "stats", "-o", "json")).json["models"]
    assert (fast["model"], fast["share"], strong["share"], strong["saving"]) == ("t:fast", 0.75, 0.25, 0)
    assert fast["saving"] == pytest.approx(fast["cost"] * 9) and fast["cost"] > 0
    assert "classifier 4" in (await luff("route", "stats")).out


async def test_eval_scores_accuracy_or_apgr_beside_the_baselines(luff, tiers, workspace):
    luff.configure(tiers(judge=itertools.repeat(lambda request: PRO if "!" in last(request) else FLASH)).settings)
    rows = {"why!": True, "a rather long and easy one": False, "rename it": False, "subtle": True}
    for name, field in {
        "tiers": lambda hard: {"tier": "strong" if hard else "fast"},
        "runs": lambda hard: {"success": {"t:strong": True, "fast": not hard}},
    }.items():
        (workspace / name).write_text(
            "".join(json.dumps({"text": text, **field(hard)}) + "\n" for text, hard in rows.items())
        )
    scores = (await luff("route", "eval", "tiers", "-o", "json")).json["routers"]
    assert [(each["accuracy"], each["hard_to_fast"]) for each in scores] == [(0.75, 0.5), (0.5, 0.75), (0.25, 1)]
    assert "router         0.625" in (await luff("route", "eval", "runs")).out
    (workspace / "bad").write_text('{"text": "a", "tier": "fast"}\n{"text": "b"}')
    assert "bad, line 2 needs" in (await luff("route", "eval", "bad")).err


async def test_a_project_cannot_say_where_requests_are_classified(luff, tiers, workspace):
    luff.configure(tiers(["ok"], classifier="off").settings)
    (workspace / ".luff").mkdir()
    gemma = {"gemmaModelRouter": {"enabled": True}}
    (workspace / ".luff/settings.json").write_text(
        json.dumps({"routing": {"strategies": ["os:abort"]}, "experimental": gemma})
    )
    done = await luff("-p", "go", "--trust")
    assert done.out == "ok\n" and "'routing.strategies'" in done.err and "'experimental.gemmaModelRouter'" in done.err


async def test_the_terminal_says_what_was_picked_and_that_gemma_needs_a_restart(luff, terminal, tiers):
    luff.configure(tiers(fast=["Fixed"], judge=[verdict("flash", "one word")]).settings)
    term = await terminal(None, "fix the typo", ready="Fixed")
    assert "t:fast · classifier: one word" in await term.until("t:fast (auto: fast)")
    await term.send("/settings gemma")
    await term.until("Needs a restart")
