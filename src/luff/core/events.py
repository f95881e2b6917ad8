"""The events of a session's journal. They are its stored format: add fields with defaults, and change none."""

from collections.abc import Iterable
from typing import Any, Literal, TypeAlias, get_args

import msgspec
from msgspec import UNSET, Struct

from luff.core.chain import Chain, FailureKind, Refusal, Scope
from luff.core.conversation import Call, Context, Finish, Image, Opaque, Usage
from luff.core.effort import Effort
from luff.core.history import Compaction
from luff.core.plan import Change, Item, SteerClass

When: TypeAlias = Literal["now", "next", "batch", "later"]
Origin: TypeAlias = Literal["user", "job", "hook", "goal", "agent"]
Outcome: TypeAlias = Literal["completed", "cancelled", "failed"]
ApprovalMode: TypeAlias = Literal["plan", "default", "auto_edit", "yolo"]  # the strictest first

HookKind: TypeAlias = Literal["beforeTool", "afterTool", "onMessage", "stop", "notify"]
CheckKind: TypeAlias = Literal[HookKind, "until", "output"]
Decision: TypeAlias = Literal["allow", "deny", "ask", "continue"]

# The owner of a published agent's sessions, whose ids are secrets.
PUBLISHED = "published"
# The owners whose sessions are carried on unasked: by a server or, on PostgreSQL, by a worker.
SERVER = "server"
SERVED = (SERVER, PUBLISHED)
DEFAULT_QUEUE = "default"
# How a sender names the main agent. Subagents are a1, a2 and so on.
MAIN = "main"


def strictest(*modes: ApprovalMode | None) -> ApprovalMode:
    return min((mode for mode in modes if mode), key=get_args(ApprovalMode).index)


class Event(Struct, kw_only=True, omit_defaults=True, tag_field="type"):
    """Something that happened in a session. The store fills in these five fields."""

    seq: int = 0
    time: float = 0.0
    session: str = ""
    turn: str | None = None
    agent: str | None = None  # None is the main agent

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()


class Routine:
    """Marks the four events that every step has, which are most of what a fold applies.

    Each case of a `match` that an event passes over takes time. So a long `match` has its cases for these events first,
    and then `case Routine()`, which spares them the rest.
    """

    __slots__ = ()


class Config(Struct, frozen=True):
    """How a session is run. It is journaled so that a sender needs no settings of its own."""

    chain: Chain = Chain()
    approval_mode: ApprovalMode = "default"
    default_when: When = "next"
    steering: bool = True
    after_plan: ApprovalMode = "default"  # the mode that the approval of a plan leads to
    sandbox: bool = False  # Once it is on, it stays on.
    deny: tuple[str, ...] = ()  # the rules that were given as flags, which hold wherever it is resumed
    typing_hold: float = 10.0  # for how many seconds after the user's last key no change starts
    effort: Effort | None = None  # that the user or a preset chose for this session
    usual_effort: Effort | None = None  # that of the settings


class Budget(Struct, frozen=True, omit_defaults=True):
    """What each turn of one session may use, within the limits of whoever runs it."""

    steps: int | None = None
    time: float | None = None
    tokens: int | None = None
    cost: float | None = None


class Goal(Struct, frozen=True, omit_defaults=True):
    """What keeps a session going: until the model reports `text` met, and the command `until` passes."""

    text: str = ""
    until: str = ""
    reported: bool = False
    passed: bool = False  # since the last step
    paused: bool = False


class Terms(Struct, frozen=True):
    """What a message asks of the turn that it reaches. They are journaled, so that any runner keeps to them."""

    max_steps: int | None = None
    unattended: bool = False  # Nobody will answer a question.
    output_schema: dict[str, Any] | None = None  # The answer is to be JSON of this schema.


class Brief(Struct, frozen=True, omit_defaults=True):
    """How a subagent differs from its parent. Its tools, its mode and its limits can only take something away."""

    preset: str | None = None
    instructions: str | None = None
    chain: Chain | None = None
    tools: tuple[str, ...] | None = None
    approval_mode: ApprovalMode | None = None
    max_steps: int | None = None
    max_time: float | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    skills: tuple[str, ...] | None = None
    effort: Effort | None = None
    worktree: bool = False


