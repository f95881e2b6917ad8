"""Only an `@path` that the user typed attaches a file: in a paste it is a stranger's text."""

import contextlib
import os
import re
import shlex
import urllib.parse
from collections import Counter

from prompt_toolkit.buffer import Buffer

from luff.core.mentions import bare, mentions


def dropped_images(paste: str) -> list[str]:
    """A terminal pastes the full paths of the files that are dropped on it: bare, quoted, escaped or as URLs."""
    if len(paste) > 4096:
        return []
    readings = [[paste.strip().strip("'\"")]]
    with contextlib.suppress(ValueError):
        readings.append([word.strip('"') for word in shlex.split(paste, posix=os.name != "nt")])
    for words in readings:
        paths = [
            urllib.parse.unquote(word.removeprefix("file://")) if word.startswith("file://") else word for word in words
        ]
        if paths and all(map(_is_an_image, paths)):
            return paths
    return []


def _is_an_image(path: str) -> bool:
    is_named_so = re.fullmatch(r'[^"\n]+\.(png|jpe?g|gif|webp)', path, re.IGNORECASE)
    return bool(is_named_so) and os.path.isabs(path) and os.path.isfile(path)  # noqa: PTH113, PTH117 - Path's can raise


class PastedMentions:
    """The paths that have come in pastes. One stays among them until the user types it."""

    def __init__(self, buffer: Buffer) -> None:
        self._pasted: set[str] = set()
        self._before, self._now = Counter[str](), Counter[str]()
        buffer.on_text_changed += self._changed
        buffer.on_text_insert += self._typed

    def __contains__(self, mention: object) -> bool:
        return bare(str(mention)) in self._pasted

    def add(self, paths: list[str]) -> None:
        self._pasted.update(map(bare, paths))

    def recount(self, buffer: Buffer) -> None:
        """For a text that was put there whole, which raises no event."""
        self._now = Counter(map(bare, mentions(buffer.text)))

    def _changed(self, buffer: Buffer) -> None:
        self._before = self._now
        self.recount(buffer)

    def _typed(self, buffer: Buffer) -> None:
        self._pasted.difference_update(self._now - self._before)
