"""The turn loop of one agent. `core.turns` decides each move from the journal, and this carries it out."""

import math
import time

from msgspec.structs import replace

from luff import suspension
from luff.core import budget, turns
from luff.core import events as ev
from luff.core.compaction import Compact
from luff.core.events import Event
from luff.core.turns import Choose, Record, Request, Rest, Stop, Wait
from luff.errors import ModelUnavailableError, UsageError
from luff.runtime.board import Board
from luff.runtime.choices import choose
from luff.runtime.journal import Lane
from luff.runtime.kit import Kit
from luff.runtime.requests import Requests
from luff.runtime.tasks import CallTasks


class Loop:
    def __init__(self, lane: Lane, kit: Kit, board: Board, since: float) -> None:
        self.lane, self.kit, self.rules = lane, kit, kit.rules(lane.state, lane.thread)
        self.leave_by = math.inf
        self._board, self._attendance = board, budget.Attendance(since, suspension.stops)
        self._fitted = None if lane.thread.agent else (kit.model.name, False)
        self._calls = CallTasks(lane, kit, self.rules)
        self._requests = Requests(lane, kit.models.directory, board, self._calls.sync)

    async def work(self) -> None:
        """Until the agent has nothing to do or, once `leave_by` is set, nothing in hand."""
        lane, thread = self.lane, self.lane.thread
        while True:
            await self._calls.sync()
            if self.leave_by < math.inf and (time.time() >= self.leave_by or not self._calls.of_turn()):
                await self._calls.interrupt_turn()
                return await lane.commit(self.farewells)
            # Each append below fails if anything, such as a steer, was written after this point.
            seq = lane.journal.seq
            match turns.next_move(lane.state, thread, self.rules, time.time(), self._attendance):
                case Record(events):
                    await lane.append(events, after=seq)
                case Choose():
                    if stop := await choose(lane, self.kit, self._board, can_ask=self.rules.can_ask(thread)):
                        await self._stop(stop, seq)
                case Request() | Compact() if (thread.route.model, thread.reports_goals) != self._fitted:
                    await self._refit()
                case Request() if (kit := self.kit.with_late_tools(thread)) is not self.kit:
                    await self._change(kit, "The tools of the MCP servers have changed.")
                case Request(events):
                    if await lane.append(events, after=seq):
                        await self._requests.make(self.kit.model, self.rules, self._cut_off)
                case Compact() as compact:
                    await self._requests.summarise(self.kit.model, compact, self.rules, self._cut_off)
                case Wait(until):
                    await lane.pause(min(until, self.leave_by))
                case Stop() as stop:
                    await self._stop(stop, seq)
                case Rest():
                    return None

    def farewells(self) -> list[Event]:
        return self._calls.farewells()

    def use(self, kit: Kit) -> None:
        self.kit = self._calls.kit = kit
        rules = kit.rules(self.lane.state, self.lane.thread)
        self.rules = replace(rules, leaves_when_done=self.rules.leaves_when_done)

    def leave_when_done(self) -> None:
        self.rules = replace(self.rules, leaves_when_done=True)
        self.lane.stir()

    async def close(self) -> None:
        self.lane.close()
        await self._calls.close()

    async def _stop(self, stop: Stop, seq: int) -> None:
        if await self._calls.interrupt_turn() or self.lane.journal.seq != seq:
            return
        if events := turns.wind_down(self.lane.thread, stop, self.rules):
            await self.lane.append(events, after=seq)
        else:
            await self.lane.pause(self.leave_by)

    async def _refit(self) -> None:
        """Take up the model that the agent has moved to. A very small one has a prompt and tools of its own."""
        thread = self.lane.thread
        name = thread.route.upcoming
        try:
            model = await self.kit.models.get(name)
        except (ModelUnavailableError, UsageError) as error:  # The process that chose it has other keys or settings.
            failed = [ev.ModelFailed(name, "not_found", str(error), scope="reply")]
            await self.lane.commit(lambda: failed)
            return
        reason = "A goal brings a tool." if model is self.kit.model else f"{name} takes another prompt and other tools."
        self._fitted = name, thread.reports_goals
        await self._change(self.kit.fitted_to(model), reason)

    async def _change(self, kit: Kit, reason: str) -> None:
        self.use(kit)
        await self.lane.commit(lambda: kit.context_changes(self.lane.thread, reason))

    def _cut_off(self) -> float:
        deadline, _ = budget.deadline(self.lane.state, self.lane.thread, self.rules.limits, self._attendance)
        return min(deadline, self.leave_by)
