"""What a server asks during a call."""

import json
import sys

import pytest
from mcp import types
from support import ROOT, everything, last, leave_open

from luff.errors import ConflictError
from luff.testing import call
from luff.tools.mcp import forms

SETTINGS = {"mcpServers": {"desk": {"command": sys.executable, "args": [str(ROOT / "tests" / "mcp_desk.py")]}}}
WAIT = call("wait_for_mcp")
ASK = call("mcp__desk__ask", fields={"name": {"type": "string"}}, required=["name"])


@pytest.fixture
def asking(start):
    async def asking(*steps, **options):
        options = {"settings": SETTINGS, "approval_mode": "yolo", "on_question": leave_open, **options}
        rig = await start([WAIT, *steps], **options)
        await rig.session.send("go")
        return rig, await rig.until("question.asked")

    return asking


@pytest.mark.slow
async def test_a_question_names_its_server_and_another_process_answers_it(asking, luff, home):
    home.mkdir()
    rig, question = await asking(ASK, "done", store=home / "sessions.db")
    assert (question.kind, question.server) == ("agent", "desk")
    assert question.text.startswith("The MCP server desk asks: Who is it?")
    assert (await luff("answer", "--session", rig.session.id, question.id, "Ada")).code == 0
    assert await rig.outcomes() == [("completed", None)]
    assert json.loads(last(rig.requests[2])) == ["accept", {"name": "Ada"}]


@pytest.mark.slow
async def test_a_message_answers_only_with_the_word_answer_and_the_model_never_reads_it(asking):
    rig, question = await asking(ASK, "done")
    with pytest.raises(ConflictError, match="begun before"):
        await rig.session.send("/answer Bob", as_of=question.seq - 1)
    assert (await rig.session.send("/answer Ada", expand=True)).status == "withdrawn"
    assert await rig.outcomes() == [("completed", None)]
    assert "Ada" in last(rig.requests[2]) and "/answer" not in everything(rig.requests[2])


@pytest.mark.slow
async def test_a_steer_ends_the_question_and_does_not_reach_the_server(asking):
    rig, question = await asking(ASK, "done", "done")
    await rig.session.send("leave that")
    await rig.until("question.withdrawn", id=question.id)
    assert json.loads((await rig.until("tool.finished", name="mcp__desk__ask")).result) == ["cancel", None]


@pytest.mark.slow
async def test_a_cancel_leaves_no_question_open(asking):
    rig, _ = await asking(ASK)
    await rig.session.cancel()
    assert await rig.outcomes() == [("cancelled", "cancelled")] and not await rig.session.questions()


@pytest.mark.slow
async def test_a_question_is_withdrawn_when_the_server_stops_waiting(asking, workspace):
    rig, question = await asking(call("mcp__desk__ask_until_told"))
    (workspace / "enough").touch()
    await rig.until("question.withdrawn", id=question.id)
    assert (await rig.session.summary()).running


@pytest.mark.slow
async def test_a_question_of_a_runner_that_was_killed_is_withdrawn_by_the_next(luff):
    luff.script([WAIT, ASK, "done"], **SETTINGS)
    streams = ("--input-format", "stream-json", "-o", "stream-json", "--allow", "mcp__desk")
    run = await luff.start("-p", "go", "--session-id", "s", *streams, stdin=-1)
    await run.until("question.asked")
    run.process.kill()
    await run.process.wait()
    done = await luff("-p", "go on", "-r", "s", "-o", "stream-json")
    assert done.code == 0 and "question.withdrawn" in [event["type"] for event in done.events]


@pytest.mark.slow
async def test_with_nobody_to_ask_it_is_declined(start):
    rig = await start([WAIT, ASK, last], settings=SETTINGS, approval_mode="yolo")
    assert json.loads((await rig.session.run("go")).answer) == ["decline", None]


async def fill(fields, required, *answers):
    """The action and the content that the server gets, and the questions that led there."""
    asked, remaining = [], list(answers)

    async def ask(text, options, *, takes_text):
        asked.append((text, options))
        return remaining.pop(0)

    schema = {"type": "object", "properties": fields, "required": required}
    result = await forms.answered(types.ElicitRequestFormParams(message="Well?", requested_schema=schema), ask)
    assert not remaining
    return result.action, result.content, asked


COLOURS = [{"const": "r", "title": "Red"}, {"const": "g", "title": "Green"}]
PERSON = {"name": {"type": "string"}, "age": {"type": "integer", "default": 30}, "note": {"type": "string"}}


@pytest.mark.parametrize(
    ("field", "wrong", "complaint", "right", "value"),
    [
        ({"type": "integer", "maximum": 9}, "10", "at most 9", "9", 9),
        ({"type": "integer"}, "1.5", "a whole number", "2", 2),
        ({"type": "number"}, "nan", "a number", "1.5", 1.5),
        ({"type": "boolean"}, "perhaps", "yes or no", "No", False),
        ({"type": "string", "format": "date"}, "2030-02-30", "a date", "2030-02-28", "2030-02-28"),
        ({"type": "string", "oneOf": COLOURS}, "Blue", "one of: Red, Green", "Green", "g"),
        ({"type": "array", "items": {"anyOf": COLOURS}}, "Red, Blue", "one of", "Red, g", ["r", "g"]),
    ],
)
async def test_an_answer_that_does_not_fit_is_asked_for_again(field, wrong, complaint, right, value):
    action, content, asked = await fill({"x": field}, ["x"], wrong, right)
    assert (action, content) == ("accept", {"x": value}) and complaint in asked[1][0]


async def test_a_longer_form_is_shown_whole_before_it_is_sent_and_can_be_changed():
    answers = ("Ada", forms.EDIT, "Keep: Ada", forms.SKIP, "hello", forms.SEND)
    action, content, asked = await fill(PERSON, ["name"], *answers)
    assert asked[1][0] == "Well?\nname: Ada\nage: 30\nLeft empty: note"
    assert (action, content) == ("accept", {"name": "Ada", "note": "hello"})


async def test_a_program_answers_with_the_whole_form():
    _, content, asked = await fill(PERSON, ["name"], '{"age": 3}', '{"name": "Ada"}')
    assert content == {"name": "Ada", "age": 30} and "also needs: name" in asked[1][0]


async def test_nothing_is_sent_after_a_refusal_or_endless_wrong_answers():
    assert (await fill(PERSON, ["name"], "Ada", "Decline"))[:2] == ("decline", None)
    assert (await fill({"x": {"type": "integer"}}, ["x"], *["x"] * forms.MAX_ATTEMPTS))[:2] == ("cancel", None)


@pytest.mark.parametrize(("url", "action"), [("https://example.com/pay", "accept"), ("file:///etc/hosts", "decline")])
async def test_only_a_web_address_is_shown_to_be_opened(url, action):
    async def ask(text, options, *, takes_text):
        assert text.endswith(url)
        return options[0]

    request = types.ElicitRequestURLParams(message="Pay.", url=url, elicitation_id="1")
    assert (await forms.answered(request, ask)).action == action
