"""`luff -p`: run one session until its work is done."""

import asyncio
import contextlib
import gc
import json
import math
import os
import shlex
import signal
import sys
from collections.abc import Callable, Iterator

import msgspec
from msgspec.structs import replace

from luff import background, suspension, system
from luff.agent import Agent
from luff.cli import exits, stdin
from luff.cli.flags import Flags
from luff.cli.output import Outlet, confirm, json_line, say, write
from luff.cli.prompt import NOTHING_YET, Prompt, as_piped, prompt_for
from luff.cli.transcript import Transcript
from luff.core import events as ev
from luff.core import goals
from luff.core.events import Event
from luff.core.features.output import INVALID
from luff.core.inbox import checked_goal
from luff.core.result import Result, tally
from luff.display import harmless
from luff.errors import LuffError, StoreError, UsageError
from luff.images import load_images
from luff.options import NOBODY_TO_ASK, leave_open
from luff.presentation import worktrees
from luff.presentation.notices import notice
from luff.session import Session, terms_for
from luff.threads import in_thread


def run(flags: Flags) -> int:
    headless = _Headless(flags)
    try:
        code = suspension.run(headless.run(prompt_for(flags, say)))
    except KeyboardInterrupt:
        headless.result.outcome = headless.result.reason = "cancelled"
        raise
    except Exception as error:
        headless.result.outcome, headless.result.error = "failed", str(error)
        raise
    finally:
        if flags.output_format == "json" and not flags.detach:
            headless.outlet.out(json_line(msgspec.json.encode(headless.result).decode()))
        headless.outlet.close()
    if code == exits.COMPLETED and headless.outlet.lost_output:
        return exits.FAILED
    return code


