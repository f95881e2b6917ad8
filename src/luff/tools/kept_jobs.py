"""Background commands that may outlive Luff. Each writes to a file, since a pipe would close with Luff and kill it."""

import asyncio
import secrets
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path

from luff import system
from luff.process_trees import Tree
from luff.threads import in_thread
from luff.tools.brake import CallBrake

POLL_SECONDS = 0.05

_left_running: list[subprocess.Popen[bytes]] = []  # Python complains of a child that is dropped while it runs.


class KeptJob:
    def __init__(self, log: Path) -> None:
        self.log = log
        self.pid: int | None = None
        self.stays = False  # Once this is set, a cancel only stops watching it.

    async def run(
        self,
        argv: list[str],
        folder: Path,
        environment: Mapping[str, str],
        *,
        on_output: Callable[[bytes], None],
        timeout: float | None,
        brake: CallBrake,
    ) -> int | None:
        """As `Processes.run`. The watchdog does not know its mark."""
        await brake.until_off()
        mark = f"LUFF_KEPT_{secrets.token_hex(6).upper()}"
        process = self._start(argv, folder, {**environment, mark: "1"})
        self.pid, tree = process.pid, Tree(process.pid, mark, "1")
        following = asyncio.create_task(self._follow(process, on_output))
        try:
            async with brake.holding(tree):
                await brake.wait(following, timeout)
            return process.poll()
        finally:
            following.cancel()
            if self.stays:
                _left_running.append(process)
                await in_thread(tree.proceed)
            elif process.poll() is None:
                await in_thread(tree.kill)
                process.poll()

    def _start(self, argv: list[str], folder: Path, environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
        system.private_folder(self.log.parent)
        system.write_private(self.log, b"")
        with self.log.open("ab") as file:
            process: subprocess.Popen[bytes] = subprocess.Popen(
                argv, stdin=subprocess.DEVNULL, stdout=file, stderr=file, cwd=folder, env=environment, **system.DETACHED
            )
        return process

    async def _follow(self, process: subprocess.Popen[bytes], on_output: Callable[[bytes], None]) -> None:
        with self.log.open("rb") as file:
            while True:
                has_ended = process.poll() is not None
                if data := file.read(1 << 20):
                    on_output(data)
                elif has_ended:
                    return
                await asyncio.sleep(0 if data else POLL_SECONDS)
