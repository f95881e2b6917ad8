"""What Luff itself tells the model between two steps."""

from collections.abc import Iterator, Mapping, Sequence

from luff.core import events as ev
from luff.core.conversation import Reply, ToolResult
from luff.core.framing import as_data, disarmed
from luff.core.phrases import Phrases
from luff.core.state.agent import AgentState
from luff.core.state.messages import Message
from luff.core.text import some_of

WARN_AT_REPEATS = 3


def before_step(
    agent: AgentState, arrivals: Sequence[Message], phrases: Phrases, outputs: Mapping[str, str]
) -> list[str]:
    """`outputs` are those of the suspended commands. A profile leaves a phrase empty to do without that note."""
    is_steered = any(message.is_the_users for message in arrivals)
    notes = [
        *(_on_event(event, phrases) for event in agent.untold),
        _on_mode(agent, phrases),
        _on_last_step(agent, phrases, has_arrivals=bool(arrivals), is_steered=is_steered),
        *(_on_suspended(agent, phrases, outputs) if is_steered else ()),
        _on_held(agent, phrases),
    ]
    return [note for note in notes if note]


def _on_event(event: ev.Event, phrases: Phrases) -> str:
    match event:
        case ev.ModelFailed():
            return phrases.try_again.format(reason=disarmed(event.reason))
        case ev.FilesRestored():
            return (phrases.redone if event.redoes else phrases.undone).format(paths=_listed(event.paths))
        case ev.FilesChanged():
            rules = ", ".join(dict.fromkeys(event.guarded.values()))
            return phrases.guarded_changed.format(id=event.call, paths=_listed(list(event.guarded)), rules=rules)
        case ev.WorktreeEntered():
            return phrases.entered_worktree.format(path=event.workspace, project=event.worktree.project)
        case ev.WorktreeLeft():
            phrase = phrases.discarded_worktree if event.outcome == "discarded" else phrases.left_worktree
            return phrase.format(path=event.workspace)
        case ev.SessionRewound():
            return phrases.files_differ.format(paths=_listed(event.differing))
        case ev.GuideFound():
            return phrases.guide.format(path=disarmed(event.path), text=disarmed(event.text))
        case ev.JobStopRequested():
            return phrases.job_ended.format(id=event.call)
        case ev.MessageAccepted(origin="user"):
            return phrases.pinned_rule.format(text=event.text)
        case ev.MessageAccepted():
            return as_data(event.text, event.origin, phrases)
        case ev.Forbidden():
            return phrases.forbidden.format(rule=event.rule)
        case ev.Lifted():
            return phrases.lifted.format(text=event.text)
    return phrases.sandboxed


def _listed(paths: Sequence[str]) -> str:
    return disarmed(some_of(paths, 50))


def _on_mode(agent: AgentState, phrases: Phrases) -> str | None:
    mode, earlier = agent.config.approval_mode, agent.mode_in_last_step
    if mode == "plan" and earlier != "plan":
        return phrases.plan_mode
    return None if earlier in (None, mode) else phrases.mode_changed.format(mode=mode)


def _on_last_step(agent: AgentState, phrases: Phrases, *, has_arrivals: bool, is_steered: bool) -> str | None:
    last = next(reversed(agent.history.entries), None)
    if isinstance(last, Reply) and agent.progress.beginning and not is_steered:
        return phrases.output_limit
    if isinstance(last, Reply) and not has_arrivals:
        return phrases.carry_on
    if isinstance(last, ToolResult) and not has_arrivals and agent.progress.repeats == WARN_AT_REPEATS:
        return phrases.repeating.format(count=WARN_AT_REPEATS)
    return None


def _on_suspended(agent: AgentState, phrases: Phrases, outputs: Mapping[str, str]) -> Iterator[str]:
    for id, job in agent.calls.jobs.items():
        if id in agent.calls.suspended and not job.cancelled:
            output = as_data(outputs.get(id) or "(no output)", "job", phrases)
            yield phrases.suspended.format(id=id, call=disarmed(job.description), output=output)


def _on_held(agent: AgentState, phrases: Phrases) -> str | None:
    held = [agent.calls.held[id] for id in agent.calls.just_held if id in agent.calls.held]
    listed = ", ".join(f"{call.id} ({call.name})" for call in held)
    return phrases.held_calls.format(calls=disarmed(listed)) if held else None
