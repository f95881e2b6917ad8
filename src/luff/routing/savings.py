"""What a session's requests would have used on the strong model alone, with one cache that no switch had broken."""

from msgspec.structs import replace

from luff.core import events as ev
from luff.core.conversation import Usage
from luff.core.state.cache import CachedPrompt
from luff.routing.caching import with_cache


class StrongAlone:
    """Give it each event of one session, in order."""

    def __init__(self) -> None:
        self._last: dict[str | None, tuple[str, CachedPrompt]] = {}  # of each agent: the model, and the prompt
        self._began: dict[str | None, float] = {}
        self._is_cached = False  # Some provider has shown that it caches.

    def usage_of(self, event: ev.Event, lifetime: float) -> Usage | None:
        """None if the event is no request of a turn. `lifetime` is that of the strong model's cache."""
        match event:
            case ev.StepStarted():
                self._began[event.agent] = event.time
            case ev.ContextSet():
                self._last.pop(event.agent, None)
            case ev.ReplyFinished():
                return self._request(event, self._began.get(event.agent, event.time), lifetime)
            case ev.CacheRefreshed():
                return self._request(event, event.time, lifetime)
        return None

    def _request(self, event: ev.ReplyFinished | ev.CacheRefreshed, began: float, lifetime: float) -> Usage:
        """Unless the model had just changed, the provider's own counts say how a cache did."""
        usage, last = event.usage, self._last.get(event.agent)
        self._is_cached |= bool(usage.cache_read_tokens or usage.cache_write_tokens)
        self._last[event.agent] = event.model, CachedPrompt(usage.input_tokens, began)
        if last is None or last[0] == event.model or not self._is_cached:
            return replace(usage, cost=None)
        return with_cache(usage.input_tokens, usage.output_tokens, last[1].tokens_at(began, lifetime))
