"""The slash commands."""

import asyncio
import base64
import contextlib
import re
import time

from luff import commands, system
from luff.caller import only_for_the_user
from luff.commands import Command, Slash
from luff.core.events import QuestionAsked, When
from luff.core.text import counted, one_line
from luff.errors import ConflictError, NotFoundError, UsageError
from luff.presentation.calls import label
from luff.session import Session
from luff.terminal import (
    blocks,
    first_run,
    live,
    models,
    past,
    permissions,
    preferences,
    unattended,
    worktree_offers,
    worktrees,
)
from luff.terminal.controller import Controller
from luff.terminal.menu import Choice
from luff.terminal.slash import Handler, SlashCommands
from luff.tools import skills
from luff.tools.errors import ToolError
from luff.tools.mcp import names

KEYS = [
    ("Enter", "Send. While the agent works, that steers it"),
    ("Enter again", "Make your steers land now, and suspend running commands"),
    ("Tab", "Complete, or else queue a follow-up"),
    ("↑", "Edit the last waiting message, or else go through the history"),
    ("↓", "Move to the choices of a question"),
    ("Ctrl+Y, Ctrl+N", "Allow or deny the call that is asked about"),
    ("Esc", "Cancel the turn, and take waiting text back"),
    ("Esc twice", "Rewind to an earlier step or prompt"),
    ("Ctrl+J", "New line. Shift+Enter too, if the terminal reports it"),
    ("Shift+Tab", "Next approval mode"),
    ("Ctrl+G", "Write in $EDITOR"),
    ("Ctrl+O", "Show output, thinking and held calls in full, or fold them"),
    ("Ctrl+P", "Pause, or go on"),
    ("Ctrl+Q", "The waiting messages"),
    ("Ctrl+C", "Clear the draft, or cancel. Twice, or Ctrl+D, quits"),
    ("@path", "Attach a file, a folder's listing or an image"),
    ("!command", "Run it, and attach its output to your next message. !! does not attach"),
]


COMMANDS: SlashCommands[Controller] = SlashCommands()
_command = COMMANDS.add


@_command("/help", "Keys and commands")
async def _help(controller: Controller, argument: str) -> None:
    controller.printer.table("Keys", KEYS)
    controller.printer.table("Commands", [(each.usage, each.summary) for each in COMMANDS])
    own = [(f"/{it.name} {it.hint}".strip(), it.description) for it in await controller.session.commands()]
    controller.printer.table("Prompts and skills", own)


@_command("/btw QUESTION", "Ask on the side, without touching the turn or its history")
async def _btw(controller: Controller, argument: str) -> None:
    text, _ = await controller.with_attachments(argument, [])
    controller.local_tasks.ask_side_question(text)


_command("/model [NAME]", "Change this session's model, or chain")(models.choose_model)
_command("/effort [LEVEL]", "Change how hard the model thinks")(models.choose_effort)
_command("/stats", "Tokens, cost, the cache and steering in this session")(models.stats)
_command("/context", "See what fills the model's window")(models.context)


@_command("/queue", "Promote, edit or withdraw a waiting message")
async def _queue(controller: Controller, argument: str) -> None:
    current, screen = controller.current, controller.screen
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
        await current.session.withdraw(id)
    elif action:
        await current.session.edit(id, when=timings[action])
    return None


@_command("/jobs", "See, type into or stop what runs in the background")
async def _jobs(controller: Controller, argument: str) -> None:
    view = controller.current.view
    names = {id: label(job.call.name, job.call.arguments).subject or job.call.name for id, job in view.jobs.items()}
    choices = [Choice(id, name, blocks.elapsed(time.time() - view.started[id])) for id, name in names.items()]
    interactive = {id for id, job in view.jobs.items() if job.is_interactive}
    if not choices:
        controller.screen.say("No job is running.")
    elif id := await controller.screen.pick("Jobs", choices):
        typing = [Choice("type", "Type into it"), Choice("secret", "Type a password")] if id in interactive else []
        actions = [*typing, Choice("output", "Show its last output"), Choice("stop", "Stop it")]
        action = await controller.screen.pick(names[id], actions)
        if action == "stop":
            with contextlib.suppress(NotFoundError):  # It has ended while the menu was open.
                await controller.session.stop_job(id)
        elif action in ("type", "secret"):
            await _type_into(controller, id, names[id], secret=action == "secret")
        elif action:
            controller.printer.emit(blocks.output(view.progress.get(id, "(none so far)").split("\n"), None, ""))


