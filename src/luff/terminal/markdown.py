"""Markdown that arrives in pieces.

Whatever later text can no longer change is given out as finished: a block at its end, an item of a list at the start of
the next, and code line by line. Only the rest is drawn again, so a frame costs the same however long the reply is.
"""

import re

from luff.display import harmless
from luff.terminal import paint
from luff.terminal.paint import Line

LONGEST_BLOCK = 2000
LONGEST_TABLE = 20_000
LEXED_LINES = 100

_FENCE = re.compile(r"( {0,12})(`{3,}|~{3,})\s*([^`\s]*)[^`]*")
_ITEM = re.compile(r"([-*+]|\d{1,9}[.)]) ")


class MarkdownStream:
    def __init__(self) -> None:
        self._partial = ""  # the last line, which has no end yet
        self._block: list[str] = []
        self._gap = False  # A blank line is owed before whatever comes next.
        self._fence: re.Match[str] | None = None
        self._code: list[str] = []  # recent lines of the open fence, since highlighting depends on what came before
        self._unprinted = 0  # how many of them are new
        self._out: list[Line] = []
        self._columns, self._begun = 80, False

    def feed(self, text: str, columns: int) -> list[Line]:
        """The lines that this finishes."""
        *lines, self._partial = (self._partial + text).split("\n")
        self._columns = columns
        for line in lines:
            self._take(harmless(line.removesuffix("\r")))
        while len(self._partial) > LONGEST_BLOCK and not self._fence:
            head = self._partial[:LONGEST_BLOCK]
            cut = next((at + 2 for mark in (". ", " ") if (at := head.rfind(mark)) > LONGEST_BLOCK // 2), len(head) + 1)
            self._block.append(harmless(self._partial[: cut - 1]))
            self._partial = self._partial[cut - 1 :].removeprefix(" ")
            self._end_block()
        self._end_code()
        out, self._out = self._out, []
        return out

    def finish(self, columns: int) -> list[Line]:
        out = self.feed("\n" if self._partial else "", columns)
        self._end_block()
        return out + self._out

    def unfinished(self, columns: int) -> list[Line]:
        partial = harmless(self._partial[-LONGEST_BLOCK:])
        if self._fence:
            lines = [paint.line(columns, "    ", partial)] if partial.strip("`~ ") else []
        else:
            source = "\n".join([*self._block[:2], *self._block[2:][-20:], partial])
            lines = _prose(source, columns) if source.strip("`~ \n") else []
        return [[], *lines] if lines and self._gap and self._begun else lines

    def _take(self, line: str) -> None:
        if fence := self._fence:
            if re.fullmatch(rf"\s*{fence[2]}{fence[2][0]}*\s*", line):
                self._end_code()
                self._fence, self._code, self._gap = None, [], True
            else:
                self._code.append(line.removeprefix(fence[1]))
                self._unprinted += 1
        elif fence := _FENCE.fullmatch(line):
            self._end_block()
            self._fence, self._gap = fence, True
        elif not line.strip():
            self._end_block()
            self._gap = True
        else:
            longest = LONGEST_TABLE if line.startswith("|") else LONGEST_BLOCK
            in_list = self._block and (_ITEM.match(self._block[0]) or self._block[0].startswith(" "))
            if (in_list and _ITEM.match(line)) or sum(map(len, self._block)) > longest:
                self._end_block()
            self._block.append(line)

    def _end_block(self) -> None:
        if self._block:
            self._give(_prose("\n".join(self._block), self._columns))
            self._block = []

    def _end_code(self) -> None:
        if self._fence and self._unprinted:
            from luff.terminal import prose

            lines = prose.highlighted("\n".join(self._code), self._fence[3])[-self._unprinted :]
            self._give([paint.line(None, "    ", line) for line in lines])
            self._unprinted = 0
            if len(self._code) > LEXED_LINES:  # A line at the margin after a blank one is seldom inside a string.
                starts = (
                    i for i in range(len(self._code) - 1, 0, -1) if self._code[i][:1].strip() and not self._code[i - 1]
                )
                self._code = self._code[next(starts, 0) :][-LEXED_LINES:]

    def _give(self, lines: list[Line]) -> None:
        self._out += [[], *lines] if self._gap and self._begun else lines
        self._gap, self._begun = False, True


def render(source: str, columns: int) -> list[Line]:
    stream = MarkdownStream()
    return stream.feed(source, columns) + stream.finish(columns)


def warm_up() -> None:
    """For a thread: each of these takes long enough to load that a key would be felt to lag."""
    from luff.terminal import prose

    prose.load_common_lexers()


def _prose(source: str, columns: int) -> list[Line]:
    from luff.terminal import prose

    return prose.drawn(source, columns)
