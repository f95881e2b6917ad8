"""When a history is summarised, how much of it, and what takes its place.

The summary is asked for in a request of its own, with no tools, that has the old entries as plain text. What the user
wrote is never summarised until a whole reply to it is stored. Even then it does not depend on the summary: pinned
rules, the request that the turn is working on, and as many of the user's other messages as have room are set beside
the summary word for word.
"""

from msgspec import Struct

from luff.core import events as ev
from luff.core import plan
from luff.core.conversation import Entry, Input, Reply, Usage, estimate_tokens, size_of
from luff.core.features import output
from luff.core.framing import as_data, as_earlier_message, as_goal, as_standing_orders, disarmed
from luff.core.history import Compaction
from luff.core.phrases import Phrases
from luff.core.policy import TurnPolicy
from luff.core.state.agent import AgentState
from luff.core.text import some_of

# Shares of the window.
FULL = 0.8
WORTH_A_REQUEST = 0.1
KEPT, KEPT_OF_LAST_STEP = 0.2, 0.4
SOURCE = 0.6
SUMMARY, SUMMARY_AT_MOST = 0.1, 0.2  # what is asked for, and what is accepted
USERS_WORDS = 0.1

LONGEST_SUMMARY_TOKENS = 4000
MOST_TOKENS_OF_USERS_WORDS = 20_000
RESULT_CHARACTERS, ARGUMENT_CHARACTERS = 2000, 600


class Compact(Struct, frozen=True):
    """Ask the model to summarise `source`, which tells of the entries before `upto`."""

    source: str
    upto: int
    partial: bool
    by_user: bool
    room: int  # the window, or less if the provider has shown that it is smaller

    def is_too_long(self, summary: str) -> bool:
        return estimate_tokens(len(summary.encode())) > self.room * SUMMARY_AT_MOST


