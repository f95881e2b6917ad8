"""These events, that move: the decisions of the core, with no model, store, clock or event loop.

Each row is a journal, and what `next_move` makes of it. Events are a second apart, and the decision is made a second
after the last.
"""

import copy
import math

import pytest
from msgspec.structs import replace

from luff import prompts
from luff.core import events as ev
from luff.core.chain import Chain, Link
from luff.core.conversation import Call, Context, Usage
from luff.core.moves import Assess, Record, Request, Stop, Wait
from luff.core.policy import Attendance, Hooks, Ids, Limits, Moment, TurnPolicy
from luff.core.state.session import SessionState
from luff.core.turns import next_move
from luff.core.verdicts import Allow, Ask, Refuse

POLICY = TurnPolicy(phrases=prompts.phrases({}), ids=Ids("seed"), window=100_000, patience=10)
# A call's id says what permissions make of it.
VERDICTS = {
    "read": Allow(read_only=True),
    "write": Allow(read_only=False),
    "serve": Allow(read_only=False, background=True),
    "risky": Ask(Allow(read_only=False), "May I?", remedy=""),
    "forbidden": Refuse("No.", denied=True),
}


def sent(when="next", id="m"):
    return ev.MessageAccepted(id, "the text", when, "user")


def replied(*calls, finish="stop"):
    return ev.ReplyFinished("model", "text", finish, Usage(), tuple(Call(id, "tool", {}) for id in calls))


def started(call):
    return ev.ToolStarted(call, "tool", {}, read_only=call.startswith("read"))


def finished(call, **more):
    return ev.ToolFinished(call, "tool", {}, "result", is_error=False, **more)


def asked(text="May I?"):
    return ev.QuestionAsked("q", "approval", text, ("allow", "deny"), "deny", call="risky")


CREATED = [ev.SessionCreated("/", "test", ev.Config(Chain((Link("model"),)))), ev.ContextSet(Context(""), "")]
OPENED = [
    *CREATED,
    sent(id="prompt"),
    ev.TurnStarted(turn="t"),
    ev.MessageDelivered("prompt", "the text", "next", "user", step=1),
    ev.InputAdded("the text"),
]
ROUTED = [*OPENED, ev.ModelRouted("model", "default", "", 0, failed=False)]
ASKED_MODEL = [*ROUTED, ev.StepStarted(1, "model")]
ENDED = [*ASKED_MODEL, replied(), ev.TurnEnded("completed", None, "text", Usage())]


def state_after(events):
    state = SessionState("s")
    for seq, event in enumerate(map(copy.deepcopy, events), 1):
        event.seq, event.time, event.turn = seq, float(seq), event.turn or state.summary.turn
        state.apply(event)
    return state


def decide(events, *, later=0, **policy):
    state, verdicts = state_after(events), {}
    moment = Moment(len(events) + 1 + later, Attendance(since=0), verdicts)
    while isinstance(move := next_move(state, state.main, replace(POLICY, **policy), moment), Assess):
        verdicts |= {call.id: VERDICTS[call.id.rstrip("0123456789")] for call in move.calls}
    return move


def told(move):
    """A move in a few words."""
    name = type(move).__name__.lower()
    if isinstance(move, Stop):
        return f"stop: {move.reason}"
    if not isinstance(move, Record | Request):
        return name
    events = (f"{event.type} {event.call}" if isinstance(event, ev.ToolEvent) else event.type for event in move.events)
    return f"{name}: {', '.join(events)}"


def table(rows):
    return pytest.mark.parametrize(("events", "move"), rows.values(), ids=rows.keys())


OPENING = "turn.started, message.delivered, input.added"
DELIVERY = "request: message.delivered, input.added, step.started"


@table(
    {
        "nothing was sent": (CREATED, "rest"),
        "a message opens a turn": ([*CREATED, sent()], f"record: {OPENING}"),
        "a turn needs a model": (OPENED, "choose"),
        "the model is asked": (ROUTED, "request: step.started"),
        "results go back to the model": (
            [*ASKED_MODEL, replied("write"), started("write"), finished("write")],
            "request: step.started",
        ),
        "a reply with no call ends it": ([*ASKED_MODEL, replied()], "record: turn.ended"),
        "a reply at the output limit is continued": (
            [*ASKED_MODEL, replied(finish="length")],
            "request: input.added, step.started",
        ),
        "a failure goes to routing": ([*ASKED_MODEL, ev.ModelFailed("model", "capacity", "busy")], "choose"),
        "a cancel stops it": ([*ASKED_MODEL, replied("write"), ev.CancelRequested(True)], "stop: cancelled"),
        "after its end": (ENDED, "rest"),
        "a message that waited through a cancel starts nothing": ([*ENDED, sent(), ev.CancelRequested(True)], "rest"),
    }
)
def test_a_turn(events, move):
    assert told(decide(events)) == move


