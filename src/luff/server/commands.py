"""A route for each command of `luff/commands.py` that declares one."""

import inspect
import json
import re
from collections.abc import Mapping
from typing import Any

import msgspec
from fastapi import APIRouter, HTTPException, Request, Response

from luff import commands
from luff.commands import Command, Route
from luff.errors import UsageError
from luff.server import session_info
from luff.server.deps import Locked, NoContent, TheAgent, TheServer, TheSession, bearer
from luff.server.replies import NOT_JSON, reply, returns, schema_of
from luff.server.session_info import SessionInfo
from luff.server.state import ServerState
from luff.session import Session

router = APIRouter(prefix="/sessions/{session}", tags=["sessions"], route_class=Locked, dependencies=[bearer])


def _add_route(command: Command, route: Route) -> None:
    in_path = tuple(re.findall(r"\{(\w+)\}", route.path))

    async def endpoint(request: Request, server: TheServer, agent: TheAgent, session: TheSession) -> Response:
        has_fields = len(command.parameters) > len(in_path)
        fields = commands.parse(command, await _given(request), without=in_path) if has_fields else {}
        await _check_ceilings(fields, server, session)
        result = await command.run(session, fields | {name: request.path_params[name] for name in in_path})
        if route.status == 204:
            return NoContent()
        if result is None or isinstance(result, Session):
            return reply(await session_info.current(agent, result or session), route.status)
        return reply({route.result_key: result} if route.result_key else result, route.status)

    router.add_api_route(
        route.path,
        endpoint,
        methods=[route.method],
        name=route.name,
        description=inspect.getdoc(command.method),
        status_code=route.status,
        response_class=NoContent if route.status == 204 else Response,
        responses={} if route.status == 204 else returns(_result_type(command, route), route.status),
        openapi_extra=_request_description(command, route, in_path),
    )


async def _given(request: Request) -> object:
    if request.method == "GET":
        return dict(request.query_params)
    if not (content := await request.body()):
        return {}
    # A form on another site can send any other type without asking first.
    if not re.match(r"application/([\w.-]+\+)?json\s*(;|$)", request.headers.get("content-type", ""), re.IGNORECASE):
        raise UsageError(NOT_JSON)
    try:
        body = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The body is not JSON that can be read: {error}") from None
    return {} if body is None else body


async def _check_ceilings(fields: Mapping[str, Any], server: ServerState, session: Session) -> None:
    """Whichever command has these fields, a caller gets no more by them than the server's owner allows."""
    server.check_mode(fields.get("approval_mode"))
    if fields.get("until") and not await session.has_shell():
        raise HTTPException(403, "`until` runs a command, and this session's agent has no shell.")


def _result_type(command: Command, route: Route) -> Any:
    result = inspect.signature(command.method).return_annotation
    if route.result_key:
        return msgspec.defstruct(route.result_key.title(), [(route.result_key, result)])
    return SessionInfo if result in (None, "Session") else result


def _request_description(command: Command, route: Route, in_path: tuple[str, ...]) -> dict[str, Any]:
    """For OpenAPI."""
    parameters = [{"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in in_path]
    body = commands.fields_of(command, in_path)
    if not (fields := msgspec.structs.fields(body)):
        return {"parameters": parameters}
    if route.method == "GET":
        in_query = [{"name": it.name, "in": "query", "schema": {"type": "string"}} for it in fields]
        return {"parameters": [*parameters, *in_query]}
    content = {"application/json": {"schema": schema_of(body)}}
    return {
        "parameters": parameters,
        "requestBody": {"required": any(it.required for it in fields), "content": content},
    }


for _command in commands.COMMANDS:
    if _command.route:
        _add_route(_command, _command.route)
