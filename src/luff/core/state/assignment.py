"""What makes an agent a subagent: the call that started it, and how it ends."""

from msgspec import Struct, field

from luff.core import events as ev
from luff.core.events import Event


class Assignment(Struct):
    start: ev.AgentStarted
    is_stopping: bool = False
    missed: list[str] = field(default_factory=list)  # the user's messages that it ended without seeing
    ending: ev.AgentEnded | None = None
    entered: ev.WorktreeEntered | None = None
    left: ev.WorktreeLeft | None = None

    @property
    def awaits_worktree(self) -> bool:
        return self.start.brief.worktree and not (self.entered or self.ending)

    @property
    def awaits_merge(self) -> bool:
        return bool(self.entered and self.ending and not self.left)

    def apply(self, event: Event) -> None:
        match event:
            case ev.CancelRequested() if event.agent:
                self.is_stopping = True
            case ev.JobStopRequested() if event.call == self.start.call:
                self.is_stopping = True
            case ev.MessageMissed():
                self.missed.append(event.text)
            case ev.WorktreeEntered():
                self.entered = event
            case ev.WorktreeLeft():
                self.left = event
            case ev.AgentEnded():
                self.ending = event
