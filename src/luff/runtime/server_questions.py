"""What an MCP server asks during a call, as a stored question of the kind that the model's own are.

The question ends with an answer, with a steer, when the server stops waiting, or with its call: `calls.finish`
withdraws it then, even after a crash.
"""

import asyncio
import contextlib

from luff.core import calls, typed_answers
from luff.core.events import Event, QuestionAsked, QuestionWithdrawn
from luff.core.features.dialogue import NO_ANSWER
from luff.core.policy import TurnPolicy
from luff.errors import LuffError
from luff.runtime.journal import AgentJournal
from luff.tools.invocation import ServerAnswer, ServerQuestion


class ServerQuestions:
    def __init__(self, journal: AgentJournal, policy: TurnPolicy, call: str) -> None:
        self._journal, self._agent, self._policy, self._call = journal, journal.agent, policy, call

    @property
    def session(self) -> str:
        return self._journal.state.summary.id

    async def ask(self, question: ServerQuestion) -> ServerAnswer:
        if not self._policy.can_ask(self._agent):
            return ServerAnswer("decline")
        asked, is_over = list[str](), asyncio.Event()

        def ask() -> list[Event]:
            if is_over.is_set() or self._is_moot():
                return []
            asked[:] = [self._policy.ids.of("question", self._call, self._journal.seq)]
            return [self._event(asked[0], question)]

        def watch() -> None:
            """It is called with each event, so it sees a steer that is delivered at once too."""
            if self._is_moot() or any(id in self._agent.calls.answers_for_servers for id in asked):
                is_over.set()

        def withdraw() -> list[Event]:
            return [QuestionWithdrawn(id) for id in asked if id in self._agent.calls.asked_by_servers]

        self._journal.shared.listeners.append(watch)
        try:
            await self._journal.commit(ask)
            watch()
            await is_over.wait()
        finally:
            self._journal.shared.listeners.remove(watch)
            with contextlib.suppress(LuffError):  # The runner will meet the same fault.
                await self._journal.commit(withdraw)
        if not (answer := self._agent.calls.answers_for_servers.get(asked[0]) if asked else None):
            return ServerAnswer("cancel")
        return ServerAnswer("decline") if answer == NO_ANSWER else ServerAnswer("accept", answer)

    def _is_moot(self) -> bool:
        return bool(self._agent.inbox.steers) or self._call not in calls.in_flight(self._agent)

    def _event(self, id: str, question: ServerQuestion) -> Event:
        text = f"The MCP server {question.server} asks: {question.text}"
        return QuestionAsked(
            id=id,
            kind="agent",
            text=f"{text}\n{typed_answers.HOW}" if question.takes_text else text,
            options=question.options,
            default=NO_ANSWER,
            call=self._call,
            server=question.server,
        )
