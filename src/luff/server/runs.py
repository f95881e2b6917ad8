"""The run routes and published agents: Skill Compose's API, as a thin adapter over sessions."""

import contextlib
from collections.abc import AsyncIterator
from typing import Annotated, Literal, Self

import msgspec
from fastapi import APIRouter, Response
from msgspec import Struct
from pydantic import BaseModel, ConfigDict, Field, model_validator

from luff.assembly.options import SessionOptions
from luff.core.events import PUBLISHED, Terms
from luff.core.inbox import OutgoingMessage, checked_text
from luff.core.summary import Summary
from luff.errors import ConflictError, NotFoundError
from luff.server import access
from luff.server.deps import LastEventId, Locked, TheHost, TheHub, bearer, open_ownership
from luff.server.replies import frame, reply, returns, stream
from luff.server.state import ServerState
from luff.server.traces import Frame, Trace
from luff.sessions.manager import SessionManager
from luff.sessions.ownership import Ownership
from luff.settings.schema import Preset

router = APIRouter(tags=["runs"], route_class=Locked, dependencies=[bearer])

_FRAMES = {"response_class": Response, "responses": returns(Frame, 200, "text/event-stream")}
_EMPTY_MEANS_NOTHING = ("uploaded_files", "conversation_history", "system_prompt")


class Chat(BaseModel):
    """Any other field is refused unless it is null, since it may be meant to narrow what the run can do."""

    model_config = ConfigDict(extra="allow")

    request: str
    session_id: str | None = None
    max_turns: Annotated[int, Field(ge=1, lt=2**31)] | None = None

    @model_validator(mode="after")
    def _has_nothing_that_would_be_ignored(self) -> Self:
        for name, value in (self.model_extra or {}).items():
            if value is not None and not (name in _EMPTY_MEANS_NOTHING and not value):
                raise ValueError(
                    f"Luff cannot honour {name[:80]!r}, so nothing was run. Leave it out. To narrow a run's tools, "
                    "skills or model, declare an agent in the server's settings."
                )
        return self


class Run(Chat):
    agent_id: str | None = None


class Steer(BaseModel):
    message: str
    id: str | None = Field(None, description="Sending it again then does nothing.")


class Outcome(Struct):
    success: bool
    answer: str
    total_turns: int
    error: str | None
    trace_id: str | None
    session_id: str


class Injected(Struct):
    status: Literal["injected"]
    trace_id: str
    steering_id: str


class PublishedAgent(Struct):
    id: str
    name: str
    description: str


@router.post("/agent/run", responses=returns(Outcome))
async def run(hub: TheHub, host: TheHost, body: Run) -> Response:
    """Waits for the end of the turn. Nobody is there to ask, so each question gets its default answer."""
    return await _outcome(hub, await _own_ownership(host, body), body)


@router.post("/agent/run/stream", **_FRAMES)  # type: ignore[arg-type]
async def run_streamed(host: TheHost, body: Run) -> Response:
    return await _streamed(await _own_ownership(host, body), body)


@router.get("/agent/run/stream/{trace_id}", **_FRAMES)  # type: ignore[arg-type]
async def follow_run(host: TheHost, trace_id: str, last: LastEventId = None) -> Response:
    """A run's frames again, from the start or after `Last-Event-ID`."""
    return await _followed(host, trace_id, None, last)


@router.post("/agent/run/stream/{trace_id}/steer", responses=returns(Injected))
async def steer_run(host: TheHost, trace_id: str, body: Steer) -> Response:
    """200 means that it is on disk. 409 means that the run has finished."""
    return await _steered(host, trace_id, None, body)


@router.get("/published/{agent_id}", responses=returns(PublishedAgent))
async def get_published_agent(host: TheHost, agent_id: str) -> Response:
    return reply(PublishedAgent(agent_id, agent_id, _published(host, agent_id).description))


@router.post("/published/{agent_id}/chat", **_FRAMES)  # type: ignore[arg-type]
async def chat(host: TheHost, agent_id: str, body: Chat) -> Response:
    """Leave `session_id` out at first: the server makes it, and `run_started` gives it."""
    return await _streamed(await _published_ownership(host, agent_id, body), body)


@router.post("/published/{agent_id}/chat/sync", responses=returns(Outcome))
async def chat_sync(hub: TheHub, host: TheHost, agent_id: str, body: Chat) -> Response:
    return await _outcome(hub, await _published_ownership(host, agent_id, body), body)


