"""Giving and lifting standing orders, decided from the summary."""

from typing import Literal

from msgspec import Struct

from luff.core import events as ev
from luff.core import inbox
from luff.core.receipts import Receipt
from luff.core.summary import Summary
from luff.errors import NotFoundError, TooManyError

MAX_FORBIDS = 100


class StandingOrder(Struct, frozen=True):
    id: str
    kind: Literal["pin", "forbid"]
    text: str  # the pinned words, or the deny rule


class Permission(Struct, frozen=True):
    """Something that runs unasked."""

    rule: str  # an allow rule, or the name of something else that an "always" has granted
    scope: Literal["session", "project", "user"]
    meaning: str = ""  # of one that is no rule


def forbid(summary: Summary, id: str, rule: str) -> list[ev.Event]:
    if rule in summary.forbids.values():
        return []
    if len(summary.forbids) >= MAX_FORBIDS:
        raise TooManyError(f"A session can have {MAX_FORBIDS} forbids. Lift some, or put them in the settings.")
    return [ev.Forbidden(id, rule)]


def lift(summary: Summary, id: str, receipt: Receipt | None) -> list[ev.Event]:
    """A pin has the id of its message. One that no model has had yet is simply withdrawn."""
    if id in summary.forbids:
        return [ev.Lifted(id, f"the ban on {summary.forbids[id]}")]
    if id not in summary.pins or receipt is None:
        raise not_standing(summary.id, id)
    return [ev.Lifted(id, receipt.text)] if receipt.holders else inbox.withdraw(receipt)


def not_standing(session: str, id: str) -> NotFoundError:
    return NotFoundError(f"Session {session} has no standing order {id!r}. `luff standing` lists them.")
