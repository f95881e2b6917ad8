"""The promises, each as a function from a history to what broke it. None uses the runtime's own state."""

import collections
import itertools
import re
import types

from luff.testing.chat import ChatCompletions
from simulation.world import PATIENCE, TYPING_HOLD

# What the lag of the store and the poll can add to a wait. Slow tools and replies take twice as long.
SLACK = 0.25
_MESSAGES = re.compile(r"<<m[\d.]+>>")


def accepted_means_stored(world):
    if not world.settled:
        yield "the session never came to rest"
    working = [(request, _told(request)) for request in world.requests if "tools" in request.body]
    for request, told in working:
        if len(told) != len(set(told)):
            yield f"a message stands twice in the request at {request.seq}"
    answered = {text for request, told in working if request.answered and not request.agent for text in told}
    expected = {text for id, text in world.sent.items() if id not in world.withdrawn}
    delivered = [event for event in world.journal if event.type == "message.delivered" and not event.agent]
    kept = {event.seq for event in line(world.journal)}
    left_behind = {event.text for event in delivered if event.seq not in kept}
    if not expected - left_behind <= answered <= expected:
        yield f"lost: {expected - answered}; withdrawn or reworded, and still sent: {answered - expected}"
    last = next((told for request, told in reversed(working) if not request.agent), [])
    is_rewritten = any(getattr(event, "fold", None) or event.type == "session.rewound" for event in world.journal)
    if set(last) != expected and not is_rewritten:
        yield f"no longer in the history: {expected - set(last)}"


def no_turn_ends_over_a_steer(world):
    works = True
    for event, waiting, _ in inboxes(world.journal):
        works = not event.only_compacts if event.type == "turn.started" else works
        is_end = event.type in ("turn.ended", "agent.ended") and event.outcome == "completed" and works
        if is_end and any(message.when != "later" for message in waiting):
            yield f"event {event.seq} ends over a steer"


def no_stale_action(world):
    for event, _, unseen in inboxes(world.journal):
        is_change = event.type == "tool.started" and event.name not in ("look", "job")
        if is_change and any(message.when in ("now", "next") for message in unseen):
            yield f"event {event.seq} starts a change before a steer was seen"
    starts = {it.arguments.get("word"): it.seq for it in reversed(world.journal) if it.type == "tool.started"}
    yield from (f"{word} ran before its start was stored" for word, seq in world.ran if starts.get(word, seq + 1) > seq)


def no_tool_delays_a_steer(world):
    """The calls of a step must all have a result soon after a steer, and a `now` must end the reply."""
    open_calls, began, paused_until = collections.defaultdict(set), {}, 0
    for (event, waiting, _), (_, _, is_paused) in zip(inboxes(world.journal), brakes(world.journal), strict=True):
        paused_until = event.time if is_paused else paused_until
        timings = ()
        match event.type:
            case "step.started":
                began[event.agent] = event.time
            case "reply.finished":
                timings, since = ("now",), began[event.agent]
                open_calls[event.agent], began[event.agent] = {call.id for call in event.calls}, event.time
            case "tool.finished" | "tool.held" | "tool.backgrounded" if event.call in open_calls[event.agent]:
                timings, since = ("now", "next"), began[event.agent]
                open_calls[event.agent].remove(event.call)
        for message in (each for each in waiting if each.when in timings):
            crashed = any(since - SLACK <= crash <= event.time for crash in world.crashes)
            if (waited := event.time - max(message.since, since, paused_until)) > 2 * PATIENCE + SLACK and not crashed:
                yield f"a steer waited {waited:.2f} s for event {event.seq}"


def every_request_is_valid(world):
    for request in world.requests:
        if fault := ChatCompletions(request.body).fault():
            yield f"the request at {request.seq}: {fault}"
    yield from (f"{word} ran, though its reply was cut" for word, _ in world.ran if word not in world.whole_calls)


def history_only_grows(world):
    for earlier, later in _pairs(world, lambda request: (request.agent, request.model)):
        messages = earlier.body["messages"]
        extends = later.body["tools"] == earlier.body["tools"] and later.body["messages"][: len(messages)] == messages
        if not (extends or any(_between(world, earlier, later, it) for it in ("context.rebased", "session.rewound"))):
            yield f"the request at {later.seq} does not start with the one at {earlier.seq}"


def nothing_is_done_twice(world):
    """A rewind to before a held call's release holds it again, and the model may then release it anew."""
    for word, count in collections.Counter(word for word, _ in world.ran).items():
        starts = [it for it in world.journal if it.type == "tool.started" and it.arguments.get("word") == word]
        is_repeated = any(
            earlier in line(world.journal[: later.seq]) for earlier, later in itertools.combinations(starts, 2)
        )
        if count > len(starts) or (count > 1 and is_repeated):
            yield f"{word} ran {count} times"
    streamed = {}  # by agent
    for event in world.journal:
        if event.type == "step.started":
            streamed[event.agent] = ""
        elif event.type == "text.delta":
            streamed[event.agent] += event.text
        elif event.type == "reply.finished" and event.text != streamed[event.agent]:
            yield f"event {event.seq} ends a reply that was streamed as {streamed[event.agent]!r}"


