"""What routes ask for: a valid token, the server's state, its agent, and a session."""

from typing import Annotated, Any

from fastapi import Depends, Header, HTTPException, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict

from luff.agent import Agent
from luff.errors import NotFoundError, UsageError
from luff.server.state import ServerState
from luff.session import Session

bearer = Depends(HTTPBearer(auto_error=False))  # It only tells OpenAPI. `Locked` does the checking.


class Locked(APIRoute):
    """Checks the token before the body is read, so a stranger can have nothing parsed."""

    async def handle(self, scope: Any, receive: Any, send: Any) -> None:
        request = Request(scope)
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        agent = self.agent_for(request, token.strip())
        if scheme.lower() != "bearer" or not request.app.state.server.keys.admits(token.strip(), agent):
            detail = "A valid token is needed, in the header `Authorization: Bearer TOKEN`."
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
        request.state.stranger, request.state.published_agent = agent is not None, agent
        await super().handle(scope, receive, send)

    def agent_for(self, request: Request, token: str) -> str | None:
        """The published agent whose own token is good here too."""
        return request.path_params.get("agent_id")


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class NoContent(Response):
    def __init__(self, content: object = None, status_code: int = 204, **more: Any) -> None:
        super().__init__(None, status_code, **more)


async def _server(request: Request) -> ServerState:
    server: ServerState = request.app.state.server
    return server


async def _agent(request: Request) -> Agent:
    return await (await _server(request)).agent()


async def _session(request: Request, session: str) -> Session:
    return await open_session(await _agent(request), session)


async def open_session(agent: Agent, id: str) -> Session:
    try:
        return await agent.session(id)
    except (NotFoundError, UsageError):
        raise NotFoundError(f"There is no session {id[:140]!r}.") from None


TheServer = Annotated[ServerState, Depends(_server)]
TheAgent = Annotated[Agent, Depends(_agent)]
TheSession = Annotated[Session, Depends(_session)]
LastEventId = Annotated[int | None, Header(alias="Last-Event-ID", ge=0, lt=2**63)]
