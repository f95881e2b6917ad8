"""Nobody's work is written over unseen, and an approval shows all that it approves."""

import os
import re
import struct
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import last, leave_open

import luff
from luff.testing import call
from luff.tools import diffs

LINES = "".join(f"line {number}\n" for number in range(1, 11))
WRITE = call("write_file", path="a", content="new\n")


def read(**window):
    return call("read_file", path="a", **window)


@pytest.mark.parametrize(
    ("steps", "is_replaced"),
    [
        ([WRITE], False),
        ([call("grep", pattern="."), WRITE], False),
        ([read(limit=4), WRITE], False),
        ([read(offset=5), WRITE], False),
        ([read(limit=4), read(offset=6), WRITE], False),
        ([[read(), WRITE]], False),
        ([call("edit_file", path="a", old="line 2", new="line two"), WRITE], False),
        ([read(), WRITE], True),
        ([read(limit=4), read(offset=5), WRITE], True),
        ([read(), read(limit=1), WRITE], True),
        ([read(), [read(), WRITE]], True),
        ([read(), [call("edit_file", path="a", old="line 2", new="line two"), WRITE]], True),
    ],
)
async def test_write_file_replaces_only_what_the_model_had_seen_whole(start, workspace, steps, is_replaced):
    (workspace / "a").write_text(LINES)
    rig = await start([*steps, "done"], approval_mode="yolo")
    await rig.session.run("go")
    assert ((workspace / "a").read_text() == "new\n") == is_replaced
    assert ("Nothing was written" not in last(rig.requests[-1])) == is_replaced


async def test_a_line_that_was_shown_in_part_has_not_been_seen(start, workspace):
    (workspace / "a").write_text("short\n" + "x" * 60_000)
    rig = await start([read(), WRITE, "done"], approval_mode="yolo")
    await rig.session.run("go")
    assert "had not seen it from line 2 on" in last(rig.requests[-1])


async def test_a_small_file_with_a_long_line_can_be_seen_whole(start, workspace):
    (workspace / "a").write_text("short\n" + "x" * 5000)
    await (await start([read(), WRITE, "done"], approval_mode="yolo")).session.run("go")
    assert (workspace / "a").read_text() == "new\n"


async def test_nobody_is_asked_to_approve_a_write_over_an_unseen_file(start, workspace):
    (workspace / "a").write_text(LINES)
    rig = await start([WRITE, "done"], on_question=lambda question: True)
    await rig.session.run("go")
    assert await rig.journal("question.asked") == [] and (workspace / "a").read_text() == LINES


async def test_a_denial_holds_the_replys_later_changes_and_lets_its_reads_go_on(start):
    reply = [call("risky", name="backup"), call("change", name="overwrite").with_id("w"), call("look", name="around")]

    def release(request):
        assert rig.tools.ran == ["around"]
        return call("run_held", ids=["w"])

    rig = await start([reply, release, "done"], on_question=lambda question: False)
    await rig.session.run("go")
    (held,) = await rig.journal("tool.held")
    assert held.after_denial and "was denied" in held.result and rig.tools.ran == ["around", "overwrite"]


async def test_an_approval_has_every_hunk_and_the_hooks_reason(start, workspace):
    (workspace / "a").write_text("".join(f"{'old' if n % 1000 == 0 else 'same'} {n}\n" for n in range(20_000)))
    hook = luff.Hook("beforeTool", lambda about: {"decision": "ask", "reason": "It is generated."})
    edit = call("edit_file", path="a", old="old", new="NEW", replace_all=True)
    rig = await start([edit], hooks=[hook], on_question=leave_open)
    await rig.session.send("go")
    question = await rig.until("question.asked")
    assert question.text.count("\n+NEW ") == question.text.count("\n@@ ") == 20
    assert question.reason == "A hook asks (It is generated.)." and question.text.startswith(question.reason)


async def test_a_change_too_long_to_show_is_not_put_up_for_approval(start, workspace):
    (workspace / "a").write_text("old " * 100_000)
    edit = call("edit_file", path="a", old="old", new="new", replace_all=True)
    rig = await start([edit, "done"], on_question=lambda question: True)
    await rig.session.run("go")
    assert "too long to show" in last(rig.requests[1]) and "new" not in (workspace / "a").read_text()


async def test_an_edit_cannot_blow_a_file_up(use, workspace):
    (workspace / "a").write_text("x" * 100_000)
    done = await use(call("edit_file", path="a", old="x", new="y" * 1000, replace_all=True), approval_mode="yolo")
    assert "16 MiB" in done.result and (workspace / "a").stat().st_size == 100_000


@pytest.mark.parametrize("comparisons", [0, diffs.COMPARISONS])
@given(*[st.lists(st.sampled_from("abcdefghijklmnop"), max_size=40)] * 2)
def test_a_diff_turns_the_old_lines_into_the_new(comparisons, old, new):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(diffs, "COMPARISONS", comparisons)
        diff = diffs.whole("a", *("\n".join(lines).encode() for lines in (old, new)))
    made, taken = [], 0
    for line in diff.split("\n")[2:]:
        if hunk := re.match(r"@@ -(\d+)(,\d+)?", line):
            start = int(hunk[1]) - (hunk[2] != ",0")
            made, taken = made + old[taken:start], start
            continue
        if line[0] != "+":
            assert old[taken] == line[1:]
            taken += 1
        if line[0] != "-":
            made.append(line[1:])
    assert made + old[taken:] == new


async def test_a_workspace_that_has_gone_is_not_made_again(start, workspace):
    def move_it(request):
        workspace.rename(workspace.with_name("moved"))
        return call("write_file", path="src/a.py", content="")

    rig = await start([move_it, "done"], approval_mode="yolo")
    await rig.session.run("go")
    assert not workspace.exists() and "is gone" in last(rig.requests[1])


def access_list(*entries):
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)


@pytest.mark.skipif(sys.platform != "linux", reason="sets attributes as Linux does")
async def test_a_write_keeps_the_access_list_and_the_attributes_and_gains_none(start, workspace):
    anyone = 0xFFFFFFFF
    with_a_guest = access_list((1, 6, anyone), (2, 6, 33), (4, 0, anyone), (0x10, 6, anyone), (0x20, 0, anyone))
    shared, plain = workspace / "shared", workspace / "plain"
    shared.write_text("a"), plain.write_text("a")
    try:
        os.setxattr(shared, "system.posix_acl_access", with_a_guest)
        os.setxattr(shared, "user.tag", b"x")
        os.setxattr(workspace, "system.posix_acl_default", with_a_guest)
    except OSError:
        pytest.skip("this file system has no access lists")

    def attributes():
        return [
            ({name: os.getxattr(it, name) for name in os.listxattr(it)}, it.stat().st_mode) for it in (shared, plain)
        ]

    before = attributes()
    edits = [call("edit_file", path=path.name, old="a", new="b") for path in (shared, plain)]
    await (await start([edits, "done"], approval_mode="yolo")).session.run("go")
    assert (shared.read_text(), plain.read_text(), attributes()) == ("b", "b", before)
