"""What the main agent takes from its past at a rewind, what it keeps of the present, and what it must be told again.

From the past comes the conversation: the history and all that depends on what is in it. The present keeps what is the
user's or the world's: waiting messages, standing orders, settings, the model, running jobs, and the ids that are used.
"""

import itertools
from collections.abc import Iterator, Sequence

from luff.core import events as ev
from luff.core.state.agent import AgentState


def go_back(agent: AgentState, past: AgentState, rewound: ev.SessionRewound, since: Sequence[ev.Event]) -> None:
    """`since` are the events after that point. `past` is used up."""
    agent.untold = [*past.untold, *_news_of_jobs(past, since), *_news_of_orders(agent, past)]
    if agent.config.sandbox and not past.config.sandbox:
        agent.untold.append(ev.SessionConfigured(agent.config))
    agent.untold += [event for event in since if _is_a_move(event)][-1:]
    if rewound.differing:
        agent.untold.append(rewound)

    agent.history, agent.sent, agent.due = past.history, past.sent, past.due
    agent.last_spoke, agent.last_answer = past.last_spoke, past.last_answer
    agent.mode_in_last_step, agent.progress.beginning = past.mode_in_last_step, past.progress.beginning
    agent.files, agent.instructions, agent.output = past.files, past.instructions, past.output
    past.plans.ids_given = max(past.plans.ids_given, agent.plans.ids_given)
    agent.plans = past.plans

    inbox, calls = agent.inbox, agent.calls
    inbox.said, inbox.task, inbox.task_at = past.inbox.said, past.inbox.task, past.inbox.task_at
    inbox.owes_user, inbox.is_amid_task = past.inbox.owes_user, rewound.step is not None or past.inbox.is_amid_task
    if message := inbox.waiting.get(rewound.id):  # It lands first, and each follow-up keeps a turn of its own.
        message.in_turn = False
        inbox.waiting = dict(sorted(inbox.waiting.items(), key=lambda item: item[1].when == "later"))
    seen = {event.id for event in since if isinstance(event, ev.MessageSeen) and event.agent is None}
    inbox.unseen = [message for message in past.inbox.unseen if message.id not in seen]
    calls.held, calls.held_since, calls.just_held = past.calls.held, past.calls.held_since, past.calls.just_held
    calls.held_stops = set()

    request = agent.request
    request.rebases += 1
    agent.cache.prompts.clear()
    agent.goal.has_tool = past.goal.has_tool or any(each.goal and each.goal.text for each in inbox.waiting.values())
    if request.moved_at <= rewound.to:  # If the tools have changed since, the runner will see to that.
        request.context, request.context_size = past.request.context, past.request.context_size
        request.basis, request.window, request.miscount = past.request.basis, past.request.window, past.request.miscount
    else:  # The past's prompt names another folder, and signed thinking is bound to what stood before it.
        agent.history.drop_signatures()
        request.miscount = 0


def _is_a_move(event: ev.Event) -> bool:
    return isinstance(event, ev.WorktreeEntered | ev.WorktreeLeft) and event.agent is None


def _news_of_jobs(past: AgentState, since: Sequence[ev.Event]) -> Iterator[ev.Event]:
    """The reports that were on their way then, and the ends of the jobs that the history still takes for running."""
    reports = [
        ev.MessageAccepted(each.id, each.text, each.when, each.origin)
        for each in past.inbox.waiting.values()
        if each.origin == "job"
    ]
    for event, following in itertools.pairwise(since):
        if not (isinstance(event, ev.ToolFinished) and (job := past.calls.jobs.get(event.call))):
            continue
        if isinstance(following, ev.MessageAccepted) and following.origin == "job" and not job.agent:
            reports.append(following)
        else:  # A subagent's report would tell of work that has been taken back.
            yield ev.JobStopRequested(event.call)
    yield from reports


def _news_of_orders(agent: AgentState, past: AgentState) -> Iterator[ev.Event]:
    now, then = agent.standing, past.standing
    for id, text in (then.pins | then.forbids).items():
        if id not in now.pins and id not in now.forbids:
            yield ev.Lifted(id, text)
    for id, text in now.pins.items():
        if id not in then.pins:
            yield ev.MessageAccepted(id, text, "next", "user", pin=True)
    yield from (ev.Forbidden(id, rule) for id, rule in now.forbids.items() if id not in then.forbids)
