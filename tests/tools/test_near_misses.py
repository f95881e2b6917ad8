"""Calls that are slightly off."""

import json
from pathlib import Path

import pytest
from support import APIS, last, posix_only

import luff
from luff.core.conversation import Call, ToolSpec
from luff.testing import Think, call
from luff.tools import near_misses, toolbox

BUILT_IN = [tool.spec for tool in toolbox.assemble(True, (), None).values()]


def repaired(name, arguments, tools=BUILT_IN):
    return near_misses.repaired(Call("c", name, arguments), tools, Path(__file__).parent)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (("Read", {"file_path": "a"}), ("read_file", {"path": "a"})),
        (("functions_read_file", {"filePath": "a"}), ("read_file", {"path": "a"})),
        (("read_file", {"start_line": 5, "end_line": 7}), ("read_file", {"offset": 5, "limit": 3})),
        (("read_file", {"arguments": '{"path": "a"}'}), ("read_file", {"path": "a"})),
        (("Edit", {"oldString": "a", "new_str": 8080}), ("edit_file", {"old": "a", "new": "8080"})),
        (("Bash", {"command": "ls", "description": "List"}), ("shell", {"command": "ls"})),
        (("shell", {"command": ["bash", "-lc", "ls"]}), ("shell", {"command": "ls"})),
        (("Grep", {"-i": True, "-A": 2, "-B": 2, "-n": True}), ("grep", {"ignore_case": True, "context": 2})),
        (("grep", {"output_mode": "files_with_matches"}), ("grep", {"files_only": True})),
        (("update_plan", {"items": "['a', 'b']"}), ("update_plan", {"items": ["a", "b"]})),
        (
            ("TodoWrite", {"todos": [{"content": "a", "status": "in-progress", "activeForm": "A"}]}),
            ("update_plan", {"items": [{"text": "a", "status": "in_progress"}]}),
        ),
        (("run_held", {"ids": "call_1"}), ("run_held", {"ids": ["call_1"]})),
    ],
)
def test_one_reading_is_taken(written, meant):
    result = repaired(*written)
    assert (result.name, result.arguments) == meant and result.repairs


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("read_file", {"path": "a", "file_path": "b"}),
        ("read_file", {"file_path": "a", "filename": "b"}),
        ("shell", {"command": "rm -r build", "workdir": "web"}),
        ("shell", {"command": ["cd web", "ls"]}),
        ("write_file", {"path": "a", "content": '["stays", "text"]'}),
        ("write_file", {"path": "a", "content": "x", "mode": "append"}),
        ("update_plan", {"items": '["cut", "of'}),
        ("remove_file", {"path": "a"}),
    ],
)
def test_a_call_that_is_right_or_in_doubt_is_left_as_it_is(name, arguments):
    assert repaired(name, arguments) == Call("c", name, arguments)


def test_a_tool_that_has_the_name_or_could_have_the_parameter_wins():
    text = {"type": "string"}
    tools = [
        *(tool for tool in BUILT_IN if tool.name != "read_file"),
        ToolSpec("Bash", "", {"properties": {"cmd": text}}),
        ToolSpec("read_file", "", {"properties": {"path": text, "bucket": text}, "required": ["path"]}),
        ToolSpec("mcp__a__open", "", {"properties": {"user_id": text}}),
    ]
    for name, arguments in [("Bash", {"cmd": "x"}), ("read_file", {"file": "x"}), ("mcp__a__open", {"userId": "x"})]:
        assert repaired(name, arguments, tools) == Call("c", name, arguments)
    assert repaired("bash", {"cmd": "x"}, tools).name == "Bash"


@pytest.mark.parametrize("api", APIS)
async def test_the_result_says_what_was_taken_for_what(start, serve, workspace, api):
    (workspace / "a").write_text("the text")
    provider = serve([[Think("Look."), call("Read", file_path="a")], "done"], api=api)
    rig = await start(None, settings=provider.settings)
    assert (await rig.session.run("go")).outcome == "completed" and not provider.rejections
    told = "the text\\n[The tool `Read` was taken for `read_file`. `file_path` was taken for `path`.]"
    assert told in json.dumps(provider.requests[1])


async def test_another_agents_way_to_delegate_is_understood(start):
    rig = await start([call("Task", prompt="Look.", description="Looking"), "found", "done"])
    await rig.session.run("go")
    assert "found" in last(rig.requests[2])


async def test_rules_hooks_and_approvals_see_the_call_that_will_run(start, workspace):
    heard, asked = [], []
    hook = luff.Hook("beforeTool", lambda about: heard.append(json.dumps(about)))
    calls = [call("Write", filePath="closed", contents="x"), call("Write", filePath="open", contents="x")]
    rig = await start(
        [*calls, "done"],
        hooks=[hook],
        settings={"permissions": {"deny": ["write_file(closed)"]}},
        on_question=lambda it: asked.append(it) or True,
    )
    await rig.session.run("go")
    assert [path.name for path in workspace.iterdir()] == ["open"]
    assert [(each.name, each.arguments) for each in asked] == [("write_file", {"path": "open", "content": "x"})]
    assert "write_file" in heard[-1] and "filePath" not in heard[-1]


@pytest.mark.parametrize(
    ("arguments", "content"),
    [
        ('{"path": "a", "content": "x,}",}', "x,}"),
        ('{"path": "a", "content": "x\n\ty"}', "x\n\ty"),
        ("{path: 'a', 'content': 'it\\'s'}", "it's"),
        ('```json\n{"path": "a", "content": "x"}\n```', "x"),
        ('{"path": "a", "content": "x"}}', "x"),
        (json.dumps('{"path": "a", "content": "x"}'), "x"),
        (r'{"path": "a", "content": "\d+\."}', r"\d+\."),
        (r'{"path": "a", "content": "C:\Users\new"}', None),
        ('{"path": "a", "content": "x"', None),
        ('{"path": "a", "content": "x {y}}', None),
        ('{"path": "a", "content": "say "x""}', None),
        ('{"path": "a", "content": "x"}{"path": "a", "content": "y"}', None),
    ],
)
async def test_the_form_of_json_is_mended_and_nothing_is_completed(start, workspace, arguments, content):
    rig = await start([call("write_file", arguments), "done"], approval_mode="auto_edit")
    await rig.session.run("go")
    assert ((workspace / "a").read_text() if (workspace / "a").exists() else None) == content
    assert "not a JSON object" in last(rig.requests[1])


@posix_only
async def test_a_name_is_found_as_it_looks_and_then_judged_as_it_is(start, workspace):
    (workspace / "shot 9\u202fPM.txt").write_text("first")
    (workspace / "Ann\u2019s.txt").write_text("second")
    steps = [call("read_file", path="shot 9 PM.txt"), call("read_file", path="Ann's.txt"), "done"]
    rig = await start(steps, settings={"permissions": {"deny": ["read_file(Ann\u2019s.txt)"]}})
    await rig.session.run("go")
    assert last(rig.requests[1]).startswith("1\tfirst\n[The path was taken for 'shot 9\\u202fPM.txt'")
    assert "deny rule" in last(rig.requests[2])


async def test_a_new_file_may_look_like_an_old_one(use, workspace):
    (workspace / "a\u2013b").write_text("old")
    assert (await use(call("write_file", path="a-b", content="new"), approval_mode="auto_edit")).changed == ("a-b",)
