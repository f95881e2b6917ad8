"""What the user must be told, however quiet a face is."""

import hashlib

from luff.core import events as ev
from luff.core.events import Event
from luff.core.summary import Summary
from luff.core.text import one_line
from luff.display import clock, duration
from luff.presentation import past, worktrees
from luff.presentation.calls import describe
from luff.presentation.questions import in_which_mode


def notice(event: Event) -> str | None:
    text = unmarked_notice(event)
    return f"[{event.agent}] {text}" if text and event.agent else text


def unmarked_notice(event: Event) -> str | None:
    match event:
        case ev.Notice():
            return event.text
        case ev.ToolFinished(denial=str(denial)):
            return f"Denied {describe(event.name, event.arguments)}. {denial}"
        case ev.ModelWaiting():
            seconds = event.until - event.time
            at = f", at {clock(event.until)}" if seconds > 90 else ""
            return f"{event.model}: {event.reason.rstrip('.')}. Trying again in {duration(seconds)}{at}."
        case ev.PlanPresented():
            return f"The plan:\n{event.text}"
        case ev.ModelRouted(failed=True):
            return f"Using {event.model}: {event.reason.rstrip('.')}."
        case ev.EffortRaised():
            return f"Raised the effort of {event.model} to {event.effort} ({event.reason})."
        case ev.ModelSwitched(barred=True):
            return f"Using {event.model}, since {event.reason}."
        case ev.ModelSwitched():
            return f"Switched from {event.previous} to {event.model} ({event.reason})."
        case ev.GoalReported(status="met"):
            return f"The goal is reported as met: {event.text}"
        case ev.CheckFinished(kind="until", decision="allow"):
            return "The command passes."
        case ev.CheckFinished(kind="until", decision="continue"):
            return f"The command does not pass yet: {one_line(' '.join(event.reason.splitlines()[-2:]), 200)}"
        case ev.CheckFinished(kind="output", decision="continue"):
            return f"The answer does not fit the schema. {one_line(event.reason, 200)}"
        case ev.FilesRestored() | ev.SessionRewound() | ev.SessionForked():
            return past.taken_back(event)
        case ev.WorktreeEntered() | ev.WorktreeLeft():
            return worktrees.moved(event)
        case ev.FilesChanged() if event.guarded:
            how = f" Take it back with: luff undo --session {event.session}" if past.can_be_undone(event) else ""
            return past.trespass(event) + how
        case ev.SessionPaused(rewinding=""):
            return f"Paused. Go on with: luff resume --session {event.session}"
        case ev.SessionPaused():
            return "Holding still for a rewind."
        case ev.SessionResumed(from_pause=True):
            return "Going on."
        case ev.SessionRenamed():
            return f"The session is now called: {event.title}"
        case ev.Forbidden():
            return f"Forbidden in this session: {event.rule}"
        case ev.Allowed():
            return f"Allowed in this session: {event.rule}"
        case ev.Revoked():
            return f"No longer allowed: {event.rule}"
        case ev.Lifted():
            return f"Lifted: {one_line(event.text, 200)}"
        case ev.ContextRebased():
            return event.reason
        case ev.QuestionAsked():
            how = f"luff answer --session {event.session} {event.id} {'|'.join(event.options) or 'TEXT'}"
            asked = f"Go ahead with that plan{in_which_mode(event)}?" if event.kind == "plan" else event.in_full
            return f"{asked}\nAnswer with: {how}"
        case ev.TurnEnded(outcome="cancelled"):
            return "Cancelled."
        case ev.TurnEnded(outcome="failed") | ev.AgentEnded(outcome="failed"):
            return event.error
    return None


def log_name(summary: Summary, id: str | None = None) -> str:
    """The ids of a published session and of its turns are secrets."""
    id = id or summary.id
    return f"published-{hashlib.sha256(id.encode()).hexdigest()[:12]}" if summary.owner == ev.PUBLISHED else id
