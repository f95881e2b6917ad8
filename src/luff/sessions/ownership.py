"""This process's turn at running a session: it claims the session when there is work, and leaves when there is none."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from msgspec.structs import replace

from luff.assembly.builder import EnvironmentBuilder
from luff.assembly.environment import Environment
from luff.core import inbox
from luff.core.conversation import Image, Usage
from luff.core.events import MAIN, ApprovalMode, Budget, Event, Goal, InputAdded, Terms, When
from luff.core.inbox import OutgoingMessage
from luff.core.receipts import Receipt
from luff.core.state.session import SessionState
from luff.core.summary import Summary
from luff.errors import ConflictError, LuffError
from luff.runtime.journal import Journal
from luff.runtime.runner import Runner
from luff.selection.models import ModelChoice
from luff.sessions.mailbox import Mailbox
from luff.sessions.side_question import ask_side_question
from luff.sessions.undo import Undoing

# What a step writes in a burst is shown once its request is on the way.
SHOW_AFTER_SECONDS = 0.005


class Ownership:
    def __init__(self, mailbox: Mailbox, builder: EnvironmentBuilder, *, has_model: bool) -> None:
        """`has_model` is whether the session already has the model that this process was told to use."""
        self.mailbox, self._builder, self._has_model = mailbox, builder, has_model
        self.is_gone = False  # Its host has closed, or is about to.
        self.used = time.monotonic()
        self.failure: BaseException | None = None  # what killed the last runner
        self._state = SessionState(mailbox.id)  # kept, so that a later runner reads only what is new
        self._runner: Runner | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._starting = asyncio.Lock()

    @property
    def runner(self) -> Runner | None:
        return self._runner if self._runner and not self._runner.journal.has_left else None

    @property
    def is_idle(self) -> bool:
        return not (self._tasks or self._starting.locked())

    async def send(self, outgoing: OutgoingMessage) -> Receipt:
        async with self._starting:
            environment = (
                await self._equip()
            )  # If this fails, the sender must not be left thinking that nothing was stored.
            id, is_new = await self.mailbox.accept(outgoing)
            # A resend starts what a crash kept from starting, and is no new prompt. Nor is a steer for one turn, or
            # for a turn that is only on its way from one of a server's workers to the next.
            if (summary := await self.mailbox.summary()).busy or is_new:
                adopted = summary.owner in self._builder.options.adopts
                await self._start(
                    environment,
                    prompted=is_new and outgoing.expect_turn is None and outgoing.to in (None, MAIN) and not adopted,
                )
            return await self.mailbox.receipt(id)

    async def send_for_own_turn(
        self,
        text: str,
        images: tuple[Image, ...] = (),
        terms: Terms | None = None,
        goal: Goal | None = None,
        id: str | None = None,
    ) -> tuple[Receipt, int]:
        """Send a message that steers nothing. Returns its receipt, and a seq from before it."""
        before = await self.mailbox.summary()
        goes_on = before.owner in self._builder.options.adopts or await self.mailbox.store.presence(before.id)

        def when(now: Summary) -> When:
            return "later" if now.busy and not now.cancelling and (goes_on or now.seq != before.seq) else "next"

        return await self.send(OutgoingMessage(text, when, id, images=images, terms=terms, goal=goal)), before.seq

    async def adopt(self) -> None:
        """Run the session if it has work and no runner."""
        async with self._starting:
            if (await self.mailbox.summary()).busy:
                await self._start(None, prompted=False)

    async def hand_over(self, grace: float) -> None:
        async with self._starting:
            self.is_gone = True
            if runner := self.runner:
                runner.hand_over(grace)
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def vacated(self, timeout: float) -> bool:
        """Wait until no runner is at work here, or is cleaning up."""
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=timeout)
        return not self._tasks

    async def resume(self) -> None:
        await self._start_with(self.mailbox.resume)

    async def compact(self, focus: str) -> None:
        await self._start_with(lambda: self.mailbox.compact(focus))

    async def refresh(self) -> None:
        """Give this process's runner, if there is one, a kit from the set-up as it now stands."""
        if runner := self.runner:
            await runner.take_environment(await self._builder.build(self.mailbox.id, self._state.summary, first=False))

    async def change(
        self,
        *,
        model: ModelChoice | None = None,
        mode: ApprovalMode | None = None,
        budget: Budget | None = None,
        sandbox: bool = False,
    ) -> None:
        """All of these in one append or, if a runner would refuse them together, none.

        A change of mode alone reads no file, so nothing can keep the user from narrowing it.
        """
        stored = await self.mailbox.summary()
        chain = await self._builder.chain(model, stored) if model is not None else None
        if (budget or sandbox or (chain and stored.budget.cost)) and not self._builder.options.summon:
            config = replace(
                stored.config, chain=chain or stored.config.chain, sandbox=sandbox or stored.config.sandbox
            )
            changed = replace(stored, config=config, budget=budget or stored.budget)
            await self._builder.build(self.mailbox.id, changed, first=False)
        await self.mailbox.record(lambda it: inbox.change(it, chain=chain, mode=mode, budget=budget, sandbox=sandbox))
        self._has_model |= chain is not None
        if mode:
            self._builder.chosen_modes.add(self.mailbox.id)

    async def undo(self) -> Undoing:
        summary = await self.mailbox.summary()
        return await Undoing.of(self.mailbox, self._builder.workspace(summary.id, Path(summary.workspace), None))

    async def aside(self, question: str) -> tuple[str, Usage]:
        if not (runner := self.runner):
            raise ConflictError(f"Only the process that runs session {self.mailbox.id} can take a side question.")
        return await ask_side_question(self._state, runner.environment, question)

    async def occupy(
        self,
        prompt: str | None,
        images: tuple[Image, ...],
        *,
        resumes: bool,
        goal: Goal | None = None,
        note: str | None = None,
    ) -> None:
        """Become the runner, and stay it until `vacate`. With no prompt, it `resumes` a paused session if asked.

        A `note` is for the model, from Luff and not from the user.
        """

        async def begin() -> None:
            if note:
                await self.mailbox.record(
                    lambda summary: [InputAdded(note)] if prompt or summary.can_resume or summary.busy else []
                )
            if prompt:
                await self.mailbox.accept(OutgoingMessage(prompt, "next", images=images, goal=goal))
            if resumes and (not prompt or (await self.mailbox.summary()).goal):
                await self.mailbox.resume()

        async with self._starting:
            if not (runner := await self._claim(None, prompted=bool(prompt), first=begin)):
                raise ConflictError(
                    f"Another process is running session {self.mailbox.id}. "
                    f"Send to it with: luff steer --session {self.mailbox.id} TEXT"
                )
            runner.stays_idle = True

    def vacate(self) -> None:
        """Let the runner leave once the work is done. Background jobs end with it."""
        if runner := self.runner:
            runner.vacate()

    async def follow(self, after: int) -> AsyncIterator[Event]:
        """Every event up to the runner's leaving."""
        store, id, summary = self.mailbox.store, self.mailbox.id, self._state.summary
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
                if self.runner and self._state.summary.busy and not self._state.summary.paused:
                    await self.mailbox.cancel()
            except LuffError:
                for task in self._tasks:
                    task.cancel()
            if self._tasks:
                await asyncio.wait(self._tasks, timeout=0.1)

    async def _equip(self) -> Environment | None:
        """A kit, unless the session has a runner."""
        if (
            self.is_gone
            or self._builder.options.summon
            or await self.mailbox.store.presence(self.mailbox.id) == "running"
        ):
            return None
        return await self._builder.build(self.mailbox.id, await self.mailbox.summary(), first=not self._has_model)

    async def _start_with(self, command: Callable[[], Awaitable[None]]) -> None:
        async with self._starting:
            environment = await self._equip()
            await command()
            await self._start(environment, prompted=False)

    async def _start(self, environment: Environment | None, *, prompted: bool) -> None:
        if summon := self._builder.options.summon:
            await summon(self.mailbox.id)
        elif runner := await self._claim(environment, prompted=prompted) or self.runner:
            await runner.open_turn()

    async def _claim(
        self, environment: Environment | None, *, prompted: bool, first: Callable[[], Awaitable[None]] | None = None
    ) -> Runner | None:
        store = self.mailbox.store
        environment = environment or await self._equip()  # It may take long, or fail, so it comes before the claim.
        if environment is None or (epoch := await store.claim(self.mailbox.id)) is None:
            return None
        try:
            if self._state.summary.created != (await self.mailbox.summary()).created:  # The id had an earlier use.
                self._state = SessionState(self.mailbox.id)
            journal = Journal(store, self._state, epoch)
            if first:
                await first()
            runner = Runner(journal, environment, store)
            await runner.take_over(prompted=prompted)
        except BaseException:
            store.abandon(self.mailbox.id)
            raise
        self._runner, self.failure, self._has_model = runner, None, True
        task = asyncio.create_task(runner.run(), name=f"luff runner {self.mailbox.id}")
        task.add_done_callback(self._ended)
        self._tasks.add(task)
        return runner

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        self.failure = None if task.cancelled() else task.exception()
