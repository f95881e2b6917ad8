"""The flags that several commands share."""

from collections.abc import Callable

import click

POSITIVE = click.IntRange(min=1)

format_option = click.option("-o", "--output-format", type=click.Choice(["text", "json"]), default="text")
session_option = click.option("--session", metavar="ID", help="Default: the one running in this project.")
unasked_option = click.option("--yes", is_flag=True, help="Do not ask after showing the diff.")
image_option = click.option("--image", "images", metavar="FILE", multiple=True, help="Show the model an image.")
model_option = click.option("-m", "--model", metavar="MODEL", help="PROVIDER:NAME, local or auto; a,b is a chain.")
on_failure_option = click.option(
    "--on-failure", type=click.Choice(["ask", "switch", "wait", "stop"]), help="What to do when a model keeps failing."
)
_RUN_OPTIONS = [
    model_option,
    click.option("--effort", type=click.Choice(["low", "medium", "high", "xhigh", "max"]), help="How hard to think."),
    on_failure_option,
    click.option(
        "--approval-mode", type=click.Choice(["default", "auto_edit", "plan", "yolo"]), help="What runs unasked."
    ),
    click.option("--allow", metavar="RULE", multiple=True, help="Allow calls, as in 'shell(git diff *)'."),
    click.option("--deny", metavar="RULE", multiple=True, help="Refuse calls, in every mode."),
    click.option("--add-dir", "add_dirs", metavar="DIR", multiple=True, help="Count this folder as the workspace too."),
    click.option("--max-steps", metavar="N", type=POSITIVE, default=500, help="Requests in a turn. Default: 500."),
    click.option("--max-time", metavar="SECONDS", type=click.FloatRange(0, min_open=True), help="Time for a turn."),
    click.option("--max-tokens", metavar="N", type=POSITIVE, help="Tokens for a turn, read and written."),
    click.option("--max-cost", metavar="USD", type=click.FloatRange(0, min_open=True), help="Cost for a turn."),
    click.option("--sandbox", is_flag=True, help="Run commands in a sandbox (Linux, with bubblewrap)."),
    click.option("--trust", is_flag=True, help="Trust this project's .luff/settings.json and .mcp.json as they are."),
    click.option("--yes", is_flag=True, help="Download the local model without asking."),
]


def run_options(command: Callable[..., int]) -> Callable[..., int]:
    for option in reversed(_RUN_OPTIONS):
        command = option(command)
    return command


def refuse_a_later_command(context: click.Context) -> None:
    """A group's flags are for the group alone, and its command would act as if they had not been given."""
    if name := context.invoked_subcommand:
        raise click.UsageError(f"Flags go after the command, as in: {context.command_path} {name} --help")
