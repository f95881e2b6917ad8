"""A session's goal, and how the current turn is getting on with it."""

from msgspec import Struct

from luff.core import events as ev
from luff.core import goals
from luff.core.events import Event


class GoalState(Struct):
    current: ev.Goal | None = None
    has_tool: bool = False  # The agent can report on goals, from its first one on.
    idle_rounds: int = 0  # how often the goal has kept the turn going since the last call
    blocked: str = ""  # why the turn cannot reach it

    def apply(self, event: Event) -> None:
        self.current = goals.advance(self.current, event)
        match event:
            case ev.ToolAnswered():
                self.idle_rounds = 0
            case ev.Routine():
                pass
            case ev.MessageAccepted(goal=ev.Goal(text=text)) if text:
                self.has_tool = True
            case ev.CheckFinished(kind="until", decision="deny"):
                self.blocked = event.reason
            case ev.GoalReported(status="blocked"):
                self.blocked = event.text
            case ev.MessageDelivered(origin="goal"):
                self.idle_rounds += 1
            case ev.MessageDelivered(origin="user") | ev.TurnStarted():
                self.idle_rounds, self.blocked = 0, ""
