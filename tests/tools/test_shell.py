import sys
from pathlib import Path

import pytest
from support import eventually, is_alive, last, posix_only, recorded_pids

from luff.testing import call

pytestmark = posix_only

# A grandchild that ignores TERM, one in a session of its own, and one that has also lost its parent.
STUBBORN = f"""
echo partial
(sh -c 'trap "" TERM; echo $$ >> pids; while :; do sleep 1; done' | cat) &
({sys.executable} -c 'import os, time; os.setsid(); print(os.getpid(), flush=True); time.sleep(600)' >> pids &)
env -i sh -c 'echo $$ >> pids; exec /bin/sleep 600'
"""


@pytest.fixture
def shell(use):
    return lambda command, **arguments: use(call("shell", command=command, **arguments), approval_mode="yolo")


async def test_it_gives_both_streams_in_order_and_the_exit_code(shell, workspace):
    event = await shell(r"pwd; printf '\033[31mred\033[0m é\n' >&2; cat; exit 3")
    assert (event.result, event.is_error) == (f"{workspace}\nred é\n[Exit code 3]", True)


@pytest.mark.parametrize("child", ["sleep 600", "while :; do echo tick; sleep 0.01; done"])
async def test_a_child_that_keeps_the_pipe_does_not_hang_the_call_or_outlive_the_runner(start, workspace, child):
    steps = [call("shell", command=f"{child} & echo $! > pid; echo ok"), call("shell", command="kill -0 $(cat pid)")]
    rig = await start([*steps, "done"], approval_mode="yolo")
    await rig.session.run("task")
    assert "ok" in last(rig.requests[1])
    assert [last(request)[-13:] for request in rig.requests[1:]] == ["[Exit code 0]"] * 2
    (pid,) = await recorded_pids(workspace / "pid", 1)
    await eventually(lambda: not is_alive(pid))


@pytest.mark.slow
async def test_a_time_out_kills_the_whole_tree_and_returns_the_partial_output(start, workspace):
    alive = []

    def look(request):
        alive.extend(map(is_alive, map(int, (workspace / "pids").read_text().split())))
        return "done"

    rig = await start([call("shell", command=STUBBORN, timeout=2), look], approval_mode="yolo")
    await rig.session.run("task")
    assert last(rig.requests[1]).startswith("partial\n")
    assert last(rig.requests[1]).endswith("[Timed out after 2 s, and was killed.]")
    assert alive
    assert not any(alive)


async def test_a_cancel_kills_the_whole_tree_and_returns_the_partial_output(start, workspace):
    keep_the_runner = call("shell", command="sleep 600", background=True)
    rig = await start([[keep_the_runner, call("shell", command=STUBBORN)]], approval_mode="yolo")
    turn = (await rig.session.send("task")).turn
    pids = await recorded_pids(workspace / "pids", 3)
    await rig.session.cancel(turn)
    (event,) = await rig.journal("tool.finished")
    assert event.result.startswith("partial\n")
    assert "Interrupted" in event.result
    await eventually(lambda: not any(map(is_alive, pids)))


async def test_long_output_is_bounded_and_the_rest_is_in_a_file_that_the_model_can_read(start):
    def saved(request):
        return last(request).split("All of it: ")[1].split("]")[0]

    steps = [call("shell", command="seq 200000"), lambda request: call("read_file", path=saved(request), offset=99999)]
    rig = await start([*steps, "done"], approval_mode="yolo")
    await rig.session.run("task")
    output = last(rig.requests[1])
    assert len(output) < 51_000
    assert output.startswith("1\n2\n")
    assert output.endswith("200000\n[Exit code 0]")
    assert Path(saved(rig.requests[1])).read_text().split() == [str(n) for n in range(1, 200001)]
    assert last(rig.requests[2]).startswith("99999\t99999\n")


async def test_a_command_that_cannot_start_is_an_error_for_the_model(shell):
    event = await shell("echo \0")
    assert (event.is_error, "null byte" in event.result) == (True, True)


async def test_what_a_finished_command_left_with_no_environment_dies_with_the_runner(shell, workspace):
    await shell("env -i /bin/sleep 600 >/dev/null 2>&1 & echo $! > pids")
    (pid,) = await recorded_pids(workspace / "pids", 1)
    await eventually(lambda: not is_alive(pid))
