"""The schema that the answer to the current task must fit. It outlasts a turn that does not complete."""

from typing import Any

from msgspec import Struct

from luff.core import events as ev
from luff.core.state.messages import Message


class ExpectedOutput(Struct):
    schema: dict[str, Any] | None = None
    is_met: bool = False  # by the last reply
    faults: tuple[str, ...] = ()  # of the answers since the user last wrote

    def note_delivery(self, message: Message, *, is_prompt: bool) -> None:
        """A steer leaves the schema as it is. A new prompt brings its own, or none."""
        if message.is_the_users:
            own = message.terms.output_schema if message.terms else None
            self.schema, self.faults = own if own is not None or is_prompt else self.schema, ()

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.CheckFinished(kind="output"):
                self.is_met = event.decision == "allow"
                self.faults += () if self.is_met else (event.reason,)
            case ev.StepStarted():
                self.is_met = False
            case ev.TurnEnded():
                self.schema = None if event.outcome == "completed" and self.is_met else self.schema
                self.is_met, self.faults = False, ()
