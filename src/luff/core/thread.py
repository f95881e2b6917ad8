"""The state of one agent, as a fold of its events.

Whatever a runner needs in order to carry on is here, even in mid-step: which calls have started, what is held,
which question is open, what each file held when it was read. The fold works in place, so an event costs the same
however long the history is.
"""

import itertools
import math
import re
from collections.abc import Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from luff.core import events as ev
from luff.core import goals
from luff.core.conversation import (
    Call,
    Context,
    Entry,
    Image,
    Input,
    Reply,
    ToolResult,
    Usage,
    estimate_tokens,
    size_of,
)
from luff.core.events import ApprovalMode, Event, Origin, When
from luff.core.evidence import Evidence
from luff.core.history import History
from luff.core.known_files import KnownFiles
from luff.core.plan import Item
from luff.core.route import Route

_SLEEPS = re.compile(r"(?<![\w./-])(sleep|Start-Sleep)\s+\S")


class Message(Struct):
    id: str
    text: str
    when: When
    origin: Origin
    written: int  # the seq at which its text was last written
    since: float  # the time at which it got its timing
    in_turn: bool  # sent while a turn was running
    images: tuple[Image, ...]
    terms: ev.Terms | None
    pin: bool
    to: str | None = None
    goal: ev.Goal | None = None
    copies: tuple[str, ...] = ()  # the subagents that have it too
    heeded: bool = False  # The subagent that it is addressed to has seen it.
    place: int | None = None  # in the history, once it is there

    @property
    def is_relayed(self) -> bool:
        """It is a subagent's, and the main agent is only told of it."""
        return self.to in self.copies

    @property
    def joins_next_step(self) -> bool:
        """A relayed one stays until its subagent has seen it, so that it can still become the main agent's own."""
        return self.when != "later" and (self.heeded or not self.is_relayed)

    @property
    def interrupts(self) -> bool:
        return self.origin == "user" and self.when in ("now", "next") and not self.is_relayed


class Slot(Struct):
    """One call of the current step, on its way to a result."""

    call: Call
    parent: str | None = None  # the `run_held` call that released it
    agent: str | None = None  # the subagent that carries it out
    started: float | None = None
    read_only: bool = False
    hook: ev.CheckFinished | None = None
    question: ev.QuestionAsked | None = None
    asked: ev.QuestionAsked | None = None  # the last question, which is all that its answer approves
    answer: ev.QuestionAnswered | None = None
    result: ToolResult | None = None
    denied: bool = False

    @property
    def pending(self) -> bool:
        return self.started is None and self.result is None

    @property
    def running(self) -> bool:
        return self.started is not None and self.result is None


class Job(Struct):
    call: Call
    steered: bool  # a steer moved it aside, so its turn waits for it
    agent: str | None = None
    cancelled: bool = False
    warned: bool = False  # The model has been told that it will be stopped.


class Progress(Struct):
    """What the current turn, or a subagent, has used and said. A turn's usage includes that of its subagents."""

    started: float = 0.0
    only_compacts: bool = False
    opening: bool = True
    steps: int = 0
    delegated_steps: int = 0
    others_steps: int = 0  # how many the turn's other agents had taken when this one's last began
    terms: ev.Terms = field(default_factory=ev.Terms)
    usage: Usage = field(default_factory=Usage)
    answer: str = ""
    beginning: str = ""  # the text of the replies that reached the output limit, and that the next one continues
    last_step: Sequence[tuple[str, object, str]] = ()  # of each call, its name, arguments and result
    repeats: int = 0  # steps in a row with the same calls and the same results
    unacknowledged: dict[str, Message] = field(default_factory=dict)
    changed: dict[str, None] = field(default_factory=dict)  # files, in order
    idle_rounds: int = 0  # how often the goal has kept the turn going since the last call
    blocked: str = ""
    stop_hooked: bool = False
    evidence: Evidence = field(default_factory=Evidence)


