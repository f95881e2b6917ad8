"""How hard a model thinks."""

from collections.abc import Collection
from typing import Literal, TypeAlias, get_args

from luff.errors import UsageError

Effort: TypeAlias = Literal["low", "medium", "high", "xhigh", "max"]
# What a user may ask for. With "default", the chain, the settings or the provider decide again.
EffortChoice: TypeAlias = Literal[Effort, "default"]

LEVELS: tuple[Effort, ...] = get_args(Effort)


def checked_effort(choice: EffortChoice | None) -> Effort | None:
    if choice is None or choice == "default":
        return None
    if choice not in LEVELS:
        raise UsageError(f"{choice!r} is not an effort. Choose from: {', '.join(LEVELS)}, default.")
    return choice


def nearest(wanted: Effort, offered: Collection[Effort]) -> Effort | None:
    """The first level on offer that is at least as high, or else the highest."""
    in_order = [level for level in LEVELS if level in offered]
    high_enough = [level for level in in_order if LEVELS.index(level) >= LEVELS.index(wanted)]
    return next(iter(high_enough or reversed(in_order)), None)


def above(present: Effort, offered: Collection[Effort]) -> Effort | None:
    return next((level for level in LEVELS[LEVELS.index(present) + 1 :] if level in offered), None)
