"""Ctrl+Z, in real processes. Each has a group of its own, as a shell's job does."""

import asyncio
import signal
import sqlite3
import subprocess
import sys

import psutil
import pytest
from support import eventually, last, posix_only

from luff.testing import call

pytestmark = posix_only

STOPS_IN_A_TRANSACTION = """
import os, pathlib, signal, sys
from luff import suspension
from luff.store.sqlite import SQLiteStore

def change(_):
    os.kill(os.getpid(), signal.SIGTSTP)
    return "written"

async def main():
    store = await SQLiteStore.open(pathlib.Path(sys.argv[1]))
    await store.change_shared("note", change)
    store.close()

suspension.run(main())
"""


async def stopped(pid):
    await eventually(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED)


async def test_a_stop_inside_a_transaction_comes_after_it(tmp_path):
    process = subprocess.Popen([sys.executable, "-c", STOPS_IN_A_TRANSACTION, tmp_path / "db"], process_group=0)
    try:
        await stopped(process.pid)
        other = sqlite3.connect(tmp_path / "db", timeout=0, isolation_level=None)
        other.execute("BEGIN IMMEDIATE")
        assert other.execute("SELECT value FROM shared").fetchall() == [("written",)]
        other.close()
    finally:
        process.send_signal(signal.SIGCONT)
        assert process.wait(20) == 0


@pytest.mark.parametrize(("stop", "flags"), [("SIGTSTP", ("--max-time", "3")), ("SIGSTOP", ())])
async def test_a_command_that_ended_meanwhile_has_not_timed_out(luff, workspace, stop, flags):
    command = "touch began; until test -f go; do sleep 0.01; done; echo MIGRATED"
    provider = luff.script([call("shell", command=command, timeout=3), "done"])
    running = await luff.start("-p", "go", "--approval-mode", "yolo", *flags, process_group=0)
    await eventually((workspace / "began").exists)
    running.process.send_signal(getattr(signal, stop))
    await stopped(running.process.pid)
    (workspace / "go").touch()
    await asyncio.sleep(3.1)  # Only the real clock can pass a deadline of another process.
    running.process.send_signal(signal.SIGCONT)
    assert (await running.done()).code == 0
    assert last(provider.requests[1]) == "MIGRATED\n[Exit code 0]"
