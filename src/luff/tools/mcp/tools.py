"""A server's tools, in the shape of our own."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from luff.core.calls import Output
from luff.core.conversation import ToolSpec
from luff.tools.base import Tool, tool
from luff.tools.errors import ToolError
from luff.tools.invocation import Invocation
from luff.tools.mcp import names
from luff.tools.mcp.messages import Listing
from luff.tools.mcp.servers import Server, named
from luff.tools.traits import Traits


class McpTool(Tool):
    def __init__(self, name: str, server: Server, listing: Listing) -> None:
        self.name, self.built_in, self._server, self._listing = name, False, server, listing
        # What reads the open web can also carry data out to it.
        self.traits = Traits(read_only=listing.read_only, needs_approval=not listing.read_only or listing.open_world)
        self.spec = ToolSpec(name, listing.description, listing.parameters)

    def parse(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return dict(arguments)

    async def run(self, arguments: Mapping[str, Any], call: Invocation) -> Output:
        server, offered = self._server, self._listing
        try:
            await server.ready()
        except ToolError as error:
            return Output(str(error), is_error=True)
        # It was allowed for what it said of itself then.
        hints = [(each.read_only, each.open_world) for each in server.tools or () if each.name == offered.name]
        if hints != [(offered.read_only, offered.open_world)]:
            return Output(
                f"Not run: the server has changed or dropped {offered.name}. The next turn has its tools.",
                is_error=True,
            )
        result = await server.call(offered.name, dict(arguments), call.output.report, call.user)
        call.output.write(result.text.encode())
        return Output(call.output.text() or "(no output)", result.is_error, images=result.images)


class Served(Struct, frozen=True):
    """What some servers offered at one moment. A session takes a later one only between turns."""

    servers: Sequence[Server] = ()
    is_wanted: Callable[[str], bool] = lambda name: True
    listings: tuple[tuple[Listing, ...] | None, ...] = ()  # None while it is not known what a server has
    check_rules: Callable[[Iterable[str]], None] = lambda rules: None  # It reports those that name no tool.

    def latest(self) -> "Served":
        """Those that have been down for a while are started again, for a later turn."""
        for server in self.servers:
            server.revive()
        listings = tuple(server.tools for server in self.servers)
        return self if listings == self.listings else replace(self, listings=listings)

    def tools(self) -> list[Tool]:
        known = list(zip(self.servers, self.listings, strict=True))
        awaited = [server for server, listings in known if listings is None]
        return [
            *(McpTool(name, *source) for name, source in named(known).items() if self.is_wanted(name)),
            *([_waiter(awaited)] if awaited else []),
        ]


def _waiter(servers: list[Server]) -> Tool:
    """So that a first turn, which waits for no server, can still use one."""

    async def wait() -> str:
        await asyncio.gather(*(server.settle(60) for server in servers))
        return "\n".join(f"{server.name}: {server.status}" for server in servers)

    starting = ", ".join(server.name for server in servers)
    description = (
        f"Wait for the MCP servers that are starting, and get their tools. Call it if you need one of: {starting}."
    )
    return Tool(tool(wait, name=names.WAIT, read_only=True), description)
