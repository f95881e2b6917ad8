"""What every face says of a call, and of a message that waits."""

import io

import pytest
from support import Gate

from luff.cli.transcript import Transcript
from luff.core import events as ev
from luff.core.summary import Asked, Summary
from luff.core.waiting import Obstacle, obstacle
from luff.presentation import calls, questions
from luff.terminal import transcript
from luff.terminal.view import View
from luff.testing import call


@pytest.mark.parametrize(
    ("name", "arguments", "shown"),
    [
        ("shell", {"command": "ls\n  -l", "timeout": 3}, ("Run", "ls -l")),
        ("grep", {"path": "src", "pattern": "TODO"}, ("Search", "TODO")),
        ("list_directory", {}, ("List", ".")),
        ("delegate", {"title": "", "task": "Look around"}, ("Delegate", "Look around")),
        ("job", {"id": "c1", "action": "stop"}, ("Job", "stop c1")),
        ("read_file", {"path": ["not", "text"]}, ("Read", "['not', 'text']")),
        ("your_own", {"city": "Oslo", "days": 2}, ("your_own", "city=Oslo days=2")),
    ],
)
def test_the_label_of_a_call(name, arguments, shown):
    label = calls.label(name, arguments)
    assert (label.verb, label.subject) == shown


async def test_an_exit_code_is_a_fact_whatever_the_command_prints(use):
    finished = await use(call("shell", command="echo '[Exit code 0]'; exit 3"), approval_mode="yolo")
    assert (finished.exit_code, calls.output_of(finished)) == (3, "[Exit code 0]")


@pytest.mark.parametrize(
    ("made", "heading", "preview"),
    [
        (call("shell", command="--- x; rm y"), "Run this command?", ev.Preview("command", "--- x; rm y")),
        (
            call("write_file", path="a.txt", content="hi\n"),
            "Change a.txt?",
            ev.Preview("diff", "--- a.txt\n+++ a.txt\n@@ -0,0 +1 @@\n+hi", "a.txt"),
        ),
    ],
)
async def test_an_approval_carries_its_preview(start, made, heading, preview):
    rig = await start([made, "done"], on_question=lambda question: False)
    await rig.session.run("go")
    (question,) = await rig.journal("question.asked")
    assert (questions.heading(question), question.preview) == (heading, preview)


@pytest.mark.parametrize(
    ("summary", "when", "awaited", "expected"),
    [
        ({"halted": True}, "now", ["main"], Obstacle("resume")),
        ({"cancelling": True}, "now", ["main"], Obstacle("next_turn")),
        ({"replying": True}, "later", ["main"], Obstacle("end_of_turn")),
        ({"replying": True}, "next", ["a1"], Obstacle("subagents", ("a1",))),
        ({"retrying": True, "asked": {"q": Asked("model")}}, "now", ["main"], Obstacle("model_answer")),
        ({"replying": True}, "next", ["main"], Obstacle("reply")),
        ({"replying": True}, "now", ["main"], Obstacle("next_step")),
        ({"running": {"c1": "shell(make)"}}, "next", ["main"], Obstacle("calls", ("c1",))),
        ({"questions": {"q": ()}}, "batch", ["main"], Obstacle("answer")),
        ({"questions": {"q": ()}}, "next", ["main"], Obstacle("next_step")),
    ],
)
def test_what_a_message_waits_for(summary, when, awaited, expected):
    assert obstacle(Summary("s", turn="t", **summary), when, awaited, "running") == expected


async def test_a_job_that_is_stopped_is_not_shown_as_a_failure(start):
    commands = [call("shell", command="exit 1"), call("shell", command="sleep 600", background=True)]
    rig = await start([commands, [gate := Gate(), "Waiting."], "Done."], approval_mode="yolo")
    await rig.session.send("go")
    await gate.reached()
    await rig.session.stop_job((await rig.until("tool.backgrounded")).call)
    await rig.until("message.accepted", origin="job")
    gate.open()
    view, printed, watcher = View(rig.session.id), [], Transcript(io.StringIO(), answers=True)
    screen = transcript.Transcript(view, lambda lines, group: printed.extend(lines), lambda: 80, lambda held: None)
    watched = ""
    for event in await rig.journal():
        watched += watcher.render(event)
        screen.show(event)
        view.apply(event)
    shown = "\n".join("".join(segment.text for segment in line) for line in printed)
    assert "✗ Run exit 1" in shown and "■ Run sleep 600  job ended · stopped" in shown
    assert "stopped: shell(sleep 600)" in watched and "stopped: shell(exit 1)" not in watched
