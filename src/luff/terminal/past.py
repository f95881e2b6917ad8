"""The commands that look back at what a session has done, and take it back."""

import itertools
from collections.abc import Sequence

from luff.caller import only_for_the_user
from luff.core import attached
from luff.core.features.undo import Point, Step, Undo
from luff.core.text import counted, one_line, some_of
from luff.errors import NotFoundError, UsageError
from luff.presentation import past as words
from luff.terminal import blocks, paint
from luff.terminal.controller import Controller
from luff.terminal.menu import Choice

PREVIEW_LINES = 300  # of all the diffs in a preview. The files after that are only named.


async def diff(controller: Controller, argument: str) -> None:
    if argument not in ("", "turn"):
        raise UsageError("Write /diff for the whole session, or /diff turn for the last turn that changed a file.")
    session, printer, columns = controller.session, controller.printer, controller.screen.columns
    steps = await session.undo_steps() if argument else []
    found = await session.diff(steps[0].turn if steps else None)
    for file in found.files:
        head = paint.text((file.path, "bold"), (f"  {words.size_of(file)}  {file.remark}".rstrip(), "dim"))
        printer.emit(paint.block(("±", "bold blue"), head, columns) + blocks.diff(file.diff, None))
    printer.say(words.total_of(found))
    _show_limits(controller, found.notes, found.limits)


async def undo(controller: Controller, argument: str) -> None:
    only_for_the_user("undoes changes")
    session = controller.session
    shown, steps = await session.undo(preview=True), await session.undo_steps()
    if len(steps) > 1:
        offered = _undo_choices(steps, await session.points())
        if not (picked := await controller.screen.pick("Undo everything from", list(offered))):
            return
        turn, step = next(place for choice, place in offered.items() if choice.value == picked)
        shown = await session.undo(step, turn=turn, preview=True)
    _show_preview(controller, shown)
    if shown.done or not shown.files:
        choices = [Choice("undo", "Undo"), Choice("", "Keep the changes")]
        if await controller.screen.pick(f"Undo the changes to {counted(len(shown.done), 'file')}?", choices):
            await session.undo(shown.step, turn=shown.turn, digest=shown.digest)


async def redo(controller: Controller, argument: str) -> None:
    only_for_the_user("redoes changes")
    async with controller.session.standing_still():
        _show_preview(controller, shown := await controller.session.redo(preview=True))
        question = f"Take back the last {'rewind' if shown.rewinds else 'undo'}?"
        if await controller.screen.pick(question, [Choice("redo", "Redo"), Choice("", "Leave it as it is")]):
            await controller.session.redo(digest=shown.digest)


async def rewind(controller: Controller, text: str) -> None:
    only_for_the_user("rewinds a session")
    session, screen = controller.session, controller.screen
    async with controller.session.standing_still():
        point = await _pick_point(controller, "Rewind to before")
        shown = point and await session.rewind(point.step, turn=point.turn, preview=True)
        if not (point and shown and (way := await _pick_way(controller, shown))):
            if text:
                screen.draft.give_back([f"/rewind {text}"], None)
            return
        keeps = way == "conversation"
        said = (await controller.with_attachments(text, []))[0] if text else None
        await session.rewind(
            point.step, turn=point.turn, text=said, keep_files=keeps, digest=None if keeps else shown.digest
        )
    if not text:
        _go_on_from(controller, point)


async def fork(controller: Controller, argument: str) -> None:
    only_for_the_user("forks a session")
    session, screen, current = controller.session, controller.screen, controller.current
    point = await _pick_point(controller, "Fork from", first=Choice("now", "now", "all of the conversation so far"))
    places = [
        Choice("here", "In this folder", "the files stay as they are"),
        Choice("worktree", "In a new git worktree", "with the files of that point"),
    ]
    if not (point and (place := await screen.pick("Where is the new session to work?", places))):
        return
    forked = await session.fork(point.step, turn=point.turn or None, worktree=place == "worktree")
    where = f" in {(await forked.summary()).workspace}" if place == "worktree" else ""
    if current.view.summary.turn and session.ownership.runs_here:
        controller.printer.say(f"This turn goes on. Open the fork{where} with: luff -r {forked.id}")
        return
    await controller.switcher.show(forked)
    controller.printer.say(f"This is the new session{where}. /resume {session.id} goes back.")
    if point.turn:
        _go_on_from(controller, point)


