"""The task list, plan mode, and the agent's own questions."""

import pytest
from support import assert_each_extends_the_last, everything, last, leave_open

from luff.testing import Gate, call

WRITE = call("write_file", path="built", content="x")
PRESENT = call("present_plan", plan="The plan.")


def results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


async def test_ids_last_and_an_update_names_its_steer(start):
    steps = [
        call("update_plan", items=["Read", "Write", "Ship"]),
        gate := Gate(),
        call(
            "update_plan",
            items=[{"id": 1, "text": "Skim"}, {"text": "Ship", "status": "cancelled"}, "Test"],
            change="CANCEL_TASK",
            message="do not SHIP",
        ),
        "ok",
    ]
    rig = await start(steps)
    await rig.session.send("task")
    await gate.reached()
    steer, _ = await rig.session.send("Please do not ship"), await rig.session.send("Thanks")
    gate.open()
    first, second = await rig.journal("plan.updated")
    assert ([item.id for item in second.items], first.message, second.message, second.change) == (
        ["1", "3", "4"],
        None,
        steer.id,
        "CANCEL_TASK",
    )
    assert [(each.what, each.item.id) for each in second.changes] == [
        ("reworded", "1"),
        ("cancelled", "3"),
        ("added", "4"),
        ("removed", "2"),
    ]


async def test_plan_mode_only_reads_whatever_the_rules_allow(start, workspace):
    calls = [
        WRITE,
        call("shell", command="touch built"),
        call("change", name="c"),
        call("shell", command="ls"),
        call("look", name="l"),
    ]
    rig = await start([calls, "ok"], approval_mode="plan", settings={"permissions": {"allow": ["shell", "write_file"]}})
    result = await rig.session.run("task")
    assert ([each.name for each in result.denied], rig.tools.ran, list(workspace.iterdir())) == (
        ["write_file", "shell", "change"],
        ["l"],
        [],
    )
    assert "Plan mode is on" in last(rig.requests[0])


async def test_a_plan_is_steered_in_research_and_in_drafting_and_approved_in_words(start, workspace):
    def draft(request):
        text = everything(request)
        return call(
            "present_plan",
            plan=f"Redis {'pub/sub' if 'publish' in text else 'lists'}, in {'config/' * ('config/' in text)}",
        )

    def build(request):
        return (
            call("write_file", path="config/redis.py", content="subscribe()")
            if "approved the plan" in everything(request)
            else "Not allowed."
        )

    drafting = Gate()
    steps = [call("look", name="research"), ["Drafting.", drafting, call("present_plan", plan="Redis lists")], draft]
    rig = await start(
        [*steps, call("approve_plan", message="Looks good, start"), build, "Built.", "More."],
        approval_mode="auto_edit",
        on_question=leave_open,
    )
    research = rig.tools.pause("research")
    await rig.session.set_mode("plan")
    await rig.session.send("Plan a Redis notification service")
    await research.reached()
    await rig.session.send("Use the existing config/ folder", when="batch")
    research.open()
    await drafting.reached()
    await rig.session.send("Use publish and subscribe")
    drafting.open()
    assert (await rig.until("question.asked")).text == "Redis pub/sub, in config/"
    go = await rig.session.send("Looks good, start!")
    (approved,) = await rig.journal("plan.approved")
    assert (approved.text, approved.message, (workspace / "config" / "redis.py").exists()) == (
        "Redis pub/sub, in config/",
        go.id,
        True,
    )
    await rig.session.run("more")
    assert [event.config.approval_mode for event in await rig.journal("session.configured")] == ["plan", "auto_edit"]
    assert_each_extends_the_last(rig.requests)


@pytest.mark.parametrize("cited", ["go ahead", "from a tool", "never said"])
async def test_a_go_ahead_must_be_the_users_and_newer_than_this_very_plan(start, workspace, cited):
    steps = [
        PRESENT,
        "Shown.",
        call("present_plan", plan="Another."),
        call("look", name="from a tool"),
        call("approve_plan", message=cited),
        WRITE,
        "no",
    ]
    rig = await start(steps, approval_mode="plan", settings={"permissions": {"allow": ["write_file"]}})
    await rig.session.run("task")
    await rig.session.run("go ahead")
    assert (results(rig.requests[-1])[-2].startswith("Not approved"), (workspace / "built").exists()) == (True, False)


