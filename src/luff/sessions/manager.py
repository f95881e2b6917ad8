"""What the library and the command line share: a store, some models, and the sessions that are run with them."""

import asyncio
import time
from pathlib import Path

from luff.assembly.builder import EnvironmentBuilder, checked_folder
from luff.assembly.options import AgentOptions, SessionOptions
from luff.core import events as ev
from luff.core.inbox import checked_id
from luff.core.summary import Summary
from luff.errors import ConflictError, LuffError, NotFoundError, UsageError
from luff.ids import new_id, new_secret_id
from luff.sessions import projects
from luff.sessions.mailbox import Mailbox
from luff.sessions.ownership import Ownership
from luff.settings.schema import Settings
from luff.store import Store
from luff.tools.rule_set import RuleSet
from luff.tools.workspace import Workspace


class SessionManager:
    def __init__(self, options: AgentOptions, store: Store) -> None:
        self.options, self.store = options, store
        self._builder = EnvironmentBuilder(options, store)
        self.models, self.router = self._builder.models, self._builder.router
        self._ownerships: dict[str, Ownership] = {}
        self._is_leaving = False

    async def create(
        self, id: str | None = None, context: object = None, session_options: SessionOptions | None = None
    ) -> Ownership:
        session_options = session_options or SessionOptions()
        id = new_secret_id() if session_options.published else new_id() if id is None else checked_id(id, "session")
        if id == "latest":
            raise UsageError("'latest' cannot be a session id: it stands for the most recent session.")
        if not await self.store.summary(id):
            created = await self._builder.founding(id, session_options)
            if await self.store.append(
                id, [created, *([ev.BudgetSet(session_options.budget)] if session_options.budget else [])], after=0
            ):
                self._ownerships[id] = Ownership(Mailbox(self.store, id), self._builder, has_model=True)
                return await self.open(id, context)
        raise ConflictError(f"There is already a session {id!r}. Resume it, or choose another id.")

    async def open(self, id: str, context: object = None) -> Ownership:
        mailbox = Mailbox(self.store, checked_id(id, "session"))
        await mailbox.summary()
        if context is not None:
            self._builder.contexts[id] = context
        ownership = self._ownerships.setdefault(id, Ownership(mailbox, self._builder, has_model=False))
        ownership.used, ownership.is_gone = time.monotonic(), self._is_leaving
        return ownership

    def workspace(self, summary: Summary) -> Workspace:
        root, published = checked_folder(Path(summary.workspace)), summary.owner == ev.PUBLISHED
        return self._builder.workspace(summary.id, root, self.rules(summary), published=published)

    def rules(self, summary: Summary) -> RuleSet:
        root = Path(summary.workspace)
        settings = self.options.settings if summary.owner == ev.PUBLISHED else self._builder.settings_for(root)
        return self._builder.rules(settings, root, summary)

    def forget(self, idle_for: float) -> None:
        """Free the memory of sessions that are not in use. The store has all of them."""
        for id, ownership in list(self._ownerships.items()):
            if ownership.is_idle and time.monotonic() - ownership.used >= idle_for:
                del self._ownerships[id]

    async def hand_over(self, grace: float) -> None:
        """Stop running sessions here, and leave their turns open for another process."""
        self._is_leaving = True
        await asyncio.gather(*(ownership.hand_over(grace) for ownership in self._ownerships.values()))

    async def recent(self, among: int | None = None) -> list[Summary]:
        """This owner's sessions in this project that have had a message, most recent first."""
        summaries = await projects.summaries(self.store, self.options.workspace, among)
        return [summary for summary in summaries if summary.owner == self.options.owner and summary.title]

    async def resumed(self, id: str) -> Ownership:
        """The `id` may be "latest"."""
        if id != "latest":
            return await self.open(id)
        if recent := await self.recent(20) or await self.recent():
            return await self.open(recent[0].id)
        raise NotFoundError(f"There is no session to resume in {self.options.workspace}.")

    def check(self, settings: Settings) -> None:
        """Raises `UsageError` if a rule or a router in these settings could not be used."""
        self.router.check(settings)
        self._builder.hooks(settings)
        self._builder.rules(settings, self.options.workspace)

    async def reconfigure(self, options: AgentOptions) -> None:
        """Go on with other settings, at once, unless they cannot be used. The providers and the store stay."""
        earlier, self._builder.options = self.options, options
        try:
            for ownership in self._ownerships.values():
                await ownership.refresh()
        except LuffError:
            self._builder.options = earlier
            raise
        self.options = options

    async def release(self, ownership: Ownership) -> None:
        """Stop running a session here. One that never had a message is deleted."""
        ran_here = ownership.runner is not None
        await ownership.close()
        self._ownerships.pop(ownership.mailbox.id, None)
        if ran_here and not (await ownership.mailbox.summary()).title:
            await self.store.delete(ownership.mailbox.id)

    async def close(self) -> None:
        try:
            await asyncio.gather(*(ownership.close() for ownership in self._ownerships.values()))
        finally:
            for ownership in self._ownerships.values():
                ownership.is_gone = True
            await self._builder.close()
