"""What the decisions need from outside the journal: limits, wording, and the few things that are not pure."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from luff.core.conversation import Call
from luff.core.events import Brief, Budget, HookKind
from luff.core.state.agent import AgentState
from luff.core.state.messages import Message


class Phrases(Struct, frozen=True, forbid_unknown_fields=True):
    """The runtime's own words to the model. `prompts/phrases.toml` has them, and says when each is used."""

    steer: str
    steer_instruction: str
    written_before: str
    data: str
    excerpt: str
    carry_on: str
    output_limit: str
    begin_again: str
    try_again: str
    jobs_will_stop: str
    mode_changed: str
    repeating: str
    held: str
    held_after_denial: str
    not_held: str
    moved_aside: str
    in_background: str
    stopped_waiting: str
    job_report: str
    denied: str
    interrupted: str
    not_run: str
    outcome_unknown: str
    aside: str
    unfinished: str
    pinned: str
    earlier_summary: str
    summarise: str
    summary_focus: str
    compacted: str
    notes: str
    earlier_messages: str
    earlier_message: str
    was_for_subagent: str
    messages_left_out: str
    pinned_rule: str
    current_task: str
    running_jobs: str
    task_list: str
    approved_plan: str
    proposal: str
    plan_mode: str
    answer: str
    nobody_to_ask: str
    question_met_a_message: str
    plan_met_a_message: str
    plan_awaits: str
    plan_approved: str
    plan_edited: str
    plan_sent_back: str
    no_go_ahead: str
    not_planning: str
    delegated: str
    since_delegated: str
    relayed: str
    redirected: str
    also_sent: str
    subagent_moved_aside: str
    subagent_completed: str
    subagent_stopped: str
    subagent_missed: str
    goal: str
    until: str
    goal_open: str
    until_failed: str
    goal_instruction: str
    hook_instruction: str
    reformatted: str
    goal_met: str
    goal_blocked: str
    no_goal: str
    sandboxed: str
    undone: str


class Limits(Struct, frozen=True):
    """What one turn may use, with its subagents."""

    steps: int = 500
    time: float | None = None  # in seconds
    tokens: int | None = None
    cost: float | None = None  # in US dollars

    def within(self, other: "Budget | Limits") -> "Limits":
        return Limits(
            min(self.steps, other.steps or self.steps),
            min(filter(None, [self.time, other.time]), default=None),
            min(filter(None, [self.tokens, other.tokens]), default=None),
            min(filter(None, [self.cost, other.cost]), default=None),
        )


class Allow(Struct, frozen=True):
    read_only: bool
    background: bool = False


class Ask(Struct, frozen=True):
    then: "Allow | Delegate"
    text: str
    remedy: str  # what to say if there is nobody to ask
    grant: str | None = None
    rules: tuple[str, ...] = ()
    reason: str = ""  # why it is asked, if that is not the mode: a hook's reason, say

    @property
    def in_full(self) -> str:
        """The reason leads the first line, so that whoever reads only the text has it too."""
        return f"{self.reason} {self.text}".lstrip()

    def unasked(self) -> "Refuse":
        return Refuse(f"It needs approval, and there is nobody to ask. {self.remedy}", denied=True, unasked=True)


class Refuse(Struct, frozen=True):
    reason: str
    denied: bool = False  # by permissions, as against being a call that makes no sense
    unasked: bool = False  # It would have been a question, if there had been anybody to ask.


class HandledInCore(Struct, frozen=True):
    """It is one of the calls that `dialogue` answers."""

    arguments: dict[str, Any]


class Delegate(Struct, frozen=True):
    title: str
    task: str
    brief: Brief


Verdict = Allow | Ask | Refuse | HandledInCore | Delegate


class TurnPolicy(Struct, frozen=True):
    limits: Limits
    window: int
    patience: float
    acknowledges: bool
    is_attended: bool
    phrases: Phrases
    assess: Callable[[Call], Verdict]
    hooked: Callable[[HookKind, str | None], bool]  # whether there is a hook of that kind, for that tool
    fit: Callable[[Message, int], str]  # its text or, if that is over so many bytes, an excerpt
    new_id: Callable[[], str]
    new_turn_id: Callable[[], str]
    leaves_when_done: bool = False  # The runner ends with the work, and the background jobs end with it.

    def can_ask(self, agent: AgentState) -> bool:
        return self.is_attended and not agent.progress.terms.unattended
