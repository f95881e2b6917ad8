"""The real program in a real terminal: a tmux server of the test's own."""

import asyncio
import os
import secrets
import shlex
import subprocess
import sys

import psutil
from support import eventually


class Terminal:
    def __init__(self, workspace, folder):
        self.workspace, self._name = workspace, f"luff-test-{secrets.token_hex(4)}"
        self._modes = folder / f"{self._name}.stty"

    async def start(self, *arguments, columns=100, rows=40, env=None, run=("-m", "luff")):
        """Afterwards the shell says how the program ended, and whether it left the terminal's modes as they were."""
        modes, command = shlex.quote(str(self._modes)), shlex.join([sys.executable, *run, *arguments])
        after = f'code=$?; stty -g | cmp -s - {modes} && echo "exit $code, sane"; exec cat -v'
        environment = {name: value for name, value in os.environ.items() if name not in ("TMUX", "NO_COLOR", "VISUAL")}
        options = ("-x", str(columns), "-y", str(rows), "-c", str(self.workspace))
        script = f"stty -g > {modes}; {command}; {after}"
        environment |= {"SSH_CONNECTION": "so that the machine's clipboard is left alone", **(env or {})}
        await self.tmux("-u", "-f", os.devnull, "new-session", "-d", *options, "sh", "-c", script, env=environment)

    async def close(self):
        program = await self.program()
        await self.tmux("kill-server")
        if program:
            await asyncio.to_thread(program.wait, 20)

    async def tmux(self, *arguments, input=None, env=None):
        command = ["tmux", "-L", self._name, *arguments]
        done = await asyncio.to_thread(subprocess.run, command, input=input, env=env, capture_output=True, check=True)
        return done.stdout.decode()

    async def about(self, variable):
        return (await self.tmux("display-message", "-p", f"#{{{variable}}}")).strip()

    async def program(self):
        return next(iter(psutil.Process(int(await self.about("pane_pid"))).children()), None)

    async def resize(self, columns, rows):
        """tmux rewraps its lines first and tells the program later, so this waits for the second step."""
        await self.tmux("resize-window", "-x", str(columns), "-y", str(rows))
        tty = os.open(await self.about("pane_tty"), os.O_RDONLY | os.O_NOCTTY)
        try:
            await eventually(lambda: os.get_terminal_size(tty) == (columns, rows))
        finally:
            os.close(tty)

    async def press(self, *keys):
        await self.tmux("send-keys", *keys)

    async def write(self, data):
        """Bytes, exactly as given."""
        await self.tmux("load-buffer", "-", ";", "paste-buffer", "-r", "-d", input=data)

    async def type(self, text):
        await self.write(text.encode())

    async def send(self, text, key="Enter"):
        """Type a line, and wait until the program has taken it."""
        await self.type(text)
        await self.until(lambda screen: text[-20:].strip() in screen.rpartition("\n❯")[2] or "•" in screen)
        await self.press(key)
        await self.until(lambda screen: screen.rpartition("\n❯")[2].split("\n")[0].strip() != text.strip())

    async def text(self, *flags):
        """The scrollback and the screen."""
        return (await self.tmux("capture-pane", "-p", "-S", "-", *flags)).rstrip()

    async def draft(self):
        return (await self.text()).rpartition("\n❯")[2].strip().split("\n")[0]

    async def until(self, wanted, *flags):
        for _ in range(500):
            text = await self.text(*flags)
            assert "Traceback" not in text and "Unexpected" not in text, text
            if wanted(text) if callable(wanted) else wanted in text:
                return text
            await asyncio.sleep(0.05)
        raise AssertionError(f"{wanted!r} never showed in:\n{text}")

    async def until_draft(self, wanted):
        return await self.until(lambda text: text.rpartition("\n❯ ")[2].startswith(wanted))

    async def until_gone(self, unwanted):
        return await self.until(lambda text: unwanted not in text)

    async def idle(self):
        return await self.until(lambda text: "Esc cancels" not in text and "Describe a task" in text)
