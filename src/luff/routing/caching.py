"""What a provider's prompt cache means for the bill: when to keep it alive, and when a cheaper model is not cheaper."""

from collections.abc import Iterator

from msgspec import Struct

from luff.core.conversation import Usage
from luff.core.state.cache import CachedPrompt, CacheState

MARGIN_SECONDS = 20  # A refresh is sent this long before the cache would expire.
SMALLEST_TOKENS = 4000  # A shorter prompt costs next to nothing to write again.

# The turn that is expected of a new session. As a session goes on, its own turns count for more than this one.
USUAL_STEPS = 8
USUAL_OUTPUT_TOKENS = 300  # of a step
USUAL_GROWTH_TOKENS = 1000  # of the prompt, with each step
CHANCE_OF_RETURN = 0.25  # that the strong model is next needed when only the switch has lost it its cache


def refresh_time(prompt: CachedPrompt | None, lifetime: float, most: int) -> float | None:
    """When to refresh it, unless a real request comes first. `most` is the limit for one wait."""
    if prompt is None or prompt.refreshes >= most or prompt.tokens < SMALLEST_TOKENS:
        return None
    return prompt.used + lifetime - MARGIN_SECONDS


class Forecast(Struct, frozen=True):
    """The requests that a turn is expected to take, for whoever knows their prices."""

    on_strong: list[Usage]
    on_fast: list[Usage]
    # When the strong model next takes over, its own cache is gone, and it writes what it would otherwise have read.
    rewrite: Usage
    reread: Usage


def forecast(cache: CacheState, tokens: int, cached_on_strong: int, cached_on_fast: int) -> Forecast:
    """`tokens` is the size of the turn's first prompt."""
    steps = max(round((cache.steps + USUAL_STEPS) / (cache.turns + 1)), 1)
    output = (cache.output_tokens + USUAL_OUTPUT_TOKENS * USUAL_STEPS) // (cache.steps + USUAL_STEPS)

    def requests(cached: int) -> Iterator[Usage]:
        for step in range(steps):
            size = tokens + step * USUAL_GROWTH_TOKENS
            yield with_cache(size, output, cached)
            cached = size

    written_again = round((tokens + steps * USUAL_GROWTH_TOKENS) * CHANCE_OF_RETURN)
    return Forecast(
        on_strong=list(requests(min(cached_on_strong, tokens))),
        on_fast=list(requests(min(cached_on_fast, tokens))),
        rewrite=with_cache(written_again, 0, cached=0),
        reread=with_cache(written_again, 0, cached=written_again),
    )


def with_cache(input_tokens: int, output_tokens: int, cached: int) -> Usage:
    """A prompt that has shrunk was summarised, so nothing of it is cached."""
    read = cached if cached <= input_tokens else 0
    return Usage(input_tokens, output_tokens, read, input_tokens - read)
