"""What a caller asks for: of all its sessions, and of one."""

import enum
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from msgspec import Struct

from luff.core.effort import Effort
from luff.core.events import SERVED, SERVER, ApprovalMode, Budget, Event, QuestionAsked
from luff.core.policy import Limits
from luff.core.state.session import SessionState
from luff.routing.strategies import Strategy
from luff.selection.models import ModelChoice
from luff.settings.schema import Settings
from luff.tools.base import Tool
from luff.tools.hooks import Hook
from luff.tools.mcp import names

if TYPE_CHECKING:
    from luff.tools.buffers import Buffers

OnQuestion: TypeAlias = Callable[[QuestionAsked], Awaitable[str | bool | None] | str | bool | None]
# It is shown each event while this process runs the session, with the state before it. It must be quick, and not raise.
Observer: TypeAlias = Callable[[SessionState, Event], None]

NOBODY_TO_ASK = "It needs approval, and there is nobody to ask."


async def leave_open(question: QuestionAsked) -> None:
    """The `on_question` of a face that puts the questions that the events bring."""


class Role(enum.Enum):
    """What a process is to the sessions in its store."""

    LIBRARY = enum.auto()
    COMMAND_LINE = enum.auto()  # the terminal, or `luff -p`
    EDITOR = enum.auto()
    SERVER = enum.auto()  # on SQLite, where it runs the turns itself
    SERVER_WITH_WORKERS = enum.auto()  # on PostgreSQL, where it only takes commands
    WORKER = enum.auto()

    @property
    def owner(self) -> str:
        """What the sessions that it creates are stored as."""
        return {Role.LIBRARY: "library", Role.COMMAND_LINE: "terminal", Role.EDITOR: "editor"}.get(self, SERVER)

    @property
    def is_service(self) -> bool:
        """It works for many users, so its model and its mode are defaults and ceilings, and no one user's choice."""
        return self in (Role.SERVER, Role.SERVER_WITH_WORKERS, Role.WORKER)

    @property
    def runs_turns(self) -> bool:
        return self is not Role.SERVER_WITH_WORKERS

    def adopts(self, owner: str) -> bool:
        """Whether it carries on that owner's sessions unasked, when their runner has gone."""
        return self.is_service and owner in SERVED


class AgentOptions(Struct, frozen=True):
    """What the caller asked for. A model or a mode left as None is a resumed session's own, or else the settings'."""

    role: Role
    workspace: Path
    settings: Settings
    limits: Limits
    consent: Callable[[str], bool]  # to a download; it is called in a thread
    notify: Callable[[str], None]  # of what belongs to no session
    read_settings: Callable[[Path], Settings] | None = None  # for another workspace, if settings come from files
    model: ModelChoice | None = None
    effort: Effort | None = None
    approval_mode: ApprovalMode | None = None
    tools: Sequence[Tool] = ()  # the caller's own
    builtin_tools: bool | Sequence[str] = True
    mcp_tools: Sequence[str] = (f"{names.PREFIX}*",)
    skills: Sequence[str] | None = None  # None is all.
    instructions: str | None = None
    on_question: OnQuestion | None = None
    hooks: Sequence[Hook] = ()
    sandbox: bool = False
    deny_flags: Sequence[str] = ()  # They are in `settings` too, and a session keeps them.
    added_folders: Sequence[Path] = ()  # They count as the workspace.
    buffers: "Buffers | None" = None  # an editor's, if it lets its unsaved text be read
    keeps_jobs: bool = False  # The commands that the model starts in the background outlive the runner.
    strategies: Sequence[Strategy] = ()
    interactive: bool = False  # Someone is watching, so a turn does not wait for a classifier to load.
    observers: Sequence[Observer] = ()
    tracer_provider: Any = None


class SessionOptions(Struct, frozen=True, kw_only=True):
    """What is particular to one new session."""

    preset: str | None = None
    model: str | None = None
    effort: Effort | None = None
    approval_mode: ApprovalMode | None = None  # It cannot be wider than the agent's.
    published: bool = False
    sandbox: bool = False
    budget: Budget | None = None
    worktree: bool = False
