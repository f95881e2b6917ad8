"""Jobs that are talked to and waited for, and what is shown of a command's output."""

import signal
import sys

import psutil
import pytest
from projects import fill, run
from support import eventually, everything, is_alive, leave_open, need, posix_only, recorded_pids

import luff
from luff.testing import Gate, call
from luff.tools.output import Capture

pytestmark = posix_only


def job(action, **arguments):
    return call("job", id="j", action=action, **arguments)


def interactive(command):
    return run(command, interactive=True).with_id("j")


@pytest.fixture
def results(start):
    async def results(*steps, **options):
        rig = await start([*steps, "done", "done"], **{"approval_mode": "yolo", **options})
        await rig.session.run("go")
        finished = await rig.journal("tool.finished")
        await rig.session.cancel()
        return [each.result for each in finished]

    return results


async def test_a_debugger_is_stepped_through(results, workspace):
    fill(workspace, {"a.py": "x = 6 * 7\nprint('end')\n"})
    steps = job("wait", until="(Pdb)"), job("write", input="n", until=r"\(Pdb\) $"), job("write", input="p x")
    first, second, third = await results(interactive(f"{sys.executable} -m pdb a.py"), *steps)
    assert "-> x = 6 * 7" in first and "-> print" in second and "x = 6" not in second and "p x\n42\n(Pdb)" in third


@pytest.fixture
def started_in_the_background():
    """As by a script's `luff &`."""
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("sandbox", [False, True])
async def test_it_has_a_terminal_of_its_own_with_prompts_and_ctrl_c(results, sandbox, started_in_the_background):
    if sandbox:
        need("bwrap")
    script = "trap 'echo caught; exit 3' INT; read -sp 'Password: ' p < /dev/tty; echo got ${#p}; sleep 600"
    steps = (
        job("wait", until="Password:"),
        job("write", input="hunter2", until="got"),
        job("write", input="\x03", until="x^"),
    )
    _, answered, report, _ = await results(interactive(script), *steps, sandbox=sandbox)
    assert "got 7" in answered and "hunter2" not in answered and "caught\n[Exit code 3]" in report


async def test_a_wait_for_a_pattern_ends_when_it_comes_or_says_that_it_has_not(results):
    server = run("echo starting; echo listening on 80; sleep 600", background=True).with_id("j")
    came, missed = await results(
        server, job("wait", until=r"listening on \d+"), job("wait", until="ready", timeout=0.05)
    )
    assert came.endswith("starting\nlistening on 80\n") and "has not come" in missed and missed.endswith("(none)")


async def test_each_part_of_a_jobs_output_is_sent_once(start):
    printing = run("echo FIRST$((1+1)); until [ -e go ]; do sleep 0.01; done; echo LAST$((1+1))", background=True)
    steps = [printing.with_id("j"), job("wait", until="FIRST"), job("read"), run("touch go"), job("wait"), "done"]
    rig = await start(steps, approval_mode="yolo")
    await rig.session.run("go")
    assert [everything(rig.requests[-1]).count(word) for word in ("FIRST2", "LAST2")] == [1, 1]


async def test_a_job_with_no_terminal_says_how_to_get_one(results):
    (refused,) = await results(run("sleep 600", background=True).with_id("j"), job("write", input="x"))
    assert "again with `interactive`" in refused


async def test_input_is_asked_about_and_always_covers_that_job_but_no_deny_rule(start, workspace):
    asked, settings = [], {"permissions": {"deny": ["shell(rm *)"]}}
    writes = [job("write", input=f"{text}; echo $((1+1))", until="2") for text in ("touch a", "touch b", "rm a")]
    steps = [interactive("sh"), *writes, job("stop"), "done"]
    rig = await start(steps, settings=settings, on_question=lambda it: asked.append(it.preview.text) or it.options[-2])
    result = await rig.session.run("go")
    assert asked == ["sh", "touch a; echo $((1+1))"] and len(result.denied) == 1
    assert result.files_changed == ["a", "b"] and (workspace / "a").exists()


