"""Bytes as text. Whatever reads a file, a pipe or a command's output decodes it here."""

import codecs
import io
import re
from typing import BinaryIO, TextIO

from msgspec import Struct

UTF8 = "utf-8"
MARK = "\ufeff"
REPLACEMENT = "\ufffd"

# Source code is nearly all ASCII, which drowns out its few other words. So chardet gets those and their context.
_LEAD_BYTES = 64
_SAMPLE_BYTES = 200_000
_LONG_RUN_OF_ASCII = re.compile(rb"([\x01-\x7f]{32})[\x01-\x7f]*([\x01-\x7f]{32})")
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


class Decoded(Struct, frozen=True):
    text: str  # Bytes that do not fit the encoding are U+FFFD in it.
    encoding: str  # the name of a Python codec
    has_mark: bool = False  # The data began with a byte-order mark, which is not part of the text.

    @property
    def is_binary(self) -> bool:
        return "\0" in self.text[:8000]

    @property
    def ends_lines_with_cr(self) -> bool:
        """As on the old Mac OS. Beside any LF, a lone CR is only a character."""
        return "\r" in self.text and "\n" not in self.text

    def encode(self, text: str) -> bytes:
        """`text` with the same encoding and mark. A character that the encoding lacks becomes a question mark."""
        return (MARK + text if self.has_mark else text).encode(self.encoding, "replace")

    def stream(self, file: BinaryIO) -> TextIO:
        """All the text of the file whose start this is, a piece at a time."""
        file.seek(len(self.encode("")))
        return io.TextIOWrapper(
            file, self.encoding, errors="replace", newline=None if self.ends_lines_with_cr else "\n"
        )


def decode(data: bytes, declared: str | None = None) -> Decoded:
    """Never raises. UTF-8 stays UTF-8 even if it is cut at either end, or has a few bad bytes.

    `declared` is the encoding that came with it, as from a web server.
    """
    try:
        text, encoding = data.decode(), UTF8
    except UnicodeDecodeError as error:
        encoding = UTF8 if _is_damaged_utf8(data) else declared or _detected(data, error.start)
        try:
            text = data.decode(encoding, "replace")
        except (LookupError, ValueError):
            return decode(data)
    return Decoded(text.removeprefix(MARK), encoding, text.startswith(MARK))


def _is_damaged_utf8(data: bytes) -> bool:
    """Whether it has as many good characters beyond ASCII as bad ones. A character cut at an end is neither."""
    whole_start = data[:3].lstrip(_CONTINUATION_BYTES) + data[3:]
    text = codecs.getincrementaldecoder(UTF8)("replace").decode(whole_start)
    bad = text.count(REPLACEMENT) - data.count(REPLACEMENT.encode())
    good = len(text) - len(text.encode("ascii", "ignore")) - bad
    return good >= bad


def _detected(data: bytes, first_bad_byte: int) -> str:
    import chardet

    start = max(first_bad_byte - _LEAD_BYTES, 0) // 4 * 4  # so that no unit of UTF-16 or UTF-32 is split
    guess = chardet.detect(
        _LONG_RUN_OF_ASCII.sub(rb"\1\2", data[start : start + _SAMPLE_BYTES]),
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
        compat_names=False,
    )
    encoding = codecs.lookup(guess["encoding"] or UTF8).name.removesuffix("-sig")
    if encoding in ("utf-16", "utf-32"):  # These names leave out the byte order, which an edit has to keep.
        return f"{encoding}-le" if data.startswith(codecs.BOM_UTF16_LE) else f"{encoding}-be"
    return encoding
