"""An agent's task list, and the plan that it has shown or had approved in plan mode."""

from msgspec import Struct

from luff.core import events as ev
from luff.core.events import Event
from luff.core.plan import Item


class Plans(Struct):
    tasks: tuple[Item, ...] = ()
    ids_given: int = 0  # to tasks
    proposal: ev.PlanPresented | None = None  # until it is approved or sent back
    approved: str = ""
    turns_since_approval: int = 0
    _question: str | None = None  # the id of the last one about a plan

    @property
    def has_open_tasks(self) -> bool:
        return any(item.status in ("pending", "in_progress") for item in self.tasks)

    def apply(self, event: Event) -> None:
        match event:
            case ev.Routine():
                pass
            case ev.PlanUpdated():
                self.tasks = event.items
                self.ids_given += sum(change.what == "added" for change in event.changes)
            case ev.PlanPresented():
                self.proposal = event
            case ev.QuestionAsked(kind="plan"):
                self._question = event.id
            case ev.QuestionAnswered(answer="revise") if event.id == self._question:
                self.proposal = None
            case ev.SessionCreated() | ev.SessionConfigured() if event.config.approval_mode != "plan":
                self.proposal = None
            case ev.PlanApproved():
                self.approved, self.turns_since_approval = event.text, 0
            case ev.TurnStarted(only_compacts=False):
                self.turns_since_approval += 1
