"""The commands for work that is left alone: goals, budgets and the sandbox."""

import math

from msgspec.structs import asdict, replace

from luff.core import goals
from luff.core.events import Goal
from luff.core.features import budget
from luff.core.inbox import checked_goal
from luff.core.policy import Limits
from luff.errors import UsageError
from luff.terminal.controller import Controller


async def goal(controller: Controller, text: str) -> None:
    current, say = controller.current, controller.printer.say
    standing = current.view.summary.goal
    if text == "off":
        say("The goal is dropped." if await current.session.clear_goal() else "There is no goal.")
    elif text:
        await controller.send(text, goal=checked_goal(text, (standing or Goal()).until or None))
    else:
        say(f"The goal: {goals.described(standing)}. /goal off drops it." if standing else "Write it as: /goal TEXT")


async def until(controller: Controller, command: str) -> None:
    standing = controller.current.view.summary.goal or Goal()
    await controller.send(goals.prompt_for(Goal(until=command)), goal=checked_goal(standing.text or None, command))


async def limit(controller: Controller, argument: str) -> None:
    stored = controller.current.view.summary.budget
    if argument:
        name, value = _parsed(argument)
        limits = replace(controller.agent.options.limits, **{name: value})
        await controller.agent.reconfigure(replace(controller.agent.options, limits=limits))
        await controller.session.configure(budget=replace(stored, **{name: None}))  # A page may have set a lower one.
        await controller.current.catch_up()
    limits = budget.of_session(controller.current.view.state, controller.agent.options.limits)
    amounts = asdict(limits)
    controller.printer.table(
        "Each turn may use", [(name, f"{it:,.12g}" if it else "no limit") for name, it in amounts.items()]
    )


async def sandbox(controller: Controller, argument: str) -> None:
    if argument not in ("", "on"):
        raise UsageError("A session cannot leave the sandbox. /new starts one outside it.")
    await controller.session.configure(sandbox=True)
    controller.printer.say("From now on, this session's commands run in the sandbox.")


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
