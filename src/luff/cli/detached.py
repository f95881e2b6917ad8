"""`luff --detach`: a headless run in a process of its own, which waits for answers and ends when its work does."""

import json
import os
import subprocess
import sys
from typing import Any

from luff import system
from luff.cli import exits
from luff.cli.flags import Flags
from luff.cli.output import json_line, write

_FLAGS = "LUFF_DETACHED_FLAGS"


def run(flags: Flags) -> int:
    id, code = start(flags)
    if id:
        write(sys.stdout, json_line(json.dumps({"session": id})) if flags.output_format != "text" else f"{id}\n")
    return code


def start(flags: Flags) -> tuple[str, int]:
    """The session's id once it runs, or else the exit code. Until then, the process has this one's input and errors."""
    environment = os.environ | {_FLAGS: json.dumps(flags._asdict())}
    child = subprocess.Popen(system.python_module("luff"), stdout=subprocess.PIPE, env=environment, **system.DETACHED)
    assert child.stdout
    try:
        with child.stdout:
            id = child.stdout.readline().decode().strip()
    except KeyboardInterrupt:
        child.terminate()
        return "", exits.CANCELLED
    if id:
        child.returncode = 0  # Nobody will wait for it.
    return id, child.wait()


def go_on_with(flags: Flags, session: str) -> None:
    """Without the flags that were for its start, or that the user may have changed since."""
    flags = flags._replace(words=(), images=(), session_id=None, goal=None, until=None)
    start(flags._replace(resume=session, detach=True, worktree=False, model=None, effort=None))


def inherited_flags() -> Flags | None:
    """In the process that `start` has started."""
    if not (given := os.environ.pop(_FLAGS, None)):
        return None
    fields: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in json.loads(given).items()
    }
    return Flags(**fields)
