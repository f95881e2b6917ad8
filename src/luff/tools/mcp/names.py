"""What a server's tools are called, and the patterns by which rules, hooks and agents choose them."""

import hashlib
import re

PREFIX = "mcp__"
WAIT = "wait_for_mcp"
LONGEST = 64  # that every provider takes


def of_server(server: str) -> str:
    return PREFIX + re.sub(r"_{2,}", "_", _plain(server)).strip("_")[:32]


def of_tool(server: str, tool: str) -> str:
    name = f"{of_server(server)}__{_plain(tool)}"
    return name if len(name) <= LONGEST else distinct(name, tool)


def short(name: str) -> str:
    """A server's or a prompt's name, as the user types it after / or @."""
    return re.sub(r"[^\w-]", "-", name).lower()


def distinct(name: str, tool: str) -> str:
    return f"{name[: LONGEST - 7]}_{hashlib.sha256(tool.encode()).hexdigest()[:6]}"


def is_pattern(text: str) -> bool:
    """Such a name cannot be checked beforehand, since its server may be another project's or not yet up."""
    return bool(re.fullmatch(rf"{PREFIX}(\*|[\w-]+\*?)", text, re.ASCII))


def covers(pattern: str, tool: str) -> bool:
    """A tool's own name; for an MCP tool also `mcp__server`, or the start of its name and a star."""
    if pattern == tool or not pattern.startswith(PREFIX):
        return pattern == tool
    return tool.startswith(pattern[:-1] if pattern.endswith("*") else f"{pattern}__")


def reaches(pattern: str, server: str) -> bool:
    """Whether it may cover some tool of that server."""
    return covers(pattern, f"{of_server(server)}__") or pattern.startswith(f"{of_server(server)}__")


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)
