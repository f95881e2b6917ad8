"""Suspending and killing a command, with all that it has started.

A process belongs to a command if it descends from the command's leader, is in the leader's session, or has the
command's mark in its environment. No single one of these finds every daemon.

Run as a program, this module is the watchdog that outlives a runner just long enough to kill its commands.
"""

import collections
import contextlib
import os
import signal
import sys
import time
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

GRACE_SECONDS = 0.5
ROUNDS = 10  # Each catches what the processes of the last one forked meanwhile.

if sys.platform == "win32":

    def _session_of(pid: int) -> int:
        return pid

    def _has_group(leader: int) -> bool:
        return False

    def _signal_group(leader: int, *, stop: bool) -> None:
        """Windows has no groups to signal, so each process is found and suspended by itself."""

else:

    def _session_of(pid: int) -> int:
        return os.getsid(pid)

    def _has_group(leader: int) -> bool:
        try:
            os.killpg(leader, 0)
        except OSError:
            return False
        return True

    def _signal_group(leader: int, *, stop: bool) -> None:
        with contextlib.suppress(OSError):
            os.killpg(leader, signal.SIGSTOP if stop else signal.SIGCONT)


class Tree:
    """The processes of one command. Its `value` of the environment variable `mark` is its own."""

    def __init__(self, leader: int, mark: str, value: str) -> None:
        self.leader, self.mark, self.value = leader, mark, value
        self._suspended: dict[psutil.Process, None] = {}  # parents first

    def stop_group(self) -> None:
        """One signal stops most commands at once. The rest, such as all in a sandbox, are for `suspend` to find."""
        _signal_group(self.leader, stop=True)

    def suspend_member(self, process: "psutil.Process") -> bool:
        """Returns whether it is one that was not known yet."""
        import psutil

        if is_new := process not in self._suspended:
            self._suspended[process] = None
            with contextlib.suppress(psutil.Error):
                process.suspend()
        return is_new

    def proceed(self) -> None:
        """Children go on first, so that no parent finds one stopped and takes that for Ctrl+Z."""
        import psutil

        while self._suspended:
            process, _ = self._suspended.popitem()
            with contextlib.suppress(psutil.Error):
                process.resume()
        _signal_group(self.leader, stop=False)

    def kill(self) -> None:
        kill_trees([self.leader], self.mark, self.value)


def suspend(trees: Collection[Tree]) -> None:
    """However many they are, each round reads the system's processes once."""
    for _ in range(ROUNDS):
        found_new = [tree.suspend_member(process) for tree, process in _members_of(trees)]
        if not any(found_new):
            return


def _members_of(trees: Collection[Tree]) -> "Iterator[tuple[Tree, psutil.Process]]":
    """Descendants come first, since they are quickest to find."""
    import psutil

    children, processes = collections.defaultdict(list), []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            children[process.ppid()].append(process)
            processes.append(process)
    by_leader = {tree.leader: tree for tree in trees}
    descendants = [(by_leader[process.pid], process) for process in processes if process.pid in by_leader]
    for tree, process in descendants:  # The list grows as it is walked.
        yield tree, process
        descendants += [(tree, child) for child in children.pop(process.pid, [])]
    known = {process.pid for _, process in descendants}
    for process in (each for each in processes if each.pid not in known):
        with contextlib.suppress(psutil.Error, OSError):
            if tree_of_session := by_leader.get(_session_of(process.pid)):
                yield tree_of_session, process
            else:
                environment = process.environ()
                yield from ((tree, process) for tree in trees if environment.get(tree.mark) == tree.value)


def kill_trees(leaders: Collection[int], mark: str, value: str | None = None) -> None:
    """Ask some commands to end, then kill them. With no `value`, any process that has the mark counts."""
    import psutil

    def alive(process: psutil.Process) -> bool:
        with contextlib.suppress(psutil.Error):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    doomed = set(_members(leaders, mark, value))
    for process in doomed:
        with contextlib.suppress(psutil.Error):
            process.terminate()
    for process in doomed:  # A suspended one gets to clean up too, and wakes only to the request to end.
        with contextlib.suppress(psutil.Error):
            process.resume()
    deadline = time.monotonic() + GRACE_SECONDS
    while any(map(alive, doomed)) and time.monotonic() < deadline:
        time.sleep(0.01)
    for _ in range(ROUNDS if doomed else 0):
        doomed = set(filter(alive, doomed.union(_members(leaders, mark, value))))
        if not doomed:
            break
        for process in doomed:
            with contextlib.suppress(psutil.Error):
                process.kill()


def _members(leaders: Collection[int], mark: str, value: str | None) -> "Iterator[psutil.Process]":
    import psutil

    for leader in leaders:
        with contextlib.suppress(psutil.Error):
            yield (process := psutil.Process(leader))
            yield from process.children(recursive=True)
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if _session_of(process.pid) in leaders or _has_mark(process, mark, value):
                yield process


def _has_mark(process: "psutil.Process", mark: str, value: str | None) -> bool:
    marked = process.environ().get(mark)
    return marked is not None and value in (None, marked)


def _watch(mark: str) -> None:
    """Read which commands are running ("+PID", "-PID") until the runner's end of the pipe closes."""
    import psutil

    running, ended = set[int](), set[int]()
    for line in sys.stdin:
        pid = int(line[1:])
        if line[0] == "+":
            running.add(pid)
        else:
            running.discard(pid)
            ended.add(pid)
        ended = set(filter(_has_group, ended))  # What they left behind may have cleared its environment.
    # If an ended command's pid is in use, it has been given to a stranger.
    kill_trees(running | {pid for pid in ended if not psutil.pid_exists(pid)}, mark)


if __name__ == "__main__":
    _watch(sys.argv[1])