class Worktree(Struct, frozen=True):
    path: str
    branch: str
    project: str  # that its changes go back to
    base: str  # the id of a git tree with the files that it began with


class SessionCreated(Event, tag="session.created"):
    workspace: str
    owner: str
    config: Config  # With no chain, the first runner chooses one.
    preset: str | None = None
    queue: str = DEFAULT_QUEUE


class SessionConfigured(Event, tag="session.configured"):
    config: Config
    chosen: bool = False  # The user named the model, even if it is the one that they had named before.
    mode_chosen: bool = False  # The user set the approval mode for this very session.


class SessionRenamed(Event, tag="session.renamed"):
    title: str


class SessionPaused(Event, tag="session.paused"):
    """Until it is resumed or cancelled, its commands are suspended, and no call or request starts."""

    rewinding: str = ""  # the id of a rewind that waits for the work to stop, and that will end the pause


class SessionResumed(Event, tag="session.resumed"):
    from_pause: bool = False  # Otherwise it goes on after a cancel, a failure or a crash.


class SessionRewound(Event, tag="session.rewound"):
    """The conversation is again as it was after the event `to`. What came since stays in the journal."""

    to: int
    came_from: int = 0  # the seq that a redo of it goes to
    step: int | None = None  # that it goes to just before
    prompt: str = ""  # or the beginning of that prompt
    id: str = ""  # A `files.restored` that belongs to it has the same.
    redoes: int = 0  # the seq of the rewind that it takes back
    leaves_work: bool = True  # The conversation has lost something by it, which a redo would bring back.
    outcome: Outcome | None = None  # of the last turn, as the conversation now has it
    tokens: int = 0
    differing: tuple[str, ...] = ()  # the files that are not as the conversation now has them


class SessionForked(Event, tag="session.forked"):
    """The events before this one were copied from another session."""

    source: str
    moved: bool = False  # It works in a worktree of its own.


class WorktreeEntered(Event, tag="worktree.entered"):
    """From here on, the session or the subagent works in a worktree of its own."""

    workspace: str
    worktree: Worktree


class WorktreeLeft(Event, tag="worktree.left"):
    """From here on, the session works in its project again. Only a subagent's worktree can be left and `kept`."""

    workspace: str
    outcome: Literal["brought_back", "discarded", "kept"]
    id: str
    changes: "tuple[FileChange, ...]" = ()  # what it has done to the project
    note: str = ""  # where to find the work that has not come back


class UserTyping(Event, tag="user.typing"):
    """No change starts for this many seconds. With 0, this writer has finished."""

    seconds: float
    writer: str = ""  # It tells apart the faces that are being typed in at once.
    editing: bool = False  # A follow-up is being edited. It is follow-ups that wait then, and not changes.


class BudgetSet(Event, tag="budget.set"):
    budget: Budget


class ContextSet(Event, tag="context.set"):
    context: Context
    basis: str  # a digest of what the context was built from


class ContextRebased(ContextSet, tag="context.rebased"):
    """The start of the request changes. Signed thinking is bound to what stood before it, so that is dropped."""

    reason: str
    drops_images: bool = False
    fold: Compaction | None = None  # the summary, if the reason is a compaction
    usage: Usage | None = None  # of the request that wrote the summary
    tokens: int | None = None  # about how large the first request after the compaction is


class CompactionRequested(Event, tag="compaction.requested"):
    by_user: bool
    focus: str = ""


class CompactionStarted(Event, tag="compaction.started"):
    model: str
    window: int


class TurnStarted(Event, tag="turn.started"):
    only_compacts: bool = False


class TurnEnded(Event, tag="turn.ended"):
    outcome: Outcome
    reason: str | None
    answer: str
    usage: Usage
    error: str | None = None
    output: Any = UNSET  # the answer's value, if it was held to a schema


