"""What a terminal would be left showing of a command's output: no colours, and each redrawn line in its last state."""

import re

MAX_LINE_BYTES = 65_536

_TO_LINE_START = re.compile(rb"\x1b\[[01]?G")
_CONTROLS = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-B]|[=>78])")
# In UTF-16, a NUL follows the carriage return of an ordinary line.
_OVERWRITTEN = re.compile(rb"(?m)^[^\n]*\r(?=[^\r\n\0\x1b])")
_RETURNS_BEFORE_NEWLINE = re.compile(rb"(?<!\r)\r+\n")
_RUBBED_OUT = re.compile(rb"[ -~]\x08")


class Redraws:
    def __init__(self) -> None:
        self.line = b""  # the last one, which may still be redrawn
        self.has_dropped = False

    def finished_lines(self, data: bytes) -> bytes:
        data = self.line + data
        if b"\x1b" in data:
            data = _CONTROLS.sub(b"", _TO_LINE_START.sub(b"\r", data))
        if b"\r" in data:
            data, count = _OVERWRITTEN.subn(b"", _RETURNS_BEFORE_NEWLINE.sub(b"\n", data))
            self.has_dropped |= count > 0
        if b"\x08" in data:
            data = _RUBBED_OUT.sub(b"", data)
        end = data.rfind(b"\n") + 1
        end = len(data) if len(data) - end > MAX_LINE_BYTES else end
        self.line = data[end:]
        return data[:end]

    def flush(self) -> bytes:
        line, self.line = self.line, b""
        return line.rstrip(b"\r")
