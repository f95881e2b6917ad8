"""The whole state of a session: its summary, and a thread for each of its agents. This tells each what concerns it."""

from msgspec.structs import replace

from luff.core import events as ev
from luff.core.events import Event, strictest
from luff.core.route import Route
from luff.core.summary import Summary
from luff.core.thread import Progress, Thread


class SessionState:
    def __init__(self, id: str) -> None:
        self.summary, self.main = Summary(id), Thread()
        self.questions: dict[str, ev.QuestionAsked] = {}
        self.grants: set[str] = set()

    @property
    def subagents(self) -> list[Thread]:
        """Those that are still at work."""
        return [child for child in self.main.children.values() if not child.ending]

    def cache_key(self, thread: Thread) -> str:
        """For the provider's cache of this agent's history."""
        return f"{self.summary.id}{thread.agent or ''}-{thread.route.switches}"

    def apply(self, event: Event) -> None:
        self.summary.apply(event)
        main = self.main
        match event:
            case ev.AgentStarted(agent=str(id)):
                main.children[id], main.delegations = self._born(event), main.delegations + 1
            case ev.MessageEdited() | ev.MessageWithdrawn():
                for thread in (main, *self.subagents):
                    if event.id in thread.waiting:
                        thread.apply(event)
            case Event(agent=None):
                main.apply(event)
                for child in self.subagents:
                    _pass_down(event, child)
            case Event(agent=str(id)) if id in main.children:
                self._apply_to_subagent(event, id, main.children[id])
        self._note(event)

    def _born(self, event: ev.AgentStarted) -> Thread:
        main = self.main
        if slot := main.slot(event.call):
            slot.agent, slot.read_only = event.agent, True  # Subagents work side by side, as reads do.
        # It starts from the parent's model, so that what the user has said about fallbacks is not asked again.
        return Thread(
            start=event,
            config=_narrowed(main.config, event.brief),
            route=Route(event.brief.chain) if event.brief.chain else main.route.inherited(),
            task=event.task,
            pins=list(main.pins),
            said=[replace(steer, place=None) for steer in main.steers_since_held(event.call)],
            untold=[ev.SessionConfigured(main.config)] * main.config.sandbox,
            call_ids=main.call_ids,
            progress=Progress(event.time, terms=replace(main.progress.terms, max_steps=None)),
        )

    def _apply_to_subagent(self, event: Event, id: str, child: Thread) -> None:
        turn, steps = self.main.progress, child.progress.steps
        child.apply(event)
        turn.delegated_steps += child.progress.steps - steps
        if usage := ev.spending(event):
            turn.usage += usage
        match event:
            case ev.StepStarted():
                child.progress.others_steps = turn.steps + turn.delegated_steps - child.progress.steps
            case ev.MessageForwarded():
                message = self.main.waiting[event.id]
                child.waiting[event.id] = replace(message, terms=None, goal=None, copies=())
                message.copies += (id,)
            case ev.MessageSeen() if kept := self.main.waiting.get(event.id):
                kept.heeded |= kept.to == id
            case ev.MessageMissed() if kept := self.main.waiting.get(event.id):
                kept.copies = tuple(each for each in kept.copies if each != id)

    def _note(self, event: Event) -> None:
        match event:
            case ev.StepStarted(agent=None):
                self.main.progress.others_steps = self.main.progress.delegated_steps
            case ev.ModelSwitched() if event.kind:
                for thread in (self.main, *self.subagents):
                    thread.route.hear_of(event)
            case ev.ToolFinished():
                self.main.progress.changed |= dict.fromkeys(event.changed)
            case ev.QuestionAsked():
                self.questions[event.id] = event
            case ev.QuestionWithdrawn():
                del self.questions[event.id]
            case ev.QuestionAnswered():
                grant = self.questions.pop(event.id).grant
                if grant and event.answer == "always":
                    self.grants.add(grant)


def _pass_down(event: Event, child: Thread) -> None:
    match event:
        case ev.SessionConfigured():
            child.apply(
                ev.SessionConfigured(_narrowed(event.config, child.brief), event.chosen and not child.brief.chain)
            )
        case ev.JobStopRequested():
            child.apply(event)
            child.stopping |= child.start is not None and child.start.call == event.call


def _narrowed(config: ev.Config, brief: ev.Brief) -> ev.Config:
    mode = strictest(config.approval_mode, brief.approval_mode)
    return replace(config, chain=brief.chain or config.chain, approval_mode=mode)
