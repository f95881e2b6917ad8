"""An agent's tool calls: those of the current step, those that are held, and those that run in the background."""

from collections.abc import Sequence

from msgspec import Struct, field

from luff.core import events as ev
from luff.core.conversation import Call, ToolResult
from luff.core.events import Event
from luff.core.state.messages import Message
from luff.core.text import describe_call

# The two tools with which the model takes up what a steer has held, or has moved aside.
RUN_HELD = "run_held"
JOB = "job"


class CallState(Struct):
    """One call of the current step, on its way to a result."""

    call: Call
    parent: str | None = None  # the `run_held` call that released it
    agent: str | None = None  # the subagent that carries it out
    started: float | None = None
    description: str = ""  # such as `shell(pytest -x)`, once it has started
    read_only: bool = False
    hook: ev.CheckFinished | None = None
    question: ev.QuestionAsked | None = None  # while it is open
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

    @property
    def has_answer_for_model(self) -> bool:
        """The call itself asked something, as `ask_user` does, and the user has answered."""
        return self.answer is not None and self.asked is not None and self.asked.kind != "approval"


class Job(Struct):
    """A call that runs in the background."""

    call: Call
    description: str
    steered: bool  # A steer moved it aside, so its turn waits for it.
    agent: str | None = None
    cancelled: bool = False
    warned: bool = False  # The model has been told that it will be stopped.

    @property
    def is_interactive(self) -> bool:
        return is_interactive(self.call)


def is_interactive(call: Call) -> bool:
    """A model may write "true" for true."""
    return call.name == "shell" and str(call.arguments.get("interactive")).lower() in ("true", "1")


class Calls(Struct):
    current: list[CallState] = field(default_factory=list)
    ids: set[str] = field(default_factory=set)  # of every call in the session, which its agents share
    held: dict[str, Call] = field(default_factory=dict)
    held_since: dict[str, float] = field(default_factory=dict)  # the time of the first steer that held each
    just_held: dict[str, bool] = field(default_factory=dict)  # since the last request, and whether a steer held each
    jobs: dict[str, Job] = field(default_factory=dict)
    commands: dict[str, Call] = field(default_factory=dict)  # those that have started, and not ended
    suspended: set[str] = field(default_factory=set)
    watched: set[str] = field(default_factory=set)  # those in flight whose changes are found by scanning
    held_stops: set[str] = field(default_factory=set)  # the jobs whose stop was held, until the model has replied again
    asked_by_servers: dict[str, str] = field(default_factory=dict)  # MCP servers' open questions, with their calls
    answers_for_servers: dict[str, str] = field(default_factory=dict)  # by question

    @property
    def pending(self) -> list[CallState]:
        """Those that have neither started nor been given a result, in order."""
        return [each for each in self.current if each.pending]

    @property
    def all_have_results(self) -> bool:
        return bool(self.current) and all(each.result for each in self.current)

    @property
    def awaits_jobs(self) -> bool:
        return any(job.steered for job in self.jobs.values())

    def find(self, call: str) -> CallState | None:
        for each in self.current:
            if each.call.id == call:
                return each
        return None

    def carried_out_by(self, call: Call) -> list[Call]:
        """The call itself or, if it is `run_held`, those that it names and that are still held."""
        if call.name != RUN_HELD:
            return [call]
        named = call.arguments.get("ids")
        return [held for id, held in self.held.items() if isinstance(named, list) and id in named]

    def job_meant_by(self, call: Call) -> str | None:
        """The job that a call of the `job` tool is about. A subagent's can go by the subagent's id."""
        id = call.arguments.get("id") if call.name == JOB else None
        return next((key for key, job in self.jobs.items() if id is not None and id in (key, job.agent)), None)

    def asking(self, question: str) -> CallState | None:
        """The call that waits for this question."""
        return next((each for each in self.current if each.question and each.question.id == question), None)

    def end_step(self) -> list[CallState]:
        ended, self.current = self.current, []
        return ended

    def apply(self, event: Event, steers: Sequence[Message]) -> None:
        match event:
            case ev.ToolEvent():
                self._apply_to_call(event, steers)
            case ev.ReplyFinished():
                self.current = [CallState(call) for call in event.calls]
                self.ids.update(call.id for call in event.calls)
                if event.finish != "cut":
                    self.held_stops = set()
            case ev.StepStarted():
                self.just_held = {}
            case ev.CheckFinished() if checked := self.find(event.id):
                checked.hook = event
            case ev.QuestionAsked(call=str(call), server=str()):
                self.asked_by_servers[event.id] = call
            case ev.QuestionAnswered() | ev.QuestionWithdrawn() if event.id in self.asked_by_servers:
                del self.asked_by_servers[event.id]
                if isinstance(event, ev.QuestionAnswered):
                    self.answers_for_servers[event.id] = event.answer
            case ev.QuestionAsked(call=str(call)) if asking := self.find(call):
                asking.question = asking.asked = event
            case ev.QuestionAnswered() | ev.QuestionWithdrawn() if asking := self.asking(event.id):
                asking.question = None
                asking.answer = event if isinstance(event, ev.QuestionAnswered) else None
            case ev.JobStopRequested() if event.call in self.jobs:
                self.jobs[event.call].cancelled = True
            case ev.CancelRequested(agent=None):
                for job in self.jobs.values():
                    job.cancelled |= job.steered or event.all_jobs
                self.held_stops = set()
            case ev.InputAdded():
                for call in event.jobs:
                    self.jobs[call].warned = True

    def _apply_to_call(self, event: ev.ToolEvent, steers: Sequence[Message]) -> None:
        state = self.find(event.call)
        match event:
            case ev.ToolStarted() if state:
                state.started, state.read_only = event.time, event.read_only
                state.description = describe_call(event.name, event.subject)
                if event.is_command:
                    self.commands[event.call] = state.call
                if event.watched:
                    self.watched.add(event.call)
            case ev.ToolSuspended():
                self.suspended.add(event.call)
            case ev.ToolContinued():
                self.suspended.discard(event.call)
            case ev.ToolReleased():
                family = [i for i, other in enumerate(self.current) if event.by in (other.call.id, other.parent)]
                self.current.insert(family[-1] + 1, CallState(self.held.pop(event.call), parent=event.by))
            case ev.ToolHeld() if state:
                self.held[event.call] = state.call
                self.held_since.setdefault(event.call, min((steer.since for steer in steers), default=event.time))
                for call in self.carried_out_by(state.call):
                    self.just_held[call.id] = not event.after_denial
                    if call.arguments.get("action") == "stop" and (job := self.job_meant_by(call)):
                        self.held_stops.add(job)
            case ev.ToolBackgrounded() if state:
                self.jobs[event.call] = Job(state.call, state.description, event.steered, state.agent)
            case ev.ToolFinished():
                self.jobs.pop(event.call, None)
                self.commands.pop(event.call, None)
                self.watched.discard(event.call)
                self.suspended.discard(event.call)
        if isinstance(event, ev.ToolAnswered) and state and state.result is None:
            finished = event if isinstance(event, ev.ToolFinished) else None
            images = finished.images if finished else ()
            text = state.call.with_repairs(event.result)
            state.result = ToolResult(event.call, event.name, text, event.is_error, images)
            state.denied = finished is not None and finished.denial is not None