class AgentStarted(Event, tag="agent.started"):
    call: str  # the `delegate` call, whose result will be its report
    title: str
    task: str
    brief: Brief = Brief()


class AgentEnded(Event, tag="agent.ended"):
    outcome: Outcome
    reason: str | None
    answer: str
    usage: Usage
    error: str | None = None


class CancelRequested(Event, tag="cancel.requested"):
    """With an `agent`, it is only that subagent that stops."""

    all_jobs: bool


class JobStopRequested(Event, tag="job.stop_requested"):
    call: str


class JobTyped(Event, tag="job.typed"):
    """The user has typed into an interactive job, from another process than its runner."""

    call: str
    text: str


class MessageEvent(Event):
    id: str
    text: str
    when: When
    origin: Origin


class MessageAccepted(MessageEvent, tag="message.accepted"):
    note: str | None = None
    images: tuple[Image, ...] = ()
    terms: Terms | None = None
    pin: bool = False
    to: str | None = None
    goal: Goal | None = None  # It is set when the message is delivered.
    as_of: int | None = None  # the last event that its writer had seen when they began it; by default, all before it


class MessageForwarded(MessageEvent, tag="message.forwarded"):
    """It now waits for this subagent too."""


class MessageMissed(MessageEvent, tag="message.missed"):
    """This subagent was stopped before it saw the message. The main agent is told so."""


class MessageEdited(MessageEvent, tag="message.edited"):
    note: str | None = None
    images: tuple[Image, ...] | None = None  # None leaves them as they were
    as_of: int | None = None  # as in `MessageAccepted`, for the new text


class MessageWithdrawn(MessageEvent, tag="message.withdrawn"):
    pass


class MessageDelivered(MessageEvent, tag="message.delivered"):
    step: int
    saved_in: str | None = None  # the file that has its text, if that is so long that the model got only an excerpt


class MessageSeen(MessageEvent, tag="message.seen"):
    pass


class MessageAcknowledged(MessageEvent, tag="message.acknowledged"):
    """`text` is the acknowledgement, which is for the user alone. With no `model`, Luff wrote it."""

    model: str | None = None
    usage: Usage | None = None


class Effect(Struct, frozen=True):
    """What came of a steer."""

    dropped: tuple[str, ...] = ()  # the calls that it held, and that have not run since
    released: tuple[str, ...] = ()  # the calls that it held, and that the model then ran
    stopped: tuple[str, ...] = ()  # the calls that were running, and that the model stopped
    tasks: tuple[Change, ...] = ()  # the changes to the task list


class MessageAnswered(MessageEvent, tag="message.answered"):
    """The model has answered this steer. It comes again if the effect changes, as when a held call runs later."""

    effect: Effect


class InputAdded(Event, tag="input.added"):
    """Delivered messages and the runtime's own notes, framed as the model gets them."""

    text: str
    jobs: tuple[str, ...] = ()  # those of which it warns that they will be stopped


class GuideFound(Event, tag="guide.found"):
    """The agent's work has reached a folder with instructions of its own, or they have changed."""

    path: str
    text: str


class StepStarted(Event, Routine, tag="step.started"):
    step: int
    model: str
    window: int = 0  # in tokens
    effort: Effort | None = None


class TextDelta(Event, tag="text.delta"):
    text: str


class ThinkingDelta(Event, tag="thinking.delta"):
    text: str


class ReplyDiscarded(Event, tag="reply.discarded"):
    text: str


class ReplyFinished(Event, Routine, tag="reply.finished"):
    model: str
    text: str
    finish: Finish
    usage: Usage
    calls: tuple[Call, ...] = ()
    opaque: Opaque | None = None

    @property
    def is_to_be_continued(self) -> bool:
        """With calls, it goes on anyway once they have their results."""
        return self.finish == "length" and not self.calls


class ToolEvent(Event):
    call: str
    name: str
    arguments: dict[str, Any]