async def test_input_is_held_by_a_steer(start, workspace):
    rig = await start([interactive("sh"), [gate := Gate(), job("write", input="touch a")], "ok"], approval_mode="yolo")
    await rig.session.send("go")
    await gate.reached()
    await rig.session.send("wait")
    gate.open()
    assert len(await rig.journal("tool.held")) == 1 and not (workspace / "a").exists()


@pytest.mark.parametrize("from_elsewhere", [False, True])
async def test_the_user_types_into_a_job_and_here_that_is_not_stored(start, workspace, from_elsewhere):
    rig = await start([interactive("read -s p; echo $p > typed; sleep 600"), "done"], approval_mode="yolo")
    await rig.session.run("go")
    typist = (await start([], id=rig.session.id, on_question=leave_open)).session if from_elsewhere else rig.session
    await typist.write_job("j", "hunter2")
    await eventually(lambda: (workspace / "typed").exists() and (workspace / "typed").read_text() == "hunter2\n")
    assert bool(await rig.journal("job.typed")) == from_elsewhere
    with pytest.raises(luff.NotFoundError):
        await typist.write_job("other", "x")


@pytest.mark.parametrize(("given", "taken"), [(120_000, "120 s"), (7200, "3600 s"), (36_000_000, "3600 s")])
async def test_a_time_out_past_the_maximum_is_mended_and_said(results, given, taken):
    (result,) = await results(run("true", timeout=given))
    assert f"{given} was taken as {taken}" in result


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        (b"\x1b[1;31mred\x1b[0m \x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\\r\n", "red link\n"),
        (b"one\n" + b"".join(b"\r\x1b[K%d%%" % n for n in range(101)) + b"\nerror\n", "one\n100%\nerror\n"),
        (b"a\x1b[2K\x1b[1Gb\n", "b\n"),
        (b"wait |\x08/\x08done\n", "wait done\n"),
        ("\ufeff一\r\n二\r\n".encode("utf-16-le"), "一\n二\n"),
        ("找不到指定的文件。请检查路径。\r\n".encode("gbk"), "找不到指定的文件。请检查路径。\n"),
    ],
)
@pytest.mark.parametrize("piece", [1, 7, 10_000])
def test_output_is_what_a_terminal_would_be_left_showing(tmp_path, printed, shown, piece):
    capture = Capture(tmp_path / "all", room=100)
    for start in range(0, len(printed), piece):
        capture.print(printed[start : start + piece])
    assert "".join(line for line in capture.text().splitlines(keepends=True) if not line.startswith("[")) == shown


async def test_with_keep_jobs_a_server_outlives_the_run_and_can_still_print(luff, workspace):
    server = "echo $$ > pid; echo up; until [ -e go ]; do sleep 0.01; done; echo later; : > printed; sleep 600"
    luff.script([run(server, background=True).with_id("j"), job("wait", until="up"), "done"])
    done = await luff("-p", "go", "--approval-mode", "yolo", "--keep-jobs")
    (pid,) = await recorded_pids(workspace / "pid", 1)
    try:
        (workspace / "go").touch()
        await eventually((workspace / "printed").exists)
        assert done.code == 0 and f"running as process {pid}" in done.err and is_alive(pid)
    finally:
        for process in (*psutil.Process(pid).children(), psutil.Process(pid)):
            process.kill()


async def test_a_job_that_would_be_kept_can_still_be_stopped(results, workspace):
    server = run("echo $$ > pid; echo up; sleep 600", background=True).with_id("j")
    await results(server, job("wait", until="up"), job("stop"), keep_jobs=True)
    assert not is_alive(int((workspace / "pid").read_text()))


async def test_input_that_would_show_a_secret_asks_whatever_allows_input(start, workspace):
    (workspace / ".env").write_text("K=hidden")
    steps = [
        call("shell", command="sh", interactive=True).with_id("j"),
        call("job", id="j", action="write", input="cat .env"),
    ]
    rig = await start([*steps, "done"], settings={"permissions": {"allow": ["shell"]}})
    await rig.session.run("go")
    assert ".env" in (await rig.until("tool.finished", name="job")).denial
