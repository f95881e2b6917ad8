"""What a server's refusal teaches of its model, so that the same request can be sent again in a form that it takes."""

import re

from msgspec.structs import replace

from luff.providers.base import ModelFailure
from luff.providers.traits import Json, Traits

SHORTEST_USEFUL_REPLY = 1000  # tokens

_ABOUT_ORDER = (
    r"roles? must alternate|alternate (between )?(the )?(user|roles)|unexpected role|expected last role"
    r"|(successive|consecutive) (user|messages)|(user|tool).{1,30}(after|follow).{1,30}(user|tool)"
)
_ABOUT_CHANGES_OF_EFFORT = r"configuration_update|mid.conversation|per.message|messages\W+\d+\W+(output_config|role)"
_ABOUT_THE_LIMIT = r"max_(output_)?tokens"
# Errors speak of what is inside these fields.
_CALLED = {"generationConfig": "thinking", "output_config": "(output_config|effort)"}


def learned(traits: Traits, failure: ModelFailure, *, is_quick: bool) -> Traits:
    """The same traits, if the failure teaches nothing. An effort that the user asked for is never dropped."""
    reason = failure.reason
    if failure.kind not in ("bad_request", "unknown") or failure.refused not in (None, "retry"):
        return traits
    if not traits.wants_alternation and re.search(_ABOUT_ORDER, reason, re.IGNORECASE):
        return replace(traits, wants_alternation=True)
    if failure.kind == "unknown":  # llama.cpp gives a template's complaint the status 500.
        return traits
    if traits.changes_effort_in_place and re.search(_ABOUT_CHANGES_OF_EFFORT, reason, re.IGNORECASE):
        return replace(traits, changes_effort_in_place=False)
    if traits.output_limit and re.search(_ABOUT_THE_LIMIT, reason):
        return replace(traits, output_limit=None)
    if is_quick:
        return replace(traits, quick_fields=_unnamed(traits.quick_fields, reason))
    return replace(traits, optional_fields=_unnamed(traits.optional_fields, reason))


def affordable(failure: ModelFailure) -> int | None:
    """OpenRouter wants credit for the longest reply that a request allows, and says how long a one is covered.

    That holds for one request only, since the credit falls with each and may be topped up.
    """
    found = re.search(r"can only afford (\d[\d,]{0,11})", failure.reason) if failure.kind == "quota" else None
    tokens = int(found[1].replace(",", "")) if found else 0
    return tokens if tokens >= SHORTEST_USEFUL_REPLY else None


def _unnamed(fields: Json, reason: str) -> Json:
    return {
        name: value
        for name, value in fields.items()
        if not re.search(rf"\b{_CALLED.get(name, name)}", reason, re.IGNORECASE)
    }
