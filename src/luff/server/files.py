"""Files in and out of a session's workspace. They are confined as the file tools are."""

import asyncio
import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import FileResponse
from msgspec import Struct

from luff import disk
from luff.core.conversation import storable
from luff.errors import ConflictError, NotFoundError, UsageError
from luff.server.deps import Locked, TheSession, bearer
from luff.server.replies import reply, returns
from luff.tools.errors import ToolError
from luff.tools.workspace import OutsideError, Workspace

router = APIRouter(prefix="/sessions/{session}/files", tags=["files"], route_class=Locked, dependencies=[bearer])

_BYTES = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}


class File(Struct):
    path: str
    is_folder: bool
    size: int


@router.get("", responses=returns(list[File]))
async def list_files(session: TheSession, path: str = ".") -> Response:
    workspace = await session.workspace()

    def listing() -> list[File]:
        entries = sorted(os.scandir(workspace.resolve(path, writing=True)), key=lambda entry: entry.name)
        return [
            File(
                storable(workspace.name(Path(each))),
                each.is_dir(follow_symlinks=False),
                each.stat(follow_symlinks=False).st_size,
            )
            for each in entries
        ]

    with _explained(path):
        return reply(await asyncio.to_thread(listing))


@router.get("/{path:path}", response_class=Response, responses={200: _BYTES})
async def download_file(session: TheSession, path: str) -> Response:
    """Always as an attachment, so that a browser never runs what a model wrote."""
    with _explained(path):
        real = _permitted(await session.workspace(), "read_file", path)
        if not real.is_file():
            raise NotFoundError(f"The workspace has no file {path!r}.")
        real.open("rb").close()
    return FileResponse(real, media_type="application/octet-stream", filename=storable(real.name))


@router.put("/{path:path}", responses=returns(File), openapi_extra={"requestBody": _BYTES})
async def upload_file(request: Request, session: TheSession, path: str) -> Response:
    content = await request.body()
    workspace = await session.workspace()
    with _explained(path):
        real = _permitted(workspace, "write_file", path)
        if workspace.is_protected(path):
            raise OutsideError(
                f"{path} is protected: writing there could make a program run, or widen what Luff allows."
            )
        if real.exists() and not real.is_file():
            raise ConflictError(f"{path!r} is there already, and is not a file.")
        workspace.make_room_for(real)
        await asyncio.to_thread(disk.replace_file, real, content)
    return reply(File(storable(workspace.name(real)), False, len(content)))


def _permitted(workspace: Workspace, tool: str, path: str) -> Path:
    real = workspace.resolve(path, writing=tool == "write_file")
    if rule := workspace.denial(tool, path):
        raise OutsideError(f"The deny rule {rule} forbids it.")
    return real


@contextlib.contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except (OutsideError, PermissionError) as error:
        raise HTTPException(403, str(error)) from None
    except FileNotFoundError:
        raise NotFoundError(f"The workspace has no {path!r}.") from None
    except (ToolError, OSError, ValueError) as error:
        raise UsageError(f"{path[:200]!r} cannot be used: {getattr(error, 'strerror', None) or error}") from None
