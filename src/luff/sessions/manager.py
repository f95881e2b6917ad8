"""The sessions that one process has open, each with its ownership.

One is let go once it has no runner here and nobody holds it. A service holds each for a while, since its next request
would otherwise read the whole journal again.
"""

import asyncio
import contextlib
import time
import weakref
from pathlib import Path

from luff.assembly.builder import EnvironmentBuilder
from luff.core import events as ev
from luff.core.inbox import checked_new_session_id
from luff.errors import ConflictError
from luff.ids import new_id, new_secret_id
from luff.options import SessionOptions
from luff.sessions.mailbox import Mailbox
from luff.sessions.ownership import Ownership
from luff.store import Store


class SessionManager:
    def __init__(self, builder: EnvironmentBuilder, store: Store) -> None:
        self.builder, self.store = builder, store
        self._ownerships = weakref.WeakValueDictionary[str, Ownership]()
        self._at_work: set[Ownership] = set()
        self._recent: set[Ownership] = set()
        self._is_leaving = False

    async def create(self, id: str | None, options: SessionOptions) -> Mailbox:
        if id is None:
            id = new_secret_id() if options.published else new_id()
        id = checked_new_session_id(id)
        taken = ConflictError(f"There is already a session {id!r}. Resume it, or choose another id.")
        if not await self.store.summary(id):
            created = await self.builder.founding(id, options)
            events: list[ev.Event] = [created]
            if options.budget:
                events.append(ev.BudgetSet(options.budget))
            async with contextlib.AsyncExitStack() as stack:
                if options.worktree:
                    from luff.sessions.worktrees import new_worktree

                    self.builder.check_worktrees()
                    making = new_worktree(id, Path(created.workspace), created.owner)
                    events.append(await stack.enter_async_context(making))
                if not await self.store.append(id, events, after=0):
                    raise taken
            self.builder.local(id).has_model = True
            return Mailbox(self.store, id)
        raise taken

    def ownership_of(self, mailbox: Mailbox) -> Ownership:
        if (ownership := self._ownerships.get(mailbox.id)) is None:
            ownership = self._ownerships[mailbox.id] = Ownership(mailbox, self.builder, self._at_work)
            weakref.finalize(ownership, _let_go, weakref.ref(self.builder), mailbox.id)
        ownership.used, ownership.is_gone = time.monotonic(), self._is_leaving
        if self.builder.options.role.is_service:
            self._recent.add(ownership)
        return ownership

    def forget(self, idle_for: float) -> None:
        self._recent = {each for each in self._recent if time.monotonic() - each.used < idle_for}

    async def refresh(self) -> None:
        for ownership in list(self._at_work):
            await ownership.refresh()

    async def hand_over(self, grace: float) -> None:
        self._is_leaving = True
        await asyncio.gather(*(ownership.hand_over(grace) for ownership in self._ownerships.values()))

    async def release(self, id: str) -> None:
        if ownership := self._ownerships.get(id):
            await ownership.close()
            self._recent.discard(ownership)

    async def close(self) -> None:
        try:
            await asyncio.gather(*(ownership.close() for ownership in self._ownerships.values()))
        finally:
            for ownership in self._ownerships.values():
                ownership.is_gone = True
            await self.builder.close()


def _let_go(builder: weakref.ref[EnvironmentBuilder], id: str) -> None:
    """A finalizer lives until it has run, so it must keep nothing alive that could lead to the ownership."""
    if living := builder():
        living.let_go_of(id)
