"""What routes ask for: a valid token, the worker's hub, and a session."""

from typing import Annotated, Any

from fastapi import Depends, Header, HTTPException, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict

from luff.errors import NotFoundError, UsageError
from luff.server.state import ServerState
from luff.sessions.manager import SessionManager
from luff.sessions.ownership import Ownership

bearer = Depends(HTTPBearer(auto_error=False))  # It only tells OpenAPI. `Locked` does the checking.


class Locked(APIRoute):
    """Checks the token before the body is read, so a stranger can have nothing parsed."""

    async def handle(self, scope: Any, receive: Any, send: Any) -> None:
        request = Request(scope)
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        agent = request.path_params.get("agent_id")
        if scheme.lower() != "bearer" or not request.app.state.hub.keys.admits(token.strip(), agent):
            detail = "A valid token is needed, in the header `Authorization: Bearer TOKEN`."
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
        request.state.stranger = agent is not None
        await super().handle(scope, receive, send)


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class NoContent(Response):
    def __init__(self, content: object = None, status_code: int = 204, **more: Any) -> None:
        super().__init__(None, status_code, **more)


async def _hub(request: Request) -> ServerState:
    hub: ServerState = request.app.state.hub
    return hub


async def _host(request: Request) -> SessionManager:
    return await (await _hub(request)).host()


async def _ownership(request: Request, session: str) -> Ownership:
    return await open_ownership(await _host(request), session)


async def open_ownership(host: SessionManager, id: str) -> Ownership:
    try:
        return await host.open(id)
    except (NotFoundError, UsageError):
        raise NotFoundError(f"There is no session {id[:140]!r}.") from None


TheHub = Annotated[ServerState, Depends(_hub)]
TheHost = Annotated[SessionManager, Depends(_host)]
TheSeat = Annotated[Ownership, Depends(_ownership)]
LastEventId = Annotated[int | None, Header(alias="Last-Event-ID", ge=0, lt=2**63)]
