"""Goals, `until` commands and budgets."""

import itertools

import pytest
from support import MARKER, Cast, assert_each_extends_the_last, everything, last, posix_only

import luff
from luff.core.features.checks import IDLE_ROUNDS
from luff.testing import Gate, call

THIRD_TIME = "echo x >> tries; echo try $(grep -c x tries); [ $(grep -c x tries) -ge 3 ]"
MET = call("report_goal", status="met", summary="I checked")


def changes():
    return (call("change", name=str(number)) for number in itertools.count())


def priced(provider):
    settings = provider.settings
    settings["providers"]["loopback"]["models"] = {"scripted": {"price": {"input": 1000, "output": 1000}}}
    return settings


@posix_only
async def test_until_fails_twice_and_then_passes(start):
    rig = await start(["first", "second", "third"])
    result = await rig.session.run("fix it", until=THIRD_TIME)
    assert (result.outcome, result.answer) == ("completed", "third")
    assert [event.decision for event in await rig.journal("check.finished")] == ["continue", "continue", "allow"]
    assert "try 1" in last(rig.requests[1]) and "try 2" in last(rig.requests[2])
    assert MARKER not in everything(rig.requests[2])
    assert_each_extends_the_last(rig.requests)


@posix_only
async def test_an_until_that_never_passes_ends_at_the_budget_and_can_be_resumed(luff, workspace):
    provider = luff.script(itertools.repeat("I tried."))
    done = await luff("-p", "--until", "test -f made", "--max-steps", "3", "--session-id", "s")
    assert (done.code, len(provider.requests)) == (4, 3)
    assert "limit of 3 steps" in done.err and "Not yet reached: until `test -f made` passes" in done.err
    (workspace / "made").touch()
    done = await luff("-p", "-r", "s", "--max-steps", "9")
    assert done.code == 0 and "The command passes." in done.err


@posix_only
async def test_a_model_that_only_talks_is_given_up_on(start):
    rig = await start(itertools.repeat("It cannot be done."))
    assert (await rig.session.run("fix it", until="false")).reason == "no_progress"
    assert len(rig.requests) <= IDLE_ROUNDS + 1


@posix_only
async def test_a_steer_does_not_wait_for_the_command_and_voids_its_verdict(start, workspace):
    rig = await start(["done", call("write_file", path="quick", content=""), "done again"], approval_mode="auto_edit")
    await rig.session.send("fix it", until="test -f quick || sleep 600")
    await rig.until("check.started")
    await rig.session.send("make the file quick")
    assert await rig.outcomes() == [("completed", None)]
    assert [event.decision for event in await rig.journal("check.finished")] == ["allow"]


async def test_a_deny_rule_holds_for_the_command(start):
    rig = await start(["done"], settings={"permissions": {"deny": ["shell(git push *)"]}})
    result = await rig.session.run("ship", until="git push")
    assert result.reason == "blocked" and "shell(git push *)" in result.error


async def test_a_goal_keeps_the_turn_going_until_it_is_reported(start):
    rig = await start(["I stop early.", call("change", name="a"), MET, "It is met.", "No goal now."])
    assert (await rig.session.run("go", goal="a is changed")).answer == "It is met."
    assert "a is changed" in last(rig.requests[0]) and "goal is still open" in last(rig.requests[1])
    assert (await rig.session.run("thanks")).answer == "No goal now."


async def test_a_session_with_no_goal_is_not_offered_the_tool(start):
    rig = await start(["ok", MET, "ok"])
    await rig.session.run("hello")
    await rig.session.run("go", goal="anything")
    offered = ["report_goal" in [tool["function"]["name"] for tool in each["tools"]] for each in rig.requests]
    assert offered == [False, True, True]
    assert len(await rig.journal("context.rebased")) == 1


async def test_a_blocked_goal_fails_the_run_and_says_why(luff):
    luff.script([call("report_goal", status="blocked", summary="no password"), "I need the password."])
    done = await luff("-p", "--goal", "deploy it")
    assert (done.code, done.out) == (1, "I need the password.\n") and "blocked: no password" in done.err


async def test_a_cancel_pauses_the_goal_and_a_resume_takes_it_up(start):
    rig = await start([Gate(), "An answer.", "Not yet.", MET, "Met."])
    await rig.session.send("go", goal="all green")
    await rig.until("step.started")
    await rig.session.cancel()
    await rig.journal()
    assert (await rig.session.run("a question on the side")).answer == "An answer."
    await rig.session.resume()
    assert (await rig.journal("turn.ended"))[-1].answer == "Met."


