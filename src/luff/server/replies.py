"""Responses: JSON from msgspec's types, their schemas for OpenAPI, event streams, and errors."""

import json
from collections.abc import AsyncIterator, Mapping
from typing import Any

import msgspec
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from luff import errors
from luff.server.access import SlowDownError

HEARTBEAT_SECONDS = 15
NOT_JSON = "The body has to be JSON, with the header `Content-Type: application/json`."

# The first that fits counts. Any other error of ours is a 503: it is the server that cannot go on.
_STATUSES = {
    errors.TooLargeError: 413,
    errors.TooManyError: 429,
    errors.UsageError: 422,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
}

SCHEMAS: dict[str, Any] = {}


class Problem(msgspec.Struct):
    detail: str


def reply(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps({"detail": detail}), status, headers, "application/json")


def returns(
    kind: Any, status: int | str = 200, media_type: str = "application/json"
) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`."""
    return {status: {"content": {media_type: {"schema": schema_of(kind)}}}}


def schema_of(kind: Any) -> dict[str, Any]:
    (schema,), components = msgspec.json.schema_components([kind], ref_template="#/components/schemas/{name}")
    SCHEMAS.update(components)
    return schema


def stream(frames: AsyncIterator[bytes]) -> EventSourceResponse:
    """The reader is served from the store at its own pace, so neither its speed nor its going can touch a turn."""
    return _EventStream(frames)


class _EventStream(EventSourceResponse):
    """It sends the frames itself, since the library's way makes a cancel scope for each, and that is dear.

    The library sends the head and the heartbeats, and ends the stream when the reader goes or the server stops.
    """

    def __init__(self, frames: AsyncIterator[bytes]) -> None:
        heartbeat = ServerSentEvent(comment="heartbeat", sep="\n")
        super().__init__(self._pour(frames), ping=HEARTBEAT_SECONDS, ping_message_factory=lambda: heartbeat)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send_frame = send
        await super().__call__(scope, receive, send)

    async def _pour(self, frames: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        try:
            async for each in frames:
                await self._send_frame({"type": "http.response.body", "body": each, "more_body": True})
        except errors.LuffError as error:
            yield b": %b\n\n" % json.dumps(str(error)).encode()


def frame(seq: int, data: bytes) -> bytes:
    # Some clients split lines at these too.
    data = data.replace("\u2028".encode(), rb"\u2028").replace("\u2029".encode(), rb"\u2029")
    return b"id: %d\ndata: %b\n\n" % (seq, data.replace("\x85".encode(), rb"\u0085"))


async def explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException) and error.status_code == 400:
        return problem(422, f"The body is not JSON that can be read: {error.__cause__}")
    if isinstance(error, RequestValidationError) and isinstance(error.body, bytes):
        return problem(422, NOT_JSON)
    if isinstance(error, HTTPException):
        return problem(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        faults = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5]]
        return problem(422, "; ".join(faults))
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 503)
    if status == 503 and getattr(request.state, "stranger", False):  # The cause would tell of how the server is set up.
        request.app.state.server.options.notify(str(error))
        return problem(503, "This agent is not available just now.")
    return problem(
        status, str(error), {"Retry-After": str(error.seconds)} if isinstance(error, SlowDownError) else None
    )
