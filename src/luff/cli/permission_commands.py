"""`luff permissions`."""

from typing import Any

import click

from luff.cli.options import format_option, run_options


@click.group()
def permissions() -> None:
    """Try out the rules and the approval mode."""


@permissions.command()
@click.argument("command")
@format_option
@run_options
def check(command: str, **flags: Any) -> int:
    """Say whether a shell command would run, be asked about or be denied, and run nothing.

    With a COMMAND of -, each line of standard input is one, as a JSON string.
    """
    from luff import suspension
    from luff.cli import permissions
    from luff.cli.flags import Flags

    return suspension.run(permissions.check(command, Flags(**flags)))