def due(agent: AgentState, policy: TurnPolicy) -> Compact | None:
    """A summary is due when it was asked for, or when the window is nearly full and a summary would free enough."""
    history, window, tokens = agent.history, policy.window, agent.tokens(policy.window)
    if not agent.compaction.requested and tokens <= window * FULL:
        return None
    # A provider that refuses a request has shown that its window is smaller than we thought.
    room = max(min(window, tokens) >> (agent.route.overflows - 1), 2000) if agent.route.overflows else window
    fold = history.compaction_for(window)
    by_user = agent.compaction.requested is not None and agent.compaction.requested.by_user
    start = fold.upto if fold else 0
    end = _limit(agent) if by_user else _end(agent, start, room)
    freed = estimate_tokens(sum(map(size_of, history.entries[start:end])))
    worth = window * (WORTH_A_REQUEST if tokens <= window * 0.95 else WORTH_A_REQUEST / 4)
    if end <= start or not (agent.compaction.requested or freed >= worth):
        return None
    # After a summary that came cut or too long, one of half the length is asked for.
    most = min(int(room * SUMMARY), LONGEST_SUMMARY_TOKENS)
    most >>= min(sum(failure.kind == "incomplete" for failure in agent.route.failures), 2)
    told, upto = _told(history.entries, start, end, int(room * SOURCE * 4))
    earlier = [policy.phrases.earlier_summary.format(text=_clipped(fold.summary, room))] if fold else []
    focus = agent.compaction.requested.focus if agent.compaction.requested else ""
    wish = [policy.phrases.summary_focus.format(text=_clipped(focus, room // 4))] if focus else []
    request = policy.phrases.summarise.format(words=most // 2)
    return Compact("\n\n".join([*earlier, *told, request, *wish]), upto, upto < end, by_user, room)


def can_shrink(agent: AgentState) -> bool:
    fold = agent.history.compaction_for(agent.request.window)
    return _limit(agent) > (fold.upto if fold else 0)


def folded(agent: AgentState, policy: TurnPolicy, compact: Compact, summary: str, usage: Usage) -> ev.Event:
    assert agent.request.context, "a runner sets the context when it takes over"
    summary, phrases = summary.strip(), policy.phrases
    words, left_out = _users_words(agent, phrases, policy.window, compact)
    notes = phrases.notes.format(text=disarmed(summary))
    text = "\n\n".join([phrases.compacted, notes, *words, *_standing(agent, phrases, policy.window, compact.upto)])
    fold = Compaction(compact.upto, None if compact.by_user else policy.window, summary, text, compact.partial)
    after = estimate_tokens(
        agent.request.context_size + len(text) + sum(map(size_of, agent.history.entries[compact.upto :]))
    )
    reason = f"Summarised the earlier conversation: about {agent.tokens(policy.window):,} tokens are now {after:,}."
    if left_out:
        reason += (
            f" {left_out:,} of your earlier messages did not fit word for word, and the model has only the summary."
        )
    return ev.ContextRebased(agent.request.context, agent.request.basis, reason, fold=fold, usage=usage, tokens=after)


def _users_words(agent: AgentState, phrases: Phrases, window: int, compact: Compact) -> tuple[list[str], int]:
    """The user's messages that the summary stands for, the newest first; and how many of them had no room."""
    room = min(int(compact.room * USERS_WORDS), MOST_TOKENS_OF_USERS_WORDS) * 4
    task = agent.inbox.task if _clipped(agent.inbox.task, window // 4) == agent.inbox.task else None
    summarised = (each for each in reversed(agent.inbox.said) if each.place is not None and each.place < compact.upto)
    kept, left_out = list[str](), 0
    for message in summarised:
        if message.pin or (message.text == task and message.place == agent.inbox.task_at):
            continue  # `_standing` has it whole, unless it is a pin that has been lifted.
        quoted = as_earlier_message(message, phrases)
        if (size := len(quoted.encode())) <= room:
            kept.append(quoted)
            room -= size
        else:
            left_out += 1
    parts = [phrases.earlier_messages, *kept] if kept else []
    if left_out:
        parts.append(phrases.messages_left_out.format(count=left_out))
    return parts, left_out


def _instructions(agent: AgentState, phrases: Phrases, room: int) -> list[str]:
    """The latest skills, and then the latest guides, as far as each fits whole."""
    skills, guides = agent.instructions.skills, agent.instructions.guides
    texts = {name: phrases.skill_in_use.format(name=name, text=disarmed(skills[name])) for name in reversed(skills)}
    texts |= {path: phrases.guide.format(path=disarmed(path), text=disarmed(guides[path])) for path in reversed(guides)}
    parts, left_out = [], []
    for name, text in texts.items():
        if (size := len(text.encode())) <= room:
            parts.append(text)
            room -= size
        else:
            left_out.append(name)
    return [*parts, phrases.instructions_left_out.format(names=disarmed(some_of(left_out, 20)))] if left_out else parts


def _standing(agent: AgentState, phrases: Phrases, window: int, upto: int) -> list[str]:
    """What must not depend on how good the summary is."""
    parts = [*as_standing_orders(agent.standing, phrases), *_instructions(agent, phrases, room=window // 2)]
    if agent.inbox.task and (agent.inbox.task_at or 0) < upto:
        parts.append(phrases.current_task.format(text=_clipped(agent.inbox.task, window // 4)))
    if agent.goal.current and not agent.goal.current.paused:
        parts.append(as_goal(agent.goal.current, phrases))
    if agent.output.schema is not None:
        parts.append(output.instruction(agent.output.schema, phrases))
    if agent.config.sandbox:
        parts.append(phrases.sandboxed)
    plans = agent.plans
    if agent.config.approval_mode == "plan":
        parts.append(phrases.plan_mode)
        if plans.proposal:
            proposal = phrases.proposal.format(text=_clipped(plans.proposal.text, window // 2))
            parts.append(as_data(proposal, "plan", phrases))
    elif plans.approved and (not plans.tasks or plans.has_open_tasks):
        parts.append(phrases.approved_plan.format(text=_clipped(plans.approved, window // 4)))
    if plans.tasks:
        tasks = phrases.task_list.format(text=_clipped(plan.listed(plans.tasks), window // 4))
        parts.append(as_data(tasks, "plan", phrases))
    if agent.calls.jobs:
        jobs = "; ".join(f"{id}: {job.description}" for id, job in agent.calls.jobs.items())
        parts.append(phrases.running_jobs.format(jobs=jobs))
    return parts


def _limit(agent: AgentState) -> int:
    """Where the first input stands that has no whole reply yet."""
    entries = agent.history.entries
    return next((i for i in range(agent.history.answered, len(entries)) if isinstance(entries[i], Input)), len(entries))


def _end(agent: AgentState, start: int, room: int) -> int:
    """Recent entries stay as they are. The last step's results get more room, since the model has yet to read them."""
    entries, end = agent.history.entries, _limit(agent)
    size = sum(map(size_of, entries[end:]))
    for index in range(end - 1, start, -1):
        size += size_of(entries[index])
        if estimate_tokens(size) > room * (KEPT_OF_LAST_STEP if index >= agent.history.answered - 1 else KEPT):
            break
        if isinstance(entries[index], Input | Reply):  # A result is never parted from its call.
            end = index
    return end


def _told(entries: list[Entry], start: int, end: int, room: int) -> tuple[list[str], int]:
    """As many whole steps as there is room for, a huge one cut to fit; and the index after them."""
    told, step, upto, half = list[str](), list[str](), start, room // 2
    for index in range(start, end):
        step.append(_text(entries[index]))
        if index + 1 == end or isinstance(entries[index + 1], Input | Reply):
            text, step = "\n".join(step), []
            if room < half and size_of(Input(text)) > room:
                break
            told.append(_clipped(text, room))
            upto, room = index + 1, room - size_of(Input(text)) - 2
    return told, upto


def _text(entry: Entry) -> str:
    if isinstance(entry, Input):
        return f"## To the agent\n{entry.text}"
    if isinstance(entry, Reply):
        calls = (f"\nCall: {call.name} {_clipped(str(call.arguments), ARGUMENT_CHARACTERS)}" for call in entry.calls)
        return f"## The agent\n{entry.text}{''.join(calls)}"
    quoted = _clipped(entry.text, RESULT_CHARACTERS).replace("\n", "\n> ")
    return f"{'Error' if entry.is_error else 'Result'} of {entry.name}:\n> {quoted}"


def _clipped(text: str, size: int) -> str:
    """Its start and its end, in about that many bytes."""
    data = text.encode()
    half = max(size // 2, 1)
    if len(data) <= size:
        return text
    return f"{data[:half].decode(errors='ignore')} […] {data[-half:].decode(errors='ignore')}"
