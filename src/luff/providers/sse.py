"""Server-sent events, from bytes that may be split anywhere."""

from luff.providers.base import runaway

MAX_EVENT_BYTES = 16 * 1024 * 1024  # and so of one line


class EventStream:
    """Gives the `data` of each event. Every API here repeats an event's name inside its data."""

    def __init__(self) -> None:
        self._partial = bytearray()
        self._data: bytearray | None = None  # of the event that is open

    def feed(self, chunk: bytes) -> list[bytes]:
        """An empty chunk is the end of the stream."""
        self._partial += chunk or b"\n\n"
        events = []
        if not chunk or b"\n" in chunk:
            *lines, self._partial = self._partial.split(b"\n")
            events = [event for line in lines if (event := self._take(line)) is not None]
        if len(self._partial) + len(self._data or b"") > MAX_EVENT_BYTES:
            raise runaway(f"one event of the stream went past {MAX_EVENT_BYTES >> 20} MiB")
        return events

    def _take(self, line: bytearray) -> bytes | None:
        """The event that this line ends, if it ends one."""
        if line.startswith(b"data:") and self._data is None:
            self._data = line[5:].strip()
        elif line.startswith(b"data:") and self._data is not None:
            self._data += b"\n" + line[5:].strip()
        elif not line.strip() and self._data is not None:
            event, self._data = bytes(self._data), None
            return event
        return None
