"""The sessions that this process goes on running though it no longer shows them, also once the terminal has closed."""

import asyncio
import contextlib
from typing import TYPE_CHECKING

from luff.terminal.launch import Launch

if TYPE_CHECKING:
    from luff.agent import Agent
    from luff.session import Session

HAND_OVER_SECONDS = 3600  # A call in the foreground takes no longer.


class Leftovers:
    def __init__(self) -> None:
        self.resources = contextlib.AsyncExitStack()  # what they need: the store, and the agents
        self.agent: Agent | None = None
        self._sessions: dict[str, Session] = {}

    @property
    def running(self) -> "list[Session]":
        return [session for session in self._sessions.values() if session.ownership.runs_here]

    def keep(self, session: "Session", *, with_jobs: bool = False) -> None:
        """It runs until its work is done, if this process runs it."""
        session.ownership.vacate(outlasts_jobs=with_jobs)
        self._sessions[session.id] = session

    def take_back(self, session: "Session") -> None:
        self._sessions.pop(session.id, None)

    async def see_through(self, launch: Launch) -> None:
        """With the screen closed. A process that cannot leave its terminal hands them to others, between calls."""
        if not (self.agent and (sessions := self.running)):
            return
        if launch.leave_terminal:
            launch.leave_terminal()
            self.agent.detach()
            await asyncio.gather(*(session.ownership.vacated(None) for session in sessions))
            return
        print("Waiting for what is under way, so that another process can take over. Ctrl+C cancels it.")
        await self.agent.hand_over(HAND_OVER_SECONDS)
        for session in sessions:
            await asyncio.to_thread(launch.start_detached, session.id)
