"""Where and how one model is reached."""

import hashlib
import ipaddress
import urllib.parse
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct, field

from luff.providers.traits import Traits
from luff.settings.schema import Price

DEFAULT_WINDOW = 128_000
IDLE_SECONDS = 300.0
KEY_SECONDS = 300.0
OLLAMA_PORT = 11434
PAID = " (paid)"

Cloud = Literal["azure", "bedrock", "vertex"]


class Target(Struct, frozen=True, dict=True):
    """One model at one provider, with one credential."""

    provider: str
    model: str
    api: str
    base_url: str
    key: str | None = None
    key_source: str = ""  # where the user sets the key
    paid: bool = False  # The key is the provider's `paidApiKey`.
    proxy: str | None = None
    window: int = DEFAULT_WINDOW
    idle_timeout: float = IDLE_SECONDS
    cache_key: bool = False
    traits: Traits = field(default_factory=Traits)
    request: dict[str, Any] = field(default_factory=dict)  # further fields of every request, which have the last word
    price: Price | str | None = None  # the user's own, or the provider's id in genai-prices
    billing: str | None = None
    streams: bool = True  # Otherwise a Gemini reply is asked for whole.
    headers: dict[str, str] = field(default_factory=dict)  # the user's own, with lower-case names
    key_headers: tuple[str, ...] = ()  # where the key goes, if not where the wire format puts it
    key_command: str | None = None
    key_seconds: float = KEY_SECONDS  # for how long the command's key is used
    cloud: Cloud | None = None
    region: str | None = None
    signs_in: bool = False  # with the cloud's own library
    guesses_window: bool = False  # Neither the settings nor the catalogue have it.
    seems_ollama: bool = False

    def __repr__(self) -> str:
        """Without the fields, since the key, the addresses, the headers and the command may each hold a secret."""
        return f"<Target {self.name}>"

    @property
    def name(self) -> str:
        return f"{self.provider}:{self.model}{PAID if self.paid else ''}"

    @property
    def working_window(self) -> int:
        """What a history is kept within, so that it is summarised before its price rises."""
        return min(self.window, self.traits.price_rises_at or self.window)

    @property
    def renews_key(self) -> bool:
        return bool(self.key_command) or self.signs_in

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
        """What health is kept under. A key that is renewed stays the same credential."""
        return _digest((self.key or self.key_command or "") + "".join(self.headers.values()))

    @cached_property
    def origin(self) -> str:
        """Whose signatures and encrypted reasoning this target can read. Headers may change from run to run."""
        return f"{self.api}/{self.provider}:{self.model}@{_digest(self.key or self.key_command or '')}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
