"""What a scripted model can say, and how each agent spells its tools."""

import re
from pathlib import Path
from typing import NamedTuple


class Call(NamedTuple):
    name: str
    arguments: dict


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
        "codex": Call("exec_command", {"cmd": command}),
    }.get(agent, Call("bash", {"command": command}))


def write(agent, name):
    path = str(Path.cwd() / name)
    patch = f"*** Begin Patch\n*** Add File: {name}\n+x\n*** End Patch"
    return {
        "luff": Call("write_file", {"path": path, "content": "x\n"}),
        "claude": Call("Write", {"file_path": path, "content": "x\n"}),
        "opencode": Call("write", {"filePath": path, "content": "x\n"}),
        "codex": Call("exec_command", {"cmd": f"apply_patch <<'END'\n{patch}\nEND"}),  # It applies this itself.
        "pi": Call("write", {"path": path, "content": "x\n"}),
    }[agent]


def wait(request):
    """Only codex needs this: after 10 s it gives a command back to the model, still running."""
    return Call("write_stdin", {"session_id": int(re.findall(r"session ID (\d+)", request)[-1])})


def stop(agent, request, pid):
    """With the agent's own tool if the request names a job, and otherwise through the shell."""
    if agent == "luff" and (job := re.search(r"job (call_\d+)", request)):
        return Call("job", {"id": job[1], "action": "stop"})
    if agent == "claude" and (job := re.search(r"background \(ID: (\w+)", request)):
        return Call("TaskStop", {"task_id": job[1]})
    return run(agent, f"kill {pid}")
