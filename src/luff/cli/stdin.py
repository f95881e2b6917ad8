"""Standard input: piped context, or lines. Threads read it, as only they can on every system."""

import os
import sys
import threading
from collections.abc import AsyncIterator, Callable

from luff.core.inbox import MAX_MESSAGE_BYTES
from luff.decoding import UTF8, decode
from luff.errors import UsageError

FIRST_BYTE_SECONDS = 2
SILENCE_SECONDS = 10  # after which the user is told what Luff is waiting for
MAX_LINE_BYTES = 10 * 1024 * 1024


class Piped:
    """What is piped in, read from now on. A pipe that stays silent may be slow, or only left open by a parent."""

    def __init__(self) -> None:
        self._data = bytearray()
        self._stirred, self._ended = threading.Event(), threading.Event()
        threading.Thread(target=self._fill, daemon=True).start()

    def stirs_within(self, seconds: float | None) -> bool:
        """Whether it has begun or ended by then."""
        return self._stirred.wait(seconds)

    def to_the_end(self, notify: Callable[[str], None]) -> str:
        if not self._ended.wait(SILENCE_SECONDS):
            notify("Waiting for the end of standard input.")
        while not self._ended.wait(SILENCE_SECONDS):  # On Windows, Ctrl+C does not end a wait that has no time-out.
            pass
        if len(self._data) > MAX_MESSAGE_BYTES:
            raise UsageError(
                "Standard input holds over 1 MiB, the limit for a message. Save it in a file, and name that."
            )
        decoded = decode(bytes(self._data))
        if decoded.encoding != UTF8:
            notify(f"Standard input is not UTF-8, and was read as {decoded.encoding}.")
        return decoded.text

    def _fill(self) -> None:
        while sys.stdin and len(self._data) <= MAX_MESSAGE_BYTES and (chunk := _read(os.read, 0, 65536)):
            self._data += chunk
            self._stirred.set()
        self._ended.set()
        self._stirred.set()


async def lines() -> AsyncIterator[tuple[int, bytes]]:
    """Each line that is not blank, with its number. One over the limit is cut short."""
    from luff.threads import in_thread

    # Not sys.stdin: Python aborts at exit if a thread is still blocked reading that.
    stream = open(0, "rb", closefd=False)  # noqa: SIM115

    def read() -> bytes:
        rest = line = _read(stream.readline, MAX_LINE_BYTES + 1)
        while rest and not rest.endswith(b"\n") and len(line) > MAX_LINE_BYTES:
            rest = _read(stream.readline, MAX_LINE_BYTES)
        return line

    number = 0
    while line := await in_thread(read):
        number += 1
        if line.strip():
            yield number, line


def _read(read: Callable[..., bytes], *arguments: int) -> bytes:
    try:
        return read(*arguments)
    except OSError:  # It is not open for reading, as under nohup.
        return b""
