"""An edit whose `old` is not in the file to the letter, and can mean only one place.

Lines are compared without their indentation, with each run of spaces as one, and with plain quotes and dashes. What
the model changed from `old` to `new` is then made to the file's own text, so the rest keeps its spelling.
"""

import contextlib
import difflib
import json
import re
from collections.abc import Iterator

from msgspec import Struct

from luff.tools import indentation
from luff.tools.lookalikes import as_typed

MAX_FILE_CHARACTERS = 2_000_000
MAX_LINES = 400  # of `old` and of `new`
MAX_LINE = 2000

_LINE_NUMBER = re.compile(r"^ *\d+\t", re.MULTILINE)
_TOKEN = re.compile(r"\s+|[\w\u0300-\u036f\u3099\u309a]+|.")  # A word keeps its accents, however they are stored.


class NoSingleReadingError(Exception):
    """Its message, if it has one, says what is in doubt."""


class LooseEdit(Struct, frozen=True):
    start: int
    old: str  # as the file has it, but with LF
    new: str
    note: str


class _Place(Struct, frozen=True):
    line: int  # counted from 0
    before: str  # what its first line holds before it
    lines: list[str]


def find(text: str, old: str, new: str) -> LooseEdit:
    if len(text) > MAX_FILE_CHARACTERS:
        raise NoSingleReadingError
    raw = text.split("\n")
    file = [line.removesuffix("\r") for line in raw]
    plain_file = "\n".join(map(_plain, ["", *file, ""]))
    for meant_old, meant_new, slip in _readings(old, new):
        old_lines, new_lines = meant_old.split("\n"), meant_new.split("\n")
        if _is_too_long(old_lines) or _is_too_long(new_lines):
            continue
        if place := _place(file, plain_file, old_lines):
            found, made = "\n".join(place.lines), "\n".join(_carried_over(old_lines, new_lines, place, file))
            if any(not each.isascii() and each in made and each not in found for each in set(meant_old)):
                raise NoSingleReadingError("`new` repeats punctuation of `old` that the file does not have.")
            start = sum(len(line) + 1 for line in raw[: place.line]) + len(place.before)
            if place.before.isspace() and old_lines[0] and not new_lines[0]:  # The line goes, with its indentation.
                start, found = start - len(place.before), place.before + found
            note = f"`old` {slip}, and was taken for the text at line {place.line + 1}."
            return LooseEdit(start, found, made, f"{note} The file's own indentation and spelling were kept.")
    raise NoSingleReadingError


def _readings(old: str, new: str) -> Iterator[tuple[str, str, str]]:
    """What `old` and `new` may have been meant as, each with the slip that this supposes."""
    yield old, new, "differed from the file in whitespace or punctuation"
    if all(_LINE_NUMBER.match(line) for line in old.removesuffix("\n").split("\n")):
        yield _LINE_NUMBER.sub("", old), _LINE_NUMBER.sub("", new), "had line numbers"
    if "\\" in old and "\n" not in old + new:
        with contextlib.suppress(ValueError):
            yield _unescaped(old), _unescaped(new), "was escaped twice"


def _unescaped(text: str) -> str:
    if re.search(r'\\[^nt"\\]', text.replace("\\\\", "")):
        raise ValueError("it has a backslash that is meant as one")
    quoted = re.sub(r'\\.|"', lambda found: '\\"' if found[0] == '"' else found[0], text)
    return str(json.loads(f'"{quoted}"', strict=False))


def _is_too_long(lines: list[str]) -> bool:
    return len(lines) > MAX_LINES or max(map(len, lines)) > MAX_LINE


def _plain(line: str) -> str:
    return " ".join(as_typed(line).split())


