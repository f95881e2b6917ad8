"""The routes that undo what the file tools changed."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from luff.server.deps import Body, Locked, TheSeat, bearer
from luff.server.replies import reply, returns
from luff.sessions.undo import Step, Undo

router = APIRouter(prefix="/sessions/{session}/undo", tags=["sessions"], route_class=Locked, dependencies=[bearer])


class UndoFrom(Body):
    turn: str | None = None
    step: Annotated[int, Field(gt=0)] | None = None
    digest: str | None = Field(default=None, description="That of the preview. If it no longer holds, 409.")


@router.get("/steps", responses=returns(list[Step]))
async def list_undoable_steps(ownership: TheSeat) -> Response:
    return reply((await ownership.undo()).steps())


@router.get("", responses=returns(Undo))
async def preview_undo(
    ownership: TheSeat, turn: str | None = None, step: Annotated[int | None, Query(gt=0)] = None
) -> Response:
    """From a step on: by default, the last that changed a file. What shell commands did is not undone."""
    return reply((await ownership.undo()).preview(turn, step))


@router.post("", responses=returns(Undo))
async def undo(ownership: TheSeat, body: UndoFrom | None = None) -> Response:
    body = body or UndoFrom()
    return reply(await (await ownership.undo()).apply(body.turn, body.step, body.digest))
