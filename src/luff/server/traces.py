"""One turn, told in the flat frames that Skill Compose's clients read. There, a `turn` is our step."""

import contextlib
from collections.abc import AsyncGenerator, Callable
from typing import Any

from msgspec import UNSET

from luff.core import events as ev
from luff.core.events import Event
from luff.core.summary import Summary
from luff.session import Session

Frame = dict[str, Any]


class Trace:
    def __init__(self, summary: Summary, session: Session, callers_id: str | None = None) -> None:
        self._session_id = callers_id or session.id
        self._session, self._workspace = session, summary.workspace
        self._discreet = summary.owner == ev.PUBLISHED  # Its callers are told nothing of how the server is set up.
        self.id: str | None = None
        self._step, self._opening = 0, False
        self._undone: str | None = None  # why a run that completes is no success

    async def frames(
        self, after: int, message: str | None = None, on_silence: Callable[[], None] = lambda: None
    ) -> AsyncGenerator[tuple[int, Frame], None]:
        """Those of the turn that `message` opens, or else of the first turn after that seq."""
        async with contextlib.aclosing(self._session.batches(after, on_silence=on_silence)) as batches:
            async for batch in batches:
                for event in batch:
                    if self.id is None and (excuse := await self._never_starts(event, message)):
                        yield event.seq, self._complete(False, "", excuse)
                        return
                    for frame in self._told(event) if self.id else self._start(event, message):
                        yield event.seq, frame
                    if self.id and isinstance(event, ev.TurnEnded):
                        return

    def _start(self, event: Event, message: str | None) -> list[Frame]:
        # A stream that is taken up again must number its frames as the first did, so both start at a delivery.
        if isinstance(event, ev.MessageDelivered) and not event.agent and message in (None, event.id):
            self._opening = True
            return [self.join(event.turn)]
        return []

    def join(self, turn: str | None) -> Frame:
        """Tell of this turn, from whichever event `frames` begins with."""
        self.id = turn
        return self._frame("run_started", trace_id=turn, session_id=self._session_id)

    def asking(self, question: ev.QuestionAsked) -> Frame:
        return self._frame("ask_user", prompt_id=question.id, question=question.in_full, options=question.options)

    def broken_off(self) -> Frame:
        """The end of a stream whose turn waits for an answer."""
        return self._complete(True, "", None)

    async def _never_starts(self, event: Event, message: str | None) -> str | None:
        if isinstance(event, ev.MessageWithdrawn) and event.id == message:
            return "The request was withdrawn."
        if message and isinstance(event, ev.TurnEnded | ev.CancelRequested) and (await self._session.summary()).halted:
            waits = (await self._session.receipt(message)).status == "waiting"
            error = event.error if isinstance(event, ev.TurnEnded) and not self._discreet else None
            why = error or "The turn before this request was stopped."
            return f"{why} The request is stored, and goes with the next one." if waits else None
        return None

    def _told(self, event: Event) -> list[Frame]:
        if isinstance(event, ev.ToolFinished) and event.unasked:
            self._undone = f"A call of {event.name} needed approval, and there was nobody to ask."
        match event:
            case Event(agent=str()) if not isinstance(event, ev.QuestionAsked):
                pass  # To these clients, a subagent is one long call.
            case ev.InputAdded():
                self._opening = False
            case ev.StepStarted() if event.step > self._step:
                self._step = event.step
                return [self._frame("turn_start")]
            case ev.TextDelta():
                return [self._frame("text_delta", text=event.text)]
            case ev.ReplyDiscarded():
                return [self._frame("reply_discarded", text=event.text)]
            case ev.ReplyFinished():
                return [
                    self._frame("tool_call", tool_name=call.name, tool_input=call.arguments) for call in event.calls
                ]
            case ev.ToolAnswered():
                result = event.result.replace(self._workspace, ".") if self._discreet else event.result
                return [self._frame("tool_result", tool_name=event.name, tool_result=result)]
            case ev.MessageDelivered(origin="user") if not self._opening:
                return [self._frame("steering_received", message=event.text, steering_id=event.id)]
            case ev.ContextRebased() if event.fold:
                return [self._frame("context_compressed")]
            case ev.QuestionAsked():
                return [self.asking(event)]
            case ev.TurnEnded():
                error = self._undone if event.outcome == "completed" else self._error(event)
                ending = self._complete(error is None, event.answer, error, event)
                return [self._frame("error", message=error), ending] if error else [ending]
        return []

    def _error(self, event: ev.TurnEnded) -> str:
        is_limit = (event.reason or "").startswith("max_")
        return (
            event.error if event.error and (is_limit or not self._discreet) else f"The run ended early: {event.reason}."
        )

    def _complete(self, success: bool, answer: str, error: str | None, end: ev.TurnEnded | None = None) -> Frame:
        tokens = {
            "total_input_tokens": end.usage.input_tokens if end else 0,
            "total_output_tokens": end.usage.output_tokens if end else 0,
        }
        frame = self._frame("complete", success=success, answer=answer, total_turns=self._step, error=error, **tokens)
        return frame | ({"output": end.output} if end and end.output is not UNSET else {})

    def _frame(self, type: str, **fields: object) -> Frame:
        return {"event_type": type, "turn": self._step, **fields}
