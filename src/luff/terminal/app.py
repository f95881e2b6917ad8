"""Starting and ending the terminal."""

import asyncio
import importlib
import os
import signal
import sys

from luff import suspension, system
from luff.settings import prompt_history
from luff.terminal import keys
from luff.terminal.launch import Launch
from luff.terminal.leftovers import Leftovers
from luff.terminal.screen import Screen

_HEAVY = ("luff.terminal.commands", "luff.providers.http")


def run(launch: Launch) -> int:
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")  # They would be drawn over the input line.
    sys.setswitchinterval(0.001)  # A thread that is importing or listing files must not hold up a key.
    return suspension.run(_run(launch))


async def _run(launch: Launch) -> int:
    screen, loop = Screen(prompt_history.path(), keys.bindings), asyncio.get_running_loop()
    leftovers, signals, stopped = Leftovers(), list[int](), asyncio.Event()
    work = asyncio.create_task(_work(screen, launch, leftovers))

    def on_signal(number: int, frame: object) -> None:
        signals.append(number)
        loop.call_soon_threadsafe(screen.quit)
        if number != getattr(signal, "SIGHUP", None):  # That one only says that the terminal has closed.
            loop.call_soon_threadsafe(stopped.set)

    for number in system.STOP_SIGNALS:
        signal.signal(number, on_signal)
    async with leftovers.resources:
        await screen.run(work)
        if leftovers.running and not stopped.is_set():
            finishing = asyncio.create_task(leftovers.see_through(launch))
            await asyncio.wait([finishing, asyncio.create_task(stopped.wait())], return_when=asyncio.FIRST_COMPLETED)
            if not finishing.cancel():
                finishing.result()
    return 130 if signals else 0


async def _work(screen: Screen, launch: Launch, leftovers: Leftovers) -> None:
    await screen.drawn.wait()
    await asyncio.to_thread(lambda: [importlib.import_module(name) for name in _HEAVY])
    from luff.terminal.commands import COMMANDS
    from luff.terminal.controller import Controller

    await Controller(screen, launch, COMMANDS, leftovers).run()
