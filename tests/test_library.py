"""The library's surface: tools made of functions, instructions, and arguments that are wrong."""

import asyncio
import dataclasses
import enum
import gc
import subprocess
import sys
import threading
from typing import Annotated, Literal

import pytest
from msgspec.structs import replace
from support import Gate, last, posix_only, said

import luff
from luff.options import Role
from luff.testing import ScriptedModel, call


class Speed(enum.Enum):
    FAST = "fast"


@dataclasses.dataclass
class Address:
    city: str


def ship(order: Annotated[int, "The order's number."], to: Address, speed: Speed, wrap: Literal["gift"] | None = None):
    """Ship an order."""
    return {"order": order, "to": to, "fast": speed is Speed.FAST, "wrap": wrap}


async def test_a_typed_function_is_a_tool(start):
    rig = await start(
        [call("ship", order=7, to={"city": "Oslo"}, speed="fast"), "ok"], tools=[ship], builtin_tools=False
    )
    await rig.session.run("task")
    offered = {tool["function"]["name"]: tool["function"] for tool in rig.requests[0]["tools"]}
    assert set(offered) == {"ship", "run_held", "job"}
    assert offered["ship"]["description"] == "Ship an order."
    assert offered["ship"]["parameters"]["required"] == ["order", "to", "speed"]
    assert offered["ship"]["parameters"]["properties"]["order"] == {
        "type": "integer",
        "description": "The order's number.",
    }
    assert last(rig.requests[1]) == '{"order":7,"to":{"city":"Oslo"},"fast":true,"wrap":null}'


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        (call("ship", order="seven", to={"city": ""}, speed="fast"), "Expected `int`, got `str` - at `$.order`"),
        (call("ship", order=7), "missing required field `to`"),
        (call("ship", oder=7), "unknown field `oder`. It takes: order, to, speed, wrap."),
        (call("ship", '{"order": 7, '), "not a JSON object"),
        (call("ship", "[7]"), "not a JSON object"),
        (call("run_held", ids=5), "Expected `array`"),
        (call("ship it!"), "no tool 'ship_it_'"),
    ],
)
async def test_a_malformed_call_is_explained_to_the_model_and_the_turn_goes_on(start, bad, problem):
    rig = await start([bad, "sorry"], tools=[ship])
    assert (await rig.session.run("task")).outcome == "completed"
    assert problem in last(rig.requests[1])


@pytest.mark.parametrize("error", [KeyError("id"), SystemExit(2), StopIteration()])
async def test_an_exception_is_the_call_s_result(use, error):
    def fragile():
        raise error

    event = await use(call("fragile"), tools=[fragile])
    assert (event.is_error, type(error).__name__ in event.result) == (True, True)


async def test_a_huge_or_unencodable_result_is_bounded(use):
    def verbose():
        return "\ud800" + "x" * 1_000_000

    assert len((await use(call("verbose"), tools=[verbose])).result) < 51_000


async def test_a_tool_gets_the_session_s_context_and_the_model_cannot_set_it(start):
    async def whoami(context):
        return context["user"]

    rig = await start([call("whoami"), call("whoami", context={}), "ok"], tools=[whoami], context={"user": "ada"})
    await rig.session.run("task")
    assert rig.requests[0]["tools"][-1]["function"]["parameters"]["properties"] == {}
    assert [last(request)[:22] for request in rig.requests[1:]] == ["ada", "Not run: bad arguments"]


async def test_reads_run_side_by_side_and_a_change_runs_alone(start):
    together, order = threading.Barrier(3, timeout=20), []

    @luff.tool(read_only=True)
    def meet():
        together.wait()
        order.append("read")

    def change():
        order.append("change")

    rig = await start([[call("meet")] * 3 + [call("change")] + [call("meet")] * 3, "ok"], tools=[meet, change])
    await rig.session.run("task")
    assert order == ["read"] * 3 + ["change"] + ["read"] * 3


async def test_a_blocking_function_does_not_block_a_steer(start):
    release = threading.Event()

    def blocking():
        release.wait(20)

    rig = await start([call("blocking"), "noted", "end"], tools=[blocking])
    await rig.session.send("task")
    await rig.until("tool.started")
    await rig.until("message.seen", id=(await rig.session.send("steer", when="now")).id)
    release.set()
    assert [event.type for event in await rig.journal("tool.finished", "message.seen")][1] == "message.seen"


async def test_sessions_of_one_agent_run_at_the_same_time(start):
    gates = [Gate() for _ in range(20)]
    rig = await start([[gate, "done"] for gate in gates], store=":memory:")
    runs = [asyncio.create_task((await rig.agent.session()).run("task")) for _ in gates]
    await asyncio.gather(*(gate.reached() for gate in gates))
    for gate in gates:
        gate.open()
    assert {result.answer for result in await asyncio.gather(*runs)} == {"done"}


async def test_agents_md_is_loaded_from_the_top_of_the_repository_down(workspace):
    (workspace / ".git").mkdir()
    (workspace / "app").mkdir()
    (workspace.parent / "AGENTS.md").write_text("Another project.")
    (workspace / "AGENTS.md").write_bytes("\ufeffUse {tabs}.\r\nAlways.".encode())
    (workspace / "app" / "AGENTS.md").write_text("Here, spaces.")
    model = ScriptedModel(["ok"])
    async with luff.Agent(model, workspace=workspace / "app", instructions="Be terse.") as agent:
        await (await agent.session()).run("task")
    (system,) = said(model.requests[0], "system")
    assert system.index("\n\nUse {tabs}.\nAlways.") < system.index("Here, spaces.") < system.index("Be terse.")
    assert "Another project." not in system


