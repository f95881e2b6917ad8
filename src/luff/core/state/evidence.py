"""The signs, within one turn, that the fast model is out of its depth."""

from collections import Counter

from msgspec import Struct, field

from luff.core import events as ev

STEERS = 2
FAILURES = 3
REPEATS = 3


class Evidence(Struct):
    steers: set[str] = field(default_factory=set)
    unassessed: dict[str, str] = field(default_factory=dict)  # the texts of those that no classifier has seen
    harder: dict[str, str] = field(default_factory=dict)  # of those that make the job harder, the reasons
    failing_steps: int = 0  # in a row, with no call that worked
    failures: Counter[int] = field(default_factory=Counter)  # by call
    _counted_step: bool = False
    _stopped_jobs: set[str] = field(default_factory=set)

    def steered(self, id: str, text: str) -> None:
        self.steers.add(id)
        self.unassessed[id] = text

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.StepStarted():
                self._counted_step = False
            case ev.ToolFinished(is_error=False):
                self.failing_steps, self._counted_step = 0, True
            case ev.ToolFinished(denial=None) if event.call not in self._stopped_jobs:  # Both are the user's doing.
                self.failing_steps += not self._counted_step
                self._counted_step = True
                self.failures[hash((event.name, str(event.arguments)))] += 1
            case ev.Routine():
                pass
            case ev.JobStopRequested():
                self._stopped_jobs.add(event.call)
            case ev.SteerAssessed():
                self.unassessed.pop(event.id, None)
                self.harder |= {event.id: event.opinions[-1].reason} if event.harder else {}
            case ev.MessageWithdrawn() | ev.MessageEdited(when="later"):
                self.steers.discard(event.id)
                self.unassessed.pop(event.id, None)
                self.harder.pop(event.id, None)
            case ev.CheckFinished(kind="until", decision="continue"):
                self.failures[0] += 1
            case ev.EffortRaised():  # The model gets a fresh chance, but one more steer is one too many.
                self.steers = set(sorted(self.steers)[: STEERS - 1])
                self.harder, self.failing_steps, self.failures = {}, 0, Counter()

    def verdict(self, repeats: int) -> str | None:
        if self.harder:
            return f"a steer made the job harder: {next(iter(self.harder.values()))}"
        if len(self.steers) >= STEERS:
            return f"the user has corrected this turn {len(self.steers)} times"
        if repeats >= REPEATS:
            return f"the same call gave the same result {repeats} times"
        if self.failing_steps >= FAILURES:
            return f"every call failed in {self.failing_steps} steps in a row"
        if (most := max(self.failures.values(), default=0)) >= FAILURES:
            return f"one call has failed {most} times"
        return None
