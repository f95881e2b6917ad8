"""Typing, pauses and suspended commands, with real processes. `test_moves.py` has the decisions themselves."""

import asyncio
import signal

import psutil
import pytest
from support import PATIENT, Cast, eventually, everything, is_alive, is_stopped, last, need, posix_only, recorded_pids

import luff
from luff.testing import Gate, call

HELD_FOR_EVER = {"steering": {"typingHold": 3600}}
# A shell, a child, and a grandchild in a session of its own whose parent has gone. It ends once there is a file `go`.
FAMILY = """echo started; echo $$ >> pids
sleep 600 & echo $! >> pids
(python3 -c 'import os, time; os.setsid(); print(os.getpid(), flush=True); time.sleep(600)' >> pids &)
until [ -e go ]; do sleep 0.02; done; echo finished"""


def shell(command=FAMILY, **more):
    return call("shell", command=command, **more).with_id("c")


async def test_typing_holds_the_changes_of_a_subagent_too(start):
    cast = Cast([call("delegate", task="child"), "done"], child=[[gate := Gate(), call("change", name="a")], "did"])
    rig = await start(cast, settings=HELD_FOR_EVER)
    await rig.session.send("the task")
    await gate.reached()
    await rig.session.typing()
    gate.open()
    await rig.until("reply.finished", agent="a1")
    await rig.settle()
    assert rig.tools.ran == []
    await rig.session.typing(done=True)
    assert (await rig.outcomes(), rig.tools.ran) == ([("completed", None)], ["a"])


async def test_a_face_that_dies_holds_nothing_for_long(start):
    rig = await start([[gate := Gate(), call("change", name="a")], "done"], settings={"steering": {"typingHold": 0.2}})
    await rig.session.send("the task")
    await gate.reached()
    await rig.session.typing(writer="gone")
    gate.open()
    typing, started = await rig.journal("user.typing", "tool.started")
    assert started.time >= typing.time + 0.2


@pytest.mark.parametrize("settings", [{"steering": {"typingHold": 0}}, {"experimental": {"modelSteering": False}}])
async def test_the_hold_can_be_turned_off(start, settings):
    rig = await start([gate := Gate()], settings=settings)
    await rig.session.send("the task")
    await gate.reached()
    assert not await rig.session.typing()


async def test_an_idle_session_is_neither_held_nor_paused(start):
    rig = await start([])
    assert (await rig.session.typing(), await rig.session.pause(), await rig.session.hurry()) == (False, False, False)


@posix_only
async def test_now_suspends_a_command_with_all_its_children_until_the_model_has_answered(start, workspace):
    rig = await start([shell(), [gate := Gate(), "It may go on."], "done"], approval_mode="yolo")
    await rig.session.send("the task")
    pids = await recorded_pids(workspace / "pids", 3)
    await rig.session.send("wait", when="now")
    await gate.reached()
    await eventually(lambda: all(map(is_stopped, pids)))
    assert "is suspended" in last(rig.requests[1]) and "started\n</reported_data>" in last(rig.requests[1])
    gate.open()
    await rig.until("tool.continued")
    await eventually(lambda: not any(map(is_stopped, pids)))
    (workspace / "go").touch()
    await rig.journal()
    assert "finished" in last(rig.requests[2])


@posix_only
async def test_a_command_that_the_answer_stops_never_goes_on(start, workspace):
    command = "trap 'touch cleaned; exit' TERM; echo $$ > pids; until [ -e go ]; do sleep 0.02; done; touch harm"
    stop = call("job", id="c", action="stop")
    rig = await start([shell(command), [gate := Gate(), stop], "Stopped.", "Yes."], approval_mode="yolo")
    await rig.session.send("the task")
    (pid,) = await recorded_pids(workspace / "pids", 1)
    receipt = await rig.session.send("no!", when="now")
    await gate.reached()
    (workspace / "go").touch()
    gate.open()
    assert await rig.journal("tool.continued") == []
    assert (is_alive(pid), (workspace / "harm").exists(), (workspace / "cleaned").exists()) == (False, False, True)
    assert (await rig.session.receipt(receipt.id)).effect.stopped == ("c",)


@posix_only
async def test_a_command_in_the_sandbox_is_suspended(start, workspace):
    need("bwrap")
    rig = await start([shell("sleep 601 & touch ready; wait"), gate := Gate()], approval_mode="yolo", sandbox=True)
    await rig.session.send("the task")

    def sleeper():
        return next((it for it in psutil.Process().children(True) if it.cmdline() == ["sleep", "601"]), None)

    await eventually((workspace / "ready").exists)
    pid = (await eventually(sleeper)).pid
    await rig.session.send("wait", when="now")
    await gate.reached()
    await eventually(lambda: is_stopped(pid))


