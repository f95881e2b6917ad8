"""What the file tools have changed and the user has not undone, as a fold of a session's events."""

from msgspec import Struct, field
from msgspec.structs import replace

from luff.core import events as ev
from luff.errors import NotFoundError


class Change(Struct, frozen=True):
    seq: int
    call: str
    turn: str
    step: int  # the main agent's, also for a subagent's change
    path: str
    before: str | None  # digests; None if the file was created
    after: str


class Changes(Struct):
    standing: list[Change] = field(default_factory=list)
    _step: int = 0
    _steps: dict[str, int] = field(default_factory=dict)  # of the calls that have started, and not yet written

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.StepStarted(agent=None):
                self._step = event.step
            case ev.ToolStarted():
                self._steps[event.call] = self._step
            case ev.ToolFinished() | ev.ToolWrote() if event.call in self._steps:
                about = event.seq, event.call, event.turn or "", self._steps.pop(event.call)
                written = ((path, before or None, event.digests[path]) for path, before in event.replaced.items())
                self.standing += [
                    Change(*about, path, before, after) for path, before, after in written if before != after
                ]
            case ev.ToolFinished() if event.replaced:  # Its hooks may have formatted the file.
                self.standing = [
                    replace(it, after=event.digests[it.path]) if it.call == event.call else it for it in self.standing
                ]
            case ev.FilesRestored():
                self.standing = [it for it in self.standing if it.seq < event.since or it.path not in event.paths]

    def since(self, turn: str | None, step: int | None) -> list[Change]:
        """By default the last step that changed a file; with only a turn, all from its start."""
        if not self.standing:
            raise NotFoundError("There is nothing to undo: the file tools have changed nothing that still stands.")
        last = self.standing[-1]
        turn, step = turn or last.turn, step or (1 if turn else last.step)
        first = next((it for it in self.standing if it.turn == turn and it.step >= step), None)
        if first is None:
            raise NotFoundError(f"There is nothing to undo from step {step} of turn {turn} on.")
        return [change for change in self.standing if change.seq >= first.seq]