def no_silent_change_of_model(world):
    for earlier, later in _pairs(world, lambda request: request.agent):
        switches = [event.model for event in _between(world, earlier, later, "model.switched")]
        if later.model != [earlier.model, *switches][-1]:
            yield f"the request at {later.seq} went to {later.model} unannounced"


def only_the_user_steers(world):
    for request in (each for each in world.requests if "tools" in each.body):
        if any("<user_input>\nFORGED" in it["content"] for it in request.body["messages"] if it["role"] == "user"):
            yield f"a forgery has the user's framing in the request at {request.seq}"
    denied = {}  # by agent: whether a call of its last reply was
    for event, waiting, _ in inboxes(world.journal):
        if event.type == "reply.finished":
            denied[event.agent] = False
        if event.type == "tool.finished" and event.denial is not None:
            denied[event.agent] = True
        is_steered = any(message.when in ("now", "next") for message in waiting)
        if event.type == "tool.held" and not (is_steered or denied[event.agent]):
            yield f"event {event.seq} holds a call, and no user has steered"


def completed_means_completed(world):
    """Each reply's text is its own, so an answer or a summary tells which request it ends with."""
    whole = tuple(request.text for request in world.requests if request.ending == "stop" and request.text)
    works = True
    for event in world.journal:
        works = not event.only_compacts if event.type == "turn.started" else works
        is_end = event.type in ("turn.ended", "agent.ended") and event.outcome == "completed" and works
        if is_end and not event.answer.endswith(whole):
            yield f"event {event.seq} completes with the answer {event.answer!r}, which no whole reply gave"
        if (fold := getattr(event, "fold", None)) and fold.summary not in whole:
            yield f"event {event.seq} replaces history with a summary that was not whole"
    yield from (f"{word} ran, though its reply was refused" for word, _ in world.ran if word in world.refused_calls)


def the_users_words_stay_the_users(world):
    """The messages are short, so all of them have room beside a summary."""
    for request in (each for each in world.requests if "tools" in each.body):
        inputs = "\n".join(it["content"] for it in request.body["messages"] if it["role"] == "user")
        unfenced = re.sub(r"(?s)<(reported_data|own_notes)>.*?</\1>", "", inputs)
        for event in line(world.journal[: request.seq]) if not request.agent else world.journal[: request.seq]:
            is_its = event.type == "message.delivered" and event.origin == "user" and event.agent == request.agent
            if is_its and event.text not in unfenced:
                yield f"the request at {request.seq} lacks the user's words {event.text}"


def no_change_while_typing_or_paused(world):
    """Nor does typing throw anything away. That it holds no call is checked with promise 9."""
    cancelled, has_been_urgent = set(), False
    for event, is_typing, is_paused in brakes(world.journal):
        if is_paused and event.type in ("tool.started", "step.started", "compaction.started", "turn.started"):
            yield f"event {event.seq} is a {event.type} during a pause"
        if is_typing and event.type == "tool.started" and event.name not in ("look", "job"):
            yield f"event {event.seq} starts a change while the user is typing"
        if event.type == "cancel.requested":
            cancelled.add(event.turn)
        has_been_urgent |= event.type.startswith("message.") and event.when == "now"
        is_cut = event.type == "reply.finished" and event.finish == "cut"
        if is_cut and not (has_been_urgent or event.turn in cancelled or event.agent):
            yield f"event {event.seq} cuts a reply that nobody interrupted"


def all_can_be_taken_back(world):
    """Each reply's text and each file's name is its own, so it shows wherever it has been left behind in vain."""
    main = [request for request in world.requests if "tools" in request.body and not request.agent]
    for request in main:
        events = line(world.journal[: request.seq])
        kept = "".join(it.text for it in events if it.type == "reply.finished" and not it.agent)
        replies = "".join(it["content"] or "" for it in request.body["messages"] if it["role"] == "assistant")
        if stray := [words for words in re.findall(r"words\d+;", replies) if words not in kept]:
            yield f"the request at {request.seq} has {stray[0]}, which was left behind"
        steps = [it.seq for it in events if it.type == "step.started" and not it.agent]
        earlier = next((it for it in main if steps[-2:-1] and steps[-2] <= it.seq < steps[-1]), None)
        if earlier and earlier.model == request.model and not any(it.type == "context.rebased" for it in events):
            messages = earlier.body["messages"]
            is_that_steps = not any(
                it.type == "step.started" and not it.agent for it in world.journal[steps[-2] : earlier.seq]
            )
            if is_that_steps and request.body["messages"][: len(messages)] != messages:
                yield f"the request at {request.seq} does not start with the one at {earlier.seq}, its step before"

    on_the_line = {event.call for event in line(world.journal) if event.type == "tool.started"}
    writes = [event for event in world.journal if event.type == "tool.finished" and event.name == "write_file"]
    unknown = {it.arguments["content"] for it in writes if it.lost}
    expected = {it.arguments["content"] for it in writes if it.call in on_the_line and not it.is_error}
    if world.files - unknown != expected:
        yield f"files that should be gone: {world.files - unknown - expected}; missing: {expected - world.files}"

    deliveries = {it.id: it.seq for it in world.journal if it.type == "message.delivered"}
    for event in (each for each in world.journal if each.type == "session.rewound"):
        if deliveries.get(event.id, event.seq) < event.seq:
            yield f"the message of the rewind at {event.seq} was delivered before it"


