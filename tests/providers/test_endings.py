"""Replies that do not end as they should, in each wire format. The bodies are synthetic."""

import asyncio
import itertools
import json

import pytest
from support import APIS, Cast, declared, everything, last, posix_only

from luff.providers import base, http, sse
from luff.testing import Fail, Gate, Raw, Think, call

pytestmark = pytest.mark.usefixtures("no_backoff")

LIMIT = {"openai-chat": "length", "openai-responses": "max_output_tokens", "anthropic": "max_tokens"}
LIMIT["gemini"] = "MAX_TOKENS"
REFUSAL = {"openai-chat": "content_filter", "openai-responses": "content_filter", "anthropic": "refusal"}
REFUSAL["gemini"] = "PROHIBITED_CONTENT"


def events(*each):
    return Raw(b"".join(b"data: %b\n\n" % json.dumps(event).encode() for event in each))


def ended(api, reason, text="", changes=(), **details):
    """A reply of 100 tokens in and 10 out, with a call of `change` for each name, that ends for this reason."""
    calls = [(f"c{number}", {"name": name}) for number, name in enumerate(changes)]
    if api == "openai-chat":
        made = [
            {"index": index, "id": id, "function": {"name": "change", "arguments": json.dumps(arguments)}}
            for index, (id, arguments) in enumerate(calls)
        ]
        choice = {"delta": {"content": text, "tool_calls": made}, "finish_reason": reason, **details}
        return events({"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 10}})
    if api == "openai-responses":
        output = [{"type": "message", "content": [{"text": text}]}]
        output += [
            {"type": "function_call", "call_id": id, "name": "change", "arguments": json.dumps(arguments)}
            for id, arguments in calls
        ]
        usage = {"input_tokens": 100, "output_tokens": 10}
        response = {"output": output, "incomplete_details": {"reason": reason}, "usage": usage}
        return events({"type": "response.incomplete", "response": response})
    if api == "anthropic":
        blocks = [{"type": "text", "text": text}]
        blocks += [{"type": "tool_use", "id": id, "name": "change", "input": arguments} for id, arguments in calls]
        usage = {"input_tokens": 100, "output_tokens": 10}
        return events({"type": "message", "content": blocks, "stop_reason": reason, "usage": usage, **details})
    parts = [{"text": text}, *({"functionCall": {"name": "change", "args": arguments}} for _, arguments in calls)]
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 10}
    return events({"candidates": [{"content": {"parts": parts}, "finishReason": reason}], "usageMetadata": usage})


@pytest.mark.parametrize("api", APIS)
async def test_a_reply_at_the_output_limit_is_continued_and_the_answer_is_all_of_it(connect, api):
    rig = await connect([ended(api, LIMIT[api], "def half_a_"), "function(): ..."], api)
    result = await rig.session.run("go")
    assert (result.outcome, result.answer) == ("completed", "def half_a_function(): ...")
    assert "def half_a_" in json.dumps(rig.requests[1]) and "output limit" in json.dumps(rig.requests[1])


@pytest.mark.parametrize("api", APIS)
async def test_a_reply_that_never_gets_to_its_end_fails_as_incomplete(connect, api):
    rig = await connect(itertools.repeat(ended(api, LIMIT[api], "and on ")), api)
    result = await rig.session.run("go")
    assert (result.outcome, result.reason, result.answer, len(rig.requests)) == ("failed", "incomplete", "", 4)
    assert result.usage.output_tokens == 40


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    "fault", ["empty", "only thinking", "limit spent on nothing", "unknown reason", "call as text"]
)
async def test_an_unusable_reply_is_asked_for_again_and_the_model_is_told_why(connect, api, fault):
    reply = {
        "empty": [],
        "only thinking": Think("Next I should write the file."),
        "limit spent on nothing": ended(api, LIMIT[api]),
        "unknown reason": ended(api, "insufficient_system_resource", "BROKEN", ["x"]),
        "call as text": '<tool_call>\n{"name": "change", "arguments": {"name": "BROKEN"}}\n</tool_call>',
    }[fault]
    rig = await connect([reply, "Whole."], api)
    result = await rig.session.run("go")
    assert (result.outcome, result.answer, rig.tools.ran) == ("completed", "Whole.", [])
    assert "thrown away" in json.dumps(rig.requests[1]) and "BROKEN" not in json.dumps(rig.requests[1])


