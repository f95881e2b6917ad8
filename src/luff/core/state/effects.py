"""What has come of each steer of this turn, going by what the model did and not by what it said."""

from msgspec import Struct, field

from luff.core import events as ev
from luff.core.conversation import Call
from luff.core.plan import Change
from luff.core.state.calls import Calls
from luff.core.state.messages import Message


class SteerRecord(Struct, kw_only=True):
    message: Message
    held: dict[str, bool]  # the calls that it held, and whether each has run since
    jobs: set[str]  # those that were running when it was delivered
    stopped: list[str] = field(default_factory=list)
    tasks: list[Change] = field(default_factory=list)
    replies: int = 0  # whole ones, since it was delivered
    reported: ev.Effect | None = None

    @property
    def effect(self) -> ev.Effect:
        return ev.Effect(
            dropped=tuple(call for call, is_released in self.held.items() if not is_released),
            released=tuple(call for call, is_released in self.held.items() if is_released),
            stopped=tuple(self.stopped),
            tasks=tuple(self.tasks),
        )


class Effects(Struct):
    steers: dict[str, SteerRecord] = field(default_factory=dict)
    changed: dict[str, SteerRecord] = field(default_factory=dict)  # those whose last report may be out of date
    _latest: list[SteerRecord] = field(default_factory=list)  # those that the model was given last

    def note_delivery(self, steer: Message, calls: Calls) -> None:
        held = {call: False for call, by_steer in calls.just_held.items() if by_steer}
        record = self.steers[steer.id] = SteerRecord(message=steer, held=held, jobs=set(calls.jobs))
        if self._latest and self._latest[0].replies:
            self._latest = []
        self._latest.append(record)

    def apply(self, event: ev.Event, calls: Calls) -> None:
        """`calls` has not yet applied the event."""
        match event:
            case ev.ReplyFinished() if event.finish != "cut":
                for record in self._latest:
                    record.replies += 1
                    self.changed[record.message.id] = record
            case ev.ToolStarted() | ev.ToolFinished(is_error=False):
                call = Call(event.call, event.name, event.arguments)
                self._note_run(call, calls)
                if isinstance(event, ev.ToolStarted) and event.arguments.get("action") == "stop":
                    self._note_stop(calls.job_meant_by(call), calls)
            case ev.PlanUpdated():
                named = self.steers.get(event.message or "")
                for record in [named] if named else (each for each in self._latest if each.replies == 1):
                    record.tasks += event.changes
                    self.changed[record.message.id] = record
            case ev.MessageAnswered():
                self.changed.pop(event.id).reported = event.effect
            case ev.TurnEnded():
                self.steers, self.changed, self._latest = {}, {}, []

    def _note_run(self, call: Call, calls: Calls) -> None:
        """A model may write a held call out again, and not release it. To the user that is the same."""
        for record in self.steers.values():
            for id, has_run in record.held.items():
                held = calls.held.get(id)
                is_repeated = held is not None and (held.name, held.arguments) == (call.name, call.arguments)
                if not has_run and (id == call.id or is_repeated):
                    record.held[id] = True
                    self.changed[record.message.id] = record

    def _note_stop(self, job: str | None, calls: Calls) -> None:
        """A job that the model had put in the background itself is stopped for a steer only by the answer to it."""
        for record in self._latest:
            if job in record.jobs and job not in record.stopped and (record.replies == 1 or calls.jobs[job].steered):
                record.stopped.append(job)
                self.changed[record.message.id] = record
