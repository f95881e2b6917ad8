"""What a key can ask for. `controller.py` carries these out, and may not have loaded yet when the key is pressed."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Protocol, TypeAlias

if TYPE_CHECKING:
    from luff.core.events import ApprovalMode, QuestionAsked, When


class Actions(Protocol):
    async def submit(self, text: str, when: "When | None" = None) -> None: ...

    async def obey(self, line: str) -> None: ...

    async def revise(self, id: str, typed: str, when: "When | None" = None) -> None: ...

    async def hurry(self) -> None: ...

    async def cancel(self) -> None: ...

    async def answer(self, question: "QuestionAsked", choice: str) -> None: ...

    async def cycle_mode(self) -> None: ...

    async def apply_mode(self, only: "ApprovalMode | None" = None) -> None: ...

    async def toggle_expanded(self) -> None: ...


Action: TypeAlias = Callable[[Actions], Awaitable[None]]
