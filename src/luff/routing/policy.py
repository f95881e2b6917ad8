"""From settings and a model's name to chains."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from msgspec.structs import replace

from luff.core.chain import TRANSIENT, Chain, FailureKind, Link, Transition
from luff.errors import UsageError
from luff.providers.catalogue import Catalogue
from luff.settings.schema import ChainEntry, PolicyKey, Routing, Settings

T = TypeVar("T")

ATTEMPTS = 3
LAST_RESORT_ATTEMPTS = 10

_GROUPS: dict[PolicyKey, tuple[FailureKind, ...]] = {"transient": TRANSIENT, "terminal": ("quota", "capacity")}


def default_choice(settings: Settings, environ: Mapping[str, str]) -> str:
    gemini = environ.get("GEMINI_MODEL", "").strip()
    gemini = gemini if gemini in ("", "auto") else f"gemini:{gemini.removeprefix('gemini:')}"
    return environ.get("LUFF_MODEL", "").strip() or gemini or settings.model.name


def chain_for(name: str, routing: Routing, catalogue: Catalogue) -> Chain:
    """`name` is "auto", one model, or several with commas between."""
    if name.strip() != "auto":
        names = [each.strip() for each in name.split(",")]
        if "" in names or "auto" in names:
            raise UsageError(f"{name!r} is not a chain. Write it as provider:name,provider:name.")
        return Chain(_links(names, "the chain"), written=len(names) > 1)
    strong, fast = tiers(routing, catalogue)
    _links(strong, "routing.strong", open_ended=True)
    links = _links([*strong, *fast], "routing", len(strong) if fast else 0)
    tiered = tuple(replace(link, fast=link.model not in map(_name, strong)) for link in links)
    return Chain(tiered, auto=True, written=bool(routing.strong or routing.fast))


def tiers(routing: Routing, catalogue: Catalogue) -> tuple[list[str | ChainEntry], list[str | ChainEntry]]:
    """A tier that is left out gets its default, from the provider of the other: never from one that was not named."""
    written = routing.strong or routing.fast
    provider = _name(written[0]).partition(":")[0] if written else catalogue.first_with_key()
    if provider is None:
        return ["local"], []
    strong = catalogue.tier(provider, "strong") if routing.strong is None else routing.strong
    fast = catalogue.tier(provider, "fast") if routing.fast is None else routing.fast
    if not (strong or fast):
        raise UsageError("routing.strong and routing.fast are both empty, so `auto` has no model to choose.")
    return list(strong), list(fast)


def utility_models(settings: Settings, catalogue: Catalogue, in_use: str) -> list[str]:
    """The models for helper requests, beside a session that is using the model `in_use`."""
    if (written := settings.routing.utility) is not None:
        return [link.model for link in _links(written, "routing.utility")]
    provider = in_use.partition(":")[0]
    return list(dict.fromkeys(name for tier in ("lite", "fast", "strong") for name in catalogue.tier(provider, tier)))


def _links(
    entries: Sequence[str | ChainEntry], place: str, final_tier: int = 0, *, open_ended: bool = False
) -> tuple[Link, ...]:
    """Of two tiers joined into one chain, it is the last resort of the second, from `final_tier` on, that counts."""
    full = [ChainEntry(entry) if isinstance(entry, str) else entry for entry in entries]
    flagged = [entry.model for entry in full[final_tier:] if entry.is_last_resort]
    if not flagged and entries and isinstance(entries[-1], str):
        flagged = [entries[-1]]
    flagged = flagged or [entry.model for entry in full if entry.is_last_resort]
    if len(flagged) > 1 or (entries and not flagged and not open_ended):
        raise UsageError(f'{place}: exactly one entry must have "isLastResort": true, and {len(flagged)} do.')
    links: dict[str, Link] = {}
    for entry in full:
        last = entry.model in flagged
        attempts = entry.max_attempts or (LAST_RESORT_ATTEMPTS if last else ATTEMPTS)
        transitions: dict[PolicyKey, Transition] = {
            key: "terminal" if to == "terminal" else "sticky_retry" for key, to in entry.state_transitions.items()
        }
        link = Link(entry.model, attempts, last, _by_kind(entry.actions), _by_kind(transitions), effort=entry.effort)
        links.setdefault(entry.model, link)
    return tuple(links.values())


def _by_kind(choices: Mapping[PolicyKey, T]) -> dict[FailureKind, T]:
    """A kind that is named itself wins over its group."""
    grouped = {kind: choice for key, choice in choices.items() for kind in _GROUPS.get(key, ())}
    return grouped | {key: choice for key, choice in choices.items() if key != "transient" and key != "terminal"}


def _name(entry: str | ChainEntry) -> str:
    return entry if isinstance(entry, str) else entry.model
