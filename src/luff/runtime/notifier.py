"""Running the `notify` hooks. They decide nothing, so no turn waits for them."""

import asyncio
import contextlib
from collections.abc import Callable

from luff.assembly.environment import Environment
from luff.core import events as ev
from luff.core.conversation import storable
from luff.core.state.session import SessionState
from luff.errors import LuffError
from luff.presentation.alerts import Alert, alert_for
from luff.store import Store
from luff.tools import hooks
from luff.tools.processes import Processes

# A question that is answered sooner was answered by a program, or by someone who is there.
QUESTION_SECONDS = 0.5


class Notifier:
    def __init__(self, store: Store, environment: Callable[[], Environment]) -> None:
        self._store, self._environment = store, environment
        self._tasks: set[asyncio.Task[None]] = set()

    def observe(self, state: SessionState, event: ev.Event) -> None:
        if isinstance(event, ev.PASSING):
            return
        alert = alert_for(event, state, is_watched=not self._environment().is_detached())
        if alert and self._environment().hooked("notify", None):
            task = asyncio.create_task(self._notify(state, event, alert))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        """Each hook has a time-out."""
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _notify(self, state: SessionState, event: ev.Event, alert: Alert) -> None:
        environment, summary = self._environment(), state.summary
        about = {"session": summary.id, "turn": event.turn, "agent": event.agent, "workspace": summary.workspace}
        about |= {"title": summary.title, "reason": alert.reason, "text": alert.text}
        if isinstance(event, ev.QuestionAsked):
            await asyncio.sleep(QUESTION_SECONDS)
            if event.id not in state.questions:
                return
            about["question"] = event.id
        processes = Processes(environment.shell, environment.workspace.root, lambda: environment.secret_variables)
        try:
            heard = await hooks.ask(environment.hooks, "notify", about, processes)
        finally:
            await processes.close()
        with contextlib.suppress(LuffError):
            await self._store.record(summary.id, lambda *now: [ev.Notice(storable(fault)) for fault in heard.faults])
