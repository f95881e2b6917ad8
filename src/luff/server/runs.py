"""The run routes and published agents: Skill Compose's API, as a thin adapter over sessions."""

import contextlib
import hashlib
import re
from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal, Self

import msgspec
from fastapi import APIRouter, Response
from msgspec import UNSET, Struct
from msgspec.structs import replace
from pydantic import BaseModel, ConfigDict, Field, model_validator

from luff.agent import Agent
from luff.core.conversation import storable
from luff.core.events import PUBLISHED, Terms
from luff.core.inbox import checked_text
from luff.core.summary import Summary
from luff.errors import ConflictError, NotFoundError, UsageError
from luff.server import access, front_end, uploads
from luff.server.deps import LastEventId, Locked, TheAgent, TheServer, bearer, open_session
from luff.server.histories import History, history_of
from luff.server.replies import frame, reply, returns, stream
from luff.server.state import ServerState
from luff.server.traces import Frame, Trace
from luff.server.uploads import Upload
from luff.session import Session, terms_for
from luff.settings.schema import Preset

router = APIRouter(tags=["runs"], route_class=Locked, dependencies=[bearer])

_FRAMES = {"response_class": Response, "responses": returns(Frame, 200, "text/event-stream")}
_EMPTY_MEANS_NOTHING = ("conversation_history", "system_prompt")
_RANDOM_UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}", re.IGNORECASE)


class Chat(BaseModel):
    """Any other field is refused unless it is null, since it may be meant to narrow what the run can do."""

    model_config = ConfigDict(extra="allow")

    request: str
    session_id: str | None = None
    max_turns: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    uploaded_files: Annotated[list[Upload], Field(max_length=20)] | None = None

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
    output_schema: dict[str, Any] | None = None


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
    output: Any = UNSET


class Injected(Struct):
    status: Literal["injected"]
    trace_id: str
    steering_id: str


class PublishedAgent(Struct):
    id: str
    name: str
    description: str
    api_response_mode: Literal["streaming"] = "streaming"


@router.post("/agent/run", responses=returns(Outcome))
async def run(server: TheServer, agent: TheAgent, body: Run) -> Response:
    """Waits for the end of the turn. Nobody is there to ask, so each question gets its default answer."""
    return await _outcome(server, agent, await _own_session(agent, body), body)


@router.post("/agent/run/stream", **_FRAMES)  # type: ignore[arg-type]
async def run_streamed(agent: TheAgent, body: Run) -> Response:
    return await _streamed(agent, await _own_session(agent, body), body)


@router.get("/agent/run/stream/{trace_id}", **_FRAMES)  # type: ignore[arg-type]
async def follow_run(agent: TheAgent, trace_id: str, last: LastEventId = None) -> Response:
    """A run's frames again, from the start or after `Last-Event-ID`."""
    return await _followed(agent, trace_id, None, last)


@router.post("/agent/run/stream/{trace_id}/steer", responses=returns(Injected))
async def steer_run(agent: TheAgent, trace_id: str, body: Steer) -> Response:
    """200 means that it is on disk. 409 means that the run has finished."""
    return await _steered(agent, trace_id, None, body)


@router.get("/published/{agent_id}", responses=returns(PublishedAgent))
async def get_published_agent(agent: TheAgent, agent_id: str) -> Response:
    return reply(PublishedAgent(agent_id, agent_id, _published(agent, agent_id).description))


@router.post("/published/{agent_id}/chat", **_FRAMES)  # type: ignore[arg-type]
async def chat(agent: TheAgent, agent_id: str, body: Chat) -> Response:
    """Leave `session_id` out at first: the server makes it, and `run_started` gives it."""
    return await _streamed(agent, await _published_session(agent, agent_id, body), body)


@router.post("/published/{agent_id}/chat/sync", responses=returns(Outcome))
async def chat_sync(server: TheServer, agent: TheAgent, agent_id: str, body: Chat) -> Response:
    return await _outcome(server, agent, await _published_session(agent, agent_id, body), body)


@router.get("/published/{agent_id}/chat/{trace_id}", **_FRAMES)  # type: ignore[arg-type]
async def follow_chat(agent: TheAgent, agent_id: str, trace_id: str, last: LastEventId = None) -> Response:
    await access.spend(agent.store, agent_id, _published(agent, agent_id).rate_limit)
    return await _followed(agent, trace_id, agent_id, last)


@router.post("/published/{agent_id}/chat/{trace_id}/steer", responses=returns(Injected))
async def steer_chat(agent: TheAgent, agent_id: str, trace_id: str, body: Steer) -> Response:
    await access.spend(agent.store, agent_id, _published(agent, agent_id).rate_limit)
    return await _steered(agent, trace_id, agent_id, body)


@router.get("/published/{agent_id}/sessions/{session_id}", responses=returns(History))
async def get_published_history(agent: TheAgent, agent_id: str, session_id: str) -> Response:
    await access.spend(agent.store, agent_id, _published(agent, agent_id).rate_limit)
    if session := await _known_to_caller(agent, agent_id, session_id):
        return reply(await history_of(session, session_id))
    raise NotFoundError("This agent has no such session.")


@router.get("/published/sessions/{session_id}/detail", responses=returns(History))
async def get_history(agent: TheAgent, session_id: str) -> Response:
    """Of a session that is no published agent's."""
    if not _belongs(await (session := await open_session(agent, session_id)).summary(), None):
        raise NotFoundError(f"There is no session {session_id!r}.")
    return reply(await history_of(session, session_id))


