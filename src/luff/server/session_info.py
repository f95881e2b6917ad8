"""A session as the routes describe it."""

from msgspec import Struct

from luff.agent import Agent
from luff.core import events as ev
from luff.core.conversation import Usage
from luff.core.effort import Effort
from luff.core.events import ApprovalMode
from luff.core.summary import Summary
from luff.presentation.status import Status, activity_of, status_of
from luff.session import Session


class WorktreeInfo(Struct):
    path: str
    branch: str
    project: str
    unsaved: bool  # A call has changed a file there. The worktree's diff also knows of the user's own edits.


class SessionInfo(Struct):
    id: str
    title: str
    status: Status
    activity: str
    turn: str | None
    seq: int
    created: float
    updated: float
    workspace: str
    worktree: WorktreeInfo | None
    owner: str
    agent: str | None
    approval_mode: ApprovalMode
    sandbox: bool
    typing_hold: float
    budget: ev.Budget
    goal: ev.Goal | None
    chain: list[str]
    model: str
    effort: Effort | None
    model_reason: str | None
    model_picked: bool
    window: int
    tokens: int
    usage: Usage
    waiting: int
    jobs: list[str]
    outrunning: list[str]  # the commands that have run on past a steer, and that `hurry` would suspend
    subagents: dict[str, str]
    questions: dict[str, tuple[str, ...]]


async def current(agent: Agent, session: Session) -> SessionInfo:
    summary = await session.summary()
    return of(agent, summary, orphaned=summary.turn is not None and not await session.is_attended())


def of(agent: Agent, summary: Summary, *, orphaned: bool) -> SessionInfo:
    model, place = summary.model_name, summary.worktree
    chain = summary.config.chain.models or [model]
    return SessionInfo(
        id=summary.id,
        title=summary.title,
        status=status_of(summary, orphaned=orphaned),
        activity=activity_of(summary),
        turn=summary.turn,
        seq=summary.seq,
        created=summary.created,
        updated=summary.updated,
        workspace=summary.workspace,
        worktree=WorktreeInfo(place.path, place.branch, place.project, summary.worktree_changed) if place else None,
        owner=summary.owner,
        agent=summary.preset,
        approval_mode=summary.config.approval_mode,
        sandbox=summary.config.sandbox,
        typing_hold=summary.config.typing_hold if summary.config.steering else 0,
        budget=summary.budget,
        goal=summary.goal,
        chain=chain,
        model=model,
        effort=summary.effort,
        model_reason=summary.model_reason,
        model_picked=summary.model_picked,
        window=(summary.model and summary.window) or agent.models.directory.facts(model).working_window,
        tokens=summary.tokens,
        usage=summary.usage,
        waiting=summary.waiting,
        jobs=sorted(summary.jobs),
        outrunning=summary.brake.outrunning,
        subagents=summary.agents,
        questions=summary.questions,
    )
