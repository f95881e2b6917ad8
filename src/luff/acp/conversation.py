"""One session that an editor has open: it passes events on, and puts their questions."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import Any

from acp import Client, RequestError, schema

from luff.acp import calls, slash
from luff.acp.config import ConfigOptions
from luff.acp.updates import remark, said, updates
from luff.core import events as ev
from luff.core.conversation import Image
from luff.core.result import Result, tally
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
    def __init__(
        self, client: Client, session: Session, workspace: Workspace, options: ConfigOptions, notices: list[str]
    ) -> None:
        """`notices` belong to no event. They are shown around a prompt, when an editor is sure to be listening."""
        self._notices, self._prompts = notices, 0
        self.session, self.state = session, SessionState(session.id)
        self._client, self.workspace = client, workspace
        self._own: set[str] = set()
        self._options, self._cancels = options, 0
        self._shown_config: ev.Config | None = None
        self._shown_title = ""
        self._questions = TaskReconciler(self._ask)
        self._sending, self._showing = asyncio.Lock(), asyncio.Lock()
        self._follower: asyncio.Task[None] | None = None
        self._offering: asyncio.Task[None] | None = None

    @property
    def config_options(self) -> list[Any]:
        return self._options.of(self.state.summary.config)

    async def open(self, *, replay: bool) -> None:
        """Read what is stored, and follow from there. The editor is shown the past only with `replay`."""
        if not replay:
            async for events in self.session.stored():
                for event in events:
                    self.state.apply(event)
        await self.catch_up()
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
            if command := slash.find(text, images):
                result = await self._command(*command)
            else:
                result = await self._prompt(text, images)
            await self.catch_up()  # Every update of the turn comes before the response.
            await self._tell()
            if result.reason == "refused":  # The response has no place for the cause.
                await self._show(remark(f"{result.error}\nThe prompt stays in the conversation. /rewind removes it."))
            return result
        finally:
            self._prompts -= 1

    async def steer(self, text: str, images: tuple[Image, ...], *, may_start: bool) -> str:
        if found := slash.find(text, images):
            return await self._steer_with(*found, may_start=may_start)
        async with self._sending:
            summary, text = await self.session.summary(), await self.session.expanded(text)
            if summary.turn and await self.session.is_attended():
                with contextlib.suppress(ConflictError):
                    await self.session.send(text, id=self.own_id(), expect_turn=summary.turn, images=images)
                    return "injected"
            if not may_start:
                return "promptRequired"
            await self.session.send(text, id=self.own_id(), images=images)
            return "startedNewTurn"

    async def cancel(self) -> None:
        """The model's own background jobs go on."""
        self._cancels += 1
        async with self._sending:  # A prompt that came first may not be stored yet.
            if turn := (await self.session.summary()).turn:
                await self.session.cancel(turn)

    async def say(self, markdown: str) -> None:
        await self.catch_up()
        await self._show(said(markdown))

    async def confirm(self, question: str, markdown: str, yes: str) -> bool:
        """The protocol can ask only about a call, so the question is shown as one."""
        id, content, cancels = new_id(), calls.words(markdown), self._cancels
        options = [
            schema.PermissionOption(option_id="yes", name=yes, kind="allow_once"),
            schema.PermissionOption(option_id="no", name="Leave it as it is", kind="reject_once"),
        ]
        about: dict[str, Any] = {"tool_call_id": id, "title": question, "kind": "edit", "content": content}
        await self.catch_up()
        await self._show(schema.ToolCallStart(status="pending", **about))
        agreed = False
        try:
            answer = await self._client.request_permission(self.session.id, schema.ToolCallUpdate(**about), options)
            is_yes = isinstance(answer.outcome, schema.AllowedOutcome) and answer.outcome.option_id == "yes"
            agreed = is_yes and self._cancels == cancels
        except (RequestError, ValueError) as error:
            await self._show(remark(f"The editor could not ask: {error}"))
        await self._show(schema.ToolCallProgress(tool_call_id=id, status="completed" if agreed else "failed"))
        return agreed

    async def _command(self, command: slash.SlashCommand, given: slash.Given) -> Result:
        """It acts at once, and waits for no turn that is running."""
        cancels = self._cancels
        async with self._sending:  # It comes after any prompt that was sent before it.
            before = (await self.session.summary()).seq
        started = await command.run(self, given)
        if self._cancels != cancels:
            if started:  # The cancel may have come before there was a turn to end.
                await self.cancel()
            return Result(self.session.id, "cancelled", reason="cancelled")
        if started and started.message:
            return await self.session.result_of(started.message, after=before)
        result = Result(self.session.id)
        if started:
            async with contextlib.aclosing(self.session.events(after=before, until_idle=True)) as events:
                async for event in events:
                    tally(result, event)
        return result

    async def _steer_with(self, command: slash.SlashCommand, given: slash.Given, *, may_start: bool) -> str:
        is_running = (await self.session.summary()).turn is not None and await self.session.is_attended()
        if not (is_running or may_start):
            return "promptRequired"
        started = await command.run(self, given)
        await self.catch_up()
        return "startedNewTurn" if started and not is_running else "injected"

    async def _prompt(self, text: str, images: tuple[Image, ...]) -> Result:
        async with self._sending:
            text = await self.session.expanded(text)
            await self._tell()
            receipt, before = await self.session.queue_turn(text, id=self.own_id(), images=images)
        result = await self.session.result_of(receipt.id, after=before)
        with contextlib.suppress(ConflictError):  # If it never began, it must not go with a later prompt unseen.
            await self.session.withdraw(receipt.id)
        return result

    async def _show(self, update: Any) -> None:
        await self._client.session_update(self.session.id, update)

    async def _tell(self) -> None:
        while self._notices:
            await self._show(remark(self._notices.pop(0)))

    def own_id(self) -> str:
        self._own.add(id := new_id())
        return id

    async def _offer_commands(self) -> None:
        """An editor drops what it hears of a session before it has the response that names it."""
        await asyncio.sleep(RESPONSE_SECONDS)
        with contextlib.suppress(LuffError, ConnectionError):
            commands = [
                {"name": it.name, "description": it.description, "input": {"hint": it.hint} if it.hint else None}
                for it in await slash.offers(self.session)
            ]
            update = {"sessionUpdate": "available_commands_update", "availableCommands": commands}
            await self._show(schema.AvailableCommandsUpdate.model_validate(update))

    async def _follow(self) -> None:
        with contextlib.suppress(LuffError, ConnectionError):  # A prompt will meet the same fault, and report it.
            while True:
                await self.session.wait_for_event(self.state.summary.seq)
                await self.catch_up()

    async def catch_up(self) -> None:
        async with self._showing:
            async for events in self.session.stored(self.state.summary.seq):
                for event in events:
                    shown = list(updates(event, self.state, self.workspace, self._own))
                    self.state.apply(event)
                    if isinstance(event, ev.TurnEnded) and event.error and not self._prompts:
                        shown.append(remark(event.error))
                    for update in shown:
                        await self._show(update)
            await self._show_title_and_options()
            if self._follower:  # A question that a dead runner left is for the next prompt to close.
                self._questions.sync(self.state.questions)

    async def _show_title_and_options(self) -> None:
        """If they have changed, whoever changed them. The first options go in the response that opens the session."""
        if (title := self.state.summary.title) != self._shown_title:
            self._shown_title = title
            await self._show(schema.SessionInfoUpdate(title=title))
        if self._shown_config not in (None, self.state.summary.config):
            await self._show(schema.ConfigOptionUpdate(config_options=self.config_options))
        self._shown_config = self.state.summary.config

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
    if question.server:
        labels |= {question.default: "Decline"}
    elif question.kind == "agent":
        labels |= {question.default: "Leave it to the agent", _WRITE_INSTEAD: "Let me write an answer"}
    for option, label in labels.items():
        if option in (*question.options, question.default, _WRITE_INSTEAD):
            is_no = option in (_WRITE_INSTEAD, "deny", "stop")
            kind = "reject_once" if is_no else "allow_always" if option == "always" else "allow_once"
            yield schema.PermissionOption.model_validate({"option_id": option, "name": label, "kind": kind})
