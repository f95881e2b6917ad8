"""A session's goal, as a fold of its events."""

from msgspec.structs import replace

from luff.core import events as ev
from luff.core.events import Goal

REPORT_GOAL = "report_goal"


def advance(goal: Goal | None, event: ev.Event) -> Goal | None:
    match event:
        case ev.GoalSet():
            return event.goal
        case _ if goal is None or event.agent:
            return goal
        case ev.GoalReported(status="met"):
            return replace(goal, reported=True) if goal.until else None
        case ev.CheckFinished(kind="until", decision="allow"):
            return replace(goal, passed=True)
        case ev.StepStarted() if goal.passed:
            return replace(goal, passed=False)
        case ev.TurnEnded() if goal.passed:
            return None
        case ev.CancelRequested() | ev.GoalReported() | ev.CheckFinished(kind="until", decision="deny"):
            return replace(goal, paused=True)
        case ev.SessionResumed(from_pause=False):
            return replace(goal, paused=False)
    return goal


def prompt_for(goal: Goal) -> str:
    """The message for a goal that comes with none."""
    return goal.text or f"Make this command pass: {goal.until}"


def described(goal: Goal) -> str:
    return ", ".join(filter(None, [goal.text, goal.until and f"until `{goal.until}` passes"]))
