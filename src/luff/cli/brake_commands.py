"""The commands that hold a session back from outside it: a pause, and standing orders."""

from typing import Any

import click

from luff.cli.options import format_option, session_option


@click.command()
@session_option
def pause(**flags: Any) -> int:
    """Suspend a session's commands, and let it start nothing. Messages can be sent meanwhile."""
    return _run("pause", flags)


@click.command()
@session_option
def resume(**flags: Any) -> int:
    """Let a session go on after a pause, a cancel or a failure."""
    return _run("resume", flags)


@click.command()
@click.argument("rule", nargs=-1, required=True)
@session_option
def forbid(rule: tuple[str, ...], **flags: Any) -> int:
    """Give one session a deny rule, at once.

    RULE is a deny rule, such as 'read_file(notes/)'; a path that is not to be changed, such as tests/; or a command
    that is not to be run, such as git push.
    """
    return _run("forbid", flags | {"rule": " ".join(rule)})


@click.command()
@session_option
@format_option
@click.option("--save", metavar="ID", help="Keep that forbid in the project's settings, or that pin in its AGENTS.md.")
def standing(**flags: Any) -> int:
    """List a session's pins and forbids."""
    return _run("list_standing", flags)


@click.command()
@click.argument("id")
@session_option
def lift(**flags: Any) -> int:
    """Take back a pin or a forbid. `luff standing` shows its id."""
    return _run("lift", flags)


def _run(name: str, flags: dict[str, Any]) -> int:
    from luff.cli import brake, remote

    return remote.run(getattr(brake, name), **flags)
