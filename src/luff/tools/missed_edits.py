"""What a model is told when the text that it wants to replace is not in the file."""

import difflib
import heapq
import itertools

from luff.decoding import REPLACEMENT

SEARCHED_LINES = 20_000
QUOTED = 30  # characters on each side of a difference


def explain(text: str, old: str, new: str) -> str:
    text = text.encode(errors="surrogateescape").decode(errors="replace").replace("\r\n", "\n")
    lines, wanted = text.split("\n"), old.strip("\n").split("\n")
    sentences = []
    if len(new.strip()) >= 10 and new not in old and text.count(new) == 1:
        line_of_new = text.count("\n", 0, text.index(new)) + 1
        sentences.append(f"`new` is, at line {line_of_new}, so this edit may have been made already.")
    if REPLACEMENT in old:
        sentences.append(f"Leave out what shows as {REPLACEMENT}: it stands for bytes that are not valid text.")
    start = _nearest(lines, wanted)
    if start is None:
        return " ".join([*sentences, "Nothing in it is similar. Read the file again."])
    nearest = lines[start : start + len(wanted)]
    shown = "\n".join(f"{number}\t{line[:500]}" for number, line in enumerate(nearest, start + 1))
    return " ".join([*sentences, _first_difference(nearest, wanted, start + 1), f"The nearest text is:\n{shown}"])


def _nearest(lines: list[str], wanted: list[str]) -> int | None:
    """Where the stretch most like `wanted` starts. It is found from the lines most like the longest wanted one."""
    offset, anchor = max(enumerate(line.strip()[:200] for line in wanted), key=lambda pair: len(pair[1]))
    stripped = [line.strip()[:200] for line in lines[:SEARCHED_LINES]]
    # difflib takes seconds over thousands of lines, so it only gets those that share the most with the anchor.
    pieces = [anchor[start : start + 3] for start in range(0, len(anchor), max(len(anchor) // 12, 1))]
    likely = heapq.nlargest(100, dict.fromkeys(stripped), key=lambda line: sum(map(line.__contains__, pieces)))
    close = difflib.get_close_matches(anchor, likely, n=3, cutoff=0.5)
    starts = [max(0, i - offset) for i, line in enumerate(stripped) if line in close][:20]
    old = "\n".join(wanted)[:1000]

    def likeness(start: int) -> float:
        return difflib.SequenceMatcher(None, old, "\n".join(lines[start : start + len(wanted)])[:1000]).ratio()

    return max(starts, key=likeness, default=None)


def _first_difference(found: list[str], wanted: list[str], first: int) -> str:
    """A difference in the words comes before one in the indentation, which alone would not have stopped the edit."""
    pairs = list(enumerate(itertools.zip_longest(found, wanted, fillvalue=""), first))
    in_words = [(number, has.strip(), wants.strip()) for number, (has, wants) in pairs if has.split() != wants.split()]
    in_spaces = [(number, has, wants) for number, (has, wants) in pairs if has != wants]
    if not in_spaces:
        return "`old` has a line break at its start or end that the file lacks."
    number, has, wants = (in_words or in_spaces)[0]
    same = next(place for place, (a, b) in enumerate(itertools.zip_longest(has, wants)) if a != b)
    around = slice(max(same - QUOTED, 0), same + QUOTED)
    return f"Line {number} has {has[around]!r} where `old` has {wants[around]!r}."
