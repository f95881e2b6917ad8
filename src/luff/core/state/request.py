"""What stands before the history in an agent's requests, and the request that is open."""

from msgspec import Struct

from luff.core import events as ev
from luff.core.conversation import Context, Usage, estimate_tokens
from luff.core.effort import Effort
from luff.core.events import Event


class RequestState(Struct):
    context: Context | None = None  # the system prompt and the tools
    context_size: int = 0
    basis: str = ""  # a digest of what the context was built from
    rebases: int = 0
    moved_at: int = 0  # the seq at which the session got another workspace
    window: int = 0  # of the model that was last asked
    effort: Effort | None = None  # that it was asked with
    miscount: int = 0  # the provider's own count of the last request and its reply, less our estimate of them
    draft: list[str] | None = None  # the text so far, while a request is open

    def apply(self, event: Event) -> None:
        match event:
            case ev.TextDelta() if self.draft is not None:
                self.draft.append(event.text)
            case ev.StepStarted():
                if event.window != self.window:
                    self.miscount = 0
                self.window, self.effort, self.draft = event.window, event.effort, []
            case ev.ReplyFinished() | ev.ReplyDiscarded() | ev.ModelFailed():
                self.draft = None
            case ev.Routine():
                pass
            case ev.ContextSet():
                self.context, self.context_size = event.context, len(str(event.context))
                self.basis, self.rebases = event.basis, self.rebases + 1
                if isinstance(event, ev.ContextRebased) and event.fold:
                    self.miscount = 0
            case ev.SessionForked(moved=True) | ev.WorktreeEntered() | ev.WorktreeLeft():
                self.basis, self.moved_at = "", event.seq
            case ev.CompactionStarted():
                self.window = event.window

    def calibrate(self, usage: Usage, history_size: int) -> None:
        if not usage.estimated:
            estimate = estimate_tokens(self.context_size + history_size)
            self.miscount = max(usage.input_tokens + usage.output_tokens - estimate, 0)
