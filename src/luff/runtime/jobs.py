"""What the `job` tool does with a running command or a subagent."""

import asyncio
import contextlib

from msgspec import Struct

from luff.core.calls import Output
from luff.core.events import CancelRequested
from luff.core.state.agent import AgentState
from luff.runtime.journal import AgentJournal, Journal
from luff.tools.brake import CallBrake
from luff.tools.errors import ToolError
from luff.tools.invocation import JobRequest
from luff.tools.kept_jobs import KeptJob
from luff.tools.keyboard import Keyboard
from luff.tools.output import Capture

POLL_SECONDS = 0.02
QUIET_SECONDS = 0.4  # A program that has answered, and then says nothing for this long, is taken to be done.
PATTERN_SECONDS = 0.1


class Running(Struct, frozen=True):
    task: asyncio.Task[Output]
    output: Capture
    brake: CallBrake
    keyboard: Keyboard
    kept: KeptJob | None

    def stop(self) -> None:
        if not self.task.cancelling():  # A second cancel would interrupt its clean-up.
            self.task.cancel()


async def wait_for(running: Running, request: JobRequest, brake: CallBrake) -> bool:
    """Until the job ends, prints the pattern or, after some input, has answered. Returns False after the time-out."""
    if request.until:
        news = asyncio.create_task(_until_it_prints(running, request))
    else:
        news = asyncio.create_task(_until_it_answers(running, request) if request.action == "write" else _end(running))
    try:
        await brake.wait(news, request.timeout)
        return news.done()
    finally:
        news.cancel()


async def act_on_subagent(shared: Journal, child: AgentState, request: JobRequest, brake: CallBrake) -> str:
    action = request.action
    if action == "write":
        raise ToolError(f"Subagent {child.id} takes no input.")
    with contextlib.closing(AgentJournal(shared, child)) as journal:

        async def until_it_ends() -> None:
            while not child.ending:
                await journal.pause()

        await journal.commit(lambda: [CancelRequested(True)] if action == "stop" and not child.ending else [])
        if action != "read":
            async with journal.running(until_it_ends()) as ending:
                await brake.wait(ending, request.timeout if action == "wait" else None)
                if ending.done():
                    ending.result()
    if child.ending:
        return f"Subagent {child.id} has ended. Its report follows."
    said = child.progress.answer.strip() or "(nothing)"
    return f"Subagent {child.id} is at its step {child.progress.steps}. The last that it said:\n{said}"


async def _end(running: Running) -> None:
    await asyncio.wait([running.task])


async def _until_it_prints(running: Running, request: JobRequest) -> None:
    """The pattern counts as it is typed, too. The terminal's echo of the input does not count."""
    import regex

    patterns = [regex.compile(regex.escape(request.until))]
    with contextlib.suppress(regex.error):
        patterns.append(regex.compile(request.until, regex.MULTILINE))
    seen = -1
    while not running.task.done():
        if seen != running.output.written:
            seen, text = running.output.written, _without_echo(running.output.text(), request)
            with contextlib.suppress(TimeoutError):
                if any(pattern.search(text, timeout=PATTERN_SECONDS) for pattern in patterns):
                    return
        await asyncio.wait([running.task], timeout=POLL_SECONDS)


async def _until_it_answers(running: Running, request: JobRequest) -> None:
    while not running.task.done():
        seen = running.output.written
        await asyncio.wait([running.task], timeout=QUIET_SECONDS)
        if seen == running.output.written and _without_echo(running.output.text(), request).strip():
            return


def _without_echo(text: str, request: JobRequest) -> str:
    for line in request.input.splitlines():
        text = text.replace(line, "", 1)
    return text