class _Headless:
    def __init__(self, flags: Flags) -> None:
        self.result, self.outlet = Result(session=""), Outlet()
        self._flags, self._streams_input = flags, flags.input_format == "stream-json"
        self._progress = Transcript(sys.stderr, answers=False) if sys.stderr.isatty() and not flags.detach else None
        self._input_closed = asyncio.Event()
        self._turns = self._bad_lines = 0
        self._shown = 0  # the seq of the last event
        self._lost_input = self._lacks_output = False
        self._goal_left_behind = self._was_just_rewound = False
        self._session: Session

    async def run(self, prompt: Prompt) -> int:
        flags, images = self._flags, load_images(self._flags.images)
        on_question = leave_open if flags.detach else self._leave_open if self._streams_input else None
        options = flags.options(say, confirm, on_question)
        if images and not prompt.text:
            raise UsageError("--image goes with a prompt. Give one.")
        terms = None if flags.output_schema is None else terms_for(json.loads(flags.output_schema) or False)
        if terms and not prompt.text:
            raise UsageError("--output-schema goes with a prompt. A task that is resumed keeps the schema that it had.")
        async with Agent.of(options) as agent:
            self._session = await (agent.resumed(flags.resume) if flags.resume else self._new_session(agent))
            self.result.session = self._session.id
            stored = await self._session.summary()
            after = stored.seq if flags.resume else 0
            budget = _limits_to_keep(flags, stored.budget) if stored.owner == options.role.owner else None
            goal = checked_goal(flags.goal, flags.until)
            note = NOTHING_YET if prompt.silent_pipe else None
            text = prompt.text and await self._session.expanded(prompt.text)
            await self._session.ownership.occupy(
                text, images, resumes=not self._streams_input, goal=goal, note=note, terms=terms, budget=budget
            )
            if flags.detach:
                agent.detach()
                write(sys.stdout, f"{self._session.id}\n")
                background.let_go_of_streams(keeps_input=prompt.silent_pipe is not None)
            gc.freeze()
            gc.enable()
            pipe = prompt.silent_pipe
            interrupted = await (self._attend_with(pipe, after) if pipe else self._attend(after))
            await self._sign_off()
            await self._offer_worktree()
            self.result = await self._session.without_undone(self.result)
            left = (await self._session.summary()).goal or (goal if self._goal_left_behind else None)
            if goal and left and self.result.outcome == "completed":
                self.outlet.say(f"Not yet reached: {goals.described(left)}.")
                return exits.FAILED
        if self._lacks_output and self.result.outcome == "completed":
            self.result.outcome, self.result.reason = "failed", INVALID
            self.result.error = "A later message had a turn of its own, whose answer was not held to the schema."
            self.outlet.say(self.result.error)
        if interrupted:
            return exits.CANCELLED
        if self._lost_input or (self._bad_lines and not self._turns):
            return exits.USAGE
        return exits.code_for_result(self.result)

    async def _new_session(self, agent: Agent) -> Session:
        if not self._flags.worktree and (others := await agent.at_work_here()):
            say(f"{worktrees.company(others)} --worktree gives a session a copy of its own.")
        return await agent.new_session(self._flags.session_id, worktree=self._flags.worktree)

    async def _offer_worktree(self) -> None:
        if self._flags.detach or not (await self._session.summary()).worktree:
            return
        try:
            changes = await self._session.worktree_diff()
        except LuffError as error:
            self.outlet.say(str(error))
            return
        for line in (worktrees.total(changes), *worktrees.warnings(changes)):
            self.outlet.say(line)
        self.outlet.say(
            f"The worktree is kept. Next: luff worktree diff|bring-back|discard --session {self._session.id}"
        )

    async def _attend_with(self, pipe: stdin.Piped, after: int) -> bool:
        """As `_attend`. If the pipe begins before the work ends, the run lasts until the model has answered it."""
        passing_on = asyncio.create_task(self._pass_on(pipe))
        try:
            if await self._attend(after):
                return True
            if not pipe.stirs_within(0):
                self.outlet.say("Nothing came on standard input, and the model worked without it.")
            elif self.result.outcome == "completed" and await passing_on:
                await self._session.ownership.occupy()
                return await self._attend(self._shown)
            return False
        finally:
            passing_on.cancel()

    async def _pass_on(self, pipe: stdin.Piped) -> bool:
        """Returns whether the pipe brought anything."""
        await in_thread(lambda: pipe.stirs_within(None))
        try:
            if text := (await in_thread(lambda: pipe.to_the_end(self.outlet.say))).strip("\r\n"):
                await self._session.post(as_piped(text))
        except LuffError as error:
            self._lost_input = True
            self.outlet.say(f"Standard input did not reach the model. {error}")
            return False
        return bool(text)

    async def _attend(self, after: int) -> bool:
        """Show events until the runner leaves. Returns whether a signal made it leave."""
        ownership, signalled = self._session.ownership, asyncio.Event()

        async def stop_on_signal() -> None:
            await signalled.wait()
            commands.cancel()
            await ownership.close()

        if self._progress:
            self.outlet.say(f'Session {self._session.id}. Steer it from another terminal with: luff steer "..."')
        with _signals(signalled.set):
            commands = asyncio.create_task(self._take_commands())
            stopper = asyncio.create_task(stop_on_signal())
            try:
                async for event in ownership.follow(after):
                    self._show(event)
            finally:
                commands.cancel()
                stopper.cancel()
        return signalled.is_set()

    def _show(self, event: Event) -> None:
        tally(self.result, event)
        self._shown = event.seq
        if isinstance(event, ev.GoalSet):
            self._goal_left_behind = event.goal is None and self._was_just_rewound
        self._was_just_rewound = isinstance(event, ev.SessionRewound)
        if isinstance(event, ev.TurnEnded):
            self._turns += 1
            self._lacks_output = self._flags.output_schema is not None and event.output is msgspec.UNSET
        if self._progress:
            self.outlet.err(self._progress.render(event))
        elif text := notice(event):
            self.outlet.say(text)
        if self._flags.output_format == "stream-json":
            self.outlet.out(json_line(event.to_json()))
        elif self._flags.output_format == "text" and isinstance(event, ev.TurnEnded) and event.answer:
            is_what_the_reader_expects = event.reason not in ("crashed", INVALID) and not self._lacks_output
            if not is_what_the_reader_expects:
                return
            answer = harmless(event.answer) if sys.stdout.isatty() else event.answer
            self.outlet.out(answer.removesuffix("\n") + "\n")

    async def _sign_off(self) -> None:
        if self.result.outcome != "completed":
            count = sum(receipt.origin == "user" for receipt in await self._session.waiting())
            waiting = f"{count} message{' is' if count == 1 else 's are'} still waiting. " if count else ""
            self.outlet.say(f"{waiting}Continue with: {self._resumption()}")
        elif not self._turns and not self._streams_input:
            self.outlet.say(f"Session {self._session.id} has nothing left to do. Give it a prompt.")

    def _resumption(self) -> str:
        """The flags that a session does not keep have to be given again."""
        flags = self._flags
        given: list[tuple[str, str | None]] = [
            ("--approval-mode", None if flags.approval_mode == "plan" else flags.approval_mode),
            ("--on-failure", flags.on_failure),
        ]
        given += [(f"--max-{name}", str(limit)) for name, limit in flags.given_limits.items()]
        given += [("--allow", rule) for rule in flags.allow]
        given += [("--add-dir", folder) for folder in flags.add_dirs]
        words = [word for flag, value in given if value for word in (flag, value)]
        return shlex.join(["luff", "-p", "-r", self._session.id, *words])

    async def _take_commands(self) -> None:
        try:
            if self._streams_input:
                async for number, line in stdin.lines():
                    await self._take(number, line)
        finally:
            self._input_closed.set()
            self._session.ownership.vacate()

    async def _take(self, number: int, line: bytes) -> None:
        from luff.cli import command_lines

        try:
            answer = await command_lines.carry_out(line, self._session)
            if answer and self._flags.output_format == "stream-json":
                self.outlet.out(json_line(answer))
        except LuffError as error:
            self._bad_lines += 1
            problem = f"Line {number} of standard input was not carried out. {error}"
            try:
                await self._session.notify(problem)  # A program that reads only the events is told too.
            except StoreError:
                self.outlet.say(problem)

    async def _leave_open(self, question: ev.QuestionAsked) -> None:
        """The program on standard input may answer, for as long as it is there."""
        await self._input_closed.wait()
        reason = f"{NOBODY_TO_ASK} Standard input is closed."
        await self._session.leave_unanswered(question, reason)


def _limits_to_keep(flags: Flags, before: ev.Budget) -> ev.Budget | None:
    """A detached session keeps its limits, since whoever takes it up may not know of them.

    A later flag takes the place of the limit that is kept, which could otherwise never be raised. None is no change.
    """
    kept = before
    for name, limit in flags.given_limits.items():
        if flags.detach or getattr(kept, name):
            kept = replace(kept, **{name: None if limit == math.inf else limit})
    return None if kept == before else kept


@contextlib.contextmanager
def _signals(on_first: Callable[[], None]) -> Iterator[None]:
    """The first signal cancels in good order. A second ends the process at once, which the journal also survives."""
    loop, received = asyncio.get_running_loop(), list[int]()

    def handle(number: int, frame: object) -> None:
        if received:
            os._exit(exits.CANCELLED)
        received.append(number)
        loop.call_soon_threadsafe(on_first)

    heeded = [
        number
        for number in system.STOP_SIGNALS
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN
    ]
    previous = {number: signal.signal(number, handle) for number in heeded}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
