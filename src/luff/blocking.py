"""One task, from code that is not asynchronous."""

import asyncio
from collections.abc import Sequence
from typing import Any

from luff.agent import Agent
from luff.core.result import Result
from luff.errors import UsageError
from luff.images import ImageSource


def run(
    text: str,
    *,
    output: object = None,
    images: Sequence[ImageSource] = (),
    goal: str | None = None,
    until: str | None = None,
    context: object = None,
    **options: Any,
) -> Result:
    """Do the task in a new session, and wait for its result. The `options` are those of `Agent`."""

    async def task() -> Result:
        async with Agent(**options) as agent:
            session = await agent.session(context=context)
            return await session.run(text, images=images, goal=goal, until=until, output=output)

    if asyncio._get_running_loop():
        raise UsageError("luff.run would block this event loop. Here, use `await session.run(...)`.")
    return asyncio.run(task())
