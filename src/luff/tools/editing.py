"""Changing a file's bytes, and no byte more than was asked.

A file is edited as text in its own encoding, provided that this gives back its very bytes. Otherwise the bytes that
are not UTF-8 pass through untouched, and only ASCII may be added. Models write LF: it matches either line ending, and
new lines get the ending of those they replace.
"""

import itertools
import re
from collections.abc import Iterator

from msgspec import Struct

from luff.decoding import MARK, UTF8, decode
from luff.tools.errors import ToolError

MAX_BYTES = 16 * 1024 * 1024
MAX_COUNTED = 100  # places, in the error for a match that is ambiguous


class Edited(Struct, frozen=True):
    content: bytes
    count: int  # of the places that were replaced
    notes: tuple[str, ...]  # for the model
    is_loose: bool = False  # `old` was not in the file to the letter.


class _Source:
    """A file's text, and the way back to its bytes."""

    def __init__(self, content: bytes) -> None:
        self._decoded = decoded = decode(content)
        self._is_exact = decoded.encode(decoded.text) == content
        if decoded.has_mark and not self._is_exact and decoded.encoding != UTF8:
            raise ToolError(f"This file is damaged {decoded.encoding}, so it cannot be changed safely.")
        self.is_utf8 = self._is_exact and decoded.encoding == UTF8
        self.has_mark = decoded.has_mark
        self.text = decoded.text if self._is_exact else content.decode("utf-8-sig", "surrogateescape")
        if decoded.ends_lines_with_cr:
            self.text = self.text.replace("\r", "\n")
        self.notes = (f"Its encoding, {decoded.encoding}, was kept.",) if decoded.encoding != UTF8 else ()

    def check_that_it_takes(self, new: str) -> None:
        if self.is_utf8 or new.isascii():
            return
        if not self._is_exact:
            raise ToolError(
                "This file is not UTF-8 throughout, and its encoding is in doubt, so only ASCII can be put into it "
                "safely. Nothing was changed."
            )
        encoding = self._decoded.encoding
        for character in dict.fromkeys(new):
            if character.encode(encoding, "replace").decode(encoding, "replace") != character:
                raise ToolError(
                    f"This file is not UTF-8, and its encoding, {encoding}, has no {character!r}. Nothing was changed. "
                    "Use another character or an escape, or convert the file with a command."
                )

    def follows_a_lone_byte(self, position: int) -> bool:
        """If the encoding was guessed wrong, such a byte may be the first half of a character."""
        previous = self.text[position - 1 : position]
        return not previous.isascii() and len(previous.encode(self._decoded.encoding, "replace")) == 1

    def encode(self, text: str) -> bytes:
        if self._decoded.ends_lines_with_cr:
            text = text.replace("\r\n", "\n").replace("\n", "\r")
        if self._is_exact:
            content = self._decoded.encode(text)
        else:
            content = text.encode("utf-8-sig" if self.has_mark else UTF8, "surrogateescape")
        _check_size(len(content))
        return content


def replaced(content: bytes, old: str, new: str, replace_all: bool, *, may_quote: bool = False) -> Edited:
    """The content with `old` replaced. An error quotes the content only if it may."""
    source = _Source(content)
    text = source.text
    if "\0" in text:
        raise ToolError("This file is binary, so it cannot be edited as text. Nothing was changed.")
    if source.has_mark:
        old, new = old.removeprefix(MARK), new.removeprefix(MARK)
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    if not old:
        raise ToolError("`old` is empty. Give the text to replace, or use write_file.")
    if old == new:
        raise ToolError("`old` and `new` are the same, so there is nothing to change.")
    pattern = _pattern(old)
    starts = list(itertools.islice(_starts(pattern, text), 1 if replace_all else MAX_COUNTED))
    if not starts:
        return _replaced_loosely(source, old, new, may_quote=may_quote)
    if len(starts) > 1:
        lines = ", ".join(str(text.count("\n", 0, start) + 1) for start in starts[:10])
        times = f"at least {MAX_COUNTED}" if len(starts) == MAX_COUNTED else len(starts)
        raise ToolError(
            f"`old` is in the file {times} times (lines {lines}). Nothing was changed. "
            "Include more of the text around it, or set replace_all."
        )
    source.check_that_it_takes(new)
    # In Shift JIS, GBK and Big5, a byte in this range may be the second half of a character.
    may_split = "@" <= old[0] <= "~" and not source.is_utf8
    if may_split and any(source.follows_a_lone_byte(match.start()) for match in pattern.finditer(text)):
        raise ToolError(
            "This file is not UTF-8, and `old` may begin in the middle of a character. Nothing was changed. "
            "Begin it at a space, a digit or the start of a line."
        )
    is_literal = "\r\n" not in text or "\n" not in old + new
    count = text.count(old) if is_literal else sum(1 for _ in pattern.finditer(text))
    _check_size(len(text) + count * (len(new) - len(old)))
    edited = text.replace(old, new) if is_literal else pattern.sub(_Replacer(text, new), text)
    return Edited(source.encode(edited), count, source.notes)


def _replaced_loosely(source: _Source, old: str, new: str, *, may_quote: bool) -> Edited:
    from luff.tools import loose_edits, missed_edits

    text = source.text
    try:
        loose = loose_edits.find(text, old, new)
    except loose_edits.NoSingleReadingError as doubt:
        help = f"{doubt} {missed_edits.explain(text, old, new)}".strip() if may_quote else "Read the file first."
        raise ToolError(f"`old` is not in the file. {help}") from None
    source.check_that_it_takes(loose.new)
    match = _pattern(loose.old).search(text, loose.start)
    assert match, "a loose edit's `old` is the file's own text"
    edited = text[: match.start()] + _Replacer(text, loose.new)(match) + text[match.end() :]
    return Edited(source.encode(edited), 1, (loose.note, *source.notes), is_loose=True)


def _pattern(old: str) -> re.Pattern[str]:
    return re.compile(r"\r?\n".join(map(re.escape, old.split("\n"))))


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ToolError("This would make the file larger than 16 MiB, the limit for changing one. Nothing was changed.")


def _starts(pattern: re.Pattern[str], text: str) -> Iterator[int]:
    """Matches that overlap count too, as "aa" does twice in "aaa". The two halves of a CRLF do not."""
    position = 0
    while match := pattern.search(text, position):
        yield match.start()
        position = match.start() + (2 if match[0].startswith("\r\n") else 1)


def rewritten(content: bytes, text: str) -> tuple[bytes, tuple[str, ...]]:
    """`text` in the conventions of the `content` that it replaces, and notes for the model."""
    source = _Source(content)
    if source.has_mark:
        text = text.removeprefix(MARK)
    source.check_that_it_takes(text)
    if 0 < source.text.count("\r\n") == source.text.count("\n"):
        text = re.sub(r"\r?\n", "\r\n", text)
    return source.encode(text), source.notes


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
