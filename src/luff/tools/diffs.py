"""Unified diffs that have every hunk, in about linear time.

difflib can take minutes on a long file. So the two versions are first lined up by the lines that each has exactly
once, and difflib only gets the short stretches between those.
"""

import bisect
import collections
import contextlib
import difflib
import itertools
from collections.abc import Iterator

from luff.decoding import UTF8, decode

SHORT_CHARACTERS = 20_000
# The lines of one side times those of the other, over all the stretches that difflib gets.
COMPARISONS = 400 * 400

Pair = tuple[int, int]  # the places of a line that both versions have


def texts(before: bytes, after: bytes) -> tuple[str, str]:
    """Two versions of a file. They get one legacy encoding if it fits both, since two guesses could differ."""
    old, new = decode(before), decode(after)
    if UTF8 not in (old.encoding, new.encoding) and not (old.has_mark or new.has_mark):
        with contextlib.suppress(UnicodeDecodeError):
            return old.text, after.decode(old.encoding)
    return old.text, new.text


def whole(name: str, before: bytes, after: bytes) -> str:
    old, new = (text.splitlines() for text in texts(before, after))
    lines = [line for group in _Matcher(old, new).get_grouped_opcodes() for line in _hunk(group, old, new)]
    return "\n".join([f"--- {name}", f"+++ {name}", *lines]) if lines else ""


def short(name: str, before: bytes, after: bytes) -> str:
    """For the record of a change that has been made."""
    text = whole(name, before, after)
    more = len(text) - SHORT_CHARACTERS
    return text if more <= 0 else f"{text[:SHORT_CHARACTERS]}\n[{more:,} more characters]"


class _Matcher(difflib.SequenceMatcher[str]):
    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__(None, [], [])
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[difflib.Match]:
        blocks: list[difflib.Match] = []
        pairs = enumerate(_shared_lines(self._old, self._new))
        for _, run in itertools.groupby(pairs, lambda each: (each[1][0] - each[0], each[1][1] - each[0])):
            first, *rest = (pair for _, pair in run)
            blocks.append(difflib.Match(*first, 1 + len(rest)))
        return [*blocks, difflib.Match(len(self._old), len(self._new), 0)]


def _shared_lines(old: list[str], new: list[str]) -> Iterator[Pair]:
    budget, i, j = COMPARISONS, 0, 0
    for anchor in [*_anchors(old, new), None]:
        end_i, end_j = anchor or (len(old), len(new))
        while i < end_i and j < end_j and old[i] == new[j]:
            yield i, j
            i, j = i + 1, j + 1
        tail = 0
        while i < end_i - tail and j < end_j - tail and old[end_i - tail - 1] == new[end_j - tail - 1]:
            tail += 1
        removed, added = old[i : end_i - tail], new[j : end_j - tail]
        if 0 < len(removed) * len(added) <= budget:
            budget -= len(removed) * len(added)
            blocks = difflib.SequenceMatcher(None, removed, added).get_matching_blocks()
            yield from ((i + a + k, j + b + k) for a, b, size in blocks for k in range(size))
        elif len(removed) == len(added):
            yield from ((i + k, j + k) for k, line in enumerate(removed) if line == added[k])
        yield from ((end_i - k, end_j - k) for k in range(tail, 0, -1))
        if anchor:
            yield anchor
        i, j = end_i + 1, end_j + 1


def _anchors(old: list[str], new: list[str]) -> list[Pair]:
    """The longest run of lines that are once in each version, and in the same order in both."""
    in_old, in_new = collections.Counter(old), collections.Counter(new)
    place_in_new = {line: j for j, line in enumerate(new) if in_old[line] == in_new[line] == 1}
    pairs = [(i, place_in_new[line]) for i, line in enumerate(old) if line in place_in_new]
    ends: list[Pair] = []  # for each length, the pair that ends the best run of that length
    previous: dict[Pair, Pair | None] = {}
    for pair in pairs:
        length = bisect.bisect_left(ends, pair[1], key=lambda end: end[1])
        previous[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    run, last = [], ends[-1] if ends else None
    while last:
        run.append(last)
        last = previous[last]
    return run[::-1]


def _hunk(group: list[tuple[str, int, int, int, int]], old: list[str], new: list[str]) -> Iterator[str]:
    yield f"@@ -{_range(group[0][1], group[-1][2])} +{_range(group[0][3], group[-1][4])} @@"
    for kind, old_start, old_end, new_start, new_end in group:
        yield from (f"{' ' if kind == 'equal' else '-'}{line}" for line in old[old_start:old_end])
        if kind != "equal":
            yield from (f"+{line}" for line in new[new_start:new_end])


def _range(start: int, end: int) -> str:
    if end - start == 1:
        return str(end)
    return f"{start + 1 if end > start else start},{end - start}"
