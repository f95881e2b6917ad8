"""Tasks that mirror what a journal says is due."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class TaskReconciler(Generic[T]):
    """One task for each thing that the journal says is due, for as long as it says so."""

    def __init__(
        self, work: Callable[[str, T], Coroutine[Any, Any, None]], on_fault: Callable[[Exception], None] | None = None
    ) -> None:
        self._work, self._on_fault = work, on_fault
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._ending: set[asyncio.Task[None]] = set()

    def sync(self, due: Mapping[str, T]) -> None:
        for id in [id for id in due if id not in self._tasks]:
            self._tasks[id] = asyncio.create_task(self._run(id, due[id]))
        for id in [id for id in self._tasks if id not in due]:
            self._ending.add(task := self._tasks.pop(id))
            task.add_done_callback(self._ending.discard)
            task.cancel()

    async def close(self) -> None:
        self.sync({})
        await asyncio.gather(*self._ending, return_exceptions=True)

    async def _run(self, id: str, thing: T) -> None:
        try:
            await self._work(id, thing)
        except Exception as fault:
            if not self._on_fault:
                raise
            self._on_fault(fault)
