"""The commands that look back at what a session has done, and take it back."""

from typing import Any

import click

from luff.cli.options import POSITIVE, format_option, session_option, unasked_option

_turn_option = click.option("--turn", metavar="ID", help="The turn of that step or, alone, before its prompt.")
_step_option = click.option("--step", metavar="N", type=POSITIVE, help="Just before this step of the latest turn.")


@click.command()
@session_option
@click.option("--turn", metavar="ID", help="Only this turn. `luff rewind --list` shows the turns.")
@click.option("--stat", is_flag=True, help="Only name the files.")
@format_option
def diff(**flags: Any) -> int:
    """Show what a session has changed, with commands too. Your own edits are not in it."""
    return _run("diff", flags)


@click.command()
@session_option
@click.option("--step", metavar="N", type=POSITIVE, help="From this step on. Default: the last that changed a file.")
@click.option("--turn", metavar="ID", help="The turn of that step or, alone, all from its start. Default: the latest.")
@click.option("--list", "listing", is_flag=True, help="List the steps that can be undone.")
@unasked_option
def undo(**flags: Any) -> int:
    """Put back the files that a session has changed since a step. Edits that you have made since are kept."""
    return _run("undo", flags)


@click.command()
@session_option
@unasked_option
def redo(**flags: Any) -> int:
    """Take back the last undo or rewind."""
    return _run("redo", flags)


@click.command()
@click.argument("text", required=False)
@session_option
@_turn_option
@_step_option
@click.option("--keep-files", is_flag=True, help="Rewind the conversation alone.")
@click.option("--list", "listing", is_flag=True, help="List the prompts and the steps to rewind to.")
@unasked_option
def rewind(**flags: Any) -> int:
    """Put the conversation and the files back to an earlier point: by default, before the latest prompt.

    What is running is stopped first. TEXT is sent as the next message, and waits if no process runs the session.
    """
    return _run("rewind", flags)


@click.command()
@session_option
@_turn_option
@_step_option
@click.option("--session-id", metavar="NEW", help="The new session's id.")
@click.option("--worktree", is_flag=True, help="Give it a git worktree with that point's files.")
def fork(**flags: Any) -> int:
    """Start a new session from a point of another, by default from its end, and print the new id."""
    return _run("fork", flags)


def _run(name: str, flags: dict[str, Any]) -> int:
    from luff.cli import past, remote

    return remote.run(getattr(past, name), **flags)
