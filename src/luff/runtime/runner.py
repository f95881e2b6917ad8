"""The one that drives a session just now: a loop for each of its agents, and what goes on beside them."""

import asyncio
import contextlib
import math
import time
from typing import TYPE_CHECKING

from msgspec.structs import replace

from luff import disk
from luff.assembly.environment import Environment
from luff.assembly.instructions import git_state_of
from luff.core import events as ev
from luff.core import turns
from luff.core.calls import in_flight
from luff.core.events import Event
from luff.core.moves import CANCELLED, CRASHED
from luff.core.state.agent import AgentState
from luff.runtime.changes import ChangeTracker
from luff.runtime.journal import AgentJournal, Journal
from luff.runtime.loop import Loop
from luff.runtime.notifier import Notifier
from luff.runtime.questions import Questions
from luff.runtime.steers import Steers
from luff.selection.health_store import HealthStore
from luff.store import Store
from luff.threads import in_thread
from luff.tools.errors import ToolError
from luff.tools.traits import Need

if TYPE_CHECKING:
    from luff.runtime.subagent_worktrees import SubagentWorktrees


class Runner:
    def __init__(self, journal: Journal, environment: Environment, store: Store) -> None:
        self.journal, self._state = journal, journal.state
        self.stays_idle = False  # waits for messages when there is nothing to do
        self._health_store, self._since = HealthStore(store), time.time()
        self._changes = ChangeTracker(journal, lambda: self.environment)
        self._main = self._loop_for(self._state.main, environment)
        self._subagents: dict[str | None, Loop] = {}
        self._worktrees: SubagentWorktrees | None = None
        self._steers = Steers(journal, lambda: self.environment)
        self._questions = Questions(journal, environment.on_question)
        self._notifier = Notifier(store, lambda: self.environment)
        self._tasks = asyncio.TaskGroup()
        self._events_read = len(self._state.events)

    @property
    def environment(self) -> Environment:
        return self._main.environment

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
            if self.environment.tracing:
                self.environment.tracing.leave(self._state)
            try:
                self._questions.sync({})
                self._steers.close()
                await self._main.close()
            finally:
                self.journal.abandon()
                await self._changes.close()
                await self._notifier.close()

    async def take_over(self, *, prompted: bool) -> None:
        """Settle what the last runner left. A turn that it died in goes on, unless there is a new prompt.

        What is sent during a pause is no new prompt, but waits for the turn to go on.
        """
        journal, state = self.journal, self._state
        await journal.catch_up()
        journal.observers = (*self.environment.observers, self._notifier.observe)
        for agent in (*state.subagents, state.main):
            await self._settle(agent, ends=prompted and not state.summary.brake.is_paused)
        if state.main.request.context is None and self.environment.is_guided:
            await self._look_at_git()
        await journal.commit(lambda: self.environment.changes(state))

    def hand_over(self, grace: float) -> None:
        """Leave the turn open for another runner, once the replies or the calls in hand have ended or had `grace`."""
        for loop in (self._main, *self._subagents.values()):
            loop.leave_by = time.time() + grace
            loop.journal.stir()

    async def step_aside(self) -> bool:
        """Leave, if the turn only waits for answers, or for the end of a pause. Background jobs end then."""
        loops = [self._main, *(self._subagents.get(agent.id) for agent in self._state.subagents)]
        awaits_user = self._state.questions or self._state.summary.brake.is_paused
        if not (awaits_user and all(loop and loop.only_waits for loop in loops)):
            return False
        if left := await self.journal.append(self._main.farewells(), after=self.journal.seq, leave=True):
            self.hand_over(0)
        return left

    def vacate(self, *, outlasts_jobs: bool) -> None:
        """Leave once the work is done. Background jobs end then, unless they count as work."""
        self.stays_idle = False
        self._main.leave_when_done(not outlasts_jobs)

    def stay(self) -> None:
        """Wait for messages when there is nothing to do."""
        self.stays_idle = True
        self._main.leave_when_done(False)

    def type_into(self, job: str, text: str) -> None:
        """Raises `ToolError` if no job here takes it."""
        loops = (self._main, *self._subagents.values())
        if not (calls := next((loop.calls for loop in loops if loop.calls.has(job)), None)):
            raise ToolError(f"Job {job} is not running.")
        calls.type_into(job, text)

    async def take_environment(self, environment: Environment) -> None:
        for loop in (self._main, *self._subagents.values()):
            loop.use(environment.for_agent(loop.agent).fitted_to(loop.environment.model))
            loop.journal.stir()
        await self.journal.commit(lambda: self.environment.changes(self._state))

    async def open_turn(self) -> None:
        """Open a turn if one is due. The loop would too, but a sender's next message must find it open."""
        summary = self._state.summary
        await self.journal.catch_up()

        def opening() -> list[Event]:
            is_due = summary.busy and not summary.turn and not summary.brake.is_paused
            return turns.open_turn(self._state, self._main.policy) if is_due else []

        await self.journal.commit(opening)

    async def _look_at_git(self) -> None:
        workspace = self.environment.workspace
        if (workspace.project / ".git").exists():
            sandbox = self.environment.sandbox_for(self.journal.state.main)
            git_state = await in_thread(lambda: git_state_of(workspace, sandbox))
            self._main.use(replace(self.environment, git_state=git_state))

    async def _work(self) -> None:
        main, journal = self._main, self.journal
        while not journal.has_left:
            await main.work()
            if main.leave_by < math.inf:
                while self._subagents:
                    await main.journal.pause()
                if self._worktrees:
                    await self._worktrees.finish(leaving=True)
            elif self.stays_idle or (self._state.main.calls.jobs and not main.policy.leaves_when_done):
                await main.journal.pause()
                continue
            elif await self._changes.finish_scans() or (self._worktrees and await self._worktrees.finish()):
                continue
            await journal.append(main.farewells(), after=journal.seq, leave=True)

    def _sync(self) -> None:
        self._questions.sync(self._state.questions)
        self._steers.sync()
        self._changes.sync()
        self._pass_on_typing()
        self._sync_worktrees()
        for agent in self._state.subagents:
            if agent.assignment and agent.assignment.awaits_worktree:
                continue
            if agent.id not in self._subagents and self._main.leave_by == math.inf:
                loop = self._subagents[agent.id] = self._loop_for(agent, self.environment.for_agent(agent))
                self._tasks.create_task(self._drive(loop))

    def _sync_worktrees(self) -> None:
        if any(child.brief.worktree for child in self._state.main.children.values()):
            from luff.runtime.subagent_worktrees import SubagentWorktrees

            self._worktrees = self._worktrees or SubagentWorktrees(
                self.journal, lambda: self.environment, self._changes
            )
            self._worktrees.sync(self._tasks)

    def _pass_on_typing(self) -> None:
        news, self._events_read = self._state.events[self._events_read :], len(self._state.events)
        for event in news:
            if isinstance(event, ev.JobTyped):
                with contextlib.suppress(ToolError):  # It may have ended meanwhile.
                    self.type_into(event.call, event.text)

    def _loop_for(self, agent: AgentState, environment: Environment) -> Loop:
        return Loop(AgentJournal(self.journal, agent), environment, self._health_store, self._changes, self._since)

    async def _drive(self, loop: Loop) -> None:
        try:
            await loop.work()
        finally:
            await loop.close()
            del self._subagents[loop.agent.id]
            self._main.journal.stir()

    async def _settle(self, agent: AgentState, *, ends: bool) -> None:
        summary, agent_journal = self._state.summary, AgentJournal(self.journal, agent)

        def wind_down() -> list[Event]:
            if not summary.turn or agent.ending or not (ends or summary.cancelling):
                return []
            events = turns.wind_down(agent, CANCELLED if summary.cancelling else CRASHED, self._main.policy)
            # A failure pauses a session, and the prompt that is waiting must still start.
            has_failed = not summary.cancelling and any(isinstance(event, ev.TurnEnded) for event in events)
            return [*events, ev.SessionResumed()] if has_failed else events

        self._remove_half_written(agent)
        await agent_journal.commit(lambda: turns.recover(agent, self._main.policy))
        while True:
            seq = self.journal.seq
            await agent_journal.commit(wind_down)
            if self.journal.seq == seq:
                return agent_journal.close()

    def _remove_half_written(self, agent: AgentState) -> None:
        """The last runner may have died while a file tool wrote."""
        for call in in_flight(agent).values():
            tool, path = self.environment.tools.get(call.name), call.arguments.get("path")
            if tool and Need.WRITE in tool.traits.needs and isinstance(path, str):
                with contextlib.suppress(ToolError):
                    disk.remove_half_written([self.environment.workspace.resolve(path, writing=True)])
