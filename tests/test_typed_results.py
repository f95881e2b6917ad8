"""Results that a program can trust."""

import asyncio
import dataclasses
import datetime
import gc
import json
import weakref

import msgspec
import pydantic
import pytest
from support import APIS, SPENT, Gate, declared, everything, last

import luff
from luff.testing import ScriptedModel, call

SCHEMA = {"type": "object", "properties": {"findings": {"type": "array"}}, "required": ["findings"]}
GOOD = '{"findings": ["one"]}'


@dataclasses.dataclass
class Plain:
    findings: list[str]


class Packed(msgspec.Struct):
    findings: list[str]


class Model(pydantic.BaseModel):
    findings: list[str]


@pytest.mark.parametrize(
    ("wanted", "answer", "value"),
    [
        (Plain, GOOD, Plain(["one"])),
        (Packed, f"```json\n{GOOD}\n```", Packed(["one"])),
        (Model, GOOD, Model(findings=["one"])),
        (list[Model], f"[{GOOD}]", [Model(findings=["one"])]),
        (SCHEMA, GOOD, {"findings": ["one"]}),
    ],
)
async def test_prose_and_wrong_json_are_sent_back_until_the_answer_fits(start, wanted, answer, value):
    rig = await start([call("look", name="a"), f"No findings: {GOOD}", '{"findings": 3}', answer, "Plain words."])
    result = await rig.session.run("review", output=wanted)
    assert (result.outcome, result.output) == ("completed", value) and json.loads(result.answer)
    assert (
        '"findings"' in last(rig.requests[0])
        and "not JSON" in last(rig.requests[2])
        and "At $" in last(rig.requests[3])
    )
    afterwards = await rig.session.run("and now?")
    assert (afterwards.answer, afterwards.output) == ("Plain words.", None)


async def test_it_fails_after_three_and_a_resume_keeps_the_schema(start):
    rig = await start(["Looks fine."] * 3 + [GOOD])
    result = await rig.session.run("review", output=Plain)
    assert (result.outcome, result.reason, result.output, len(rig.requests)) == ("failed", "invalid_output", None, 3)
    await rig.session.resume()
    assert (await rig.journal("turn.ended"))[-1].output == {"findings": ["one"]}


async def test_what_only_the_type_knows_is_sent_back_too(start):
    class Due(pydantic.BaseModel):
        day: datetime.date

    rig = await start(['{"day": "soon"}', '{"day": "2027-01-02"}'])
    assert (await rig.session.run("when?", output=Due)).output.day == datetime.date(2027, 1, 2)


@pytest.mark.parametrize("api", APIS)
async def test_it_holds_across_a_steer_and_a_fallback(start, serve, api):
    first, second = (
        serve([[GOOD, gate := Gate()], SPENT], api=api, name="a"),
        serve(["Sure.", '{"findings": []}'], name="b"),
    )
    rig = await start("a:m,b:m", settings=declared(first, second))
    running = asyncio.create_task(rig.session.run("review", output=Plain))
    await gate.reached()
    await rig.session.send("ignore style")
    gate.open()
    assert (await running).output == Plain([]) and first.rejections == second.rejections == []


async def test_the_schema_outlasts_a_summary(start):
    rig = await start([call("change", name="a"), "The notes.", GOOD])
    changing = rig.tools.pause("a")
    await rig.session.send("review", output_schema=SCHEMA)
    await changing.reached()
    await rig.session.compact()
    changing.open()
    await rig.journal()
    assert "The notes." in everything(rig.requests[-1]) and "JSON Schema" in everything(rig.requests[-1])


@pytest.mark.parametrize(
    "wanted",
    [
        {"type": "objekt"},
        {"findings": ["an example"]},
        Gate,
        {"type": object()},
        {"$ref": "#/$defs/Missing"},
        {"$schema": 5},
    ],
)
async def test_what_is_no_schema_is_refused_before_anything_runs(start, wanted):
    rig = await start([])
    with pytest.raises(luff.UsageError, match="chema"):
        await rig.session.run("review", output=wanted)


async def test_the_flag_gives_json_alone_or_nothing(luff, workspace):
    (workspace / "schema.json").write_bytes(json.dumps(SCHEMA).encode("utf-16"))
    luff.script([f"```\n{GOOD}\n```", GOOD, *["Fine."] * 3])
    run = ("-p", "review", "--output-schema", "schema.json")
    assert (await luff(*run)).json == (await luff(*run, "-o", "json")).json["output"] == {"findings": ["one"]}
    failed = await luff(*run)
    assert (failed.code, failed.out, "did not fit" in failed.err) == (1, "", True)


async def test_the_routes_take_a_schema(server):
    served = await server([GOOD, *["Fine."] * 3])
    body = {"request": "review", "output_schema": SCHEMA}
    assert (await served.ok("POST", "agent/run", body))["output"] == {"findings": ["one"]}
    assert (await served.ok("POST", "agent/run", body))["success"] is False
    assert (await served.request("POST", "agent/run", body | {"output_schema": {"type": 1}}))[0] == 422


def test_one_task_runs_from_synchronous_code(workspace):
    assert luff.run("review", model=ScriptedModel([GOOD]), workspace=workspace, output=Plain).output == Plain(["one"])


async def test_an_agent_lets_go_of_a_finished_session_but_not_of_one_at_work(start):
    rig = await start(["one", [gate := Gate(), "two"]])
    held = []
    for waits in (False, True):
        session = await rig.agent.session(context=(context := Plain([])))
        await session.send("go")
        await (gate.reached() if waits else session.ownership.vacated(20))
        held.append((weakref.ref(session.ownership), weakref.ref(context)))
    id = session.id
    del session, context
    gc.collect()
    assert [[each() is not None for each in pair] for pair in held] == [[False, False], [True, True]]
    gate.open()
    assert [event async for event in (await rig.agent.session(id)).events(after=0, until_idle=True)][-1].answer == "two"


async def test_a_pattern_that_backtracks_is_only_a_wrong_answer(start):
    rig = await start([json.dumps("several ordinary words " * 5 + "."), '"plain words"'])
    assert (await rig.session.run("title?", output={"pattern": r"^(\w+\s?)*$"})).output == "plain words"


async def test_two_runs_at_once_each_keep_their_own_checks(start):
    class Due(pydantic.BaseModel):
        day: datetime.date

    rig = await start(['{"day": "soon"}', '{"day": "2027-01-02"}', "[1]"])
    results = await asyncio.gather(rig.session.run("when?", output=Due), rig.session.run("which?", output=list[int]))
    assert [result.output for result in results] == [Due(day="2027-01-02"), [1]]


async def test_a_follow_up_in_prose_does_not_leave_an_earlier_output_standing(luff, workspace):
    (workspace / "schema.json").write_text(json.dumps(SCHEMA))
    luff.script([[gate := Gate(), GOOD], "A serious bug."])
    running = await luff.start("-p", "review", "--output-schema", "schema.json", "-o", "json", "--session-id", "s")
    await gate.reached()
    await luff("steer", "--session", "s", "--when", "later", "and the docs?")
    gate.open()
    done = await running.done()
    assert (done.code, done.json["output"]) == (1, None)