async def test_after_three_unusable_replies_the_chain_moves_on_and_then_the_turn_fails(start, serve):
    first, second = serve(itertools.repeat([]), name="a"), serve([[], [], [], "Back."], name="b")
    rig = await start("a:m,b:m", settings=declared(first, second))
    result = await rig.session.run("go")
    assert (result.outcome, result.reason, len(first.requests), len(second.requests)) == ("failed", "incomplete", 3, 3)
    await rig.session.run("again")
    assert len(first.requests) == 6, "an unusable reply says nothing of a model's health"


@pytest.mark.parametrize(
    "text",
    [
        "<function=change>\n<parameter=name>\nx\n</parameter>\n</function>",
        'I will do it.\n[TOOL_CALLS][{"name": "change", "arguments": {}}]',
        '```json\n{"name": "change", "arguments": {"name": "x"}}\n```',
        '<invoke name="change">',
        '<tool_call>{"name": "bash", "arguments": {}}</tool_call>',
        'I will look first.\n{"type": "function", "parameters": {},\n "name": "look"}',
        '<|python_tag|>{"name": "look"}',
        '```xml\n<tool_call>{"name": "look"}</tool_call>\n```',
        "<think>I should look.</think>\n",
    ],
)
async def test_other_ways_to_write_a_call_as_text(start, text):
    assert (await (await start([text, "Whole."])).session.run("go")).answer == "Whole."


@pytest.mark.parametrize(
    "text",
    [
        'Qwen writes:\n```\n<tool_call>\n{"name": "change", "arguments": {}}\n</tool_call>\n```\nThat is all.',
        "The parser looks for `<function=change>`.",
        '<tool_call>{"name": "get_weather"}</tool_call> is the fixture that you asked for.',
        '{"name": "luff", "arguments": 3}',
        "Done. The parser now strips <tool_call> tags before the shell sees them.",
        '1. For example:\n    ```\n    <tool_call>{"name": "look"}</tool_call>\n    ```',
        "Four. <think>Easy.</think>",
    ],
)
async def test_an_answer_that_only_speaks_of_a_call_stands(start, text):
    assert (await (await start([text])).session.run("go")).answer == text


@pytest.mark.parametrize("api", APIS)
async def test_a_refused_reply_runs_no_call_and_goes_to_no_other_model(start, serve, api):
    first, second = serve([ended(api, REFUSAL[api], "Sure", ["x", "y"])], api=api, name="a"), serve([], name="b")
    rig = await start("a:m,b:m", settings=declared(first, second))
    result = await rig.session.run("go")
    assert (result.outcome, result.reason, result.answer) == ("failed", "refused", "")
    assert (rig.tools.ran, len(first.requests), second.requests) == ([], 1, [])
    assert REFUSAL[api] in result.error and result.usage.input_tokens == 100


@pytest.mark.parametrize(
    ("api", "reply", "shown"),
    [
        (
            "anthropic",
            ended("anthropic", "refusal", stop_details={"category": "cyber", "explanation": "No."}),
            "(cyber): No",
        ),
        (
            "openai-chat",
            events({"choices": [{"delta": {"refusal": "I cannot."}, "finish_reason": "stop"}]}),
            "I cannot",
        ),
        (
            "openai-chat",
            ended("openai-chat", "content_filter", content_filter_results={"violence": {"filtered": True}}),
            "(violence)",
        ),
        (
            "openai-responses",
            events(
                {"type": "response.refusal.delta", "delta": "I cannot."},
                {"type": "response.completed", "response": {"output": []}},
            ),
            "I cannot",
        ),
        (
            "openai-responses",
            Raw(b'{"error": {"code": "misalignment_policy_violation", "message": "Stopped."}}', 403),
            "(misalignment_policy_violation): Stopped",
        ),
        (
            "openai-responses",
            events({"type": "response.failed", "response": {"error": {"code": "bio_policy", "message": "No."}}}),
            "(bio_policy)",
        ),
        ("gemini", events({"promptFeedback": {"blockReason": "MODEL_ARMOR"}}), "(MODEL_ARMOR)"),
        ("gemini", ended("gemini", "ESCALATION"), "(ESCALATION)"),
    ],
)
async def test_a_refusal_is_shown_with_its_category_and_is_not_blamed_on_the_key(connect, api, reply, shown):
    rig = await connect([reply], api)
    result = await rig.session.run("go")
    assert (result.reason, len(rig.requests)) == ("refused", 1)
    assert shown in result.error and "check" not in result.error