class ToolStarted(ToolEvent, Routine, tag="tool.started"):
    read_only: bool
    model: str | None = None  # the one that asked for it
    subject: str = ""  # what it is about, such as its command or its path, on one line
    is_command: bool = False  # It runs a command, and so can be suspended.
    watched: bool | None = None  # It may change any file, so the project is scanned before and after it.


class ToolSuspended(ToolEvent, tag="tool.suspended"):
    """Its command stands still, with all that it has started."""


class ToolContinued(ToolEvent, tag="tool.continued"):
    pass


class ToolProgress(Event, tag="tool.progress"):
    """The last lines that a running call has printed. It is for watchers, and the model is not told."""

    call: str
    text: str


class ToolWrote(Event, tag="tool.wrote"):
    """Only the stored formats SQLite 2 and PostgreSQL 1 have it, in place of `files.changed`."""

    call: str
    digests: dict[str, str]
    replaced: dict[str, str]


class FileChange(Struct, frozen=True):
    """`snapshots/versions.py` says how the three are written. A version is empty if there is no file."""

    path: str
    before: str
    after: str


class Head(Struct, frozen=True, omit_defaults=True):
    """Where the project's own repository stands."""

    commit: str = ""
    branch: str = ""


class FilesChanged(Event, tag="files.changed"):
    """What a call that has yet to finish has changed. An empty one says that all is known of a suspended command."""

    call: str
    changes: tuple[FileChange, ...] = ()
    left_out: tuple[str, ...] = ()  # the files that it changed, and that cannot be taken back
    guarded: dict[str, str] = {}  # those of both kinds that a deny rule covers, each with the rule
    head: tuple[Head, Head] | None = None  # before and after, if it has moved
    folders: dict[str, int] = {}  # the modes of those that it removed, and 0 for those that it filled first

    @property
    def paths(self) -> list[str]:
        return [*(change.path for change in self.changes), *self.left_out]


class ToolReleased(ToolEvent, tag="tool.released"):
    by: str  # the `run_held` call whose result will carry this one's


class ToolAnswered(ToolEvent):
    """The three ways in which a call gets the result that the model reads."""

    result: str
    is_error: bool


class ToolHeld(ToolAnswered, tag="tool.held"):
    after_denial: bool = False  # An earlier call of its reply was denied. Otherwise a steer held it.


class ToolBackgrounded(ToolAnswered, tag="tool.backgrounded"):
    steered: bool  # moved aside for a steer, not put there by the model


class ToolFinished(ToolAnswered, Routine, tag="tool.finished"):
    denial: str | None = None  # why permissions refused it
    changed: tuple[str, ...] = ()  # the names of the files that it changed
    images: tuple[Image, ...] = ()
    digests: dict[str, str] = {}  # of what each file holds that it read or wrote
    diff: str = ""
    changes: tuple[FileChange, ...] = ()  # what it wrote, besides what its `files.changed` events have
    scanned: bool = False  # It was watched, and all that it changed is known.
    lost: bool = False  # Its runner died, so nobody knows what it did.
    replaced: dict[str, str] = {}  # in place of `changes`, in the stored formats SQLite 2 and PostgreSQL 1
    unasked: bool = False  # It was denied only because nobody could be asked.
    unseen_from: dict[str, int] = {}  # of each file in `digests` that the agent has not seen whole, the first line
    exit_code: int | None = None  # of a command that ran to its end


class Preview(Struct, frozen=True, omit_defaults=True):
    """What a call would do, for the person who is asked to approve it."""

    kind: Literal["command", "diff", "text"]
    text: str
    path: str = ""  # of the file that a diff is about


