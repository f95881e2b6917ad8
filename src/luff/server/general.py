"""The routes that belong to no session."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import PlainTextResponse
from msgspec import Struct
from pydantic import Field

from luff.core.inbox import MAX_MESSAGE_BYTES
from luff.routing.health import ModelHealth
from luff.server import access, markup
from luff.server.deps import Body, Locked, NoContent, TheAgent, TheServer, bearer, open_session
from luff.server.replies import reply, returns
from luff.server.sessions import ModelName
from luff.telemetry import metrics

router = APIRouter(tags=["general"], route_class=Locked, dependencies=[bearer])
operations = APIRouter(tags=["general"], route_class=Locked, dependencies=[bearer])
unlocked = APIRouter(tags=["general"])


class AgentInfo(Struct):
    id: str
    description: str
    published: bool


class Token(Struct):
    token: str


class Html(Struct):
    html: str


class Reset(Body):
    model: ModelName | None = None


class SignIn(Body):
    code: str


class Markdown(Body):
    text: Annotated[str, Field(max_length=MAX_MESSAGE_BYTES)]


@router.get("/models", responses=returns(list[ModelHealth]))
async def list_models(agent: TheAgent, session: str | None = None) -> Response:
    """The chain of that session, or else of a new one, with each model's health."""
    chain = None if session is None else (await (await open_session(agent, session)).summary()).config.chain
    return reply(await agent.model_health(chain))


@router.post("/models/reset", status_code=204, response_class=NoContent)
async def reset_models(agent: TheAgent, body: Reset | None = None) -> None:
    """Forget a model's failures, or those of all."""
    await agent.reset_health(body.model if body else None)


@router.get("/agents", responses=returns(list[AgentInfo]))
async def list_agents(server: TheServer) -> Response:
    return reply(
        [AgentInfo(name, each.description, each.published) for name, each in server.options.settings.agents.items()]
    )


@router.post("/markdown", include_in_schema=False)  # It is the page's own.
async def render_markdown(body: Markdown) -> Response:
    return reply(Html(await markup.render(body.text.encode(errors="replace").decode())))


@operations.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(server: TheServer, agent: TheAgent) -> Response:
    """For Prometheus. They are those of the whole store, so every server gives the same."""
    await server.meter.flush(agent.store)
    return Response(await metrics.exposition(agent.store), media_type="text/plain; version=0.0.4")


@unlocked.post("/sign-in", responses=returns(Token))
async def sign_in(server: TheServer, body: SignIn) -> Response:
    """Trades the one-use code of the printed link for the token."""
    if not access.redeem(body.code):
        raise HTTPException(403, "This link has been used, or is over a day old. Sign in with the token.")
    return reply(Token(server.keys.token))
