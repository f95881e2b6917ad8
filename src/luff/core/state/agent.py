"""The state of one agent, as a fold of its events.

Whatever a runner needs in order to carry on is here, even in mid-step: which calls have started, what is held, which
question is open. Each feature keeps its own part, with its own `apply`. This class hands every event to the parts, and
keeps what they all feed: the history, in which each call has its result right after it.

The fold works in place, so an event costs the same however long the history is. It reads nothing but the events, so
the state at any earlier point is the fold of the journal up to there.
"""

import math

from msgspec import Struct, field

from luff.core import events as ev
from luff.core.conversation import Entry, Input, Reply, estimate_tokens, size_of
from luff.core.effort import Effort
from luff.core.events import ApprovalMode, Event
from luff.core.history import History
from luff.core.state.assignment import Assignment
from luff.core.state.cache import CacheState
from luff.core.state.calls import Calls
from luff.core.state.checks import Checks
from luff.core.state.compaction import CompactionState
from luff.core.state.effects import Effects
from luff.core.state.files import KnownFiles
from luff.core.state.goal import GoalState
from luff.core.state.instructions import Instructions
from luff.core.state.messages import Inbox, Message
from luff.core.state.output import ExpectedOutput
from luff.core.state.plans import Plans
from luff.core.state.progress import Progress
from luff.core.state.request import RequestState
from luff.core.state.route import Route
from luff.core.state.standing import StandingOrders


