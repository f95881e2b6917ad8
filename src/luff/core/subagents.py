"""Starting a subagent, and what its parent hears of it.

A subagent is a thread of the same journal, moved on by the same decisions as the main agent. No task stands for it, so
after a crash it simply goes on.
"""

from luff.core import events as ev
from luff.core.events import Event
from luff.core.framing import as_steer, disarmed
from luff.core.inbox import forwards
from luff.core.rules import Delegate, Phrases
from luff.core.summary import one_line
from luff.core.thread import Thread

DELEGATE = "delegate"
AT_ONCE = 8


def start(parent: Thread, call: str, wish: Delegate, phrases: Phrases) -> list[Event]:
    """In the same append it gets the standing rules, the steers that held it, and those that are waiting."""
    id = f"a{parent.delegations + 1}"
    rules = [phrases.pinned_rule.format(text=rule) for rule in parent.pins]
    steers = [as_steer(each.text, phrases) for each in parent.steers_since_held(call)]
    amendments = [*steers, phrases.since_delegated] if steers else []
    return [
        ev.AgentStarted(call, wish.title, wish.task, wish.brief, agent=id),
        ev.InputAdded("\n\n".join([*rules, phrases.delegated.format(text=disarmed(wish.task)), *amendments]), agent=id),
        *(event for message in parent.waiting.values() for event in forwards(message, message.to, [id])),
    ]


def ending(thread: Thread, ended: ev.AgentEnded) -> list[Event]:
    """Only an early end can leave a message unseen."""
    unseen = (each for each in (*thread.unseen, *thread.waiting.values()) if each.origin != "job")
    return [*(ev.MessageMissed(each.id, each.text, each.when, each.origin) for each in unseen), ended]


def stop_all(parent: Thread) -> list[Event]:
    return [ev.CancelRequested(True, agent=id) for id, child in parent.children.items() if not child.stopping]


def report(child: Thread, ended: ev.AgentEnded, phrases: Phrases) -> str:
    answer = disarmed(ended.answer.strip()) or "(nothing)"
    if ended.outcome == "completed":
        return phrases.subagent_completed.format(agent=child.agent, answer=answer)
    text = phrases.subagent_stopped.format(agent=child.agent, why=ended.error or "It was cancelled.", answer=answer)
    return "\n".join([text, *(phrases.subagent_missed.format(text=one_line(each)) for each in child.missed)])