class QuestionAsked(Event, tag="question.asked"):
    """Something for a person to decide. The answer is one of `options` or, to the agent's own, any text."""

    id: str
    kind: Literal["approval", "model", "agent", "plan"]
    text: str
    options: tuple[str, ...]
    default: str  # the answer if it turns out that there is nobody to ask
    call: str | None = None  # that waits for it
    name: str | None = None  # of the tool, in an approval
    arguments: dict[str, Any] | None = None  # of the call, in an approval
    grant: str | None = None  # what "always" allows for the rest of the session. "rules" stands for those below.
    model: str | None = None  # the one that `retry_once` and `retry_always` switch to
    rules: tuple[str, ...] = ()  # allow rules that would cover the call, for a face that can save them
    effects: dict[str, str] | None = None  # of a question about the model: what each option does
    reason: str = ""  # of an approval, if it is not the mode: a hook's, say. `text` begins with it.
    mode: ApprovalMode | None = None  # of a plan: the one that it is carried out in, if it is approved
    preview: Preview | None = None  # of an approval. `text` ends with it.
    server: str | None = None  # the MCP server that asks it, during the `call`

    @property
    def in_full(self) -> str:
        return self.text + "".join(f"\n  {option}: {effect}" for option, effect in (self.effects or {}).items())


class QuestionAnswered(Event, tag="question.answered"):
    id: str
    answer: str
    reason: str | None = None
    unasked: bool = False  # Nobody could be asked, so this is the question's default.


class QuestionWithdrawn(Event, tag="question.withdrawn"):
    id: str


class PlanUpdated(Event, tag="plan.updated"):
    items: tuple[Item, ...]
    changes: tuple[Change, ...]
    message: str | None = None  # the id of the user's message that caused it, with its class
    change: SteerClass | None = None


class PlanPresented(Event, tag="plan.presented"):
    text: str


class PlanApproved(Event, tag="plan.approved"):
    text: str  # with the user's edits
    message: str | None = None  # the id of their go-ahead, if it was in words


class GoalSet(Event, tag="goal.set"):
    goal: Goal | None


class GoalReported(Event, tag="goal.reported"):
    status: Literal["met", "blocked"]
    text: str


class CheckStarted(Event, tag="check.started"):
    """The hooks of one kind, a goal's command, or the check of an answer against its schema.

    `id` is that of the call or the message, or else the kind.
    """

    id: str
    kind: CheckKind
    text: str = ""  # the command, the message or the answer


class CheckFinished(Event, tag="check.finished"):
    id: str
    kind: CheckKind
    decision: Decision | None  # of a goal's command: allow if it passed, continue if not, deny if it may not run
    reason: str = ""


class FilesRestored(Event, tag="files.restored"):
    """The user has taken back what was done to these by the calls that started from the event `since` on."""

    paths: tuple[str, ...]
    since: int
    id: str = ""
    redoes: int = 0  # the seq of the undo or the rewind that it takes back
    changes: tuple[FileChange, ...] = ()  # what this itself did to the files
    is_of_rewind: bool = False  # A `session.rewound` follows.


class Forbidden(Event, tag="standing.forbidden"):
    """The user has given this session a deny rule of its own."""

    id: str
    rule: str


class Lifted(Event, tag="standing.lifted"):
    """The user has taken back a pin or a forbid."""

    id: str
    text: str


class Allowed(Event, tag="permission.allowed"):
    """The user has given this session an allow rule of its own."""

    rule: str


class Revoked(Event, tag="permission.revoked"):
    """The user has taken back such a rule, or what an "always" had granted."""

    rule: str


class Opinion(Struct, frozen=True, omit_defaults=True):
    """What one routing strategy said. With no `model` it declined."""

    strategy: str
    model: str | None
    reason: str
    latency_ms: float = 0.0
    failed: bool = False
    score: float | None = None  # how hard it takes the request to be, from 0 to 1
    asked: str | None = None  # the model that it asked, with what that used
    usage: Usage | None = None


class ModelRouted(Event, tag="model.routed"):
    model: str
    source: str
    reason: str
    latency_ms: float
    failed: bool  # A strategy failed on the way.
    opinions: tuple[Opinion, ...] = ()
    picked: bool = False  # The router wants this model for the turn, so it is no stand-in for another.


class SteerAssessed(Event, tag="model.assessed"):
    """What the classifiers made of a steer that reached a turn on the fast model."""

    id: str
    harder: bool
    opinions: tuple[Opinion, ...]


