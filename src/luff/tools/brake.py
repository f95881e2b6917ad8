"""Making one call stand still: its command, if it runs one, and its time-out."""

import asyncio
import contextlib
import functools
import importlib
import math
from collections.abc import AsyncIterator
from typing import Any

from luff import process_trees
from luff.process_trees import Tree
from luff.threads import in_thread

# Once a command has lasted this long, what it takes to suspend it is loaded, so that the user need not wait for that.
PREPARE_AFTER_SECONDS = 0.05


class Signaller:
    """It suspends and continues commands in a thread, in batches and in order, so that no steer waits for that."""

    def __init__(self) -> None:
        self._wanted: dict[Tree, bool] = {}
        self._task: asyncio.Task[None] | None = None

    def set(self, tree: Tree, *, suspended: bool) -> None:
        if suspended:
            tree.stop_group()
        self._wanted[tree] = suspended
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._work())

    async def finish(self) -> None:
        """Wait until no signal is on its way."""
        if self._task and not self._task.done():
            await asyncio.wait([self._task])

    async def _work(self) -> None:
        while batch := self._wanted:
            self._wanted = {}
            await in_thread(functools.partial(_carry_out, batch))


def _carry_out(batch: dict[Tree, bool]) -> None:
    if to_suspend := [tree for tree, suspended in batch.items() if suspended]:
        process_trees.suspend(to_suspend)
    for tree in (tree for tree, suspended in batch.items() if not suspended):
        tree.proceed()


class CallBrake:
    def __init__(self, signaller: Signaller) -> None:
        self.is_on = False
        self._signaller = signaller
        self._tree: Tree | None = None
        self._changed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def set(self, on: bool) -> None:
        if on == self.is_on:
            return
        self.is_on = on
        self._changed.set_result(None)
        self._changed = asyncio.get_running_loop().create_future()
        if self._tree:
            self._signaller.set(self._tree, suspended=on)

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
                self._signaller.set(tree, suspended=True)
            yield
        finally:
            preparing.cancel()
            self._tree = None
            await self._signaller.finish()

    async def wait(self, future: asyncio.Future[Any], timeout: float | None) -> None:
        """Until `future` is done, or the brake has been off for `timeout` seconds."""
        loop, left = asyncio.get_running_loop(), math.inf if timeout is None else timeout
        while not future.done() and left > 0:
            began, counts = loop.time(), not self.is_on and timeout is not None
            await asyncio.wait([future, self._changed], timeout=left if counts else None, return_when="FIRST_COMPLETED")
            if counts:
                left -= loop.time() - began