@router.get("/published/{agent_id}/chat/{trace_id}", **_FRAMES)  # type: ignore[arg-type]
async def follow_chat(host: TheHost, agent_id: str, trace_id: str, last: LastEventId = None) -> Response:
    await access.spend(host.store, agent_id, _published(host, agent_id).rate_limit)
    return await _followed(host, trace_id, agent_id, last)


@router.post("/published/{agent_id}/chat/{trace_id}/steer", responses=returns(Injected))
async def steer_chat(host: TheHost, agent_id: str, trace_id: str, body: Steer) -> Response:
    await access.spend(host.store, agent_id, _published(host, agent_id).rate_limit)
    return await _steered(host, trace_id, agent_id, body)


def _published(host: SessionManager, name: str) -> Preset:
    if (preset := host.options.settings.agents.get(name)) and preset.published:
        return preset
    raise NotFoundError(f"There is no published agent {name!r}.")


def _belongs(summary: Summary, agent: str | None) -> bool:
    """To that published agent or, if there is none, to no published agent."""
    return (summary.preset if summary.owner == PUBLISHED else None) == agent


async def _own_ownership(host: SessionManager, body: Run) -> Ownership:
    checked_text(body.request)
    if body.session_id is None:
        return await host.create(session_options=SessionOptions(body.agent_id))
    with contextlib.suppress(ConflictError):
        return await host.create(body.session_id, session_options=SessionOptions(body.agent_id))
    summary = await (ownership := await host.open(body.session_id)).mailbox.summary()
    if not _belongs(summary, None) or body.agent_id not in (None, summary.preset):
        raise ConflictError(f"Session {summary.id} belongs to another agent.")
    return ownership


async def _published_ownership(host: SessionManager, agent: str, body: Chat) -> Ownership:
    await access.spend(host.store, agent, _published(host, agent).rate_limit)
    checked_text(body.request)
    if body.session_id is None:
        return await host.create(session_options=SessionOptions(agent, published=True))
    with contextlib.suppress(NotFoundError):
        if _belongs(await (ownership := await open_ownership(host, body.session_id)).mailbox.summary(), agent):
            return ownership
    raise NotFoundError("This agent has no such session. Leave session_id out, and the server makes one.")


async def _find(host: SessionManager, trace: str, agent: str | None) -> tuple[Ownership, int]:
    if (found := await host.store.find_turn(trace.encode(errors="replace").decode())) and _belongs(
        await (ownership := await host.open(found[0])).mailbox.summary(), agent
    ):
        return ownership, found[1]
    raise NotFoundError("There is no run with that trace id.")


async def _steered(host: SessionManager, trace: str, agent: str | None, body: Steer) -> Response:
    ownership, _ = await _find(host, trace, agent)
    try:
        receipt = await ownership.send(OutgoingMessage(body.message, None, body.id and f"{trace}.{body.id}", trace))
    except ConflictError:
        raise ConflictError("That run has finished. The message was not stored.") from None
    return reply(Injected("injected", trace, receipt.id))


async def _outcome(hub: ServerState, ownership: Ownership, body: Chat) -> Response:
    receipt, before = await ownership.send_for_own_turn(body.request, terms=Terms(body.max_turns, unattended=True))
    trace, last = Trace(await ownership.mailbox.summary(), ownership.mailbox), Frame()

    def leave_if_stopping() -> None:
        hub.refuse_if_stopping(f"Follow the session {ownership.mailbox.id}, or the run {trace.id}.")

    async for _, each in trace.frames(before, receipt.id, leave_if_stopping):
        if (last := each)["event_type"] != "complete":
            leave_if_stopping()
    return reply(
        Outcome(last["success"], last["answer"], last["total_turns"], last["error"], trace.id, ownership.mailbox.id)
    )


async def _streamed(ownership: Ownership, body: Chat) -> Response:
    receipt, before = await ownership.send_for_own_turn(body.request, terms=Terms(body.max_turns))
    return stream(_encoded(Trace(await ownership.mailbox.summary(), ownership.mailbox).frames(before, receipt.id), 0))


async def _followed(host: SessionManager, trace: str, agent: str | None, last: int | None) -> Response:
    ownership, started = await _find(host, trace, agent)
    return stream(_encoded(Trace(await ownership.mailbox.summary(), ownership.mailbox).frames(started), last or 0))


async def _encoded(frames: AsyncIterator[tuple[int, Frame]], last: int) -> AsyncIterator[bytes]:
    """One event can make several frames, so a frame's id is its event's seq and then its place among them."""
    id = 0
    async for seq, each in frames:
        if (id := max(id + 1, seq * 1000)) > last:
            yield frame(id, msgspec.json.encode(each))