@posix_only
async def test_now_suspends_a_job_that_the_model_started_itself(start, workspace):
    steps = [shell(background=True), first := Gate(), [second := Gate(), "Fine."]]
    rig = await start(steps, approval_mode="yolo")
    await rig.session.send("the task")
    pids = await recorded_pids(workspace / "pids", 3)
    await first.reached()
    await rig.session.send("wait", when="now")
    await second.reached()
    await eventually(lambda: all(map(is_stopped, pids)))
    await rig.session.cancel((await rig.session.summary()).turn)
    await rig.until("tool.continued")
    await eventually(lambda: not any(map(is_stopped, pids)))


@posix_only
async def test_a_steer_that_has_been_delivered_can_still_be_hurried(start, workspace):
    steps = [shell(), "It goes on.", [gate := Gate(), "Suspended, I see."]]
    rig = await start(steps, approval_mode="yolo", settings={"steering": {"patience": 0}})
    await rig.session.send("the task")
    pids = await recorded_pids(workspace / "pids", 3)
    await rig.session.send("not that one")
    await rig.until("message.answered")
    assert not any(map(is_stopped, pids))
    assert await rig.session.hurry()
    await gate.reached()
    await eventually(lambda: all(map(is_stopped, pids)))
    assert not await rig.session.hurry()


@posix_only
async def test_a_stop_that_a_second_steer_holds_keeps_the_command_suspended(start):
    stop = call("job", id="c", action="stop").with_id("stop")
    steps = [shell("sleep 600"), [gate := Gate(), stop], call("run_held", ids=["stop"]), "Stopped.", "Yes."]
    rig = await start(steps, approval_mode="yolo")
    await rig.session.send("the task")
    await rig.until("tool.started")
    await rig.session.send("no!", when="now")
    await gate.reached()
    await rig.session.send("because it is the wrong one")
    gate.open()
    assert await rig.journal("tool.continued") == []


@posix_only
async def test_a_subagents_command_waits_for_the_main_agents_answer_too(start):
    main = [call("delegate", task="child"), [gate := Gate(), call("job", id="a1", action="stop")], "ok", "ok"]
    rig = await start(Cast(main, child=[shell("sleep 600"), "That is for the main agent."]), approval_mode="yolo")
    await rig.session.send("the task")
    await rig.until("tool.started", call="c")
    await rig.session.send("stop the subagent", when="now")
    await rig.until("message.answered", agent="a1")
    gate.open()
    assert await rig.journal("tool.continued") == []


@posix_only
async def test_quitting_ends_a_pause(start):
    rig = await start([shell("sleep 600", background=True), "It runs."], approval_mode="yolo")
    await rig.session.run("the task")
    await rig.session.pause()
    await rig.until("tool.suspended")
    await rig.close()
    assert (await (await start(["Hello."], id=rig.session.id)).session.run("hello")).answer == "Hello."


async def test_a_call_that_is_no_command_is_not_said_to_be_suspended(start):
    rig = await start([call("change", name="slow"), "ok", "done"], settings=PATIENT)
    gate = rig.tools.pause("slow")
    await rig.session.send("the task")
    await gate.reached()
    await rig.session.send("wait", when="now")
    assert (await rig.until("tool.backgrounded")).result.startswith("Still running")
    gate.open()
    assert await rig.journal("tool.suspended") == []


@posix_only
@pytest.mark.slow
async def test_a_time_out_stands_still_during_a_pause(start, workspace):
    rig = await start([shell("until [ -e go ]; do sleep 0.02; done", timeout=5), "done"], approval_mode="yolo")
    await rig.session.send("the task")
    await rig.until("tool.started")
    await rig.session.pause()
    await rig.until("tool.suspended")
    (workspace / "go").touch()
    await asyncio.sleep(5.1)
    await rig.session.resume()
    assert (await rig.until("tool.finished")).exit_code == 0
    assert await rig.outcomes() == [("completed", None)]


async def test_messages_are_sent_and_edited_during_a_pause_and_no_request_starts(start):
    rig = await start([[gate := Gate(), call("change", name="a")], "done"])
    await rig.session.send("the task")
    await gate.reached()
    await rig.session.pause()
    gate.open()
    await rig.until("reply.finished")
    receipt = await rig.session.send("first words")
    await rig.session.edit(receipt.id, "better words")
    await rig.settle()
    assert (receipt.waiting_for, len(rig.requests)) == ("the end of the pause", 1)
    await rig.session.resume()
    await rig.journal()
    assert rig.tools.ran == [] and "better words" in last(rig.requests[1])


