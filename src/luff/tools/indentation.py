"""From the indentation that a model wrote to the one that a file has."""

import collections
import itertools
import math
from collections.abc import Sequence
from fractions import Fraction

Pair = tuple[str, str]  # a line's indentation as the model wrote it, and as the file has it


def of(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def translation(pairs: Sequence[Pair], wanted: set[str], file: Sequence[str]) -> dict[str, str] | None:
    """The file's form of each `wanted` indentation, or None if the pairs nest differently or leave one in doubt."""
    if all(written == real for written, real in pairs):
        return {each: each for each in wanted}
    levels = sorted(set(pairs), key=lambda pair: _depth(pair[0]))
    for outer, inner in itertools.pairwise(levels):
        if _depth(outer[0]) == _depth(inner[0]) or _depth(outer[1]) >= _depth(inner[1]):
            return None
    known = dict(levels)
    unknown = wanted - known.keys()
    if not unknown:
        return known
    written_with, real_with = set("".join([*known, *unknown])), set("".join(known.values()))
    real_with = real_with or {line[0] for line in file if line.strip() and of(line)} or written_with
    if len(written_with) != 1 or len(real_with) != 1:
        return None
    character = real_with.pop()
    scale = _scale(levels, unknown, character, file)
    if scale is None:
        return None
    written, real = levels[0]
    widths = {each: len(real) + (len(each) - len(written)) * scale for each in [*known, *unknown]}
    fits_the_known = all(widths[each] == len(known[each]) for each in known)
    if not fits_the_known or any(width < 0 or width.denominator != 1 for width in widths.values()):
        return None
    return {each: character * int(width) for each, width in widths.items()}


def _depth(indentation: str) -> int:
    return len(indentation.expandtabs())


def _scale(levels: list[Pair], unknown: set[str], character: str, file: Sequence[str]) -> Fraction | None:
    """How many of the file's characters stand for one of the model's."""
    (written, real), (deepest_written, deepest_real) = levels[0], levels[-1]
    if len(levels) > 1:
        return Fraction(len(deepest_real) - len(real), len(deepest_written) - len(written))
    written_step = math.gcd(*(len(each) - len(written) for each in unknown))
    is_one_level = written_step == 1 if "\t" in "".join([written, *unknown]) else written_step in (2, 4)
    real_step = 1 if character == "\t" else _usual_step(file)
    return Fraction(real_step, written_step) if is_one_level and real_step else None


def _usual_step(file: Sequence[str]) -> int | None:
    widths = (len(of(line)) for line in file if line.strip())
    steps = collections.Counter(inner - outer for outer, inner in itertools.pairwise(widths) if inner > outer)
    return steps.most_common(1)[0][0] if steps else None
