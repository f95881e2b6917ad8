"""Which model an agent is using, and how far it has got with a request that keeps failing."""

from msgspec import Struct, field

from luff.core import events as ev
from luff.core.chain import Chain


class Route(Struct):
    # For the session.
    chain: Chain = field(default_factory=Chain)  # without the models that are barred
    model: str | None = None
    previous: str | None = None
    pinned: str | None = None  # what the user said to stay on
    fell_back: bool = False
    switches: int = 0
    unfinished: bool = False  # The last turn had proved too hard for the fast model, and did not complete.
    configured: Chain = field(default_factory=Chain)
    # For the turn.
    routed: bool = False  # The router has had its say.
    picked: str | None = None
    escalated: bool = False
    raised: ev.EffortRaised | None = None
    settled: bool = False  # The model has been chosen, and holds until it fails.
    left: set[str] = field(default_factory=set)  # models given up on
    # For the request.
    failures: list[ev.ModelFailed] = field(default_factory=list)
    failure: ev.ModelFailed | None = None  # the last of them, until something is done about it
    question: ev.QuestionAsked | None = None
    answered: tuple[ev.QuestionAsked, ev.QuestionAnswered] | None = None
    retry_at: float = 0.0
    parkings: int = 0
    overflows: int = 0
    # For the model's replies.
    continuations: int = 0  # how many in a row have reached the output limit

    @property
    def preferred(self) -> str:
        return self.pinned or self.picked or self.chain.links[0].model

    @property
    def is_routable(self) -> bool:
        return self.chain.fast is not None and not self.pinned

    @property
    def is_saving(self) -> bool:
        """Whether the router has picked another model than the strong one."""
        return not self.pinned and self.preferred != self.chain.links[0].model

    @property
    def may_escalate(self) -> bool:
        return self.is_saving and self.model == self.picked and not self.escalated

    @property
    def upcoming(self) -> str:
        """The model that the next request most likely goes to."""
        return self.model if self.model and (self.settled or self.fell_back) else self.preferred

    @property
    def needs_decision(self) -> bool:
        return self.question is None and (self.failure is not None or not self.settled)

    def inherited(self) -> "Route":
        return Route(
            chain=self.chain,
            configured=self.configured,
            model=self.model,
            previous=self.previous,
            pinned=self.pinned,
            fell_back=self.fell_back,
            routed=True,
            picked=self.picked,
        )

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.ReplyFinished() if event.finish != "cut":
                self.failures, self.parkings, self.overflows = [], 0, 0
                self.continuations = self.continuations + 1 if event.finish == "length" else 0
            case ev.Routine():
                pass
            case ev.SessionCreated():
                self.chain = self.configured = event.config.chain
            case ev.SessionConfigured() if event.chosen or event.config.chain != self.configured:
                self.chain = self.configured = event.config.chain
                self.pinned, self.fell_back = None, False
                self.routed, self.picked, self.escalated, self.raised = False, None, False, None
                self._start_afresh()
            case ev.TurnStarted():
                self.routed, self.picked, self.escalated, self.raised = False, None, False, None
                self._start_afresh()
            case ev.TurnEnded():
                self.unfinished = event.outcome != "completed" and (self.escalated or self.raised is not None)
            case ev.ModelRouted():
                self.settled = self.routed = True
                self.escalated |= event.source == "escalation"
                if event.picked:
                    self.picked, self.fell_back = event.model, False
                self.model = self.model or event.model
            case ev.EffortRaised():
                self.raised = event
            case ev.ModelSwitched():
                if event.barred:
                    self.chain = self.chain.without(event.previous)
                    self.picked = None if self.picked == event.previous else self.picked
                self.model, self.previous, self.switches = event.model, event.previous, self.switches + 1
                self.pinned = event.model if event.stays else self.pinned
                self.fell_back, self.continuations = event.model != self.preferred, 0
                self.left |= {self.failure.model} if self.failure else set()
                self.failure = self.answered = None
            case ev.ModelFailed() if self.settled:  # Otherwise the user has chosen another model meanwhile.
                self.failures.append(event)
                self.failure = event
            case ev.ModelWaiting():
                if event.parked:
                    parkings = self.parkings
                    self._start_afresh()
                    self.parkings = parkings + 1
                self.failure, self.retry_at = None, event.until
            case ev.CompactionRequested(by_user=False):
                self.failure, self.overflows = None, self.overflows + 1
                self.failures = [each for each in self.failures if each.kind != "context_overflow"]
            case ev.ContextRebased() if event.fold:
                self.failures, self.parkings = [], 0
            case ev.ContextRebased() if self.failure and self.failure.refused:
                self.failure = None
            case ev.QuestionAsked(kind="model"):
                self.question, self.answered = event, None
            case ev.QuestionAnswered() | ev.QuestionWithdrawn() if self.question and self.question.id == event.id:
                self.answered = (self.question, event) if isinstance(event, ev.QuestionAnswered) else None
                self.question = None

    def hear_of(self, switch: ev.ModelSwitched) -> None:
        """Another agent has left a model. If it is this one's too, it chooses again, and so spares it a request."""
        if self.model == switch.previous and not self.failure:
            self.settled = False
            self.pinned = switch.model if switch.stays else self.pinned

    def _start_afresh(self) -> None:
        self.settled, self.left, self.failures = False, set(), []
        self.failure = self.answered = None
        self.retry_at, self.parkings, self.overflows, self.continuations = 0.0, 0, 0, 0
