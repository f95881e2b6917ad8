"""The slash commands."""

import asyncio
import base64
import contextlib
import datetime
import statistics
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from luff import system
from luff.core.events import QuestionAsked, When
from luff.core.text import counted, one_line
from luff.display import dollars
from luff.errors import ConflictError, UsageError
from luff.presentation.calls import label
from luff.routing.health import describe
from luff.selection.health_store import HealthStore
from luff.settings.schema import suggest
from luff.terminal import blocks, first_run, live, preferences, unattended
from luff.terminal.menu import Choice
from luff.tools import skills
from luff.tools.errors import ToolError
from luff.tools.mcp import names

if TYPE_CHECKING:
    from luff.terminal.controller import Controller

Handler: TypeAlias = Callable[["Controller", str], Awaitable[None]]

KEYS = [
    ("Enter", "Send. While the agent works, that steers it"),
    ("Enter again", "Make the waiting steers land now"),
    ("Tab", "Complete, or else queue a follow-up"),
    ("↑", "Edit the last waiting message, or else go through the history"),
    ("↓", "Move to the choices of a question"),
    ("Esc", "Cancel the turn, and take waiting text back"),
    ("Ctrl+J", "New line. Shift+Enter too, if the terminal reports it"),
    ("Shift+Tab", "Next approval mode"),
    ("Ctrl+G", "Write in $EDITOR"),
    ("Ctrl+O", "Show output and thinking in full, or fold it"),
    ("Ctrl+Q", "The waiting messages"),
    ("Ctrl+C", "Clear the draft, or cancel. Twice, or Ctrl+D, quits"),
    ("@path", "Attach a file, a folder's listing or an image"),
    ("!command", "Run it, and attach its output to your next message. !! does not attach"),
]


@dataclass(frozen=True)
class Command:
    usage: str
    summary: str
    handler: Handler

    @property
    def needs_text(self) -> bool:
        return " " in self.usage and "[" not in self.usage

    async def run(self, controller: "Controller", argument: str) -> None:
        if self.needs_text and not argument:
            raise UsageError(f"Write it as: {self.usage}")
        await self.handler(controller, argument)


_COMMANDS: dict[str, Command] = {}


def suggestions() -> list[Choice]:
    return [Choice(f"/{name} ", command.usage, command.summary) for name, command in _COMMANDS.items()]


def find(name: str) -> Command:
    """The start of one command's name will do, as /mod."""
    meant = [name] if name in _COMMANDS else [each for each in _COMMANDS if each.startswith(name)]
    if name == "exit":
        meant = ["quit"]
    if len(meant) != 1:
        help = suggest(f"/{name}", [f"/{each}" for each in meant or _COMMANDS])
        raise UsageError(f"There is no command /{name}. {help} To send this as a message, put a space before it.")
    return _COMMANDS[meant[0]]


