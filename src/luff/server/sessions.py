"""The routes that create, list, describe and watch sessions. `commands.py` has those that act on one."""

import contextlib
from collections.abc import AsyncIterator
from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, Query, Response
from pydantic import Field

from luff.commands import MODEL_NAME
from luff.core import events as ev
from luff.core.effort import Effort
from luff.core.events import ApprovalMode
from luff.core.features.undo import Step, Undo
from luff.core.receipts import Receipt
from luff.core.result import SideAnswer
from luff.errors import ConflictError
from luff.server import session_info
from luff.server.deps import Body, LastEventId, Locked, NoContent, TheAgent, TheServer, TheSession, bearer
from luff.server.replies import frame, reply, returns, stream
from luff.server.session_info import SessionInfo

router = APIRouter(prefix="/sessions", tags=["sessions"], route_class=Locked, dependencies=[bearer])

ModelName = Annotated[str, Field(min_length=1, max_length=1000, pattern=MODEL_NAME)]


class Limits(Body):
    """For each turn, within the server's own."""

    steps: int | None = None
    time: float | None = None
    tokens: int | None = None
    cost: float | None = None


class NewSession(Body):
    id: str | None = None
    agent: str | None = None
    model: ModelName | None = None
    effort: Effort | None = None
    approval_mode: ApprovalMode | None = None
    sandbox: bool = Field(default=False, description="Turn it on. It cannot be turned off again.")
    budget: Limits | None = None
    worktree: bool = Field(default=False, description="Give it a git worktree and a branch of its own.")


class SideQuestion(Body):
    text: str


@router.post("", status_code=201, responses=returns(SessionInfo, 201))
async def create_session(server: TheServer, agent: TheAgent, body: NewSession | None = None) -> Response:
    body = body or NewSession()
    server.check_mode(body.approval_mode)
    session = await agent.new_session(
        body.id,
        agent=body.agent,
        model=body.model,
        effort=body.effort,
        approval_mode=body.approval_mode,
        sandbox=body.sandbox,
        budget=ev.Budget(**body.budget.model_dump()) if body.budget else None,
        worktree=body.worktree,
    )
    return reply(await session_info.current(agent, session), 201)


@router.get("", responses=returns(list[SessionInfo]))
async def list_sessions(
    agent: TheAgent,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    search: str = "",
    order: Literal["recent", "urgent"] = "recent",
) -> Response:
    """Of every folder and face, most recently active first. `urgent` puts those that need the user before them."""
    found = await agent.sessions(search, limit=limit, offset=offset, everywhere=True, urgent_first=order == "urgent")
    return reply([session_info.of(agent, each.summary, orphaned=each.status == "interrupted") for each in found])


@router.get("/{session}", responses=returns(SessionInfo))
async def get_session(agent: TheAgent, session: TheSession) -> Response:
    return reply(await session_info.current(agent, session))


@router.delete("/{session}", status_code=204, response_class=NoContent)
async def delete_session(session: TheSession) -> None:
    """Cancels what it is doing first. The workspace is kept, unless it is a published agent's.

    Its worktree is removed. If that has unsaved work, nothing is deleted, and the status is 409.
    """
    await session.delete()


@router.get("/{session}/messages", responses=returns(list[Receipt]))
async def list_waiting_messages(session: TheSession) -> Response:
    return reply(await session.waiting())


@router.get("/{session}/messages/{id}", responses=returns(Receipt))
async def get_receipt(session: TheSession, id: str) -> Response:
    return reply(await session.receipt(id))


@router.get("/{session}/held/{call}", responses=returns(ev.Preview))
async def preview_held_call(session: TheSession, call: str) -> Response:
    """What it would do if it ran now."""
    return reply(await session.preview(call))


@router.post("/{session}/side-questions", responses=returns(SideAnswer))
async def ask_side_question(session: TheSession, body: SideQuestion) -> Response:
    """The turn and its history are untouched."""
    return reply(await session.side_question(body.text))


@router.get("/{session}/undo/steps", responses=returns(list[Step]))
async def list_undoable_steps(session: TheSession) -> Response:
    return reply(await session.undo_steps())


@router.get("/{session}/undo", responses=returns(Undo))
async def preview_undo(session: TheSession, turn: str | None = None, step: int | None = None) -> Response:
    """From a step on: by default, the last that changed a file."""
    return reply(await session.undo(step, turn=turn, preview=True))


@router.get("/{session}/events", response_class=Response, responses=returns(ev.AnyEvent, 200, "text/event-stream"))
async def stream_events(
    session: TheSession,
    last: LastEventId = None,
    after: Annotated[int, Query(ge=0, lt=2**63)] = 0,
    until_idle: bool = False,
) -> Response:
    """Server-sent events, from the start or after `Last-Event-ID`. `id:` is the event's `seq`."""
    after = after if last is None else last
    if after > (seq := (await session.summary()).seq):
        raise ConflictError(f"This session's last event is {seq}, so {after} is another's. Read it from the start.")

    async def frames() -> AsyncIterator[bytes]:
        async with contextlib.aclosing(session.batches(after, until_idle=until_idle)) as batches:
            async for batch in batches:
                yield b"".join(frame(event.seq, msgspec.json.encode(event)) for event in batch)

    return stream(frames())