class Thread(Struct):
    """One agent's conversation."""

    start: ev.AgentStarted | None = None  # of a subagent, with the next three
    stopping: bool = False
    missed: list[str] = field(default_factory=list)
    ending: ev.AgentEnded | None = None
    children: dict[str, "Thread"] = field(default_factory=dict)  # the subagents that have yet to report
    delegations: int = 0
    context: Context | None = None
    basis: str = ""
    rebases: int = 0
    config: ev.Config = field(default_factory=ev.Config)
    mode_in_last_step: ApprovalMode | None = None
    history: History = field(default_factory=History)
    said: list[Message] = field(default_factory=list)  # the user's delivered messages, without their images
    plan: tuple[Item, ...] = ()
    plan_ids: int = 0  # how many have been given out
    proposal: ev.PlanPresented | None = None  # until it is approved or sent back
    approved: str = ""
    turns_since_approval: int = 0
    last_answer: str = ""  # of any turn
    task: str = ""  # the prompt of the turn that is running, or was left unfinished
    task_at: int | None = None  # its place in the history
    goal: ev.Goal | None = None
    reports_goals: bool = False  # It has the tool for that, from its first goal on.
    checks: dict[str, ev.CheckStarted] = field(default_factory=dict)  # those that are running
    untold: list[Event] = field(default_factory=list)  # what has happened, and the next request is to say
    pins: list[str] = field(default_factory=list)
    compaction: ev.CompactionRequested | None = None  # until it is complete
    summarising: bool = False  # The last request was for a summary.
    sent: int = 0  # how many entries have been in a request, and so may never change
    context_size: int = 0
    window: int = 0  # of the model that was last asked
    # The provider's own count of the last request and its reply, less our estimate of them.
    miscount: int = 0
    arriving: tuple[Image, ...] = ()  # of the messages just delivered
    waiting: dict[str, Message] = field(default_factory=dict)
    unseen: list[Message] = field(default_factory=list)
    owes_user: bool = False  # a user's message is in the history, and no whole reply to it is
    due: bool = False  # the history ends with something that the model has not answered
    draft: list[str] | None = None  # the text so far, while a request is open
    last_spoke: int = 0  # the seq of the last reply that had anything in it
    slots: list[Slot] = field(default_factory=list)
    deferred: list[str] = field(default_factory=list)
    call_ids: set[str] = field(default_factory=set)
    held: dict[str, Call] = field(default_factory=dict)
    held_since: dict[str, float] = field(default_factory=dict)  # the time of the first steer that held each
    jobs: dict[str, Job] = field(default_factory=dict)
    files: KnownFiles = field(default_factory=KnownFiles)
    progress: Progress = field(default_factory=Progress)
    route: Route = field(default_factory=Route)

    @property
    def agent(self) -> str | None:
        return self.start.agent if self.start else None

    @property
    def title(self) -> str:
        return self.start.title if self.start else ""

    @property
    def brief(self) -> ev.Brief:
        return self.start.brief if self.start else ev.Brief()

    @property
    def has_open_tasks(self) -> bool:
        return any(item.status in ("pending", "in_progress") for item in self.plan)

    @property
    def escalation(self) -> str | None:
        """Why the turn should leave the fast model, if it should."""
        if not self.route.may_escalate:
            return None
        if self.config.approval_mode == "plan" and not self.agent:
            return "plan mode was turned on"
        return self.progress.evidence.verdict(self.progress.repeats)

    def tokens(self, window: int) -> int:
        """About how large the next request to a model with that window is."""
        arriving = (message for message in self.waiting.values() if message.when != "later")
        steers = sum(min(size_of(Input(each.text, each.images)), window * 2) for each in arriving)
        estimate = estimate_tokens(self.context_size + self.history.size_for(window) + steers)
        return estimate + (self.miscount if window == self.window else 0)

    def slot(self, call: str) -> Slot | None:
        return next((slot for slot in self.slots if slot.call.id == call), None)

    @property
    def said_to_it(self) -> list[Message]:
        """The user's messages, without those that were for a subagent."""
        return [message for message in self.said if not message.is_relayed]

    def steers_since_held(self, call: str) -> list[Message]:
        """What the user has said to all agents since a steer first held this call."""
        since = self.held_since.get(call, math.inf)
        return [each for each in self.said if each.since >= since and each.to is None]

    def child_for(self, call: str) -> "Thread | None":
        return next((child for child in self.children.values() if child.start and child.start.call == call), None)

    def apply(self, event: Event) -> None:
        self.route.apply(event)
        self.files.apply(event)
        self.progress.evidence.apply(event)
        self._apply_to_checks(event)
        if isinstance(event, ev.TurnEnded):  # Whatever the next turn is about, it is not to try that reply again.
            self.untold = [each for each in self.untold if not isinstance(each, ev.ModelFailed)]
        if usage := ev.spending(event):
            self.progress.usage += usage
        match event:
            case ev.TextDelta() if self.draft is not None:
                self.draft.append(event.text)
            case ev.MessageEvent():
                self._apply_message(event)
            case ev.ToolEvent():
                self._apply_tool(event)
            case ev.ContextSet():
                self._set_context(event)
            case ev.SessionCreated() | ev.SessionConfigured():
                self.untold += [event] * (event.config.sandbox and not self.config.sandbox)
                self.config = event.config
                self.proposal = self.proposal if event.config.approval_mode == "plan" else None
            case ev.JobStopRequested() if event.call in self.jobs:
                self.jobs[event.call].cancelled = True
            case ev.TurnStarted():
                self.progress = Progress(event.time, event.only_compacts, beginning=self.progress.beginning)
                self.turns_since_approval += not event.only_compacts
            case ev.PlanUpdated():
                self.plan = event.items
                self.plan_ids += sum(change.what == "added" for change in event.changes)
            case ev.FilesRestored():
                self.untold.append(event)
            case ev.PlanPresented():
                self.proposal = event
            case ev.PlanApproved():
                self.approved, self.turns_since_approval = event.text, 0
            case ev.CompactionRequested():
                self.compaction = event
            case ev.CompactionStarted():
                self.window, self.summarising = event.window, True
            case ev.TurnEnded() if event.outcome != "completed" or self.progress.only_compacts:
                self.compaction = None
            case ev.TurnEnded():
                self.task = ""
            case ev.AgentEnded():
                self.ending = event
            case ev.CancelRequested() if event.agent:
                self.stopping = True
            case ev.CancelRequested():
                for job in self.jobs.values():
                    job.cancelled |= job.steered or event.all_jobs
            case ev.InputAdded():
                self._add_input(event.text)
                self.task_at = len(self.history.entries) - 1 if self.task_at is None else self.task_at
                for call in event.jobs:
                    self.jobs[call].warned = True
            case ev.ModelRouted():
                self.progress.opening = False
            case ev.StepStarted():
                self.draft, self.sent, self.progress.steps = [], len(self.history.entries), event.step
                self.miscount, self.window = self.miscount if event.window == self.window else 0, event.window
                self.compaction = None  # If one was asked for, there was nothing to summarise.
                self.summarising = False
                self.mode_in_last_step, self.untold = self.config.approval_mode, []
            case ev.ReplyFinished():
                self._add_reply(event)
            case ev.ReplyDiscarded() | ev.ModelFailed():
                self._drop_reply(event)
            case ev.QuestionAsked(call=str(call)) if slot := self.slot(call):
                slot.question = slot.asked = event
            case ev.QuestionAnswered() | ev.QuestionWithdrawn():
                for slot in self.slots:
                    if slot.question and slot.question.id == event.id:
                        if slot.question.kind == "plan" and getattr(event, "answer", "") == "revise":
                            self.proposal = None
                        slot.question = None
                        slot.answer = event if isinstance(event, ev.QuestionAnswered) else None

    def _apply_to_checks(self, event: Event) -> None:
        self.goal, progress = goals.advance(self.goal, event), self.progress
        match event:
            case ev.CheckStarted():
                self.checks[event.id] = event
                progress.stop_hooked |= event.kind == "stop"
            case ev.CheckFinished():
                del self.checks[event.id]
                if slot := self.slot(event.id):
                    slot.hook = event
                progress.blocked = (
                    event.reason if (event.kind, event.decision) == ("until", "deny") else progress.blocked
                )
            case ev.GoalReported(status="blocked"):
                progress.blocked = event.text
            case ev.StepStarted() | ev.GoalSet():  # Their verdicts would be on work that is about to change.
                self.checks.pop("until", None)
                progress.stop_hooked &= self.checks.pop("stop", None) is None
            case ev.ToolAnswered():
                self.checks.pop(event.call, None)
                progress.idle_rounds = 0
            case ev.MessageDelivered(origin="goal"):
                progress.idle_rounds += 1
            case ev.MessageDelivered(origin="user"):
                progress.idle_rounds, progress.blocked = 0, ""
            case ev.TurnEnded() | ev.AgentEnded():
                self.checks = {}

    def _apply_message(self, event: ev.MessageEvent) -> None:
        match event:
            case ev.MessageAccepted():
                about = event.id, event.text, event.when, event.origin, event.seq, event.time, event.turn is not None
                self.waiting[event.id] = Message(*about, event.images, event.terms, event.pin, event.to, event.goal)
                self.reports_goals |= bool(event.goal and event.goal.text)
                self._note_steer(event)
            case ev.MessageEdited() if event.when == "later" and self.agent:
                del self.waiting[event.id]
            case ev.MessageEdited():
                message = self.waiting[event.id]
                if event.text != message.text:
                    message.text, message.written = event.text, event.seq
                if event.images is not None:
                    message.images = event.images
                if message.when == "later":
                    self._note_steer(event)
                if event.when != message.when:
                    message.when, message.since = event.when, event.time
                    message.copies = () if event.when == "later" else message.copies
            case ev.MessageMissed():
                self.missed.append(event.text)
            case ev.MessageWithdrawn():
                del self.waiting[event.id]
                self.progress.unacknowledged.pop(event.id, None)
            case ev.MessageAcknowledged():
                self.progress.unacknowledged.pop(event.id, None)
            case ev.MessageDelivered():
                self._take_delivery(self.waiting.pop(event.id))
            case ev.MessageSeen():
                self.unseen = [message for message in self.unseen if message.id != event.id]

    def _take_delivery(self, message: Message) -> None:
        self.progress.terms = message.terms or self.progress.terms
        self.pins += [message.text] if message.pin else []
        self.arriving += message.images
        self.unseen.append(message)
        if message.origin == "user":
            self.said.append(replace(message, images=()))
        if message.origin == "user" and not message.is_relayed:
            if self.progress.opening and (message.when == "later" or not message.in_turn or not self.task):
                self.task, self.task_at = message.text, None
            self.owes_user, self.progress.repeats, self.progress.beginning = True, 0, ""

    def _note_steer(self, event: ev.MessageEvent) -> None:
        if event.turn and event.origin == "user" and event.when != "later":
            self.progress.unacknowledged[event.id] = message = self.waiting[event.id]
            if message.to in (None, ev.MAIN):
                self.progress.evidence.steered(event.id, event.text)

    def _apply_tool(self, event: ev.ToolEvent) -> None:
        slot = self.slot(event.call)
        match event:
            case ev.ToolStarted() if slot:
                slot.started, slot.read_only = event.time, event.read_only
            case ev.ToolReleased():
                family = [i for i, other in enumerate(self.slots) if event.by in (other.call.id, other.parent)]
                self.slots.insert(family[-1] + 1, Slot(self.held.pop(event.call), parent=event.by))
            case ev.ToolHeld() if slot:
                self.held[event.call] = slot.call
                steers = (message.since for message in self.waiting.values() if message.interrupts)
                self.held_since.setdefault(event.call, min(steers, default=event.time))
            case ev.ToolBackgrounded() if slot:
                self.jobs[event.call] = Job(slot.call, event.steered, slot.agent)
            case ev.ToolFinished():
                self.jobs.pop(event.call, None)
                if child := self.child_for(event.call):
                    del self.children[child.agent or ""]
        if isinstance(event, ev.ToolAnswered) and slot and slot.result is None:
            images = event.images if isinstance(event, ev.ToolFinished) else ()
            slot.result = ToolResult(event.call, event.name, event.result, event.is_error, images)
            slot.denied = isinstance(event, ev.ToolFinished) and event.denial is not None
            if all(slot.result for slot in self.slots):
                self._close_step()

    def _add_input(self, text: str) -> None:
        if self.slots:  # Nothing may stand between a call and its result.
            self.deferred.append(text)
            return
        images, self.arriving = self.arriving, ()
        entries = self.history.entries
        if len(entries) > self.sent and isinstance(last := entries[-1], Input):
            self.history.pop()
            text, images = f"{last.text}\n\n{text}", last.images + images
        self._append(Input(text, images))
        for message in itertools.takewhile(lambda message: message.place is None, reversed(self.said)):
            message.place = len(self.history.entries) - 1

    def _add_reply(self, event: ev.ReplyFinished) -> None:
        cut = event.finish == "cut"
        self._append(Reply(event.model, event.text, event.calls, event.opaque, cut))
        goes_on = event.finish == "length" and not event.calls
        self.draft, self.due, self.owes_user = None, cut or goes_on, self.owes_user and cut
        self.slots = [Slot(call) for call in event.calls]
        self.call_ids.update(call.id for call in event.calls)
        if event.text.strip() or event.calls:
            self.last_spoke = event.seq
        text = self.progress.beginning + event.text
        self.last_answer = self.progress.answer = text if event.finish == "stop" else ""
        self.progress.beginning = text if goes_on or (cut and self.progress.beginning) else ""
        if not event.usage.estimated:
            estimate = estimate_tokens(self.context_size + self.history.size_for(self.window))
            self.miscount = max(event.usage.input_tokens + event.usage.output_tokens - estimate, 0)

    def _drop_reply(self, event: ev.ReplyDiscarded | ev.ModelFailed) -> None:
        if self.draft is not None:
            self.draft = None
            self.progress.steps -= 1
        # Sent the very same request, a model is likely to fail in the very same way.
        if isinstance(event, ev.ModelFailed) and event.kind == "incomplete" and not self.summarising:
            self.untold.append(event)

    def _set_context(self, event: ev.ContextSet) -> None:
        self.context, self.basis, self.rebases = event.context, event.basis, self.rebases + 1
        self.context_size = len(str(event.context))
        self.history.drop_signatures()
        if isinstance(event, ev.ContextRebased) and event.drops_images:
            self.history.drop_images()
        if isinstance(event, ev.ContextRebased) and event.fold:
            self.history.add_fold(event.fold)
            self.miscount = 0
            asked_meanwhile = self.compaction and self.compaction.by_user and event.fold.window is not None
            goes_on = event.fold.partial or asked_meanwhile
            self.compaction = (self.compaction or ev.CompactionRequested(False)) if goes_on else None

    def _close_step(self) -> None:
        answered = [(slot.call, slot.result) for slot in self.slots if slot.result and slot.parent is None]
        slots, self.slots = self.slots, []
        for _, result in answered:
            self._append(result)
        while self.deferred:
            self._add_input(self.deferred.pop(0))
        # Waiting for a live job, or sleeping before each look, gives the same result again and again, and is no loop.
        awaits_job = self.jobs and all(call.name == "job" for call, _ in answered)
        patient = awaits_job or any(slot.started and _sleeps(slot.call) for slot in slots)
        step = [(call.name, call.arguments, result.text) for call, result in answered]
        progress = self.progress
        progress.repeats = progress.repeats + 1 if step == progress.last_step and not patient else 1
        progress.last_step = step

    def _append(self, entry: Entry) -> None:
        self.history.append(entry)
        self.due = True


def _sleeps(call: Call) -> bool:
    return call.name == "shell" and bool(_SLEEPS.search(str(call.arguments.get("command"))))
