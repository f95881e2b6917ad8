"""The turn loop of one agent. `core.turns` decides each move from the journal, and this carries it out."""

import math
import time

from msgspec.structs import replace

from luff import suspension
from luff.assembly.environment import Environment
from luff.core import events as ev
from luff.core import turns
from luff.core.events import Event
from luff.core.features import budget
from luff.core.features.compaction import Compact
from luff.core.turns import Choose, Record, Request, Rest, Stop, Wait
from luff.errors import ModelUnavailableError, UsageError
from luff.runtime.choices import choose
from luff.runtime.journal import AgentJournal
from luff.runtime.requests import Requests
from luff.runtime.tasks import CallTasks
from luff.selection.health_store import HealthStore


class Loop:
    def __init__(
        self, agent_journal: AgentJournal, environment: Environment, health_store: HealthStore, since: float
    ) -> None:
        self.agent_journal, self.environment, self.policy = (
            agent_journal,
            environment,
            environment.turn_policy(agent_journal.state, agent_journal.agent),
        )
        self.leave_by = math.inf
        self._health_store, self._attendance = health_store, budget.Attendance(since, suspension.stops)
        self._fitted = None if agent_journal.agent.id else (environment.model.name, False)
        self._calls = CallTasks(agent_journal, environment, self.policy)
        self._requests = Requests(agent_journal, environment.models.directory, health_store, self._calls.sync)

    async def work(self) -> None:
        """Until the agent has nothing to do or, once `leave_by` is set, nothing in hand."""
        agent_journal, agent = self.agent_journal, self.agent_journal.agent
        while True:
            await self._calls.sync()
            if self.leave_by < math.inf and (time.time() >= self.leave_by or not self._calls.of_turn()):
                await self._calls.interrupt_turn()
                return await agent_journal.commit(self.farewells)
            # Each append below fails if anything, such as a steer, was written after this point.
            seq = agent_journal.journal.seq
            match turns.next_move(agent_journal.state, agent, self.policy, time.time(), self._attendance):
                case Record(events):
                    await agent_journal.append(events, after=seq)
                case Choose():
                    if stop := await choose(
                        agent_journal, self.environment, self._health_store, can_ask=self.policy.can_ask(agent)
                    ):
                        await self._stop(stop, seq)
                case Request() | Compact() if (agent.route.model, agent.goal.has_tool) != self._fitted:
                    await self._refit()
                case Request() if (environment := self.environment.with_late_tools(agent)) is not self.environment:
                    await self._change(environment, "The tools of the MCP servers have changed.")
                case Request(events):
                    if await agent_journal.append(events, after=seq):
                        await self._requests.make(self.environment.model, self.policy, self._cut_off)
                case Compact() as compact:
                    await self._requests.summarise(self.environment.model, compact, self.policy, self._cut_off)
                case Wait(until):
                    await agent_journal.pause(min(until, self.leave_by))
                case Stop() as stop:
                    await self._stop(stop, seq)
                case Rest():
                    return None

    def farewells(self) -> list[Event]:
        return self._calls.farewells()

    def use(self, environment: Environment) -> None:
        self.environment = self._calls.environment = environment
        policy = environment.turn_policy(self.agent_journal.state, self.agent_journal.agent)
        self.policy = replace(policy, leaves_when_done=self.policy.leaves_when_done)

    def leave_when_done(self) -> None:
        self.policy = replace(self.policy, leaves_when_done=True)
        self.agent_journal.stir()

    async def close(self) -> None:
        self.agent_journal.close()
        await self._calls.close()

    async def _stop(self, stop: Stop, seq: int) -> None:
        if await self._calls.interrupt_turn() or self.agent_journal.journal.seq != seq:
            return
        if events := turns.wind_down(self.agent_journal.agent, stop, self.policy):
            await self.agent_journal.append(events, after=seq)
        else:
            await self.agent_journal.pause(self.leave_by)

    async def _refit(self) -> None:
        """Take up the model that the agent has moved to. A very small one has a prompt and tools of its own."""
        agent = self.agent_journal.agent
        name = agent.route.upcoming
        try:
            model = await self.environment.models.get(name)
        except (ModelUnavailableError, UsageError) as error:  # The process that chose it has other keys or settings.
            failed = [ev.ModelFailed(name, "not_found", str(error), scope="reply")]
            await self.agent_journal.commit(lambda: failed)
            return
        reason = (
            "A goal brings a tool."
            if model is self.environment.model
            else f"{name} takes another prompt and other tools."
        )
        self._fitted = name, agent.goal.has_tool
        await self._change(self.environment.fitted_to(model), reason)

    async def _change(self, environment: Environment, reason: str) -> None:
        self.use(environment)
        await self.agent_journal.commit(lambda: environment.context_changes(self.agent_journal.agent, reason))

    def _cut_off(self) -> float:
        deadline, _ = budget.deadline(
            self.agent_journal.state, self.agent_journal.agent, self.policy.limits, self._attendance
        )
        return min(deadline, self.leave_by)
