"""Starting a subagent, and what its parent hears of it.

A subagent writes to the same journal, and is moved on by the same decisions as the main agent. No task stands for it,
so after a crash it simply goes on.
"""

from luff.core import events as ev
from luff.core.events import Event
from luff.core.framing import as_standing_orders, as_steer, disarmed
from luff.core.inbox import forwards
from luff.core.phrases import Phrases
from luff.core.state.agent import AgentState
from luff.core.text import one_line, some_of
from luff.core.verdicts import Delegate

DELEGATE = "delegate"
AT_ONCE = 8


def start(parent: AgentState, call: str, wish: Delegate, phrases: Phrases) -> list[Event]:
    """In the same append it gets the standing rules, the steers that held it, and those that are waiting."""
    id = f"a{parent.delegations + 1}"
    orders = as_standing_orders(parent.standing, phrases)
    steers = [as_steer(each.text, phrases) for each in parent.steers_since_held(call)]
    amendments = [*steers, phrases.since_delegated] if steers else []
    return [
        ev.AgentStarted(call, wish.title, wish.task, wish.brief, agent=id),
        ev.InputAdded(
            "\n\n".join([*orders, phrases.delegated.format(text=disarmed(wish.task)), *amendments]), agent=id
        ),
        *(event for message in parent.inbox.waiting.values() for event in forwards(message, message.to, [id])),
    ]


def ending(agent: AgentState, ended: ev.AgentEnded) -> list[Event]:
    """Only an early end can leave a message unseen."""
    unseen = (each for each in (*agent.inbox.unseen, *agent.inbox.waiting.values()) if each.origin != "job")
    return [*(ev.MessageMissed(each.id, each.text, each.when, each.origin) for each in unseen), ended]


def stop_all(parent: AgentState) -> list[Event]:
    return [ev.CancelRequested(True, agent=id) for id, child in parent.children.items() if not child.is_stopping]


def report(child: AgentState, ended: ev.AgentEnded, phrases: Phrases) -> str:
    return "\n".join([_on_work(child, ended, phrases), *_on_worktree(child, phrases)])


def _on_worktree(child: AgentState, phrases: Phrases) -> list[str]:
    if not (child.assignment and (entered := child.assignment.entered)):
        return []
    if not (left := child.assignment.left):
        return [phrases.subagent_not_merged.format(path=entered.worktree.path)]
    paths = some_of([change.path for change in left.changes], 50)
    merged = phrases.subagent_merged.format(paths=paths) if paths else ""
    return [disarmed(text) for text in (merged, left.note) if text]


def _on_work(child: AgentState, ended: ev.AgentEnded, phrases: Phrases) -> str:
    answer = disarmed(ended.answer.strip()) or "(nothing)"
    if ended.outcome == "completed":
        return phrases.subagent_completed.format(agent=child.id, answer=answer)
    missed = child.assignment.missed if child.assignment else []
    text = phrases.subagent_stopped.format(agent=child.id, why=ended.error or "It was cancelled.", answer=answer)
    return "\n".join([text, *(phrases.subagent_missed.format(text=one_line(each)) for each in missed)])
