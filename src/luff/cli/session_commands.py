"""The flags of `luff sessions`."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from luff.cli.options import POSITIVE, format_option, refuse_a_later_command, session_option

all_option = click.option("-a", "--all", "everywhere", is_flag=True, help="Those of every folder.")


def store_option(*, creates: bool = False) -> Callable[[Any], Any]:
    def checked(context: click.Context, option: click.Parameter, store: str | None) -> str | None:
        if store and not (creates or re.search(r"://|^\$", store) or Path(store).expanduser().exists()):
            raise click.BadParameter(f"There is no file {Path(store).absolute()}.")
        return store

    help = "Default: that of your settings."
    return click.option("--store", "other_store", metavar="FILE|URL", callback=checked, help=help)


@click.group(invoke_without_command=True)
@all_option
@click.option("--search", metavar="TEXT", default="", help="Only those with these words in the title or your messages.")
@click.option("--limit", metavar="N", type=POSITIVE, help="At most so many.")
@click.option("--offset", metavar="N", type=click.IntRange(min=0), default=0, help="Pass over the first so many.")
@format_option
@click.pass_context
def sessions(context: click.Context, /, **flags: Any) -> int:
    """List this project's sessions, most recent first."""
    from luff.cli import remote

    refuse_a_later_command(context)
    return remote.run(remote.sessions, **flags)


@sessions.command()
@click.argument("title", nargs=-1, required=True)
@session_option
def rename(**flags: Any) -> int:
    """Give a session another title."""
    from luff.cli import remote

    return remote.run(remote.rename, **flags)


@sessions.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@all_option
@store_option()
def export(**flags: Any) -> int:
    """Print whole sessions as JSON lines: by default, this folder's."""
    from luff.cli import archive, remote

    return remote.run(archive.export, **flags)


@sessions.command("import")
@click.argument("file", type=click.File("rb"), default="-")
@store_option(creates=True)
def take_in(**flags: Any) -> int:
    """Add the sessions of an export, from FILE or standard input."""
    from luff.cli import archive, remote

    return remote.run(archive.take_in, **flags)


@sessions.command()
@click.option("--older-than", required=True, metavar="PERIOD", help="Since their last event, as 30d, 12h or 8w.")
@click.option("--dry-run", is_flag=True, help="Only list them.")
@all_option
@store_option()
def prune(**flags: Any) -> int:
    """Delete old sessions for good, and print their ids. Workspaces stay, other than those of published agents."""
    from luff.cli import archive, remote

    return remote.run(archive.prune, **flags)
