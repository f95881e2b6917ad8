"""Where and how one model is reached."""

import hashlib
import ipaddress
import urllib.parse
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from luff.providers.traits import Traits
from luff.settings.schema import Price

DEFAULT_WINDOW = 128_000
IDLE_SECONDS = 300.0
PAID = " (paid)"


@dataclass(frozen=True)
class Target:
    """One model at one provider, with one credential."""

    provider: str
    model: str
    api: str
    base_url: str = field(repr=False)
    key: str | None = field(default=None, repr=False)
    key_source: str = ""  # where the user sets the key
    paid: bool = False  # The key is the provider's `paidApiKey`.
    proxy: str | None = field(default=None, repr=False)
    window: int = DEFAULT_WINDOW
    idle_timeout: float = IDLE_SECONDS
    cache_key: bool = False
    traits: Traits = field(default_factory=Traits)
    request: dict[str, Any] = field(default_factory=dict)  # further fields of every request, which have the last word
    price: Price | str | None = None  # the user's own, or the provider's id in genai-prices
    billing: str | None = None
    streams: bool = True  # Otherwise a Gemini reply is asked for whole.

    @property
    def name(self) -> str:
        return f"{self.provider}:{self.model}{PAID * self.paid}"

    @property
    def is_on_this_machine(self) -> bool:
        host = urllib.parse.urlsplit(self.base_url).hostname or ""
        try:
            address = ipaddress.ip_address(host)
        except ValueError:
            return host == "localhost" or host.endswith(".localhost")
        return address.is_loopback or address.is_unspecified

    @cached_property
    def endpoint(self) -> str:
        return f"{self.provider}@{_digest(self.base_url)}"

    @cached_property
    def credential(self) -> str:
        return _digest(self.key or "")

    @cached_property
    def origin(self) -> str:
        """Whose signatures and encrypted reasoning this target can read."""
        return f"{self.api}/{self.provider}:{self.model}@{self.credential}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
