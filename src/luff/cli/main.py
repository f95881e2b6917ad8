"""The `luff` command: its flags, and how its errors end. Each command imports what it needs when it runs."""

import gc
import importlib
import io
import os
import re
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import click

import luff
from luff.cli.exits import CANCELLED, FAILED, code_for_error
from luff.cli.options import image_option, run_options
from luff.cli.output import say
from luff.terminal.launch import CHOOSE, Launch

if TYPE_CHECKING:
    from luff.cli.flags import Flags

SETTINGS: dict[str, Any] = {"help_option_names": ["-h", "--help"], "max_content_width": 120}
_COMMANDS_BY_MODULE = {
    "main": ("attach", "completion"),
    "message_commands": ("steer", "cancel", "answer", "watch"),
    "brake_commands": ("pause", "resume", "forbid", "standing", "lift"),
    "past_commands": ("diff", "undo", "redo", "rewind", "fork"),
    "worktree_commands": ("worktree",),
    "session_commands": ("sessions",),
    "model_commands": ("models", "route", "local"),
    "permission_commands": ("permissions",),
    "service_commands": ("serve", "worker", "acp"),
    "setup_commands": ("mcp", "doctor", "schema"),
}
OTHER_COMMANDS = """\b
Other commands, each with its own --help:
  luff attach      Show a session in this terminal, wherever it runs
  luff steer       Send a message to a session, from any process
  luff cancel      Stop what a session is doing
  luff pause       Suspend a session's commands, and let it start nothing
  luff resume      Let it go on
  luff forbid      Keep a session from a path or a command
  luff standing    List a session's pins and forbids
  luff lift        Take one of them back
  luff answer      Answer a session's open question
  luff permissions Say what would become of a command
  luff diff        Show what a session has changed
  luff undo        Put back the files that it changed
  luff rewind      Put back its conversation too, and go on from there
  luff redo        Take back an undo or a rewind
  luff fork        Start a new session from a point of another
  luff worktree    List worktrees; show, bring back or discard their changes
  luff watch       Follow a session
  luff sessions    List, search, rename, export, import and prune sessions
  luff models      Show the chains of models and their health
  luff route       Explain, score and count the choices of auto; rehearse an outage
  luff local       Set up a classifier or a model on this machine
  luff mcp         Add, list and remove MCP servers
  luff serve       Serve the web page and the HTTP API
  luff worker      Run the turns of servers that share a PostgreSQL store
  luff acp         Be an editor's agent
  luff doctor      Check the set-up, and say how to fix it
  luff completion  Print a shell's completion script
  luff schema      Print the JSON Schema of the settings
"""


@click.command("luff", epilog=OTHER_COMMANDS)
@click.argument("words", nargs=-1, metavar="[PROMPT] [-]")
@click.option("-p", "--print", "headless", is_flag=True, help="Do the task, print the answer and exit.")
@run_options
@click.option("--goal", metavar="TEXT", help="Keep going until the model reports this met or blocked.")
@click.option("--until", metavar="COMMAND", help="Keep going until this command passes.")
@click.option("--keep-jobs", is_flag=True, help="Leave servers and other background commands running afterwards.")
@image_option
@click.option(
    "-o",
    "--output-format",
    type=click.Choice(["text", "json", "stream-json"]),
    default="text",
    help="With -p, print the answer, one object with the result, or every event.",
)
@click.option("--output-schema", metavar="FILE", help="With -p, the answer must be JSON of this schema.")
@click.option(
    "--input-format",
    type=click.Choice(["text", "stream-json"]),
    default="text",
    help="With stream-json, each line of standard input is a command.",
)
@click.option("--session-id", metavar="ID", help="Name the new session.")
@click.option(
    "-r",
    "--resume",
    metavar="[ID|latest]",
    is_flag=False,
    flag_value=CHOOSE,
    help="Continue a session, with or without a prompt. With no ID, pick it from the list.",
)
@click.option("-c", "--continue", "continues", is_flag=True, help="Continue this project's latest session.")
@click.option("--detach", is_flag=True, help="Do the task in the background, and print the session's id.")
@click.option("--worktree", is_flag=True, help="Work in a git worktree and on a branch of its own.")
@click.version_option(luff.__version__, message="luff %(version)s")
def run(headless: bool, continues: bool, **flags: Any) -> int:
    """A coding agent that you can steer while it works.

    Without -p it opens in this terminal. With -p, text piped to it is added to PROMPT as context, and a final - makes
    it wait for the end of that text, however slowly it comes. --debug, with any command, shows tracebacks.
    """
    from luff.cli import detached
    from luff.cli.flags import Flags

    if continues and flags["resume"]:
        raise click.UsageError("-c stands for -r latest. Give only one.")
    inherited = detached.inherited_flags()
    flags["resume"] = "latest" if continues else flags["resume"]
    if flags["output_schema"]:
        from luff.cli.prompt import schema_in

        flags["output_schema"] = schema_in(flags["output_schema"])
    given = inherited or Flags(**flags)
    gc.disable()  # Imports make much that lives on, and no garbage. Each face turns it on again.
    if not (headless or given.detach or given.input_format != "text"):
        if given.output_schema:
            raise click.UsageError("--output-schema goes with -p.")
        return _in_terminal(given)
    if given.resume == CHOOSE:
        raise click.UsageError("Outside the terminal, -r needs a session's id, or latest.")
    if given.detach and given.input_format != "text":
        raise click.UsageError("A detached session reads no commands from standard input. Use `luff steer`.")
    if given.detach and not inherited:
        return detached.run(given)
    from luff.cli import headless as command

    return command.run(given)


