"""Detaching, attaching, the view of all sessions, and being called back. All of it with real processes."""

import asyncio
import json
import os
import signal
import sys

import psutil
import pytest
from support import Gate, eventually, everything

from luff.terminal.attention import notification
from luff.testing import Fail, call

YOLO = ("--approval-mode", "yolo")
COUNTED = call("shell", command="echo ran >> count; until [ -e go ]; do sleep 0.02; done; echo FINISHED-$((6*7))")


def processes_in(home):
    def is_luffs(process):
        try:
            return process.environ().get("LUFF_HOME") == str(home) and "luff" in process.cmdline()
        except psutil.Error:
            return False

    return [process for process in psutil.process_iter() if is_luffs(process)]


@pytest.fixture
async def detach(luff, home):
    async def detach(*arguments, **options):
        done = await luff("--detach", *arguments, **options)
        assert done.code == 0, done.err
        return done.out.strip()

    yield detach
    for process in processes_in(home):
        process.kill()


async def row_of(luff, id, status):
    for _ in range(200):
        row = next(row for row in (await luff("sessions", "-o", "json")).json if row["id"] == id)
        if row["status"] == status:
            return row
    raise AssertionError(row)


async def test_a_detached_session_waits_on_its_question_keeps_its_flags_and_leaves_no_process(
    luff, detach, home, workspace
):
    provider = luff.script([call("shell", command="touch a"), call("shell", command="touch b"), "Done."])
    id = await detach("the task", "--allow", "shell(touch a)", input=b"piped context")
    assert "touch b" in (await row_of(luff, id, "asking"))["activity"] and (workspace / "a").exists()
    question = next(
        json.loads(line) for line in (await luff("sessions", "export", id)).out.splitlines() if "question.asked" in line
    )
    await luff("answer", "--session", id, question["id"], "allow")
    await row_of(luff, id, "completed")
    await eventually(lambda: not processes_in(home))
    assert (workspace / "b").exists() and "piped context" in everything(provider.requests[0])


async def test_what_keeps_it_from_starting_is_said_in_the_foreground(luff):
    done = await luff("--detach", "task", "-m", "nowhere:model")
    assert (done.code, done.out, "no provider 'nowhere'" in done.err) == (2, "", True)


@pytest.mark.parametrize("can_fork", [True, False])
async def test_detach_leaves_a_running_command_to_finish_once(
    terminal, luff, detach, workspace, home, tmp_path, can_fork
):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("" if can_fork else "import os\ndel os.fork")
    path = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))
    screen = await terminal([COUNTED, gate := Gate()], *YOLO, "--session-id", "s", env={"PYTHONPATH": path})
    await screen.send("the task")
    await eventually((workspace / "count").exists)
    await screen.send("/detach")
    await screen.until("exit 0, sane" if can_fork else "Waiting for what is under way")
    (workspace / "go").touch()
    assert "luff attach s" in await screen.until("exit 0, sane")
    await screen.tmux("respawn-pane", "-k", "cat")
    await gate.reached()
    gate.open()
    assert "FINISHED-42" in everything(screen.provider.requests[1]) and (workspace / "count").read_text() == "ran\n"
    await luff("cancel", "--session", "s")
    await eventually(lambda: not processes_in(home))


async def test_two_attached_terminals_steer_approve_and_rewind(terminal, luff, detach, workspace):
    write = call("write_file", path="a.txt", content="x")
    provider = luff.script([["Working.", gate := Gate()], write, ["Wrote it.", Gate()], "After the rewind."])
    id = await detach("the task")
    first, second = (
        await terminal(None, "attach", ready="Working."),
        await terminal(None, "attach", id, ready="Working."),
    )
    await first.send("write a.txt")
    gate.open()
    await second.until("Ctrl+Y")
    await second.press("Down", "Enter")
    await first.until("Wrote it.")
    assert (workspace / "a.txt").exists() and "write a.txt" in everything(provider.requests[1])
    await luff("rewind", "--session", id, "--step", "2", "--yes", "not that")
    await second.until("After the rewind.")
    assert not (workspace / "a.txt").exists()


