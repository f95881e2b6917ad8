"""Forbids, which are enforced, and pins, which are listed and lifted with them."""

import pytest
from support import Cast, everything, last, leave_open, posix_only

import luff
from luff.sessions.standing import as_rule
from luff.testing import Gate, call

WRITE = call("write_file", path="tests/a.py", content="x")


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("tests/", "write_file(tests/)"),
        ("./setup.py", "write_file(/setup.py)"),
        ("@tests/", "write_file(tests/)"),
        ("*.lock", "write_file(*.lock)"),
        ("my notes", "write_file(my notes)"),
        ("git push", "shell(git push *)"),
        ("rm -rf build/", "shell(rm -rf build/ *)"),
        ("make", "shell(make *)"),
        ("delegate", "delegate"),
        ("mcp__github__*", "mcp__github__*"),
        ("read_file(notes/)", "read_file(notes/)"),
    ],
)
def test_a_path_or_a_command_stands_for_a_rule(text, rule, workspace):
    (workspace / "my notes").mkdir()
    assert as_rule(text, ["delegate", "read_file"], workspace) == rule


@pytest.mark.parametrize("rule", ["", "wrte_file(a)", "a && b", "shell(it's)", "x" * 501])
async def test_a_rule_that_would_never_match_is_refused(start, rule):
    rig = await start([])
    with pytest.raises(luff.UsageError):
        await rig.session.forbid(rule)


@pytest.mark.parametrize("text", [".", "app/[id]/", "app/[id]/page.tsx", "./app", "*.tsx"])
async def test_a_path_as_people_write_it_is_really_closed(start, workspace, text):
    (workspace / "app").mkdir()
    rig = await start([call("write_file", path="app/[id]/page.tsx", content=""), "ok"], approval_mode="yolo")
    await rig.session.forbid(text)
    assert (await rig.session.run("go")).denied


async def test_several_paths_are_not_taken_for_a_command(start, workspace):
    for name in ("a.lock", "b.lock"):
        (workspace / name).touch()
    with pytest.raises(luff.UsageError, match="several paths"):
        await (await start([])).session.forbid("a.lock b.lock")


async def test_a_forbid_denies_a_call_that_is_already_drafted_and_the_model_is_told(start, workspace):
    rig = await start([[WRITE, gate := Gate()], "ok"], approval_mode="yolo")
    await rig.session.send("the task")
    await gate.reached()
    await rig.session.forbid("tests/")
    gate.open()
    (finished,) = await rig.journal("tool.finished")
    assert "write_file(tests/)" in finished.denial and not (workspace / "tests").exists()
    assert "The user has forbidden write_file(tests/)" in last(rig.requests[1])


async def test_a_forbid_ends_the_open_question_about_that_call_and_no_other(start):
    rig = await start([WRITE, "ok"], on_question=leave_open)
    await rig.session.send("the task")
    await rig.until("question.asked")
    await rig.session.forbid("git push")
    await rig.settle()
    assert (await rig.session.summary()).questions
    await rig.session.forbid("tests/")
    assert (await rig.journal("tool.finished"))[0].denial


async def test_it_binds_a_running_subagent_and_a_later_one(start):
    main = [call("delegate", task="early"), call("delegate", task="late"), "ok"]
    cast = Cast(main, early=[[gate := Gate(), WRITE], "no"], late=[WRITE, "no"])
    rig = await start(cast, approval_mode="yolo")
    await rig.session.send("the task")
    await gate.reached()
    await rig.session.forbid("tests/")
    gate.open()
    assert [event.agent for event in await rig.journal("tool.finished") if event.denial] == ["a1", "a2"]
    assert all("has forbidden" in everything(cast.requests[name][-1]) for name in ("early", "late"))


async def test_it_lasts_through_a_compaction_and_a_change_of_runner_until_it_is_lifted(start, workspace):
    rig = await start(["First.", "Notes that leave it out."], approval_mode="yolo")
    order = await rig.session.forbid("tests/")
    await rig.session.run("the task")
    await rig.session.compact()
    await rig.journal()
    await rig.close()
    again = await start([WRITE, "denied", WRITE, "written"], id=rig.session.id, approval_mode="yolo")
    assert (await again.session.run("go on")).denied
    assert "has forbidden" in everything(again.requests[0]) and "First." not in everything(again.requests[0])
    await again.session.lift(order.id)
    assert (await again.session.run("now do it")).files_changed == ["tests/a.py"]
    assert "has lifted" in last(again.requests[2])


