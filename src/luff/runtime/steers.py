"""What small models make of a steer, beside the turn: a line that says what it changes, and whether it is hard."""

import asyncio
import contextlib
from collections.abc import Callable

from luff import prompts
from luff.assembly.environment import Environment
from luff.core.conversation import Context
from luff.core.events import Event, SteerAssessed
from luff.core.features.acknowledgement import GRAPHEMES_IN, acknowledge, clip
from luff.core.state.messages import Message
from luff.errors import LuffError
from luff.providers.base import ModelFailure
from luff.reconciler import TaskReconciler
from luff.routing import policy, strategies
from luff.runtime.journal import Journal

# The steer's own request goes first.
HEAD_START_SECONDS = 0.02
DEADLINE_SECONDS = 1.2


class Steers:
    def __init__(self, journal: Journal, environment: Callable[[], Environment]) -> None:
        self._journal, self._agent, self._environment = journal, journal.state.main, environment
        self._acknowledgements, self._assessments = TaskReconciler(self._acknowledge), TaskReconciler(self._assess)

    def sync(self) -> None:
        is_paused = self._journal.state.summary.brake.is_paused  # These are requests too.
        self._acknowledgements.sync({} if is_paused else self._unacknowledged())
        self._assessments.sync({} if is_paused else self._unassessed())

    def close(self) -> None:
        self._acknowledgements.sync({})
        self._assessments.sync({})

    def _unacknowledged(self) -> dict[str, Message]:
        return self._agent.inbox.unacknowledged if self._environment().settings.steering.ack else {}

    def _unassessed(self) -> dict[str, str]:
        matters = self._journal.state.summary.turn and self._agent.route.may_escalate
        return self._agent.progress.evidence.unassessed if matters else {}

    async def _acknowledge(self, id: str, message: Message) -> None:
        await asyncio.sleep(HEAD_START_SECONDS)
        event = acknowledge(message)
        with contextlib.suppress(LuffError, ModelFailure, TimeoutError):
            async with asyncio.timeout(DEADLINE_SECONDS):
                if name := await self._writer():
                    system, request = prompts.acknowledgement(clip(message.text, GRAPHEMES_IN))
                    helpers = self._environment().router.helpers
                    sentence, usage = await helpers.ask(name, Context(system), request, DEADLINE_SECONDS)
                    event = acknowledge(message, sentence, name, usage)
        await self._record(event, lambda: id in self._unacknowledged())

    async def _writer(self) -> str | None:
        environment, route = self._environment(), self._agent.route
        chosen, in_use = environment.settings.steering.ack_model, route.model or route.preferred
        names = (
            [chosen] if chosen else policy.utility_models(environment.settings, environment.models.catalogue, in_use)
        )
        failing = [each.model for each in route.failures]
        if route.parkings:
            failing.append(in_use)
        return await environment.router.helpers.first_healthy(names, failing)

    async def _assess(self, id: str, text: str) -> None:
        await asyncio.sleep(HEAD_START_SECONDS)
        environment, request = self._environment(), strategies.request_for(self._agent, text)
        opinions = await environment.router.classify(environment.settings, request)
        harder = bool(opinions) and opinions[-1].model == request.strong
        await self._record(SteerAssessed(id, harder, tuple(opinions)), lambda: id in self._unassessed())

    async def _record(self, event: Event, is_due: Callable[[], bool]) -> None:
        with contextlib.suppress(LuffError):  # The runner will meet the same fault.
            await self._journal.commit(lambda: [event] if is_due() else [])
