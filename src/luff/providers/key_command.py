"""Getting a key from the user's `apiKeyCommand`."""

import asyncio
import contextlib
import os
import re
import secrets
import subprocess
from pathlib import Path

from luff import process_trees, system
from luff.core.text import one_line
from luff.providers.grants import not_granted
from luff.threads import in_thread

SECONDS = 60.0
MAX_BYTES = 16 * 1024
# A command may leave an agent running that holds its pipes open.
LINGER_SECONDS = 1.0
_MARK = "LUFF_KEY_COMMAND"


class _Child(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.output, self.errors = b"", b""
        self.over, self.drained = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if fd == 2:
            self.errors = (self.errors + data)[-MAX_BYTES:]
        elif len(self.output) <= MAX_BYTES:
            self.output += data
        if len(self.output) > MAX_BYTES:
            self.over.set()

    def process_exited(self) -> None:
        self.over.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


async def key_from(command: str, setting: str) -> str:
    """Raises `ModelFailure`, whose reason quotes neither the command nor its output."""
    try:
        code, child = await _run(command)
    except TimeoutError:
        raise not_granted(f"{setting} did not finish in {SECONDS:g} s. It cannot ask for input") from None
    except (OSError, ValueError) as error:
        raise not_granted(f"{setting} could not be started: {error}") from None
    key = child.output.decode("utf-8-sig", "replace").strip()
    if len(child.output) > MAX_BYTES:
        raise not_granted(f"{setting} printed more than {MAX_BYTES >> 10} KiB. It must print the key alone")
    if code != 0:
        raise not_granted(f"{setting} ended with exit code {code}{_complaint(child.errors, key)}")
    if not key:
        raise not_granted(f"{setting} printed no key{_complaint(child.errors, key)}")
    if not re.fullmatch(r"[!-~]+", key):
        raise not_granted(
            f"{setting} printed several words, or characters that no key has. It must print the key alone"
        )
    return key


async def _run(command: str) -> tuple[int | None, _Child]:
    """In the home folder, so that a project's files cannot stand in for the command's own."""
    mark = secrets.token_hex(8)
    transport, child = await asyncio.get_running_loop().subprocess_exec(
        _Child,
        *system.find_shell().argv,
        command,
        stdin=subprocess.DEVNULL,
        cwd=Path.home(),
        env={**os.environ, _MARK: mark},
        **system.DETACHED,
    )
    with contextlib.closing(transport):
        try:
            await asyncio.wait_for(child.over.wait(), SECONDS)
        finally:
            if transport.get_returncode() is None:
                await in_thread(lambda: process_trees.kill_trees([transport.get_pid()], _MARK, mark))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(child.drained.wait(), LINGER_SECONDS)
        return transport.get_returncode(), child


def _complaint(errors: bytes, output: str) -> str:
    """The end of what it wrote to standard error, without anything that looks like a key."""
    text = " ".join(errors.decode(errors="replace").strip().splitlines()[-3:])
    for word in output.split():
        text = text.replace(word, "[key]") if len(word) > 6 else text
    text = re.sub(r"[\w.+=-]{20,}", lambda word: "[key]" if re.search(r"\d", word[0]) else word[0], text)
    return f": {one_line(text, 300)}" if text else ""
