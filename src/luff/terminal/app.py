"""Starting and ending the terminal."""

import asyncio
import gc
import importlib
import os
import signal
import sys

from luff import suspension, system
from luff.settings import prompt_history
from luff.terminal import keys
from luff.terminal.launch import Launch
from luff.terminal.screen import Screen

_HEAVY = ("luff.terminal.commands", "luff.providers.http")


def run(launch: Launch) -> int:
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")  # They would be drawn over the input line.
    sys.setswitchinterval(0.001)  # A thread that is importing or listing files must not hold up a key.
    return suspension.run(_run(launch))


async def _run(launch: Launch) -> int:
    screen, loop = Screen(prompt_history.path(), keys.bindings), asyncio.get_running_loop()
    work = asyncio.create_task(_work(screen, launch))
    signals: list[int] = []

    def on_signal(number: int, frame: object) -> None:
        signals.append(number)
        loop.call_soon_threadsafe(screen.quit)

    for number in system.STOP_SIGNALS:
        signal.signal(number, on_signal)
    await screen.run(work)
    return 130 if signals else 0


async def _work(screen: Screen, launch: Launch) -> None:
    await screen.drawn.wait()
    await asyncio.to_thread(lambda: [importlib.import_module(name) for name in _HEAVY])
    from luff.terminal.commands import COMMANDS
    from luff.terminal.controller import Controller

    gc.freeze()  # so that no later collection has to walk through the modules
    gc.enable()
    await Controller(screen, launch, COMMANDS).run()