async def _type_into(controller: Controller, job: str, name: str, *, secret: bool) -> None:
    if secret and not controller.session.ownership.runs_here:
        raise ConflictError("Another process runs this session, so the password would be stored. Type it there.")
    while (line := await controller.screen.ask(f"Into {one_line(name, 40)} (Esc ends)", secret=secret)) is not None:
        await controller.session.write_job(job, line)
        if secret or job not in controller.current.view.jobs:
            return


@_command("/agents", "Steer or stop a subagent")
async def _agents(controller: Controller, argument: str) -> None:
    screen, current = controller.screen, controller.current
    tasks = {str(child.id): child for child in current.view.state.subagents}
    if not tasks:
        screen.say("No subagent is running.")
    elif id := await screen.pick("Subagents", [Choice(id, id, child.title) for id, child in tasks.items()]):
        choices = [Choice("steer", "Steer it"), Choice("task", "Show its task"), Choice("stop", "Stop it")]
        action = await screen.pick(f"{id} {tasks[id].title}", choices)
        if action == "stop":
            await current.session.cancel(agent=id)
        elif action == "task":
            controller.printer.emit(blocks.output(tasks[id].inbox.task.split("\n"), None, ""))
        elif action:
            screen.draft.set(f"/to {id} {screen.draft.take()}")


@_command("/to AGENT TEXT", "Steer one subagent, or with `main` the main agent alone")
async def _to(controller: Controller, argument: str) -> None:
    agent, *text = argument.split(maxsplit=1)
    if not text:
        raise UsageError("Write it as: /to AGENT TEXT")
    await controller.send(text[0], to=agent)


@_command("/settings [SEARCH]", "Search and change settings")
async def _settings(controller: Controller, query: str) -> None:
    await preferences.edit(controller, query)


@_command("/setup", "Add a key or a server, and start a new session")
async def _setup(controller: Controller, argument: str) -> None:
    _must_be_idle(controller)
    if await first_run.add_provider(controller.screen, controller.printer, controller.agent.store):
        await controller.switcher.start_afresh()


@_command("/new", "Start a new session. A running turn goes on")
async def _new(controller: Controller, argument: str) -> None:
    await controller.switcher.show(await controller.agent.new_session())
    controller.printer.say("This is a new session.")
    await worktree_offers.wants_worktree(controller.agent, controller.screen, controller.printer, has_task=False)


@_command("/sessions", "See what every session is doing; answer, steer, pause or attach")
@_command("/resume [ID]", "Go back to an earlier session")
async def _sessions(controller: Controller, id: str) -> None:
    if session := await (controller.agent.session(id) if id else controller.switcher.overview().choose()):
        await controller.switcher.show(session)


@_command("/detach", "Quit, and let the work go on in the background")
async def _detach(controller: Controller, argument: str) -> None:
    controller.switcher.detach()


def _handler(command: Command, slash: Slash) -> Handler[Controller]:
    async def handle(controller: Controller, text: str) -> None:
        if command.only_the_user:
            only_for_the_user(command.only_the_user)
        if command.method is Session.send:  # What is typed here can have attachments.
            await controller.send(text, **slash.fields)
        else:
            typed = {command.parameters[0].name: text} if text and " " in slash.usage else {}
            await command.run(controller.session, {**slash.fields, **typed})

    return handle


# Those that every face has, and that need no menu here.
for _shared in commands.COMMANDS:
    for _slash in _shared.slashes:
        _command(_slash.usage, _slash.summary)(_handler(_shared, _slash))


@_command("/standing", "List the pins and forbids, to lift one or save it to the project")
async def _standing(controller: Controller, argument: str) -> None:
    screen, session = controller.screen, controller.session
    orders = {order.id: order for order in await session.standing()}
    choices = [Choice(id, one_line(order.text, 200), f"{order.kind} · {id}") for id, order in orders.items()]
    if not choices:
        screen.say("There are no standing orders. /pin and /forbid give one.")
    elif id := await screen.pick("Standing orders", choices):
        where = "AGENTS.md" if orders[id].kind == "pin" else ".luff/settings.json"
        actions = [Choice("lift", "Lift it"), Choice("save", "Save it to the project", f"in {where}")]
        action = await screen.pick(orders[id].text, actions)
        if action == "lift":
            await session.lift(id)
        elif action:
            controller.printer.say(f"Saved in {await session.save_standing(id)}.")


@_command("/permissions", "See, edit or revoke what runs unasked")
async def _permissions(controller: Controller, argument: str) -> None:
    await permissions.manage(controller.switcher)


