"""What a user is shown of a session's worktree."""

from typing import Literal

from msgspec import Struct, field

from luff.core.features.undo import FileDiff


class Conflict(Struct, frozen=True):
    path: str
    reason: str


class WorktreeChanges(Struct, frozen=True):
    """What a worktree has that its project lacks. Paths start at the top of the project."""

    path: str
    branch: str
    project: str
    files: list[FileDiff]  # what bringing it back does to the project, with any conflict marked
    conflicts: list[Conflict]
    left_out: list[str]  # what cannot be brought back: ignored files, very large ones, and other repositories
    commits: int  # those that no other branch has
    unsaved: bool  # Removing the worktree would lose some file.
    digest: str  # of this very state of both
    outcome: Literal["brought_back", "discarded"] | None = None
    notes: list[str] = field(default_factory=list)
