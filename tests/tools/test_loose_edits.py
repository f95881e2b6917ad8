"""Edits whose `old` is slightly off."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import last

from luff.testing import call
from luff.tools import editing
from luff.tools.errors import ToolError

GO = "func f() {\n\tif a {\n\t\tb()\n\t}\n\tc()\n}\n"
PYTHON = "class A:\n    def f(self):\n        if a:\n            b()\n        c()\n"


def edited(text, old, new):
    return editing.replaced(text.encode(), old, new, False, may_quote=True)


@pytest.mark.parametrize(
    ("text", "old", "new", "change"),
    [
        (GO, "    if a {\n        b()", "    if a {\n        x(\n            y)", ("b()", "x(\n\t\t\ty)")),
        (GO, "if a {\n    b()\n}", "if a {\n    b()\n}\nd()", ("\tc()", "\td()\n\tc()")),
        (GO, "if a {\n        b()", "if z {\n        b()\n        y()", ("a {\n\t\tb()", "z {\n\t\tb()\n\t\ty()")),
        (GO, "    c()", "    if x {\n        c()\n    }", ("\tc()", "\tif x {\n\t\tc()\n\t}")),
        (GO, "if a {\n    b()\n}\n", "", ("\tif a {\n\t\tb()\n\t}\n", "")),
        (GO, "    c()\n", "", ("\tc()\n", "")),
        (GO, "\n    c()", "\n    d()", ("c()\n}", "d()\n}")),
        (PYTHON, "  if a:\n    b()", "  if a:\n    if z:\n      b()", ("b()", "if z:\n                b()")),
        (PYTHON, "\t\tc()", "\t\tif z:\n\t\t\tc()", ("c()", "if z:\n            c()")),
        (PYTHON, "4\t            b()\n5\t        c()", "4\t            x()\n5\t        c()", ("b()", "x()")),
        (PYTHON, "if a:\\n            b()", 'if a:\\n            b(\\"x\\")', ("b()", 'b("x")')),
        ("a = 1  \r\nb = 2\r\n", "a = 1\nb = 2", "a = 1\nb = 3\nc = 4", ("b = 2", "b = 3\r\nc = 4")),
        ("\ufeffa\n \t\nb\n", "a\n\nb", "a\n\nc", ("b", "c")),
        ("x     = 1 # one\n", "x = 1", "x = 2", ("= 1", "= 2")),
        ("So it\u2019s “late” \u2014 go.\n", 'it\'s "late" - go', 'it\'s "early" - go', ("late", "early")),
        ('print("a")\n', "print(“a”)", "print(“b”)", ('"a"', '"b"')),
        ("cafe\u0301 = 1\n", "café = 1", "café = 2", ("1", "2")),
    ],
)
def test_the_change_is_made_in_the_files_own_spelling(text, old, new, change):
    result = edited(text, old, new)
    assert (result.content.decode(), result.is_loose) == (text.replace(*change), True)


@pytest.mark.parametrize(
    ("text", "old", "new", "problem"),
    [
        ("\ta()\n\t\ta()\n", "  a()", "  b()", "both line 1 and line 2"),
        (PYTHON, "    b()\n    c()", "    b()\n    d()", "indentation differs"),
        (GO, "    if a {\n        b()", "    if a {\n      b(1)", "indentation differs"),
        (GO, "c()  ", "c()\n    d()", "indentation differs"),
        ("\tx = 1\n", "  x = 1", "    x = 1", "has to match exactly"),
        ('print("a")\n', "print(“a”)", "print(“a”)\nprint(“b”)", "repeats punctuation"),
        ("max = 10\n", "x  = 1", "x = 2", "not in the file"),
        ("a = 1\n\nb = 2\n", "a = 1\nb = 2", "a = 3\nb = 2", "Line 2 has '' where `old` has 'b = 2'"),
        ("limit = 2000\n", "limit = 1000", "limit = 2000", "may have been made already"),
    ],
)
def test_what_is_in_doubt_is_refused_with_the_reason(text, old, new, problem):
    with pytest.raises(ToolError, match=problem):
        edited(text, old, new)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.integers(1, 4), min_size=2, max_size=6), st.integers(1, 5), st.sampled_from(["\t", "  ", "    "]))
def test_a_new_line_gets_the_files_indentation_or_the_edit_is_refused(depths, depth, unit):
    def block(unit, depths):
        return "\n".join(f"{unit * each}line{number}" for number, each in enumerate(depths))

    text, written = f"top\n{unit}x\n{unit * 2}y\n{block(unit, depths)}\n", "\t" if unit != "\t" else "    "
    try:
        result = edited(text, block(written, depths), block(written, [*depths, depth]))
    except ToolError:
        assert len(set(depths)) == 1 and abs(depth - depths[0]) > 1
    else:
        assert result.content.decode() == text.replace(block(unit, depths), block(unit, [*depths, depth]))


async def test_the_user_approves_the_change_as_it_will_be_made(start, workspace):
    (workspace / "f").write_text(GO)
    edit = call("edit_file", path="f", old="    c()", new="    d()")
    rig = await start([edit, "ok"], on_question=lambda question: "\n+\td()" in question.text)
    await rig.session.run("go")
    assert "\td()" in (workspace / "f").read_text() and "was taken for the text at line 5" in last(rig.requests[1])


@pytest.mark.parametrize(("old", "after"), [("y = 2", "x = 1\ny = 3\n"), ("x  = 1\ny = 2", "x = 1\ny = 2\n")])
async def test_after_a_formatter_only_an_exact_edit_goes_through_and_no_write_does(start, workspace, old, after):
    (file := workspace / "f").write_text("x  = 1\ny = 2\n")

    def edit(request):
        file.write_text("x = 1\ny = 2\n")
        return call("edit_file", path="f", old=old, new=old.replace("2", "3"))

    steps = [call("read_file", path="f"), edit, call("write_file", path="f", content="lost"), "ok"]
    rig = await start(steps, approval_mode="auto_edit")
    await rig.session.run("go")
    assert file.read_text() == after and "changed since you read it" in last(rig.requests[2])
