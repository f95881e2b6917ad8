import os
import stat
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import Gate, last, posix_only

from luff.testing import call
from luff.tools import diffs, editing

BOM = b"\xef\xbb\xbf"


@pytest.fixture
def edit(use, workspace):
    async def edit(content, **arguments):
        (workspace / "f").write_bytes(content)
        event = await use(call("edit_file", path="f", **arguments), approval_mode="auto_edit")
        return event, (workspace / "f").read_bytes()

    return edit


@pytest.mark.parametrize(
    ("encoding", "text"), [("latin-1", "café ÿ"), ("euc_kr", "주문 합계를 계산합니다"), ("shift_jis", "表ソ日本語")]
)
async def test_an_edit_keeps_every_other_byte_of_a_legacy_file(edit, encoding, text):
    before = f"# {text}\nlimit = 1\n# {text}\n".encode(encoding)
    assert (await edit(before, old="limit = 1", new="limit = 2"))[1] == before.replace(b"= 1", b"= 2")
    refused, after = await edit(before, old="limit", new="limit \u0e01\U0001f642")
    assert (refused.is_error, "not UTF-8" in refused.result, after) == (True, True, before)


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (BOM + b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", BOM + b"x\r\ny\r\nz\r\nc\r\n"),
        (BOM + b"a\r\n", "\ufeffa", "\ufeffb", BOM + b"b\r\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc", "A\nB\nC", b"A\r\nB\nC\r\nd\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", "\nb", "\nc", b"a\r\nc\r\n"),
        (b"a\nb\n", "a\r\nb", "a\r\nc", b"a\nc\n"),
        (b"a\rb\r", "a\nb", "a\nx\nb", b"a\rx\rb\r"),
        (b"x = 1", "1", r"'\1 \g<0> $&'", rb"x = '\1 \g<0> $&'"),
    ],
)
async def test_an_edit_keeps_the_mark_and_the_line_endings(edit, before, old, new, after):
    assert (await edit(before, old=old, new=new))[1] == after


@settings(derandomize=True, database=None, deadline=None)
@given(*[st.lists(st.integers(1, 255)).map(bytes)] * 2)
def test_no_byte_around_an_edit_changes(head, tail):
    assert editing.replaced(head + b"<<old>>" + tail, "<<old>>", "new", True).content == head + b"new" + tail


async def test_an_ambiguous_edit_is_refused_unless_all_are_meant(edit):
    refused, after = await edit(b"a\nb\na\n", old="a", new="z")
    assert ("2 times (lines 1, 3)" in refused.result, after) == (True, b"a\nb\na\n")
    assert (await edit(b"a\nb\na\n", old="a", new="z", replace_all=True))[1] == b"z\nb\nz\n"
    assert (await edit(b"aaa", old="aa", new="z"))[0].is_error


async def test_a_miss_shows_the_nearest_text(edit):
    source = b"import os\n\ndef total(items):\n\treturn sum(items)\n\nprint(1)\n"
    event, after = await edit(source, old="def total(items):\n    return sum(item)", new="x")
    assert "Line 4 has 'return sum(items)' where `old` has 'return sum(item)'." in event.result
    assert event.result.endswith("3\tdef total(items):\n4\t\treturn sum(items)")
    assert after == source


@pytest.mark.parametrize(
    "write",
    [call("edit_file", path="f", old="a", new="b", replace_all=True), call("write_file", path="f", content="b")],
)
async def test_a_file_that_changed_since_it_was_read_is_left_alone(start, workspace, write):
    file, gate = workspace / "f", Gate()
    file.write_text("a,")
    rig = await start([call("read_file", path="./f"), gate], approval_mode="auto_edit")
    await rig.session.send("task")
    await gate.reached()
    await rig.crash()  # What was read is in the journal, so a new runner knows it too.
    file.write_text("a, and the user's work")
    again = await start(
        [write, "ok", call("read_file", path="f"), write, "ok"], id=rig.session.id, approval_mode="auto_edit"
    )
    assert (await again.session.run("go on")).files_changed == []
    assert "has changed since you read it" in last(again.requests[1])
    assert file.read_text() == "a, and the user's work"
    assert (await again.session.run("try again")).files_changed == ["f"]


@posix_only
async def test_an_edit_keeps_the_mode_and_writes_through_a_link(use, workspace):
    (workspace / "real").write_text("a")
    (workspace / "real").chmod(0o750)
    (workspace / "link").symlink_to("real")
    await use(call("edit_file", path="link", old="a", new="b"), approval_mode="auto_edit")
    assert ((workspace / "real").read_text(), stat.S_IMODE((workspace / "real").stat().st_mode)) == ("b", 0o750)
    assert (workspace / "link").is_symlink()


