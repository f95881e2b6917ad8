"""What an agent can do next. `turns.next_move` decides on one of these, and `runtime/loop.py` carries it out."""

import math
from typing import TypeAlias

from msgspec import Struct

from luff.core.conversation import Call
from luff.core.events import Event, Outcome
from luff.core.features.compaction import Compact


class Record(Struct, frozen=True):
    """Append these. Calls that they start are then run."""

    events: list[Event]


class Request(Struct, frozen=True):
    """Append these, then ask the model."""

    events: list[Event]


class Wait(Struct, frozen=True):
    """Nothing can be done until the journal grows, a call ends, or this time comes."""

    until: float = math.inf


class Stop(Struct, frozen=True):
    """Interrupt what belongs to the turn, and end it early."""

    outcome: Outcome
    reason: str
    error: str | None = None


class Choose(Struct, frozen=True):
    """The turn has no model yet, or its model has failed or is too weak. `routing` decides what follows."""


class Rest(Struct, frozen=True):
    """There is no turn, and none to open; or the subagent has ended."""


class Assess(Struct, frozen=True):
    """Find out whether these may run, which can mean reading files. Then decide again, with the verdicts."""

    calls: list[Call]


Move: TypeAlias = Record | Request | Compact | Wait | Stop | Choose | Rest

CANCELLED = Stop("cancelled", "cancelled")
CRASHED = Stop("failed", "crashed", "The process that was running this turn stopped.")
