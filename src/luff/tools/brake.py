"""Making one call stand still: its command, if it runs one, and its time-out."""

import asyncio
import contextlib
import importlib
import math
from collections.abc import AsyncIterator
from typing import Any

from luff.process_trees import Tree
from luff.threads import in_thread

# Once a command has lasted this long, what it takes to suspend it is loaded, so that the user need not wait for that.
PREPARE_AFTER_SECONDS = 0.05


class CallBrake:
    def __init__(self) -> None:
        self.is_on = False
        self._tree: Tree | None = None
        self._changed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._signalling = asyncio.Lock()

    async def set(self, on: bool) -> None:
        """Returns once the command has been suspended, or is going on."""
        if on == self.is_on:
            return
        self.is_on = on
        self._changed.set_result(None)
        self._changed = asyncio.get_running_loop().create_future()
        await self._signal()

    async def until_off(self) -> None:
        while self.is_on:
            await asyncio.wait([self._changed])

    @contextlib.asynccontextmanager
    async def holding(self, tree: Tree) -> AsyncIterator[None]:
        """Meanwhile the brake acts on these processes."""
        self._tree = tree
        preparing = asyncio.get_running_loop().call_later(PREPARE_AFTER_SECONDS, importlib.import_module, "psutil")
        try:
            if self.is_on:
                await self._signal()
            yield
        finally:
            preparing.cancel()
            self._tree = None
            async with self._signalling:  # No signal to suspend them may still be on its way.
                pass

    async def wait(self, future: asyncio.Future[Any], timeout: float | None) -> None:
        """Until `future` is done, or the brake has been off for `timeout` seconds."""
        loop, left = asyncio.get_running_loop(), math.inf if timeout is None else timeout
        while not future.done() and left > 0:
            began, counts = loop.time(), not self.is_on and timeout is not None
            await asyncio.wait([future, self._changed], timeout=left if counts else None, return_when="FIRST_COMPLETED")
            if counts:
                left -= loop.time() - began

    async def _signal(self) -> None:
        async with self._signalling:
            if tree := self._tree:
                await in_thread(tree.suspend if self.is_on else tree.proceed)
