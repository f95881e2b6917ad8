"""The real `luff` command, in real processes."""

import asyncio
import base64
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from support import MARKER, PATIENT, PNG, THROTTLED, Gate, everything, is_alive, last, posix_only, recorded_pids

from luff.testing import Fail, call

STREAMS = ("--input-format", "stream-json", "-o", "stream-json")
WRITE = call("write_file", path="a.txt", content="hi")


async def test_text_output_is_the_answer_alone_with_notices_on_stderr(luff):
    luff.script([["Writing.", WRITE], THROTTLED, ["Could ", "not. ✓"]])
    done = await luff("-p", "task", env={"PYTHONIOENCODING": "ascii"})
    assert (done.code, done.out) == (5, "Could not. ✓\n")
    assert "Denied write_file(a.txt). It needs approval, and there is nobody to ask." in done.err
    assert "Slow down. Trying again" in done.err


async def test_json_output_is_one_object(luff):
    luff.script([[WRITE, call("shell", command="touch b")], "done"])
    result = (await luff("-p", "task", "-o", "json", "--allow", "write_file", "--session-id", "named")).json
    assert result.pop("usage")["input_tokens"] > 0
    assert [denial["arguments"] for denial in result.pop("denied")] == [{"command": "touch b"}]
    assert result == {
        "session": "named",
        "outcome": "completed",
        "answer": "done",
        "models": ["loopback:scripted"],
        "files_changed": ["a.txt"],
        "error": None,
        "reason": None,
        "output": None,
    }


async def test_stream_json_output_is_the_journal(luff):
    luff.script([call("list_directory"), "done \u2028\x9b"])
    events = (await luff("-p", "task", "-o", "stream-json")).events
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert all({"type", "time", "session"} <= set(event) for event in events)
    assert {"call", "name", "arguments", "result", "is_error", "turn"} <= set(
        next(e for e in events if e["type"] == "tool.finished")
    )
    assert (events[-1]["type"], events[-1]["answer"]) == ("turn.ended", "done \u2028\x9b")
    assert (await luff("watch", "-o", "stream-json")).events == events


@pytest.mark.parametrize(
    ("steps", "flags", "code", "message"),
    [
        ([Fail(400, "no good")], [], 1, "HTTP 400: no good"),
        ([Fail(429, "insufficient_quota")], [], 3, "insufficient_quota"),
        ([call("list_directory")] * 2, ["--max-steps", "1"], 4, "limit of 1 step."),
        ([Gate()], ["--max-time", "0.2"], 4, "time limit of 0.2 s"),
        ([], ["-m", "nope:x"], 2, "no provider 'nope'"),
        ([], ["-m", "deepseek:x"], 3, "DEEPSEEK_API_KEY"),
        ([], ["-r", "missing"], 2, "no session 'missing'"),
        ([], ["-r", "latest"], 2, "no session to resume"),
        ([], ["--deny", "shell("], 2, "not a rule"),
        ([], ["--session-id", "../x"], 2, "cannot be a session id"),
        ([], ["unquoted"], 2, "Put the prompt in quotes"),
    ],
)
async def test_exit_codes_and_their_messages(luff, steps, flags, code, message):
    luff.script(steps)
    done = await luff("-p", "task", "-o", "json", *flags)
    assert (done.code, done.json["outcome"]) == (code, "failed")
    assert message in done.err
    assert message in done.json["error"]


async def test_broken_and_untrusted_settings_are_reported(luff, workspace, home):
    luff.script(["one", "two"])
    (workspace / ".luff").mkdir()
    (workspace / ".luff" / "settings.json").write_text("{}")
    assert "--trust" in (await luff("-p", "task")).err
    assert (await luff("-p", "task", "--trust")).err == ""
    (home / "settings.json").write_text('{\n"model": }')
    done = await luff("-p", "task")
    assert (done.code, "settings.json, line 2" in done.err) == (2, True)