def _place(file: list[str], plain_file: str, old: list[str]) -> _Place | None:
    """`old` may begin and end inside a line, unless it has whitespace there. It may not do so inside a word."""
    wanted = "\n".join(map(_plain, old))
    if not wanted.strip() or old[0].isspace() or old[-1].isspace():
        return None
    opening, closing = "\n" if old[0][:1].isspace() else "", "\n" if old[-1][-1:].isspace() else ""
    found = plain_file.find(opening + wanted + closing)
    if found < 0:
        return None
    if (again := plain_file.find(opening + wanted + closing, found + 1)) >= 0:
        first, second = (plain_file.count("\n", 0, each + len(opening)) for each in (found, again))
        raise NoSingleReadingError(f"But for whitespace or punctuation, it is at both line {first} and line {second}.")
    start, end = found + len(opening), found + len(opening) + len(wanted)
    if start == 0 or end == len(plain_file):  # It has a line break that is before or after the whole file.
        return None
    if any(re.fullmatch(r"\w\w", plain_file[edge - 1 : edge + 1]) for edge in (start, end)):
        return None
    line = plain_file.count("\n", 0, start) - 1
    lines = file[line : line + len(old)]
    plain_before = plain_file[plain_file.rfind("\n", 0, start) + 1 : start]
    plain_after = plain_file[end : plain_file.find("\n", end)]
    if not old[-1]:
        lines[-1] = ""
    elif plain_after:
        kept = _TOKEN.findall(lines[-1].rstrip())[: -len(_TOKEN.findall(plain_after))]
        lines[-1] = "".join(kept)
    before = ""
    if not old[0]:
        before = lines[0]
    elif not opening:
        skipped = _TOKEN.findall(lines[0].lstrip())[: len(_TOKEN.findall(plain_before))]
        before = indentation.of(lines[0]) + "".join(skipped)
    lines[0] = lines[0][len(before) :]
    return _Place(line, before, lines) if "\n".join(map(_plain, lines)) == wanted else None


def _carried_over(old: list[str], new: list[str], place: _Place, file: list[str]) -> list[str]:
    """The file's lines, changed as the model changed `old`."""
    if list(map(_plain, old)) == list(map(_plain, new)):
        raise NoSingleReadingError("An edit that changes only whitespace or punctuation has to match exactly.")
    indentations = _indentations(old, new, place, file)
    made = []
    for kind, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        for step, at in enumerate(range(new_start, new_end)):
            line, source = new[at], old_start + step
            if kind == "equal" and (at == 0) == (source == 0):
                made.append(place.lines[source])
            elif source < old_end:
                made.append(indentations[at] + _respelled(line.lstrip(), old[source], place.lines[source]))
            else:
                made.append(indentations[at] + line.lstrip())
    return made


def _indentations(old: list[str], new: list[str], place: _Place, file: list[str]) -> list[str]:
    """One for each line of `new`."""
    pairs = [(indentation.of(a), indentation.of(b)) for a, b in zip(old, place.lines, strict=True) if a.strip()]
    starts_inside_a_line = bool(place.before and old[0])
    starts_after_indentation = starts_inside_a_line and place.before.isspace()
    to_indent = new[1:] if place.before else new
    wanted = {indentation.of(line) for line in to_indent if line.strip()}
    if starts_inside_a_line:
        pairs = pairs[1:]
    known = None
    # With no indentation on its first line, `old` either starts at the first word, or has all its lines moved left.
    if starts_after_indentation and any(written != real for written, real in pairs):
        known = indentation.translation([("", place.before), *pairs], wanted, file)
    if known is None:
        known = indentation.translation(pairs, wanted, file)
    in_file = set("".join(map(indentation.of, file[place.line : place.line + len(old)])))
    if starts_after_indentation and indentation.of(new[0]):
        known = None
    if known is None or (in_file and not in_file.issuperset("".join(known[each] for each in wanted))):
        raise NoSingleReadingError("Its indentation differs from the file's, and leaves that of `new` in doubt.")
    translated = [known[indentation.of(line)] if line.strip() else "" for line in to_indent]
    return [indentation.of(new[0]), *translated] if place.before else translated


def _respelled(new: str, old: str, found: str) -> str:
    """`new`, with what it shares with `old` written as the file has it."""
    new_tokens, old_tokens, found_tokens = (_TOKEN.findall(line) for line in (new, old.strip(), found.strip()))
    if len(old_tokens) == len(found_tokens) and old_tokens != found_tokens:
        for in_old, in_new, size in difflib.SequenceMatcher(None, old_tokens, new_tokens).get_matching_blocks():
            new_tokens[in_new : in_new + size] = found_tokens[in_old : in_old + size]
    respelled = "".join(new_tokens)
    written_end, real_end = (line[len(line.rstrip()) :] if line.strip() else "" for line in (old, found))
    return respelled.rstrip() + real_end if new.strip() and new[len(new.rstrip()) :] == written_end else respelled