@table(
    {
        "reads start together": (
            [replied("read1", "read2", "write")],
            "record: tool.started read1, tool.started read2",
        ),
        "a change waits for the reads before it": ([replied("read", "write"), started("read")], "wait"),
        "a change starts alone": ([replied("write", "read")], "record: tool.started write"),
        "a read waits for the change before it": ([replied("write", "read"), started("write")], "wait"),
        "a job has its result at once": ([replied("serve")], "record: tool.started serve, tool.backgrounded serve"),
        "a risky call is a question": ([replied("risky")], "record: question.asked"),
        "nothing passes an open question": ([replied("risky", "read"), asked()], "wait"),
        "an approval starts it": (
            [replied("risky"), asked(), ev.QuestionAnswered("q", "allow")],
            "record: tool.started risky",
        ),
        "an approval of something else does not": (
            [replied("risky"), asked("An older diff?"), ev.QuestionAnswered("q", "allow")],
            "record: question.asked",
        ),
        "a refused call never starts": ([replied("forbidden")], "record: tool.finished forbidden"),
        "a denial holds later changes": (
            [replied("forbidden", "write"), finished("forbidden", denial="No.")],
            "record: tool.held write",
        ),
        "a denial lets later reads run": (
            [replied("forbidden", "read"), finished("forbidden", denial="No.")],
            "record: tool.started read",
        ),
    }
)
def test_the_calls_of_a_reply(events, move):
    assert told(decide([*ASKED_MODEL, *events])) == move


@table(
    {
        "next holds changes": ([replied("write1", "write2"), sent()], "record: tool.held write1, tool.held write2"),
        "next lets reads start": ([replied("read", "write"), sent()], "record: tool.started read"),
        "now holds reads too": ([replied("read", "write"), sent("now")], "record: tool.held read, tool.held write"),
        "batch holds nothing": ([replied("write"), sent("batch")], "record: tool.started write"),
        "later holds nothing": ([replied("write"), sent("later")], "record: tool.started write"),
        "next is patient with a running call": ([replied("write"), started("write"), sent()], "wait"),
        "now moves it aside": ([replied("write"), started("write"), sent("now")], "record: tool.backgrounded write"),
        "a steer ends a question": ([replied("risky"), asked(), sent()], "record: question.withdrawn, tool.held risky"),
        "a steer overtakes an approval": (
            [replied("risky"), asked(), ev.QuestionAnswered("q", "allow"), sent()],
            "record: tool.held risky",
        ),
        "a withdrawn steer holds nothing": (
            [replied("write"), sent(), ev.MessageWithdrawn("m", "the text", "next", "user")],
            "record: tool.started write",
        ),
        "the next request carries it": ([replied("write"), started("write"), sent(), finished("write")], DELIVERY),
        "no turn ends over a steer": ([replied(), sent("batch")], DELIVERY),
        "a follow-up opens with the end": ([replied(), sent("later")], f"record: turn.ended, {OPENING}"),
    }
)
def test_steering(events, move):
    assert told(decide([*ASKED_MODEL, *events])) == move


TYPING = ev.UserTyping(seconds=100)
COMMAND = [replied("write"), ev.ToolStarted("write", "tool", {}, read_only=False, is_command=True)]
SUSPENDED = [*COMMAND, sent("now"), ev.ToolSuspended("write", "tool", {})]
ASIDE = [*SUSPENDED, ev.ToolBackgrounded("write", "tool", {}, "aside", is_error=False, steered=True)]
TOLD = [*ASIDE, ev.MessageDelivered("m", "the text", "now", "user", 2), ev.InputAdded(""), ev.StepStarted(2, "model")]


def job(*actions):
    calls = tuple(Call(f"write{n}", "job", {"id": "write", "action": action}) for n, action in enumerate(actions))
    return ev.ReplyFinished("model", "", "stop", Usage(), calls)