@click.command()
@click.argument("id", default=CHOOSE, metavar="[ID]")
@run_options
def attach(id: str, **flags: Any) -> int:
    """Show a session in this terminal, wherever it runs. Its work goes on when you quit.

    By default it is the one that is running in this project. The flags count only for what this process comes to run.
    """
    from luff.cli.flags import Flags

    gc.disable()
    return _in_terminal(Flags(resume=id, **flags), attaches=True)


def _in_terminal(given: "Flags", *, attaches: bool = False) -> int:
    if given.output_format != "text" or not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        if attaches:
            raise click.UsageError("Outside a terminal, follow a session with: luff watch")
        raise click.UsageError('Outside a terminal, or with -o, give a task with -p: luff -p "Fix the failing test"')
    from luff import background
    from luff.cli import detached

    launch = Launch(
        prompt=given.prompt(),
        images=given.images,
        resume=given.resume,
        session_id=given.session_id,
        trust=given.trust,
        options=given.options,
        start_detached=lambda session: detached.go_on_with(given, session),
        leave_terminal=background.split(),
        attaches=attaches,
        worktree=given.worktree,
        goal=given.goal,
        until=given.until,
    )
    from luff.terminal import app

    return app.run(launch)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish", "powershell"]))
def completion(shell: str) -> int:
    """Print the script that makes a shell complete Luff's commands and flags.

    \b
    In ~/.bashrc or ~/.zshrc:  eval "$(luff completion bash)"
    In config.fish:            luff completion fish | source
    In PowerShell's profile:   luff completion powershell | Out-String | Invoke-Expression
    """
    return complete(f"{shell}_source")


def _command_named(name: str) -> click.Command | None:
    for module, names in _COMMANDS_BY_MODULE.items():
        if name in names:
            command: click.Command = getattr(importlib.import_module(f"luff.cli.{module}"), name)
            return command
    return None


def complete(instruction: str) -> int:
    from click.shell_completion import shell_complete

    flags: list[click.Parameter] = [each for each in run.params if isinstance(each, click.Option)]
    commands = [_command_named(name) for names in _COMMANDS_BY_MODULE.values() for name in names]
    whole = click.Group("luff", list(filter(None, commands)), params=flags, context_settings=SETTINGS)
    return shell_complete(whole, {}, "luff", "_LUFF_COMPLETE", instruction)


def main() -> NoReturn:
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is None:  # It was closed, as by `>&-`.
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8"))  # noqa: PTH123, SIM115
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    options = sys.argv[1 : sys.argv.index("--")] if "--" in sys.argv else sys.argv[1:]
    arguments = [each for each in options if each != "--debug"] + sys.argv[1 + len(options) :]
    if debug := "--debug" in options:
        import logging

        logging.basicConfig()
        logging.getLogger("luff").setLevel(logging.DEBUG)
    sys.exit(_invoke(arguments) if debug else _explaining_errors(lambda: _invoke(arguments)))


def _invoke(arguments: list[str]) -> int:
    if instruction := os.environ.get("_LUFF_COMPLETE"):
        return complete(instruction)
    command, name = run, "luff"
    while arguments and (inner := _command_within(command, arguments[0])):
        command, name, arguments = inner, f"{name} {arguments[0]}", arguments[1:]
    try:
        arguments = _with_words_last(command, arguments)
        return int(command.main(arguments, name, standalone_mode=False, windows_expand_args=False, **SETTINGS))
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        return CANCELLED


def _command_within(outer: click.Command, name: str) -> click.Command | None:
    if outer is run:
        return _command_named(name)
    return outer.commands.get(name) if isinstance(outer, click.Group) else None


def _with_words_last(command: click.Command, arguments: list[str]) -> list[str]:
    """No flag has a space in it, so "- fix this" is text, though click would take it for one."""
    if "--" in arguments or not any(re.match(r"-[^=]*\s", each) for each in arguments):
        return arguments
    options = (each for each in command.params if isinstance(each, click.Option) and not each.is_flag)
    valued, flags, words = {name for option in options for name in option.opts}, list[str](), list[str]()
    for before, each in zip(["", *arguments], arguments, strict=False):
        is_value = re.sub("^-p(?=.)", "-", before) in valued
        (flags if is_value or re.match(r"-[^\s=]+(=|$)", each) else words).append(each)
    return [*flags, "--", *words]


def _explaining_errors(action: Callable[[], int]) -> int:
    try:
        return action()
    except luff.LuffError as error:
        say(str(error))
        return code_for_error(error)
    except Exception as error:
        say(f"Unexpected {type(error).__name__}: {error}. Run again with --debug to see where.")
        return FAILED
