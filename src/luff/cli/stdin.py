"""Standard input: piped context, or a stream of commands. Threads read it, as only they can on every system."""

import os
import sys
import threading
from collections.abc import AsyncIterator, Callable

import msgspec
from msgspec import Struct

from luff.core.events import When
from luff.core.inbox import MAX_MESSAGE_BYTES
from luff.errors import UsageError

FIRST_BYTE_SECONDS = 2
SILENCE_SECONDS = 10  # after which the user is told what Luff is waiting for
MAX_LINE_BYTES = 10 * 1024 * 1024


class _Command(Struct, tag_field="type", tag=str.lower, forbid_unknown_fields=True):
    pass


class Send(_Command):
    text: str
    when: When | None = None
    id: str | None = None
    expect_turn: str | None = None
    images: tuple[str, ...] = ()
    pin: bool = False
    to: str | None = None
    goal: str | None = None
    until: str | None = None


class Edit(_Command):
    id: str
    text: str | None = None
    when: When | None = None


class Withdraw(_Command):
    id: str


class Cancel(_Command):
    turn: str | None = None
    agent: str | None = None


class Answer(_Command):
    id: str
    answer: str
    reason: str | None = None


class Resume(_Command):
    pass


class Compact(_Command):
    focus: str = ""


class Model(_Command):
    model: str


Command = Send | Edit | Withdraw | Cancel | Answer | Resume | Compact | Model
_commands: msgspec.json.Decoder[Command] = msgspec.json.Decoder(Command)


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
        return self._data.decode("utf-8-sig", "replace")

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


def parse(line: bytes) -> Command:
    if len(line) > MAX_LINE_BYTES:
        raise UsageError("It is over 10 MiB, the limit for a line.")
    try:
        return _commands.decode(line.decode("utf-8-sig"))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        types = "send, edit, withdraw, cancel, answer, resume, compact or model"
        raise UsageError(f"{error}. A line is a JSON object of type {types}.") from None


def _read(read: Callable[..., bytes], *arguments: int) -> bytes:
    try:
        return read(*arguments)
    except OSError:  # It is not open for reading, as under nohup.
        return b""
