"""The hooks, and the goal's command, that are running for an agent."""

from msgspec import Struct, field

from luff.core import events as ev
from luff.core.events import Event


class Checks(Struct):
    running: dict[str, ev.CheckStarted] = field(default_factory=dict)
    stop_hooks_ran: bool = False  # They run once a turn.

    def apply(self, event: Event) -> None:
        match event:
            case ev.StepStarted() | ev.GoalSet():  # Their verdicts would be on work that is about to change.
                self.running.pop("until", None)
                self.running.pop("output", None)
                if self.running.pop("stop", None):
                    self.stop_hooks_ran = False
            case ev.ToolAnswered():
                self.running.pop(event.call, None)
            case ev.Routine():
                pass
            case ev.CheckStarted():
                self.running[event.id] = event
                self.stop_hooks_ran |= event.kind == "stop"
            case ev.CheckFinished():
                del self.running[event.id]
            case ev.TurnStarted():
                self.stop_hooks_ran = False
            case ev.TurnEnded() | ev.AgentEnded():
                self.running = {}
