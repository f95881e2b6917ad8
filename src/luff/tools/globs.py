"""Which relative paths a pattern of `glob` or `grep` means."""

import fnmatch
import re
from collections.abc import Callable

from luff.tools.errors import ToolError
from luff.tools.lookalikes import as_typed

MAX_CHARACTERS = 2000
MAX_CHOICES = 1000  # that a pattern's braces spell out

Matcher = Callable[[str], bool]  # It is given a relative path, with slashes.
Part = Callable[[str], object] | None  # It matches one name. None stands for `**`.


def matcher(pattern: str) -> Matcher:
    """A pattern with no slash matches a name at any depth. One that begins with `!` matches all other files."""
    if len(pattern) > MAX_CHARACTERS:
        raise ToolError(f"The pattern is over {MAX_CHARACTERS:,} characters. Use a wildcard instead.")
    if pattern.startswith("!"):
        excluded = matcher(pattern.lstrip("!"))
        return lambda path: not excluded(path)
    spelled_out = (each if "/" in each else f"**/{each}" for each in _braces(as_typed(pattern)))
    choices = [list(map(_part, each.removeprefix("./").split("/"))) for each in spelled_out]

    def matches(path: str) -> bool:
        names = as_typed(path).split("/")
        return any(_fits(names, parts) for parts in choices)

    return matches


def _part(pattern: str) -> Part:
    """Brackets may be a set of characters, or part of a name, as in `app/[slug]`."""
    if pattern == "**":
        return None
    literal = re.sub(r"\\([][()])", r"\1", pattern).replace("[", "[[]")
    return re.compile("|".join(map(fnmatch.translate, {pattern, literal}))).match


def _fits(names: list[str], parts: list[Part]) -> bool:
    if parts[-1] and not parts[-1](names[-1]):  # This settles it for most files.
        return False
    places = {0}  # how many of the names the parts so far can have used
    for part in parts:
        if part is None:
            places = set(range(min(places), len(names) + 1))
        else:
            places = {place + 1 for place in places if place < len(names) and part(names[place])}
        if not places:
            return False
    return len(names) in places


def _braces(pattern: str) -> list[str]:
    done, left = list[str](), [pattern]
    while left:
        each = left.pop()
        group = next((found for found in re.finditer(r"\{([^{}]*)\}", each) if "," in found[1]), None)
        if group:
            left += [each[: group.start()] + choice + each[group.end() :] for choice in group[1].split(",")]
        else:
            done.append(each)
        if len(done) + len(left) > MAX_CHOICES:
            raise ToolError(f"The pattern's braces spell out over {MAX_CHOICES:,} choices. Use a wildcard instead.")
    return done
