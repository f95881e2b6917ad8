"""What any process can do with a session, given only the store: send, change, cancel, answer and watch."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Callable

from msgspec.structs import replace

from luff.core import inbox, typed_answers, waiting
from luff.core.chain import Chain
from luff.core.conversation import Image, storable
from luff.core.events import DELTAS, Event, GoalSet, Notice, QuestionAsked, SessionRenamed, When
from luff.core.inbox import OutgoingMessage
from luff.core.receipts import Receipt
from luff.core.summary import Summary
from luff.core.text import one_line
from luff.errors import ConflictError, NotFoundError, UsageError
from luff.ids import new_id
from luff.store import Store
from luff.store.rows import no_session

BATCH = 200
TITLE_CHARACTERS = 200


class Mailbox:
    def __init__(self, store: Store, id: str) -> None:
        self.store, self.id = store, id

    async def summary(self) -> Summary:
        if summary := await self.store.summary(self.id):
            return summary
        raise no_session(self.id)

    async def accept(self, outgoing: OutgoingMessage) -> tuple[str, bool]:
        """Store a message. Returns its id, and whether it is new."""
        message = new_id() if outgoing.id is None else inbox.checked_id(outgoing.id, "message")

        def decide(summary: Summary, earlier: Receipt | None) -> list[Event]:
            if earlier:
                return []
            return typed_answers.accept(summary, message, outgoing) or inbox.accept(summary, message, outgoing)

        return message, await self.store.record(self.id, decide, message)

    async def edit(
        self,
        id: str,
        text: str | None,
        when: When | None,
        images: tuple[Image, ...] | None = None,
        as_of: int | None = None,
        expect_text: str | None = None,
    ) -> Receipt:
        return await self._change(
            id, lambda summary, receipt: inbox.edit(summary, receipt, text, when, images, as_of, expect_text)
        )

    async def withdraw(self, id: str) -> Receipt:
        return await self._change(id, lambda summary, receipt: inbox.withdraw(receipt))

    async def cancel(self, turn: str | None = None, agent: str | None = None) -> bool:
        return await self.record(lambda summary: inbox.cancel(summary, turn, agent))

    async def compact(self, focus: str) -> None:
        await self.record(lambda summary: inbox.compact(focus))

    async def stop_job(self, call: str) -> bool:
        return await self.record(lambda summary: inbox.stop_job(summary, call))

    async def typing(self, writer: str = "", *, done: bool = False, editing: bool = False) -> bool:
        return await self.record(lambda summary: inbox.typing(summary, writer, done=done, editing=editing))

    async def hurry(self) -> bool:
        """Make the waiting steers land now or, if there are none, suspend what an earlier steer has let run."""
        hurried = False
        for receipt in await self.store.waiting(self.id):
            if receipt.origin == "user" and receipt.when in ("next", "batch"):
                with contextlib.suppress(ConflictError):
                    await self.edit(receipt.id, None, "now")
                    hurried = True
        return hurried or await self.record(lambda summary: inbox.suspend_outrunning(summary, new_id()))

    async def pause(self) -> bool:
        return await self.record(inbox.pause)

    async def resume(self) -> bool:
        rewinding = (await self.summary()).brake.rewinding
        return await self.store.record(self.id, inbox.resume, rewinding or None)

    async def answer(self, id: str, answer: str, reason: str | None = None, *, unasked: bool = False) -> None:
        await self.record(lambda summary: inbox.answer(summary, id, answer, reason, unasked=unasked))

    async def set_chain(self, chain: Chain) -> None:
        await self.record(lambda summary: inbox.change(summary, chain=chain))

    async def rename(self, title: str) -> None:
        if not (line := one_line(inbox.checked_text(title), TITLE_CHARACTERS)):
            raise UsageError("A title cannot be empty.")
        await self.record(lambda summary: [SessionRenamed(line)] if line != summary.title else [])

    async def questions(self) -> list[QuestionAsked]:
        summary = await self.summary()
        if not summary.questions:
            return []
        after = max(min((asked.seq for asked in summary.asked.values()), default=0) - 1, 0)
        events = [event async for batch in self.stored(after) for event in batch if isinstance(event, QuestionAsked)]
        return [event for event in events if event.id in summary.questions]

    async def notify(self, text: str) -> None:
        await self.record(lambda summary: [Notice(storable(text))])

    async def clear_goal(self) -> bool:
        return await self.record(lambda summary: [GoalSet(None)] if summary.goal else [])

    async def record(self, decide: Callable[[Summary], list[Event]]) -> bool:
        """Append what `decide` makes of the session as it stands. Returns whether that was anything."""
        return await self.store.record(self.id, lambda summary, receipt: decide(summary))

    async def receipt(self, id: str) -> Receipt:
        stored = await self.store.receipt(self.id, inbox.checked_id(id, "message"))
        (receipt,) = await self._explained([self._found(id, stored)])
        return receipt

    async def waiting(self) -> list[Receipt]:
        return await self._explained(await self.store.waiting(self.id))

    async def events(
        self, after: int, *, until_idle: bool, on_silence: Callable[[], None] = lambda: None
    ) -> AsyncGenerator[Event, None]:
        async with contextlib.aclosing(self.batches(after, until_idle=until_idle, on_silence=on_silence)) as batches:
            async for batch in batches:
                for event in batch:
                    yield event

    async def stored(self, after: int = 0) -> AsyncIterator[list[Event]]:
        """What is there so far, in batches."""
        while events := await self.store.read(self.id, after, BATCH):
            yield events
            if len(events) < BATCH:
                return
            after = events[-1].seq
            await asyncio.sleep(0)  # A long replay lets other work in.

    async def batches(
        self, after: int, *, until_idle: bool, on_silence: Callable[[], None] = lambda: None
    ) -> AsyncGenerator[list[Event], None]:
        """Watchers read the journal at their own pace, so none can slow a turn or miss an event."""
        if not isinstance(after, int) or not 0 <= after < 2**63:
            raise UsageError(f"`after` must be an event's seq, or 0 for all, and not {after!r}.")
        silent, patience = True, self.store.probe_seconds
        with contextlib.closing(self.store.watch(self.id)) as watch:
            while True:
                is_streaming = False
                async for events in self.stored(after):
                    yield events
                    after, is_streaming = events[-1].seq, isinstance(events[-1], DELTAS)
                abandoned = until_idle and silent and not await self.store.presence(self.id)
                if silent:
                    on_silence()
                    await self.summary()  # It may have been deleted.
                may_end = until_idle and (abandoned or not is_streaming)
                if may_end and (summary := await self.summary()).seq <= after and (abandoned or not summary.busy):
                    return
                while text := await watch.wait(after, patience):
                    yield list(text)
                    after = text[-1].seq
                silent = text is None

    async def _change(self, id: str, decide: Callable[[Summary, Receipt], list[Event]]) -> Receipt:
        message = inbox.checked_id(id, "message")
        await self.store.record(self.id, lambda summary, receipt: decide(summary, self._found(id, receipt)), message)
        return await self.receipt(id)

    def _found(self, id: str, receipt: Receipt | None) -> Receipt:
        if receipt:
            return receipt
        raise NotFoundError(f"Session {self.id} has no message {id!r}.")

    async def _explained(self, receipts: list[Receipt]) -> list[Receipt]:
        if not any(receipt.status == "waiting" for receipt in receipts):
            return receipts
        summary, presence = await self.summary(), await self.store.presence(self.id)

        def explained(receipt: Receipt) -> Receipt:
            obstacle = waiting.obstacle(summary, receipt.when, receipt.awaited, presence)
            return replace(receipt, obstacle=obstacle, waiting_for=waiting.in_words(obstacle, summary, receipt.when))

        return [explained(each) if each.status == "waiting" else each for each in receipts]