async def test_typing_in_an_attached_terminal_holds_changes(terminal, luff, detach, workspace):
    luff.script([["Working.", gate := Gate(), call("write_file", path="a.txt", content="x")], "Fine."])
    await detach("the task", *YOLO)
    screen = await terminal(None, "attach", ready="Working.")
    await screen.type("wait")
    await screen.until("while you type")
    gate.open()
    await screen.until("a.txt")
    await screen.press("Enter")
    await screen.until("Fine.")
    assert not (workspace / "a.txt").exists()


async def test_a_killed_session_goes_on_when_attached_and_outlives_that_terminal(terminal, luff, detach, home):
    luff.script([first := Gate(), ["Again.", second := Gate(), "Done."]])
    id = await detach("the task")
    await first.reached()
    for process in processes_in(home):
        process.kill()
    await row_of(luff, id, "interrupted")
    screen = await terminal(None, "attach", id, ready="Again.")
    program = await screen.program()
    program.send_signal(signal.SIGHUP)
    await screen.tmux("respawn-pane", "-k", "cat")
    await asyncio.to_thread(program.wait, 20)
    second.open()
    await row_of(luff, id, "completed")
    await eventually(lambda: not processes_in(home))


async def test_an_attached_terminal_says_when_the_process_has_died(terminal, luff, detach, home):
    luff.script([["Working.", Gate()], "Taken up."])
    await detach("the task")
    runners = processes_in(home)
    screen = await terminal(None, "attach", ready="Working.")
    for process in runners:
        process.kill()
    await screen.until("has stopped")
    await screen.send("/continue")
    await screen.until("Taken up.")


async def test_killing_the_terminals_process_kills_its_work(terminal, home):
    screen = await terminal([["Working.", Gate()]], "the task", ready="Working.")
    (await screen.program()).kill()
    await eventually(lambda: not processes_in(home))


async def test_the_overview_puts_questions_first_and_answers_steers_and_attaches(terminal, luff, detach, workspace):
    gate = Gate()

    def respond(request):
        said = everything(request)
        if "ask me" in said:
            return "Allowed." if "Exit code" in said else call("shell", command="touch asked")
        return "Steered well." if "go left" in said else ["Busy.", gate]

    luff.script([respond] * 9)
    asking, busy = await detach("ask me first"), await detach("work on")
    await row_of(luff, asking, "asking")
    screen = await terminal(None, ready="1 other session needs you")
    await screen.send("/sessions")
    text = await screen.until("Every project…")  # The list's last row. The greeting has named both titles already.
    assert text.index("? ask me first") < text.index("● work on") and "touch asked" in text
    for awaited in ("Answer it", "Always allow in this session"):
        await screen.press("Enter")
        await screen.until(awaited)
    await screen.press("Enter", "Down")
    await screen.until("▸ Allow")
    await screen.press("Enter")
    await screen.until("Answered: allow")
    await eventually((workspace / "asked").exists)
    await screen.type("WORK")
    await screen.until(lambda text: "▸ ● work on" in text and "ask me" not in text.rpartition("❯")[2])
    await screen.press("Enter")
    await screen.until("Steer it")
    await screen.press("Down", "Enter")
    await screen.until("Steer: work on")
    await screen.send("go left")
    await screen.until("Sent to work on")
    gate.open()
    await row_of(luff, busy, "completed")
    await screen.type("left")
    await screen.until(lambda text: "▸ ✓ work on" in text and "ask me" not in text.rpartition("❯")[2])
    await screen.press("Enter")
    await screen.until("Steered well.")


async def test_a_new_session_leaves_the_running_one_going_even_past_quitting(terminal, luff, detach):
    screen = await terminal([["Working.", gate := Gate(), "Done."]], "the task", "--session-id", "s", ready="Working.")
    await screen.send("/new")
    await screen.until("That session goes on")
    await screen.send("/quit")
    assert "luff attach s" in await screen.until("exit 0, sane")
    gate.open()
    await row_of(luff, "s", "completed")


