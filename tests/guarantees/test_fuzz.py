"""Whatever bytes our own parsers are given, they answer, or raise the one error that is theirs to raise."""

import contextlib
import json
import shutil
import subprocess
from typing import get_args

import json5
import pytest
from fuzzing.examples import BODIES, MARKS, VALUES, fuzzed, pieces_of, spoiled
from hypothesis import given
from hypothesis import strategies as st
from support import APIS, posix_only

from luff import schemas
from luff.cli import command_lines
from luff.commands import COMMANDS
from luff.core import events as ev
from luff.core.chain import FailureKind
from luff.core.conversation import Usage
from luff.errors import UsageError
from luff.providers import http, plain_schemas
from luff.providers.base import Draft, ModelFailure
from luff.providers.failures import classify
from luff.providers.formats import wire_for
from luff.providers.sse import EventStream
from luff.providers.target import Target
from luff.settings import editing, files
from luff.testing import Think, call
from luff.testing.loopback import _FORMATS
from luff.tools import commands, readers, script
from luff.tools.rule_set import Rule
from luff.tools.workspace import Workspace

pytestmark = MARKS


@fuzzed
@given(pieces_of("data:", "data: ", "{}", "x", "\n", "\r\n", ":", "event: e", "é"), st.integers(1, 9))
def test_a_stream_reads_alike_however_it_is_split(text, size):
    def read(chunks):
        stream = EventStream()
        return [event for chunk in (*filter(None, chunks), b"") for event in stream.feed(chunk)]

    data = text.encode()
    assert read(data[start : start + size] for start in range(0, len(data), size)) == read([data])


@pytest.mark.parametrize("api", APIS)
@fuzzed
@given(st.data())
def test_a_spoiled_reply_is_a_failure_or_can_be_stored_and_read_back(api, data):
    request = {
        "model": "m",
        "method": "streamGenerateContent",
        "stream": True,
        "messages": [],
        "input": [],
        "contents": [],
    }
    exchange, draft = _FORMATS[api](request, "p"), Draft()
    events = [
        *(it for part in (Think("t"), "text", call("f", a=1).with_id("c")) for it in exchange.part(part)),
        *exchange.end(),
    ]
    target = Target("p", "m", api, "")
    reader = wire_for(target).reader(target, draft)
    with contextlib.suppress(ModelFailure):
        for event in data.draw(spoiled(events).filter(lambda value: isinstance(value, list))):
            http._feed(reader, json.dumps(event).encode(), lambda text: text)
        reply = ev.ReplyFinished(
            "m", draft.text, draft.finish or "cut", draft.usage or Usage(), draft.finished_calls((), 0), draft.opaque
        )
        for event in (reply, *draft.take_news()):
            assert ev.decode_event(event.to_json()) == event


@fuzzed
@given(
    st.sampled_from([200, 400, 401, 403, 404, 413, 429, 500, 503, 529]),
    BODIES | VALUES.map(lambda value: json.dumps({"error": value}).encode()),
    st.dictionaries(
        st.sampled_from(
            ["retry-after", "retry-after-ms", "x-ratelimit-reset", "x-ratelimit-reset-tokens", "x-should-retry"]
        ),
        st.text(max_size=12)
        | pieces_of("1", "9" * 30, ".", "e", "-", "s", "m", "nan", "inf", "Mon, 01 Jan ", " 00:00:00 GMT"),
    ),
)
def test_any_error_gets_a_kind_and_a_sane_delay(status, body, headers):
    failure = classify(status, body, headers, 1e9)
    assert failure.kind in get_args(FailureKind) and isinstance(failure.reason, str)
    assert failure.retry_after is None or 0 <= failure.retry_after < 1e10


@fuzzed
@given(
    BODIES
    | spoiled({"type": "send", "text": "a", "when": "now", "images": []}).map(lambda value: json.dumps(value).encode())
)
def test_a_line_of_input_is_a_command_or_is_refused(line):
    with contextlib.suppress(UsageError):
        assert command_lines.parse(line)[0] in COMMANDS


