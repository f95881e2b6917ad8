"""What a user is shown of the past: the points to go back to, what has changed, and what would be taken back."""

from typing import Literal

from msgspec import Struct, field

LIMITS = (
    "Not covered: git's own state and, unless a file tool wrote them, files that are ignored, closed, secret, over "
    "10 MB or outside the project. An edit made while a command ran counts as the command's."
)


class Step(Struct, frozen=True):
    turn: str
    step: int
    files: list[str]


class Point(Struct, frozen=True):
    """A place to rewind to, or to fork from: just before a step or, with no `step`, before a turn's prompt."""

    turn: str
    step: int | None
    text: str  # the prompt, or what the step said and did
    files: list[str]  # what that step or that turn has changed
    seq: int  # of the last event that stays


class Restoration(Struct, frozen=True):
    path: str
    action: Literal["restore", "delete", "merge", "refuse"]  # A merge keeps what others have done to the file since.
    diff: str = ""  # from what the file holds to what it will hold
    reason: str = ""  # why it is refused
    remark: str = ""  # what the diff cannot show, such as a change of mode


class Undo(Struct, frozen=True):
    """What an undo, a redo or a rewind does, or would do."""

    turn: str
    step: int | None
    files: list[Restoration]
    digest: str  # of this very preview
    notes: list[str] = field(default_factory=list)  # what it cannot take back
    limits: str = LIMITS
    rewinds: bool = False  # It moves the conversation too.
    left_behind: list[str] = field(default_factory=list)  # the user's delivered messages that the model will forget
    prompt: str = ""  # of the turn, if it goes to before that

    @property
    def done(self) -> list[Restoration]:
        return [file for file in self.files if file.action != "refuse"]


class FileDiff(Struct, frozen=True):
    path: str
    status: Literal["added", "changed", "deleted"]
    diff: str
    added: int = 0  # lines
    removed: int = 0
    remark: str = ""  # what the diff cannot show, such as a change of mode


class Diff(Struct, frozen=True):
    """What the agent has changed, and nobody has taken back. Edits by others are not in it."""

    files: list[FileDiff]
    notes: list[str]  # what is missing from it
    limits: str = LIMITS
