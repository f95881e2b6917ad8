"""Changing a file's bytes, and no byte more than was asked.

Text is decoded with `surrogateescape`, so bytes that are not UTF-8 pass through untouched with no guess at their
encoding. Models write LF: it matches either line ending, and new lines get the ending of those they replace.
"""

import difflib
import heapq
import itertools
import re
from collections.abc import Iterator

from luff.tools.errors import ToolError

BOM = "\ufeff"
MAX_BYTES = 16 * 1024 * 1024
MAX_COUNTED = 100  # places, in the error for a match that is ambiguous


def replaced(content: bytes, old: str, new: str, replace_all: bool, *, may_quote: bool = True) -> tuple[bytes, int]:
    """The content with `old` replaced, and the number of places. An error quotes the content only if it may."""
    if b"\0" in content:
        raise ToolError("This file is binary, or UTF-16, so it cannot be edited as text. Nothing was changed.")
    text = content.decode(errors="surrogateescape")
    if text.startswith(BOM):
        old, new = old.removeprefix(BOM), new.removeprefix(BOM)
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    if not old:
        raise ToolError("`old` is empty. Give the text to replace, or use write_file.")
    if old == new:
        raise ToolError("`old` and `new` are the same, so there is nothing to change.")
    pattern = re.compile(r"\r?\n".join(map(re.escape, old.split("\n"))))
    starts = list(itertools.islice(_starts(pattern, text), 1 if replace_all else MAX_COUNTED))
    if not starts:
        raise ToolError(f"`old` is not in the file. {_nearest(text, old) if may_quote else 'Read the file first.'}")
    if len(starts) > 1:
        lines = ", ".join(str(text.count("\n", 0, start) + 1) for start in starts[:10])
        times = f"at least {MAX_COUNTED}" if len(starts) == MAX_COUNTED else len(starts)
        raise ToolError(
            f"`old` is in the file {times} times (lines {lines}). Nothing was changed. "
            "Include more of the text around it, or set replace_all."
        )
    if not new.isascii() and not is_utf8(content):
        raise ToolError("This file is not UTF-8, so only ASCII can be put into it safely. Nothing was changed.")
    # In Shift JIS, GBK and Big5, a byte in this range may be the second half of a character.
    may_split = "@" <= old[0] <= "~" and not is_utf8(content)
    if may_split and any(it.start() and not text[it.start() - 1].isascii() for it in pattern.finditer(text)):
        raise ToolError(
            "This file is not UTF-8, and `old` may begin in the middle of a character. Nothing was changed. "
            "Begin it at a space, a digit or the start of a line."
        )
    is_literal = "\r\n" not in text or "\n" not in old + new
    count = text.count(old) if is_literal else sum(1 for _ in pattern.finditer(text))
    if len(content) + count * (len(new) - len(old)) > MAX_BYTES:
        raise ToolError("This would make the file larger than 16 MiB, the limit for changing one. Nothing was changed.")
    edited = text.replace(old, new) if is_literal else pattern.sub(_Replacer(text, new), text)
    return edited.encode(errors="surrogateescape"), count


def _starts(pattern: re.Pattern[str], text: str) -> Iterator[int]:
    """Matches that overlap count too, as "aa" does twice in "aaa". The two halves of a CRLF do not."""
    position = 0
    while match := pattern.search(text, position):
        yield match.start()
        position = match.start() + (2 if match[0].startswith("\r\n") else 1)


def rewritten(content: bytes, text: str) -> bytes:
    """`text` in the conventions of the `content` that it replaces."""
    if not text.isascii() and not is_utf8(content):
        raise ToolError("This file is not UTF-8, and rewriting it would change its encoding. Use edit_file.")
    if content.startswith(BOM.encode()):
        text = BOM + text.removeprefix(BOM)
    if 0 < content.count(b"\r\n") == content.count(b"\n"):
        text = re.sub(r"\r?\n", "\r\n", text)
    return text.encode()


def is_utf8(content: bytes) -> bool:
    return len(content.decode(errors="ignore").encode()) == len(content)


class _Replacer:
    """Gives `new` the line endings of the matched lines, and past those that of the nearest line."""

    def __init__(self, text: str, new: str) -> None:
        self._text, self._lines = text, new.split("\n")
        self._last_break = text.rfind("\n")
        self._next_break = -1  # kept from match to match, so that one long line is searched once

    def __call__(self, match: re.Match[str]) -> str:
        *lines, last = self._lines
        if not lines:
            return last
        endings = re.findall(r"\r?\n", match[0]) or [self._ending_after(match.end())]
        return "".join(line + endings[min(i, len(endings) - 1)] for i, line in enumerate(lines)) + last

    def _ending_after(self, position: int) -> str:
        if position > self._last_break:
            self._next_break = self._last_break
        elif position > self._next_break:
            self._next_break = self._text.find("\n", position)
        return "\r\n" if self._next_break > 0 and self._text[self._next_break - 1] == "\r" else "\n"


def _nearest(text: str, old: str) -> str:
    """The stretch of the file most like `old`, found from the lines most like its longest line."""
    lines = text.encode(errors="surrogateescape").decode("utf-8-sig", "replace").replace("\r\n", "\n").split("\n")
    wanted = old.strip("\n").split("\n")
    offset, anchor = max(enumerate(line.strip()[:200] for line in wanted), key=lambda pair: len(pair[1]))
    stripped = [line.strip()[:200] for line in lines[:20_000]]
    # difflib takes seconds over thousands of lines, so it only gets those that share the most with the anchor.
    pieces = [anchor[start : start + 3] for start in range(0, len(anchor), max(len(anchor) // 12, 1))]
    likely = heapq.nlargest(100, dict.fromkeys(stripped), key=lambda line: sum(map(line.__contains__, pieces)))
    close = difflib.get_close_matches(anchor, likely, n=3, cutoff=0.5)
    starts = [max(0, i - offset) for i, line in enumerate(stripped) if line in close][:20]
    if not starts:
        return "Nothing in it is similar. Read the file again."

    def likeness(start: int) -> float:
        return difflib.SequenceMatcher(None, old[:1000], "\n".join(lines[start : start + len(wanted)])[:1000]).ratio()

    start = max(starts, key=likeness)
    shown = "\n".join(f"{i}\t{line[:500]}" for i, line in enumerate(lines[start : start + len(wanted)], start + 1))
    hint = " Leave out what shows as \ufffd: it stands for bytes that are not UTF-8." if "\ufffd" in old else ""
    return f"It must match exactly, whitespace included.{hint} The nearest text is:\n{shown}"
