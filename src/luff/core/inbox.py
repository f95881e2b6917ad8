"""What a sender may do, decided from the summary and one receipt. Each function returns the events to append."""

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, get_args

from msgspec import Struct
from msgspec.structs import asdict, replace

from luff.core import events as ev
from luff.core.chain import Chain
from luff.core.conversation import MAX_IMAGE_BYTES, Image, storable
from luff.core.effort import EffortChoice, checked_effort
from luff.core.events import MAIN, Event, Origin, When
from luff.core.receipts import Receipt
from luff.core.summary import Asked, Summary
from luff.errors import ConflictError, NotFoundError, TooLargeError, TooManyError, UsageError

if TYPE_CHECKING:
    from luff.core.state.messages import Message

MAX_MESSAGE_BYTES = 1024 * 1024
MAX_WAITING = 1000
MAX_IMAGES = 8
EDITING_SECONDS = 30.0
MAX_PINNED_BYTES = MAX_GOAL_BYTES = 8000

_STEERING_OFF = "Steering is off (experimental.modelSteering), so this is a follow-up: it starts a turn of its own."
_HOLD_ON = "Hold on. Stop what is running if my last message is against it."


class OutgoingMessage(Struct, frozen=True):
    """A message as its sender gives it."""

    text: str
    when: When | Callable[[Summary], When] | None = None  # A function sees the very state that it is stored against.
    id: str | None = None
    expect_turn: str | None = None
    images: tuple[Image, ...] = ()
    terms: ev.Terms | None = None
    pin: bool = False
    to: str | None = None
    origin: Origin = "user"
    goal: ev.Goal | None = None
    as_of: int | None = None


def accept(summary: Summary, id: str, outgoing: OutgoingMessage) -> list[Event]:
    text = _checked_pin(summary, id, checked_text(outgoing.text), outgoing.pin)
    to, origin, expected = outgoing.to, outgoing.origin, outgoing.expect_turn
    if expected is not None and (summary.turn != expected or summary.cancelling):
        raise ConflictError(f"Turn {expected} is not running in session {summary.id}. The message was not sent.")
    if summary.waiting >= MAX_WAITING:
        raise TooManyError(
            f"Session {summary.id} already has {MAX_WAITING:,} waiting messages, which is the limit. "
            "Let them run, or withdraw some."
        )
    if to not in (None, MAIN):
        _check_subagent(summary, to)
    if to and (outgoing.pin or outgoing.goal):
        raise UsageError(
            f"A {'pin' if outgoing.pin else 'goal'} is for the whole session, so it cannot be addressed to one agent."
        )
    # With no turn to steer, the default timing for steers has no say: the message is a prompt.
    default = summary.config.default_when if summary.turn and to in (None, MAIN) else "next"
    wanted = outgoing.when(summary) if callable(outgoing.when) else outgoing.when
    when, note = _timing(summary, wanted or default, origin, to)
    if to not in (None, MAIN, *summary.agents):
        note = f"Subagent {to} has already ended, so this goes to the main agent."
    pin = outgoing.pin and origin == "user"
    accepted = ev.MessageAccepted(
        id=id,
        text=text,
        when=when,
        origin=origin,
        note=note,
        images=outgoing.images,
        terms=outgoing.terms,
        pin=pin,
        to=to,
        goal=outgoing.goal,
        as_of=_checked_as_of(summary, outgoing.as_of),
    )
    return [accepted, *forwards(accepted, to, summary.agents)]


def forwards(message: "ev.MessageEvent | Message", to: str | None, agents: Iterable[str]) -> list[Event]:
    """Every message reaches the main agent. These pass it on to those of the subagents that it is also for."""
    is_for_all = to is None and message.origin == "user"
    return [
        ev.MessageForwarded(message.id, message.text, message.when, message.origin, agent=agent)
        for agent in agents
        if message.when != "later" and (is_for_all or agent == to)
    ]


def edit(
    summary: Summary,
    receipt: Receipt,
    text: str | None,
    when: When | None,
    images: tuple[Image, ...] | None,
    as_of: int | None = None,
    expect_text: str | None = None,
) -> list[Event]:
    # Once one agent has it, it can still be hurried for the others.
    _must_be_waiting(receipt, "edit", by_all=text is not None or images is not None or when == "later")
    if expect_text not in (None, receipt.text):
        raise ConflictError(f"Message {receipt.id} has been edited by someone else meanwhile. Nothing was changed.")
    when, note = _timing(summary, when, receipt.origin, receipt.to) if when else (receipt.when, receipt.note)
    text = receipt.text if text is None else _checked_pin(summary, receipt.id, checked_text(text), receipt.pin)
    edited = ev.MessageEdited(receipt.id, text, when, receipt.origin, note, images, _checked_as_of(summary, as_of))
    return [edited, *forwards(edited, receipt.to, summary.agents if receipt.when == "later" else ())]


