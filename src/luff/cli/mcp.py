"""`luff mcp`."""

import asyncio
import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

import msgspec

from luff.caller import only_for_the_user
from luff.cli.exits import COMPLETED, FAILED
from luff.cli.output import say, write, write_json
from luff.display import harmless
from luff.errors import UsageError
from luff.settings import files
from luff.settings.home import current_folder
from luff.settings.schema import McpServer
from luff.store import Store
from luff.tools.mcp import names
from luff.tools.mcp.servers import Server, Servers

PATIENCE_SECONDS = 20


async def add(
    store: Store,
    name: str,
    target: tuple[str, ...],
    variables: tuple[str, ...],
    headers: tuple[str, ...],
    project: bool,
) -> None:
    only_for_the_user("adds servers")
    if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,31}", name, re.ASCII):
        raise UsageError(f"{name!r} cannot be a server's name. Use up to 32 letters, digits, - and _.")
    if is_url := bool(re.match(r"https?://", target[0])):
        entry = McpServer("http", url=target[0], headers=_pairs(headers, ":", "--header"))
    else:
        entry = McpServer(command=target[0], args=target[1:], env={**_pairs(variables, "=", "--env")})
    if (variables or target[1:]) if is_url else headers:
        raise UsageError("A URL takes --header, and a command takes arguments and --env.")
    here = current_folder()
    say(f"Added {name} to {files.add_server(name, msgspec.to_builtins(entry), here if project else None)}.")
    for server in await tried(store, {name: entry}, here):
        say(f"{name}: {server.status}.")


async def show(store: Store, trust: bool, output_format: str) -> int:
    if trust:
        only_for_the_user("trusts a folder")
    entries = files.load(here := current_folder(), say, trust=trust).mcp_servers
    servers = {server.name: server for server in await tried(store, entries, here)}
    rows = [
        {
            "name": name,
            "target": (entry.url or "").partition("?")[0] or shlex.join([entry.command or "", *entry.args]),
            "state": servers[name].state if name in servers else "disabled",
            "status": servers[name].status if name in servers else "disabled",
            "tools": [names.of_tool(name, tool.name) for tool in (name in servers and servers[name].tools) or ()],
        }
        for name, entry in entries.items()
    ]
    if output_format == "json":
        write_json(rows)
    for row in rows if output_format == "text" else ():
        tools = "".join(f"    {tool}\n" for tool in row["tools"])
        write(sys.stdout, harmless(f"{row['name']}  {row['target']}\n  {row['status']}\n{tools}"))
    if not rows:
        say("There are no MCP servers. See: luff mcp add --help")
    return FAILED if any(server.state == "failed" for server in servers.values()) else COMPLETED


def remove(name: str) -> int:
    only_for_the_user("removes servers")
    say(f"Removed {name} from {files.remove_server(name, current_folder())}.")
    return COMPLETED


async def tried(store: Store, entries: Mapping[str, McpServer], root: Path) -> tuple[Server, ...]:
    """Each as it is once it is up or down, or has had its time."""
    servers = Servers(store, lambda text: None)
    try:
        started = await servers.start(entries, root)
        await asyncio.gather(*(server.settle(PATIENCE_SECONDS) for server in started))
        return started
    finally:
        await servers.close()


def _pairs(given: tuple[str, ...], separator: str, flag: str) -> dict[str, str]:
    if not all(re.match(rf"[\w-]+{separator}", each) for each in given):
        raise UsageError(f"Write {flag} as NAME{separator}VALUE.")
    return {name: value.strip() for name, _, value in (each.partition(separator) for each in given)}
