"""The shell commands of one runner, none of which outlives it.

Each command gets a mark in its environment. A watchdog process holds the other end of a pipe from the runner, and
when that closes, in an orderly end or after SIGKILL, it kills whatever bears the mark.
"""

import asyncio
import contextlib
import itertools
import os
import secrets
import subprocess
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING

from luff import system
from luff.process_trees import Tree
from luff.threads import in_thread
from luff.tools import keyboard as keyboards
from luff.tools.brake import CallBrake, Signaller
from luff.tools.kept_jobs import KeptJob
from luff.tools.keyboard import Keyboard

if TYPE_CHECKING:
    from luff.tools.sandbox import Sandbox

# A child that the command left running may hold the pipe open for ever. After the command's exit, the pipe is
# given this long to close.
DRAIN_SECONDS = 0.1

_UNATTENDED = {"LUFF_AGENT": "1", "PAGER": "cat", "GIT_PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0"}


class Processes:
    def __init__(self, shell: system.Shell, folder: Path, secret_variables: Callable[[], Collection[str]]) -> None:
        self._shell, self._folder, self._secret_variables = shell, folder, secret_variables
        self._mark = f"LUFF_MARK_{secrets.token_hex(6).upper()}"
        self._numbers = itertools.count(1)
        self._transports: list[asyncio.SubprocessTransport] = []
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._signaller = Signaller()

    def new_brake(self) -> CallBrake:
        return CallBrake(self._signaller)

    async def run(
        self,
        command: str,
        on_output: Callable[[bytes], None],
        timeout: float | None,
        sandbox: "Sandbox | None" = None,
        brake: CallBrake | None = None,
        keyboard: Keyboard | None = None,
    ) -> int | None:
        """The exit code, or None after a time-out. A time-out or a cancel kills all that the command started.

        With a `keyboard`, it runs on a terminal of its own.
        """
        argv, environment, child = [*self._shell.argv, command], self._environment(), _Child(on_output)
        with contextlib.ExitStack() as stack:
            terminal = None
            if keyboard and sys.platform != "win32":
                pseudo_terminal = stack.enter_context(contextlib.closing(keyboards.PseudoTerminal(on_output)))
                await pseudo_terminal.attend(keyboard)
                terminal, keyboard = pseudo_terminal.theirs, None
                argv = [*(keyboards.TAKE_TERMINAL_IN_SANDBOX if sandbox else keyboards.TAKE_TERMINAL), *argv]
            if sandbox:
                argv = [*stack.enter_context(sandbox.command(await sandbox.other_workspaces())), *argv]
                environment = sandbox.environment(environment)
            if terminal is not None:
                argv = [*keyboards.HEED_SIGNALS, *argv] if sandbox else argv
                environment |= keyboards.PLAIN_TERMINAL
            child.terminal, child.keyboard = terminal, keyboard
            return await self._run(argv, environment, child, timeout=timeout, brake=brake)

    async def run_to_keep(
        self, command: str, job: KeptJob, on_output: Callable[[bytes], None], timeout: float | None, brake: CallBrake
    ) -> int | None:
        argv, environment = [*self._shell.argv, command], self._environment() | _UNATTENDED
        return await job.run(argv, self._folder, environment, on_output=on_output, timeout=timeout, brake=brake)

    async def exchange(
        self, command: str, given: bytes, most: int, cwd: str | None = None
    ) -> tuple[int | None, bytes, bytes]:
        """Run it with some input. Returns its exit code, and the first `most` bytes of its output and of its errors."""
        output, errors = bytearray(), bytearray()
        child = _Child(lambda data: output.extend(data[: most - len(output)]))
        child.on_errors = lambda data: errors.extend(data[: most - len(errors)])
        code = await self._run([*self._shell.argv, command], self._environment(), child, given=given, cwd=cwd)
        return code, bytes(output), bytes(errors)

    def _environment(self) -> dict[str, str]:
        hidden = self._secret_variables()
        return {name: value for name, value in os.environ.items() if name not in hidden}

    async def _run(
        self,
        argv: list[str],
        environment: dict[str, str],
        child: "_Child",
        *,
        timeout: float | None = None,
        brake: CallBrake | None = None,
        given: bytes = b"",
        cwd: str | None = None,
    ) -> int | None:
        brake = brake or self.new_brake()
        self._tell("")
        await brake.until_off()
        number = str(next(self._numbers))
        piped_input = subprocess.PIPE if given or child.keyboard else subprocess.DEVNULL
        transport, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: child,
            *argv,
            stdin=piped_input if child.terminal is None else child.terminal,
            stdout=subprocess.PIPE if child.terminal is None else child.terminal,
            stderr=subprocess.PIPE if child.on_errors else subprocess.STDOUT,
            cwd=self._folder / (cwd or "."),
            env=environment | _UNATTENDED | {self._mark: number},
            **system.DETACHED,
        )
        if isinstance(stdin := transport.get_pipe_transport(0), asyncio.WriteTransport):
            if child.keyboard:
                child.keyboard.connect(stdin)
            else:
                stdin.write(given)
                stdin.write_eof()
        self._transports = [each for each in self._transports if not each.is_closing()] + [transport]
        pid = transport.get_pid()
        self._tell(f"+{pid}\n")
        tree = Tree(pid, self._mark, number)
        try:
            async with brake.holding(tree):
                await brake.wait(child.exited, timeout)
            if not child.exited.done():  # If Luff was stopped or asleep, the news of the exit may be on its way.
                await asyncio.wait([child.exited], timeout=DRAIN_SECONDS)
            return transport.get_returncode()
        finally:
            if not child.exited.done():
                await in_thread(tree.kill)
            elif brake.is_on:  # It ended just as it was being suspended, and may have left something running.
                await in_thread(tree.proceed)
            self._tell(f"-{pid}\n")
            await asyncio.wait([child.drained], timeout=DRAIN_SECONDS)
            child.on_output = None  # The pipe is still read, since closing it would kill a child that prints.

    async def close(self) -> None:
        if watchdog := self._watchdog:
            self._watchdog = None
            await in_thread(watchdog.communicate)
        for transport in self._transports:
            transport.close()
        await asyncio.sleep(0)  # Transports finish closing in a callback.

    def _tell(self, line: str) -> None:
        self._watchdog = self._watchdog or subprocess.Popen(
            [*system.python_module("luff.process_trees"), self._mark],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            **system.DETACHED,
        )
        if self._watchdog.stdin:
            with contextlib.suppress(OSError):  # A command can kill it, as `pkill python` would.
                self._watchdog.stdin.write(line.encode())


class _Child(asyncio.SubprocessProtocol):
    """Tells a process's exit from the closing of its pipe, which `asyncio.subprocess` runs together."""

    def __init__(self, on_output: Callable[[bytes], None]) -> None:
        loop = asyncio.get_running_loop()
        self.on_output: Callable[[bytes], None] | None = on_output
        self.on_errors: Callable[[bytes], None] | None = None
        self.terminal: int | None = None  # It takes the place of all three pipes.
        self.keyboard: Keyboard | None = None  # for its input, if that is a pipe that stays open
        self.exited, self.drained = loop.create_future(), loop.create_future()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if receiver := self.on_errors if fd == 2 else self.on_output:
            receiver(data)

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set_result(None)
        self._transport.close()
