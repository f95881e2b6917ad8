"""Files that are uploaded before the run that they go with, as Skill Compose's clients do it.

An upload belongs to no session yet. Its id is a secret, and only a request that names it can reach it.
"""

import asyncio
import contextlib
import datetime
import itertools
import re
import secrets
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from fastapi import APIRouter, Request, Response, UploadFile
from msgspec import Struct
from pydantic import BaseModel

from luff import disk, system
from luff.agent import Agent
from luff.core import attached
from luff.core.conversation import storable
from luff.core.events import PUBLISHED
from luff.errors import NotFoundError, StoreError, TooManyError
from luff.server import access, front_end
from luff.server.deps import Locked, NoContent, TheAgent, bearer
from luff.server.replies import reply, returns
from luff.session import Session
from luff.tools.errors import ToolError

KEPT_SECONDS = 24 * 3600
MOST_FILES, MOST_BYTES = 1000, 500 * 1024 * 1024  # that wait at once
NAME_CHARACTERS = 60


class _AlsoForPublished(Locked):
    """The path names no agent, so the token says which one it is for."""

    def agent_for(self, request: Request, token: str) -> str | None:
        server = request.app.state.server
        return server.keys.agent_of(token)  # type: ignore[no-any-return]


router = APIRouter(route_class=_AlsoForPublished, dependencies=[bearer])


class Upload(BaseModel):
    """Its other fields are passed over. A path that a caller gives is never followed."""

    file_id: str


class Uploaded(Struct):
    file_id: str
    filename: str
    path: str
    size: int
    content_type: str
    uploaded_at: datetime.datetime


@router.post("/files/upload", responses=returns(Uploaded))
async def upload(request: Request, agent: TheAgent, file: UploadFile) -> Response:
    await _admit(request, agent)
    id, content = secrets.token_hex(20), await file.read()
    given = storable(file.filename or "").replace("\\", "/").rpartition("/")[2]
    name = re.sub(r"[^\w.() -]", "_", given)[-NAME_CHARACTERS:].strip(". ") or "file"

    def keep() -> None:
        _make_room(_folder(agent), len(content))
        system.write_private(system.private_folder(_folder(agent) / id) / name, content)

    try:
        await asyncio.to_thread(keep)
    except OSError as error:
        raise StoreError(f"Cannot keep the upload: {error.strerror}.") from None
    kind = storable(file.content_type or "application/octet-stream")
    return reply(Uploaded(id, name, name, len(content), kind, datetime.datetime.now(datetime.UTC)))


@router.delete("/files/{file_id}", status_code=204, response_class=NoContent)
async def delete_upload(request: Request, agent: TheAgent, file_id: str) -> Response:
    await _admit(request, agent)
    shutil.rmtree(_file(agent, file_id).parent, ignore_errors=True)
    return NoContent()


@router.get("/published/sessions/list")
async def list_published_sessions(request: Request, agent: TheAgent, agent_id: str) -> Response:
    """Always empty. All of an agent's callers have one token, so a list would show each the others' sessions."""
    if not ((preset := agent.options.settings.agents.get(agent_id)) and preset.published):
        raise NotFoundError(f"There is no published agent {agent_id!r}. Other sessions are listed by GET /sessions.")
    return reply({"sessions": [], "total": 0, "offset": 0, "limit": 0})


async def added_to(text: str, uploads: Sequence[Upload] | None, agent: Agent, session: Session) -> str:
    """Move them to where the session's tools can read them, and name them. No file of a project is touched."""
    if not (files := [_file(agent, id) for id in dict.fromkeys(each.file_id for each in uploads or ())]):
        return text
    workspace, is_published = await session.workspace(), (await session.summary()).owner == PUBLISHED

    def place(file: Path) -> tuple[str, str]:
        folder = Path("uploads") if is_published else workspace.scratch / "uploads"
        names = (folder / f"{f'{number}-' if number > 1 else ''}{file.name}" for number in itertools.count(1))
        path = next(name for name in names if not (workspace.root / name).exists())
        workspace.make_room_for(real := workspace.resolve(str(path), writing=True))
        disk.replace_file(real, file.read_bytes())
        shutil.rmtree(file.parent, ignore_errors=True)
        return file.name, f"It was uploaded to {path.as_posix()}"

    try:
        return attached.joined(text, await asyncio.to_thread(lambda: [place(file) for file in files]))
    except (OSError, ToolError) as error:
        raise StoreError(f"Cannot give the session an upload: {error}") from None


async def _admit(request: Request, agent: Agent) -> None:
    if name := request.state.published_agent:
        if not front_end.is_served(agent, name):
            raise NotFoundError("This agent takes no uploads.")
        await access.spend(agent.store, name, agent.options.settings.agents[name].rate_limit)


def _folder(agent: Agent) -> Path:
    return agent.store.folder("").with_name("uploads")


def _file(agent: Agent, id: str) -> Path:
    if re.fullmatch(r"[0-9a-f]{40}", id) and (file := next((_folder(agent) / id).glob("*"), None)):
        return file
    raise NotFoundError("There is no such upload. One is kept for a day, or until a request has used it.")


def _make_room(folder: Path, size: int) -> None:
    sizes = [size]
    for file in folder.glob("*/*"):
        with contextlib.suppress(FileNotFoundError):
            if time.time() - (status := file.stat()).st_mtime > KEPT_SECONDS:
                shutil.rmtree(file.parent, ignore_errors=True)
            else:
                sizes.append(status.st_size)
    if len(sizes) > MOST_FILES or sum(sizes) > MOST_BYTES:
        raise TooManyError("Too many uploads are waiting to be used. Try again later.")
