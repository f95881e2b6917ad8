"""The one that drives a session just now: a loop for each of its agents, and what goes on beside them."""

import asyncio
import math
import time

from luff.core import events as ev
from luff.core import turns
from luff.core.events import Event
from luff.core.thread import Thread
from luff.runtime.board import Board
from luff.runtime.journal import Journal, Lane
from luff.runtime.kit import Kit
from luff.runtime.loop import Loop
from luff.runtime.questions import Questions
from luff.runtime.steers import Steers
from luff.store import Store


class Runner:
    def __init__(self, journal: Journal, kit: Kit, store: Store) -> None:
        self.journal, self._state = journal, journal.state
        self.stays_idle = False  # waits for messages when there is nothing to do
        self._board, self._since = Board(store), time.time()
        self._main = Loop(Lane(journal, self._state.main), kit, self._board, self._since)
        self._subagents: dict[str | None, Loop] = {}
        self._steers = Steers(journal, lambda: self.kit)
        self._questions = Questions(journal, kit.on_question)
        self._tasks = asyncio.TaskGroup()

    @property
    def kit(self) -> Kit:
        return self._main.kit

    async def run(self) -> None:
        """Work until there is nothing left to do. If this raises, the session is as after a crash."""
        try:
            async with self._tasks:
                follower = self._tasks.create_task(self.journal.follow())
                self.journal.listeners.append(self._sync)
                try:
                    self._sync()
                    await self._work()
                finally:
                    self.journal.listeners.remove(self._sync)
                follower.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            if self.kit.tracing:
                self.kit.tracing.leave(self._state)
            try:
                self._questions.sync({})
                self._steers.close()
                await self._main.close()
            finally:
                self.journal.abandon()

    async def take_over(self, *, prompted: bool) -> None:
        """Settle what the last runner left. A turn that it died in goes on, unless there is a new prompt."""
        journal, state = self.journal, self._state
        await journal.catch_up()
        journal.observers = self.kit.observers
        for thread in (*state.subagents, state.main):
            await self._settle(thread, ends=prompted)
        await journal.commit(lambda: self.kit.changes(state))

    def hand_over(self, grace: float) -> None:
        """Leave the turn open for another runner, once the replies or the calls in hand have ended or had `grace`."""
        for loop in (self._main, *self._subagents.values()):
            loop.leave_by = time.time() + grace
            loop.lane.stir()

    async def step_aside(self) -> bool:
        """Leave, if the turn only waits for answers. Background jobs end then."""
        if not turns.only_awaits_answers(self._state, self._main.rules, time.time()):
            return False
        if left := await self.journal.append(self._main.farewells(), after=self.journal.seq, leave=True):
            self.hand_over(0)
        return left

    def vacate(self) -> None:
        """Leave once the work is done. Background jobs end then."""
        self.stays_idle = False
        self._main.leave_when_done()

    async def take_kit(self, kit: Kit) -> None:
        for loop in (self._main, *self._subagents.values()):
            loop.use(kit.for_agent(loop.lane.thread).fitted_to(loop.kit.model))
            loop.lane.stir()
        await self.journal.commit(lambda: self.kit.changes(self._state))

    async def open_turn(self) -> None:
        """Open a turn if one is due. The loop would too, but a sender's next message must find it open."""
        summary = self._state.summary
        await self.journal.catch_up()
        await self.journal.commit(
            lambda: turns.open_turn(self._state, self._main.rules) if summary.busy and not summary.turn else []
        )

    async def _work(self) -> None:
        main, journal = self._main, self.journal
        while not journal.has_left:
            await main.work()
            if main.leave_by < math.inf:
                while self._subagents:
                    await main.lane.pause()
            elif self.stays_idle or (self._state.main.jobs and not main.rules.leaves_when_done):
                await main.lane.pause()
                continue
            await journal.append(main.farewells(), after=journal.seq, leave=True)

    def _sync(self) -> None:
        self._questions.sync(self._state.questions)
        self._steers.sync()
        for thread in self._state.subagents:
            if thread.agent not in self._subagents and self._main.leave_by == math.inf:
                loop = Loop(Lane(self.journal, thread), self.kit.for_agent(thread), self._board, self._since)
                self._subagents[thread.agent] = loop
                self._tasks.create_task(self._drive(loop))

    async def _drive(self, loop: Loop) -> None:
        try:
            await loop.work()
        finally:
            await loop.close()
            del self._subagents[loop.lane.thread.agent]
            self._main.lane.stir()

    async def _settle(self, thread: Thread, *, ends: bool) -> None:
        summary, lane = self._state.summary, Lane(self.journal, thread)

        def wind_down() -> list[Event]:
            if not summary.turn or thread.ending or not (ends or summary.cancelling):
                return []
            events = turns.wind_down(thread, turns.CANCELLED if summary.cancelling else turns.CRASHED, self._main.rules)
            # A failure pauses a session, and the prompt that is waiting must still start.
            has_failed = not summary.cancelling and any(isinstance(event, ev.TurnEnded) for event in events)
            return [*events, ev.SessionResumed()] if has_failed else events

        await lane.commit(lambda: turns.recover(thread, self._main.rules))
        while True:
            seq = self.journal.seq
            await lane.commit(wind_down)
            if self.journal.seq == seq:
                return lane.close()