@fuzzed
@given(
    pieces_of(
        "shell", "read_file", "mcp__", "(", ")", "*", " ", "'", '"', "\\", "[", "!", "a", "/", ";", "\n", "#", "\0"
    )
)
def test_a_rule_is_usable_or_is_refused(tmp_path, text):
    for written in (text, f"shell({text})", f"read_file({text})"):
        with contextlib.suppress(UsageError):
            rule = Rule.parse(written, ["shell", "read_file"], [tmp_path], denies=len(text) % 2 == 0)
            verdict = (
                commands.could_run(rule.pattern or "*", script.parse("a b"))
                if rule.tool == "shell"
                else rule.matches(tmp_path / "a")
            )
            assert verdict in (True, False, None)


@posix_only
@fuzzed
@given(
    pieces_of(
        *["zap", "echo ", " "] * 3,
        ";",
        "&&",
        "|",
        "\n",
        "$(",
        ")",
        "(",
        "`",
        "'",
        '"',
        "\\",
        "#",
        "{ ",
        "}",
        "${x:-",
        "$",
        "z",
        "ap",
        "x=",
        "eval ",
        "!",
        "<<<",
    )
)
def test_what_bash_really_runs_is_never_judged_harmless(tmp_path, line):
    """`zap` is a function, and with an empty PATH no program can run."""
    bash, parsed = shutil.which("bash") or pytest.skip("bash is not installed"), script.parse(line)
    argv = [bash, "-c", 'zap() { echo ZAPPED >&3; }; exec 3>&2; eval -- "$1"', "bash", line]
    if (
        b"ZAPPED"
        in subprocess.run(argv, cwd=tmp_path, env={"PATH": str(tmp_path)}, input=b"", capture_output=True).stderr
    ):
        assert commands.could_run("zap *", parsed) is not False
        workspace = Workspace(tmp_path, tmp_path, tmp_path / "out")
        reading = readers.Reading(parsed, workspace)
        assert not reading.is_plain or None in reading.outside_paths()


@fuzzed
@given(
    pieces_of('"a"', '"//"', '",}"', '"\\""', ":", ",", "{", "}", "[", "]", "1", "\n", "// c\n", "/* c */", " "),
    st.booleans(),
)
def test_settings_are_read_alike_by_both_parsers_and_survive_an_edit(tmp_path, text, removes):
    text = f'{{"providers": {{"p": {{"models": {{"m": {{"extraBody": {{"x": {text}}}}}}}}}}}}}'
    with contextlib.suppress(UsageError):
        data = files._decode(text.encode(), tmp_path)
        with contextlib.suppress(ValueError):
            assert data == json5.loads(text)
            added = editing.with_value(text, ["store"], "s")
            edited = editing.without(added, ["store"]) if removes else added
            assert files._decode(edited.encode(), tmp_path) == data | ({} if removes else {"store": "s"})


_SCHEMA_WORDS = ("type", "object", "properties", "required", "anyOf", "allOf", "$ref", "#", "#/$defs/a", "$defs", "a")
_SCHEMA_WORDS += ("enum", "const", "items", "oneOf", "pattern", "(")
_schemas = st.recursive(
    st.sampled_from((*_SCHEMA_WORDS, 1, None, True)),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_SCHEMA_WORDS), inner, max_size=4),
    max_leaves=12,
)


@fuzzed
@given(st.dictionaries(st.sampled_from(_SCHEMA_WORDS), _schemas, max_size=4), _schemas)
def test_any_schema_is_reworded_and_is_either_refused_or_usable(schema, value):
    assert plain_schemas.plain(schema)["type"] == "object"
    with contextlib.suppress(UsageError):
        assert isinstance(schemas.fault_in(json.dumps(value), schemas.shape_of(schema)), str | None)
