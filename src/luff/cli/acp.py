"""`luff acp`."""

import asyncio
import contextlib
import signal
from collections.abc import Callable
from pathlib import Path
from typing import cast

import acp

from luff import system
from luff.acp.agent import EditorAgent
from luff.cli.flags import Flags
from luff.cli.output import say
from luff.options import AgentOptions
from luff.store import Store


async def run(store: Store, flags: Flags) -> None:
    def options_for(workspace: Path, notify: Callable[[str], None]) -> AgentOptions:
        def in_log_too(text: str) -> None:
            say(text)
            notify(text)

        return flags.options(in_log_too, lambda question: False, None, workspace)

    agent, loop = EditorAgent(store, options_for), asyncio.get_running_loop()
    serving = asyncio.create_task(acp.run_agent(cast(acp.Agent, agent)))
    for number in system.STOP_SIGNALS:
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(serving.cancel))
    try:
        with contextlib.suppress(asyncio.CancelledError):
            await serving
    finally:
        await agent.close()
