"""This process's turn at running a session: it claims the session when there is work, and leaves when there is none."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from luff.assembly.builder import EnvironmentBuilder, LocalSession
from luff.assembly.environment import Environment
from luff.core.conversation import Image, Usage
from luff.core.events import MAIN, Budget, BudgetSet, Event, Goal, InputAdded, Notice, Terms, TurnEnded, TurnStarted
from luff.core.inbox import OutgoingMessage
from luff.core.receipts import Receipt
from luff.core.state.session import SessionState
from luff.core.summary import Summary
from luff.errors import ConflictError, LuffError, UsageError
from luff.ids import new_secret_id
from luff.runtime.journal import Journal
from luff.runtime.runner import Runner
from luff.sessions.mailbox import Mailbox
from luff.sessions.recovery import recover_files
from luff.store import WorkerQueue
from luff.tools.errors import ToolError

T = TypeVar("T")

# What a step writes in a burst is shown once its request is on the way.
SHOW_AFTER_SECONDS = 0.005


class Ownership:
    """A session's commands claim it by themselves. A face uses this only to decide how long it stays the runner."""

    def __init__(self, mailbox: Mailbox, builder: EnvironmentBuilder, at_work: "set[Ownership]") -> None:
        """It is in `at_work` for as long as it has a runner."""
        self._at_work = at_work
        self._mailbox, self._builder = mailbox, builder
        self.is_gone = False  # Its agent has closed, or is about to.
        self.used = time.monotonic()
        self.failure: BaseException | None = None  # what killed the last runner
        self.state = SessionState(mailbox.id)  # as its last runner here saw it, so that the next reads only what is new
        self._last_runner: Runner | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._starting = asyncio.Lock()

    @property
    def runs_here(self) -> bool:
        return self._runner is not None

    @property
    def environment(self) -> Environment | None:
        """What the session is being run with, if that is here."""
        return self._runner.environment if self._runner else None

    @property
    def _local(self) -> LocalSession:
        return self._builder.local(self._mailbox.id)

    @property
    def _runner(self) -> Runner | None:
        return self._last_runner if self._last_runner and not self._last_runner.journal.has_left else None

    async def send(self, outgoing: OutgoingMessage) -> Receipt:
        """Store a message, and see that something runs the session."""
        async with self._starting:
            # It can fail, and a sender who gets an error must be able to count on nothing having been stored.
            environment = await self._equip()
            await recover_files(self._mailbox)
            id, is_new = await self._mailbox.accept(outgoing)
            summary = await self._mailbox.summary()
            if summary.busy or is_new:
                # A resend starts what a crash kept from starting, and is no new prompt. Nor is a steer for one turn,
                # or for a turn that is only on its way from one of a server's workers to the next.
                is_steer = outgoing.expect_turn is not None or outgoing.to not in (None, MAIN)
                is_adopted = self._builder.options.role.adopts(summary.owner)
                await self._start(environment, prompted=is_new and not is_steer and not is_adopted)
            return await self._mailbox.receipt(id)

    async def start_with(self, command: Callable[[], Awaitable[T]]) -> T:
        """Carry out a command that gives the session work, and see that something runs it."""
        async with self._starting:
            environment = await self._equip()
            await recover_files(self._mailbox)
            result = await command()
            await self._start(environment, prompted=False)
            return result

    async def without_runner(self, move: Callable[[], Awaitable[T]]) -> T:
        """Carry out a command that changes the workspace, which a runner cannot follow. An idle one leaves first."""
        async with self._starting:
            runner, summary = self._runner, await self._mailbox.summary()
            stays = runner is not None and runner.stays_idle
            if runner and summary.busy:
                raise ConflictError(f"Session {summary.id} has not finished its turn. Let it end, or cancel it.")
            if runner and summary.jobs:
                raise ConflictError(f"Session {summary.id} has a job running. Stop it first.")
            self.vacate()
            await self.vacated(None)
        try:
            return await move()
        finally:
            with contextlib.suppress(ConflictError):  # Another process has taken it up.
                if stays:
                    await self.occupy()
                elif not summary.busy:  # A message may have come meanwhile.
                    await self.adopt()

    async def adopt(self) -> None:
        """Run the session if it has work and no runner."""
        async with self._starting:
            if (await self._mailbox.summary()).busy:
                await recover_files(self._mailbox)
                await self._start(None, prompted=False)

    async def hand_over(self, grace: float) -> None:
        async with self._starting:
            self.is_gone = True
            if runner := self._runner:
                runner.hand_over(grace)
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def vacated(self, timeout: float | None) -> bool:
        """Wait until no runner is at work here, or is cleaning up."""
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=timeout)
        return not self._tasks

    async def refresh(self) -> None:
        """Give this process's runner, if there is one, an environment from the options as they now stand."""
        if runner := self._runner:
            await runner.take_environment(await self._builder.build(self._mailbox.id, self.state.summary, first=False))

    async def occupy(
        self,
        prompt: str | None = None,
        images: tuple[Image, ...] = (),
        *,
        resumes: bool = False,
        goal: Goal | None = None,
        note: str | None = None,
        terms: Terms | None = None,
        budget: Budget | None = None,
    ) -> None:
        """Become the runner, and stay it until `vacate`. With no prompt, it `resumes` a halted session if asked.

        A `note` is for the model, from Luff and not from the user. A `budget` becomes the session's own.
        """

        async def begin() -> None:
            if budget:
                await self._mailbox.record(lambda summary: [BudgetSet(budget)])
            if note:
                await self._mailbox.record(
                    lambda summary: [InputAdded(note)] if prompt or summary.can_resume or summary.busy else []
                )
            if prompt:
                await self._mailbox.accept(OutgoingMessage(prompt, "next", images=images, goal=goal, terms=terms))
            summary = await self._mailbox.summary()
            if resumes and (not prompt or summary.goal or summary.brake.is_paused):
                await self._mailbox.resume()

        async with self._starting:
            if self._runner and not prompt:  # It had only been left to finish its work.
                self._runner.stay()
                return
            await recover_files(self._mailbox)
            if not (runner := await self._claim(None, prompted=bool(prompt), first=begin)):
                raise ConflictError(
                    f"Another process is running session {self._mailbox.id}. "
                    f"Send to it with: luff steer --session {self._mailbox.id} TEXT"
                )
            runner.stay()

    def type_into(self, job: str, text: str) -> bool:
        """Returns False if the session is not run here."""
        if runner := self._runner:
            try:
                runner.type_into(job, text)
            except ToolError as error:
                raise UsageError(str(error)) from None
        return runner is not None

    def only_visit(self) -> None:
        """This process's model, effort and mode were not given for this session. The mode can still narrow it."""
        if not self._local.has_model:
            self._local.has_model = self._local.is_only_visited = True

    def vacate(self, *, outlasts_jobs: bool = False) -> None:
        """Let the runner leave once the work is done. Background jobs end with it, unless it `outlasts_jobs`."""
        if runner := self._runner:
            runner.vacate(outlasts_jobs=outlasts_jobs)

    async def step_aside(self) -> bool:
        """Leave, if the turn only waits for answers. Returns whether it did."""
        return self._runner is not None and await self._runner.step_aside()

    async def refuse(self, reason: str, why: str) -> None:
        """A turn that has begun waits for an abler runner. One that has not fails, and its messages wait."""

        def refusal(summary: Summary) -> list[Event]:
            if summary.turn or not summary.busy:
                return [Notice(why)]
            return [TurnStarted(turn=new_secret_id()), TurnEnded("failed", reason, "", Usage(), why)]

        await self._mailbox.record(refusal)

    async def follow(self, after: int) -> AsyncIterator[Event]:
        """Every event up to the runner's leaving."""
        store, id, summary = self._mailbox.store, self._mailbox.id, self.state.summary
        while self._tasks or after < summary.seq:
            if after < summary.seq:
                for event in await store.read(id, after, limit=summary.seq - after):
                    yield event
                    after = event.seq
            else:
                news = asyncio.create_task(store.wait(id, after))
                await asyncio.wait([news, *self._tasks], return_when=asyncio.FIRST_COMPLETED)
                news.cancel()
                await asyncio.sleep(SHOW_AFTER_SECONDS)
        self.raise_failure()

    def raise_failure(self) -> None:
        if failure := self.failure:
            self.failure = None
            raise failure

    async def close(self) -> None:
        """Cancel what is running here. The session can be resumed."""
        self.vacate()
        while self._tasks:
            try:
                summary = self.state.summary
                if self._runner and (summary.brake.is_paused or (summary.busy and not summary.halted)):
                    await self._mailbox.cancel()
            except LuffError:
                for task in self._tasks:
                    task.cancel()
            if self._tasks:
                await asyncio.wait(self._tasks, timeout=0.1)

    async def _equip(self) -> Environment | None:
        """An environment, unless the session has a runner, or is not to be run here."""
        if (
            self.is_gone
            or not self._builder.options.role.runs_turns
            or await self._mailbox.store.presence(self._mailbox.id) == "running"
        ):
            return None
        return await self._build(await self._mailbox.summary())

    async def _build(self, summary: Summary) -> Environment:
        return await self._builder.build(self._mailbox.id, summary, first=not self._local.has_model)

    async def _start(self, environment: Environment | None, *, prompted: bool) -> None:
        if not self._builder.options.role.runs_turns:
            store = self._mailbox.store
            assert isinstance(store, WorkerQueue), "only a store with a queue has workers"
            await store.summon(self._mailbox.id)
        elif runner := await self._claim(environment, prompted=prompted) or self._runner:
            await runner.open_turn()

    async def _claim(
        self, environment: Environment | None, *, prompted: bool, first: Callable[[], Awaitable[None]] | None = None
    ) -> Runner | None:
        store = self._mailbox.store
        environment = environment or await self._equip()  # It may take long, or fail, so it comes before the claim.
        if environment is None or (epoch := await store.claim(self._mailbox.id)) is None:
            return None
        try:
            summary = await self._mailbox.summary()
            if self.state.summary.created != summary.created:  # The id had an earlier use.
                self.state = SessionState(self._mailbox.id)
            has_moved = environment.workspace.root != Path(summary.workspace)
            if has_moved or environment.built_from != summary.config:  # It would write the older mode back.
                environment = await self._build(summary)
            journal = Journal(store, self.state, epoch)
            if first:
                await first()
            runner = Runner(journal, environment, store)
            await runner.take_over(prompted=prompted)
        except BaseException:
            store.abandon(self._mailbox.id)
            raise
        self._last_runner, self.failure = runner, None
        self._local.has_model = True
        self._at_work.add(self)
        task = asyncio.create_task(runner.run(), name=f"luff runner {self._mailbox.id}")
        task.add_done_callback(self._ended)
        self._tasks.add(task)
        return runner

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not self._tasks:
            self._at_work.discard(self)
        self.failure = None if task.cancelled() else task.exception()
