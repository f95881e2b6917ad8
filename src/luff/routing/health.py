"""Which models can be tried: a value that the store shares between sessions and processes.

    healthy ── mark ──> sticky_retry ── mark ──> terminal ── its time comes ──> healthy
    sticky_retry and terminal ── a success, or a reset ──> healthy

A `sticky_retry` model gets one attempt a turn. Which models a turn has given up on is in that turn's journal, so the
end of the turn re-arms them with no write here.
"""

from collections.abc import Callable, Container, Iterable
from typing import Literal

from msgspec import Struct, field

from luff.core.chain import FailureKind, Scope, Transition
from luff.display import duration

# How long a terminal mark lasts if the provider named no time.
SECONDS: dict[FailureKind, float] = {"quota": 3600, "auth": 3600, "not_found": 3600}
OTHERWISE_SECONDS = 30


class Address(Struct, frozen=True):
    """What health is kept by. `provider` stands for its name and URL, and `credential` is a digest."""

    provider: str
    credential: str
    model: str

    def key(self, scope: Scope) -> str:
        depth = {"provider": 1, "credential": 2}.get(scope, 3)
        return " ".join((self.provider, self.credential, self.model)[:depth])

    @property
    def keys(self) -> list[str]:
        return [self.key("provider"), self.key("credential"), self.key("model")]


class Mark(Struct, frozen=True):
    state: Transition
    kind: FailureKind
    reason: str
    until: float  # when a terminal mark clears; before when a sticky one allows no attempt
    instead: str | None = None  # the model that was switched to
    bars: bool = False  # The key may not use the model at all.

    @classmethod
    def made(
        cls,
        state: Transition,
        kind: FailureKind,
        reason: str,
        named: float | None,
        now: float,
        instead: str | None = None,
    ) -> "Mark":
        """`named` is the time that the provider gave, if any."""
        default = SECONDS.get(kind, OTHERWISE_SECONDS) if state == "terminal" else 0
        return cls(state, kind, reason, max(named, now) if named else now + default, instead)


class Health(Struct, frozen=True):
    marks: dict[str, Mark] = field(default_factory=dict)

    def marked(self, key: str, mark: Mark, now: float) -> "Health":
        current = self.snapshot(now)
        if mark.state == "sticky_retry" and key in current and current[key].state == "terminal":
            return self
        return Health(current | {key: mark})

    def healed(self, address: Address) -> "Health":
        """After a success, or a reset of one model."""
        return Health({key: mark for key, mark in self.marks.items() if key not in address.keys})

    def snapshot(self, now: float) -> dict[str, Mark]:
        """The marks that are in force."""
        return {key: mark for key, mark in self.marks.items() if mark.state == "sticky_retry" or now < mark.until}

    def mark_on(self, address: Address, now: float) -> Mark | None:
        """Of the marks on a model, its credential and its provider, the one that holds it back longest."""
        current = self.snapshot(now)
        return max((current[key] for key in address.keys if key in current), key=lambda mark: mark.until, default=None)

    def blocks(self, address: Address, now: float, *, tried: bool = False) -> Mark | None:
        """The mark that keeps a model from being tried now. `tried` is whether it has had its attempt this turn."""
        mark = self.mark_on(address, now)
        return mark if mark and (tried or now < mark.until) else None

    def first_available(
        self,
        models: Iterable[str],
        address: Callable[[str], Address],
        now: float,
        tried: Container[str] = (),
        unfit: Callable[[str], str | None] = lambda model: None,
    ) -> tuple[str | None, dict[str, str]]:
        """The first that can be tried, and those skipped with the reason. `unfit` gives reasons other than health."""
        skipped: dict[str, str] = {}
        for model in dict.fromkeys(models):
            mark = self.blocks(address(model), now, tried=model in tried)
            if not (reason := unfit(model) or (mark and describe(mark, now))):
                return model, skipped
            skipped[model] = reason
        return None, skipped


def describe(mark: Mark, now: float) -> str:
    return f"{mark.kind}, for another {duration(mark.until - now)}" if now < mark.until else f"{mark.kind} in this turn"


class ModelHealth(Struct):
    """A model of some chain, as the faces list it."""

    chain: Literal["auto", "main", "utility", "offered"]
    model: str
    window: int | None  # It is not known of a model that has no key, or is local and not loaded.
    max_attempts: int
    last_resort: bool
    state: Literal["healthy", "terminal", "sticky_retry", "unavailable"]
    kind: FailureKind | None
    reason: str | None
    until: float | None
