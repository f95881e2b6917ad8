"""What the decisions know besides the journal. It is all plain data, so deciding does no I/O."""

import hashlib
from collections.abc import Mapping, Sequence

from msgspec import Struct, field

from luff.core.events import Budget
from luff.core.phrases import Phrases
from luff.core.state.agent import AgentState
from luff.core.verdicts import Verdict


class Limits(Struct, frozen=True):
    """What one turn may use, with its subagents."""

    steps: int = 500
    time: float | None = None  # in seconds
    tokens: int | None = None
    cost: float | None = None  # in US dollars

    def within(self, other: "Budget | Limits") -> "Limits":
        return Limits(
            steps=min(self.steps, other.steps or self.steps),
            time=min(filter(None, [self.time, other.time]), default=None),
            tokens=min(filter(None, [self.tokens, other.tokens]), default=None),
            cost=min(filter(None, [self.cost, other.cost]), default=None),
        )


class Hooks(Struct, frozen=True):
    """Which of the user's hooks there are."""

    before_tools: frozenset[str] = frozenset()  # the tools that have one
    on_message: bool = False
    at_stop: bool = False


class Ids(Struct, frozen=True):
    """The ids of new turns, questions and reports. Each is derived from a random seed and from what it is for."""

    seed: str
    turns_are_secret: bool = False  # A published agent's callers prove their right to a turn by knowing its id.

    def of(self, *purpose: object) -> str:
        return self._derived(purpose, size=6)

    def of_turn(self, after: int) -> str:
        return self._derived(("turn", after), size=16 if self.turns_are_secret else 6)

    def _derived(self, purpose: object, size: int) -> str:
        return hashlib.blake2b(ascii(purpose).encode(), key=self.seed.encode(), digest_size=size).hexdigest()


class TurnPolicy(Struct, frozen=True, kw_only=True):
    """What holds for an agent until its model, tools or settings change."""

    phrases: Phrases
    ids: Ids
    window: int  # of the model, in tokens
    patience: float  # how many seconds a steer waits for a running call
    limits: Limits = Limits()
    hooks: Hooks = Hooks()
    acknowledges: bool = False
    is_attended: bool = True  # There is somebody to put a question to.
    long_message_path: str = "message-"  # how the path begins of a file that keeps a message too long to be shown
    excerpt_bytes: int = 50_000  # the most that is shown of such a message
    leaves_when_done: bool = False  # The runner ends with the work, and the background jobs end with it.
    cache_refreshes: int = 0  # the most in one wait
    keeps_jobs: bool = False  # Not so the commands that the model has put in the background.

    def can_ask(self, agent: AgentState) -> bool:
        return self.is_attended and not agent.progress.terms.unattended


class Attendance(Struct, frozen=True):
    """When the runner was there. A limit on time counts no other."""

    since: float
    stops: Sequence[tuple[float, float]] = ()  # the start and the length of each time that it stood still

    def time_after(self, start: float, seconds: float) -> float:
        """When it will have worked that long on something that began at `start`."""
        start = max(start, self.since)
        stood_still = (max(began + length - max(began, start), 0) for began, length in self.stops)
        return start + seconds + sum(stood_still)


class Moment(Struct, frozen=True):
    """What is true just now, and holds for one decision only."""

    now: float
    attendance: Attendance
    verdicts: Mapping[str, Verdict] = field(default_factory=dict)  # on the calls that the move `Assess` has named
    outputs: Mapping[str, str] = field(default_factory=dict)  # the end of what each suspended command has printed
