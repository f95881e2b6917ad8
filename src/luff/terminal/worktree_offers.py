"""What the terminal says of worktrees unasked: when a session starts beside another, and when its work is done."""

from luff.agent import Agent
from luff.core import events as ev
from luff.core.features.worktrees import WorktreeChanges
from luff.presentation import worktrees as words
from luff.presentation.past import size_of
from luff.session import Session
from luff.terminal import blocks, paint
from luff.terminal.conversation import Conversation
from luff.terminal.menu import Choice
from luff.terminal.printer import Printer
from luff.terminal.screen import Screen

LISTED_FILES = 10


async def wants_worktree(agent: Agent, screen: Screen, printer: Printer, *, has_task: bool) -> bool:
    """A task that is about to start waits for the answer. Otherwise there is time to type /worktree."""
    if not (others := await agent.at_work_here()):
        return False
    if not has_task:
        printer.warn(f"{words.company(others)} /worktree gives this one a copy of its own.")
        return False
    printer.warn(words.company(others))
    choices = [Choice("worktree", "In a worktree of its own"), Choice("here", "Here, in the same files")]
    return await screen.decide("Where is this session to work?", choices) == "worktree"


async def offer_when_done(conversation: Conversation, printer: Printer, screen: Screen) -> None:
    session, summary = conversation.session, conversation.view.summary
    after = summary.seq
    if summary.title and not summary.busy:
        await _offer(session, printer, screen)
    async for events in session.batches(after):
        if any(isinstance(event, ev.TurnEnded) for event in events):
            await conversation.catch_up()
            if summary.worktree and not summary.busy:
                await _offer(session, printer, screen)


def show(changes: WorktreeChanges, printer: Printer, columns: int, *, in_full: bool) -> None:
    for file in changes.files if in_full else changes.files[:LISTED_FILES]:
        head = paint.text((file.path, "bold"), (f"  {size_of(file)}  {file.remark}".rstrip(), "dim"))
        lines = paint.block(("±", "bold blue"), head, columns)
        if in_full:
            printer.emit(lines + blocks.diff(file.diff, None))
        else:
            printer.emit(lines, "worktree")
    printer.say(words.total(changes))
    for warning in words.warnings(changes):
        printer.warn(warning)


async def _offer(session: Session, printer: Printer, screen: Screen) -> None:
    if (changes := await session.worktree_diff()).unsaved:
        show(changes, printer, screen.columns, in_full=False)
        printer.say("/worktree shows the diff, and brings it back, keeps it or discards it.")