@table(
    {
        "typing delays a change": ([replied("write"), TYPING], "wait"),
        "typing lets a read start": ([replied("read", "write"), TYPING], "record: tool.started read"),
        "typing lets a question be asked": ([replied("risky"), TYPING], "record: question.asked"),
        "typing lets the turn end": ([replied(), TYPING], "record: turn.ended"),
        "a cleared draft lets it run": ([replied("write"), TYPING, ev.UserTyping(0)], "record: tool.started write"),
        "so does a follow-up": ([replied("write"), TYPING, sent("later")], "record: tool.started write"),
        "so does silence": ([replied("write"), ev.UserTyping(seconds=1)], "record: tool.started write"),
        "but not another face's": ([replied("write"), TYPING, ev.UserTyping(0, writer="other")], "wait"),
        "sending makes it a hold": ([replied("write"), TYPING, sent()], "record: tool.held write"),
        "a pause delays a read too": ([replied("read"), ev.SessionPaused()], "wait"),
        "and a request": ([replied(), sent(), ev.SessionPaused()], "wait"),
        "but no cancel": ([replied("read"), ev.SessionPaused(), ev.CancelRequested(True)], "stop: cancelled"),
        "a pause suspends a command": ([*COMMAND, ev.SessionPaused()], "record: tool.suspended write"),
        "now suspends it": ([*COMMAND, sent("now")], "record: tool.suspended write"),
        "next does not": ([*COMMAND, sent()], "wait"),
        "suspended, it moves aside": (SUSPENDED, "record: tool.backgrounded write"),
        "it goes on after the answer": ([*TOLD, replied()], "record: tool.continued write"),
        "not after a cut one": ([*TOLD, replied(finish="cut")], "request: input.added, step.started"),
        "not if that stops it": ([*TOLD, job("stop")], "record: tool.started write0"),
        "unless it waits for it first": ([*TOLD, job("wait", "stop")], "record: tool.continued write"),
        "not while its stop is held": (
            [*TOLD, job("stop"), ev.ToolHeld("write0", "job", {}, "", is_error=False, after_denial=True)],
            "record: message.answered",
        ),
        "not if the turn fails unanswered": ([*TOLD, ev.TurnEnded("failed", "capacity", "", Usage())], "rest"),
        "not while the user types on": ([*TOLD, TYPING, replied()], "record: message.answered"),
    }
)
def test_the_brake(events, move):
    assert told(decide([*ASKED_MODEL, *events])) == move


def test_a_change_waits_for_exactly_as_long_as_the_hold():
    events = [*ASKED_MODEL, replied("write"), TYPING]
    assert decide(events) == Wait(until=len(events) + TYPING.seconds)


def test_a_pause_does_not_count_towards_the_time_limit():
    pause = [ev.SessionPaused(), *[ev.Notice("a second passes")] * 100, ev.SessionResumed(from_pause=True)]
    assert told(decide([*ROUTED, *pause], limits=Limits(time=20))) == "request: step.started"
    assert told(decide([*ROUTED, *pause], later=20, limits=Limits(time=20))) == "stop: max_time"


def test_a_running_call_moves_aside_when_patience_runs_out():
    events = [*ASKED_MODEL, replied("write"), started("write"), sent()]
    assert decide(events) == Wait(until=len(events) + POLICY.patience)
    assert told(decide(events, later=POLICY.patience)) == "record: tool.backgrounded write"


def test_with_no_steer_a_running_call_is_awaited_for_as_long_as_it_takes():
    assert decide([*ASKED_MODEL, replied("write"), started("write")]) == Wait(math.inf)


AFTER_A_STEP = [*ASKED_MODEL, replied("write"), started("write"), finished("write")]


@pytest.mark.parametrize(
    ("events", "policy", "move"),
    [
        (AFTER_A_STEP, {"limits": Limits(steps=1)}, "stop: max_steps"),
        ([*AFTER_A_STEP, sent()], {"limits": Limits(steps=1)}, DELIVERY),
        (AFTER_A_STEP, {"limits": Limits(time=2)}, "stop: max_time"),
        ([*ASKED_MODEL, replied()], {"limits": Limits(time=2)}, "record: turn.ended"),
        ([*ASKED_MODEL, replied("risky")], {"is_attended": False}, "record: tool.finished risky"),
        ([*ASKED_MODEL, replied("read")], {"hooks": Hooks(before_tools=frozenset({"tool"}))}, "record: check.started"),
        ([*ASKED_MODEL, replied()], {"hooks": Hooks(at_stop=True)}, "record: check.started"),
        ([*ASKED_MODEL, replied(), TYPING], {"hooks": Hooks(at_stop=True)}, "wait"),
    ],
    ids=[
        "the last step is used",
        "a steer gets one step more",
        "time is up",
        "an answer that has come counts, though time is up",
        "nobody can be asked",
        "a hook comes before a call",
        "a hook comes before the end",
        "it waits while the user types",
    ],
)
def test_the_policy(events, policy, move):
    assert told(decide(events, **policy)) == move


def test_the_same_state_gives_the_same_move_with_the_same_ids():
    events = [*ASKED_MODEL, replied("risky")]
    assert decide(events) == decide(events) != decide(events, ids=Ids("another seed"))
