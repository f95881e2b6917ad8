"""What the composer offers, and what becomes of a draft: slash commands, `@path` and attached files."""

import asyncio
import base64
import binascii
import contextlib
import functools
import time
from pathlib import Path
from typing import Any

from luff import commands
from luff.core import attached
from luff.core.conversation import Image, storable
from luff.core.events import When
from luff.core.mentions import bare, mentions
from luff.core.receipts import Receipt
from luff.decoding import decode
from luff.errors import ConflictError, NotFoundError, UsageError
from luff.server.deps import Body
from luff.session import Session
from luff.tools import attachments, path_suggestions
from luff.tools.errors import ToolError
from luff.tools.workspace import Workspace

STALE_SECONDS = 10


class Upload(Body):
    name: str
    data: str  # base64


class Draft(Body):
    id: str
    text: str
    when: When | None = None
    pin: bool = False
    to: str | None = None
    goal: str | None = None
    until: str | None = None
    as_of: int | None = None
    files: list[Upload] = []  # noqa: RUF012 - pydantic copies it
    pasted: list[str] = []  # noqa: RUF012 - An @path that was pasted is a stranger's text, and attaches nothing.


class Revision(Body):
    text: str
    was: str  # the text that the editor began with
    as_of: int | None = None


async def send(session: Session, draft: Draft) -> Receipt:
    with contextlib.suppress(NotFoundError):  # It may be sent again, by when its files may have gone.
        return await session.receipt(draft.id)
    pasted_paths = set(map(bare, draft.pasted))
    pasted = [mention for mention in mentions(draft.text) if bare(mention) in pasted_paths]
    text, images = await asyncio.to_thread(_with_attachments, draft, await session.workspace(), pasted)
    return await session.send(
        await session.expanded(text, pasted=[*pasted, *pasted_paths]),
        id=draft.id,
        when=draft.when,
        images=images,
        pin=draft.pin,
        to=draft.to,
        goal=draft.goal,
        until=draft.until,
        as_of=draft.as_of,
    )


async def revise(session: Session, id: str, revision: Revision) -> Receipt:
    """Only what the user typed changes. What was attached stays, and nothing more is attached."""
    stored = (await session.receipt(id)).text
    if attached.split(stored)[0] != revision.was:
        raise ConflictError("This message has been edited somewhere else meanwhile.")
    heading = attached.TYPED_TEXT_ENDS[0]
    material = "".join(stored.partition(heading)[1:])
    named = mentions(revision.text)
    text = await session.expanded(revision.text + material, pasted=[*named, *map(bare, named)])
    return await session.edit(id, text, as_of=revision.as_of, expect_text=stored)


def shared_commands() -> list[dict[str, Any]]:
    """The slash commands that every face has, each with the request that carries it out."""
    return [
        {
            "usage": slash.usage,
            "summary": slash.summary,
            "sends": command.method is Session.send,
            "method": command.route.method,
            "path": command.route.path,
            "field": command.parameters[0].name if " " in slash.usage else None,
            "fields": dict(slash.fields),
        }
        for command in commands.COMMANDS
        for slash in command.slashes
        if command.route
    ]


def suggested_paths(root: Path, typed: str) -> list[str]:
    listing = _listing(root, int(time.monotonic() // STALE_SECONDS))
    return [storable(name) for name in path_suggestions.closest(listing, typed)]


@functools.lru_cache(maxsize=4)
def _listing(root: Path, period: int) -> str:
    try:
        return path_suggestions.listing_of(root)
    except OSError:
        return ""


def _with_attachments(draft: Draft, workspace: Workspace, pasted: list[str]) -> tuple[str, list[bytes]]:
    """The message's text, and its images."""
    texts, images = [], []
    for upload in draft.files:
        try:
            data = base64.b64decode(upload.data, validate=True)
        except (binascii.Error, ValueError):
            raise UsageError(f"Cannot attach {upload.name!r:.200}: its data is not base64.") from None
        if Image.of(data):
            images.append(data)
        else:
            texts.append((upload.name, _text_of(upload.name, data)))
    for name in attachments.named_paths(draft.text, workspace.root, pasted):
        _check_confined(name, workspace)
    text, named_images = attachments.attach(draft.text, workspace, pasted, texts)
    return text, [*images, *(image.data for image in named_images)]


def _check_confined(name: str, workspace: Workspace) -> None:
    """As the routes for files are."""
    try:
        workspace.resolve(name)
    except ToolError as error:
        raise UsageError(f"Cannot attach {name}: {error}") from None


def _text_of(name: str, data: bytes) -> str:
    if len(data) > attachments.MAX_FILE_BYTES or (decoded := decode(data)).is_binary:
        raise UsageError(f"Cannot attach {name[:200]}: it is neither an image, nor a text of up to 256 KiB.")
    return decoded.text.replace("\r\n", "\n").removesuffix("\n")
