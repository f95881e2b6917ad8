"""The events of a rewind.

It takes two appends. The first stops the work and pauses the session, so that nothing starts and its runner stays.
Once all is quiet the files are put back, and the second moves the conversation and ends the pause. A message that is
to land there is accepted with the first, so it is never lost, and the pause holds it until the second.
"""

from collections.abc import Collection

from msgspec.structs import replace

from luff.core import events as ev
from luff.core import inbox, timeline, turns
from luff.core.moves import CANCELLED
from luff.core.policy import TurnPolicy
from luff.core.state.agent import AgentState
from luff.core.state.session import SessionState
from luff.core.summary import Summary


def stopping(summary: Summary, id: str, kept_jobs: Collection[str], text: str | None) -> list[ev.Event]:
    """The jobs that were already running at the point go on. The message has the rewind's `id`."""
    message = [] if text is None else inbox.accept(summary, id, inbox.OutgoingMessage(text, "next", to=ev.MAIN))
    return [
        *([ev.CancelRequested(all_jobs=False)] if summary.busy else []),
        *(ev.JobStopRequested(job) for job in sorted(summary.jobs) if job not in kept_jobs),
        *message,
        ev.SessionPaused(rewinding=id),
    ]


def is_quiet(summary: Summary, kept_jobs: Collection[str]) -> bool:
    return summary.turn is None and summary.jobs.issubset(kept_jobs)


def awaits_scan(state: SessionState) -> bool:
    """Whether a pause has stopped, or is about to stop, a command whose changes so far are not yet in the journal."""
    agents = (state.main, *state.subagents) if state.summary.brake.is_paused else ()
    unscanned = {call for agent in agents for call in agent.calls.watched.intersection(agent.calls.commands)}
    for event in reversed(state.events if unscanned else ()):
        if isinstance(event, ev.FilesChanged) and not (event.paths or event.head):
            unscanned.discard(event.call)
        elif isinstance(event, ev.ToolStarted | ev.ToolContinued) and event.call in unscanned:
            return True
    return False


def close_down(state: SessionState, policy: TurnPolicy, now: float) -> list[ev.Event]:
    """End what a session that has no runner was doing. The events are applied to `state` as they are made."""
    summary, events = state.summary, list[ev.Event]()
    for agent in (*state.subagents, state.main):
        events += _recorded(state, agent, turns.recover(agent, policy), now)
        while summary.turn and not agent.ending and (batch := turns.wind_down(agent, CANCELLED, policy)):
            events += _recorded(state, agent, batch, now)
    return events


def _recorded(state: SessionState, agent: AgentState, events: list[ev.Event], now: float) -> list[ev.Event]:
    for event in events:
        event.agent = event.agent or agent.id
        record(state, event, now)
    return events


def record(state: SessionState, event: ev.Event, now: float) -> None:
    """Make an event the next of a state that no store has."""
    summary = state.summary
    event.seq, event.time, event.session, event.turn = summary.seq + 1, now, summary.id, event.turn or summary.turn
    state.apply(event)


def arrival(state: SessionState, rewound: ev.SessionRewound) -> list[ev.Event]:
    """What makes a quiet session's conversation, task list, goal and plan mode as they were."""
    past, main = state.at(rewound.to), state.main
    outcome = "cancelled" if past.summary.turn else past.summary.outcome
    # Reports are about work that is left behind. Those of the jobs that the past knows are told again.
    reports = [message for message in main.inbox.waiting.values() if message.origin in ("job", "hook", "goal")]
    events: list[ev.Event] = [ev.MessageWithdrawn(each.id, each.text, each.when, each.origin) for each in reports]
    if (mode := _mode_there(state, past, rewound.to)) != main.config.approval_mode:
        events.append(ev.SessionConfigured(replace(main.config, approval_mode=mode), mode_chosen=True))
    events.append(replace(rewound, outcome=outcome, tokens=past.summary.tokens))
    if past.summary.goal != state.summary.goal:
        events.append(ev.GoalSet(past.summary.goal))
    if past.main.plans.tasks != main.plans.tasks:
        events.append(ev.PlanUpdated(past.main.plans.tasks, changes=()))
    return events


def _mode_there(state: SessionState, past: SessionState, to: int) -> ev.ApprovalMode:
    """The mode is the user's present choice, unless it came of a plan's approval that is lost or regained."""
    now, then = (
        {event.seq for event in timeline.line_to(state.events, seq) if isinstance(event, ev.PlanApproved)}
        for seq in (state.summary.seq, to)
    )
    present, earlier = state.main.config.approval_mode, past.main.config.approval_mode
    if now - then:
        return ev.strictest(present, earlier)
    return ev.strictest(earlier, state.main.config.after_plan) if then - now and present == "plan" else present