async def test_words_that_start_with_a_dash_keep_their_place(luff):
    provider = luff.script(["ok", call("report_goal", status="met", summary="So."), "ok"])
    await luff("- go", "-p", "--goal", "- tests pass")
    assert last(provider.requests[0]).startswith("- go\n") and "- tests pass" in last(provider.requests[0])
    assert (await luff("steer", "run", "-k slow", "--when", "later", "first")).events[0]["text"] == "run -k slow first"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["models", "-m", "a:b", "reset"], "luff models reset --help"),
        (["sessions", "--all", "prune", "--older-than", "1d"], "luff sessions prune --help"),
        (["sessions", "export", "--store", "typo.db"], "There is no file"),
    ],
)
async def test_a_flag_that_would_miss_its_aim_is_refused(luff, workspace, arguments, cause):
    done = await luff(*arguments)
    assert (done.code, cause in done.err, list(workspace.iterdir())) == (2, True, [])


class TestStandardInput:
    async def test_a_command_carries_its_images_as_over_http(self, luff):
        provider = luff.script(["ok"])
        line = {"type": "send", "text": "Look", "images": [base64.b64encode(PNG).decode()]}
        await luff("-p", *STREAMS, input=json.dumps(line).encode())
        assert last(provider.requests[0])[0]["image_url"]["url"].endswith(line["images"][0])

    async def test_piped_text_is_context_or_the_prompt(self, luff):
        provider = luff.script(["ok"] * 3)
        await luff("-p", "- explain this", input=b"\xef\xbb\xbflog \xff\n")
        await luff("-p", input=b"the prompt\n")
        await luff("-p", "-", input=b"the prompt\n")
        prompts = ["- explain this\n\n<stdin>\nlog \ufffd\n</stdin>", "the prompt", "the prompt"]
        assert [last(request) for request in provider.requests] == prompts

    async def test_an_open_silent_one_never_hangs_the_run(self, luff):
        luff.script(["ok"])
        running = await luff.start("-p", "task", stdin=subprocess.PIPE)
        assert await running.process.wait() == 0
        assert "silent for 2 s" in (await running.done()).err

    @pytest.mark.parametrize(
        ("arguments", "size", "problem"), [([" "], 0, "empty"), ([], 0, "no prompt"), (["x"], 2_000_000, "over 1 MiB")]
    )
    async def test_an_empty_or_oversized_prompt_is_refused(self, luff, arguments, size, problem):
        provider = luff.script([])
        done = await luff("-p", *arguments, input=b"x" * size)
        assert (done.code, problem in done.err, provider.requests) == (2, True, [])

    async def test_commands_drive_a_session_and_a_bad_line_stops_nothing(self, luff, workspace):
        provider = luff.script([WRITE, "first", "second"])
        running = await luff.start("-p", *STREAMS, stdin=subprocess.PIPE)
        running.send(type="send", text="task")
        question = await running.until("question.asked")
        for name in "AB":
            running.send(type="send", text=name, when="later", id=name)
        running.process.stdin.write(b"\r\n{oops\n")
        running.send(type="withdraw", id="A")
        running.send(type="edit", id="B", text="new B")
        running.send(type="edit", id="A", text="too late")
        running.send(type="answer", id=question["id"], answer="allow")
        done = await running.done(b"")
        assert (done.code, (workspace / "a.txt").read_text()) == (0, "hi")
        assert last(provider.requests[2]).startswith("new B")
        notices = [event["text"] for event in done.events if event["type"] == "notice"]
        assert [notice[:7] for notice in notices] == ["Line 5 ", "Line 8 "]
        assert all(notice in done.err for notice in notices)

    async def test_queued_items_all_run_before_the_exit_and_a_closed_input_denies(self, luff):
        luff.script([WRITE, "one", "two", "three"])
        lines = b"".join(b'{"type": "send", "text": "%d", "when": "later"}\n' % number for number in range(3))
        done = await luff("-p", "--input-format", "stream-json", input=lines)
        assert (done.code, done.out) == (5, "one\ntwo\nthree\n")
        assert "nobody to ask" in done.err

    async def test_an_idle_run_takes_messages_from_other_processes(self, luff):
        luff.script(["woken"])
        running = await luff.start("-p", *STREAMS, stdin=subprocess.PIPE)
        await running.until("context.set")
        await luff("steer", "wake up")
        assert (await running.until("turn.ended"))["answer"] == "woken"
        assert (await running.done(b"")).code == 0


