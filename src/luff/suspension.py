"""Ctrl+Z. Luff stops only where it holds no lock on its store, and the time that it stands still times nothing out.

Commands run in sessions of their own, so they go on meanwhile. If Luff's clock went on too, it would wake to find
every deadline passed, and report a command that had long succeeded as killed.
"""

import asyncio
import contextlib
import signal
import sys
import threading
import time
from collections.abc import Coroutine, Iterator
from typing import Any, TypeVar

T = TypeVar("T")

# How long a stop waits for transactions in other threads. One that hangs must not make Ctrl+Z useless.
PATIENCE_SECONDS = 2


class _Suspension:
    def __init__(self) -> None:
        self.stops: list[tuple[float, float]] = []  # the time of day at which each began, and its length
        self._seconds_stopped = 0.0
        self._stopped_at: float | None = None  # by `clock`
        self._main_is_busy = self._is_due = False
        self._busy_threads = 0
        self._threads_changed = threading.Condition()

    def clock(self) -> float:
        """As `time.monotonic`, less the time that the process was stopped."""
        stopped_at = self._stopped_at
        return time.monotonic() - self._seconds_stopped if stopped_at is None else stopped_at

    @contextlib.contextmanager
    def put_off(self) -> Iterator[None]:
        """A stop that is asked for inside this comes after it."""
        if threading.current_thread() is threading.main_thread():
            self._main_is_busy = True
            try:
                yield
            finally:
                self._main_is_busy = False
                if self._is_due:
                    self.stop()
            return
        with self._threads_changed:
            self._busy_threads += 1
        try:
            yield
        finally:
            with self._threads_changed:
                self._busy_threads -= 1
                self._threads_changed.notify_all()

    def stop(self, *_: object) -> None:
        """The handler of SIGTSTP. It runs in the main thread, between any two of that thread's instructions."""
        self._is_due = self._main_is_busy
        if self._is_due or sys.platform == "win32":
            return
        with self._threads_changed:
            self._threads_changed.wait_for(lambda: not self._busy_threads, PATIENCE_SECONDS)
            began, self._stopped_at = time.time(), self.clock()
            # Not SIGSTOP: the system ignores only this one where no shell is there to continue the process.
            signal.signal(signal.SIGTSTP, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTSTP)
            signal.signal(signal.SIGTSTP, self.stop)
            self._seconds_stopped, self._stopped_at = time.monotonic() - self._stopped_at, None
            self.stops.append((began, time.time() - began))


_suspension = _Suspension()
clock, put_off, stops = _suspension.clock, _suspension.put_off, _suspension.stops


def run(work: Coroutine[Any, Any, T]) -> T:
    """As `asyncio.run`, for a program whose process is Luff's own."""
    if sys.platform == "win32":
        return asyncio.run(work)
    if signal.getsignal(signal.SIGTSTP) == signal.SIG_DFL and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTSTP, _suspension.stop)
    with asyncio.Runner(loop_factory=_Loop) as runner:
        return runner.run(work)


class _Loop(asyncio.SelectorEventLoop):
    def time(self) -> float:
        return clock()
