"""What permissions say of a call. `tools/permissions.py` gives a verdict, and `core/dispatch.py` acts on it."""

from typing import Any, TypeAlias

from msgspec import Struct

from luff.core.events import Brief, Preview

# The grant of a question whose answer "always" gives the session the question's `rules`.
RULES = "rules"


class Allow(Struct, frozen=True):
    read_only: bool
    background: bool = False
    is_command: bool = False
    watched: bool = False  # It may change files that it does not name.
    subject: str = ""  # what the call is about, as its tool describes it
    preview: Preview | None = None  # what to show, if a hook turns this into a question


class Ask(Struct, frozen=True):
    then: "Allow | Delegate"  # the verdict once the user has approved
    question: str
    remedy: str  # what to say if there is nobody to ask
    preview: Preview | None = None
    grant: str | None = None  # what the answer "always" allows for the rest of the session
    rules: tuple[str, ...] = ()  # allow rules that would cover the call
    reason: str = ""  # why it is asked, if that is not the mode: a hook's reason, say

    @property
    def in_full(self) -> str:
        """The reason and the preview are part of it, so that whoever reads only the text has them too."""
        heading = f"{self.reason} {self.question}".lstrip()
        return f"{heading}\n{self.preview.text}" if self.preview else heading

    def unasked(self) -> "Refuse":
        return Refuse(f"It needs approval, and there is nobody to ask. {self.remedy}", denied=True, unasked=True)


class Refuse(Struct, frozen=True):
    reason: str
    denied: bool = False  # by permissions, as against being a call that makes no sense
    unasked: bool = False  # It would have been a question, if there had been anybody to ask.


class HandledInCore(Struct, frozen=True):
    """It runs no function: `features/dialogue.py` answers it from the journal."""

    arguments: dict[str, Any]  # parsed


class Delegate(Struct, frozen=True):
    """It starts a subagent."""

    title: str
    task: str
    brief: Brief


Verdict: TypeAlias = Allow | Ask | Refuse | HandledInCore | Delegate
