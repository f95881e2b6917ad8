"""What the library and the command line share: a store, some models, and the sessions that are run with them."""

import asyncio
import time
from pathlib import Path

from luff.core import events as ev
from luff.core.inbox import checked_id
from luff.core.summary import Summary
from luff.errors import ConflictError, LuffError, NotFoundError, UsageError
from luff.runtime import project_sessions
from luff.runtime.mailbox import Mailbox, new_id, new_secret_id
from luff.runtime.outfit import Outfitter, checked_folder
from luff.runtime.seat import Seat
from luff.runtime.setup import Order, Setup
from luff.settings.schema import Settings
from luff.store import Store
from luff.tools.rule_set import RuleSet
from luff.tools.workspace import Workspace


class Host:
    def __init__(self, setup: Setup, store: Store) -> None:
        self.setup, self.store = setup, store
        self._outfitter = Outfitter(setup, store)
        self.models, self.router = self._outfitter.models, self._outfitter.router
        self._seats: dict[str, Seat] = {}
        self._is_leaving = False

    async def create(self, id: str | None = None, context: object = None, order: Order | None = None) -> Seat:
        order = order or Order()
        id = new_secret_id() if order.published else new_id() if id is None else checked_id(id, "session")
        if id == "latest":
            raise UsageError("'latest' cannot be a session id: it stands for the most recent session.")
        if not await self.store.summary(id):
            created = await self._outfitter.founding(id, order)
            if await self.store.append(id, [created, *([ev.BudgetSet(order.budget)] if order.budget else [])], after=0):
                self._seats[id] = Seat(Mailbox(self.store, id), self._outfitter, has_model=True)
                return await self.open(id, context)
        raise ConflictError(f"There is already a session {id!r}. Resume it, or choose another id.")

    async def open(self, id: str, context: object = None) -> Seat:
        mailbox = Mailbox(self.store, checked_id(id, "session"))
        await mailbox.summary()
        if context is not None:
            self._outfitter.contexts[id] = context
        seat = self._seats.setdefault(id, Seat(mailbox, self._outfitter, has_model=False))
        seat.used, seat.is_gone = time.monotonic(), self._is_leaving
        return seat

    def workspace(self, summary: Summary) -> Workspace:
        root, published = checked_folder(Path(summary.workspace)), summary.owner == ev.PUBLISHED
        return self._outfitter.workspace(summary.id, root, self.rules(summary), published=published)

    def rules(self, summary: Summary) -> RuleSet:
        root = Path(summary.workspace)
        settings = self.setup.settings if summary.owner == ev.PUBLISHED else self._outfitter.settings_for(root)
        return self._outfitter.rules(settings, root, summary)

    def forget(self, idle_for: float) -> None:
        """Free the memory of sessions that are not in use. The store has all of them."""
        for id, seat in list(self._seats.items()):
            if seat.is_idle and time.monotonic() - seat.used >= idle_for:
                del self._seats[id]

    async def hand_over(self, grace: float) -> None:
        """Stop running sessions here, and leave their turns open for another process."""
        self._is_leaving = True
        await asyncio.gather(*(seat.hand_over(grace) for seat in self._seats.values()))

    async def recent(self, among: int | None = None) -> list[Summary]:
        """This owner's sessions in this project that have had a message, most recent first."""
        summaries = await project_sessions.summaries(self.store, self.setup.workspace, among)
        return [summary for summary in summaries if summary.owner == self.setup.owner and summary.title]

    async def resumed(self, id: str) -> Seat:
        """The `id` may be "latest"."""
        if id != "latest":
            return await self.open(id)
        if recent := await self.recent(20) or await self.recent():
            return await self.open(recent[0].id)
        raise NotFoundError(f"There is no session to resume in {self.setup.workspace}.")

    def check(self, settings: Settings) -> None:
        """Raises `UsageError` if a rule or a router in these settings could not be used."""
        self.router.check(settings)
        self._outfitter.hooks(settings)
        self._outfitter.rules(settings, self.setup.workspace)

    async def reconfigure(self, setup: Setup) -> None:
        """Go on with other settings, at once, unless they cannot be used. The providers and the store stay."""
        earlier, self._outfitter.setup = self.setup, setup
        try:
            for seat in self._seats.values():
                await seat.refresh()
        except LuffError:
            self._outfitter.setup = earlier
            raise
        self.setup = setup

    async def release(self, seat: Seat) -> None:
        """Stop running a session here. One that never had a message is deleted."""
        ran_here = seat.runner is not None
        await seat.close()
        self._seats.pop(seat.mailbox.id, None)
        if ran_here and not (await seat.mailbox.summary()).title:
            await self.store.delete(seat.mailbox.id)

    async def close(self) -> None:
        try:
            await asyncio.gather(*(seat.close() for seat in self._seats.values()))
        finally:
            for seat in self._seats.values():
                seat.is_gone = True
            await self._outfitter.close()
