"""From a model's name to its target: the built-in providers, extended by settings."""

import fnmatch
import functools
import urllib.parse
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec
import rtoml
from msgspec import Struct, field
from msgspec.structs import replace

from luff.core.conversation import storable
from luff.errors import ModelUnavailableError, UsageError
from luff.providers import headers
from luff.providers.clouds import places
from luff.providers.target import DEFAULT_WINDOW, IDLE_SECONDS, KEY_SECONDS, OLLAMA_PORT, PAID, Cloud, Target
from luff.providers.traits import Traits
from luff.settings.schema import VARIABLE, ModelFacts, ProviderSettings, suggest

Tier = Literal["strong", "fast", "lite"]

# For each wire format, the provider whose own it is, and how that one's models are named.
_MAKERS = {
    "anthropic": ("anthropic", "claude-"),
    "gemini": ("gemini", "gemini-"),
    "openai-responses": ("openai", "gpt-"),
}


class _BuiltIn(Struct, frozen=True, forbid_unknown_fields=True):
    api: str = ""
    base_url: str = ""
    keys: tuple[str, ...] = ()
    tokens: tuple[str, ...] = ()
    cloud: Cloud | None = None
    sign_in_secrets: tuple[str, ...] = ()
    key_hint: str | None = None
    url_variables: tuple[str, ...] = ()
    needs_key: bool = True
    billing: str | None = None
    prices: str | None = None
    cache_key: bool = False
    tiers: dict[Tier, tuple[str, ...]] = field(default_factory=dict)
    models: dict[str, dict[str, Any]] = field(default_factory=dict)

    def traits(self, model: str) -> dict[str, Any]:
        matches = (traits for pattern, traits in self.models.items() if fnmatch.fnmatchcase(model.lower(), pattern))
        return {name: value for traits in matches for name, value in traits.items()}


class _Access(Struct, frozen=True):
    """How a request says who is asking. If none of these is set, it does not, or the user's headers do."""

    source: str
    key: str | None = None
    command: str | None = None
    signs_in: bool = False


class _File(Struct, frozen=True, forbid_unknown_fields=True):
    anywhere: _BuiltIn
    providers: dict[str, _BuiltIn]


def is_local(name: str) -> bool:
    return name == "local" or name.startswith("local:") or (name.endswith(".gguf") and ":" not in name[2:])


@functools.cache
def _file() -> _File:
    return msgspec.convert(rtoml.load(Path(__file__).with_suffix(".toml")), _File)