@posix_only
async def test_what_is_sent_during_a_pause_is_answered_before_the_command_goes_on(start, workspace):
    rig = await start([shell(), gate := Gate()], approval_mode="yolo", settings=PATIENT)
    await rig.session.send("the task")
    pids = await recorded_pids(workspace / "pids", 3)
    await rig.session.pause()
    await rig.until("tool.suspended")
    await rig.session.send("is that the right folder?")
    await rig.session.resume()
    await gate.reached()
    await eventually(lambda: all(map(is_stopped, pids)))


async def test_a_pause_survives_a_crash_and_a_message(start):
    rig = await start([[gate := Gate(), call("change", name="a")]], id=None)
    await rig.session.send("the task")
    await gate.reached()
    await rig.session.pause()
    await rig.crash()
    again = await start(["done"], id=rig.session.id)
    await again.session.send("and this")
    await again.settle()
    assert again.requests == []
    await again.session.resume()
    assert await again.outcomes() == [("completed", None)] and "and this" in everything(again.requests[0])


@posix_only
async def test_ending_a_pause_does_not_restart_a_turn_that_was_cancelled_before_it(start):
    rig = await start([shell("sleep 600", background=True), gate := Gate()], approval_mode="yolo")
    await rig.session.send("the task")
    await gate.reached()
    await rig.session.cancel((await rig.session.summary()).turn)
    await rig.until("turn.ended")
    assert await rig.session.pause()
    await rig.until("tool.suspended")
    await rig.session.resume()
    await rig.until("tool.continued")
    assert not (await rig.session.summary()).busy


@posix_only
@pytest.mark.parametrize("ending", ["cancel", "kill -9"])
async def test_no_stopped_process_is_left_behind(luff, workspace, ending):
    luff.script([shell()])
    running = await luff.start("-p", "go", "--approval-mode", "yolo", "-o", "stream-json")
    pids = await recorded_pids(workspace / "pids", 3)
    assert "Paused" in (await luff("pause")).err
    await running.until("tool.suspended")
    await eventually(lambda: all(map(is_stopped, pids)))
    assert (await luff("sessions", "-o", "json")).json[0]["status"] == "paused"
    if ending == "cancel":
        await luff("cancel")
    else:
        running.process.send_signal(signal.SIGKILL)
    await eventually(lambda: not any(map(is_alive, pids)))


async def test_another_process_types_pauses_and_resumes(luff, workspace):
    provider = luff.script([[gate := Gate(), call("write_file", path="a", content="x")], "done"], **HELD_FOR_EVER)
    running = await luff.start(
        "-p", "go", "--input-format", "stream-json", "-o", "stream-json", "--allow", "write_file", stdin=-1
    )
    await gate.reached()
    running.send(type="typing")
    await running.until("user.typing")
    gate.open()
    await running.until("reply.finished")
    await luff("pause")
    running.send(type="typing", done=True)
    await running.until("user.typing")
    assert (await luff("resume", env={"LUFF_AGENT": "1"})).code == 2
    assert not (workspace / "a").exists()
    await luff("resume")
    assert ((await running.done(b"")).code, (workspace / "a").exists(), len(provider.requests)) == (0, True, 2)


@pytest.mark.parametrize("as_of", [-1, 10**6])
async def test_as_of_must_be_an_event_of_the_session(start, as_of):
    rig = await start([])
    with pytest.raises(luff.UsageError, match="as_of"):
        await rig.session.send("x", as_of=as_of)


@pytest.mark.parametrize(("saw_it", "mode"), [(False, "plan"), (True, "default")])
async def test_a_go_ahead_that_was_begun_before_the_plan_approves_nothing(start, saw_it, mode):
    async def leave_open(question):
        pass

    steps = [[gate := Gate(), call("present_plan", plan="Drop it.")], call("approve_plan", message="go ahead"), "ok"]
    rig = await start(steps, approval_mode="plan", on_question=leave_open)
    await rig.session.send("the task")
    await gate.reached()
    begun = (await rig.session.summary()).seq
    gate.open()
    question = await rig.until("question.asked")
    await rig.session.send("go ahead", as_of=question.seq if saw_it else begun)
    await rig.journal()
    assert (await rig.session.summary()).config.approval_mode == mode
