"""Finding `@path` in a text. Only one that the user typed attaches a file: in a paste it is a stranger's text."""

import re
from collections import Counter

from prompt_toolkit.buffer import Buffer

_MENTION = re.compile(r'(?<!\S)@(?:"([^"\n]+)"|(\S+))')


def mentions(text: str) -> list[str]:
    """What follows each @, as it is written."""
    return [match[1] or match[2] for match in _MENTION.finditer(text)]


def bare(mention: str) -> str:
    """Without the punctuation of the sentence around it."""
    return mention.rstrip(".,;:!?)")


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
