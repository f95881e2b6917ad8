"""What an editor sends: prompts, and the MCP servers that it wants a session to have."""

import urllib.parse
import urllib.request
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from acp import schema

from luff.core import attached
from luff.core.conversation import Image
from luff.errors import UsageError
from luff.images import from_base64
from luff.settings.schema import McpServer
from luff.tools.workspace import Workspace


def message_of(prompt: Sequence[object], workspace: Workspace) -> tuple[str, tuple[Image, ...]]:
    """A mention stays in its place in the sentence, and what it attaches follows the text."""
    text, files, images = "", list[tuple[str, str]](), list[str]()
    for block in prompt:
        match block:
            case schema.TextContentBlock():
                text += block.text
            case schema.ResourceContentBlock():
                text += _mention(text, block.uri)
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as resource):
                _check_that_it_is_not_closed(resource.uri, workspace)
                text += _mention(text, resource.uri)
                files.append((_place(resource.uri), resource.text))
            case schema.EmbeddedResourceContentBlock():
                text += _mention(text, block.resource.uri)
            case schema.ImageContentBlock():
                images.append(block.data)
            case _:
                raise UsageError("A prompt can hold text, images and files, and no audio.")
    return attached.joined(text, files) or ("(See the image.)" if images else ""), from_base64(images)


def servers_of(given: Iterable[object] | None) -> Iterator[tuple[str, McpServer]]:
    for server in given or ():
        match server:
            case schema.McpServerStdio():
                environment: dict[str, Any] = {each.name: _literal(each.value) for each in server.env}
                yield (
                    server.name,
                    McpServer("stdio", _literal(server.command), tuple(map(_literal, server.args)), environment),
                )
            case schema.HttpMcpServer() | schema.SseMcpServer():
                headers = {each.name: _literal(each.value) for each in server.headers}
                yield server.name, McpServer(server.type, url=_literal(server.url), headers=headers)


def _check_that_it_is_not_closed(uri: str, workspace: Workspace) -> None:
    """An editor may attach the open file by itself."""
    path = _place(uri.partition("#")[0])
    if uri.startswith("file://") and "\0" not in path and (access := workspace.access(path)).kind == "closed":
        raise UsageError(f"Cannot attach {path}: {access.reason}.")


def _literal(text: str) -> str:
    """The editor has expanded what it means to."""
    return text.replace("$", "$$")


def _mention(before: str, uri: str) -> str:
    gap = " " if before[-1:].strip() else ""
    return f"{gap}`{_place(uri)}`"


def _place(uri: str) -> str:
    if not uri.startswith("file://"):
        return uri
    path, _, lines = uri.removeprefix("file://").partition("#")
    name = urllib.request.url2pathname(path)
    return f"{name}#{urllib.parse.unquote(lines)}" if lines else name
