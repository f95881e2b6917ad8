"""One HTTP response as it arrives. httptools parses it, and calls the methods whose names begin with `on_`."""

import httptools

MAX_HEAD_BYTES = 100 * 1024


class Incoming:
    def __init__(self) -> None:
        self.has_begun = False
        self.status = 0  # until the head is whole
        self.headers: dict[str, str] = {}
        self.is_complete = False
        self.keeps_alive = False  # The connection can take another request.
        self.fault = ""  # why no more of it will come
        self._body: list[bytes] = []
        self._bytes_without_progress = 0
        self._parser = httptools.HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True)

    def feed(self, data: bytes) -> None:
        self.has_begun, before = True, (self.status, len(self._body))
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.fault, self.keeps_alive = "what it sent is not HTTP", False
        has_progressed = (self.status, len(self._body)) != before
        self._bytes_without_progress = 0 if has_progressed else self._bytes_without_progress + len(data)
        if self._bytes_without_progress > MAX_HEAD_BYTES:
            self.fault = f"its headers went past {MAX_HEAD_BYTES >> 10} KiB"

    def end(self) -> None:
        """The connection has closed, which is how a body ends that has neither a length nor chunks."""
        is_framed = "content-length" in self.headers or "transfer-encoding" in self.headers
        if self.status and not (is_framed or self.fault):
            self.is_complete = True
        self.fault = self.fault or "it hung up"

    def take_body(self) -> bytes:
        """What has come of it since the last call."""
        pieces, self._body = self._body, []
        return b"".join(pieces)

    def on_message_begin(self) -> None:
        if self.is_complete:
            raise ValueError("a second response")  # It stops the parser.
        self.headers = {}

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:  # Otherwise it is a trailer.
            self.headers[name.decode().lower()] = value.decode(errors="replace").strip()

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:  # Those below only announce the real response.
            self.status = status

    def on_body(self, piece: bytes) -> None:
        self._body.append(piece)

    def on_message_complete(self) -> None:
        if self.status:
            self.is_complete, self.keeps_alive = True, self._parser.should_keep_alive()
