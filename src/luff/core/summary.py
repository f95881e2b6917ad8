"""The small part of a session's state. The store keeps it beside the journal, so a sender reads no history."""

from msgspec import Struct, field

from luff.core import attached, goals
from luff.core import events as ev
from luff.core.brake import Brake
from luff.core.conversation import Usage
from luff.core.effort import Effort
from luff.core.events import Config, Event, Outcome
from luff.core.text import describe_call, one_line


class Asked(Struct, frozen=True):
    kind: str = "approval"
    agent: str | None = None
    model: str | None = None  # the one that it offers
    seq: int = 0  # of its event, where that was stored in a later format than SQLite 2 and PostgreSQL 1
    about: str = ""  # on one line


class Summary(Struct):
    id: str
    seq: int = 0
    workspace: str = ""
    owner: str = ""
    preset: str | None = None
    queue: str = ev.DEFAULT_QUEUE
    config: Config = Config()
    budget: ev.Budget = ev.Budget()
    goal: ev.Goal | None = None
    mode_chosen: bool = False
    # The mode that the user last worked in, other than `plan`. One that they only passed through does not count.
    working_mode: ev.ApprovalMode | None = None
    plan_approved: bool = False
    pins: dict[str, int] = field(default_factory=dict)  # their sizes
    model: str | None = None  # the one in use
    model_reason: str | None = None
    model_picked: bool = False  # by the router
    usage: Usage = Usage()
    window: int = 0  # of the model that was last asked
    tokens: int = 0  # in the last request and its reply
    title: str = ""
    created: float = 0.0
    updated: float = 0.0
    turn: str | None = None
    outcome: Outcome | None = None  # of the last turn that ended
    cancelling: bool = False
    halted: bool = field(default=False, name="paused")  # after a cancel or a failure, until the user sends or resumes
    brake: Brake = field(default_factory=Brake)
    forbids: dict[str, str] = field(default_factory=dict)  # this session's own deny rules, by id
    resuming: bool = False  # a turn is to be opened even if no message waits
    compaction_asked: bool = False
    only_compacts: bool = False  # of the running turn
    compacting: bool = False
    waiting: int = 0
    replying: bool = False
    retrying: bool = False
    running: dict[str, str] = field(default_factory=dict)  # foreground calls, described
    jobs: set[str] = field(default_factory=set)
    questions: dict[str, tuple[str, ...]] = field(default_factory=dict)  # open ones, with their options
    asked: dict[str, Asked] = field(default_factory=dict)  # the same
    agents: dict[str, str] = field(default_factory=dict)  # the subagents at work, with their titles
    delegations: int = 0
    forked_from: tuple[str, ...] = ()  # the sessions whose events it began with
    restored: str = ""  # the id of the last undo, redo or rewind that changed files
    worktree: ev.Worktree | None = None
    worktree_changed: bool = False  # A call has changed a file there.

    @property
    def model_name(self) -> str:
        return self.model or next(iter(self.config.chain.models), "auto")

    @property
    def effort(self) -> Effort | None:
        """What the user has asked for, on the model in use."""
        return self.config.effort or self.config.chain.link(self.model_name).effort or self.config.usual_effort

    @property
    def model_questions(self) -> list[str]:
        return [id for id, asked in self.asked.items() if asked.kind == "model"]

    def asks(self, agent: str | None) -> str | None:
        """The kind of that agent's open question."""
        return next((asked.kind for asked in self.asked.values() if asked.agent == agent), None)

    @property
    def can_resume(self) -> bool:
        has_goal = self.goal is not None and (self.goal.paused or self.turn is None)
        return self.halted or has_goal or (self._is_unfinished and not self.resuming)

    @property
    def _is_unfinished(self) -> bool:
        is_working = self.turn is not None and not self.only_compacts
        return not is_working and (self.outcome in ("cancelled", "failed") or self.goal is not None)

    @property
    def busy(self) -> bool:
        """Whether a runner has a turn to carry on or to open."""
        return self.turn is not None or self.compaction_asked or self.has_work

    @property
    def has_work(self) -> bool:
        return not self.halted and (self.waiting > 0 or self.resuming)

    def stamp(self, event: Event, time: float) -> None:
        """Make `event` the next one of this session."""
        event.seq, event.time, event.session = self.seq + 1, time, self.id
        event.turn = event.turn or self.turn
        self.apply(event)

    def apply(self, event: Event) -> None:
        self.seq, self.updated = event.seq, event.time
        if type(event) in ev.DELTAS:
            return
        self.brake.apply(event)
        self._apply_to_all(event)
        if event.agent is None:
            self._apply_to_main(event)
            self.goal = goals.advance(self.goal, event)

    def _apply_to_all(self, event: Event) -> None:
        if usage := ev.spending(event):
            self.usage += usage
        match event:
            case ev.ToolFinished():
                self.running.pop(event.call, None)
                self.jobs.discard(event.call)
                self.worktree_changed |= self.worktree is not None and bool(event.changed)
            case ev.Routine():
                pass
            case ev.AgentStarted(agent=str(id)):
                self.agents[id], self.delegations = event.title, self.delegations + 1
            case ev.AgentEnded(agent=str(id)):
                del self.agents[id]
            case ev.ToolBackgrounded():
                self.running.pop(event.call, None)
                self.jobs.add(event.call)
            case ev.QuestionAsked():
                self.questions[event.id] = event.options
                self.asked[event.id] = Asked(event.kind, event.agent, event.model, event.seq, one_line(event.text, 120))
            case ev.QuestionAnswered() | ev.QuestionWithdrawn():
                del self.questions[event.id]
                self.asked.pop(event.id, None)

    def _apply_to_main(self, event: Event) -> None:
        match event:
            case ev.StepStarted():
                self.replying, self.retrying, self.window = True, False, event.window
                self.compaction_asked = self.compacting = False
            case ev.ReplyFinished(usage=usage):
                self.replying, self.tokens = False, usage.input_tokens + usage.output_tokens
            case ev.ToolStarted():
                self.running[event.call] = describe_call(event.name, event.subject)
            case ev.Routine():
                pass
            case ev.SessionCreated():
                self.workspace, self.owner, self.config = event.workspace, event.owner, event.config
                self.preset, self.queue, self.created = event.preset, event.queue, event.time
                self._note_working_mode()
            case ev.SessionConfigured():
                if event.chosen:
                    self.model = self.model_reason = None
                is_new_mode = event.config.approval_mode != self.config.approval_mode
                self.config = event.config
                self.mode_chosen |= event.mode_chosen
                if is_new_mode and not event.mode_chosen:
                    self._note_working_mode()
            case ev.SessionRenamed():
                self.title = event.title
            case ev.BudgetSet():
                self.budget = event.budget
            case ev.PlanApproved():
                self.plan_approved = True
            case ev.MessageEdited() if event.id in self.pins:
                self.pins[event.id] = len(event.text.encode())
            case ev.Forbidden():
                self.forbids[event.id] = event.rule
            case ev.Lifted():
                self.forbids.pop(event.id, None)
                self.pins.pop(event.id, None)
            case ev.SessionResumed(from_pause=False):
                self.halted = False
                self.resuming = (self.cancelling and not self.only_compacts) or self._is_unfinished
            case ev.SessionRewound():
                self.outcome, self.tokens, self.resuming = event.outcome, event.tokens, False
                if not self.waiting:
                    self.halted = event.outcome in ("cancelled", "failed")
            case ev.SessionForked():
                self.created, self.usage = event.time, Usage()
                self.forked_from += (event.source,)
            case ev.WorktreeEntered():
                self.workspace, self.worktree = event.workspace, event.worktree
            case ev.WorktreeLeft():
                self.workspace, self.worktree, self.worktree_changed = event.workspace, None, False
                self.restored = event.id
            case ev.FilesRestored():
                self.restored = event.id
            case ev.TurnStarted():
                self.turn, self.only_compacts = event.turn, event.only_compacts
                self.resuming &= event.only_compacts
            case ev.CompactionRequested():
                self.compaction_asked |= event.by_user
            case ev.CompactionStarted():
                self.compacting, self.retrying = True, False
            case ev.ContextRebased() if event.fold:
                self.compacting, self.tokens = False, event.tokens or 0
                self.compaction_asked &= event.fold.partial or event.fold.window is not None
            case ev.TurnEnded():
                self.turn, self.outcome = None, self.outcome if self.only_compacts else event.outcome
                self.compaction_asked &= event.outcome == "completed" and not self.only_compacts
                self.cancelling = self.retrying = self.compacting = False
                # A cancel paused the session when it was asked for; a message sent since then must still start.
                self.halted |= event.outcome == "failed"
            case ev.CancelRequested():
                self.cancelling, self.halted, self.resuming = self.turn is not None, True, False
            case ev.MessageAccepted():
                self.waiting += 1
                if event.pin:
                    self.pins[event.id] = len(event.text.encode())
                if event.origin == "user":
                    self.halted = False
                    self.title = self.title or one_line(attached.split(event.text)[0])
                    self._note_working_mode()
            case ev.MessageWithdrawn():
                self.waiting -= 1
                self.pins.pop(event.id, None)
            case ev.MessageDelivered():
                self.waiting -= 1
            case ev.ReplyDiscarded():
                self.replying = False
            case ev.ModelFailed():
                self.replying, self.retrying, self.compacting = False, True, False
            case ev.ModelRouted() | ev.ModelSwitched():
                self.model, self.model_reason, self.model_picked = event.model, event.reason, event.picked

    def _note_working_mode(self) -> None:
        config = self.config
        self.working_mode = config.after_plan if config.approval_mode == "plan" else config.approval_mode