async def test_a_lifted_pin_is_left_out_of_the_next_summary(start):
    rig = await start(["ok", "Notes.", "ok"])
    await rig.session.send("Use tabs", pin=True, id="tabs")
    await rig.journal()
    assert [(order.id, order.kind, order.text) for order in await rig.session.standing()] == [
        ("tabs", "pin", "Use tabs")
    ]
    await rig.session.lift("tabs")
    await rig.session.compact()
    await rig.journal()
    await rig.session.run("next")
    assert await rig.session.standing() == [] and "has pinned" not in everything(rig.requests[-1])


@posix_only
@pytest.mark.parametrize(
    ("command", "is_denied"),
    [
        ("rm tests/a.py", True),
        ("rm -rf tests", True),
        ("rm -rf .", True),
        ("cd tests && sed -i s/a/b/ *.py", True),
        ("echo x >> tests/new.py", True),
        ("mv tests old", True),
        ("cp b.py tests", True),
        ("sh -c 'git checkout -- tests'", True),
        ("find tests -name '*.py' -delete", True),
        ("cp -r new/tests .", True),
        ("find tests -type f -exec rm {} +", True),
        ("find . -name a.py -delete", True),
        ("ls tests/* | xargs rm", True),
        ("for f in tests/*.py; do sed -i s/a/b/ $f; done", True),
        ("git -C . rm -f tests/a.py", True),
        ("find . -name '*.tmp' -delete", False),
        ("for f in *.tmp; do rm $f; done", False),
        ("git restore --staged .", False),
        ("cat tests/a.py > copy.py", False),
        ("cp tests/a.py copy.py", False),
        ("sed -n 1p tests/a.py", False),
        ("mv b.py .", False),
        ("true tests/", False),
    ],
)
async def test_a_command_that_plainly_changes_a_forbidden_path_is_denied(start, workspace, command, is_denied):
    (workspace / "tests").mkdir()
    (workspace / "tests" / "a.py").write_text("a\n")
    (workspace / "new" / "tests").mkdir(parents=True)
    rig = await start([call("shell", command=command), "ok"], approval_mode="yolo")
    await rig.session.forbid("tests/")
    assert bool((await rig.session.run("go")).denied) == is_denied


async def test_the_shell_forbids_a_tool_of_the_program_that_runs_the_session(start, luff):
    rig = await start(["ok", call("change", name="a"), "ok"])
    await rig.session.run("first")
    await luff("forbid", "change")
    assert (await rig.session.run("second")).denied and rig.tools.ran == []


async def test_the_shell_lists_saves_and_lifts_them(luff, workspace):
    (workspace / "AGENTS.md").write_bytes(b"# Ours\r\nBe brief.")
    luff.script(["ok", WRITE, "ok"])
    await luff("-p", "go")
    await luff("steer", "--pin", "--id", "tabs", "Use tabs")
    await luff("forbid", "tests/")
    pin, forbid = (await luff("standing", "-o", "json")).json
    assert (pin["kind"], forbid["kind"], forbid["text"]) == ("pin", "forbid", "write_file(tests/)")
    assert (await luff("lift", forbid["id"], env={"LUFF_AGENT": "1"})).code == 2
    for order in (pin, pin, forbid):
        assert (await luff("standing", "--save", order["id"])).code == 0
    for order in (pin, forbid):
        assert (await luff("lift", order["id"])).code == 0
    assert (await luff("standing", "-o", "json")).json == []
    assert (workspace / "AGENTS.md").read_bytes() == b"# Ours\r\nBe brief.\r\n\r\nUse tabs\r\n"
    assert "Denied" in (await luff("-p", "a new session", "--approval-mode", "yolo")).err


async def test_standard_input_gives_and_lists_them(luff):
    luff.script([])
    lines = b'{"type": "forbid", "rule": "git push"}\n{"type": "standing"}\n'
    done = await luff("--input-format", "stream-json", "-o", "stream-json", input=lines)
    (answer,) = (line for line in done.events if line["type"] == "standing")
    assert [order["text"] for order in answer["result"]] == ["shell(git push *)"]
