"""The sessions that one process has open, each with its ownership."""

import asyncio
import contextlib
import time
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
        self._ownerships: dict[str, Ownership] = {}
        self._is_leaving = False

    async def create(self, id: str | None, options: SessionOptions) -> Mailbox:
        if options.published:
            id = new_secret_id()
        id = new_id() if id is None else checked_new_session_id(id)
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
            mailbox = Mailbox(self.store, id)
            self._ownerships[id] = Ownership(mailbox, self.builder, has_model=True)
            return mailbox
        raise taken

    def ownership_of(self, mailbox: Mailbox) -> Ownership:
        if mailbox.id not in self._ownerships:
            self._ownerships[mailbox.id] = Ownership(mailbox, self.builder, has_model=False)
        ownership = self._ownerships[mailbox.id]
        ownership.used, ownership.is_gone = time.monotonic(), self._is_leaving
        return ownership

    def forget(self, idle_for: float) -> None:
        for id, ownership in list(self._ownerships.items()):
            if ownership.is_idle and time.monotonic() - ownership.used >= idle_for:
                del self._ownerships[id]

    async def refresh(self) -> None:
        for ownership in self._ownerships.values():
            await ownership.refresh()

    async def hand_over(self, grace: float) -> None:
        self._is_leaving = True
        await asyncio.gather(*(ownership.hand_over(grace) for ownership in self._ownerships.values()))

    async def release(self, id: str) -> None:
        if ownership := self._ownerships.get(id):
            await ownership.close()
            self._ownerships.pop(id, None)

    async def close(self) -> None:
        try:
            await asyncio.gather(*(ownership.close() for ownership in self._ownerships.values()))
        finally:
            for ownership in self._ownerships.values():
                ownership.is_gone = True
            await self.builder.close()
