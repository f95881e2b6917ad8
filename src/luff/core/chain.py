"""A session's models, in order, and what to do when each fails. This is data: `routing` acts on it."""

from typing import Literal, TypeAlias

from msgspec import Struct, field
from msgspec.structs import replace

from luff.core.effort import Effort

FailureKind: TypeAlias = Literal[
    "quota",
    "rate_limit",
    "capacity",
    "not_found",
    "auth",
    "context_overflow",
    "network",
    "bad_request",
    "unknown",
    "incomplete",
    "refused",
]
# How much a failure rules out. A fault of one `reply` says nothing of the model's health.
Scope: TypeAlias = Literal["reply", "model", "credential", "provider"]
# What a provider refused that the request could do without; or "retry" if it says that no retry will help, and
# "access" if this key may not use the model at all.
Refusal: TypeAlias = Literal["signature", "image", "retry", "access"]
Action: TypeAlias = Literal["prompt", "silent"]
Transition: TypeAlias = Literal["terminal", "sticky_retry"]
OnFailure: TypeAlias = Literal["ask", "switch", "wait", "stop"]

TRANSIENT: tuple[FailureKind, ...] = ("rate_limit", "network")


class Link(Struct, frozen=True, omit_defaults=True):
    model: str
    max_attempts: int = 3
    last_resort: bool = False
    actions: dict[FailureKind, Action] = field(default_factory=dict)
    transitions: dict[FailureKind, Transition] = field(default_factory=dict)
    fast: bool = False  # It is of `auto`'s fast tier.
    effort: Effort | None = None


class Chain(Struct, frozen=True):
    links: tuple[Link, ...] = ()
    auto: bool = False  # Luff was left to choose.
    written: bool = False  # The user listed these models, and so has agreed to each.

    @property
    def models(self) -> list[str]:
        return [link.model for link in self.links]

    @property
    def fast(self) -> str | None:
        """What the router may pick in place of the first model, which is the strong one."""
        return next((link.model for link in self.links if link.fast and not self.links[0].fast), None)

    def link(self, model: str) -> Link:
        """A model from outside the chain, such as one that the user chose in a question, gets the defaults."""
        return next((link for link in self.links if link.model == model), Link(model))

    def without(self, model: str) -> "Chain":
        return replace(self, links=tuple(link for link in self.links if link.model != model))
