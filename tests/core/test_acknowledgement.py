"""The line that says a steer was understood."""

import pytest
from support import IMPATIENT, SPENT, THROTTLED, Gate, declared, everything, last

from luff.core.features.acknowledgement import clip
from luff.runtime import steers
from luff.testing import call

FAMILY = "👨‍👩‍👧"


@pytest.fixture
def steered(start, serve, monkeypatch):
    """A session that is stuck in a tool, with its helpers' provider."""
    monkeypatch.setattr(steers, "DEADLINE_SECONDS", 30)

    async def steered(helper_steps, **settings):
        helper = serve(helper_steps, name="helper")
        settings = declared(helper, routing={"utility": ["helper:lite", "helper:fast"]}) | IMPATIENT | settings
        rig = await start([call("change", name="slow"), *["ok"] * 9], settings=settings)
        slow = rig.tools.pause("slow")
        await rig.session.send("task")
        await slow.reached()
        return rig, helper, slow

    return steered


async def acknowledged(rig, text):
    return await rig.until("message.acknowledged", id=(await rig.session.send(text)).id)


async def test_a_helper_writes_it_within_the_limits_and_it_never_enters_the_history(steered):
    rig, helper, slow = await steered(["I'll rename\nthe file. " + "x" * 200])
    event = await acknowledged(rig, FAMILY * 400)
    assert (event.text[:22], len(event.text), event.model) == ("I'll rename the file. ", 90, "helper:lite")
    assert (last(helper.requests[0]).count(FAMILY), "tools" in helper.requests[0]) == (319, False)
    assert (await rig.session.receipt(event.id)).acknowledgement == event.text
    slow.open()
    await rig.journal()
    assert "rename" not in everything(rig.requests[-1])


async def test_a_helper_that_hangs_delays_neither_the_steer_nor_the_end_of_the_turn(steered):
    rig, _, slow = await steered([gate := Gate()])
    receipt = await rig.session.send("Use tabs")
    await gate.reached()
    await rig.until("message.seen", id=receipt.id)
    slow.open()
    assert [event.text for event in await rig.journal("message.acknowledged")] == ["Understood. Use tabs"]


async def test_past_the_deadline_the_line_is_local(steered, monkeypatch):
    rig, _, _ = await steered([Gate()])
    monkeypatch.setattr(steers, "DEADLINE_SECONDS", 0.05)
    assert (await acknowledged(rig, FAMILY * 100)).text == f"Understood. {FAMILY * 63}…"


async def test_a_helper_gets_one_attempt_and_is_skipped_while_it_is_limited(steered):
    rig, helper, _ = await steered([SPENT, "Second."])
    assert [(await acknowledged(rig, "Go")).text for _ in range(2)] == ["Understood. Go", "Second."]
    assert [request["model"] for request in helper.requests] == ["lite", "fast"]


async def test_no_helper_request_goes_to_a_model_that_the_session_has_left(start, serve):
    gate = Gate()
    a, b = serve([THROTTLED] * 3, name="a"), serve([gate, "done"], name="b")
    rig = await start("a:m,b:m", settings=declared(a, b, routing={"utility": ["a:m"]}))
    await rig.session.send("task")
    await gate.reached()
    assert ((await acknowledged(rig, "Go")).model, len(a.requests)) == (None, 3)


async def test_ack_model_comes_before_the_utility_chain(steered):
    rig, _, _ = await steered(["Mine."], steering={"ackModel": "helper:chosen"})
    assert (await acknowledged(rig, "Go")).model == "helper:chosen"


async def test_it_can_be_turned_off_and_a_prompt_never_gets_one(steered):
    rig, helper, slow = await steered([], steering={"ack": False})
    await rig.session.send("Go")
    slow.open()
    assert (await rig.journal("message.acknowledged"), helper.requests) == ([], [])


def test_text_that_fits_is_not_clipped():
    assert clip(FAMILY * 64, 64) == FAMILY * 64
