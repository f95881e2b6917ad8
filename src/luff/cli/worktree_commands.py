"""The flags of `luff worktree`."""

from typing import Any

import click

from luff.cli.options import format_option, refuse_a_later_command, session_option, unasked_option


@click.group(invoke_without_command=True)
@format_option
@click.pass_context
def worktree(context: click.Context, /, **flags: Any) -> int:
    """List the worktrees of this project's sessions, with what each has changed."""
    refuse_a_later_command(context)
    return _run("listing", flags)


@worktree.command()
@session_option
@click.option("--stat", is_flag=True, help="Only name the files.")
@format_option
def diff(**flags: Any) -> int:
    """Show what bringing a worktree back would do to the project."""
    return _run("diff", flags)


@worktree.command("bring-back")
@session_option
@click.option("--mark-conflicts", is_flag=True, help="Write conflicts into the files, as git does.")
@click.option("--drop-left-out", is_flag=True, help="Remove the worktree even if it has ignored files.")
@unasked_option
def bring_back(**flags: Any) -> int:
    """Merge a worktree's changes into the project's files, and remove it. `luff undo` takes them back."""
    return _run("bring_back", flags)


@worktree.command()
@session_option
@unasked_option
def discard(**flags: Any) -> int:
    """Remove a worktree and its branch. The session goes on in the project."""
    return _run("discard", flags)


def _run(name: str, flags: dict[str, Any]) -> int:
    from luff.cli import remote, worktrees

    return remote.run(getattr(worktrees, name), **flags)
