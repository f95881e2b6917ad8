"""What the command line asks of the terminal."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from luff.options import AgentOptions, OnQuestion

Notify: TypeAlias = Callable[[str], None]
Confirm: TypeAlias = Callable[[str], bool]

CHOOSE = "?"  # The user picks the session from the list.


class Launch(NamedTuple):
    prompt: str | None
    images: tuple[str, ...]
    resume: str | None  # an id, "latest", or CHOOSE
    session_id: str | None
    trust: bool
    options: Callable[[Notify, Confirm, "OnQuestion"], "AgentOptions"]
    start_detached: Callable[[str], object]  # It has a new process go on with a session, under the same flags.
    leave_terminal: Callable[[], None] | None  # None where a process cannot
    attaches: bool = False  # The session is to outlive the terminal.
    worktree: bool = False
    goal: str | None = None
    until: str | None = None