async def test_a_write_that_fails_leaves_the_file_whole(edit, workspace, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    event, after = await edit(b"precious", old="precious", new="other")
    assert ("No space left" in event.result, after) == (True, b"precious")
    assert [path.name for path in workspace.iterdir()] == ["f"]


async def test_write_file_makes_folders_and_keeps_a_file_s_conventions(use, start, workspace):
    write = call("write_file", path="a/b/c.txt", content="one\ntwo\n")
    assert (await use(write, approval_mode="auto_edit")).changed == ("a/b/c.txt",)
    assert (workspace / "a/b/c.txt").read_bytes() == b"one\ntwo\n"
    (workspace / "a/b/c.txt").write_bytes(BOM + b"old\r\n")
    await (await start([call("read_file", path="a/b/c.txt"), write, "ok"], approval_mode="auto_edit")).session.run("go")
    assert (workspace / "a/b/c.txt").read_bytes() == BOM + b"one\r\ntwo\r\n"


@pytest.mark.parametrize(
    ("content", "arguments", "shown"),
    [
        (BOM + b"a\r\nb", {}, "1\ta\n2\tb"),
        (b"a\nb\nc\nd\n", {"offset": 2, "limit": 2}, "2\tb\n3\tc\n[The file goes on. Read from offset=4 for more.]"),
        (b"a\nb\n", {"offset": "2", "limit": None}, "2\tb"),
        (
            b"x" * 55_000 + b"\nb\n",
            {},
            f"1\t{'x' * 2000} [… and 53,000 more characters. Read on with offset=1, column=2001.]\n2\tb",
        ),
        (b"\xc3\xa9 \xff.", {}, "1\té \ufffd.\n[\ufffd stands for bytes that are not valid UTF-8.]"),
        (b"a\rb\r", {}, "1\ta\n2\tb"),
        (b"", {}, "(The file is empty.)"),
        (b"a\n", {"offset": 5}, "f has only 1 lines."),
        (b"\x89PNG\0\0", {}, "f is binary, or UTF-16 with no byte-order mark (6 bytes)."),
    ],
    ids=range(9),
)
async def test_read_file(use, workspace, content, arguments, shown):
    (workspace / "f").write_bytes(content)
    assert (await use(call("read_file", path="f", **arguments))).result == shown


async def test_a_large_file_is_read_a_part_at_a_time(use, workspace):
    (workspace / "f").write_text(("y" * 999 + "\n") * 1000)
    result = (await use(call("read_file", path="f"))).result
    assert len(result) < 51_000
    assert result.endswith("offset=50 for more.]")


@posix_only
@pytest.mark.parametrize(
    ("path", "problem"), [("nope", "does not exist"), (".", "a folder"), ("pipe", "not a regular")]
)
async def test_what_is_not_a_file_is_not_read(use, workspace, path, problem):
    os.mkfifo(workspace / "pipe")
    assert problem in (await use(call("read_file", path=path))).result


@pytest.mark.parametrize(("content", "old"), [("表示".encode("shift_jis"), "\\"), ("limit".encode("utf-16-le"), "l")])
async def test_an_edit_that_could_split_a_character_is_refused(edit, content, old):
    refused, after = await edit(content, old=old, new="xy", replace_all=True)
    assert (refused.is_error, after) == (True, content)


async def test_a_write_does_not_change_a_files_encoding(start, workspace):
    (workspace / "f").write_bytes(before := "Größe prüfen".encode("latin-1"))
    steps = [call("read_file", path="f"), call("write_file", path="f", content="日本"), "ok"]
    await (rig := await start(steps, approval_mode="auto_edit")).session.run("go")
    refused = (await rig.journal("tool.finished"))[-1]
    assert ("encoding" in refused.result, (workspace / "f").read_bytes()) == (True, before)


def test_a_diff_has_true_line_numbers_and_says_when_it_stops_short():
    before = b"same\n" * 5000 + b"old\n" * 50_000
    lines = diffs.short("f", before, before.replace(b"old", b"new")).splitlines()
    assert lines[2] == "@@ -4998,50003 +4998,50003 @@" and lines[-1].endswith("more characters]")


async def test_an_approval_does_not_cover_what_was_written_while_it_was_open(start, workspace):
    (workspace / "f").write_text("first\n")
    texts = []

    def on_question(question):
        texts.append(question.text)
        (workspace / "f").write_text("first\nthe user's\n")
        return len(texts) == 1

    rig = await start([call("edit_file", path="f", old="first", new="1st"), "ok"], on_question=on_question)
    await rig.session.run("task")
    assert (" the user's" in texts[1], (workspace / "f").read_text()) == (True, "first\nthe user's\n")


async def test_a_miss_finds_the_nearest_among_thousands_of_like_lines(edit):
    source = "".join(f"value_{n} = compute(alpha, beta, {n * 7919})\n" for n in range(8000)).encode()
    event, _ = await edit(source, old=f"value_6543 = compute(alpha,beta, {6543 * 7919})", new="x")
    assert "\n6544\tvalue_6543 =" in event.result


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
async def test_a_link_to_a_name_that_is_not_utf8_is_refused(start, workspace):
    (target := workspace / os.fsdecode(b"caf\xe9")).write_text("old")
    (workspace / "link").symlink_to(target)
    calls = [call("read_file", path="link"), call("write_file", path="link", content="new")]
    rig = await start([calls, "ok"], on_question=lambda question: True)
    await rig.session.run("go")
    assert ["not UTF-8" in event.result for event in await rig.journal("tool.finished")] == [True, True]
