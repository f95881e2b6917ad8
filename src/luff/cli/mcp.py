"""`luff mcp`."""

import asyncio
import logging
import re
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from luff.caller import only_for_the_user
from luff.cli.exits import COMPLETED, FAILED
from luff.cli.output import say, write, write_json
from luff.display import harmless
from luff.errors import NotFoundError, UsageError
from luff.settings import files
from luff.settings.home import current_folder
from luff.settings.schema import McpServer
from luff.store import Store
from luff.tools.mcp import names
from luff.tools.mcp.messages import Offers
from luff.tools.mcp.servers import Server, Servers, resolved

PATIENCE_SECONDS = 20
MAX_RESOURCES_SHOWN = 20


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
    if re.match(r"https?://", target[0]):
        has_strays = bool(variables or target[1:])
        entry = McpServer("http", url=target[0], headers=_pairs(headers, ":", "--header"))
    else:
        has_strays = bool(headers)
        entry = McpServer(command=target[0], args=target[1:], env={**_pairs(variables, "=", "--env")})
    if has_strays:
        raise UsageError("A URL takes --header, and a command takes arguments and --env.")
    here = current_folder()
    say(f"Added {name} to {files.add_server(name, msgspec.to_builtins(entry), here if project else None)}.")
    for server in await tried(store, {name: entry}, here):
        say(f"{name}: {server.status}.")
        for problem in server.problems:
            say(f"{name}: {problem}.")


async def show(store: Store, trust: bool, output_format: str) -> int:
    if trust:
        only_for_the_user("trusts a folder")
    settings = files.load(here := current_folder(), say, trust=trust)
    entries, rules = settings.mcp_servers, [*settings.permissions.allow, *settings.permissions.deny]
    servers = {server.name: server for server in await tried(store, entries, here, rules)}
    rows = [_row(name, entry, servers.get(name)) for name, entry in entries.items()]
    if output_format == "json":
        write_json(rows)
    else:
        for row in rows:
            write(sys.stdout, harmless(_in_words(row)))
    if not rows:
        say("There are no MCP servers. See: luff mcp add --help")
    return FAILED if any(server.state == "failed" for server in servers.values()) else COMPLETED


class _Row(Struct):
    name: str
    target: str
    state: str = "disabled"
    status: str = "disabled"
    tools: Sequence[str] = ()
    prompts: Sequence[str] = ()
    resources: Sequence[str] = ()
    problems: Sequence[str] = ()


def _row(name: str, entry: McpServer, server: Server | None) -> _Row:
    target = (entry.url or "").partition("?")[0] or shlex.join([entry.command or "", *entry.args])
    if server is None:
        return _Row(name, target)
    offers = server.offers or Offers()
    return _Row(
        name=name,
        target=target,
        state=server.state,
        status=server.status,
        tools=[names.of_tool(name, tool.name) for tool in server.tools or ()],
        prompts=[f"/{names.short(name)}:{names.short(it.name)}" for it in offers.prompts],
        resources=[f"@{names.short(name)}:{it.uri}" for it in offers.resources],
        problems=server.problems,
    )


def _in_words(row: _Row) -> str:
    lines = [f"{row.name}  {row.target}", f"  {row.status}"]
    lines += (f"    {name}" for name in (*row.tools, *row.prompts, *row.resources[:MAX_RESOURCES_SHOWN]))
    lines += (f"  {problem}" for problem in row.problems)
    return "".join(f"{line}\n" for line in lines)


def remove(name: str) -> int:
    only_for_the_user("removes servers")
    say(f"Removed {name} from {files.remove_server(name, current_folder())}.")
    return COMPLETED


async def log_in(store: Store, name: str, scopes: tuple[str, ...]) -> int:
    only_for_the_user("logs in to servers")
    here = current_folder()
    entry = _entry(name, here)
    from luff.tools.mcp import oauth

    if not oauth.is_possible(entry):
        why = 'its entry has an Authorization header, or "oauth": false' if entry.url else "it has no URL"
        raise UsageError(f"Cannot log in to {name}: {why}.")
    logging.getLogger("mcp").setLevel(logging.CRITICAL + 1)  # Its errors are raised too, and are worded there.
    await oauth.log_in(_resolved(name, entry, here), scopes)
    say(f"Logged in to {name}.")
    servers = await tried(store, {name: entry}, here)
    for server in servers:
        say(f"{name}: {server.status}.")
    return FAILED if any(server.state == "failed" for server in servers) else COMPLETED


async def log_out(name: str) -> int:
    """A URL stands for a server whose entry is gone."""
    only_for_the_user("logs out of servers")
    here = current_folder()
    entry = McpServer(url=name) if re.match(r"https?://", name) else _resolved(name, _entry(name, here), here)
    from luff.tools.mcp import oauth

    logging.getLogger("mcp").setLevel(logging.CRITICAL + 1)
    revoked = await oauth.log_out(entry) if entry.url else None
    if revoked is None:
        say(f"You were not logged in to {name}.")
    else:
        say(f"Logged out of {name}. Its tokens are deleted{' and revoked' if revoked else ', but not revoked'}.")
    return COMPLETED


def _entry(name: str, here: Path) -> McpServer:
    if not (entry := files.load(here, say).mcp_servers.get(name)):
        raise NotFoundError(f"There is no MCP server {name!r}. `luff mcp list` shows them.")
    return entry


def _resolved(name: str, entry: McpServer, here: Path) -> McpServer:
    try:
        return resolved(entry, here)
    except UsageError as error:
        raise UsageError(f"The MCP server {name} cannot be used: {error}.") from None


async def tried(
    store: Store, entries: Mapping[str, McpServer], root: Path, rules: Iterable[str] = ()
) -> tuple[Server, ...]:
    """Each as it is once it is up or down, or has had its time. Those of the `rules` that name no tool are reported."""
    notices: list[str] = []
    servers = Servers(store, notices.append)
    try:
        started = await servers.start(entries, root)
        await asyncio.gather(*(server.settle(PATIENCE_SECONDS) for server in started))
        notices.clear()  # So far they are about the servers, whose status says the same.
        servers.check_rules(rules, entries, started)
        for notice in notices:
            say(notice)
        return started
    finally:
        await servers.close()


def _pairs(given: tuple[str, ...], separator: str, flag: str) -> dict[str, str]:
    if not all(re.match(rf"[\w-]+{separator}", each) for each in given):
        raise UsageError(f"Write {flag} as NAME{separator}VALUE.")
    return {name: value.strip() for name, _, value in (each.partition(separator) for each in given)}
