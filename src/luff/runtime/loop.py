"""The turn loop of one agent. `core.turns` decides each move from the journal, and this carries it out."""

import asyncio
import math
import time
from typing import NamedTuple

from msgspec.structs import replace

from luff import suspension
from luff.assembly.environment import INSTRUCTIONS_CHANGED, Environment
from luff.core import events as ev
from luff.core import turns
from luff.core.events import Event
from luff.core.features import budget, suspending
from luff.core.features.compaction import Compact
from luff.core.moves import Assess, Choose, Move, Record, Request, Rest, Stop, Wait
from luff.core.policy import Attendance, Moment
from luff.core.verdicts import Verdict
from luff.errors import ModelUnavailableError, UsageError
from luff.runtime.changes import ChangeTracker
from luff.runtime.choices import choose
from luff.runtime.journal import AgentJournal
from luff.runtime.requests import Requests
from luff.runtime.tasks import CallTasks
from luff.selection.health_store import HealthStore


class _Fit(NamedTuple):
    """What the prompt and the tools were last checked against. Each turn checks, since a guide may have changed."""

    model: str | None
    has_goal_tool: bool
    turn: str | None


class Loop:
    def __init__(
        self, journal: AgentJournal, environment: Environment, health: HealthStore, changes: ChangeTracker, since: float
    ) -> None:
        self.journal, self.agent = journal, journal.agent
        self.environment, self.policy = environment, environment.turn_policy()
        self.leave_by = math.inf  # the time by which the turn is to be left to another runner
        self._health, self._changes = health, changes
        self._look: asyncio.Task[None] | None = None  # the scan of the project before the call that is next to start
        self._attendance = Attendance(since, suspension.stops)
        self._fitted = None if self.agent.id else _Fit(environment.model.name, has_goal_tool=False, turn=None)
        self.calls = CallTasks(journal, environment, self.policy, changes)
        self._requests = Requests(journal, environment.models.directory, health, meanwhile=self._during_request)

    async def work(self) -> None:
        """Until the agent has nothing to do or, once `leave_by` is set, nothing in hand."""
        journal, agent = self.journal, self.agent
        while True:
            await self.calls.sync()
            if self._is_time_to_leave():
                await self.calls.interrupt_turn()
                return await journal.commit(self.farewells)
            # Each append below fails if anything, such as a steer, was written after this point.
            seq = journal.seq
            look, self._look = self._look, None  # It is stale if any other move comes between.
            match self.decide():
                case Record(events) if self._changes.must_look_before(events) and not (look and look.done()):
                    self._look = look or self._changes.look()
                    await journal.pause(self.leave_by)
                case Record(events):
                    if not await journal.append(events, after=seq):
                        self._look = look
                case Choose():
                    can_ask = self.policy.can_ask(agent)
                    if stop := await choose(journal, self.environment, self._health, can_ask=can_ask):
                        await self._stop(stop, seq)
                case Request() | Compact() if self._fit_for(agent.route.model) != self._fitted:
                    await self._refit()
                case Request() if (environment := self.environment.with_late_tools(agent)) is not self.environment:
                    await self._change(environment, "The tools of the MCP servers have changed.")
                case Request(events):
                    if await journal.append(events, after=seq):
                        await self._requests.make(self.environment.model, self.policy, self._cut_off)
                case Compact() as compact:
                    model = self.environment.model
                    if await journal.append([ev.CompactionStarted(agent.route.upcoming, model.window)], after=seq):
                        await self._requests.summarise(model, compact, self.policy, self._cut_off)
                case Wait(until):
                    await journal.pause(min(until, self.leave_by))
                case Stop() as stop:
                    await self._stop(stop, seq)
                case Rest():
                    return None

    def decide(self) -> Move:
        """The core's next move, once it has the verdicts that it asks for. Nothing here waits, so none goes stale."""
        state, verdicts = self.journal.state, dict[str, Verdict]()
        if (environment := self.environment.with_rules_of(state)) is not self.environment:
            self.use(environment)
        moment = Moment(time.time(), self._attendance, verdicts, self.calls.suspended_outputs())
        while isinstance(move := turns.next_move(state, self.agent, self.policy, moment), Assess):
            verdicts |= {call.id: self.environment.assess(call, state, self.agent) for call in move.calls}
        return move

    @property
    def only_waits(self) -> bool:
        return not turns.is_at_work(self.journal.state, self.agent, time.time()) and isinstance(self.decide(), Wait)

    def farewells(self) -> list[Event]:
        return self.calls.farewells()

    def use(self, environment: Environment) -> None:
        self.environment = self.calls.environment = environment
        self.policy = replace(environment.turn_policy(), leaves_when_done=self.policy.leaves_when_done)

    def leave_when_done(self, leaves: bool) -> None:
        self.policy = replace(self.policy, leaves_when_done=leaves)
        self.journal.stir()

    async def close(self) -> None:
        await self._requests.close()
        self.journal.close()
        await self.calls.close()

    async def _during_request(self) -> None:
        await self.calls.sync()
        if suspending.changes(self.journal.state, self.agent, time.time()):
            await self.journal.commit(lambda: suspending.changes(self.journal.state, self.agent, time.time()))
            self.journal.stir()

    async def _stop(self, stop: Stop, seq: int) -> None:
        if await self.calls.interrupt_turn() or self.journal.seq != seq:
            return
        if events := turns.wind_down(self.agent, stop, self.policy):
            await self.journal.append(events, after=seq)
        else:
            await self.journal.pause(self.leave_by)

    async def _refit(self) -> None:
        """Take up the model that the agent has moved to. A very small one has a prompt and tools of its own."""
        agent = self.agent
        name = agent.route.upcoming
        try:
            model = await self.environment.models.get(name)
        except (ModelUnavailableError, UsageError) as error:  # The process that chose it has other keys or settings.
            failed = [ev.ModelFailed(name, "not_found", str(error), scope="reply")]
            await self.journal.commit(lambda: failed)
            return
        if model is not self.environment.model:
            reason = f"{name} takes another prompt and other tools."
        elif self._fitted and agent.goal.has_tool and not self._fitted.has_goal_tool:
            reason = "A goal brings a tool."
        else:
            reason = INSTRUCTIONS_CHANGED
        self._fitted = self._fit_for(name)
        await self._change(self.environment.fitted_to(model), reason)

    def _fit_for(self, model: str | None) -> _Fit:
        return _Fit(model, self.agent.goal.has_tool, self.journal.state.summary.turn)

    async def _change(self, environment: Environment, reason: str) -> None:
        self.use(environment)
        await self.journal.commit(lambda: environment.context_changes(self.agent, reason))

    def _cut_off(self) -> float:
        deadline = budget.deadline(self.journal.state, self.agent, self.policy.limits, self._attendance)
        return min(deadline.time, self.leave_by)

    def _is_time_to_leave(self) -> bool:
        is_leaving = self.leave_by < math.inf
        return is_leaving and (time.time() >= self.leave_by or not self.calls.of_turn())