@_command("/plan [TASK]", "Have a plan made, with reading only, and approve it before any change")
async def _plan(controller: Controller, task: str) -> None:
    controller.current.chosen_mode = None
    await controller.session.set_mode("plan")
    if task:
        await controller.submit(task)


_command("/goal [TEXT|off]", "Keep going until the model reports this met or blocked")(unattended.goal)
_command("/until COMMAND", "Keep going until this command passes")(unattended.until)
_command("/budget [LIMIT AMOUNT]", "See or change what a turn may use")(unattended.limit)
_command("/sandbox", "Run this session's commands in the sandbox")(unattended.sandbox)
_command("/diff [turn]", "Show what this session, or its last turn, has changed")(past.diff)
_command("/undo", "Put back the files of a step or a turn, after showing the diff")(past.undo)
_command("/rewind [TEXT]", "Go back to before a step or a prompt, and on from there")(past.rewind)
_command("/redo", "Take back the last undo or rewind")(past.redo)
_command("/fork", "Start a new session from a point of this one")(past.fork)
_command("/worktree [new]", "Work in a git worktree, or bring its changes back")(worktrees.worktree)


@_command("/mcp", "See the MCP servers and their tools, or start one again")
async def _mcp(controller: Controller, argument: str) -> None:
    if not controller.current.view.summary.turn:
        await controller.switcher.reload()  # An entry may have been added or mended.
    environment = controller.session.ownership.environment
    served = environment.served if environment else None
    servers = {server.name: server for server in served.servers} if served else {}
    if not servers:
        controller.screen.say("This session has no MCP server. `luff mcp add` adds one.")
    elif name := await controller.screen.pick("MCP servers", [Choice(it, it, servers[it].status) for it in servers]):
        if (server := servers[name]).state != "ready":

            async def report() -> None:
                with contextlib.suppress(ToolError):
                    await server.ready()
                controller.printer.say(f"{name}: {server.status}")

            controller.switcher.spawn(report())
        else:
            rows = [(names.of_tool(name, tool.name), one_line(tool.description)) for tool in server.tools or ()]
            controller.printer.table(f"{name}: {server.status}", rows)


@_command("/skills", "List the skills, and pick one to use")
async def _skills(controller: Controller, argument: str) -> None:
    if not controller.current.view.summary.turn:
        await controller.session.ownership.refresh()  # Some may have been written since the start.
    found, problems = skills.discover(await controller.session.workspace(), users=True)
    for problem in problems:
        controller.printer.warn(problem)
    if not found:
        controller.screen.say("There are no skills. One is a folder with a SKILL.md, in .agents/skills.")
    elif name := await controller.screen.pick("Skills", [Choice(it, it, found[it].description) for it in found]):
        is_taken = COMMANDS.has(found[name].command) or not re.fullmatch(r"[a-z][\w:-]*", found[name].command)
        start = f"Use the skill {name}:" if is_taken else f"/{found[name].command}"
        controller.screen.draft.set(f"{start} {controller.screen.draft.take()}")


@_command("/copy", "Copy the last answer")
async def _copy(controller: Controller, argument: str) -> None:
    screen, answer = controller.screen, controller.current.view.answer
    if not answer:
        screen.say("There is no answer to copy yet.")
    elif await asyncio.to_thread(system.copy_to_clipboard, answer):
        screen.say(f"Copied {counted(len(answer), 'character')}.")
    else:  # as over SSH
        screen.write_raw(f"\x1b]52;c;{base64.b64encode(answer.encode()).decode()}\x07")
        screen.say(f"Asked the terminal to copy {counted(len(answer), 'character')}.")


@_command("/deny [REASON]", "Refuse the open approval, and tell the model why")
async def _deny(controller: Controller, reason: str) -> None:
    question = _open_question(controller)
    no = question.default if question.server else "revise" if question.kind == "plan" else "deny"
    await controller.answer(question, no, reason or None)


@_command("/answer TEXT", "Answer the open question in your own words")
async def _answer(controller: Controller, text: str) -> None:
    await controller.answer_in_words(_open_question(controller), text)


@_command("/quit", "Leave. The session can be resumed")
async def _quit(controller: Controller, argument: str) -> None:
    controller.screen.quit()


def _open_question(controller: Controller) -> QuestionAsked:
    if question := next(iter(controller.current.view.state.questions.values()), None):
        return question
    raise UsageError("No question is open.")


def _must_be_idle(controller: Controller) -> None:
    current = controller.current
    if current.session.ownership.runs_here and current.view.summary.turn and not current.view.summary.cancelling:
        raise ConflictError("A turn is running. Let it end, or cancel it with Esc.")
