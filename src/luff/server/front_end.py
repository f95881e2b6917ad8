"""The run routes as Skill Compose's own front end needs them, where `skillCompose` is set.

It has one stream at a time, and no way to say anything about a run but a steer. So its Stop only drops the stream. It
sends an answer as a new request, once the stream has ended. And it cannot take back text that it has shown.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator

from sse_starlette.sse import AppStatus

from luff.agent import Agent
from luff.core.events import QuestionAsked, Terms
from luff.errors import ConflictError, LuffError
from luff.server.traces import Frame, Trace
from luff.session import Session

BEGINS_AGAIN = "\n\n*(That reply was broken off. Here it is again.)*\n\n"

_stopping: set[asyncio.Task[None]] = set()


def is_served(agent: Agent, preset: str | None) -> bool:
    settings = agent.options.settings
    own = settings.agents[preset].skill_compose if preset in settings.agents and preset else None
    return settings.server.skill_compose if own is None else own


async def frames(
    agent: Agent, session: Session, trace: Trace, text: str, terms: Terms
) -> AsyncIterator[tuple[int, Frame]]:
    """The request is stored before this returns. If a question is open, it is the answer, or else a steer."""
    run, summary, questions = _Run(agent, session, trace), await session.summary(), await session.questions()
    if not questions:
        receipt, before = await session.queue_turn(text, terms=terms)
        run.message = receipt.id
        return run.told(trace.frames(before, receipt.id))
    if terms.output_schema is not None:
        raise ConflictError("This session waits for the answer to a question, so it cannot begin a run with a schema.")
    # Somebody else may have answered the one that this caller was shown, and its "allow" is not for the next.
    shown_id = await agent.store.shared(run.shown_key)
    shown = next((question for question in questions if question.id == shown_id), None)
    if shown and (shown.kind == "agent" or text.strip() in shown.options):
        await session.answer(shown.id, text.strip())
        left = [each for each in await session.questions() if each in questions]
    elif text.strip() in questions[0].options:
        left = questions
    else:
        await session.send(text, as_of=None if shown else questions[0].seq - 1)
        left = [question for question in questions if question.kind == "model"]  # A steer ends any other kind.
    return run.told(run.continued(summary.turn, summary.seq, left))


class _Run:
    def __init__(self, agent: Agent, session: Session, trace: Trace) -> None:
        self._store, self._session, self._trace = agent.store, session, trace
        self.message: str | None = None
        self.shown_key = f"question shown {session.id}"

    async def continued(
        self, turn: str | None, after: int, still_open: list[QuestionAsked]
    ) -> AsyncGenerator[tuple[int, Frame], None]:
        yield after, self._trace.join(turn)
        if still_open:
            yield after, self._trace.asking(still_open[0])
        async for each in self._trace.frames(after):
            yield each

    async def told(self, frames: AsyncGenerator[tuple[int, Frame], None]) -> AsyncIterator[tuple[int, Frame]]:
        reply, is_over = _ShownReply(), False
        try:
            async with contextlib.aclosing(frames):
                async for seq, frame in frames:
                    is_over = frame["event_type"] in ("ask_user", "error", "complete")
                    if frame["event_type"] == "ask_user":
                        await self._note_shown(frame["prompt_id"])
                    for each in reply.instead_of(frame):
                        yield seq, each
                    if frame["event_type"] == "ask_user":
                        yield seq, self._trace.broken_off()
                        return
        finally:
            if not (is_over or AppStatus.should_exit):  # This task is being cancelled, so another does it.
                _stopping.add(task := asyncio.create_task(self._stop()))
                task.add_done_callback(_stopping.discard)

    async def _note_shown(self, question: str) -> None:
        await self._store.change_shared(self.shown_key, lambda earlier: question)

    async def _stop(self) -> None:
        with contextlib.suppress(LuffError):
            turn = self._trace.id
            if turn is None and self.message:
                try:
                    await self._session.withdraw(self.message)
                except ConflictError:  # It has just been delivered.
                    turn = (await self._session.receipt(self.message)).turn
            if turn:
                await self._session.cancel(turn)


class _ShownReply:
    """A reply that is asked for again carries on from what was shown if it begins alike, and else says so."""

    def __init__(self) -> None:
        self._shown = self._again = ""
        self._is_repeating = False

    def instead_of(self, frame: Frame) -> list[Frame]:
        match frame["event_type"]:
            case "reply_discarded":
                self._again, self._is_repeating = "", bool(self._shown)
                return []
            case "text_delta":
                return [frame | {"text": text}] if (text := self._new_part(frame["text"])) else []
            case "tool_call" | "turn_start" | "complete":
                fell_short = self._is_repeating and self._again
                rest = [{"event_type": "text_delta", "turn": frame["turn"], "text": BEGINS_AGAIN + self._again}]
                self._shown, self._again, self._is_repeating = "", "", False
                return [*(rest if fell_short else ()), frame]
        return [frame]

    def _new_part(self, text: str) -> str:
        if not self._is_repeating:
            self._shown += text
            return text
        self._again += text
        if self._shown.startswith(self._again) and self._shown != self._again:
            return ""
        goes_on = self._again.startswith(self._shown)
        new = self._again.removeprefix(self._shown) if goes_on else BEGINS_AGAIN + self._again
        self._shown, self._is_repeating = self._again, False
        return new