class ModelSwitched(Event, tag="model.switched"):
    model: str
    previous: str
    reason: str
    kind: FailureKind | None = None  # of the failure that led to it
    stays: bool = False  # The session does not go back when the other model recovers.
    picked: bool = False  # The router changed its pick, and nothing failed.
    barred: bool = False  # The previous one is a default that the key may not use, so the session does without it.


class EffortRaised(Event, tag="model.effort_raised"):
    """For the rest of the turn, in place of a move to the strong model."""

    model: str
    effort: Effort
    reason: str


class CacheRefreshed(Event, tag="cache.refreshed"):
    """The last request was sent again, with nothing generated, so that the provider keeps it cached."""

    model: str
    usage: Usage


class ModelFailed(Event, tag="model.failed"):
    model: str
    kind: FailureKind
    reason: str
    until: float | None = None  # the time that the server named for another try
    scope: Scope = "model"
    refused: Refusal | None = None
    usage: Usage | None = None  # of a reply that had begun


class ModelWaiting(Event, tag="model.waiting"):
    model: str
    kind: FailureKind
    reason: str
    until: float
    parked: bool = False  # The attempts are used up, and the user chose to wait for a fresh set.


class Notice(Event, tag="notice"):
    """Something that the user should know. The model is not told."""

    text: str


AnyEvent: TypeAlias = (
    SessionCreated
    | SessionConfigured
    | SessionRenamed
    | SessionPaused
    | SessionResumed
    | SessionRewound
    | SessionForked
    | WorktreeEntered
    | WorktreeLeft
    | UserTyping
    | BudgetSet
    | ContextSet
    | ContextRebased
    | CompactionRequested
    | CompactionStarted
    | TurnStarted
    | TurnEnded
    | AgentStarted
    | AgentEnded
    | CancelRequested
    | JobStopRequested
    | JobTyped
    | MessageAccepted
    | MessageForwarded
    | MessageMissed
    | MessageEdited
    | MessageWithdrawn
    | MessageDelivered
    | MessageSeen
    | MessageAcknowledged
    | MessageAnswered
    | InputAdded
    | GuideFound
    | StepStarted
    | TextDelta
    | ThinkingDelta
    | ReplyDiscarded
    | ReplyFinished
    | ToolStarted
    | ToolSuspended
    | ToolContinued
    | ToolProgress
    | ToolWrote
    | ToolReleased
    | ToolHeld
    | ToolBackgrounded
    | ToolFinished
    | QuestionAsked
    | QuestionAnswered
    | QuestionWithdrawn
    | PlanUpdated
    | PlanPresented
    | PlanApproved
    | GoalSet
    | GoalReported
    | CheckStarted
    | CheckFinished
    | FilesRestored
    | FilesChanged
    | Forbidden
    | Lifted
    | Allowed
    | Revoked
    | ModelRouted
    | SteerAssessed
    | ModelSwitched
    | EffortRaised
    | CacheRefreshed
    | ModelFailed
    | ModelWaiting
    | Notice
)

# These are most of a journal. A fold asks `type(event) in PASSING`, which is several times as quick as `isinstance`.
DELTAS = (TextDelta, ThinkingDelta)
PASSING = (*DELTAS, ToolProgress)

_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(AnyEvent)
decode_event = _decoder.decode


def spending(event: Event) -> Usage | None:
    """What the requests behind an event used."""
    match event:
        case ReplyFinished():
            return event.usage
        case Routine():
            return None
        case ModelFailed() | ContextRebased() | MessageAcknowledged() | CacheRefreshed():
            return event.usage
        case ModelRouted() | SteerAssessed() if used := [each.usage for each in event.opinions if each.usage]:
            return sum(used, Usage())
    return None


def must_sync(events: Iterable[Event]) -> bool:
    """Whether losing these to a power cut would lose what a sender was promised, or let a change run twice."""
    return any(
        isinstance(event, MessageAccepted | MessageEdited | MessageWithdrawn | FilesRestored | SessionRewound)
        or (isinstance(event, ToolStarted) and not event.read_only)
        for event in events
    )
