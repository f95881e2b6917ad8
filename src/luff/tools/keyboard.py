"""A command's input: a pseudo-terminal or, on Windows, a pipe."""

import asyncio
import contextlib
import os
import sys
from collections.abc import Callable

from luff.tools.errors import ToolError

MAX_LINE_BYTES = 4000  # A terminal drops what a longer line has beyond that.
MAX_WAITING_BYTES = 1 << 20
ROWS, COLUMNS = 50, 200

# These ask programs for plain lines, since nothing here draws a screen.
PLAIN_TERMINAL = {"TERM": "dumb", "NO_COLOR": "1", "PYTHON_BASIC_REPL": "1", "NODE_NO_READLINE": "1"}
# A command inherits the signals that are ignored. Python ignores SIGPIPE, and a script's `luff &` ignores Ctrl+C.
_LAUNCH = """
import os, signal, sys
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGPIPE):
    signal.signal(number, signal.SIG_DFL)
os.execvp(sys.argv[1], sys.argv[1:])
"""
HEED_SIGNALS = [sys.executable, "-I", "-S", "-c", _LAUNCH]
# These make the terminal the command's own, so that Ctrl+C and a prompt for a password work.
TAKE_TERMINAL = [sys.executable, "-I", "-S", "-c", "import os; os.login_tty(0)" + _LAUNCH]
TAKE_TERMINAL_IN_SANDBOX = ["setsid", "--ctty", "--wait"]


class Keyboard:
    """What is typed before the command has started waits for it."""

    def __init__(self) -> None:
        self._transport: asyncio.WriteTransport | None = None
        self._early = b""

    def connect(self, transport: asyncio.WriteTransport) -> None:
        self._transport = transport
        transport.write(self._early)

    def type(self, text: str) -> None:
        """Enter follows, unless the text ends with a control character such as Ctrl+C."""
        data = text.encode(errors="replace") + (b"" if text and text[-1] < " " else b"\n")
        if any(len(line) > MAX_LINE_BYTES for line in data.split(b"\n")):
            raise ToolError(f"Nothing was typed: a line can have {MAX_LINE_BYTES:,} bytes. Put it in a file.")
        if self._transport is None:
            self._early += data
        elif self._transport.is_closing() or self._transport.get_write_buffer_size() + len(data) > MAX_WAITING_BYTES:
            raise ToolError("Nothing was typed: the job is not reading its input.")
        else:
            self._transport.write(data)


if sys.platform != "win32":

    class PseudoTerminal:
        def __init__(self, on_output: Callable[[bytes], None]) -> None:
            import termios

            self._on_output, self._loop = on_output, asyncio.get_running_loop()
            self._ours, self.theirs = os.openpty()
            self._typing: asyncio.WriteTransport | None = None
            termios.tcsetwinsize(self._ours, (ROWS, COLUMNS))
            os.set_blocking(self._ours, False)

        async def attend(self, keyboard: Keyboard) -> None:
            self._loop.add_reader(self._ours, self._read)
            pipe = os.fdopen(os.dup(self._ours), "wb", buffering=0)
            self._typing, _ = await self._loop.connect_write_pipe(asyncio.BaseProtocol, pipe)
            keyboard.connect(self._typing)

        def close(self) -> None:
            self._loop.remove_reader(self._ours)
            for _ in range(64):  # What it printed last may still be on its way.
                self._read()
            if self._typing and not self._typing.is_closing():
                self._typing.abort()
            os.close(self._ours)
            os.close(self.theirs)

        def _read(self) -> None:
            with contextlib.suppress(OSError):
                self._on_output(os.read(self._ours, 1 << 16))
