"""The commands for work that is left alone: goals, budgets, the sandbox and undo."""

import dataclasses
import math
from typing import TYPE_CHECKING

from msgspec.structs import asdict, replace

from luff.core import goals
from luff.core.events import Goal
from luff.core.features import budget
from luff.core.inbox import checked_goal
from luff.core.policy import Limits
from luff.core.text import counted
from luff.errors import UsageError
from luff.sessions.undo import CAVEAT
from luff.terminal import blocks, paint
from luff.terminal.menu import Choice

if TYPE_CHECKING:
    from luff.terminal.controller import Controller


async def goal(controller: "Controller", text: str) -> None:
    current, say = controller.desk.current, controller.desk.printer.say
    standing = current.view.summary.goal
    if text == "off":
        say("The goal is dropped." if await current.mailbox.clear_goal() else "There is no goal.")
    elif text:
        await controller.send(text, None, goal=checked_goal(text, (standing or Goal()).until or None))
    else:
        say(f"The goal: {goals.described(standing)}. /goal off drops it." if standing else "Write it as: /goal TEXT")


async def until(controller: "Controller", command: str) -> None:
    standing = controller.desk.current.view.summary.goal or Goal()
    await controller.send(
        goals.prompt_for(Goal(until=command)), None, goal=checked_goal(standing.text or None, command)
    )


async def limit(controller: "Controller", argument: str) -> None:
    desk, stored = controller.desk, controller.desk.current.view.summary.budget
    if argument:
        name, value = _parsed(argument)
        limits = replace(desk.host.options.limits, **{name: value})
        await desk.host.reconfigure(dataclasses.replace(desk.host.options, limits=limits))
        await desk.current.ownership.change(budget=replace(stored, **{name: None}))  # A page may have set a lower one.
        await desk.current.catch_up()
    limits = budget.of_session(desk.current.view.state, desk.host.options.limits)
    amounts = asdict(limits)
    desk.printer.table(
        "Each turn may use", [(name, f"{it:,.12g}" if it else "no limit") for name, it in amounts.items()]
    )


async def sandbox(controller: "Controller", argument: str) -> None:
    if argument not in ("", "on"):
        raise UsageError("A session cannot leave the sandbox. /new starts one outside it.")
    await controller.desk.current.ownership.change(sandbox=True)
    controller.desk.printer.say("From now on, this session's commands run in the sandbox.")


async def undo(controller: "Controller", argument: str) -> None:
    desk = controller.desk
    undoing = await desk.current.ownership.undo()
    chosen, steps = undoing.preview(None, None), undoing.steps()
    if len(steps) > 1:
        choices = [
            Choice(
                str(index), f"{'step' if it.turn == chosen.turn else 'earlier, step'} {it.step}", ", ".join(it.files)
            )
            for index, it in enumerate(steps)
        ]
        if not (picked := await desk.screen.pick("Undo everything from", choices)):
            return
        chosen = undoing.preview(steps[int(picked)].turn, steps[int(picked)].step)
    for file in chosen.files:
        mark = ("✗", "red") if file.action == "refuse" else ("↶", "bold yellow")
        head = paint.text((f"{file.action.capitalize()} ", "bold"), file.path, (f"  {file.reason}", "dim"))
        desk.printer.emit(paint.block(mark, head, desk.screen.columns) + blocks.diff(file.diff, None))
    desk.printer.warn(CAVEAT)
    if count := sum(file.action != "refuse" for file in chosen.files):
        choices = [Choice("undo", "Undo"), Choice("", "Keep the changes")]
        if await desk.screen.pick(f"Undo the changes to {counted(count, 'file')}?", choices):
            await (await desk.current.ownership.undo()).apply(chosen.turn, chosen.step, chosen.digest)


def _parsed(argument: str) -> tuple[str, float | None]:
    name, _, amount = argument.partition(" ")
    amount, defaults = amount.strip().removeprefix("$"), asdict(Limits())
    try:
        if name in defaults and amount == "off":
            return name, defaults[name]
        if name in defaults and 0 < (value := (int if name in ("steps", "tokens") else float)(amount)) < math.inf:
            return name, value
    except ValueError:
        pass
    raise UsageError("Write it as: /budget steps|time|tokens|cost NUMBER|off. Time is in seconds, and cost in dollars.")
