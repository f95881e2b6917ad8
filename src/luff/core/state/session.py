"""The whole state of a session: its summary, and the state of each agent. It hands each agent its events."""

import bisect
import copy

from msgspec.structs import replace

from luff.core import events as ev
from luff.core.events import Event, strictest
from luff.core.state.agent import AgentState
from luff.core.state.assignment import Assignment
from luff.core.state.calls import Calls
from luff.core.state.going_back import go_back
from luff.core.state.messages import Inbox
from luff.core.state.progress import Progress
from luff.core.state.route import Route
from luff.core.summary import Summary
from luff.core.verdicts import RULES

COPY_EVERY = 500  # events


class SessionState:
    def __init__(self, id: str) -> None:
        self.summary, self.main = Summary(id), AgentState()
        self.questions: dict[str, ev.QuestionAsked] = {}
        self.grants: set[str] = set()  # what "always" has allowed, other than by rules
        self.allows: tuple[str, ...] = ()  # this session's own allow rules
        self.events: list[Event] = []  # all but the deltas, since a rewind folds them again
        self._copies: list[SessionState] = []  # in order, so that no such fold is long, or crosses an earlier rewind

    @property
    def subagents(self) -> list[AgentState]:
        """Those that are still at work."""
        return [child for child in self.main.children.values() if not child.ending]

    def cache_key(self, agent: AgentState) -> str:
        """For the provider's cache of this agent's history."""
        return f"{self.summary.id}{agent.id or ''}-{agent.route.switches}"

    def at(self, seq: int) -> "SessionState":
        """A new state, as this one was just after that event."""
        start = next((each for each in reversed(self._copies) if each.summary.seq <= seq), None)
        state = start._copy() if start else SessionState(self.summary.id)
        for event in self._events_after(state.summary.seq):
            if event.seq > seq:
                break
            state.apply(event)
            if len(state.events) % COPY_EVERY == 0 and state.events:
                bisect.insort(self._copies, state._copy(), key=lambda each: each.summary.seq)
        return state

    def apply(self, event: Event) -> None:
        self.summary.apply(event)
        if type(event) not in ev.PASSING:
            self.events.append(event)
        main = self.main
        match event:
            case ev.Routine() if event.agent is None:
                main.apply(event)
            case ev.AgentStarted(agent=str(id)):
                main.children[id], main.delegations = self._born(event), main.delegations + 1
            case ev.SessionRewound():
                main.apply(event)
                go_back(main, self.at(min(event.to, event.seq - 1)).main, event, self._events_after(event.to))
                self._copies.append(self._copy())
            case ev.MessageEdited() | ev.MessageWithdrawn():
                for agent in (main, *self.subagents):
                    if event.id in agent.inbox.waiting:
                        agent.apply(event)
            case Event(agent=None):
                main.apply(event)
                for child in self.subagents:
                    _pass_down(event, child)
            case Event(agent=str(id)) if id in main.children:
                self._apply_to_subagent(event, id, main.children[id])
        self._note(event)

    def _events_after(self, seq: int) -> list[Event]:
        return self.events[bisect.bisect_right(self.events, seq, key=lambda event: event.seq) :]

    def _copy(self) -> "SessionState":
        state = SessionState(self.summary.id)
        state.summary, state.main, state.questions = copy.deepcopy((self.summary, self.main, self.questions))
        state.grants, state.allows = set(self.grants), self.allows
        return state

    def _born(self, event: ev.AgentStarted) -> AgentState:
        main = self.main
        if call_state := main.calls.find(event.call):
            call_state.agent, call_state.read_only = event.agent, True  # Subagents work side by side, as reads do.
        # It starts from the parent's model, so that what the user has said about fallbacks is not asked again.
        return AgentState(
            assignment=Assignment(event),
            config=_narrowed(main.config, event.brief),
            route=Route(chain, configured=chain) if (chain := event.brief.chain) else main.route.inherited(),
            inbox=Inbox(
                task=event.task,
                said=[replace(steer, place=None) for steer in main.steers_since_held(event.call)],
            ),
            untold=[ev.SessionConfigured(main.config)] if main.config.sandbox else [],
            standing=main.standing.copy(),
            calls=Calls(ids=main.calls.ids),
            progress=Progress(started=event.time, terms=replace(main.progress.terms, max_steps=None)),
        )

    def _apply_to_subagent(self, event: Event, id: str, child: AgentState) -> None:
        turn, steps = self.main.progress, child.progress.steps
        child.apply(event)
        turn.delegated_steps += child.progress.steps - steps
        if usage := ev.spending(event):
            turn.usage += usage
        match event:
            case ev.StepStarted():
                child.progress.others_steps = turn.steps + turn.delegated_steps - child.progress.steps
            case ev.MessageForwarded():
                message = self.main.inbox.waiting[event.id]
                child.inbox.waiting[event.id] = replace(message, terms=None, goal=None, copies=())
                message.copies += (id,)
            case ev.MessageSeen() if kept := self.main.inbox.waiting.get(event.id):
                kept.heeded |= kept.to == id
            case ev.MessageMissed() if kept := self.main.inbox.waiting.get(event.id):
                kept.copies = tuple(each for each in kept.copies if each != id)

    def _note(self, event: Event) -> None:
        match event:
            case ev.StepStarted(agent=None):
                self.main.progress.others_steps = self.main.progress.delegated_steps
            case ev.ToolFinished():
                self.main.progress.changed |= dict.fromkeys(event.changed)
            case ev.Routine():
                pass
            case ev.ModelSwitched() if event.kind:
                for agent in (self.main, *self.subagents):
                    agent.route.hear_of(event)
            case ev.QuestionAsked():
                self.questions[event.id] = event
            case ev.QuestionWithdrawn():
                del self.questions[event.id]
            case ev.QuestionAnswered():
                question = self.questions.pop(event.id)
                if event.answer == "always" and question.grant == RULES:
                    self.allows = tuple(dict.fromkeys([*self.allows, *question.rules]))
                elif event.answer == "always" and question.grant:
                    self.grants.add(question.grant)
            case ev.Allowed():
                self.allows = tuple(dict.fromkeys([*self.allows, event.rule]))
            case ev.Revoked():
                self.allows = tuple(rule for rule in self.allows if rule != event.rule)
                self.grants.discard(event.rule)


def _pass_down(event: Event, child: AgentState) -> None:
    match event:
        case ev.SessionConfigured():
            child.apply(
                ev.SessionConfigured(_narrowed(event.config, child.brief), event.chosen and not child.brief.chain)
            )
        case ev.JobStopRequested() | ev.Forbidden() | ev.Lifted():
            child.apply(event)


def _narrowed(config: ev.Config, brief: ev.Brief) -> ev.Config:
    mode = strictest(config.approval_mode, brief.approval_mode)
    return replace(config, chain=brief.chain or config.chain, approval_mode=mode)
