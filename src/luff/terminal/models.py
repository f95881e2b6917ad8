"""The slash commands that are about models, and what they use."""

import time
from typing import cast

from luff.core.conversation import Usage
from luff.core.effort import LEVELS, EffortChoice
from luff.core.text import counted
from luff.display import dollars
from luff.presentation.window import contents
from luff.routing.health import describe
from luff.terminal import blocks
from luff.terminal.controller import Controller
from luff.terminal.menu import Choice


async def choose_model(controller: Controller, name: str) -> None:
    models, route = controller.agent.models, controller.current.view.main.route
    if not name:
        health, now = await controller.agent.health(), time.time()
        choices = [Choice("auto", "auto", "the fast or the strong model, as each request needs")]
        for each in dict.fromkeys([*route.chain.models, *models.catalogue.known_models()]):
            facts = models.directory.facts(each)
            mark = health.mark_on(facts.address, now)
            notes = ["in use" if each == route.upcoming else "", facts.problem or (describe(mark, now) if mark else "")]
            choices.append(Choice(each, each, " · ".join(filter(None, [blocks.tokens(facts.window), *notes]))))
        choices += [
            Choice("local", "local", "on this machine"),
            Choice("", "Another…", "provider:name, or a,b for a chain"),
        ]
        picked = await controller.screen.pick("Model", choices)
        name = (await controller.screen.ask("Model, as provider:name") if picked == "" else picked) or ""
    if name:
        await controller.session.set_model(name)
        controller.printer.say(
            f"This session uses {name} from its next request on. /settings sets the model of new ones."
        )


async def choose_effort(controller: Controller, level: str) -> None:
    agent = controller.current.view.main
    model = agent.route.upcoming
    traits = controller.agent.models.directory.facts(model).traits
    if not level:
        usual = f", which is {traits.usual_effort}" if traits.usual_effort else ""
        choices = [Choice(it, it, "in use" if it == agent.effort else "") for it in LEVELS if it in traits.efforts]
        choices.append(Choice("default", "default", f"that of the settings, or else the model's own{usual}"))
        level = await controller.screen.pick("Effort", choices) or ""
    if not level:
        return
    choice = cast("EffortChoice", level.lower())
    await controller.session.set_effort(choice)
    taken = choice if choice == "default" else traits.effort_for(choice)
    remark = ""
    if taken != choice:
        remark = f" {model} takes that as {taken}." if taken else f" {model} has no such setting."
    controller.printer.say(f"The effort is {choice} from the next request on.{remark}")


async def context(controller: Controller, argument: str) -> None:
    agent = controller.current.view.main
    window = agent.request.window or controller.agent.models.directory.facts(agent.route.upcoming).working_window
    parts = contents(agent, window)
    total = sum(tokens for _, tokens in parts)
    rows = [(name, f"{tokens:>9,}  {tokens / window:>4.0%}") for name, tokens in parts]
    title = f"About {total:,} of {window:,} tokens. The conversation is summarised at four fifths, or by /compact"
    controller.printer.table(title, rows)


async def stats(controller: Controller, argument: str) -> None:
    import statistics

    current = controller.current
    totals, events = current.view.totals, current.view.totals.events
    work = {"turn": "turn.started", "step": "reply.finished", "call": "tool.started", "held call": "tool.held"}
    rows = [("Work", ", ".join(counted(events[type], noun) for noun, type in work.items()))]
    if waits := totals.steer_waits:
        rows.append(("Steers", f"{len(waits):,}, delivered in a median of {statistics.median(waits):.2f} s"))
    if events["model.failed"]:
        requests, changes = counted(events["model.failed"], "request"), counted(events["model.switched"], "change")
        rows.append(("Failures", f"{requests}, {changes} of model"))
    for model, usage in totals.usage.items():
        cost = "price unknown" if usage.cost is None else dollars(usage.cost)
        counts = f"{usage.input_tokens:,} in ({usage.cache_read_tokens:,} cached), {usage.output_tokens:,} out"
        rows.append((model, f"about {counts}, {cost}" if usage.estimated else f"{counts}, {cost}"))
    if (total := sum(totals.usage.values(), Usage())).cache_read_tokens or total.cache_write_tokens:
        read = total.cache_read_tokens - totals.refreshes.cache_read_tokens
        hits = f"{read / max(total.input_tokens - totals.refreshes.input_tokens, 1):.0%} of the input was read from it"
        times, paid = counted(events["cache.refreshed"], "time"), totals.refreshes.cost
        kept = f", and it was kept alive {times}" + (f" for {dollars(paid)}" if paid else "")
        rows.append(("Cache", hits + (kept if events["cache.refreshed"] else "")))
    controller.printer.table(f"Session {current.session.id}", rows)