async def test_a_window_that_fills_in_mid_reply_is_summarised_and_asked_again(connect):
    full = ended("anthropic", "model_context_window_exceeded", "HALF")
    rig = await connect(["First. " * 2000, full, "NOTES", "Whole."], "anthropic")
    await rig.session.run("one")
    assert (await rig.session.run("two")).answer == "Whole."
    assert "NOTES" in json.dumps(rig.requests[-1]) and "HALF" not in json.dumps(rig.requests[-1])


@pytest.mark.parametrize(
    "summary",
    [ended("openai-chat", "length", "HALF"), "HALF " * 200_000, call("look", name="HALF")],
    ids=["cut", "long", "a call"],
)
async def test_a_summary_that_cannot_be_used_is_asked_for_again_at_half_the_length(connect, summary):
    rig = await connect(["First.", summary, "NOTES", "Second."])
    await rig.session.run("one")
    await rig.session.compact()
    await rig.journal()
    await rig.session.run("two")
    assert "2000 words" in last(rig.requests[1]) and "1000 words" in last(rig.requests[2])
    assert "NOTES" in everything(rig.requests[3]) and "HALF" not in everything(rig.requests[3])


async def test_a_reply_that_breaks_off_counts_in_the_budget(start):
    rig = await start(itertools.repeat(["word " * 700, Fail(500)]), max_tokens=1000)
    result = await rig.session.run("go")
    assert (result.reason, len(rig.requests), result.usage.estimated) == ("max_tokens", 1, True)
    assert result.usage.output_tokens == 875


@pytest.mark.parametrize("part", ["word " * 20_000, Think("word " * 20_000), call("change", name="x" * 100_000)])
async def test_a_budget_cuts_a_reply_that_runs_away(start, part):
    rig = await start([[part, Gate()]], max_tokens=20_000)
    result = await rig.session.run("go")
    assert (result.reason, result.answer, rig.tools.ran) == ("max_tokens", "", [])


@pytest.mark.parametrize(
    ("module", "limit", "reply", "named"),
    [
        (base, "MAX_REPLY_CHARACTERS", ["word " * 100] * 30, "10,000 characters"),
        (sse, "MAX_EVENT_BYTES", Raw(b"data: " + b"x" * 3_000_000), "one event"),
        (sse, "MAX_EVENT_BYTES", Raw(b"data: x\n" * 400_000), "one event"),
        (http, "MAX_STREAM_BYTES", Raw(b"data: {}\n\n" * 300_000), "the stream went past"),
    ],
    ids=["reply", "line", "event", "stream"],
)
async def test_a_reply_past_a_limit_fails_and_is_not_asked_for_again(connect, monkeypatch, module, limit, reply, named):
    monkeypatch.setattr(module, limit, 10_000)
    rig = await connect([reply])
    result = await rig.session.run("go")
    assert (result.reason, len(rig.requests)) == ("incomplete", 1) and named in result.error


@posix_only
async def test_sleeping_before_each_look_is_no_loop(start):
    poll = call("shell", command="sleep 0.01; test -f flag || echo not yet")
    rig = await start([*[poll] * 7, "It never came."], approval_mode="yolo")
    assert (await rig.session.run("go")).outcome == "completed"
    assert "same call" not in everything(rig.requests[-1])


