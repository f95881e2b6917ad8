"""/worktree: moving the open session into a worktree, and bringing that back, keeping it or discarding it."""

from luff.core.features.worktrees import WorktreeChanges
from luff.core.text import counted, some_of
from luff.errors import UsageError
from luff.terminal import worktree_offers
from luff.terminal.controller import Controller
from luff.terminal.menu import Choice

_KEEP = Choice("", "Keep the worktree", "and go on in it, now or later")


async def worktree(controller: Controller, argument: str) -> None:
    if argument not in ("", "new"):
        raise UsageError("Write /worktree for this session, or /worktree new to start another in a worktree.")
    session, switcher = controller.session, controller.switcher
    if argument:
        await switcher.show(await controller.agent.new_session(worktree=True))
    elif (await session.summary()).worktree:
        await _settle(controller)
    else:
        async with switcher.moving():
            await session.enter_worktree()


async def _settle(controller: Controller) -> None:
    session, screen, printer = controller.session, controller.screen, controller.printer
    shown = await session.worktree_diff()
    worktree_offers.show(shown, printer, screen.columns, in_full=True)
    if controller.current.view.summary.turn:
        printer.say("It is still at work. When the turn has ended, /worktree offers to bring this back.")
        return
    choice = await screen.pick(f"What is to become of {shown.branch}?", _choices(shown))
    if not choice or (choice == "discard" and not await _is_sure(controller, shown)):
        return
    async with controller.switcher.moving():
        if choice == "discard":
            done = await session.discard_worktree(digest=shown.digest)
        else:
            done = await session.bring_back(
                mark_conflicts=bool(shown.conflicts), drop_left_out=choice == "drop", digest=shown.digest
            )
    for note in done.notes:
        printer.say(note)
    if done.outcome == "brought_back" and done.files:
        printer.say("/undo takes that back.")


def _choices(shown: WorktreeChanges) -> list[Choice]:
    """With a conflict, Enter alone changes nothing."""
    label = "Bring back, and mark the conflicts" if shown.conflicts else "Bring the changes back"
    bringing = [Choice("bring", label, f"{counted(len(shown.files), 'file')}, into {shown.project}")]
    if shown.left_out:
        bringing.append(Choice("drop", f"{label}, dropping the rest", some_of(shown.left_out, 3)))
    discard = Choice("discard", "Discard the worktree", "and its branch")
    return [_KEEP, *bringing, discard] if shown.conflicts else [*bringing, _KEEP, discard]


async def _is_sure(controller: Controller, shown: WorktreeChanges) -> bool:
    if not (shown.unsaved or shown.commits):
        return True
    lost = some_of([*shown.left_out, *(file.path for file in shown.files)], 4) or counted(shown.commits, "commit")
    return bool(await controller.screen.pick("Discard this work?", [_KEEP, Choice("discard", "Discard it", lost)]))
