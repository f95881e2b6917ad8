"""Whether the user is holding a session back, by typing or with a pause. It is part of the summary."""

from msgspec import Struct, field

from luff.core import events as ev


class Brake(Struct, omit_defaults=True):
    typing: dict[str, float] = field(default_factory=dict)  # until when each writer holds changes
    editing: dict[str, float] = field(default_factory=dict)  # until when each writer holds follow-ups
    paused_at: float | None = None
    rewinding: str = ""  # the id of the rewind that the pause is for
    pauses: list[tuple[float, float]] = field(default_factory=list)  # the start and length of this turn's earlier ones
    running: list[str] = field(default_factory=list)  # the commands, of all agents, that are not suspended
    outrunning: list[str] = field(default_factory=list)  # those of them that have run on past a steer of this turn

    @property
    def is_paused(self) -> bool:
        return self.paused_at is not None

    @property
    def typing_until(self) -> float:
        return max(self.typing.values(), default=0.0)

    @property
    def editing_until(self) -> float:
        return max(self.editing.values(), default=0.0)

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.ToolStarted(is_command=True) | ev.ToolContinued():
                self.running.append(event.call)
            case ev.ToolSuspended() | ev.ToolFinished() if event.call in self.running:
                self.running.remove(event.call)
                self.outrunning = [call for call in self.outrunning if call != event.call]
            case ev.Routine():
                pass
            case ev.UserTyping(editing=True):
                self.editing = _holds_after(event, self.editing)
            case ev.UserTyping():
                self.typing = _holds_after(event, self.typing)
            case ev.MessageAccepted(origin="user"):
                self.typing.pop("", None)  # A writer with a name says for itself when it has finished.
                if event.turn and event.when in ("next", "batch"):
                    self.outrunning = list(self.running)
            case ev.SessionPaused():
                self.paused_at, self.rewinding = self.paused_at or event.time, event.rewinding
            case ev.SessionResumed() | ev.SessionRewound() | ev.CancelRequested(agent=None) if (
                self.paused_at is not None
            ):
                self.pauses.append((self.paused_at, event.time - self.paused_at))
                self.paused_at, self.rewinding = None, ""
            case ev.TurnEnded():
                self.pauses, self.outrunning = [], []


def _holds_after(event: ev.UserTyping, holds: dict[str, float]) -> dict[str, float]:
    others = {who: until for who, until in holds.items() if who != event.writer and until > event.time}
    return others | {event.writer: event.time + event.seconds} if event.seconds else others