class TestFromAnotherProcess:
    async def test_a_steer_changes_the_result(self, luff, workspace):
        gate = Gate()
        provider = luff.script([[gate, WRITE], call("write_file", path="b.txt", content="hi"), "done"])
        running = await luff.start("-p", "task", "--approval-mode", "auto_edit")
        await gate.reached()
        (workspace / "sub").mkdir(), (workspace / ".git").mkdir()
        watcher = await luff.start("watch")
        receipt = (await luff("steer", "--id", "m", "call", "it", "b.txt", cwd=workspace / "sub")).json
        assert (receipt["status"], receipt["waiting_for"]) == ("waiting", "the reply in progress")
        assert "running" in (await luff("sessions")).out
        refused = await luff("-p", "-r", "latest", "a second runner")
        assert (refused.code, "Another process is running" in refused.err) == (2, True)
        gate.open()

        assert (await running.done()).code == 0
        assert [path.name for path in workspace.glob("*.txt")] == ["b.txt"]
        assert f"{MARKER}\n<user_input>\ncall it b.txt" in last(provider.requests[1])
        assert "second runner" not in everything(provider.requests[-1])
        assert (await luff("steer", "--id", "m", "again")).json["status"] == "seen"
        assert (await watcher.done()).out.splitlines()[-5:] == [
            "  held: write_file(a.txt)",
            ">> call it b.txt",
            "  so it dropped the edit to a.txt",
            "* write_file(b.txt)",
            "done",
        ]

    async def test_a_cancel_needs_the_right_turn_and_leaves_messages_waiting(self, luff):
        gate = Gate()
        luff.script([gate, "resumed"], **PATIENT)
        running = await luff.start("-p", "task")
        await gate.reached()
        await luff("steer", "--when", "later", "afterwards")
        assert "not running" in (await luff("cancel", "--turn", "stale")).err
        await luff("cancel", "--turn", (await luff("sessions", "-o", "json")).json[0]["turn"])
        done = await running.done()
        assert (done.code, "1 message is still waiting" in done.err) == (130, True)
        assert (await luff("-p", "-r", "latest")).out == "resumed\n"

    async def test_with_no_runner_a_steer_is_stored_and_says_so(self, luff):
        provider = luff.script(["one", "two"])
        assert (await luff("steer", "nobody home")).code == 2
        await luff("-p", "task")
        stored = await luff("steer", "-", input=b"for later")
        assert (stored.code, "nothing is running" in stored.json["waiting_for"], len(provider.requests)) == (0, True, 1)
        await luff("-p", "-r", "latest", "new prompt")
        assert last(provider.requests[1]) == "for later\n\nnew prompt"

    async def test_with_two_running_a_steer_must_name_one(self, luff):
        gates = Gate(), Gate()
        luff.script(gates)
        for name, gate in zip("ab", gates, strict=True):
            await luff.start("-p", "task", "--session-id", name)
            await gate.reached()
        assert "Name one with --session" in (await luff("steer", "which?")).err
        assert (await luff("steer", "--session", "a", "this one")).json["session"] == "a"

    async def test_a_question_is_answered(self, luff, workspace):
        luff.script([WRITE, "done"])
        running = await luff.start("-p", "task", *STREAMS, stdin=subprocess.PIPE)
        question = await running.until("question.asked")
        assert (await luff("answer", question["id"], "allow")).code == 0
        await running.until("turn.ended")
        assert (workspace / "a.txt").exists()

    async def test_control_sequences_are_shown_harmless(self, luff):
        luff.script([["\x1b]0;title\x07\x9b2J", call("shell", command="echo \x1b[2J > x")], "ok"])
        shown = (await luff("-p", "\x1b[1mtask")).err + (await luff("watch")).out + (await luff("sessions")).out
        assert r"\x1b]0;title\x07" in shown
        assert not {"\x1b", "\x07", "\x9b"} & set(shown)


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
async def test_a_signal_cancels_resumably(luff, workspace, name):
    provider = luff.script([call("shell", command="echo $$ > pid; exec sleep 600"), "resumed"])
    running = await luff.start("-p", "task", "--approval-mode", "yolo", "-o", "json")
    (pid,) = await recorded_pids(workspace / "pid", 1)
    running.process.send_signal(getattr(signal, name))
    done = await running.done()
    assert (done.code, done.json["outcome"], is_alive(pid)) == (130, "cancelled", False)
    assert (await luff("-p", "-r", done.json["session"])).out == "resumed\n"
    assert "Interrupted" in everything(provider.requests[1])


