"""What a caller asks for: of all its sessions, and of one."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from msgspec import Struct

from luff.core.events import ApprovalMode, Budget, Event, QuestionAsked
from luff.core.policy import Limits
from luff.core.state.session import SessionState
from luff.routing.strategies import Strategy
from luff.selection.models import ModelChoice
from luff.settings.schema import Settings
from luff.tools.base import Tool
from luff.tools.hooks import Hook
from luff.tools.mcp import names

OnQuestion: TypeAlias = Callable[[QuestionAsked], Awaitable[str | bool | None] | str | bool | None]
# It is shown each event while this process runs the session, with the state before it. It must be quick, and not raise.
Observer: TypeAlias = Callable[[SessionState, Event], None]


@dataclass(frozen=True)
class AgentOptions:
    """What the caller asked for. A model or a mode left as None is a resumed session's own, or else the settings'."""

    owner: str
    workspace: Path
    settings: Settings
    limits: Limits
    consent: Callable[[str], bool]
    notify: Callable[[str], None]
    read_settings: Callable[[Path], Settings] | None = None  # for another workspace, if settings come from files
    model: ModelChoice | None = None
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
    strategies: Sequence[Strategy] = ()
    interactive: bool = False  # Someone is watching, so a turn does not wait for a classifier to load.
    adopts: tuple[str, ...] = ()  # the owners whose sessions this process resumes unasked
    summon: Callable[[str], Awaitable[None]] | None = None  # With it, this process runs nothing: workers do.
    observers: Sequence[Observer] = ()
    tracer_provider: Any = None


class SessionOptions(Struct, frozen=True):
    """What is particular to one new session."""

    preset: str | None = None
    model: str | None = None
    approval_mode: ApprovalMode | None = None  # It cannot be wider than the set-up's.
    published: bool = False
    sandbox: bool = False
    budget: Budget | None = None