@posix_only
async def test_an_agents_md_that_links_out_of_the_project_is_not_sent(start, workspace):
    (workspace.parent / "key").write_text("classified")
    (workspace / "AGENTS.md").symlink_to(workspace.parent / "key")
    rig = await start(["ok"])
    await rig.session.run("task")
    assert "classified" not in said(rig.requests[0], "system")[0]
    assert "leads out of the project" in (await rig.journal("notice"))[0].text


def variadic(*values): ...
def opaque(lock: threading.Event): ...
def shell(command: str): ...


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"tools": [lambda: 1]}, "cannot be a tool"),
        ({"tools": [variadic]}, "values cannot be passed by name"),
        ({"tools": [opaque]}, "Tool opaque: its parameters cannot be described"),
        ({"tools": [shell]}, "Two tools are named shell"),
        ({"builtin_tools": ["read"]}, "no built-in tool 'read'"),
        ({"workspace": "no/such/folder"}, "is not a folder"),
        ({"approval_mode": "autoedit"}, "Did you mean 'auto_edit'"),
        ({"max_steps": 0}, "max_steps must be more than 0"),
        ({"settings": {"steering": {"patients": 1}}}, "steering: unknown key 'patients'"),
    ],
)
def test_a_bad_argument_is_refused_at_once(arguments, problem):
    with pytest.raises(luff.UsageError, match=problem):
        luff.Agent(ScriptedModel([]), **arguments)


async def test_an_unknown_session_is_an_error_unless_it_is_to_be_created(start):
    rig = await start(["one"])
    with pytest.raises(luff.NotFoundError, match="no session 'ticket-7'"):
        await rig.agent.session("ticket-7")
    await (await rig.agent.session("ticket-7", create=True)).run("task")
    again = await rig.agent.session("ticket-7", create=True)
    assert "turn.ended" in [event.type async for event in again.events(after=0, until_idle=True)]


async def test_the_user_s_settings_are_read_only_when_asked(start, home):
    home.mkdir()
    (home / "settings.json").write_text('{"permissions": {"deny": ["change"]}}')
    for asked, ran in ((False, ["a"]), (True, [])):
        rig = await start([call("change", name="a"), "ok"], settings=asked)
        await rig.session.run("task")
        assert rig.tools.ran == ran


def test_every_public_name_loads_and_steering_loads_no_http_client():
    assert all(getattr(luff, name) for name in luff.__all__)
    code = "import sys, luff.cli.main, luff.cli.remote; print({'httptools', 'psutil', 'pathspec'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


async def test_an_argument_type_that_raises_is_the_models_mistake(use):
    @dataclasses.dataclass
    class Span:
        size: int

        def __post_init__(self):
            raise KeyError("too big")

    def measure(span: Span):
        return span.size

    assert "too big" in (await use(call("measure", span={"size": 1}), tools=[measure])).result


async def test_a_send_that_raises_has_stored_nothing(start, workspace):
    rig = await start([])
    workspace.rmdir()
    with pytest.raises(luff.UsageError, match="not a folder"):
        await rig.session.send("task")
    assert await rig.session.waiting() == []


async def test_a_watcher_ends_when_the_agent_closes(start):
    rig = await start(["ok"])

    async def watch():
        return [event.type async for event in rig.session.events(after=0)]

    watcher = asyncio.create_task(watch())
    await rig.session.run("task")
    await rig.agent.close()
    assert "turn.started" in await watcher


async def test_a_run_that_is_cancelled_before_its_turn_has_no_other_turns_answer(start):
    rig = await start([["Someone else's", gate := Gate()]])
    await rig.session.send("first")
    await gate.reached()
    second = asyncio.create_task(rig.session.run("second"))
    await rig.until("message.accepted", text="second")
    await rig.session.cancel()
    assert ((await second).outcome, (await second).answer, (await second).usage) == ("cancelled", "", luff.Usage())


@dataclasses.dataclass
class Tree:
    children: list["Tree"]


async def test_a_schema_has_a_reference_only_where_a_type_recurs(start):
    def walk(tree: Tree):
        return len(tree.children)

    rig = await start(["ok"], tools=[walk])
    await rig.session.run("task")
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in rig.requests[0]["tools"]}
    assert [name for name, schema in schemas.items() if "$ref" in str(schema)] == ["walk"]
    assert (list(schemas["walk"]["$defs"]), schemas["job"]["properties"]["action"]["type"]) == (["Tree"], "string")


def test_the_public_modules_load_on_first_use():
    code = "import luff; print(luff.events.Notice.__name__, luff.testing.Gate.__name__, 'Agent' in dir(luff))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["Notice", "Gate", "True"]


async def test_a_service_keeps_nothing_of_a_session_that_it_has_forgotten(start):
    rig = await start(["Done."])
    async with luff.Agent.of(replace(rig.agent.options, role=Role.SERVER), rig.agent.store) as service:
        session = await service.new_session("passing")
        await session.run("go")
        await session.ownership.vacated(None)
        remembered = service._manager.builder._sessions
        assert list(remembered) == ["passing"]
        del session
        service.forget(idle_for=0)
        gc.collect()
        assert not remembered


async def test_a_chosen_mode_outlasts_the_object_that_it_was_set_on(start):
    rig = await start([call("write_file", path="a", content="x"), "Done."], approval_mode="default")
    await (await rig.agent.new_session("passing")).set_mode("yolo")
    gc.collect()
    assert (await (await rig.agent.session("passing")).run("go")).files_changed == ["a"]
