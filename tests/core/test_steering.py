"""When each timing lands, and what becomes of the calls in its way."""

import asyncio
import random

import pytest
from support import IMPATIENT, MARKER, PATIENT, THROTTLED, everything, last, said

from luff.testing import Gate, ScriptedModel, Think, call


async def test_a_steer_in_any_phase_reaches_the_next_request_once(start):
    streaming, failing = Gate(), Gate()
    steps = [["a", streaming], call("change", name="slow"), call("risky", name="x"), [failing, THROTTLED], "ok", "end"]
    rig = await start(steps, on_question=lambda question: None, settings=IMPATIENT)
    slow, send = rig.tools.pause("slow"), rig.session.send
    await send("task")
    await streaming.reached()
    await send("steer 1")
    streaming.open()
    await slow.reached()
    await send("steer 2")
    await rig.until("question.asked")
    await send("steer 3")
    await failing.reached()
    await send("steer 4")
    failing.open()
    await rig.until("reply.finished", text="ok")
    slow.open()

    assert await rig.outcomes() == [("completed", None)]
    for number in range(1, 5):
        assert f"steer {number}" in last(rig.requests[number])
        assert everything(rig.requests[-1]).count(f"steer {number}") == 1


@pytest.mark.parametrize("max_steps", [500, 1])
@pytest.mark.slow
async def test_a_steer_that_races_the_last_reply_is_never_left_unseen(start, max_steps):
    chance, fates = random.Random(max_steps), set()
    rig = await start(ScriptedModel(iter(lambda: "done", None)), max_steps=max_steps, builtin_tools=False, tools=[])
    for _ in range(500):
        session = await rig.agent.session()
        first = await session.send("task")
        for _ in range(chance.randrange(12)):
            await asyncio.sleep(0)
        steer = await session.send("steer", when=chance.choice(["now", "next", "batch"]))
        async for _ in session.events(until_idle=True):
            pass
        steer = await session.receipt(steer.id)
        assert steer.status == "seen"
        fates.add("same turn" if steer.turn == first.turn else "new turn")
    assert fates == {"same turn", "new turn"}


async def test_now_stops_a_series_of_writes(start):
    rig = await start([[call("change", name=name) for name in ("one", "two", "three")], "ok", "end"], settings=PATIENT)
    first = rig.tools.pause("one")
    await rig.session.send("task")
    await first.reached()
    await rig.session.send("the value is wrong", when="now")
    await rig.until("reply.finished", text="ok")
    first.open()
    await rig.journal()
    assert rig.tools.ran == ["one"]
    assert [result[:7] for result in said(rig.requests[1], "tool")] == ["Still r", "Not run", "Not run"]
    assert "the value is wrong" in last(rig.requests[1])


async def test_a_receipt_says_what_it_waits_for_and_can_be_promoted(start):
    rig = await start([call("change", name="slow"), "ok", "end"], settings=PATIENT)
    slow = rig.tools.pause("slow")
    await rig.session.send("task")
    await slow.reached()
    receipt = await rig.session.send("steer")
    assert (receipt.status, receipt.waiting_for) == ("waiting", "change(slow) to finish or move to the background")
    await rig.session.edit(receipt.id, when="now")
    await rig.until("message.seen", id=receipt.id)
    slow.open()
    statuses = [event.type for event in await rig.journal() if getattr(event, "id", None) == receipt.id]
    statuses.remove("message.acknowledged")
    assert statuses == ["message.accepted", "message.edited", "message.delivered", "message.seen", "message.answered"]
    assert (await rig.session.receipt(receipt.id)).step == 2
    assert everything(rig.requests[-1]).count("did slow") == 1


async def test_now_cuts_a_reply_and_keeps_its_text(start):
    gate = Gate()
    rig = await start([[Think("unsigned"), "The plan is", gate, " never sent"], "New plan"])
    await rig.session.send("task")
    await gate.reached()
    await rig.session.send("change of plan", when="now")
    cut, _ = await rig.journal("reply.finished")
    assert (cut.finish, cut.usage.estimated, cut.usage.input_tokens > 0) == ("cut", True, True)
    assert rig.requests[1]["messages"][2] == {
        "role": "assistant",
        "content": "The plan is\n[This reply was cut off here.]",
    }


async def test_a_message_is_seen_only_once_the_model_starts_to_answer(start):
    silent, talking = Gate(), Gate()
    rig = await start([[silent, "Hm", talking]])
    receipt = await rig.session.send("task")
    await silent.reached()
    assert (await rig.session.receipt(receipt.id)).status == "delivered"
    silent.open()
    await rig.until("text.delta")
    assert (await rig.session.receipt(receipt.id)).status == "seen"


async def test_next_lets_reads_run_up_to_the_first_change(start):
    gate = Gate()
    calls = [call("look", name="a"), call("look", name="b"), call("change", name="c"), call("look", name="d")]
    rig = await start([[gate, *calls], "ok"], settings=PATIENT)
    await rig.session.send("task")
    await gate.reached()
    await rig.session.send("steer")
    gate.open()
    assert [event.arguments["name"] for event in await rig.journal("tool.held")] == ["c", "d"]
    assert rig.tools.ran == ["a", "b"]


