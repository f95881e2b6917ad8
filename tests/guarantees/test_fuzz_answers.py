"""What holds for all that a user may type, and for all that they may be asked."""

import asyncio
import contextlib
import itertools
import re
import sqlite3

import msgspec
import pytest
from fuzzing.examples import MARKS, briefly_fuzzed, pieces_of, spoiled
from fuzzing.parsers import PARSERS, Place, with_open_question
from hypothesis import given
from hypothesis import strategies as st
from mcp import types
from support import posix_only

from luff.core import attached, typed_answers
from luff.core.inbox import OutgoingMessage
from luff.core.verdicts import Allow
from luff.errors import UsageError
from luff.store import search
from luff.tools import commands, offers, script
from luff.tools.mcp import forms

pytestmark = MARKS

_ARGUMENTS = pieces_of(" a", " -x", " tests/a.py", " 'b c'", " --", " test", " run", " -m", " a:b", " *")
_PROGRAMS = ["pytest", "uv run pytest", "npm run", "python", "cargo", "git add", "make", "time ruff check", "./a.sh"]


@pytest.fixture
def place(workspace):
    return Place(workspace)


@posix_only
@briefly_fuzzed
@given(st.sampled_from(_PROGRAMS), _ARGUMENTS)
def test_what_always_offers_allows_that_command_and_no_other_program(place, program, arguments):
    if rules := getattr(place.verdict(program + arguments), "rules", ()):
        assert isinstance(place.verdict(program + arguments, *rules), Allow)
    words = commands.without_timing(script.parse(program + arguments).commands[0])
    for other in ("zap", "python -c zap", "uv run zap", "npm run deploy", "cargo publish", "git push"):
        assert not commands.is_allowed(script.parse(other).commands[0], offers.general_patterns(words))


@briefly_fuzzed
@given(pieces_of(*PARSERS["slash_line"].pieces[:-2]), pieces_of(*PARSERS["attachments"].pieces))
def test_what_was_typed_and_attached_outlasts_a_slash_command(place, typed, output):
    message = place.prompt_commands.expanded(attached.joined(typed, [("!ls", output)]))
    assert attached.split(message) == (typed, ["!ls"])
    assert [content.replace("&lt;", "<") for _, content in attached.outputs(message)] == [output]


@briefly_fuzzed
@given(pieces_of("/answer", " ", "\n", "a", "/"), st.sampled_from(["user", "agent"]))
def test_only_the_users_own_command_answers_a_question(text, origin):
    with contextlib.suppress(UsageError):
        events = typed_answers.accept(with_open_question(), "m", OutgoingMessage(text, "next", origin=origin))
        command, *rest = text.split(maxsplit=1) or [""]
        expected = [rest[0].strip()] if (command, origin) == ("/answer", "user") and rest else []
        assert [event.answer for event in events if event.type == "question.answered"] == expected


_SOUGHT = pieces_of(*"aÉé任%_*?[]^\\\"'-.(\x01")


@briefly_fuzzed
@given(_SOUGHT, _SOUGHT.filter(bool), _SOUGHT)
def test_a_word_is_found_in_any_case_by_both_stores_patterns(before, word, after):
    text = before + word.swapcase() + after
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        values = text, f"*{search.in_any_case(word)}*", msgspec.json.encode(text).decode(), search.roughly(word)
        assert db.execute("SELECT ? GLOB ?, ? LIKE ?", values).fetchone() == (1, 1)
    assert re.search(search.in_any_case(word).replace("[[]", r"\["), text)


_FORM = {
    "properties": {
        "count": {"type": "integer", "minimum": 1, "maximum": 3},
        "colour": {"oneOf": [{"const": "r", "title": "Red"}], "default": "r"},
        "tags": {"type": "array", "items": {"enum": ["a", "b"], "enumNames": ["A", "B"]}},
        "day": {"type": "string", "format": "date"},
    },
    "required": ["count"],
}
_ANSWERS = ["2", "9", "nan", "Red", "A,B", "2030-01-01", forms.SEND, forms.EDIT, forms.SKIP, '{"count":2}', "[" * 2000]
_ANSWERS += ['{"count":true}', '{"tags":[[]]}', '{"count":' + "[" * 9000]


def filled_in(schema, answers):
    async def ask(text, options, *, takes_text):
        return next(given)

    given = itertools.chain(answers, itertools.repeat(forms.DECLINE))
    return asyncio.run(forms.answered(types.ElicitRequestFormParams(message="Fill it.", requested_schema=schema), ask))


@briefly_fuzzed
@given(st.lists(st.sampled_from(_ANSWERS), max_size=8))
def test_a_form_is_only_sent_with_values_that_it_takes(answers):
    if (content := filled_in(_FORM, answers).content) is not None:
        assert type(content["count"]) is int and 1 <= content["count"] <= 3
        assert content.get("colour", "r") == "r" and set(content.get("tags", [])) <= {"a", "b"}


@briefly_fuzzed
@given(spoiled(_FORM).filter(lambda schema: isinstance(schema, dict)), st.lists(st.sampled_from(_ANSWERS), max_size=4))
def test_a_spoiled_form_is_answered_or_declined(schema, answers):
    assert filled_in(schema, ["2", *answers, forms.SEND]).action in ("accept", "decline", "cancel")
