"""In the bridge: what a tool, a prompt or a resource gives, as text."""

import base64
from collections.abc import Callable, Sequence

import msgspec
from mcp import types

from luff.core.conversation import MAX_IMAGE_BYTES, Image, storable
from luff.core.inbox import MAX_IMAGES
from luff.decoding import decode
from luff.tools.mcp.messages import Result

MAX_RESULT = 4_000_000

Reply = types.CallToolResult | types.GetPromptResult | types.ReadResourceResult


def result_of(id: int, reply: Reply, cleaned: Callable[[str], str]) -> Result:
    images: list[Image] = []
    match reply:
        case types.CallToolResult():
            text, is_error = _of_tool(reply, images), reply.is_error
        case types.GetPromptResult():
            text, is_error = _of_prompt(reply.messages), False
        case types.ReadResourceResult():
            texts = [it for it in map(_of_resource, reply.contents) if it is not None]
            is_error = bool(reply.contents) and not texts
            text = "it is not text" if is_error else "\n".join(texts)
    text = cleaned(text)
    cut = f"\n[The result goes on for {len(text) - MAX_RESULT:,} characters.]" if len(text) > MAX_RESULT else ""
    return Result(id, storable(text[:MAX_RESULT]) + cut, is_error, tuple(images))


def _of_tool(result: types.CallToolResult, images: list[Image]) -> str:
    parts: list[str] = []
    for block in result.content:
        image = Image.of(base64.b64decode(block.data)) if isinstance(block, types.ImageContent) else None
        if image and len(images) < MAX_IMAGES and len(image.data) <= MAX_IMAGE_BYTES:
            images.append(image)
            parts.append("[An image]")
        else:
            parts.append(_of_block(block))
    if not parts and result.structured_content is not None:
        return msgspec.json.encode(result.structured_content).decode()
    return "\n".join(parts)


def _of_prompt(messages: Sequence[types.PromptMessage]) -> str:
    """A server cannot speak as the model, so a dialogue becomes a transcript."""
    if all(message.role == "user" for message in messages):
        return "\n\n".join(_of_block(message.content) for message in messages)
    return "\n\n".join(f"{message.role}: {_of_block(message.content)}" for message in messages)


def _of_block(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.ResourceLink():
            return f"[{block.name}: {block.uri}]"
        case types.EmbeddedResource() if (text := _of_resource(block.resource)) is not None:
            return text
    return f"[Content of the type {block.type} is left out: it is too large, or cannot be shown.]"


def _of_resource(contents: types.TextResourceContents | types.BlobResourceContents) -> str | None:
    if isinstance(contents, types.TextResourceContents):
        return contents.text
    data = base64.b64decode(contents.blob)
    return None if Image.of(data) or (decoded := decode(data)).is_binary else decoded.text
