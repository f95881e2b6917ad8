"""What a scripted model can say, and how each agent spells its tools."""

from pathlib import Path
from typing import NamedTuple


class Call(NamedTuple):
    name: str
    arguments: dict | str


class Reply(NamedTuple):
    """The words are spread over the seconds, and the call comes at the end."""

    words: list[str]
    call: Call | None = None
    seconds: float = 0


def read(agent, name):
    path = str(Path.cwd() / name)
    return {
        "luff": Call("read_file", {"path": path}),
        "claude": Call("Read", {"file_path": path}),
        "opencode": Call("read", {"filePath": path}),
        "codex": Call("exec_command", {"cmd": f"cat {path}", "login": False}),  # It has no tool for reading.
        "gemini": Call("read_file", {"file_path": path}),
    }.get(agent, Call("read", {"path": path}))


def run(agent, command):
    return {
        "luff": Call("shell", {"command": command}),
        "claude": Call("Bash", {"command": command, "description": "Run it"}),
        "opencode": Call("bash", {"command": command, "description": "Run it"}),
        "codex": Call("exec_command", {"cmd": command, "yield_time_ms": 30_000}),
    }.get(agent, Call("bash", {"command": command}))
