"""Letting a process that runs in a terminal go on without it.

A shell waits for the very process that it started. So where processes can fork, that one only stands in: its child does
the work, and can let it go at any moment. The child's commands, connections and locks are not disturbed by that.
"""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable

from luff import system


def let_go_of_streams(*, keeps_input: bool = False) -> None:
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (1, 2) if keeps_input else (0, 1, 2):
        os.dup2(nowhere, descriptor)
    os.close(nowhere)


if sys.platform == "win32":

    def split() -> Callable[[], None] | None:
        return None

else:

    def split() -> Callable[[], None] | None:
        """Call it before any thread starts. It returns, in the child alone, the function that leaves the terminal."""
        if not hasattr(os, "fork"):
            return None
        lifeline, held = os.pipe()  # It ends when the stand-in dies.
        if child := os.fork():
            _stand_in_for(child)
        os.close(held)
        stand_in, has_left = os.getppid(), threading.Event()

        def die_with_stand_in() -> None:
            os.read(lifeline, 1)
            if not has_left.is_set():
                os.kill(os.getpid(), signal.SIGKILL)

        def leave() -> None:
            has_left.set()
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            let_go_of_streams()
            os.setsid()
            with contextlib.suppress(ProcessLookupError):
                os.kill(stand_in, signal.SIGUSR1)

        threading.Thread(target=die_with_stand_in, daemon=True).start()
        return leave

    def _stand_in_for(child: int) -> None:
        def pass_on(number: int, frame: object) -> None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(child, number)

        for number in system.STOP_SIGNALS:
            signal.signal(number, pass_on)
        signal.signal(signal.SIGUSR1, lambda number, frame: os._exit(0))
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        os._exit(code if code >= 0 else 128 - code)
