"""A key or a signature that is good for a while."""

from collections.abc import Callable

from msgspec import Struct, field

from luff.providers.base import ModelFailure

MARGIN_SECONDS = 120

# From a request's method, URL, headers and body to the headers that it is sent with.
Signer = Callable[[str, str, dict[str, str], bytes], dict[str, str]]


class Grant(Struct, frozen=True, eq=False):
    key: str | None
    seconds: float = float("inf")  # for how long it is used
    headers: dict[str, str] = field(default_factory=dict)
    sign: Signer | None = None
    secrets: tuple[str, ...] = ()  # beside the key

    def __repr__(self) -> str:
        return "<Grant>"  # Its fields are secrets.

    @classmethod
    def expiring(cls, key: str, seconds_left: float, headers: dict[str, str] | None = None) -> "Grant":
        return cls(key, seconds_left - MARGIN_SECONDS, headers or {})


def not_granted(why: str) -> ModelFailure:
    """It leaves no mark on the model's health, since the user mends it outside Luff and then expects it to work."""
    return ModelFailure("auth", why, scope="reply")