async def _pick_point(controller: Controller, title: str, first: Choice | None = None) -> Point | None:
    points = [point for point in await controller.session.points() if point.text or point.step is None]
    if not points:
        raise NotFoundError("There is nothing to go back to: this conversation has had no turn.")
    choices = [Choice(str(index), _label_of(point), some_of(point.files, 3)) for index, point in enumerate(points)]
    picked = await controller.screen.pick(title, [first, *choices] if first else choices)
    if first and picked == first.value:
        return Point(turn="", step=None, text="", files=[], seq=0)
    return points[int(picked)] if picked else None


def _label_of(point: Point) -> str:
    if point.step is None:
        return f"❯ {one_line(attached.split(point.text)[0], 60) or '(a turn with no prompt)'}"
    return f"step {point.step} · {one_line(point.text, 50)}"


async def _pick_way(controller: Controller, shown: Undo) -> str | None:
    _show_preview(controller, shown)
    both = Choice("both", "Files and conversation", counted(len(shown.done), "file"))
    alone = Choice("conversation", "The conversation alone", "the files stay as they are")
    ways = [both, alone] if shown.files else [Choice("both", "Rewind", "no file has changed since")]
    return await controller.screen.pick(f"Rewind to {words.place_of(shown)}?", [*ways, Choice("", "Leave it as it is")])


def _go_on_from(controller: Controller, point: Point) -> None:
    if point.step is not None:
        controller.screen.say("Say what it should do instead, or /continue to let it try again.")
    elif point.text:
        controller.screen.draft.give_back([attached.split(point.text)[0]], None)


def _undo_choices(steps: Sequence[Step], points: Sequence[Point]) -> dict[Choice, tuple[str, int | None]]:
    """Each step and, after the steps of a turn that has several, the whole turn."""
    prompts = {point.turn: one_line(attached.split(point.text)[0], 40) for point in points if point.step is None}
    choices: dict[Choice, tuple[str, int | None]] = {}
    for turn, group in itertools.groupby(steps, lambda step: step.turn):
        of_turn, earlier = list(group), "" if turn == steps[0].turn else "earlier, "
        for each in of_turn:
            choices[Choice(str(len(choices)), f"{earlier}step {each.step}", some_of(each.files))] = turn, each.step
        if len(of_turn) > 1:
            files = counted(len({path for each in of_turn for path in each.files}), "file")
            whole = Choice(str(len(choices)), f"{earlier}the whole turn", f"{files} · {prompts.get(turn, '')}")
            choices[whole] = turn, None
    return choices


def _show_preview(controller: Controller, shown: Undo) -> None:
    printer, columns, room = controller.printer, controller.screen.columns, PREVIEW_LINES
    for file in shown.files:
        mark = ("✗", "red") if file.action == "refuse" else ("↶", "bold yellow")
        head = paint.text((words.heading(file), "bold"), (f"  {file.reason}{file.remark}".rstrip(), "dim"))
        lines = blocks.diff(file.diff, None)
        more = [paint.line(columns, (f"        … {counted(len(lines) - room, 'more line')}", "dim"))]
        printer.emit(paint.block(mark, head, columns) + (lines if len(lines) <= room else lines[:room] + more))
        room = max(room - len(lines), 0)
    for text in shown.left_behind:
        printer.emit([paint.line(columns, ("Left behind: ", "bold"), one_line(attached.split(text)[0], 200))], "left")
    _show_limits(controller, shown.notes, shown.limits)


def _show_limits(controller: Controller, notes: Sequence[str], limits: str) -> None:
    for note in notes:
        controller.printer.warn(note)
    controller.printer.say(limits)
