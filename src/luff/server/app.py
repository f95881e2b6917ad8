"""The ASGI app."""

from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.utils import get_openapi
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

import luff
from luff.agent import Agent
from luff.errors import LuffError, UsageError
from luff.server import commands, files, general, runs, sessions
from luff.server.deps import TheServer
from luff.server.for_page import routes as page_routes
from luff.server.for_page.outline import Outlines
from luff.server.guard import Guard
from luff.server.replies import SCHEMAS, Problem, explain, problem, reply, returns
from luff.server.state import ServerState

_PAGE = Path(__file__).with_name("page")
# Not left to `mimetypes`, which on Windows believes the registry.
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def create_app(agent: Agent | None = None, *, token: str | None = None) -> FastAPI:
    """The API and the page, with `agent`'s model, tools, settings and store. Its approval mode is the widest allowed.

    By default the agent reads the user's settings, and the token is `LUFF_TOKEN` or one made at first start.
    """
    agent = agent or Agent(settings=True)
    if (location := agent.store_location) is None:
        raise UsageError("A server needs a store that is a file, or PostgreSQL.")
    return build(ServerState(agent.options, location, token))


def build(server: ServerState) -> FastAPI:
    app = FastAPI(lifespan=server.lifespan, docs_url=None, redoc_url=None, redirect_slashes=False)
    app.state.server, app.state.outlines = server, Outlines()
    for kind in (HTTPException, RequestValidationError, LuffError):
        app.add_exception_handler(kind, explain)
    errors = {status: returns(Problem)[200] | {"description": "`detail` names the cause."} for status in ("4XX", "503")}
    for router in (sessions.router, commands.router, files.router, runs.router, general.router, general.unlocked):
        app.include_router(router, prefix="/api/v1", responses=errors)  # type: ignore[arg-type]
    app.include_router(page_routes.router, prefix="/api/v1", include_in_schema=False)
    app.add_api_route("/healthz", _healthy, tags=["general"], summary="Health")
    app.add_api_route("/readyz", _ready, tags=["general"], summary="Readiness", responses=errors)  # type: ignore[arg-type]
    app.include_router(general.operations, responses=errors)  # type: ignore[arg-type]
    for path in _PAGE.iterdir():
        if path.suffix in _TYPES:
            _serve(app, "/" if path.name == "index.html" else f"/page/{path.name}", path)
    origins = [origin.rstrip("/").lower() for origin in server.options.settings.server.allowed_origins]
    if origins:
        app.add_middleware(CORSMiddleware, origins, ["*"], ["*"], expose_headers=["Retry-After"])
    app.add_middleware(Guard, server.hosts, origins)
    app.openapi = lambda: _description(app)  # type: ignore[method-assign]
    return app


async def _healthy() -> Response:
    return reply({"status": "ok"})


async def _ready(server: TheServer) -> Response:
    """503 while the store cannot be read, or the server is stopping."""
    try:
        server.refuse_if_stopping("")
        await (await server.agent()).store.summary("")
    except LuffError:
        return problem(503, "This server is not ready.")
    return reply({"status": "ok"})


def _serve(app: FastAPI, route: str, path: Path) -> None:
    content = path.read_bytes()

    async def asset(request: object) -> Response:
        return Response(content, media_type=_TYPES[path.suffix])

    app.add_route(route, asset, include_in_schema=False)


def _description(app: FastAPI) -> dict[str, Any]:
    if not app.openapi_schema:
        app.openapi_schema = get_openapi(title="Luff", version=luff.__version__, routes=app.routes)
        app.openapi_schema["components"]["schemas"] |= SCHEMAS
    return app.openapi_schema
