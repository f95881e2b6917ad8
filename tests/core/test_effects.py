"""What a receipt says that a steer did, and what the model is told of the calls that it held."""

import pytest
from support import Cast, last

import luff
from luff.core.events import Effect
from luff.presentation.effects import EffectTeller
from luff.testing import Gate, call


def write(name):
    return call("write_file", path=f"{name}.md", content="new\n").with_id(name)


@pytest.fixture
def steered(start):
    """Hold some calls with a steer, and go on with these steps."""

    async def steered(held, *steps, **options):
        rig = await start([[gate := Gate(), *held], *steps], **{"approval_mode": "auto_edit", **options})
        await rig.session.send("the task")
        await gate.reached()
        assert (await rig.session.send("the steer", id="steer")).effect is None
        gate.open()
        rig.events = await rig.journal()
        rig.effect = (await rig.session.receipt("steer")).effect
        return rig

    return steered


async def test_it_goes_by_what_the_model_did_and_not_by_what_it_said(steered):
    answer = ["I will drop them all.", call("run_held", ids=list("bcde")), call("update_plan", items=["Test it"])]
    rig = await steered(map(write, "abcde"), answer, "done")
    teller = EffectTeller()
    for event in rig.events:
        teller.apply(event)
    assert (rig.effect.dropped, rig.effect.released) == (("a",), tuple("bcde"))
    assert teller.sentence(rig.effect) == "dropped the edit to a.md, ran 4 held calls, added 1 task"
    assert sum(event.type == "message.answered" for event in rig.events) == 1


async def test_a_steer_that_changed_nothing_has_an_empty_effect(steered):
    assert (await steered([], "Noted.")).effect == Effect()


async def test_a_call_that_is_released_later_is_no_longer_dropped(steered):
    rig = await steered([write("a")], call("look", name="first"), call("run_held", ids=["a"]), "done")
    reports = [event.effect for event in rig.events if event.type == "message.answered"]
    assert reports == [Effect(dropped=("a",)), Effect(released=("a",))] and rig.effect == reports[-1]


async def test_a_released_call_that_is_denied_has_not_run(steered):
    rig = await steered([write("a")], call("run_held", ids=["a"]), "done", approval_mode="default")
    assert rig.effect == Effect(dropped=("a",))


async def test_a_held_call_that_is_written_out_again_has_run(steered):
    rig = await steered([write("a")], write("a").with_id("again"), "done")
    assert [event.effect for event in rig.events if event.type == "message.answered"] == [Effect(released=("a",))]


async def test_one_note_lists_all_the_held_calls(steered):
    text = last((await steered(map(write, "abc"), "ok")).requests[1])
    assert "a (write_file), b (write_file), c (write_file)" in text and text.count("run_held") == 1


async def test_a_held_call_can_be_opened_to_see_its_diff(steered, workspace):
    (workspace / "a.md").write_text("old\n")
    session = (await steered([write("a")], "ok")).session
    assert (await session.preview("a")).text.endswith("-old\n+new")
    with pytest.raises(luff.NotFoundError):
        await session.preview("other")


async def test_opening_a_held_call_shows_nothing_of_a_closed_file(steered, workspace):
    (workspace / "a.md").write_text("the secret\n")
    rig = await steered([write("a")], "ok", settings={"permissions": {"deny": ["read_file(a.md)"]}})
    assert "the secret" not in (await rig.session.preview("a")).text


async def test_a_broadcast_has_one_effect_and_tells_each_agent_whose_job_it_is(start):
    cast = Cast([call("delegate", task="child"), *["ok"] * 3], child=[[gate := Gate(), write("a")], "left it"])
    rig = await start(cast, approval_mode="auto_edit", settings={"steering": {"patience": 0}})
    await rig.session.send("the task")
    await gate.reached()
    await rig.session.send("the steer", id="steer")
    await rig.until("message.answered", agent=None)
    gate.open()
    await rig.journal()
    assert (await rig.session.receipt("steer")).effect.dropped == ("a",)
    assert "All the rest of it is your job" in last(cast.requests["main"][1])
    assert "All the rest of it is the main agent's" in last(cast.requests["child"][1])
