"""The routes that belong to no session."""

import os
from typing import Annotated

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import PlainTextResponse
from msgspec import Struct
from pydantic import Field

from luff.core.inbox import MAX_MESSAGE_BYTES
from luff.routing import policy
from luff.selection.overview import ModelHealth, model_health, reset_health
from luff.server import access, markup
from luff.server.deps import Body, Locked, NoContent, TheHost, TheHub, bearer, open_ownership
from luff.server.replies import reply, returns
from luff.server.sessions import ModelName
from luff.telemetry import metrics

router = APIRouter(tags=["general"], route_class=Locked, dependencies=[bearer])
operations = APIRouter(tags=["general"], route_class=Locked, dependencies=[bearer])
unlocked = APIRouter(tags=["general"])


class Agent(Struct):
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
async def list_models(host: TheHost, session: str | None = None) -> Response:
    """The chain of that session, or else of a new one, with each model's health."""
    options, models = host.options, host.models
    chain = None if session is None else (await (await open_ownership(host, session)).mailbox.summary()).config.chain
    if not (chain and chain.links):
        chain = models.chain(
            options.model or policy.default_choice(options.settings, os.environ), options.settings.routing
        )
    return reply(await model_health(host.store, chain, options.settings, models.catalogue, models.directory))


@router.post("/models/reset", status_code=204, response_class=NoContent)
async def reset_models(host: TheHost, body: Reset | None = None) -> None:
    """Forget a model's failures, or those of all."""
    if model := body.model if body else None:
        host.models.catalogue.check(model)
    await reset_health(host.store, host.models.directory, model)


@router.get("/agents", responses=returns(list[Agent]))
async def list_agents(hub: TheHub) -> Response:
    return reply([Agent(name, each.description, each.published) for name, each in hub.options.settings.agents.items()])


@router.post("/markdown", include_in_schema=False)  # It is the page's own.
async def render_markdown(body: Markdown) -> Response:
    return reply(Html(await markup.render(body.text.encode(errors="replace").decode())))


@operations.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(hub: TheHub, host: TheHost) -> Response:
    """For Prometheus. They are those of the whole store, so every server gives the same."""
    await hub.meter.flush(host.store)
    return Response(await metrics.exposition(host.store), media_type="text/plain; version=0.0.4")


@unlocked.post("/sign-in", responses=returns(Token))
async def sign_in(hub: TheHub, body: SignIn) -> Response:
    """Trades the one-use code of the printed link for the token."""
    if not access.redeem(body.code):
        raise HTTPException(403, "This link has been used, or is over a day old. Sign in with the token.")
    return reply(Token(hub.keys.token))
