"""Deleting a session for good, with its worktree."""

import asyncio
import contextlib
import time

from luff.core.summary import Summary
from luff.errors import ConflictError
from luff.sessions import worktrees
from luff.store import Store

LEAVING_SECONDS = 5  # for which a deletion waits for the session's runner to leave


async def check_deletable(store: Store, summary: Summary) -> None:
    """Raises `ConflictError` if the session is all that leads to some unsaved work."""
    await worktrees.removable(store, summary)


async def delete_session(store: Store, id: str) -> None:
    """With its worktree, if that has no unsaved work. A branch that has commits of its own stays."""
    summary = await store.summary(id)
    look = await worktrees.removable(store, summary) if summary else None
    await store.delete(id)
    if look:
        await worktrees.remove(look, keeps_commits=True)


async def delete_once_left(store: Store, id: str) -> None:
    """For a session whose runner has been asked to stop."""
    deadline = time.monotonic() + LEAVING_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(ConflictError):
            await delete_session(store, id)
            return
        await asyncio.sleep(0.02)
    await delete_session(store, id)
