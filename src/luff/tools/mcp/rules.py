"""Finding the rules that name no MCP tool. A misspelt deny rule would otherwise guard nothing, and say nothing."""

import difflib
from collections.abc import Collection, Iterable, Sequence

from luff.tools.mcp import names


def without_server(rule: str, servers: Collection[str]) -> str | None:
    """What to tell the user, if the rule is about none of the servers in the settings."""
    if any(names.reaches(rule, server) for server in servers):
        return None
    own = names.PREFIX + rule.removeprefix(names.PREFIX).partition("__")[0]
    return f"The rule {rule} names no MCP server here, so it does nothing.{_hint(own, map(names.of_server, servers))}"


def without_tool(rule: str, tools: Sequence[str], servers: Collection[str]) -> str | None:
    """What to tell the user, if the rule covers none of the `tools` of the `servers` that it is about."""
    is_about_whole_server = any(names.covers(rule, f"{names.of_server(server)}__") for server in servers)
    if is_about_whole_server or any(names.covers(rule, tool) for tool in tools):
        return None
    return f"The rule {rule} names no tool that the MCP server has, so it does nothing.{_hint(rule, tools)}"


def _hint(written: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(written, list(known), n=1, cutoff=0.8)
    return f" Did you mean {close[0]}?" if close else " `luff mcp list` shows the names."
