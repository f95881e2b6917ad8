"""The routes of sessions."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from typing import Annotated

import msgspec
from fastapi import APIRouter, HTTPException, Query, Response
from msgspec import Struct
from pydantic import Field

from luff.assembly import presets
from luff.assembly.options import SessionOptions
from luff.core import events as ev
from luff.core.conversation import Usage
from luff.core.events import ApprovalMode, When, strictest
from luff.core.inbox import OutgoingMessage, checked_goal
from luff.core.receipts import Receipt
from luff.core.summary import Summary
from luff.errors import ConflictError, NotFoundError
from luff.presentation.status import Status, status_of
from luff.server import page_stream
from luff.server.deps import Body, LastEventId, Locked, NoContent, TheHost, TheHub, TheSeat, bearer
from luff.server.replies import frame, reply, returns, stream
from luff.server.state import ServerState
from luff.sessions.images import from_base64
from luff.sessions.manager import SessionManager

LEAVING_SECONDS = 5

router = APIRouter(prefix="/sessions", tags=["sessions"], route_class=Locked, dependencies=[bearer])

ModelName = Annotated[str, Field(min_length=1, max_length=1000, pattern=r"^[^\x00-\x1f]*$")]


class Session(Struct):
    id: str
    title: str
    status: Status
    turn: str | None
    seq: int
    updated: float
    workspace: str
    owner: str
    agent: str | None
    approval_mode: ApprovalMode
    sandbox: bool
    budget: ev.Budget
    goal: ev.Goal | None
    chain: list[str]
    model: str
    model_reason: str | None
    model_picked: bool
    window: int
    tokens: int
    usage: Usage
    waiting: int
    jobs: list[str]
    subagents: dict[str, str]
    questions: dict[str, tuple[str, ...]]


class Cancelled(Struct):
    cancelled: bool


class Limits(Body):
    """For each turn, within the server's own."""

    steps: Annotated[int, Field(gt=0, lt=2**53)] | None = None
    time: Annotated[float, Field(gt=0, lt=2**53)] | None = None
    tokens: Annotated[int, Field(gt=0, lt=2**53)] | None = None
    cost: Annotated[float, Field(gt=0, lt=2**53)] | None = None


class SessionChange(Body):
    model: ModelName | None = None
    approval_mode: ApprovalMode | None = None
    sandbox: bool = Field(default=False, description="Turn it on. It cannot be turned off again.")
    budget: Limits | None = None


class NewSession(SessionChange):
    agent: str | None = None
    id: str | None = None


class NewMessage(Body):
    text: str
    when: When | None = None
    id: str | None = None
    expect_turn: str | None = None
    pin: bool = False
    to: str | None = Field(None, description="main, or a subagent's id. Default: all agents.")
    goal: str | None = Field(None, description="Go on until the model reports this met or blocked.")
    until: str | None = Field(None, description="Go on until this command passes.")
    images: list[str] = Field([], description="Each is a file's bytes, in base64.")


class MessageChange(Body):
    text: str | None = None
    when: When | None = None


class Cancel(Body):
    turn: str | None = None
    agent: str | None = Field(default=None, description="Stop only this subagent.")


class Compact(Body):
    focus: str = ""


class Answer(Body):
    answer: str
    reason: str | None = None


@router.post("", status_code=201, responses=returns(Session, 201))
async def create_session(hub: TheHub, host: TheHost, body: NewSession | None = None) -> Response:
    body = body or NewSession()
    _check_mode(hub, body.approval_mode)
    budget = ev.Budget(**body.budget.model_dump()) if body.budget else None
    ownership = await host.create(
        body.id, session_options=SessionOptions(body.agent, body.model, body.approval_mode, False, body.sandbox, budget)
    )
    return reply(await _current(host, ownership), 201)


@router.get("", responses=returns(list[Session]))
async def list_sessions(host: TheHost, limit: Annotated[int, Query(ge=1, le=10_000)] = 100) -> Response:
    """Of every folder and face, most recently active first."""
    summaries, orphans = await host.store.summaries(limit=limit), await host.store.orphans()
    return reply([_described(host, summary, summary.id in orphans) for summary in summaries])


@router.get("/{session}", responses=returns(Session))
async def get_session(host: TheHost, ownership: TheSeat) -> Response:
    return reply(await _current(host, ownership))


@router.patch("/{session}", responses=returns(Session))
async def change_session(hub: TheHub, host: TheHost, ownership: TheSeat, body: SessionChange) -> Response:
    """If any part of it is refused, nothing changes."""
    _check_mode(hub, body.approval_mode)
    budget = ev.Budget(**body.budget.model_dump()) if body.budget else None
    await ownership.change(model=body.model, mode=body.approval_mode, budget=budget, sandbox=body.sandbox)
    return await get_session(host, ownership)


@router.delete("/{session}", status_code=204, response_class=NoContent)
async def delete_session(host: TheHost, ownership: TheSeat) -> None:
    """Cancels what it is doing first. The workspace is kept, unless it is a published agent's."""
    if (await ownership.mailbox.summary()).owner not in host.options.adopts and not ownership.runner:
        return await host.store.delete(ownership.mailbox.id)  # It refuses if another program has the session open.
    await ownership.mailbox.cancel()
    deadline = time.monotonic() + LEAVING_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(ConflictError):
            return await host.store.delete(ownership.mailbox.id)
        await asyncio.sleep(0.02)
    return await host.store.delete(ownership.mailbox.id)