async def test_a_plan_that_is_sent_back_cannot_be_approved_in_words(start):
    rig = await start(
        [PRESENT, [gate := Gate(), "Hm."], call("approve_plan", message="fine"), "no"],
        approval_mode="plan",
        on_question=leave_open,
    )
    await rig.session.send("task")
    await rig.session.answer((await rig.until("question.asked")).id, "revise", reason="Too slow")
    await gate.reached()
    await rig.session.send("fine")
    gate.open()
    assert (await rig.journal("plan.approved"), "Too slow" in last(rig.requests[1])) == ([], True)


async def test_headless_a_plan_waits_for_a_go_ahead_in_the_next_run(luff, workspace):
    luff.script([PRESENT, "The plan.", call("approve_plan", message="start"), WRITE, "Built."])
    done = await luff("-p", "task", "--approval-mode", "plan")
    assert (done.code, "The plan." in done.err) == (0, True)
    await luff("-p", "-r", "latest", "Looks good, start", "--allow", "write_file")
    assert (workspace / "built").exists()


@pytest.mark.parametrize(
    ("on_question", "told"),
    [(None, "nobody to ask"), (lambda question: "deny", "answered: deny"), (lambda question: True, "nobody to ask")],
)
async def test_the_agents_question_takes_any_text_and_never_hangs(start, on_question, told):
    rig = await start([call("ask_user", question="Which?", options=["a", "b"]), "ok"], on_question=on_question)
    await rig.session.run("task")
    assert told in last(rig.requests[1])


async def test_the_task_list_and_plan_mode_survive_a_compaction(start):
    rig = await start([call("update_plan", items=["Read it all"]), "ok", "NOTES", "ok"], approval_mode="plan")
    await rig.session.run("task")
    await rig.session.compact()
    await rig.session.run("more")
    assert [text in everything(rig.requests[-1]) for text in ("1. [pending] Read it all", "Plan mode is on")] == [
        True,
        True,
    ]


async def test_a_plan_that_waits_for_approval_survives_a_compaction(start):
    rig = await start([PRESENT, "Shown.", "NOTES", "ok"], approval_mode="plan")
    await rig.session.run("task")
    await rig.session.compact()
    await rig.session.run("go ahead")
    assert "The plan." in everything(rig.requests[-1])


@pytest.mark.parametrize("mode", ["plan", "default"])
async def test_an_agents_own_mode_does_not_undo_what_was_chosen_for_a_session(start, workspace, mode):
    first = await start([], approval_mode="yolo")
    await first.session.set_mode(mode)
    again = await start([WRITE, "ok"], id=first.session.id, approval_mode="yolo")
    assert len((await again.session.run("task")).denied) == 1


async def test_a_server_in_plan_mode_holds_a_session_from_elsewhere_to_it(server, luff, workspace):
    api = await server(["ok", WRITE, "Refused."], "--approval-mode", "plan", "--allow", "write_file")
    await luff("-p", "task", "--session-id", "s", "--approval-mode", "yolo")
    await api.ok("POST", "agent/run", {"request": "write", "session_id": "s"})
    assert not (workspace / "built").exists()


@pytest.mark.parametrize(("worked_in_yolo", "mode"), [(False, "default"), (True, "yolo")])
async def test_a_mode_that_was_only_passed_through_does_not_follow_the_plan(start, worked_in_yolo, mode):
    rig = await start(
        [*["ok"] * worked_in_yolo, call("present_plan", plan="Do it."), "done"], on_question=lambda _: True
    )
    await rig.session.set_mode("auto_edit")
    await rig.session.set_mode("yolo")
    if worked_in_yolo:
        await rig.session.run("a first task")
    await rig.session.set_mode("plan")
    await rig.session.run("go")
    (question,) = await rig.journal("question.asked")
    assert question.mode == (await rig.journal("session.configured"))[-1].config.approval_mode == mode
