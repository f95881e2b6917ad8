"""What is known of a session only from its whole journal. It is kept for the sessions that were looked at last."""

import asyncio
from collections import OrderedDict

from luff.core import events as ev
from luff.core.conversation import Call
from luff.core.state.session import SessionState
from luff.session import Session

KEPT = 16


class Outline:
    def __init__(self, id: str) -> None:
        self.state = SessionState(id)
        self.unstarted: dict[str, Call] = {}  # of all agents
        self.jobs: dict[str, Call] = {}
        self.retry: ev.ModelWaiting | None = None
        self.check: ev.CheckStarted | None = None
        self.ending: ev.TurnEnded | None = None  # of the last turn that did some work
        self.failures: dict[str, str] = {}  # of each model that has not replied since
        self.models: dict[str, None] = {}  # all that the session has had, in order
        self.changed_at = 0  # the seq of the last event that changed a file
        self.refreshes = 0  # of the prompt cache
        self._reading = asyncio.Lock()

    async def catch_up(self, session: Session) -> None:
        async with self._reading:
            async for events in session.stored(self.state.summary.seq):
                for event in events:
                    self._apply_to_calls(event)
                    self._apply_to_turn(event)
                    self.state.apply(event)

    def _apply_to_calls(self, event: ev.Event) -> None:
        match event:
            case ev.ReplyFinished():
                self.unstarted |= {call.id: call for call in event.calls}
            case ev.ToolReleased():
                self.unstarted[event.call] = Call(event.call, event.name, event.arguments)
            case ev.ToolStarted() | ev.ToolHeld():
                self.unstarted.pop(event.call, None)
            case ev.ToolBackgrounded():
                self.jobs[event.call] = Call(event.call, event.name, event.arguments)
            case ev.ToolFinished():
                self.unstarted.pop(event.call, None)
                self.jobs.pop(event.call, None)
                if event.changed:
                    self.changed_at = event.seq
            case ev.FilesRestored() | ev.SessionRewound() | ev.WorktreeEntered() | ev.WorktreeLeft():
                self.changed_at = event.seq
            case ev.TurnEnded():
                self.unstarted.clear()

    def _apply_to_turn(self, event: ev.Event) -> None:
        match event:
            case ev.SessionCreated() | ev.SessionConfigured():
                self.models |= dict.fromkeys(event.config.chain.models)
            case ev.CacheRefreshed():
                self.refreshes += 1
            case ev.ModelFailed():
                self.failures[event.model] = event.reason
            case ev.ReplyFinished():
                self.failures.pop(event.model, None)
            case ev.ModelWaiting(agent=None):
                self.retry = event
            case ev.CheckStarted(agent=None):
                self.check = event
            case ev.CheckFinished(agent=None):
                self.check = None
            case ev.StepStarted(agent=None):
                self.retry = self.check = None
            case ev.TurnEnded():
                self.retry = self.check = None
                if not self.state.summary.only_compacts:
                    self.ending = event


class Outlines:
    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[str, float], Outline] = OrderedDict()

    async def of(self, session: Session) -> Outline:
        """Level with the journal."""
        key = session.id, (await session.summary()).created  # An id can be used again after a deletion.
        outline = self._kept.get(key) or Outline(session.id)
        self._kept[key] = outline
        self._kept.move_to_end(key)
        if len(self._kept) > KEPT:
            self._kept.popitem(last=False)
        await outline.catch_up(session)
        return outline
