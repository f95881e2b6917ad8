"""A call's output: bounded in memory and for the model, with the rest in a file."""

import contextlib
import math
import re
from pathlib import Path

from luff.decoding import UTF8, decode
from luff.system import private_folder
from luff.tools.redraws import Redraws

MAX_FILE_BYTES = 64 * 1024 * 1024
LAST_BYTES = 600
MAX_LIVE_BYTES = 1024 * 1024
LIVE_SUFFIX = ".live"

_COLOURS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


class Capture:
    """Keeps the start and the end of what the model has yet to get. `room` is how many bytes it may be shown."""

    def __init__(self, path: Path, room: int) -> None:
        self.room, self._path = room, path
        self.written = 0  # in all, so that a watcher can tell that there is more
        self._head, self._tail, self._last = bytearray(), bytearray(), b""
        self._size = self._saved = 0
        self._is_saving = self._is_cut = False
        self._fault: OSError | None = None
        self._progress, self._redraws = "", Redraws()
        self._unpublished, self._live_room = bytearray(), MAX_LIVE_BYTES

    def report(self, progress: str) -> None:
        """For watchers, until there is some output."""
        self._progress = progress

    def print(self, data: bytes) -> None:
        """As `write`, for a command. A progress bar is reduced to its last state before it can crowd anything out."""
        self.written += len(data)
        self._keep(self._redraws.finished_lines(data))

    def write(self, data: bytes) -> None:
        self.written += len(data)
        self._keep(data)

    def text(self) -> str:
        """It is for a command that may still be running, too."""
        line = self._redraws.line.rstrip(b"\r")
        if self._size + len(line) > self.room:
            self._keep(self._redraws.flush())
            line = b""
        decoded = decode(bytes(self._head + self._tail + line))
        remarks = [f"[This was {decoded.encoding}, and not UTF-8.]"] if decoded.encoding != UTF8 else []
        if self._redraws.has_dropped:
            remarks.append("[A line that was redrawn shows its last state.]")
        if self._size <= self.room:
            return "\n".join([*remarks, _plain(decoded.text)])
        head, tail = (_plain(part.decode(decoded.encoding, "replace")) for part in (self._head, self._tail))
        return "\n".join([*remarks, head, self._gap(), tail])

    def take(self) -> str:
        """As `text`, but none of it comes again."""
        self._keep(self._redraws.flush())
        text = self.text()
        self._head, self._tail, self._size, self._is_saving = bytearray(), bytearray(), 0, False
        self._redraws.has_dropped = False
        return text

    def last_lines(self) -> str:
        lines = _plain(decode((self._last + self._redraws.line)[-LAST_BYTES:]).text).rstrip().split("\n")
        return "\n".join(line.rpartition("\r")[2] for line in lines[-5:]) or self._progress

    def publish(self) -> None:
        """Add what is new to a file, so that a watcher in any process can read more than the last lines."""
        if self._unpublished:
            with contextlib.suppress(OSError):
                private_folder(self._path.parent)
                with self._path.with_suffix(LIVE_SUFFIX).open("ab") as file:
                    file.write(self._unpublished)
            self._unpublished.clear()

    def unpublish(self) -> None:
        with contextlib.suppress(OSError):
            self._path.with_suffix(LIVE_SUFFIX).unlink()

    def _keep(self, data: bytes) -> None:
        self._unpublished += data[: self._live_room]
        self._live_room = max(self._live_room - len(data), 0)
        self._size += len(data)
        self._last = (self._last + data[-LAST_BYTES:])[-LAST_BYTES:]
        if self._size > self.room and not self._fault:
            self._save(data if self._is_saving else bytes(self._head + self._tail + data))
            self._is_saving = True
        head_room = self.room // 12 * 4  # The end, where errors and totals are, gets the larger share.
        fits = head_room - len(self._head)
        self._head += data[:fits]
        self._tail += data[fits:]
        if (excess := len(self._tail) - (self.room - head_room)) > 0:
            del self._tail[: math.ceil(excess / 4) * 4]  # No unit of UTF-16 is split.

    def _gap(self) -> str:
        if self._fault:
            where = f"It could not be saved: {self._fault.strerror}"
        else:
            where = f"{f'The first {self._saved:,} bytes' if self._is_cut else 'All'} of it: {self._path}"
        return f"[{self._size - len(self._head) - len(self._tail):,} bytes of output are left out here. {where}]"

    def _save(self, data: bytes) -> None:
        if self._saved >= MAX_FILE_BYTES:
            self._is_cut = True
            return
        try:
            private_folder(self._path.parent)
            self._path.touch(mode=0o600)
            with self._path.open("ab") as file:
                self._saved += file.write(data)
        except OSError as error:
            self._fault = error
            with contextlib.suppress(OSError):
                self._path.unlink()


def _plain(text: str) -> str:
    return _COLOURS.sub("", text).replace("\r\n", "\n")