class Catalogue:
    def __init__(self, declared: Mapping[str, ProviderSettings], environ: Mapping[str, str]) -> None:
        self._built_in, self._declared, self._environ = _file().providers, declared, environ
        self._sign_in_secrets: set[str] = set()  # of the clouds that are in use

    def first_with_key(self) -> str | None:
        return next((name.partition(":")[0] for name in self.offers()), None)

    def tier(self, provider: str, tier: Tier) -> list[str]:
        """The provider's models of that tier, the best first."""
        return [f"{provider}:{model}" for model in self._built_in.get(provider, _BuiltIn()).tiers.get(tier, ())]

    def offers(self) -> list[str]:
        """The strong model of each built-in provider that has a key of its own."""
        by_source: dict[str, str] = {}
        for provider in self._built_in:
            key, source = self._key(provider)
            if self._declared.get(provider, ProviderSettings()).api_key_command:
                key = source = f"providers.{provider}.apiKeyCommand"
            for name in self.tier(provider, "strong")[:1] if key else ():
                by_source.setdefault(source, name)
        return list(by_source.values())

    def declared_offers(self) -> list[str]:
        """The first model listed for each provider that the user has declared."""
        own = {name: each for name, each in self._declared.items() if name not in self._built_in and each.models}
        return [f"{provider}:{next(iter(each.models))}" for provider, each in own.items()]

    def known_models(self) -> list[str]:
        """The tiers of each built-in provider that has a key, and the models that the user has listed."""
        keyed = [name.partition(":")[0] for name in self.offers()]
        tiers = [name for provider in keyed for tier in get_args(Tier) for name in self.tier(provider, tier)]
        return tiers + [f"{provider}:{model}" for provider, each in self._declared.items() for model in each.models]

    def key_variables(self) -> dict[str, str]:
        """Of each built-in provider that needs a key."""
        return {name: each.keys[0] for name, each in self._built_in.items() if each.needs_key}

    def check(self, name: str) -> None:
        """Raises `UsageError` if the name can never work."""
        if not is_local(name):
            self._split(name)

    def paid_name(self, name: str) -> str | None:
        """What the model is called on its provider's paid credential, if there is one."""
        return name + PAID if self._key(name.partition(":")[0], paid=True)[0] and not name.endswith(PAID) else None

    def secret_variables(self) -> set[str]:
        """The environment variables that hold a provider's key or headers, or may hold a proxy's password.

        A cloud's general credentials count only once Luff signs in with them. Until then they are the user's tools'.
        """
        values = (value for each in self._declared.values() for value in (each.api_key, each.paid_api_key, each.proxy))
        declared = {match[1] for value in values if (match := VARIABLE.fullmatch(value or ""))}
        written = (value for each in self._declared.values() for value in each.headers.values())
        in_headers = {headers.ANTHROPIC_VARIABLE, *(name for value in written for name in VARIABLE.findall(value))}
        keys = {name for each in self._built_in.values() for name in each.keys}
        return keys | declared | in_headers | self._sign_in_secrets

    def target(self, name: str) -> Target:
        provider, model = self._split(name.removesuffix(PAID))
        built_in = self._built_in.get(provider) or _BuiltIn(needs_key=False)
        declared = self._declared.get(provider) or ProviderSettings()
        place = self._place(provider, model, built_in, declared)
        api, base_url = place.api, place.base_url
        own_headers = headers.from_settings(declared.headers, f"providers.{provider}.headers", self._environ)
        if api == "anthropic" and (provider == "anthropic" or built_in.cloud):
            own_headers = headers.from_anthropic_variable(self._environ) | own_headers
        has_own_key = any(header in own_headers for header in headers.KEY_HEADERS)
        access = self._access(name, built_in, declared, base_url, has_own_key=has_own_key)
        facts = declared.models.get(model) or ModelFacts()
        traits = self._traits(built_in, api, places.makers_name(model) if built_in.cloud else model, facts)
        hint = f"; {built_in.key_hint}" if built_in.key_hint and not access.command else ""
        return Target(
            provider,
            model,
            api,
            base_url,
            access.key,
            key_source=access.source + hint,
            paid=name.endswith(PAID),
            proxy=declared.proxy and self._lookup(declared.proxy, "", ())[0],
            window=facts.context_window or traits.window or DEFAULT_WINDOW,
            idle_timeout=declared.idle_timeout or IDLE_SECONDS,
            cache_key=built_in.cache_key and api != "anthropic",
            traits=traits,
            request=facts.extra_body,
            price=facts.price or built_in.prices,
            billing=declared.billing_url or built_in.billing,
            headers=own_headers,
            key_headers=_key_headers(built_in, api, access),
            key_command=access.command,
            key_seconds=declared.api_key_seconds or KEY_SECONDS,
            cloud=built_in.cloud,
            region=place.region,
            signs_in=access.signs_in,
            guesses_window=not (facts.context_window or traits.window),
            seems_ollama=provider == "ollama" or urllib.parse.urlsplit(base_url).port == OLLAMA_PORT,
        )

    def _place(self, provider: str, model: str, built_in: _BuiltIn, declared: ProviderSettings) -> places.Place:
        if built_in.cloud:
            is_given = declared.base_url or self._lookup(None, "", built_in.url_variables)[0]
            url = self._base_url(provider, built_in, declared) if is_given else None
            return places.place_of(built_in.cloud, model, url, declared, self._environ)
        if not (api := declared.api or built_in.api):
            raise UsageError(f'providers.{provider} in your settings needs an "api", such as "openai-chat".')
        return places.Place(api, self._base_url(provider, built_in, declared))

    def _access(
        self, name: str, built_in: _BuiltIn, declared: ProviderSettings, base_url: str, *, has_own_key: bool
    ) -> _Access:
        """A command comes before a key in the environment, and that before a cloud's own way of signing in."""
        provider, paid = name.partition(":")[0], name.endswith(PAID)
        if declared.api_key_command and declared.api_key:
            raise UsageError(f"providers.{provider} has both apiKey and apiKeyCommand. Keep one.")
        if declared.api_key_command and not paid:
            return _Access(f"providers.{provider}.apiKeyCommand", command=declared.api_key_command)
        key, source = self._key(provider, paid=paid)
        if key and not (key.isascii() and key.isprintable()):
            raise UsageError(f"{source} holds characters that no key has. Copy the key again.")
        if key:
            return _Access(source, key)
        is_needed = built_in.needs_key and base_url == built_in.base_url and not has_own_key
        if paid or declared.api_key or is_needed:
            raise ModelUnavailableError(f"{name} needs a key. Set {source}.")
        if has_own_key:
            return _Access(f"providers.{provider}.headers")
        if not built_in.cloud:
            return _Access(source)
        if not places.has_library(built_in.cloud):
            from luff.extras import how_to_add

            source = built_in.keys[-1] if built_in.keys else f"providers.{provider}.apiKeyCommand"
            raise ModelUnavailableError(
                f"{name} needs {source}, or the extra `{provider}` to sign in. Add it with: {how_to_add(provider)}"
            )
        self._sign_in_secrets.update(built_in.sign_in_secrets)
        return _Access("that the account you are signed in with may use this model", signs_in=True)

    def _traits(self, built_in: _BuiltIn, api: str, model: str, facts: ModelFacts) -> Traits:
        """A gateway that serves Claude, Gemini or GPT under its own name and in its own format is taken at its word."""
        maker, prefix = _MAKERS.get(api, ("", ""))
        if not built_in.api and maker and model.startswith(prefix):
            built_in = self._built_in[maker]
        traits = msgspec.convert(_file().anywhere.traits(model) | built_in.traits(model), Traits)
        if built_in.api and api != built_in.api:  # Its fields would mean nothing in this format.
            traits = Traits(
                window=traits.window, price_rises_at=traits.price_rises_at, images=traits.images, efforts=traits.efforts
            )
        if facts.context_window:
            traits = replace(traits, price_rises_at=None)
        own = {"images": facts.images, "output_limit": facts.max_output_tokens}
        return replace(traits, **{name: value for name, value in own.items() if value is not None})

    def _split(self, name: str) -> tuple[str, str]:
        provider, _, model = name.partition(":")
        known = list(dict.fromkeys([*self._built_in, *self._declared, "local"]))
        if provider not in known:
            raise UsageError(
                f"Model {name!r}: there is no provider {provider!r}. A model is written provider:name. "
                f"{suggest(provider, known)}"
            )
        if not model.strip():
            raise UsageError(f"Model {name!r} names only a provider. Write {provider}:MODEL.")
        if storable(model) != model or not model.isprintable():
            raise UsageError(f"Model {name!r} holds characters that no model's name has.")
        return provider, model

    def _base_url(self, provider: str, built_in: _BuiltIn, declared: ProviderSettings) -> str:
        setting = f"providers.{provider}.baseUrl"
        url, source = self._lookup(declared.base_url, setting, built_in.url_variables)
        url = url or ("" if declared.base_url else built_in.base_url)
        try:
            url = _ollama_url(url) if source == "OLLAMA_HOST" else url
            parts = urllib.parse.urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise UsageError(f"{source} must be an http:// or https:// address, such as http://127.0.0.1:8000/v1.")
        return url

    def _key(self, provider: str, *, paid: bool = False) -> tuple[str | None, str]:
        declared = self._declared.get(provider) or ProviderSettings()
        if paid:
            return self._lookup(declared.paid_api_key, f"providers.{provider}.paidApiKey", ())
        variables = self._built_in.get(provider, _BuiltIn()).keys
        return self._lookup(declared.api_key, f"providers.{provider}.apiKey", variables)

    def _lookup(self, value: str | None, setting: str, variables: tuple[str, ...]) -> tuple[str | None, str]:
        """A setting, which may be "$NAME", or else the first of some variables; and the name of whichever it is."""
        if value and (reference := VARIABLE.fullmatch(value)):
            variables = (reference[1],)
        elif value:
            return value.strip(), setting
        found = ((self._environ.get(name, "").strip(), name) for name in variables)
        return next((pair for pair in found if pair[0]), (None, variables[0] if variables else setting))


def _key_headers(built_in: _BuiltIn, api: str, access: _Access) -> tuple[str, ...]:
    """Nothing, if the key goes where its wire format puts one."""
    is_token = access.source in built_in.tokens
    if built_in.cloud == "azure" and access.key and not is_token:
        return ("x-api-key", "api-key") if api == "anthropic" else ("api-key",)
    if built_in.cloud or is_token:
        return ("authorization",)
    # What a command prints may be a key or a token, and gateways differ in where they look.
    return ("authorization", "x-api-key") if access.command and api == "anthropic" else ()


def _ollama_url(host: str) -> str:
    """OLLAMA_HOST is also what the server listens on, so it may be as little as `0.0.0.0` or `:11434`."""
    if "://" in host:
        return host.rstrip("/").removesuffix("/v1") + "/v1"
    parts = urllib.parse.urlsplit(f"//{host}")
    name = "127.0.0.1" if parts.hostname in (None, "0.0.0.0", "::") else parts.hostname
    return f"http://{f'[{name}]' if ':' in str(name) else name}:{parts.port or OLLAMA_PORT}/v1"