@posix_only
async def test_a_reader_that_stalls_or_leaves_does_not_stop_the_turn(luff, workspace):
    finished = Gate()
    luff.script([["x" * 200_000, WRITE], [finished, "done"]])
    reader, writer = os.pipe()
    running = await luff.start("-p", "task", "-o", "stream-json", "--approval-mode", "auto_edit", stdout=writer)
    os.close(writer)
    await finished.reached()
    os.close(reader)
    finished.open()
    assert (await running.process.wait(), await running.process.stderr.read()) == (0, b"")


@posix_only
async def test_a_full_disk_is_named_and_the_session_can_be_resumed(luff):
    import resource

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    luff.script(["x" * 1_000_000, "resumed"])
    done = await luff("-p", "task", preexec_fn=limit_files)
    assert (done.code, "disk may be full" in done.err, "sessions.db" in done.err) == (1, True, True)
    assert (await luff("-p", "-r", "latest")).out == "resumed\n"


@posix_only
async def test_a_terminal_shows_progress_and_the_answer_once(luff):
    luff.script([["Looking.", call("list_directory")], "The \x1b[2Janswer"])
    screen, terminal = os.openpty()
    running = await luff.start("-p", "task", stdin=terminal, stdout=terminal, stderr=terminal, env={"NO_COLOR": "1"})
    assert await running.process.wait() == 0
    lines = (await asyncio.to_thread(os.read, screen, 65536)).decode().splitlines()
    os.close(screen)
    os.close(terminal)
    assert "luff steer" in lines[0]
    assert lines[1:] == ["> task", "  model: loopback:scripted", "Looking.", "* list_directory", r"The \x1b[2Janswer"]


async def test_a_session_resumed_from_elsewhere_has_its_own_folders_rules(luff, workspace, tmp_path):
    luff.script(["ok", call("read_file", path="secret"), "ok"])
    (workspace / ".luff").mkdir()
    (workspace / ".luff" / "settings.json").write_text('{"permissions": {"deny": ["read_file(secret)"]}}')
    await luff("-p", "task", "--trust", "--session-id", "s")
    assert "deny rule" in (await luff("-p", "more", "-r", "s", cwd=tmp_path)).err


async def test_a_relative_store_is_the_same_from_every_folder(luff, home, tmp_path):
    luff.script(["ok"], store="other.db")
    await luff("-p", "task")
    assert (len((await luff("sessions", "--all", "-o", "json", cwd=tmp_path)).json), (home / "other.db").exists()) == (
        1,
        True,
    )


async def test_a_driven_session_that_was_stopped_goes_on_only_when_told_to(luff):
    provider = luff.script([Fail(400), "ok"])
    done = await luff("-p", "task", "--session-id", "s", "--approval-mode", "yolo", "--deny", "shell(rm *)")
    assert "luff -p -r s --approval-mode yolo\n" in done.err
    done = await luff("-r", "s", "--input-format", "stream-json", input=b"")
    assert (len(provider.requests), "stricter default" in done.err) == (1, True)
    assert (await luff("-r", "s", "--input-format", "stream-json", input=b'{"type": "resume"}')).out == "ok\n"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
async def test_an_answer_that_cannot_be_written_is_a_failure(luff):
    luff.script(["ok"])
    with Path("/dev/full").open("w") as full:
        running = await luff.start("-p", "task", stdout=full)
    assert await running.process.wait() == 1


@pytest.mark.parametrize("store", ["~nobody-of-this-name/db", "a\0b"])
async def test_a_store_that_cannot_be_a_path_is_named(luff, store):
    luff.configure({"store": store})
    done = await luff("sessions")
    assert (done.code, "path of a store" in done.err) == (2, True)


async def test_a_detached_session_keeps_its_limits_until_a_flag_replaces_them(luff):
    provider = luff.script([call("glob", pattern=f"*.{number}") for number in range(4)] + ["Done."])
    id = (await luff("--detach", "task", "--max-steps", "1")).out.strip()
    await luff("watch", "--session", id)
    for _ in range(20):
        again = await luff("-p", "-r", id)
        if "Another process" not in again.err:  # The detached one may have yet to leave.
            break
    assert (again.code, len(provider.requests)) == (4, 2)
    assert (await luff("-p", "-r", id, "--max-steps", "5")).out == "Done.\n"