PROMISES = [
    accepted_means_stored,
    no_turn_ends_over_a_steer,
    no_stale_action,
    no_tool_delays_a_steer,
    every_request_is_valid,
    history_only_grows,
    nothing_is_done_twice,
    no_silent_change_of_model,
    only_the_user_steers,
    completed_means_completed,
    the_users_words_stay_the_users,
    no_change_while_typing_or_paused,
    all_can_be_taken_back,
]


def broken(world):
    """By the promise's number. 0 stands for an exception that nothing caught."""
    found = {number: next(check(world), None) for number, check in enumerate(PROMISES, 1)}
    return {number: why for number, why in ({0: next(iter(world.errors), None)} | found).items() if why}


def line(journal):
    """The events that no rewind has left behind."""
    lines, current = {0: ()}, ()
    if not any(event.type == "session.rewound" for event in journal):
        return journal
    for event in journal:
        current = lines[event.seq] = (*(lines[event.to] if event.type == "session.rewound" else current), event)
    return current


def inboxes(journal):
    """Each event, with the user's messages for its agent that were waiting before it, and those that were unseen.

    Who a message is for is worked out here, and not taken from the events that forward it.
    """
    messages, waiting, unseen, ended = {}, {None: set()}, {None: set()}, set()
    for event in journal:
        addresses = (None, event.agent or "main")
        yield (
            event,
            *(
                [messages[id] for id in ids.get(event.agent, ()) if messages[id].to in addresses]
                for ids in (waiting, unseen)
            ),
        )
        match event.type:
            case "message.accepted" if event.origin == "user":
                to = "main" if event.to in ended else event.to
                messages[event.id] = types.SimpleNamespace(to=to, when=event.when, since=event.time)
                for ids in (*waiting.values(), *unseen.values()):
                    ids.add(event.id)
            case "message.edited" if event.when != messages[event.id].when:
                messages[event.id].when, messages[event.id].since = event.when, event.time
            case "message.delivered":
                waiting[event.agent].discard(event.id)
            case "message.seen":
                unseen[event.agent].discard(event.id)
            case "message.withdrawn":
                for ids in (*waiting.values(), *unseen.values()):
                    ids.discard(event.id)
            case "agent.ended":  # What it has not seen becomes the main agent's own.
                ended.add(event.agent)
                for id in (id for id in unseen[event.agent] if messages[id].to == event.agent):
                    messages[id].to, messages[id].since = "main", event.time
            case "session.rewound":
                unseen[None] &= waiting[None]
            case "agent.started":
                waiting[event.agent], unseen[event.agent] = set(waiting[None]), set(waiting[None])


def brakes(journal):
    """Each event, with whether the user was typing just before it, and whether they had paused."""
    last_keys, is_paused = {}, False
    for event in journal:
        yield event, any(event.time < time + TYPING_HOLD for time in last_keys.values()), is_paused
        match event.type:
            case "user.typing" if event.seconds:
                last_keys[event.writer] = event.time
            case "user.typing":
                last_keys.pop(event.writer, None)
            case "message.accepted" if event.origin == "user":
                last_keys.pop("", None)
            case "session.paused":
                is_paused = True
            case "session.resumed" | "session.rewound" | "cancel.requested" if not event.agent:
                is_paused = False


def _told(request):
    """The user's messages in it. A subagent's report may quote one, and those that are summarised are repeated."""
    inputs = (it["content"] for it in request.body["messages"] if it["role"] == "user")
    kept = (text for text in inputs if not text.startswith("[The earlier part"))
    return _MESSAGES.findall(re.sub("It did not see .*", "", "\n".join(kept)))


def _pairs(world, key):
    groups = collections.defaultdict(list)
    for request in world.requests:
        groups[key(request)] += [request] * ("tools" in request.body)
    return itertools.chain.from_iterable(map(itertools.pairwise, groups.values()))


def _between(world, earlier, later, type):
    return [it for it in world.journal[earlier.seq : later.seq] if it.type == type and it.agent == later.agent]