@posix_only
class TestAJobThatHasNotFinished:
    BUILD = call("shell", command="until test -f go; do sleep 0.01; done; echo BUILT", background=True).with_id("j")

    async def test_the_model_is_told_once_and_the_user_hears_what_was_stopped(self, luff):
        provider = luff.script([self.BUILD, "Done.", "Really done."])
        done = await luff("-p", "build", "--approval-mode", "yolo")
        assert (done.code, done.out, len(provider.requests)) == (0, "Really done.\n", 3)
        assert "will be stopped" in last(provider.requests[2])
        assert "Stopped the background job shell(until test -f go" in done.err

    async def test_the_model_can_then_wait_for_it(self, luff):
        wait = [call("shell", command="touch go"), call("job", id="j", action="wait")]
        provider = luff.script([self.BUILD, "Done.", wait, "Built."])
        done = await luff("-p", "build", "--approval-mode", "yolo")
        assert (done.out, done.err) == ("Built.\n", "") and "BUILT\n[Exit code 0]" in everything(provider.requests[-1])

    async def test_a_subagent_is_told_too_since_its_jobs_end_with_it(self, start):
        cast = Cast([call("delegate", task="build"), "Over."], build=[self.BUILD, "Done.", "Really done."])
        rig = await start(cast, approval_mode="yolo")
        await rig.session.run("go")
        assert "will be stopped" in last(cast.requests["build"][2])

    async def test_a_session_that_stays_open_keeps_it_and_says_nothing(self, start):
        rig = await start([self.BUILD, "Started."], approval_mode="yolo")
        assert (await rig.session.run("go")).answer == "Started."


@pytest.mark.parametrize(
    ("flags", "code"), [((), 5), (("--deny", "write_file"), 0), (("--approval-mode", "auto_edit"), 0)]
)
async def test_exit_code_5_is_for_a_call_that_nobody_could_be_asked_about(luff, flags, code):
    luff.script([call("write_file", path="a", content="x"), "Over."])
    done = await luff("-p", "go", "-o", "json", *flags)
    assert (done.code, done.json["outcome"]) == (code, "completed")


async def test_a_steer_that_meets_a_reply_at_its_limit_gets_an_answer_afresh(connect):
    def steered(request):
        asyncio.run_coroutine_threadsafe(rig.session.send("Be brief"), loop).result()
        return ended("openai-chat", "length", "A long sen")

    loop, rig = asyncio.get_running_loop(), await connect([steered, "Brief."])
    assert (await rig.session.run("go")).answer == "Brief."
    assert "give your next answer whole" in last(rig.requests[1]) and "very character" not in last(rig.requests[1])


async def test_a_reply_that_is_continued_after_a_resume_is_answered_whole(start, serve):
    provider = serve([ended("openai-chat", "length", "A long sen"), "tence."])
    rig = await start(None, settings=provider.settings, max_steps=1)
    assert (await rig.session.run("go")).answer == ""
    await rig.session.resume()
    assert (await rig.journal("turn.ended"))[-1].answer == "A long sentence."


async def test_the_next_prompt_is_not_told_to_try_a_failed_reply_again(start):
    rig = await start([[], [], [], "Four."])
    await rig.session.run("Delete the build folder")
    await rig.session.run("Forget that. What is 2+2?")
    assert last(rig.requests[-1]) == "Forget that. What is 2+2?"


async def test_a_later_chunk_does_not_make_a_cut_reply_whole(connect):
    chunks = [
        {"choices": [{"delta": {"content": text}, "finish_reason": why}]}
        for text, why in [("ha", "length"), ("", "stop")]
    ]
    assert (await (await connect([events(*chunks), "lf"])).session.run("go")).answer == "half"


async def test_a_reply_is_not_cut_for_the_size_of_its_prompt(start):
    rig = await start([["word " * 1000, gate := Gate()]], max_tokens=2000)
    running = asyncio.create_task(rig.session.run("long " * 2000))
    await rig.until("text.delta")
    gate.open()
    assert (await running).outcome == "completed"
