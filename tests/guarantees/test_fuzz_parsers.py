"""Each parser of `fuzzing/parsers.py` gives a result or its own error. `tests/growth.py` looks at their time."""

import contextlib

import pytest
from fuzzing.examples import MARKS, briefly_fuzzed, pieces_of
from fuzzing.parsers import PARSERS, Place
from hypothesis import given
from hypothesis import strategies as st

from luff.core.verdicts import Allow, Ask, Refuse
from luff.tools import script
from luff.tools.errors import ToolError
from luff.tools.path_patterns import PathPattern

pytestmark = MARKS


@pytest.fixture
def place(workspace):
    return Place(workspace)


@pytest.mark.filterwarnings("ignore:Possible (nested )?set:FutureWarning")  # of `re`, about a pattern such as [[a]
@pytest.mark.parametrize("name", PARSERS)
@briefly_fuzzed
@given(data=st.data())
def test_any_text_gives_a_result_or_the_parsers_own_error(place, name, data):
    parser = PARSERS[name]
    text = data.draw(pieces_of(*parser.pieces)) + data.draw(st.text(max_size=2)) + data.draw(pieces_of(*parser.pieces))
    with contextlib.suppress(*parser.errors):
        assert parser.read(text, place) is not None


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("env " + "a " * 1000 + "git push", Ask),
        ("sudo git push " + "a " * 1000, Refuse),
        ("git -C app " + "-x " * 200 + "push", Ask),
        ("find . " + "-exec find " * 200, Ask),
        ("time " * 1100 + "ls", Ask),
        ("uv run " * 1100 + "pytest", Ask),
        ("ls -l " + "a " * 200, Allow),
        ("ls é;" * 800 + "git push", Refuse),
        ("$(a " * 5000 + ")" * 5000, Ask),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_a_long_command_is_judged_and_never_slips_past_a_deny_rule(place, command, verdict):
    assert isinstance(place.verdict(command), verdict)


@pytest.mark.parametrize("unit", ["<", "|a "])
def test_a_line_that_would_keep_the_parser_for_long_is_given_up(unit):
    assert script.parse("ls; " + unit * 8000).commands == [] != script.parse("ls; " + unit * 80).commands


def test_a_pattern_whose_cost_has_no_bound_is_refused(place):
    with pytest.raises(ToolError, match="over 2,000 characters"):
        PARSERS["glob_pattern"].read("[" * 100_000, place)
    with pytest.raises(ValueError, match="wildcards"):
        PARSERS["path_pattern"].read("*a" * 15 + "b", place)
    assert PARSERS["path_pattern"].read("*" * 1000 + "b", place) == [False, False]


@pytest.mark.parametrize("denies", [True, False])
def test_brackets_that_are_no_set_are_part_of_a_name(workspace, denies):
    pattern = PathPattern("app/[user-id]/*.tsx", [workspace], denies=denies)
    assert pattern.matches(workspace / "app/[user-id]/page.tsx") and not pattern.matches(workspace / "app/u/page.tsx")


@pytest.mark.parametrize("escape", [r"\U99999999", r"\U00110000"])
def test_a_head_with_an_escape_for_no_character_is_read_as_written(place, escape):
    assert PARSERS["front_matter"].read(f'name: "{escape}"', place)[0][0] == {"name": escape}


def test_a_fence_that_is_damaged_or_left_open_hides_no_later_output(place):
    fences = ['"!"a">\nDamaged.\n</attachment>', '"!b">\nOpen.', '"!c">\nWhole.\n</attachment>']
    text = "\n".join(f"<attachment name={fence}" for fence in fences)
    assert PARSERS["attachments"].read(text, place)[1] == [("!c", "Whole.")]


def test_a_line_of_the_history_that_is_nested_too_deeply_is_passed_over(place):
    assert [entry.text for entry in PARSERS["history_of_prompts"].read("[" * 9000 + '\n"kept"', place)] == ["kept"]