async def test_batch_lets_the_whole_step_run_and_leaves_an_approval_open(start):
    rig = await start([[call("risky", name="a"), call("change", name="b")], "ok"], on_question=lambda question: None)
    await rig.session.send("task")
    question = await rig.until("question.asked")
    assert (await rig.session.send("steer", when="batch")).waiting_for == "an answer to the open question"
    await rig.session.answer(question.id, "allow")
    await rig.journal()
    assert rig.tools.ran == ["a", "b"]
    assert MARKER in last(rig.requests[1])


async def test_a_follow_up_skips_nothing_and_gets_its_own_turn(start):
    rig = await start([[call("change", name="a"), call("change", name="b")], "one", "two", "three"], settings=IMPATIENT)
    first = rig.tools.pause("a")
    await rig.session.send("task one")
    await first.reached()
    await rig.session.send("task two", when="later")
    await rig.session.send("task three", when="later")
    first.open()
    assert [event.answer for event in await rig.journal("turn.ended")] == ["one", "two", "three"]
    assert rig.tools.ran == ["a", "b"]
    assert "task two" not in everything(rig.requests[1])
    assert "task three" not in everything(rig.requests[2])
    assert last(rig.requests[2]).startswith("task two")
    assert MARKER not in everything(rig.requests[3])


async def test_with_steering_off_a_steer_becomes_a_follow_up_and_says_so(start):
    gate = Gate()
    settings = {"experimental": {"modelSteering": False}}
    rig = await start([[gate, call("change", name="a")], "one", "two"], settings=settings)
    await rig.session.send("task")
    await gate.reached()
    receipt = await rig.session.send("steer", when="now")
    assert (receipt.when, "modelSteering" in receipt.note) == ("later", True)
    assert (await rig.session.edit(receipt.id, when="now")).when == "later"
    gate.open()
    assert [event.answer for event in await rig.journal("turn.ended")] == ["one", "two"]
    assert rig.tools.ran == ["a"]


async def test_the_default_timing_comes_from_settings(start):
    rig = await start([Gate()], settings={"steering": {"default": "batch"}})
    await rig.session.send("task")
    assert (await rig.session.send("steer")).when == "batch"


class TestHeldCalls:
    async def hold(self, start, held, *later_steps, **options):
        gate = Gate()
        rig = await start([[gate, *held], *later_steps], **options)
        await rig.session.send("task")
        await gate.reached()
        await rig.session.send("steer")
        gate.open()
        return rig

    async def test_run_held_runs_them_unchanged_and_at_most_once(self, start):
        held = [call("change", name="a").with_id("A"), call("change", name="b").with_id("B")]
        rig = await self.hold(start, held, call("run_held", ids=["B", "A", "B"]), call("run_held", ids=["A"]), "end")
        await rig.journal()
        assert rig.tools.ran == ["b", "a"]
        assert "have not run: A (change)" in last(rig.requests[1])
        assert last(rig.requests[2]) == "B (change):\ndid b\n\nA (change):\ndid a"
        assert "not held calls: A" in last(rig.requests[3])

    async def test_a_released_call_passes_permissions_afresh(self, start):
        rig = await self.hold(start, [call("risky", name="a").with_id("A")], call("run_held", ids=["A"]), "end")
        await rig.journal()
        assert rig.tools.ran == []
        assert "nobody to ask" in last(rig.requests[2])

    async def test_a_released_call_can_be_held_again(self, start):
        held = [call("change", name="a").with_id("A"), call("change", name="b").with_id("B")]
        steps = call("run_held", ids=["A", "B"]), call("run_held", ids=["B"]), "end"
        rig = await self.hold(start, held, *steps, settings=PATIENT)
        first = rig.tools.pause("a")
        await first.reached()
        await rig.session.send("another steer")
        first.open()
        assert [event.call for event in await rig.journal("tool.held")] == ["A", "B", "B"]
        assert rig.tools.ran == ["a", "b"]

    async def test_they_survive_a_crash(self, start):
        gate = Gate()
        rig = await self.hold(start, [call("change", name="a").with_id("A")], gate)
        await gate.reached()
        await rig.crash()
        other = await start([call("run_held", ids=["A"]), "end"], id=rig.session.id)
        await other.session.resume()
        await other.journal()
        assert (rig.tools.ran, other.tools.ran) == ([], ["a"])

    async def test_holding_voids_a_one_off_approval(self, start):
        asked = []

        async def approve_but_steer(question):
            asked.append(question)
            await rig.session.answer(question.id, "allow")
            if len(asked) == 1:
                await rig.session.send("wait")

        steps = [call("risky", name="a").with_id("A"), call("run_held", ids=["A"]), "end"]
        rig = await start(steps, on_question=approve_but_steer)
        await rig.session.run("task")
        assert (len(asked), rig.tools.ran) == (2, ["a"])
