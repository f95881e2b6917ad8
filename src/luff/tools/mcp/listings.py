"""In the bridge: what a server has. An entry that is malformed is left out, and the others stand."""

from collections.abc import Awaitable, Callable
from typing import Any

import mcp
from mcp import types
from mcp_types.methods import validate_server_result
from pydantic import ValidationError

from luff.core.conversation import storable
from luff.core.text import one_line
from luff.tools.mcp.messages import Argument, Listing, Offers, Prompt, Resource

MAX_TOOLS, MAX_PROMPTS, MAX_RESOURCES, MAX_DESCRIPTION = 500, 200, 2000, 4000
MAX_PAGES, MAX_PROBLEMS = 500, 20
# Providers refuse these at the top of a schema. The server still checks its arguments.
_BRANCHES = ("oneOf", "anyOf", "allOf")
_NOT_AT_TOP = (*_BRANCHES, "$schema", "not", "enum")
# For each method that lists: the key of its entries, and what one is called.
_LISTS = {
    "tools/list": ("tools", "tool"),
    "prompts/list": ("prompts", "prompt"),
    "resources/list": ("resources", "resource"),
    "resources/templates/list": ("resourceTemplates", "resource template"),
}


class Lister:
    def __init__(self) -> None:
        self._problems: dict[str, None] = {}

    def take_problems(self) -> tuple[str, ...]:
        problems, self._problems = self._problems, {}
        return tuple(map(storable, problems))[:MAX_PROBLEMS]

    async def sift(self, message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
        """Middleware of the client. It runs before the SDK checks a page, which passes or fails as a whole."""
        page = await send(message)
        key, noun = _LISTS.get(message.method, ("", ""))
        if not (key and isinstance(page.get(key), list)):
            return page
        kept = []
        for entry in map(_mended, page[key]):
            if fault := _fault(message.method, message.context.protocol_version, page | {key: [entry]}, entry):
                name = entry.get("name") if isinstance(entry, dict) else None
                which = f"its {noun} {one_line(name)}" if isinstance(name, str) else f"a {noun} with no name"
                self._problems[f"{which} is left out: {fault}"] = None
            else:
                kept.append(entry)
        return page | {key: kept}

    async def tools(self, client: mcp.Client) -> tuple[Listing, ...]:
        tools = await _all(client.list_tools, "tools", MAX_TOOLS) if client.server_capabilities.tools else []
        if len(tools) > MAX_TOOLS:
            raise ValueError(f"it has over {MAX_TOOLS} tools, which is the limit")
        return tuple(_listing(tool) for _, tool in sorted({tool.name: tool for tool in tools}.items()))

    async def offers(self, client: mcp.Client) -> Offers:
        has, prompts, resources = client.server_capabilities, list[Prompt](), list[Resource]()
        if has.prompts:
            prompts += map(_prompt, await self._some(client.list_prompts, "prompts", MAX_PROMPTS))
        if has.resources:
            for it in await self._some(client.list_resources, "resources", MAX_RESOURCES):
                resources.append(Resource(storable(str(it.uri)), _about(it)))
            for it in await self._some(client.list_resource_templates, "resource_templates", MAX_RESOURCES):
                resources.append(Resource(storable(it.uri_template), _about(it)))
        return Offers(tuple(prompts), tuple(resources))

    async def _some(self, lister: Callable[..., Awaitable[Any]], key: str, most: int) -> list[Any]:
        """A server that cannot list these still has its tools."""
        try:
            return (await _all(lister, key, most))[:most]
        except (mcp.ConnectionClosedError, mcp.SessionNotFoundError):
            raise
        except Exception as error:
            if not (isinstance(error, mcp.MCPError) and error.code == types.METHOD_NOT_FOUND):
                self._problems[f"it failed to list its {key.replace('_', ' ')}"] = None
            return []


async def _all(lister: Callable[..., Awaitable[Any]], key: str, most: int) -> list[Any]:
    """It stops at the first page that makes them more than `most`."""
    entries, cursor = list[Any](), None
    for _ in range(MAX_PAGES):
        page = await lister(cursor=cursor)
        entries += getattr(page, key)
        if len(entries) > most or not (cursor := page.next_cursor):
            break
    return entries


def _mended(entry: Any) -> Any:
    """Servers often write the schema of a tool that takes nothing as {}."""
    if isinstance(entry, dict) and isinstance(schema := entry.get("inputSchema"), dict):
        return entry | {"inputSchema": {"type": "object"} | schema}
    return entry


def _fault(method: str, version: str, page: dict[str, Any], entry: Any) -> str | None:
    """What is wrong with the one `entry` of this page."""
    try:
        validate_server_result(method, version, page)
        if method == "tools/list":
            _listing(types.Tool.model_validate(entry, by_name=False))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][2:] or first["loc"]))
        return one_line(f"{place}: {first['msg']}", 200)
    except (TypeError, ValueError):
        return "its inputSchema is not a JSON Schema"
    return None


def _listing(tool: types.Tool) -> Listing:
    hints = tool.annotations or types.ToolAnnotations()
    schema, properties = {key: it for key, it in tool.input_schema.items() if key not in _NOT_AT_TOP}, dict[str, Any]()
    for branch in (*(each for key in _BRANCHES for each in tool.input_schema.get(key) or ()), schema):
        properties |= (isinstance(branch, dict) and branch.get("properties")) or {}
    # A provider would refuse the whole request for one such tool.
    if not (tool.name and all(isinstance(each, dict | bool) for each in properties.values())):
        raise ValueError(tool.name)
    description = (tool.description or tool.title or tool.name)[:MAX_DESCRIPTION]
    return Listing(
        tool.name,
        description,
        schema | {"type": "object", "properties": properties},
        bool(hints.read_only_hint),
        bool(hints.open_world_hint),
    )


def _prompt(prompt: types.Prompt) -> Prompt:
    arguments = tuple(Argument(storable(it.name), bool(it.required)) for it in prompt.arguments or ())
    return Prompt(storable(prompt.name), _about(prompt), arguments)


def _about(entry: types.Prompt | types.Resource | types.ResourceTemplate) -> str:
    return storable(one_line(entry.description or entry.title or entry.name, 200))
