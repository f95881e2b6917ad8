"""A session as the terminal knows it: the runtime's own fold of its events, and what only a viewer cares about."""

from collections import Counter, defaultdict

from msgspec import Struct, field

from luff.core import events as ev
from luff.core.conversation import Usage
from luff.core.events import Event
from luff.core.state.agent import AgentState
from luff.core.state.calls import Job
from luff.core.state.messages import Message
from luff.core.state.session import SessionState
from luff.presentation.effects import EffectTeller


class Totals(Struct):
    usage: defaultdict[str, Usage] = field(default_factory=lambda: defaultdict(Usage))  # by model
    events: Counter[str] = field(default_factory=Counter)
    refreshes: Usage = field(default_factory=Usage)  # the part of it that only kept a cache alive
    steer_waits: list[float] = field(default_factory=list)  # seconds from sending to delivery

    @property
    def cost(self) -> float | None:
        return sum(self.usage.values(), Usage()).cost


class View:
    def __init__(self, id: str) -> None:
        self.state, self.totals = SessionState(id), Totals()
        self.summary, self.main = self.state.summary, self.state.main
        self.acknowledgements: dict[str, ev.MessageAcknowledged] = {}
        self.pinned: set[str] = set()
        self.addressees: dict[str, str] = {}
        self.started: dict[str, float] = {}  # of each call that has not ended
        self.progress: dict[str, str] = {}
        self.switch: ev.ModelSwitched | None = None  # the one that led to the model in use
        self.wait: ev.ModelWaiting | None = None
        self.answer = ""
        self.effects = EffectTeller()

    @property
    def waiting(self) -> list[Message]:
        """The user's messages that an agent which they are for has yet to get."""
        agents = (*self.state.subagents, self.main)
        found = {it.id: it for each in agents for it in each.inbox.waiting.values() if not it.is_relayed}
        return [message for message in found.values() if message.origin == "user"]

    @property
    def jobs(self) -> dict[str, Job]:
        """Those of every agent, other than the subagents themselves."""
        agents = (self.main, *self.state.subagents)
        return {id: job for each in agents for id, job in each.calls.jobs.items() if not job.agent}

    def awaiting(self, message: Message) -> list[str]:
        """The agents that have yet to get this message."""
        agents = [each.id or ev.MAIN for each in (self.main, *self.state.subagents) if message.id in each.inbox.waiting]
        return [message.to] if message.to in agents else agents

    def agent_of(self, event: Event) -> AgentState:
        return self.main.children.get(event.agent or "", self.main)

    def apply(self, event: Event) -> None:
        self.totals.events[event.type] += 1
        self.effects.apply(event)
        match event:
            case ev.ReplyFinished():
                self.totals.usage[event.model] += event.usage
                self.answer = event.text if event.text.strip() and not event.agent else self.answer
            case ev.ToolStarted():
                self.started[event.call] = event.time
            case ev.ToolFinished():
                self.started.pop(event.call, None)
                self.progress.pop(event.call, None)
            case ev.Routine():
                pass
            case ev.MessageDelivered(origin="user", agent=None):
                message = self.main.inbox.waiting[event.id]
                if message.in_turn and event.when != "later":
                    self.totals.steer_waits.append(event.time - message.since)
            case ev.MessageAccepted():
                if event.pin:
                    self.pinned.add(event.id)
                if event.to:
                    self.addressees[event.id] = event.to
            case ev.MessageAcknowledged():
                self.acknowledgements[event.id] = event
                if event.model and event.usage:
                    self.totals.usage[event.model] += event.usage
            case ev.ModelRouted() | ev.SteerAssessed():
                for opinion in event.opinions:
                    if opinion.asked and opinion.usage:
                        self.totals.usage[opinion.asked] += opinion.usage
            case ev.CacheRefreshed():
                self.totals.usage[event.model] += event.usage
                self.totals.refreshes += event.usage
            case ev.ModelFailed(usage=Usage() as usage):
                self.totals.usage[event.model] += usage
            case ev.ContextRebased(usage=Usage() as usage):
                self.totals.usage[self.agent_of(event).route.upcoming] += usage
            case ev.SessionForked():
                self.totals = Totals()
            case ev.ToolProgress() if event.call in self.started:
                self.progress[event.call] = event.text
            case ev.ModelSwitched(agent=None):
                self.switch = event
            case ev.ModelWaiting(agent=None):
                self.wait = event
        self.state.apply(event)