async def test_c_continues_and_a_bare_r_lists(terminal, luff):
    luff.script(["One.", "Two.", "Three."])
    for prompt in ("first task", "second task"):
        await luff("-p", prompt)
    assert (await luff("-p", "-c", "more")).out == "Three.\n" and len((await luff("sessions", "-o", "json")).json) == 2
    assert (await luff("-p", "-r")).code == 2
    screen = await terminal(None, "-r", ready="first task")
    await screen.press("Down", "Enter")
    await screen.until("One.")
    await screen.send("/rename A better name")
    await screen.until("now called")
    assert await screen.about("pane_title") == "✓ A better name · Luff"


@pytest.mark.parametrize("is_typing", [False, True])
async def test_a_question_marks_the_title_and_rings_unless_the_user_is_typing(terminal, monkeypatch, is_typing):
    steps = [["Working.", gate := Gate(), call("shell", command="touch a")]]
    patient = "import luff.terminal.attention as a, luff.cli.main as m; a.PRESENT_SECONDS = 600; m.main()"
    screen = await terminal(steps, "the\x1b]2;task", ready="Working.", run=("-c", patient))
    await screen.tmux("set-hook", "-g", "alert-bell", "set -g @rang yes", ";", "set", "-g", "bell-action", "any")
    if is_typing:
        await screen.press("Left")
        await screen.type("/x")
        await screen.until_draft("/x")
    gate.open()
    await screen.until("Run this command?")
    assert (await screen.about("pane_title")).startswith("? the")
    assert await screen.about("@rang") == ("" if is_typing else "yes")


def test_a_notification_takes_the_terminals_own_form_and_passes_through_tmux():
    assert notification("a\x1b\a;b", {"ITERM_SESSION_ID": "1"}) == "\x1b]9;Luff · a\\x1b\\x07;b\a"
    assert notification("a", {"KITTY_WINDOW_ID": "1", "TMUX": "1"}).startswith("\x1bPtmux;\x1b\x1b]99;")
    assert notification("a", {"TERM": "xterm"}) == ""


async def test_a_notify_hook_hears_of_a_detached_sessions_question_end_and_failure(luff, detach, home, tmp_path):
    log = tmp_path / "heard"
    hook = {"command": f"{sys.executable} -c 'import sys; open(sys.argv[1], \"a\").write(sys.stdin.read())' {log}"}
    luff.script([call("shell", command="touch a"), "Done.", Fail(400, "broken"), "Quick."], hooks={"notify": [hook]})

    def heard():
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    id = await detach("the task")
    (asked,) = await eventually(heard)
    await luff("answer", "--session", id, asked["question"], "allow")
    await eventually(lambda: not processes_in(home))
    await luff("-p", "a failure")
    await luff("-p", "a short turn that somebody watches")
    assert [(each["reason"], each["title"]) for each in heard()] == [
        ("question", "the task"),
        ("completed", "the task"),
        ("failed", "a failure"),
    ]


async def test_looking_at_a_session_neither_runs_nor_widens_it(terminal, luff, detach, home, workspace):
    provider = luff.script([gate := Gate(), call("write_file", path="a", content="")])
    id = await detach("the task", "--effort", "low")
    await gate.reached()
    for process in processes_in(home):
        process.kill()
    await row_of(luff, id, "interrupted")
    screen = await terminal(None, *YOLO, "--effort", "max")
    await screen.send(f"/resume {id}")
    await screen.until("has stopped")
    assert len(provider.requests) == 1
    await screen.send("/continue")
    await screen.until("Ctrl+Y")
    assert provider.requests[1]["reasoning_effort"] == "low" and not (workspace / "a").exists()


async def test_detach_keeps_a_job_of_a_finished_turn(terminal, luff, detach, home, workspace):
    job = call("shell", command="until [ -e go ]; do sleep 0.02; done; touch ended", background=True)
    screen = await terminal([job, "Started.", "It has ended."], *YOLO, "the task", ready="Started.")
    await screen.idle()
    await screen.send("/detach")
    await screen.until("exit 0, sane")
    (workspace / "go").touch()
    await eventually((workspace / "ended").exists)
    await eventually(lambda: not processes_in(home))