def withdraw(receipt: Receipt) -> list[Event]:
    if receipt.status == "withdrawn":
        return []
    _must_be_waiting(receipt, "withdraw", by_all=True)
    return [ev.MessageWithdrawn(receipt.id, receipt.text, receipt.when, receipt.origin)]


def cancel(summary: Summary, turn: str | None, agent: str | None) -> list[Event]:
    if agent not in (None, MAIN):
        _check_subagent(summary, agent)
        is_running = agent in summary.agents and turn in (None, summary.turn)
        return [ev.CancelRequested(all_jobs=True, agent=agent)] if is_running else []
    applies = (summary.busy or summary.jobs or summary.brake.is_paused) if turn is None else turn == summary.turn
    return [ev.CancelRequested(all_jobs=turn is None)] if applies else []


def typing(summary: Summary, writer: str, *, done: bool, editing: bool = False) -> list[Event]:
    """With no work to hold, typing is not recorded."""
    writer = writer and checked_id(writer, "writer")
    if editing:
        applies = writer in summary.brake.editing if done else summary.waiting > 0
        return [ev.UserTyping(0 if done else EDITING_SECONDS, writer, editing=True)] if applies else []
    if done:
        return [ev.UserTyping(0, writer)] if writer in summary.brake.typing else []
    seconds = summary.config.typing_hold if summary.config.steering else 0
    return [ev.UserTyping(seconds, writer)] if seconds and summary.busy else []


def pause(summary: Summary) -> list[Event]:
    has_work = (summary.busy and not summary.cancelling) or summary.jobs
    return [ev.SessionPaused()] if has_work and not summary.brake.is_paused else []


def resume(summary: Summary, of_rewind: Receipt | None) -> list[Event]:
    """It ends a rewind that has not been finished, whose message was meant for another place."""
    if of_rewind and of_rewind.id == summary.brake.rewinding and of_rewind.status == "waiting":
        notice = ev.Notice(f"The rewind was not finished, so its message was not sent: {of_rewind.text[:2000]}")
        return [*withdraw(of_rewind), notice, ev.SessionResumed(from_pause=True)]
    if summary.brake.is_paused:
        return [ev.SessionResumed(from_pause=True)]
    return [ev.SessionResumed()] if summary.can_resume else []


def suspend_outrunning(summary: Summary, id: str) -> list[Event]:
    """For a user whose steer has been delivered, while a command that it let run is still running."""
    if not summary.brake.outrunning or summary.cancelling or summary.brake.is_paused:
        return []
    return accept(summary, id, OutgoingMessage(_HOLD_ON, "now"))


def compact(focus: str) -> list[Event]:
    return [ev.CompactionRequested(True, checked_text(focus) if focus.strip() else "")]


def stop_job(summary: Summary, call: str) -> list[Event]:
    return [ev.JobStopRequested(call)] if call in summary.jobs else []


def answer(summary: Summary, id: str, choice: str, reason: str | None, *, unasked: bool = False) -> list[Event]:
    if id not in summary.questions:
        raise NotFoundError(f"Session {summary.id} has no open question {id!r}. It may be answered or withdrawn.")
    asked, options = summary.asked.get(id, Asked()), summary.questions[id]
    if asked.kind == "agent":
        choice = checked_text(choice)
    elif choice not in options:
        raise UsageError(f"{choice!r} does not answer question {id}. Choose from: {', '.join(options)}.")
    # An outage meets every agent at once, and the user decides it once.
    alike = [
        other
        for other in summary.model_questions
        if other != id
        and asked.kind == "model"
        and (summary.questions[other], summary.asked[other].model) == (options, asked.model)
    ]
    reason = checked_text(reason) if reason else None
    return [
        ev.QuestionAnswered(each, choice, reason, unasked, agent=summary.asked.get(each, asked).agent)
        for each in (id, *alike)
    ]


def change(
    summary: Summary,
    *,
    chain: Chain | None = None,
    effort: EffortChoice | None = None,
    mode: ev.ApprovalMode | None = None,
    budget: ev.Budget | None = None,
    sandbox: bool = False,
) -> list[Event]:
    """What is None stays as it is. The sandbox can only be turned on."""
    if mode is not None and mode not in get_args(ev.ApprovalMode):
        raise UsageError(f"{mode!r} is not an approval mode. Choose from: {', '.join(get_args(ev.ApprovalMode))}.")
    before = summary.config
    config = replace(before, chain=chain or before.chain, sandbox=sandbox or before.sandbox)
    if effort is not None:
        config = replace(config, effort=checked_effort(effort))
    if mode and mode != before.approval_mode:
        # Shift+Tab reaches `plan` by way of `yolo`, which must not become the mode that the plan is carried out in.
        after_plan = ev.strictest(before.approval_mode, summary.working_mode) if mode == "plan" else mode
        config = replace(config, approval_mode=mode, after_plan=after_plan)
    events = drop_model_questions(summary) if chain else []
    if chain or config != before:
        is_new_mode = config.approval_mode != before.approval_mode
        events.append(ev.SessionConfigured(config, chosen=chain is not None, mode_chosen=is_new_mode))
    if budget and budget != summary.budget:
        events.append(ev.BudgetSet(budget))
    return events


