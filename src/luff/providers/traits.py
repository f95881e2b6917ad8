"""What one model takes and needs, beyond what its wire format says. `catalogue.toml` has the values."""

from typing import Any

from msgspec import Struct, field

from luff.core import effort
from luff.core.effort import Effort

Json = dict[str, Any]


class Traits(Struct, frozen=True, forbid_unknown_fields=True):
    window: int | None = None
    price_rises_at: int | None = None  # A longer prompt costs more for every token.
    output_limit: int | None = None  # It is sent where the server's own default is lower.
    images: bool = True
    optional_fields: Json = field(default_factory=dict)  # of a turn's requests; dropped if the server refuses them
    quick_fields: Json = field(default_factory=dict)  # the same for helper requests, to turn thinking off or down
    efforts: tuple[Effort, ...] = effort.LEVELS
    usual_effort: Effort | None = None  # the provider's default
    changes_effort_in_place: bool = False  # by an item of the history, so that the cache is kept
    cache_seconds: float = 300.0  # for how long after its last use a prompt stays cached
    refreshes_cache: bool = False  # It takes a request that only reads the cache, and generates nothing.
    wants_reasoning: bool = False  # back on every message
    wants_plain_schemas: bool = False
    wants_alternation: bool = False  # Its chat template refuses a user's message that follows no assistant's.

    def effort_for(self, wanted: Effort | None) -> Effort | None:
        return effort.nearest(wanted, self.efforts) if wanted else None

    def cheap_raise(self, present: Effort | None) -> Effort | None:
        """The next level, if there is one and taking it keeps the cache."""
        level = self.effort_for(present) or self.usual_effort
        return effort.above(level, self.efforts) if level and self.changes_effort_in_place else None


def merged(base: Json, *overlays: Json) -> Json:
    """In depth. A null removes a field, and an object of another `type` takes the place of the old one."""
    result = dict(base)
    for name, value in (item for overlay in overlays for item in overlay.items()):
        old = result.get(name)
        if value is None:
            result.pop(name, None)
        elif isinstance(value, dict):
            is_alike = isinstance(old, dict) and old.get("type") in (None, value.get("type", old.get("type")))
            result[name] = merged(old if is_alike and old else {}, value)
        else:
            result[name] = value
    return result
