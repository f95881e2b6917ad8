"""Whether a summary of an agent's history has been asked for, or is being written."""

from msgspec import Struct

from luff.core import events as ev
from luff.core.events import Event


class CompactionState(Struct):
    requested: ev.CompactionRequested | None = None  # until it is complete
    is_summarising: bool = False  # The last request was for a summary.

    def apply(self, event: Event, *, turn_only_compacts: bool) -> None:
        match event:
            case ev.StepStarted():  # If one was asked for, there was nothing to summarise.
                self.requested, self.is_summarising = None, False
            case ev.Routine():
                pass
            case ev.CompactionRequested():
                self.requested = event
            case ev.CompactionStarted():
                self.is_summarising = True
            case ev.TurnEnded() if event.outcome != "completed" or turn_only_compacts:
                self.requested = None
            case ev.ContextRebased() if event.fold:
                was_automatic = event.fold.window is not None
                user_asked_meanwhile = was_automatic and self.requested is not None and self.requested.by_user
                if event.fold.partial or user_asked_meanwhile:
                    self.requested = self.requested or ev.CompactionRequested(by_user=False)
                else:
                    self.requested = None
