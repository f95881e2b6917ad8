"""What the faces can do with a session, the library can too; and one declaration serves them all."""

import pytest
from support import everything, last, posix_only

import luff
from luff import commands
from luff.testing import Gate, call

BY_NAME = {command.name: command for command in commands.COMMANDS}


async def test_a_budget_of_the_sessions_own_ends_its_turn(start):
    rig = await start([call("change", name="a"), "never asked for"])
    await rig.session.configure(budget=luff.Budget(steps=1))
    assert (await rig.session.run("go")).reason == "max_steps"


@pytest.mark.parametrize("budget", [{"steps": 0}, {"time": float("nan")}, {"cost": -1}, {"time": float("inf")}])
async def test_a_budget_that_makes_no_sense_is_refused(start, budget):
    rig = await start([])
    with pytest.raises(luff.UsageError, match=next(iter(budget))):
        await rig.session.configure(budget=luff.Budget(**budget))


async def test_a_new_session_can_narrow_the_agents_mode_and_never_widen_it(start):
    rig = await start([], approval_mode="auto_edit")
    sessions = [await rig.agent.new_session(approval_mode=mode) for mode in ("plan", "yolo")]
    assert [(await each.summary()).config.approval_mode for each in sessions] == ["plan", "auto_edit"]


@posix_only
async def test_a_job_is_stopped_by_its_id(start):
    serve = call("shell", command="sleep 600", background=True).with_id("j")
    rig = await start([serve, [gate := Gate(), "started"], "it has stopped"], approval_mode="yolo")
    await rig.session.send("go")
    await gate.reached()
    await rig.session.stop_job("j")
    assert (await rig.until("tool.finished", call="j")).is_error
    with pytest.raises(luff.NotFoundError, match="no running job"):
        await rig.session.stop_job("j")


async def test_a_side_question_to_an_idle_session_leaves_no_trace(start):
    rig = await start(["the answer", "on the side", "ok"])
    await rig.session.run("the task")
    await rig.session.ownership.vacated(20)
    text = (await rig.session.side_question("Why?")).text
    await rig.session.run("more")
    assert (text, "Why?" in last(rig.requests[1]), "the answer" in everything(rig.requests[1])) == (
        "on the side",
        True,
        True,
    )
    assert "Why?" not in everything(rig.requests[2])


async def test_a_side_question_needs_a_conversation(start):
    rig = await start([])
    with pytest.raises(luff.ConflictError, match="nothing to ask about"):
        await rig.session.side_question("Why?")


async def test_deleting_cancels_the_turn_first(start):
    rig = await start([gate := Gate()])
    await rig.session.send("go")
    await gate.reached()
    await rig.session.delete()
    with pytest.raises(luff.NotFoundError):
        await rig.agent.session(rig.session.id)


@pytest.mark.parametrize(
    ("name", "given", "cause"),
    [
        ("send", {}, "text"),
        ("send", {"text": "x", "images": ["/etc/passwd"]}, "base64"),
        ("send", {"text": "x", "when": "\ud800"}, "surrogate"),
        ("configure", {"budget": {"step": 1}}, "step"),
        ("configure", {"model": ["a:b"]}, "model"),
        ("resume", {"turn": "t"}, "turn"),
    ],
)
def test_fields_from_json_are_checked(name, given, cause):
    with pytest.raises(luff.UsageError, match=cause):
        commands.parse(BY_NAME[name], given)


async def test_standard_input_has_the_commands_that_the_routes_have(luff):
    luff.script([call("read_file", path="absent"), "never asked for"])
    running = await luff.start("--input-format", "stream-json", "-o", "stream-json", stdin=-1)
    running.send(type="configure", budget={"steps": 1})
    running.send(type="send", text="go")
    assert (await running.until("turn.ended"))["reason"] == "max_steps"
    running.send(type="rewrite_history")
    assert "clear_goal" in (await running.until("notice"))["text"]
