"""The user's standing orders: pins, which the model is asked to keep, and forbids, which Luff enforces."""

from msgspec import Struct, field

from luff.core import events as ev
from luff.core.state.messages import Message


class StandingOrders(Struct):
    pins: dict[str, str] = field(default_factory=dict)  # by id, as are the forbids
    forbids: dict[str, str] = field(default_factory=dict)
    last_forbidden: int = 0  # the seq of the latest forbid
    lifted: set[str] = field(default_factory=set)  # A pin can be lifted while it is on its way to one of the agents.

    def copy(self) -> "StandingOrders":
        return StandingOrders(dict(self.pins), dict(self.forbids), self.last_forbidden, set(self.lifted))

    def note_delivery(self, message: Message) -> None:
        if message.pin and message.id not in self.lifted:
            self.pins[message.id] = message.text

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.Forbidden():
                self.forbids[event.id], self.last_forbidden = event.rule, event.seq
            case ev.Lifted():
                self.lifted.add(event.id)
                self.pins.pop(event.id, None)
                self.forbids.pop(event.id, None)