router.include_router(uploads.router)


def _published(agent: Agent, name: str) -> Preset:
    if (preset := agent.options.settings.agents.get(name)) and preset.published:
        return preset
    raise NotFoundError(f"There is no published agent {name!r}.")


def _belongs(summary: Summary, preset: str | None) -> bool:
    """To that published agent or, if there is none, to no published agent."""
    return (summary.preset if summary.owner == PUBLISHED else None) == preset


async def _own_session(agent: Agent, body: Run) -> Session:
    checked_text(body.request)
    if body.session_id is None:
        return await agent.new_session(agent=body.agent_id)
    with contextlib.suppress(ConflictError):
        return await agent.new_session(body.session_id, agent=body.agent_id)
    session = await agent.session(body.session_id)
    summary = await session.summary()
    if not _belongs(summary, None) or body.agent_id not in (None, summary.preset):
        raise ConflictError(f"Session {summary.id} belongs to another agent.")
    return session


async def _published_session(agent: Agent, preset: str, body: Chat) -> Session:
    await access.spend(agent.store, preset, _published(agent, preset).rate_limit)
    checked_text(body.request)
    if body.session_id is None:
        return await agent.new_session(agent=preset, published=True)
    if session := await _known_to_caller(agent, preset, body.session_id):
        return session
    if not front_end.is_served(agent, preset):
        raise NotFoundError("This agent has no such session. Leave session_id out, and the server makes one.")
    if not _RANDOM_UUID.fullmatch(body.session_id):
        raise UsageError(
            "A session_id of your own must be a random UUID, since whoever guesses it can read the session."
        )
    with contextlib.suppress(ConflictError):
        await agent.new_session(_stored_id(preset, body.session_id), agent=preset, published=True)
    return await agent.session(_stored_id(preset, body.session_id))


async def _known_to_caller(agent: Agent, preset: str, id: str) -> Session | None:
    for stored in (id, _stored_id(preset, id)):
        with contextlib.suppress(NotFoundError):
            session = await open_session(agent, stored)
            if _belongs(await session.summary(), preset):
                return session
    return None


def _stored_id(preset: str, callers_own: str) -> str:
    """A caller can name no session but one of this agent's, and cannot tell whether any other exists."""
    return hashlib.sha256(f"{preset} {callers_own}".encode(errors="replace")).hexdigest()[:40]


async def _find(agent: Agent, trace: str, preset: str | None) -> tuple[Session, int]:
    """A run's session, and the seq at which the run started."""
    if found := await agent.store.find_turn(storable(trace)):
        id, started = found
        session = await agent.session(id)
        if _belongs(await session.summary(), preset):
            return session, started
    raise NotFoundError("There is no run with that trace id.")


async def _steered(agent: Agent, trace: str, preset: str | None, body: Steer) -> Response:
    session, _ = await _find(agent, trace, preset)
    try:
        receipt = await session.send(body.message, id=body.id and f"{trace}.{body.id}", expect_turn=trace)
    except ConflictError:
        raise ConflictError("That run has finished. The message was not stored.") from None
    return reply(Injected("injected", trace, receipt.id))


def _terms(body: Chat, *, unattended: bool) -> Terms:
    return replace(
        terms_for(getattr(body, "output_schema", None)) or Terms(), max_steps=body.max_turns, unattended=unattended
    )


async def _outcome(server: ServerState, agent: Agent, session: Session, body: Chat) -> Response:
    terms, text = (
        _terms(body, unattended=True),
        await uploads.added_to(body.request, body.uploaded_files, agent, session),
    )
    receipt, before = await session.queue_turn(text, terms=terms)
    trace, last = Trace(await session.summary(), session), Frame()

    def leave_if_stopping() -> None:
        server.refuse_if_stopping(f"Follow the session {session.id}, or the run {trace.id}.")

    async for _, each in trace.frames(before, receipt.id, leave_if_stopping):
        if (last := each)["event_type"] != "complete":
            leave_if_stopping()
    return reply(
        Outcome(
            success=last["success"],
            answer=last["answer"],
            total_turns=last["total_turns"],
            error=last["error"],
            trace_id=trace.id,
            session_id=body.session_id or session.id,
            output=last.get("output", UNSET),
        )
    )


async def _streamed(agent: Agent, session: Session, body: Chat) -> Response:
    terms, text = (
        _terms(body, unattended=False),
        await uploads.added_to(body.request, body.uploaded_files, agent, session),
    )
    trace = Trace(summary := await session.summary(), session, body.session_id)
    if front_end.is_served(agent, summary.preset):
        return stream(_encoded(await front_end.frames(agent, session, trace, text, terms), 0))
    receipt, before = await session.queue_turn(text, terms=terms)
    return stream(_encoded(trace.frames(before, receipt.id), 0))


async def _followed(agent: Agent, trace: str, preset: str | None, last: int | None) -> Response:
    session, started = await _find(agent, trace, preset)
    return stream(_encoded(Trace(await session.summary(), session).frames(started), last or 0))


async def _encoded(frames: AsyncIterator[tuple[int, Frame]], last: int) -> AsyncIterator[bytes]:
    """One event can make several frames, so a frame's id is its event's seq and then its place among them."""
    id = 0
    async for seq, each in frames:
        if (id := max(id + 1, seq * 1000)) > last:
            yield frame(id, msgspec.json.encode(each))
