"""What the current turn, or a subagent, has used and said. A turn's usage includes that of its subagents."""

import re
from collections.abc import Sequence

from msgspec import Struct, field

from luff.core import events as ev
from luff.core.conversation import Call, Usage
from luff.core.events import Event
from luff.core.state.calls import CallState
from luff.core.state.evidence import Evidence
from luff.core.state.messages import Message

_SLEEPS = re.compile(r"(?<![\w./-])(sleep|Start-Sleep)\s+\S")


class Progress(Struct, kw_only=True):
    started: float = 0.0
    only_compacts: bool = False
    opening: bool = True  # No model has been chosen yet, so what is delivered now is the prompt.
    steps: int = 0
    delegated_steps: int = 0
    others_steps: int = 0  # how many the turn's other agents had taken when this one's last began
    terms: ev.Terms = field(default_factory=ev.Terms)
    usage: Usage = field(default_factory=Usage)
    answer: str = ""
    beginning: str = ""  # the text of the replies that reached the output limit, and that the next one continues
    last_step: Sequence[tuple[str, object, str]] = ()  # of each call, its name, arguments and result
    repeats: int = 0  # steps in a row with the same calls and the same results
    changed: dict[str, None] = field(default_factory=dict)  # files, in order
    evidence: Evidence = field(default_factory=Evidence)

    def apply(self, event: Event) -> None:
        self.evidence.apply(event)
        if usage := ev.spending(event):
            self.usage += usage
        match event:
            case ev.StepStarted():
                self.steps = event.step
            case ev.ReplyFinished():
                self._note_reply(event)
            case ev.ModelRouted():
                self.opening = False
            case ev.EffortRaised():
                self.repeats = 0

    def note_delivery(self, message: Message) -> None:
        self.terms = message.terms or self.terms
        if message.is_the_users:
            self.repeats, self.beginning = 0, ""

    def note_step(self, ended: Sequence[CallState], *, has_jobs: bool) -> None:
        step = [(it.call.name, it.call.arguments, it.result.text) for it in ended if it.result and it.parent is None]
        is_repeated = step == self.last_step and not _only_waits(ended, has_jobs=has_jobs)
        self.repeats = self.repeats + 1 if is_repeated else 1
        self.last_step = step

    def _note_reply(self, reply: ev.ReplyFinished) -> None:
        text = self.beginning + reply.text
        was_continuing = reply.finish == "cut" and self.beginning
        self.answer = text if reply.finish == "stop" else ""
        self.beginning = text if reply.is_to_be_continued or was_continuing else ""


def _only_waits(ended: Sequence[CallState], *, has_jobs: bool) -> bool:
    """Waiting for a live job, or sleeping before each look, repeats a result and is still no loop."""
    awaits_job = has_jobs and all(it.call.name == "job" for it in ended if it.result and it.parent is None)
    return awaits_job or any(each.started and _sleeps(each.call) for each in ended)


def _sleeps(call: Call) -> bool:
    return call.name == "shell" and bool(_SLEEPS.search(str(call.arguments.get("command"))))
