"""A conversation, as the library's users and every face hold it.

A method here becomes a command of every face by a line in `commands.py`, which reads its fields from the signature.
"""

import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Container, Sequence
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from luff.assembly.builder import EnvironmentBuilder
from luff.core import events as ev
from luff.core import inbox
from luff.core.conversation import storable
from luff.core.effort import EffortChoice
from luff.core.events import ApprovalMode, Budget, Event, Terms, When
from luff.core.features.undo import Diff, Point, Step, Undo
from luff.core.features.worktrees import WorktreeChanges
from luff.core.inbox import OutgoingMessage, checked_budget, checked_goal
from luff.core.mentions import Mentionable, PromptCommand, may_expand
from luff.core.receipts import Receipt
from luff.core.result import Result, SideAnswer
from luff.core.standing import Permission, StandingOrder
from luff.core.summary import Summary
from luff.errors import NotFoundError, StoreError
from luff.images import ImageSource, load_images
from luff.selection.models import ModelChoice
from luff.sessions import permissions, standing
from luff.sessions.mailbox import Mailbox
from luff.sessions.ownership import Ownership
from luff.sessions.past import Past
from luff.threads import in_thread
from luff.tools import toolbox
from luff.tools.workspace import Workspace

T = TypeVar("T")


class Session:
    """Get one from `Agent.session`. Its methods work whether this process runs the session or another does."""

    def __init__(
        self,
        mailbox: Mailbox,
        ownership: Ownership,
        builder: EnvironmentBuilder,
        cursor: int,
        open_other: Callable[[str], Awaitable["Session"]],
    ) -> None:
        self.ownership, self._open_other = ownership, open_other
        self._mailbox, self._builder, self._cursor = mailbox, builder, cursor

    @property
    def id(self) -> str:
        return self._mailbox.id

    # Messages

    async def send(
        self,
        text: str,
        *,
        when: When | None = None,
        id: str | None = None,
        expect_turn: str | None = None,
        images: Sequence[ImageSource] = (),
        pin: bool = False,
        to: str | None = None,
        goal: str | None = None,
        until: str | None = None,
        as_of: int | None = None,
        expand: bool = False,
        output_schema: dict[str, Any] | None = None,
    ) -> Receipt:
        """Start a turn, steer the running one, or queue a follow-up. Returns once the message is on disk.

        Sending an `id` again only returns its receipt. With `expect_turn`, raises `ConflictError` unless that turn
        is running. Each of the `images` is a file's path, or its bytes. With `pin` the text is a standing rule,
        which survives every compaction word for word. A steer reaches the main agent and every running
        subagent, unless `to` is "main" or one subagent's id. From its delivery on, the work goes on until the model
        reports the `goal` met or blocked, and `until` that command passes. `as_of` is the seq of the last event that
        its writer had seen when they began: the message answers and approves nothing that came later. With
        `expand`, a text such as "/review main" stands for what that one of its `commands` says. With an
        `output_schema`, the turn's answer must be JSON that fits it.
        """
        outgoing = OutgoingMessage(
            text=await self.expanded(text) if expand else text,
            when=when,
            id=id,
            expect_turn=expect_turn,
            images=load_images(images),
            pin=pin,
            to=to,
            goal=checked_goal(goal, until),
            as_of=as_of,
            terms=terms_for(output_schema),
        )
        return await self.ownership.send(outgoing)

    async def run(
        self,
        text: str,
        *,
        images: Sequence[ImageSource] = (),
        goal: str | None = None,
        until: str | None = None,
        output: object = None,
    ) -> Result:
        """Give `text` a turn of its own, after any that is running, and wait for the end of it.

        With `output`, a type or a JSON Schema, the turn completes only with an answer that fits it. That is then the
        result's `output`.
        """

        async def run_on(terms: Terms | None) -> Result:
            receipt, before = await self.queue_turn(text, images=images, goal=goal, until=until, terms=terms)
            return await self.result_of(receipt.id, after=before)

        if output is None:
            return await run_on(None)
        from luff.sessions.typed_runs import run_typed

        return await run_typed(run_on, output, self._builder.local(self.id))

    async def queue_turn(
        self,
        text: str,
        *,
        id: str | None = None,
        images: Sequence[ImageSource] = (),
        goal: str | None = None,
        until: str | None = None,
        terms: Terms | None = None,
    ) -> tuple[Receipt, int]:
        """The first half of `run`: send a message that steers nothing. Returns its receipt, and an earlier seq."""
        outgoing = OutgoingMessage(text, id=id, images=load_images(images), terms=terms, goal=checked_goal(goal, until))
        before = await self.summary()
        goes_on = self._builder.options.role.adopts(before.owner) or await self.is_attended()

        def when(now: Summary) -> When:
            """A turn that nothing will carry on is not one to wait behind."""
            is_behind_a_turn = now.busy and not now.cancelling and (goes_on or now.seq != before.seq)
            return "later" if is_behind_a_turn else "next"

        return await self.ownership.send(replace(outgoing, when=when)), before.seq

    async def result_of(self, message: str, *, after: int) -> Result:
        """The second half of `run`: wait for the end of the turn that this message reaches."""
        from luff.sessions import results

        async with contextlib.aclosing(self.events(after=after, until_idle=True)) as events:
            result = await results.awaited(self._mailbox, events, message)
        return await self.without_undone(result)

    async def without_undone(self, result: Result) -> Result:
        """A file that has been put back since is not among those that the work changed."""
        if not (result.files_changed and (await self.summary()).restored):
            return result
        undone = (await self._past()).ledger.wholly_undone()
        return replace(result, files_changed=[path for path in result.files_changed if path not in undone])

    async def commands(self) -> list[PromptCommand]:
        """The slash commands that stand for a message: prompt files, skills, /init, /review and MCP prompts."""
        summary = await self.summary()
        own, material = self._builder.prompt_commands(summary).listed(), self._builder.mcp_material(summary)
        taken = {command.name for command in own}
        return own + [it for it in (await material.commands() if material else ()) if it.name not in taken]

    async def resources(self) -> list[Mentionable]:
        """What its MCP servers have for `@` to attach."""
        material = self._builder.mcp_material(await self.summary())
        return await material.resources() if material else []

    async def expanded(self, text: str, *, pasted: Container[str] = ()) -> str:
        """With what its slash command stands for, and the MCP resources that it mentions, unless they were `pasted`."""
        if not (isinstance(text, str) and may_expand(text)) or (summary := await self.summary()).owner == ev.PUBLISHED:
            return text
        if text.startswith("/"):
            text = self._builder.prompt_commands(summary).expanded(text)
        material = self._builder.mcp_material(summary)
        return await material.expanded(text, pasted) if material else text

    async def post(self, text: str) -> None:
        """Store a steer, and leave it to whoever runs the session, now or later."""
        await self._mailbox.accept(OutgoingMessage(text, "next"))

    async def edit(
        self,
        id: str,
        text: str | None = None,
        *,
        when: When | None = None,
        images: Sequence[ImageSource] | None = None,
        as_of: int | None = None,
        expect_text: str | None = None,
    ) -> Receipt:
        """Change a waiting message, which keeps its place.

        Raises `ConflictError` if it is too late, or if the message's text is no longer `expect_text`.
        """
        loaded = None if images is None else load_images(images)
        return await self._mailbox.edit(id, text, when, loaded, as_of, expect_text)

    async def withdraw(self, id: str) -> Receipt:
        """Take back a waiting message. Raises `ConflictError` if it is too late."""
        return await self._mailbox.withdraw(id)

    async def receipt(self, id: str) -> Receipt:
        """What has become of a message."""
        return await self._mailbox.receipt(id)

    async def waiting(self) -> list[Receipt]:
        """The messages that are not yet delivered, in order."""
        return await self._mailbox.waiting()

    # The brake

    async def typing(self, *, done: bool = False, writer: str = "", editing: bool = False) -> bool:
        """Say that the user is writing a message, so that no change starts for `steering.typingHold` seconds.

        Say it again every second or so while keys come, and with `done` when the draft is gone. Sending a message
        also ends the hold, unless it has a `writer`, by which several faces keep theirs apart. Returns whether
        there was anything to hold or to let go. With `editing`, changes go on, and no follow-up starts for 30 s.
        """
        return await self._mailbox.typing(writer, done=done, editing=editing)

    async def hurry(self) -> bool:
        """Make the waiting steers land now, which suspends running commands.

        It does so even if the steers have been delivered already. Returns whether there was anything to hurry.
        """
        return await self._mailbox.hurry()

    async def pause(self) -> bool:
        """Suspend its commands, and start no call or request until `resume`. Returns whether it was at work."""
        return await self._mailbox.pause()

    @contextlib.asynccontextmanager
    async def standing_still(self) -> AsyncIterator[None]:
        """Inside, a running turn is paused, so that a preview still holds when the user has read it."""
        has_paused = (await self.summary()).turn is not None and await self.pause()
        try:
            yield
        finally:
            if has_paused and (await self.summary()).brake.is_paused:
                await self.resume()

    # Standing orders

    async def forbid(self, rule: str) -> StandingOrder:
        """Give this session a deny rule, at once. A path stands for changing it, and a command for running it."""
        return await standing.forbid(self._mailbox, rule, [tool.name for tool in self._builder.options.tools])

    async def standing(self) -> list[StandingOrder]:
        """Its pins and its forbids."""
        return await standing.listed(self._mailbox)

    async def lift(self, id: str) -> None:
        """Take back a pin or a forbid."""
        await standing.lift(self._mailbox, id)

    async def save_standing(self, id: str) -> str:
        """Keep a forbid in the project's settings, or a pin in its AGENTS.md. Returns the file's path."""
        return str(await standing.save(self._mailbox, id))

    # What runs unasked

    async def permissions(self) -> list[Permission]:
        """What "always" has allowed in this session, and the allow rules of the settings files."""
        return permissions.listed(await self._past(), with_files=self._builder.options.read_settings is not None)

    async def allow(self, rule: str) -> None:
        """Give this session an allow rule of its own."""
        await permissions.allow(await self._past(), rule, toolbox.names_with(self._builder.options.tools))

    async def revoke(self, rule: str) -> None:
        """Take back one of its `permissions`: from the session, and from any settings file that has it."""
        options = self._builder.options
        if await permissions.revoke(await self._past(), rule, with_files=options.read_settings is not None):
            self._builder.drop_allow_rules()
            await self.ownership.refresh()

    # Questions

    async def questions(self) -> list[ev.QuestionAsked]:
        """Those that are open, the oldest first."""
        return await self._mailbox.questions()

    async def answer(self, id: str, answer: str, *, reason: str | None = None) -> None:
        """Answer an open question. The `reason` is why a call is denied, or a plan sent back; or the plan, edited."""
        await self._mailbox.answer(id, answer, reason)

    async def leave_unanswered(self, question: ev.QuestionAsked, why: str) -> None:
        """Give a question its default answer, because nobody could be asked."""
        await self._mailbox.answer(question.id, question.default, why, unasked=True)

    async def side_question(self, text: str) -> SideAnswer:
        """The model's answer from the conversation so far. The turn and its history are untouched."""
        from luff.sessions.side_question import ask_side_question

        if environment := self.ownership.environment:
            return await ask_side_question(self.ownership.state, environment, text)
        state = (await self._past()).state
        return await ask_side_question(state, await self._builder.build(self.id, state.summary, first=False), text)

    # Stopping and going on

    async def cancel(self, turn: str | None = None, *, agent: str | None = None) -> bool:
        """Ask a turn to stop or, if none is named, whatever is running, background jobs too.

        Returns False if there was nothing to stop, as when that turn has already ended. Waiting messages stay
        waiting until the next `send` or `resume`. With `agent`, only that subagent stops, and the turn goes on.
        """
        return await self._mailbox.cancel(turn, agent)

    async def resume(self) -> None:
        """Carry on after a pause, a crash, a cancel or a failure, with no new prompt."""
        await self.ownership.start_with(self._mailbox.resume)

    async def stop_job(self, call: str) -> None:
        """Stop a background job, which has the id of its call. Raises `NotFoundError` if it is not running."""
        if not await self._mailbox.stop_job(call):
            raise NotFoundError(f"Session {self.id} has no running job {call!r}.")

    async def write_job(self, call: str, text: str) -> None:
        """Type a line into an interactive job. Unless this process runs the session, the line is stored."""
        state = self.ownership.state if self.ownership.runs_here else (await self._past()).state
        job = next((it.calls.jobs[call] for it in (state.main, *state.subagents) if call in it.calls.jobs), None)
        if not (job and job.is_interactive):
            raise NotFoundError(f"Session {self.id} has no interactive job {call!r}.")
        if not self.ownership.type_into(call, text):
            await self._mailbox.record(lambda summary: [ev.JobTyped(call, storable(text))])

    async def clear_goal(self) -> bool:
        """Drop the goal, and let the turn end when the model stops. Returns whether there was one."""
        return await self._mailbox.clear_goal()

    async def compact(self, focus: str = "") -> None:
        """Have the conversation summarised: before the next request or, if no turn is running, now."""
        await self.ownership.start_with(lambda: self._mailbox.compact(focus))

    async def delete(self) -> None:
        """Cancel what it is doing, and delete it for good. Raises `ConflictError` if another program has it open.

        Its worktree goes with it. If that has unsaved work, both stay, and this raises `ConflictError`.
        """
        from luff.sessions import deletion

        store, summary = self._mailbox.store, await self.summary()
        await deletion.check_deletable(store, summary)
        if self.ownership.runs_here or self._builder.options.role.adopts(summary.owner):
            await self.cancel()
            await deletion.delete_once_left(store, self.id)
        else:
            await deletion.delete_session(store, self.id)

    # How it is run

    async def rename(self, title: str) -> None:
        """Give it another title than the beginning of its first message."""
        await self._mailbox.rename(title)

    async def configure(
        self,
        *,
        model: ModelChoice | None = None,
        effort: EffortChoice | None = None,
        approval_mode: ApprovalMode | None = None,
        sandbox: bool = False,
        budget: Budget | None = None,
    ) -> None:
        """Change these together or, if any is refused, none. The sandbox cannot be turned off again.

        The `budget` is for each turn, within the agent's own limits.
        """
        stored, budget = await self.summary(), checked_budget(budget)
        chain = None if model is None else await self._builder.chain(model, stored)
        await self._builder.check_change(stored, chain=chain, sandbox=sandbox, budget=budget)
        await self._mailbox.record(
            lambda summary: inbox.change(
                summary, chain=chain, effort=effort, mode=approval_mode, budget=budget, sandbox=sandbox
            )
        )
        local = self._builder.local(self.id)
        if chain:
            local.has_model = True
        if effort:
            local.has_chosen_effort = True
        if approval_mode:
            local.has_chosen_mode = True

    async def set_mode(self, mode: ApprovalMode) -> None:
        """Change the approval mode at once. The approval of a plan leads back to the mode before `plan`."""
        await self.configure(approval_mode=mode)

    async def set_model(self, model: ModelChoice) -> None:
        """Use this model, or chain, from the next request on. Any wait for the old one ends."""
        await self.configure(model=model)

    async def set_effort(self, effort: EffortChoice) -> None:
        """Have the model think this hard from the next request on. "default" leaves it to the settings again."""
        await self.configure(effort=effort)

    # The past

    async def diff(self, turn: str | None = None) -> Diff:
        """What a turn, or the whole session, has changed in the project with any tool, and nobody has taken back."""
        from luff.sessions.diff import diff_of

        return await in_thread(partial(diff_of, await self._past(), turn))

    async def undo(
        self, step: int | None = None, *, turn: str | None = None, preview: bool = False, digest: str | None = None
    ) -> Undo:
        """Put back the files that have been changed from a step on: by default, the last that changed one.

        With only a `turn`, it is from that turn's start. An edit that somebody else has made since is kept by a
        merge, or the file is refused. With `preview`, nothing is touched. With the `digest` of a preview, it does
        exactly that, or raises `ConflictError`. Raises `NotFoundError` if there is nothing to undo.
        """
        from luff.sessions.undo import undo

        return await undo(await self._past(), turn, step, preview=preview, digest=digest)

    async def redo(self, *, preview: bool = False, digest: str | None = None) -> Undo:
        """Take back the last undo or rewind. Raises `NotFoundError` if there is none."""
        from luff.sessions.undo import redo

        return await redo(await self._past(), preview=preview, digest=digest)

    async def rewind(
        self,
        step: int | None = None,
        *,
        turn: str | None = None,
        text: str | None = None,
        keep_files: bool = False,
        preview: bool = False,
        digest: str | None = None,
    ) -> Undo:
        """Put the conversation and the files back to just before a step or, with no step, before a turn's prompt.

        The turn is by default the latest. What is running is stopped first. The work goes on from there with `text`,
        if there is one. `preview` and `digest` are as for `undo`.
        """
        from luff.sessions.rewind import rewind

        past = await self._past()
        going = partial(rewind, past, turn, step, text, keep_files=keep_files, preview=preview, digest=digest)
        return await going() if preview or text is None else await self.ownership.start_with(going)

    async def fork(
        self, step: int | None = None, *, turn: str | None = None, id: str | None = None, worktree: bool = False
    ) -> "Session":
        """A new session with this one's conversation up to a point, which is named as for `rewind`, or up to now.

        With `worktree`, it works in a new git worktree that has that point's files. Otherwise it shares this
        session's folder, whose files stay as they are.
        """
        from luff.sessions.fork import fork

        return await self._open_other(await fork(await self._past(), turn, step, id, worktree=worktree))

    async def points(self) -> list[Point]:
        """The prompts and the steps to which it can be rewound, the latest first."""
        return (await self._past()).points()[::-1]

    async def undo_steps(self) -> list[Step]:
        """The steps that changed a file and can be undone, the latest first."""
        return (await self._past()).ledger.steps()

    # Its worktree

    async def enter_worktree(self) -> None:
        """Go on in a new git worktree, which has the project's files as they now are, and a branch of its own."""
        from luff.sessions.worktrees import enter

        await self._move(enter)

    async def worktree_diff(self) -> WorktreeChanges:
        """What `bring_back` would do to the project. Raises `NotFoundError` if the session has no worktree."""
        from luff.sessions.worktrees import changes_in

        self._builder.check_worktrees()
        return await changes_in(self._mailbox)

    async def bring_back(
        self, *, mark_conflicts: bool = False, drop_left_out: bool = False, digest: str | None = None
    ) -> WorktreeChanges:
        """Merge the worktree's changes into the project's files, and go on there. `undo` takes them back.

        A conflict raises `ConflictError` and changes nothing, unless `mark_conflicts` has it written into the file.
        The worktree is removed, unless it has files that cannot be brought back and `drop_left_out` is not given.
        With the `digest` of a `worktree_diff`, it does exactly what that showed, or raises `ConflictError`.
        """
        from luff.sessions.worktrees import bring_back

        move = partial(bring_back, mark_conflicts=mark_conflicts, drop_left_out=drop_left_out, digest=digest)
        return await self._move(move)

    async def discard_worktree(self, *, digest: str | None = None) -> WorktreeChanges:
        """Remove the worktree and its branch, and go on in the project.

        If it has files of which no copy can be kept, this needs the `digest` of a `worktree_diff`, which names them.
        """
        from luff.sessions.worktrees import discard

        return await self._move(partial(discard, digest=digest))

    # Files

    async def preview(self, call: str) -> ev.Preview:
        """What a held call would do if it ran now: its diff, its command or its arguments."""
        from luff.presentation.previews import preview_of

        async for events in self.stored():
            for event in events:
                if isinstance(event, ev.ToolHeld) and event.call == call:
                    return await in_thread(partial(preview_of, event.name, event.arguments, await self.workspace()))
        raise NotFoundError(f"Session {self.id} has held no call {call!r}.")

    async def workspace(self) -> Workspace:
        """Its folder, with the rules that say what may be read there."""
        return self._builder.stored_workspace(await self.summary())

    async def has_shell(self) -> bool:
        return self._builder.has_shell(await self.summary())

    # Watching

    async def summary(self) -> Summary:
        """Where the session stands. It is stored beside the events, so this reads none of them."""
        return await self._mailbox.summary()

    async def is_attended(self) -> bool:
        """Whether some process is running it, or a queue will bring one."""
        return await self._mailbox.store.presence(self.id) is not None

    def events(self, *, after: int | None = None, until_idle: bool = False) -> AsyncGenerator[Event, None]:
        """The events that this object has not yet yielded or, with `after`, all that follow that seq.

        With `until_idle` it ends when no turn is running or about to. Otherwise it ends when the agent closes.
        """
        return self._events(self._cursor if after is None else after, until_idle)

    def batches(
        self, after: int, *, until_idle: bool = False, on_silence: Callable[[], None] = lambda: None
    ) -> AsyncGenerator[list[Event], None]:
        """The events after that seq, as many at a time as there are. `on_silence` may raise, to end the wait."""
        return self._mailbox.batches(after, until_idle=until_idle, on_silence=on_silence)

    def stored(self, after: int = 0) -> AsyncIterator[list[Event]]:
        """As `batches`, but it waits for nothing new."""
        return self._mailbox.stored(after)

    async def wait_for_event(self, after: int) -> None:
        await self._mailbox.store.wait(self.id, after)

    async def notify(self, text: str) -> None:
        """Tell everyone who watches the session something. The model is not told."""
        await self._mailbox.notify(text)

    async def _events(self, after: int, until_idle: bool) -> AsyncGenerator[Event, None]:
        events = self._mailbox.events(after, until_idle=until_idle, on_silence=self.ownership.raise_failure)
        try:
            async with contextlib.aclosing(events):
                async for event in events:
                    self._cursor = max(self._cursor, event.seq)
                    yield event
        except StoreError:
            if not self.ownership.is_gone:
                raise

    async def _move(self, move: Callable[[Mailbox], Awaitable[T]]) -> T:
        """Into a worktree, or out of one."""
        self._builder.check_worktrees()
        return await self.ownership.without_runner(partial(move, self._mailbox))

    async def _past(self) -> Past:
        return await (await Past.of(self._mailbox)).read()


def terms_for(output_schema: object) -> Terms | None:
    if output_schema is None:
        return None
    from luff import schemas

    return Terms(output_schema=schemas.checked(output_schema))
