"""A list of choices under the input line."""

import time
from collections.abc import Callable, Sequence

from msgspec import Struct
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.utils import get_cwidth

from luff.display import harmless

ROWS = 8


class Choice(Struct, frozen=True):
    value: str
    label: str
    detail: str = ""


class Menu:
    """While `index` is None, nothing is highlighted and Enter chooses nothing."""

    def __init__(self, choices: Sequence[Choice], on_choice: Callable[[str], None], index: int | None = None) -> None:
        self.choices, self.on_choice, self.index = choices, on_choice, index
        self.shown = choices  # those that the search leaves
        self.since = time.monotonic()

    @property
    def highlighted(self) -> Choice | None:
        return self.shown[self.index] if self.index is not None and self.shown else None

    @property
    def is_an_approval(self) -> bool:
        return [choice.label for choice in (*self.choices[:1], *self.choices[-1:])] == ["Allow", "Deny"]

    def search(self, query: str) -> None:
        words = query.casefold().split()
        self.shown = [
            each for each in self.choices if all(w in f"{each.label} {each.detail}".casefold() for w in words)
        ]
        phrase = " ".join(words)
        self.shown.sort(key=lambda it: (phrase not in it.label.casefold(), phrase not in it.detail.casefold()))
        self.index = 0

    def move(self, by: int) -> None:
        self.index = 0 if self.index is None else (self.index + by) % max(len(self.shown), 1)

    def lines(self, columns: int, rows: int) -> list[StyleAndTextTuples]:
        rows = min(rows, ROWS)
        first = max(0, min((self.index or 0) - rows // 2, len(self.shown) - rows))
        labels = [single_line(choice.label) for choice in self.shown]
        details = [single_line(choice.detail) for choice in self.shown]
        room = max(columns - 5 - _widest(details), columns // 2)  # for the labels, beside the details
        width = min(_widest(labels), room)
        lines: list[StyleAndTextTuples] = []
        for index in range(first, min(first + rows, len(self.shown))):
            on, label = index == self.index, fitted(labels[index], columns - 3)
            gap = " " * (max(width - get_cwidth(label), 0) + 2)
            detail = fitted(details[index], columns - 3 - get_cwidth(label + gap))
            lines.append([("class:chosen" if on else "", f"{'▸' if on else ' '} {label}"), ("dim", gap + detail)])
        if len(self.shown) > rows:
            lines.append([("dim", f"  {(self.index or 0) + 1} of {len(self.shown)}")])
        return lines or [[("dim", "  Nothing matches.")]]


def _widest(texts: Sequence[str]) -> int:
    return max(map(get_cwidth, texts), default=0)


def fitted(text: str, columns: int) -> str:
    if get_cwidth(text) <= columns:
        return text
    text = text[: max(columns, 0)]
    while text and get_cwidth(text) >= columns:
        text = text[:-1]
    return f"{text}…" if text else ""


def single_line(text: str) -> str:
    return " ".join(harmless(text[:500]).split())
