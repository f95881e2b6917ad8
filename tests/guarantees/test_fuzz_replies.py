"""What holds for all that a model or its provider may write."""

import contextlib
import json

import msgspec
import pytest
from fuzzing.examples import MARKS, VALUES, briefly_fuzzed, pieces_of, spoiled
from fuzzing.parsers import PARSERS, TOOLS
from hypothesis import given
from hypothesis import strategies as st

from luff.core.conversation import Call, ToolSpec
from luff.providers import delays, loose_json, written_calls
from luff.providers.tagged_thinking import Splitter
from luff.tools import near_misses

pytestmark = MARKS

TEXTS = pieces_of('"', "\\", ",", "}", "]", " ", "a", "d", "\n", "```", "é")
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-99, 99) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=5,
)
OBJECTS = st.dictionaries(TEXTS, JSON, min_size=1, max_size=2)


@briefly_fuzzed
@given(OBJECTS, st.sampled_from(["{}}}", "{},}}", "{}}}}}", "```json\n{}}}\n```"]))
def test_json_with_a_slip_is_read_as_what_was_meant(value, slip):
    assert loose_json.read(slip.format(json.dumps(value)[:-1])) == value


@briefly_fuzzed
@given(OBJECTS, st.data())
def test_json_that_was_cut_off_is_never_read(value, data):
    text = json.dumps(value)
    with contextlib.suppress(ValueError):
        read = loose_json.read(text[: data.draw(st.integers(0, len(text) - 1))])
        raise AssertionError(f"it was read as {read}")


@pytest.mark.parametrize("text", ["[1e999,]", "{a: -1e999}"])
def test_a_number_that_is_too_large_is_not_read_as_null(text):
    with pytest.raises(ValueError, match="not JSON"):
        loose_json.read(text)


@briefly_fuzzed
@given(pieces_of(*PARSERS["tagged_thinking"].pieces), st.integers(1, 9))
def test_thinking_is_parted_alike_however_it_is_split(text, size):
    def parted(pieces):
        splitter = Splitter()
        return ["".join(each) for each in zip(*map(splitter.feed, pieces), splitter.end(), strict=True)]

    whole = parted([text])
    assert parted([text[start : start + size] for start in range(0, len(text), size)]) == whole
    assert text.lstrip().startswith(("<think>", "<thinking>")) or whole == ["", text]


@briefly_fuzzed
@given(pieces_of("Now ", "I run it.", "\n", " "), OBJECTS)
def test_a_written_call_counts_unless_it_is_quoted(prose, arguments):
    call = f"<tool_call>{json.dumps({'name': 'shell', 'arguments': arguments}).replace('`', '')}</tool_call>"
    assert written_calls.has_one(prose + call, ["shell"])
    assert not written_calls.has_one(f"{prose}It looks so:\n```\n{call}\n```\nThat is all.", ["shell"])


@briefly_fuzzed
@given(st.integers(0, 99), st.integers(0, 59), pieces_of(*PARSERS["complaint"].pieces[7:-3]))
def test_a_delay_in_prose_is_read_whatever_stands_before_it(minutes, seconds, before):
    assert delays.in_body(f"{before} Please try again in {minutes}m{seconds}.5s.", 0) == minutes * 60 + seconds + 0.5


@briefly_fuzzed
@given(st.sampled_from(TOOLS), st.data())
def test_a_call_is_only_changed_with_a_note_and_can_then_be_stored(workspace, tool, data):
    names = st.sampled_from([*tool.parameters["properties"], "file_path", "cmd", "args", "Path", "limit", "timeout_ms"])
    arguments = data.draw(st.dictionaries(names, JSON | JSON.map(json.dumps), max_size=3))
    call = Call("c", data.draw(st.sampled_from([tool.name, tool.name.title(), f"functions_{tool.name}"])), arguments)
    repaired = near_misses.repaired(call, TOOLS, workspace)
    assert repaired.name == tool.name and (repaired.repairs or repaired == call)
    assert msgspec.json.decode(msgspec.json.encode(repaired), type=Call) == repaired


_FIELDS = {"id": {"type": ["string", "null"], "enum": ["a"]}, "text": {"anyOf": [{"type": "array", "items": {}}]}}


@briefly_fuzzed
@given(spoiled({"properties": _FIELDS, "required": ["id"]}), st.dictionaries(st.sampled_from(["Id", *_FIELDS]), VALUES))
def test_no_schema_of_a_server_breaks_the_repair(workspace, schema, arguments):
    tool = ToolSpec("theirs", "", schema if isinstance(schema, dict) else {})
    assert near_misses.repaired(Call("c", "theirs", arguments), [tool], workspace).name == "theirs"