def drop_model_questions(summary: Summary) -> list[Event]:
    return [ev.QuestionWithdrawn(id, agent=summary.asked[id].agent) for id in summary.model_questions]


def checked_text(text: str) -> str:
    if not isinstance(text, str):
        raise UsageError(f"A message must be text, not {type(text).__name__}.")
    if not text.strip():
        raise UsageError("The message is empty.")
    text = storable(text)
    if (size := len(text.encode())) > MAX_MESSAGE_BYTES:
        raise TooLargeError(
            f"The message is {size:,} bytes, and the limit is 1 MiB ({MAX_MESSAGE_BYTES:,}). "
            "Put the text in a file and name the file."
        )
    return text


def checked_goal(text: str | None, until: str | None) -> ev.Goal | None:
    for name, given in (("goal", text), ("until", until)):
        if given is not None and not (isinstance(given, str) and given.strip() and "\0" not in given):
            raise UsageError(f"`{name}` must be some text, and not {given!r:.80}.")
        if given and len(storable(given).encode()) > MAX_GOAL_BYTES:
            raise TooLargeError(f"`{name}` is kept in every request, so its limit is {MAX_GOAL_BYTES:,} bytes.")
    return ev.Goal(storable(text or ""), storable(until or "")) if text or until else None


def checked_budget(budget: ev.Budget | None) -> ev.Budget | None:
    for name, limit in asdict(budget).items() if budget else ():
        if limit is not None and not 0 < limit < 2**53:
            raise UsageError(f"A budget's `{name}` must be a number above 0, and not {limit!r:.40}.")
    return budget


def checked_image(data: bytes, name: str, count: int) -> Image:
    if count > MAX_IMAGES:
        raise UsageError(f"A message can have {MAX_IMAGES} images, and this one has {count}.")
    if not (image := Image.of(data)):
        raise UsageError(f"{name} is not a PNG, JPEG, GIF or WebP image.")
    if len(data) > MAX_IMAGE_BYTES:
        raise TooLargeError(f"{name} is over {MAX_IMAGE_BYTES / 1e6} MB, the limit for an image. Make it smaller.")
    return image


def checked_id(id: str, what: str) -> str:
    if not (isinstance(id, str) and re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._:-]{0,127}", id)):
        raise UsageError(
            f"{id!r:.140} cannot be a {what} id. Use up to 128 letters, digits and the marks . _ : - "
            "with a letter or digit first."
        )
    return id


def checked_new_session_id(id: str) -> str:
    if id == "latest":
        raise UsageError("'latest' cannot be a session id: it stands for the most recent session.")
    return checked_id(id, "session")


def _checked_as_of(summary: Summary, as_of: int | None) -> int | None:
    if as_of is not None and not (isinstance(as_of, int) and 0 <= as_of <= summary.seq):
        raise UsageError(f"`as_of` must be the seq of an event of this session, from 0 to {summary.seq}.")
    return as_of


def _checked_pin(summary: Summary, id: str, text: str, pin: bool) -> str:
    if pin and len(text.encode()) + sum(size for other, size in summary.pins.items() if other != id) > MAX_PINNED_BYTES:
        raise TooLargeError(f"Pinned rules are in every request, so their limit is {MAX_PINNED_BYTES:,} bytes in all.")
    return text


def _check_subagent(summary: Summary, agent: str | None) -> None:
    if agent not in [f"a{number}" for number in range(1, summary.delegations + 1)]:
        known = ", ".join([MAIN, *(f"{id} ({title})" for id, title in summary.agents.items())])
        raise NotFoundError(f"Session {summary.id} has no agent {agent!r:.80}. It has: {known}.")


def _timing(summary: Summary, when: When, origin: Origin, to: str | None) -> tuple[When, str | None]:
    if when not in get_args(When):
        raise UsageError(f"{when!r} is not a timing. Choose from: {', '.join(get_args(When))}.")
    if origin != "user":
        return "batch", None
    if when == "later" and to not in (None, MAIN):
        raise UsageError("A subagent has no later turn. Send it with now, next or batch, or to the main agent.")
    if when != "later" and summary.turn and not summary.config.steering:
        return "later", _STEERING_OFF
    return when, None


def _must_be_waiting(receipt: Receipt, verb: str, *, by_all: bool) -> None:
    if receipt.status != "waiting":
        raise ConflictError(f"It is too late to {verb} message {receipt.id}: it is already {receipt.status}.")
    if by_all and receipt.holders:
        raise ConflictError(
            f"It is too late to {verb} message {receipt.id}: agent {receipt.holders[0]} has it already."
        )