def _command(usage: str, summary: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        _COMMANDS[usage.split()[0][1:]] = Command(usage, summary, handler)
        return handler

    return register


@_command("/help", "Keys and commands")
async def _help(controller: "Controller", argument: str) -> None:
    controller.desk.printer.table("Keys", KEYS)
    controller.desk.printer.table("Commands", [(each.usage, each.summary) for each in _COMMANDS.values()])


@_command("/btw QUESTION", "Ask on the side, without touching the turn or its history")
async def _btw(controller: "Controller", argument: str) -> None:
    controller.errands.ask_side_question(controller.with_attachments(argument, [])[0])


@_command("/model [NAME]", "Change this session's model, or chain")
async def _model(controller: "Controller", name: str) -> None:
    desk = controller.desk
    models, route = desk.host.models, desk.current.view.main.route
    if not name:
        health, now = await HealthStore(desk.host.store).read(), time.time()
        choices = [Choice("auto", "auto", "the fast or the strong model, as each request needs")]
        for each in dict.fromkeys([*route.chain.models, *models.catalogue.known_models()]):
            facts = models.directory.facts(each)
            mark = health.mark_on(facts.address, now)
            notes = ["in use" * (each == route.upcoming), facts.problem or (describe(mark, now) if mark else "")]
            choices.append(Choice(each, each, " · ".join(filter(None, [blocks.tokens(facts.window), *notes]))))
        choices += [
            Choice("local", "local", "on this machine"),
            Choice("", "Another…", "provider:name, or a,b for a chain"),
        ]
        picked = await desk.screen.pick("Model", choices)
        name = (await desk.screen.ask("Model, as provider:name") if picked == "" else picked) or ""
    if name:
        await desk.current.ownership.change(model=name)
        desk.printer.say(f"This session uses {name} from its next request on. /settings sets the model of new ones.")


@_command("/queue", "Promote, edit or withdraw a waiting message")
async def _queue(controller: "Controller", argument: str) -> None:
    current, screen = controller.desk.current, controller.desk.screen
    texts = dict(current.waiting())
    choices = [Choice(each.id, texts[each.id], live.waits_for(current.view, each)) for each in current.view.waiting]
    if not choices:
        return screen.say("No message is waiting.")
    if not (id := await screen.pick("Waiting messages", choices)):
        return None
    timings: dict[str, When] = {"Send now": "now", "Send at the next step": "next", "Send after this turn": "later"}
    action = await screen.pick(texts[id], [Choice(each, each) for each in (*timings, "Edit", "Withdraw")])
    if action == "Edit":
        screen.draft.take()  # into the history
        screen.draft.set(texts[id], editing=id)
    elif action == "Withdraw":
        await current.mailbox.withdraw(id)
    elif action:
        await current.mailbox.edit(id, None, timings[action])
    return None


@_command("/jobs", "See or stop what runs in the background")
async def _jobs(controller: "Controller", argument: str) -> None:
    desk, view = controller.desk, controller.desk.current.view
    names = {id: label(job.call.name, job.call.arguments).subject or job.call.name for id, job in view.jobs.items()}
    choices = [Choice(id, name, blocks.elapsed(time.time() - view.started[id])) for id, name in names.items()]
    if not choices:
        desk.screen.say("No job is running.")
    elif id := await desk.screen.pick("Jobs", choices):
        action = await desk.screen.pick(
            names[id], [Choice("output", "Show its last output"), Choice("stop", "Stop it")]
        )
        if action == "stop":
            await desk.current.mailbox.stop_job(id)
        elif action:
            desk.printer.emit(blocks.output(view.progress.get(id, "(none so far)").split("\n"), None, ""))


@_command("/agents", "Steer or stop a subagent")
async def _agents(controller: "Controller", argument: str) -> None:
    screen, current = controller.desk.screen, controller.desk.current
    tasks = {str(child.id): child for child in current.view.state.subagents}
    if not tasks:
        screen.say("No subagent is running.")
    elif id := await screen.pick("Subagents", [Choice(id, id, child.title) for id, child in tasks.items()]):
        choices = [Choice("steer", "Steer it"), Choice("task", "Show its task"), Choice("stop", "Stop it")]
        action = await screen.pick(f"{id} {tasks[id].title}", choices)
        if action == "stop":
            await current.mailbox.cancel(agent=id)
        elif action == "task":
            controller.desk.printer.emit(blocks.output(tasks[id].inbox.task.split("\n"), None, ""))
        elif action:
            screen.draft.set(f"/to {id} {screen.draft.take()}")


@_command("/to AGENT TEXT", "Steer one subagent, or with `main` the main agent alone")
async def _to(controller: "Controller", argument: str) -> None:
    agent, *text = argument.split(maxsplit=1)
    if not text:
        raise UsageError("Write it as: /to AGENT TEXT")
    await controller.send(text[0], None, to=agent)


@_command("/settings [SEARCH]", "Search and change settings")
async def _settings(controller: "Controller", query: str) -> None:
    await preferences.edit(controller.desk, query)


@_command("/setup", "Add a key or a server, and start a new session")
async def _setup(controller: "Controller", argument: str) -> None:
    desk = controller.desk
    _must_be_idle(controller)
    if await first_run.add_provider(desk.screen, desk.printer, desk.host.store):
        await desk.start_afresh()


@_command("/new", "Start a new session")
async def _new(controller: "Controller", argument: str) -> None:
    _must_be_idle(controller)
    await controller.desk.show(await controller.desk.host.create())
    controller.desk.printer.say("This is a new session.")


@_command("/resume [ID]", "Go back to an earlier session")
async def _resume(controller: "Controller", id: str) -> None:
    desk = controller.desk
    _must_be_idle(controller)
    others = [each for each in await desk.host.recent() if each.id != desk.current.mailbox.id]
    choices = [
        Choice(it.id, it.title, f"{datetime.datetime.fromtimestamp(it.updated):%Y-%m-%d %H:%M} · {it.id}")
        for it in others
    ]
    if not (id or choices):
        desk.screen.say("This folder has no other session.")
    elif (picked := id or await desk.screen.pick("Sessions", choices)) and picked != desk.current.mailbox.id:
        await desk.show(await desk.host.open(picked))


@_command("/continue", "Go on after a cancel or a failure")
async def _continue(controller: "Controller", argument: str) -> None:
    await controller.desk.current.ownership.resume()


@_command("/plan [TASK]", "Have a plan made, with reading only, and approve it before any change")
async def _plan(controller: "Controller", task: str) -> None:
    controller.desk.current.chosen_mode = None
    await controller.desk.current.ownership.change(mode="plan")
    if task:
        await controller.submit(task)


_command("/goal [TEXT|off]", "Keep going until the model reports this met or blocked")(unattended.goal)
_command("/until COMMAND", "Keep going until this command passes")(unattended.until)
_command("/budget [LIMIT AMOUNT]", "See or change what a turn may use")(unattended.limit)
_command("/sandbox", "Run this session's commands in the sandbox")(unattended.sandbox)
_command("/undo", "Put back what the file tools changed, after showing the diff")(unattended.undo)


@_command("/compact [FOCUS]", "Summarise the conversation, to make room")
async def _compact(controller: "Controller", focus: str) -> None:
    await controller.desk.current.ownership.compact(focus)


@_command("/pin TEXT", "Give a standing rule, which survives every compaction")
async def _pin(controller: "Controller", text: str) -> None:
    await controller.send(text, None, pin=True)


@_command("/mcp", "See the MCP servers and their tools, or start one again")
async def _mcp(controller: "Controller", argument: str) -> None:
    desk, runner = controller.desk, controller.desk.current.ownership.runner
    if not desk.current.view.summary.turn:
        await desk.reload()  # An entry may have been added or mended.
    servers = {
        server.name: server
        for server in (runner.environment.served.servers if runner and runner.environment.served else ())
    }
    if not servers:
        desk.screen.say("This session has no MCP server. `luff mcp add` adds one.")
    elif name := await desk.screen.pick("MCP servers", [Choice(it, it, servers[it].status) for it in servers]):
        if (server := servers[name]).state != "ready":

            async def report() -> None:
                with contextlib.suppress(ToolError):
                    await server.ready()
                desk.printer.say(f"{name}: {server.status}")

            desk.spawn(report())
        else:
            rows = [(names.of_tool(name, tool.name), one_line(tool.description)) for tool in server.tools or ()]
            desk.printer.table(f"{name}: {server.status}", rows)


@_command("/skills", "List the skills, and pick one to use")
async def _skills(controller: "Controller", argument: str) -> None:
    desk = controller.desk
    if not desk.current.view.summary.turn:
        await desk.current.ownership.refresh()  # Some may have been written since the start.
    found, problems = skills.discover(desk.host.workspace(desk.current.view.summary), users=True)
    for problem in problems:
        desk.printer.warn(problem)
    if not found:
        desk.screen.say("There are no skills. One is a folder with a SKILL.md, in .agents/skills.")
    elif name := await desk.screen.pick("Skills", [Choice(it, it, found[it].description) for it in found]):
        desk.screen.draft.set(f"{found[name].invocation}: {desk.screen.draft.take()}")


@_command("/stats", "Tokens, cost and steering in this session")
async def _stats(controller: "Controller", argument: str) -> None:
    current = controller.desk.current
    totals, events = current.view.totals, current.view.totals.events
    work = {"turn": "turn.started", "step": "reply.finished", "call": "tool.started", "held call": "tool.held"}
    rows = [("Work", ", ".join(counted(events[type], noun) for noun, type in work.items()))]
    if waits := totals.steer_waits:
        rows.append(("Steers", f"{len(waits):,}, delivered in a median of {statistics.median(waits):.2f} s"))
    if events["model.failed"]:
        rows.append(
            (
                "Failures",
                f"{counted(events['model.failed'], 'request')}, {counted(events['model.switched'], 'change')} of model",
            )
        )
    for model, usage in totals.usage.items():
        cost = "price unknown" if usage.cost is None else dollars(usage.cost)
        counts = f"{usage.input_tokens:,} in ({usage.cache_read_tokens:,} cached), {usage.output_tokens:,} out"
        rows.append((model, f"{'about ' * usage.estimated}{counts}, {cost}"))
    controller.desk.printer.table(f"Session {current.mailbox.id}", rows)


@_command("/copy", "Copy the last answer")
async def _copy(controller: "Controller", argument: str) -> None:
    screen, answer = controller.desk.screen, controller.desk.current.view.answer
    if not answer:
        screen.say("There is no answer to copy yet.")
    elif await asyncio.to_thread(system.copy_to_clipboard, answer):
        screen.say(f"Copied {counted(len(answer), 'character')}.")
    else:  # as over SSH
        screen.write_raw(f"\x1b]52;c;{base64.b64encode(answer.encode()).decode()}\x07")
        screen.say(f"Asked the terminal to copy {counted(len(answer), 'character')}.")


@_command("/now TEXT", "Steer at once, cutting the reply")
async def _now(controller: "Controller", text: str) -> None:
    await controller.send(text, "now")


@_command("/batch TEXT", "Steer once this step's calls have all run")
async def _batch(controller: "Controller", text: str) -> None:
    await controller.send(text, "batch")


@_command("/deny [REASON]", "Refuse the open approval, and tell the model why")
async def _deny(controller: "Controller", reason: str) -> None:
    question = _open_question(controller)
    await controller.answer(question, "revise" if question.kind == "plan" else "deny", reason or None)


@_command("/quit", "Leave. The session can be resumed")
async def _quit(controller: "Controller", argument: str) -> None:
    controller.desk.screen.quit()


def _open_question(controller: "Controller") -> QuestionAsked:
    if question := next(iter(controller.desk.current.view.state.questions.values()), None):
        return question
    raise UsageError("No question is open.")


def _must_be_idle(controller: "Controller") -> None:
    current = controller.desk.current
    if current.ownership.runner and current.view.summary.turn and not current.view.summary.cancelling:
        raise ConflictError("A turn is running. Let it end, or cancel it with Esc.")
