"""What the file tools have changed and the user has not undone, as a fold of a session's events."""

from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from luff.core import events as ev
from luff.errors import NotFoundError

CAVEAT = "What shell commands did is not undone."


class Step(Struct, frozen=True):
    turn: str
    step: int
    files: list[str]


class Restoration(Struct, frozen=True):
    path: str
    action: Literal["restore", "delete", "refuse"]
    diff: str = ""  # from what the file holds to what it held
    reason: str = ""


class Undo(Struct, frozen=True):
    """What is, or would be, undone from a step on. What shell commands did is not."""

    turn: str
    step: int
    files: list[Restoration]
    digest: str  # of this very preview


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
                step = self._steps.pop(event.call)
                for path, before in event.replaced.items():
                    if before != (after := event.digests[path]):
                        self.standing.append(
                            Change(
                                seq=event.seq,
                                call=event.call,
                                turn=event.turn or "",
                                step=step,
                                path=path,
                                before=before or None,
                                after=after,
                            )
                        )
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