@router.post("/{session}/messages", status_code=202, responses=returns(Receipt, 202))
async def send_message(hub: TheHub, ownership: TheSeat, body: NewMessage) -> Response:
    """Starts a turn, steers one or follows one. 202 means that it is on disk."""
    if body.until and not _has_shell(hub, await ownership.mailbox.summary()):
        raise HTTPException(403, "`until` runs a command, and this session's agent has no shell.")
    about, goal = (body.text, body.when, body.id, body.expect_turn), checked_goal(body.goal, body.until)
    outgoing = OutgoingMessage(*about, from_base64(body.images), pin=body.pin, to=body.to, goal=goal)
    return reply(await ownership.send(outgoing), 202)


@router.get("/{session}/messages", responses=returns(list[Receipt]))
async def list_waiting_messages(ownership: TheSeat) -> Response:
    return reply(await ownership.mailbox.waiting())


@router.get("/{session}/messages/{message}", responses=returns(Receipt))
async def get_receipt(ownership: TheSeat, message: str) -> Response:
    return reply(await ownership.mailbox.receipt(message))


@router.patch("/{session}/messages/{message}", responses=returns(Receipt))
async def edit_message(ownership: TheSeat, message: str, body: MessageChange) -> Response:
    return reply(await ownership.mailbox.edit(message, body.text, body.when))


@router.delete("/{session}/messages/{message}", responses=returns(Receipt))
async def withdraw_message(ownership: TheSeat, message: str) -> Response:
    return reply(await ownership.mailbox.withdraw(message))


@router.post("/{session}/cancel", responses=returns(Cancelled))
async def cancel(ownership: TheSeat, body: Cancel | None = None) -> Response:
    body = body or Cancel()
    return reply(Cancelled(await ownership.mailbox.cancel(body.turn, body.agent)))


@router.post("/{session}/resume", responses=returns(Session))
async def resume(host: TheHost, ownership: TheSeat) -> Response:
    await ownership.resume()
    return await get_session(host, ownership)


@router.delete("/{session}/goal", status_code=204, response_class=NoContent)
async def clear_goal(ownership: TheSeat) -> None:
    await ownership.mailbox.clear_goal()


@router.post("/{session}/compact", status_code=202, responses=returns(Session, 202))
async def compact(host: TheHost, ownership: TheSeat, body: Compact | None = None) -> Response:
    """The conversation is summarised before the next request or, if no turn is running, now."""
    await ownership.compact(body.focus if body else "")
    return reply(await _current(host, ownership), 202)


@router.post("/{session}/questions/{question}", responses=returns(Session))
async def answer_question(host: TheHost, ownership: TheSeat, question: str, body: Answer) -> Response:
    await ownership.mailbox.answer(question, body.answer, body.reason)
    return await get_session(host, ownership)


@router.delete("/{session}/jobs/{call}", status_code=204, response_class=NoContent)
async def stop_job(ownership: TheSeat, call: str) -> None:
    if call not in (await ownership.mailbox.summary()).jobs:
        raise NotFoundError(f"Session {ownership.mailbox.id} has no running job {call!r}.")
    await ownership.mailbox.stop_job(call)


@router.get("/{session}/events", response_class=Response, responses=returns(ev.AnyEvent, 200, "text/event-stream"))
async def stream_events(
    ownership: TheSeat,
    last: LastEventId = None,
    after: Annotated[int, Query(ge=0, lt=2**63)] = 0,
    until_idle: bool = False,
    html: Annotated[bool, Query(include_in_schema=False)] = False,  # For the page.
) -> Response:
    """Server-sent events, from the start or after `Last-Event-ID`. `id:` is the event's `seq`."""
    after = after if last is None else last
    if after > (seq := (await ownership.mailbox.summary()).seq):
        raise ConflictError(f"This session's last event is {seq}, so {after} is another's. Read it from the start.")

    async def frames() -> AsyncIterator[bytes]:
        async with contextlib.aclosing(ownership.mailbox.batches(after, until_idle=until_idle)) as batches:
            async for batch in batches:
                if html:
                    yield await page_stream.frames(
                        batch, await ownership.mailbox.waiting() if page_stream.moves_the_queue(batch) else None
                    )
                else:
                    yield b"".join(frame(event.seq, msgspec.json.encode(event)) for event in batch)

    return stream(frames())


def _check_mode(hub: ServerState, mode: ApprovalMode | None) -> None:
    if mode and strictest(mode, hub.widest_mode) != mode:
        raise HTTPException(403, f"The approval mode cannot be wider than this server's, which is {hub.widest_mode}.")


def _has_shell(hub: ServerState, summary: Summary) -> bool:
    published = summary.owner == ev.PUBLISHED
    tools = (
        presets.narrowed(hub.options, summary.preset, published=published) if summary.preset else hub.options
    ).builtin_tools
    return tools if isinstance(tools, bool) else "shell" in tools


async def _current(host: SessionManager, ownership: TheSeat) -> Session:
    summary = await ownership.mailbox.summary()
    return _described(host, summary, bool(summary.turn) and not await host.store.presence(summary.id))


def _described(host: SessionManager, summary: Summary, orphaned: bool) -> Session:
    model = summary.model_name
    chain = summary.config.chain.models or [model]
    return Session(
        id=summary.id,
        title=summary.title,
        status=status_of(summary, orphaned=orphaned),
        turn=summary.turn,
        seq=summary.seq,
        updated=summary.updated,
        workspace=summary.workspace,
        owner=summary.owner,
        agent=summary.preset,
        approval_mode=summary.config.approval_mode,
        sandbox=summary.config.sandbox,
        budget=summary.budget,
        goal=summary.goal,
        chain=chain,
        model=model,
        model_reason=summary.model_reason,
        model_picked=summary.model_picked,
        window=(summary.model and summary.window) or host.models.directory.facts(model).window,
        tokens=summary.tokens,
        usage=summary.usage,
        waiting=summary.waiting,
        jobs=sorted(summary.jobs),
        subagents=summary.agents,
        questions=summary.questions,
    )
