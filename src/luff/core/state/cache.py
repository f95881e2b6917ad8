"""What the providers have cached of an agent's history, as far as its journal shows."""

from msgspec import Struct, field
from msgspec.structs import replace

from luff.core import events as ev


class CachedPrompt(Struct, frozen=True):
    tokens: int
    used: float  # when the last request that read or wrote it began, which is when its lifetime starts again
    refreshes: int = 0  # since the last real request

    def tokens_at(self, now: float, lifetime: float) -> int:
        return self.tokens if now < self.used + lifetime else 0


class CacheState(Struct):
    prompts: dict[str, CachedPrompt] = field(default_factory=dict)  # by model
    # For a guess at the size of the next turn.
    turns: int = 0
    steps: int = 0
    output_tokens: int = 0
    _began: float = 0.0

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.StepStarted():
                self._began = event.time
            case ev.ReplyFinished(usage=usage):
                self.steps, self.output_tokens = self.steps + 1, self.output_tokens + usage.output_tokens
                if usage.cache_read_tokens or usage.cache_write_tokens or event.model in self.prompts:
                    self.prompts[event.model] = CachedPrompt(usage.input_tokens, self._began)
            case ev.Routine():
                pass
            case ev.CacheRefreshed() if prompt := self.prompts.get(event.model):
                self.prompts[event.model] = replace(prompt, used=event.time, refreshes=prompt.refreshes + 1)
            case ev.ContextSet():
                self.prompts.clear()
            case ev.TurnEnded():
                self.turns += 1
