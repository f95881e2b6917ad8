"""The text being written, with its pastes and its history."""

import bisect
import itertools
import re
import time
from collections.abc import Iterable
from pathlib import Path

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.history import History
from prompt_toolkit.utils import get_cwidth

from luff.core.mentions import mentions
from luff.settings import prompt_history
from luff.terminal.mentions import PastedMentions, dropped_images

# A longer paste stands in the draft as a label, which keeps the region small and the keys quick.
PASTE_LINES, PASTE_CHARACTERS = 12, 1500

_LABEL = re.compile(r"\[Paste \d+: [\d,]+ \w+\]")


class Draft:
    def __init__(self, history: Path) -> None:
        self._pastes: dict[str, str] = {}
        self.buffer = Buffer(history=_FileHistory(history, self))
        self.pasted = PastedMentions(self.buffer)
        self.has_unmarked_paste = False  # Where such a paste begins and ends cannot be told.
        self.workspace: str | None = None  # for the history
        self.editing: str | None = None  # the waiting message that this text is to replace
        self.as_of: int | None = None  # the last event that had been shown when its first key was pressed

    @property
    def text(self) -> str:
        return self._unfolded(self.buffer.text)

    @property
    def is_command(self) -> bool:
        """Going by what can be seen, so that a folded paste is never one."""
        return bool(re.match(r"/[a-z][\w:-]*(\s|$)|!+\s*[^\s!\[]", self.buffer.text)) and not self.editing

    @property
    def is_message(self) -> bool:
        """It has something in it, and is no command, nor the start of one."""
        start = self.buffer.text[:40]
        return bool(start) and (self.editing is not None or not re.match(r"/([a-z][\w:-]*)?(\s|$)|!", start))

    @property
    def is_in_mention(self) -> bool:
        return bool(re.search(r"(?<!\S)@\S*$", self.buffer.document.current_line_before_cursor[-300:]))

    def backspace(self) -> None:
        before = self.buffer.document.text_before_cursor
        self.buffer.delete_before_cursor(next((len(label) for label in self._pastes if before.endswith(label)), 1))

    def move_a_row(self, by: int, columns: int) -> bool:
        """Up or down by a row as it is drawn, wrapped. Returns False at the top or the bottom."""
        document = self.buffer.document
        offsets = list(itertools.accumulate(map(get_cwidth, document.current_line), initial=0))
        goal = offsets[document.cursor_position_col] + by * columns
        if 0 <= goal // columns <= offsets[-1] // columns:
            self.buffer.cursor_position += bisect.bisect_right(offsets, goal) - 1 - document.cursor_position_col
        elif document.on_first_line if by < 0 else document.on_last_line:
            return False
        else:
            (self.buffer.cursor_up if by < 0 else self.buffer.cursor_down)()
        return True

    def paste(self, text: str) -> None:
        text = re.sub(r"\r\n?", "\n", text)
        if images := dropped_images(text):
            gap = " " if self.buffer.document.char_before_cursor.strip() and self.buffer.cursor_position else ""
            self.buffer.insert_text(gap + "".join(f'@"{image}" ' for image in images))
            return
        typed = [each for each in mentions(self.buffer.text) if each not in self.pasted]
        self.buffer.insert_text(self._folded(text), fire_event=False)
        self.pasted.add([each for each in mentions(text) if each not in typed])

    def take(self) -> str:
        """Empty the draft into the history."""
        text = self.text
        if self.has_unmarked_paste:
            self.pasted.add(mentions(text))
        if text.strip() and self.buffer.history.get_strings()[-1:] != [self.buffer.text]:
            self.buffer.history.append_string(self.buffer.text)
        self.set("")
        return text

    def set(self, text: str, editing: str | None = None) -> None:
        self.buffer.reset(Document(self._folded(text)))
        self.pasted.recount(self.buffer)
        self.editing, self.has_unmarked_paste = editing, False
        self.as_of = None

    def give_back(self, texts: Iterable[str], as_of: int | None = None) -> None:
        """Put these before whatever has been typed since. They still answer nothing that came after `as_of`."""
        as_of = min((each for each in (as_of, self.as_of) if each is not None), default=None)
        self.buffer.reset(Document("\n".join(filter(None, [*map(self._folded, texts), self.buffer.text]))))
        self.as_of = as_of
        self.pasted.recount(self.buffer)

    def recalled(self, entry: prompt_history.Entry) -> str:
        """An entry of the history, as it stands in the draft. If it is folded, it may well be a paste."""
        shown = self._folded(entry.text)
        if entry.pasted is not None:
            self.pasted.add(entry.pasted)
        elif shown != entry.text:
            self.pasted.add(mentions(entry.text))
        return shown

    def as_entry(self, shown: str) -> prompt_history.Entry:
        text = self._unfolded(shown)
        pasted = [each for each in dict.fromkeys(mentions(text)) if each in self.pasted]
        return prompt_history.Entry(text, time.time(), self.workspace, pasted)

    def _unfolded(self, text: str) -> str:
        return _LABEL.sub(lambda label: self._pastes.get(label[0], label[0]), text)

    def _folded(self, text: str) -> str:
        lines = len(text.splitlines())
        if lines <= PASTE_LINES and len(text) <= PASTE_CHARACTERS:
            return text
        size = f"{lines:,} lines" if lines > 1 else f"{len(text):,} characters"
        self._pastes[label := f"[Paste {len(self._pastes) + 1}: {size}]"] = text
        return label


class _FileHistory(History):
    def __init__(self, path: Path, draft: Draft) -> None:
        super().__init__()
        self._path, self._draft = path, draft

    def load_history_strings(self) -> Iterable[str]:
        return map(self._draft.recalled, reversed(prompt_history.latest(self._path)))

    def store_string(self, string: str) -> None:
        prompt_history.add(self._path, self._draft.as_entry(string))
