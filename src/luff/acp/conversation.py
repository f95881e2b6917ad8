"""One session that an editor has open: it passes events on, and puts their questions."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import Any

from acp import Client, RequestError, schema

from luff.acp import calls
from luff.acp.updates import remark, updates
from luff.core import events as ev
from luff.core.conversation import Image
from luff.core.result import Result
from luff.core.state.session import SessionState
from luff.errors import ConflictError, LuffError
from luff.ids import new_id
from luff.presentation.questions import in_which_mode, scope_of_always
from luff.reconciler import TaskReconciler
from luff.session import Session
from luff.tools.workspace import Workspace

RESPONSE_SECONDS = 0.05
_WRITE_INSTEAD = "(write instead)"
_LABELS = {
    "approval": {"allow": "Allow", "always": "Always allow in this session", "deny": "Deny"},
    "plan": {"approve": "Approve the plan", _WRITE_INSTEAD: "Keep planning"},
}


class Conversation:
    def __init__(self, client: Client, session: Session, workspace: Workspace, notices: list[str]) -> None:
        """`notices` belong to no event. They are shown around a prompt, when an editor is sure to be listening."""
        self._notices, self._prompts = notices, 0
        self.session, self.state = session, SessionState(session.id)
        self._client, self.workspace = client, workspace
        self._own: set[str] = set()
        self._questions = TaskReconciler(self._ask)
        self._sending, self._showing = asyncio.Lock(), asyncio.Lock()
        self._follower: asyncio.Task[None] | None = None
        self._offering: asyncio.Task[None] | None = None

    async def open(self) -> None:
        """Replay what is stored, and follow from there."""
        await self._catch_up()
        self._follower = asyncio.create_task(self._follow())
        self._offering = asyncio.create_task(self._offer_commands())
        if await self.session.is_attended():
            self._questions.sync(self.state.questions)
        elif self.state.summary.turn:
            agents = self.state.main, *self.state.subagents
            unfinished = [each.call.id for agent in agents for each in agent.calls.current if not each.result]
            for call in unfinished:
                await self._show(schema.ToolCallProgress(tool_call_id=call, status="failed"))
            await self._show(remark("The process that ran this turn has stopped. Write to go on."))

    async def close(self) -> None:
        for task in filter(None, (self._follower, self._offering)):
            task.cancel()
        await self._questions.close()

    async def prompt(self, text: str, images: tuple[Image, ...]) -> Result:
        self._prompts += 1
        try:
            return await self._prompt(text, images)
        finally:
            self._prompts -= 1

    async def steer(self, text: str, images: tuple[Image, ...], *, may_start: bool) -> str:
        async with self._sending:
            summary, text = await self.session.summary(), await self.session.expanded(text)
            if summary.turn and await self.session.is_attended():
                with contextlib.suppress(ConflictError):
                    await self.session.send(text, id=self._new_id(), expect_turn=summary.turn, images=images)
                    return "injected"
            if not may_start:
                return "promptRequired"
            await self.session.send(text, id=self._new_id(), images=images)
            return "startedNewTurn"

    async def cancel(self) -> None:
        """The model's own background jobs go on."""
        async with self._sending:  # A prompt that came first may not be stored yet.
            if turn := (await self.session.summary()).turn:
                await self.session.cancel(turn)

    async def _prompt(self, text: str, images: tuple[Image, ...]) -> Result:
        async with self._sending:
            text = await self.session.expanded(text)
            await self._tell()
            receipt, before = await self.session.queue_turn(text, id=self._new_id(), images=images)
        result = await self.session.result_of(receipt.id, after=before)
        with contextlib.suppress(ConflictError):  # If it never began, it must not go with a later prompt unseen.
            await self.session.withdraw(receipt.id)
        await self._catch_up()  # Every update of the turn comes before the response.
        await self._tell()
        return result

    async def _show(self, update: Any) -> None:
        await self._client.session_update(self.session.id, update)

    async def _tell(self) -> None:
        while self._notices:
            await self._show(remark(self._notices.pop(0)))

    def _new_id(self) -> str:
        self._own.add(id := new_id())
        return id

    async def _offer_commands(self) -> None:
        """An editor drops what it hears of a session before it has the response that names it."""
        await asyncio.sleep(RESPONSE_SECONDS)
        with contextlib.suppress(LuffError, ConnectionError):
            commands = [
                {"name": it.name, "description": it.description, "input": {"hint": it.hint} if it.hint else None}
                for it in await self.session.commands()
            ]
            update = {"sessionUpdate": "available_commands_update", "availableCommands": commands}
            await self._show(schema.AvailableCommandsUpdate.model_validate(update))

    async def _follow(self) -> None:
        with contextlib.suppress(LuffError, ConnectionError):  # A prompt will meet the same fault, and report it.
            while True:
                await self.session.wait_for_event(self.state.summary.seq)
                await self._catch_up()

    async def _catch_up(self) -> None:
        async with self._showing:
            async for events in self.session.stored(self.state.summary.seq):
                for event in events:
                    shown = list(updates(event, self.state, self.workspace, self._own))
                    self.state.apply(event)
                    if isinstance(event, ev.TurnEnded) and event.error and not self._prompts:
                        shown.append(remark(event.error))
                    for update in shown:
                        await self._show(update)
            if self._follower:  # A question that a dead runner left is for the next prompt to close.
                self._questions.sync(self.state.questions)

    async def _ask(self, id: str, question: ev.QuestionAsked) -> None:
        about = calls.described(question.name or "", question.arguments or {}, self.workspace, question.agent)
        title = {"model": "The model has failed", "plan": "The plan", "agent": "A question"}.get(question.kind)
        content = calls.proposed(question, self.workspace)
        call = schema.ToolCallUpdate(
            tool_call_id=question.call or id, content=content, **{"title": title} if title else about
        )
        with contextlib.suppress(LuffError, ConnectionError):
            try:
                outcome = (
                    await self._client.request_permission(self.session.id, call, list(_options(question)))
                ).outcome
            except (RequestError, ValueError) as error:
                reason = f"The editor could not ask: {error}"
                return await self.session.leave_unanswered(question, reason)
            if not isinstance(outcome, schema.AllowedOutcome) or outcome.option_id == _WRITE_INSTEAD:
                await self.session.cancel(question.turn)
            else:
                is_offered = outcome.option_id in question.options
                await self.session.answer(id, outcome.option_id if is_offered else question.default)
        return None


def _options(question: ev.QuestionAsked) -> Iterator[schema.PermissionOption]:
    """The protocol has no free answer. To give one, the user ends the turn and writes."""
    labels = _LABELS.get(question.kind) or {option: option for option in question.options}
    if question.kind == "plan":
        labels = labels | {"approve": f"Approve the plan{in_which_mode(question)}"}
    if question.grant:
        labels = labels | {"always": f"Always allow in this session: {scope_of_always(question)}"}
    if question.kind == "agent":
        labels |= {question.default: "Leave it to the agent", _WRITE_INSTEAD: "Let me write an answer"}
    for option, label in labels.items():
        if option in (*question.options, question.default, _WRITE_INSTEAD):
            is_no = option in (_WRITE_INSTEAD, "deny", "stop")
            kind = "reject_once" if is_no else "allow_always" if option == "always" else "allow_once"
            yield schema.PermissionOption.model_validate({"option_id": option, "name": label, "kind": kind})
