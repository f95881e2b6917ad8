"""Reading a paste in linear time. prompt_toolkit searches all that it has of one for its end, at each kilobyte."""

from collections.abc import Callable

from prompt_toolkit.input import Input
from prompt_toolkit.input.vt100_parser import Vt100Parser
from prompt_toolkit.key_binding import KeyPress

MAX_PASTE_CHARACTERS = 1024 * 1024  # No message can be longer.

_END = "\x1b[201~"


def read_quickly(terminal: Input) -> None:
    """Of a paste that is over the limit, only enough is kept to tell so. A console on Windows has no such parser."""
    if isinstance(parser := getattr(terminal, "vt100_parser", None), Vt100Parser):
        vars(terminal)["vt100_parser"] = _Parser(parser.feed_key_callback)


class _Parser(Vt100Parser):
    def __init__(self, on_key: Callable[[KeyPress], None]) -> None:
        super().__init__(on_key)
        self._pieces: list[str] = []
        self._size = 0
        self._tail = ""  # It may be the start of the mark that ends the paste.

    def feed(self, data: str) -> None:
        if not self._in_bracketed_paste:
            return super().feed(data)
        data = self._tail + data
        if _END in data:
            pieces, self._pieces, self._size, self._tail = self._pieces, [], 0, ""
            return super().feed("".join([*pieces, data]))
        piece, self._tail = data[: -len(_END)], data[-len(_END) :]
        if self._size <= MAX_PASTE_CHARACTERS:
            self._pieces.append(piece)
            self._size += len(piece)
        return None