async def test_a_goal_is_set_by_a_steer_survives_a_crash_and_can_be_dropped(start):
    rig = await start([[first := Gate(), "Done."], second := Gate(), "Not yet.", [third := Gate(), "Stopping."]])
    await rig.session.send("go")
    await first.reached()
    await rig.session.send("and get it green", goal="all green")
    first.open()
    await second.reached()
    await rig.crash()
    await rig.session.resume()
    await third.reached()
    assert await rig.session.clear_goal()
    third.open()
    assert await rig.outcomes() == [("completed", None)]


@pytest.mark.parametrize("given", [{"goal": " "}, {"until": "a\0"}, {"goal": "x" * 9000}, {"until": 7}])
async def test_a_bad_goal_is_refused_and_nothing_is_stored(start, given):
    rig = await start([])
    with pytest.raises(luff.UsageError, match=next(iter(given))):
        await rig.session.send("go", **given)
    assert await rig.journal("message.accepted") == []


@pytest.mark.parametrize(("flag", "amount"), [("steps", "3"), ("tokens", "1"), ("cost", "0.001"), ("time", "3")])
async def test_each_budget_ends_the_run_with_an_account_and_a_larger_one_resumes_it(luff, serve, flag, amount):
    writes = [call("write_file", path=f"f{number}", content="") for number in range(3)]
    provider = serve([*writes, *[Gate()] * (flag == "time"), "All done."])
    luff.configure(priced(provider))
    done = await luff("-p", "go", "--approval-mode", "auto_edit", f"--max-{flag}", amount, "-o", "json")
    assert (done.code, done.json["reason"]) == (4, f"max_{flag}")
    assert "Changed: f0" in done.err and "Continue with: luff -p -r" in done.err
    done = await luff("-p", "-r", "latest", "--approval-mode", "auto_edit", f"--max-{flag}", "1000000")
    assert (done.code, done.out) == (0, "All done.\n")


async def test_the_cost_of_subagents_counts(start, serve):
    cast = Cast([call("delegate", task="helper"), "never"], helper=changes())
    rig = await start(None, settings=priced(serve(cast)), max_cost=20)
    result = await rig.session.run("go")
    assert result.reason == "max_cost" and result.usage.cost >= 20
    assert len(cast.requests["main"]) == 1 < len(cast.requests["helper"])


async def test_a_cost_budget_needs_a_price(luff):
    provider = luff.script(["never"])
    done = await luff("-p", "go", "--max-cost", "1")
    assert (done.code, provider.requests) == (2, [])
    assert "providers.loopback.models.scripted.price" in done.err


async def test_a_session_over_http_has_its_own_budget_and_goal(server):
    api = await server(["Not yet.", "Nor now.", MET, "Met."])
    session = f"sessions/{(await api.ok('POST', 'sessions', {'budget': {'steps': 2}}))['id']}"
    await api.ok("POST", f"{session}/messages", {"text": "go", "goal": "all green"})
    await api.until(session, "turn.ended", reason="max_steps")
    assert (await api.request("PATCH", session, {"budget": {"cost": 1}}))[0] == 422
    assert (await api.ok("PATCH", session, {"budget": {"steps": 9}}))["goal"] == {"text": "all green"}
    await api.ok("POST", f"{session}/resume")
    await api.until(session, "turn.ended", answer="Met.")
    assert (await api.ok("GET", session))["goal"] is None


@posix_only
async def test_the_command_is_run_again_after_work_that_a_stop_hook_asked_for(start, workspace):
    (workspace / "ok").touch()
    steps = ["done", call("shell", command="rm ok"), "tidied", call("shell", command="touch ok"), "mended"]
    rig = await start(steps, hooks=[luff.Hook("stop", lambda about: {"decision": "continue"})], approval_mode="yolo")
    assert (await rig.session.run("go", until="test -e ok")).answer == "mended"


@posix_only
async def test_a_goal_that_was_dropped_says_no_more_to_the_model(start):
    rig = await start(["I tried.", "4"], max_steps=1)
    await rig.session.run("go", until="false")
    await rig.session.clear_goal()
    await rig.session.run("what is 2 + 2?")
    assert last(rig.requests[1]) == "what is 2 + 2?"


async def test_a_goal_that_plan_mode_keeps_waiting_is_no_success(luff):
    luff.script(["A plan."])
    done = await luff("-p", "--until", "false", "--approval-mode", "plan")
    assert done.code == 1 and "Not yet reached" in done.err
