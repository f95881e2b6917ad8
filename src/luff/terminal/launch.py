"""What the command line asks of the terminal."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from luff.options import AgentOptions, OnQuestion

Notify: TypeAlias = Callable[[str], None]
Confirm: TypeAlias = Callable[[str], bool]


@dataclass(frozen=True)
class Launch:
    prompt: str | None
    images: tuple[str, ...]
    resume: str | None
    session_id: str | None
    trust: bool
    options: Callable[[Notify, Confirm, "OnQuestion"], "AgentOptions"]
    goal: str | None = None
    until: str | None = None