class AgentState(Struct, kw_only=True):
    seq: int = 0  # of its last event
    config: ev.Config = field(default_factory=ev.Config)
    assignment: Assignment | None = None  # None for the main agent
    children: dict[str, "AgentState"] = field(default_factory=dict)  # the subagents that have yet to report
    delegations: int = 0  # how many subagents it has started

    inbox: Inbox = field(default_factory=Inbox)
    calls: Calls = field(default_factory=Calls)
    request: RequestState = field(default_factory=RequestState)
    route: Route = field(default_factory=Route)
    cache: CacheState = field(default_factory=CacheState)
    progress: Progress = field(default_factory=Progress)
    files: KnownFiles = field(default_factory=KnownFiles)
    instructions: Instructions = field(default_factory=Instructions)
    plans: Plans = field(default_factory=Plans)
    goal: GoalState = field(default_factory=GoalState)
    output: ExpectedOutput = field(default_factory=ExpectedOutput)
    checks: Checks = field(default_factory=Checks)
    standing: StandingOrders = field(default_factory=StandingOrders)
    effects: Effects = field(default_factory=Effects)
    compaction: CompactionState = field(default_factory=CompactionState)

    history: History = field(default_factory=History)
    sent: int = 0  # how many of its entries have been in a request, and so may never change
    due: bool = False  # It ends with something that the model has not answered.
    last_spoke: int = 0  # the seq of the last reply that had anything in it, or of the last question or plan
    last_answer: str = ""  # of any turn
    untold: list[Event] = field(default_factory=list)  # what has happened, and the next request is to say
    mode_in_last_step: ApprovalMode | None = None
    _deferred: list[str] = field(default_factory=list)  # input that waits for the step's results

    @property
    def id(self) -> str | None:
        """None for the main agent."""
        return self.assignment.start.agent if self.assignment else None

    @property
    def title(self) -> str:
        return self.assignment.start.title if self.assignment else ""

    @property
    def brief(self) -> ev.Brief:
        return self.assignment.start.brief if self.assignment else ev.Brief()

    @property
    def ending(self) -> ev.AgentEnded | None:
        return self.assignment.ending if self.assignment else None

    @property
    def is_stopping(self) -> bool:
        """It is a subagent that has been told to stop."""
        return self.assignment is not None and self.assignment.is_stopping

    @property
    def effort(self) -> Effort | None:
        """Of the next request."""
        route = self.route
        raised = route.raised.effort if route.raised and route.raised.model == route.upcoming else None
        chosen = self.brief.effort or self.config.effort
        return chosen or raised or route.chain.link(route.upcoming).effort or self.config.usual_effort

    @property
    def escalation(self) -> str | None:
        """Why the turn should leave the fast model, if it should."""
        if not self.route.may_escalate:
            return None
        if self.config.approval_mode == "plan" and not self.id:
            return "plan mode was turned on"
        return self.progress.evidence.verdict(self.progress.repeats)

    def tokens(self, window: int) -> int:
        """About how large the next request to a model with that window is."""
        arriving = (message for message in self.inbox.waiting.values() if message.when != "later")
        steers = sum(min(size_of(Input(each.text, each.images)), window * 2) for each in arriving)
        estimate = estimate_tokens(self.request.context_size + self.history.size_for(window) + steers)
        return estimate + (self.request.miscount if window == self.request.window else 0)

    def steers_since_held(self, call: str) -> list[Message]:
        """What the user has said to all agents since a steer first held this call."""
        since = self.calls.held_since.get(call, math.inf)
        return [each for each in self.inbox.said if each.since >= since and each.to is None]

    def child_for(self, call: str) -> "AgentState | None":
        return next((it for it in self.children.values() if it.assignment and it.assignment.start.call == call), None)

    def apply(self, event: Event) -> None:
        self.seq = event.seq or self.seq
        if type(event) in ev.PASSING:
            self.request.apply(event)
            return
        if type(event) is ev.ToolStarted and not self.effects.steers:  # No other part has a case for it.
            self.calls.apply(event, ())
            return
        self._before_the_parts(event)
        self.inbox.apply(event, is_subagent=self.assignment is not None, turn_is_opening=self.progress.opening)
        if self.effects.steers:
            self.effects.apply(event, self.calls)
        self.calls.apply(event, self.inbox.steers if type(event) is ev.ToolHeld else ())
        self.compaction.apply(event, turn_only_compacts=self.progress.only_compacts)
        self.request.apply(event)
        self.route.apply(event)
        self.progress.apply(event)
        self.files.apply(event)
        self.plans.apply(event)
        self.goal.apply(event)
        self.checks.apply(event)
        self.standing.apply(event)
        self.instructions.apply(event)
        self.cache.apply(event)
        self.output.apply(event)
        if self.assignment:
            self.assignment.apply(event)
        self._apply_to_history(event)

    def _before_the_parts(self, event: Event) -> None:
        """What one part needs to know of another, as that stood before this event."""
        match event:
            case ev.Routine():
                pass
            case ev.MessageDelivered():
                message = self.inbox.waiting[event.id]
                self.progress.note_delivery(message)
                self.standing.note_delivery(message)
                self.output.note_delivery(message, is_prompt=self.progress.opening)
                if message.is_the_users and (self.id or not self.progress.opening):
                    self.effects.note_delivery(message, self.calls)
            case ev.MessageAccepted() | ev.MessageEdited() if self.inbox.makes_a_steer(event):
                to = event.to if isinstance(event, ev.MessageAccepted) else self.inbox.waiting[event.id].to
                if to in (None, ev.MAIN):
                    self.progress.evidence.steered(event.id, event.text)
            case ev.ReplyDiscarded() | ev.ModelFailed() if self.request.draft is not None:
                self.progress.steps -= 1  # A request that failed is no step.
            case ev.TurnEnded(outcome="completed") if not self.progress.only_compacts:
                self.inbox.task = ""
            case ev.TurnStarted():
                unfinished = self.progress.beginning
                self.progress = Progress(started=event.time, only_compacts=event.only_compacts, beginning=unfinished)

    def _apply_to_history(self, event: Event) -> None:
        match event:
            case ev.StepStarted():
                self.sent = len(self.history.entries)
                self.mode_in_last_step, self.untold = self.config.approval_mode, []
            case ev.ReplyFinished():
                self._add_reply(event)
            case ev.ToolAnswered():
                if isinstance(event, ev.ToolFinished) and (child := self.child_for(event.call)):
                    del self.children[child.id or ""]
                if self.calls.all_have_results:
                    self._add_results()
            case ev.Routine():
                pass
            case ev.InputAdded():
                self._add_input(event.text)
                if self.inbox.task_at is None:
                    self.inbox.task_at = len(self.history.entries) - 1
            case ev.ContextSet():
                self._rebase(event)
            case ev.SessionCreated() | ev.SessionConfigured():
                if event.config.sandbox and not self.config.sandbox:
                    self.untold.append(event)
                self.config = event.config
            case ev.QuestionAsked(kind="agent" | "plan", server=None) | ev.PlanPresented():
                self.last_spoke = event.seq
            case ev.FilesRestored(is_of_rewind=False) | ev.Forbidden() | ev.Lifted() | ev.GuideFound():
                self.untold.append(event)
            case ev.WorktreeEntered() | ev.WorktreeLeft():
                self.untold.append(event)
            case ev.FilesChanged() if event.guarded:
                self.untold.append(event)
            # Sent the very same request, a model is likely to fail in the very same way.
            case ev.ModelFailed(kind="incomplete") if not self.compaction.is_summarising:
                self.untold.append(event)
            case ev.TurnEnded():  # Whatever the next turn is about, it is not to try that reply again.
                self.untold = [each for each in self.untold if not isinstance(each, ev.ModelFailed)]

    def _add_input(self, text: str) -> None:
        if self.calls.current:  # Nothing may stand between a call and its result.
            self._deferred.append(text)
            return
        images, entries = self.inbox.take_images(), self.history.entries
        if len(entries) > self.sent and isinstance(last := entries[-1], Input):
            self.history.pop()
            text, images = f"{last.text}\n\n{text}", last.images + images
        self._append(Input(text, images))
        self.inbox.note_place(len(self.history.entries) - 1)

    def _add_reply(self, event: ev.ReplyFinished) -> None:
        is_cut = event.finish == "cut"
        self._append(Reply(event.model, event.text, event.calls, event.opaque, is_cut, self.request.effort))
        self.due = is_cut or event.is_to_be_continued
        self.last_answer = self.progress.answer
        if event.text.strip() or event.calls:
            self.last_spoke = event.seq
        self.request.calibrate(event.usage, self.history.size_for(self.request.window))

    def _add_results(self) -> None:
        """A call that `run_held` released has its result inside that of `run_held`."""
        ended = self.calls.end_step()
        for each in ended:
            if each.result and each.parent is None:
                self._append(each.result)
        while self._deferred:
            self._add_input(self._deferred.pop(0))
        self.progress.note_step(ended, has_jobs=bool(self.calls.jobs))

    def _rebase(self, event: ev.ContextSet) -> None:
        self.history.drop_signatures()
        if isinstance(event, ev.ContextRebased) and event.drops_images:
            self.history.drop_images()
        if isinstance(event, ev.ContextRebased) and event.fold:
            self.history.add_compaction(event.fold)

    def _append(self, entry: Entry) -> None:
        self.history.append(entry)
        self.due = True
