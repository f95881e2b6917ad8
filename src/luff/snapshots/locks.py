"""Waiting for a lock that another process may hold."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from luff import system
from luff.errors import ConflictError

PATIENCE_SECONDS, POLL_SECONDS = 120, 0.01


def _attempts(path: Path) -> Iterator[system.Lock | None]:
    system.private_folder(path.parent)
    for _ in range(round(PATIENCE_SECONDS / POLL_SECONDS)):
        yield system.Lock.take(path)
    raise ConflictError(f"Another process has held {path} for {PATIENCE_SECONDS} s. Try again when it has ended.")


@contextlib.asynccontextmanager
async def holding(path: Path) -> AsyncIterator[None]:
    attempts = _attempts(path)
    while not (lock := next(attempts)):
        await asyncio.sleep(POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def holding_in_thread(path: Path) -> Iterator[None]:
    attempts = _attempts(path)
    while not (lock := next(attempts)):
        time.sleep(POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()
