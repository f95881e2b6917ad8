"""The commands that speak to a session, and listen to it, from any process."""

from typing import Any

import click

from luff.cli.options import image_option, session_option

WHEN = click.Choice(["now", "next", "batch", "later"])


@click.command()
@click.argument("text", nargs=-1, required=True)
@session_option
@click.option("--when", type=WHEN, help="When it should land. Default: next, or the session's steering.default.")
@click.option("--id", metavar="ID", help="Name the message, so that sending it again does nothing.")
@click.option("--expect-turn", metavar="ID", help="Send it only if this turn is running.")
@click.option("--pin", is_flag=True, help="Make it a standing rule, which survives every compaction.")
@click.option("--to", metavar="AGENT", help="Only for main, or for one subagent, such as a1. Default: all.")
@click.option("--as-of", metavar="SEQ", type=int, help="The last event that you had seen. It answers no later one.")
@image_option
def steer(text: tuple[str, ...], **flags: Any) -> int:
    """Send a message to a session, and print its receipt as JSON. A TEXT of - is read from standard input."""
    from luff.cli import remote

    return remote.run(remote.steer, text=" ".join(text), **flags)


@click.command()
@session_option
@click.option("--turn", metavar="ID", help="Cancel only this turn, and leave the model's background jobs running.")
@click.option("--agent", metavar="ID", help="Stop only this subagent.")
def cancel(**flags: Any) -> int:
    """Stop what a session is doing. It can be resumed."""
    from luff.cli import remote

    return remote.run(remote.cancel, **flags)


@click.command()
@click.argument("question")
@click.argument("choice")
@session_option
@click.option(
    "--reason", metavar="TEXT", help="Tell the model why, with deny or revise. With approve, it is the edited plan."
)
def answer(**flags: Any) -> int:
    """Answer a session's open question. `luff watch` shows its id and its choices."""
    from luff.cli import remote

    return remote.run(remote.answer, **flags)


@click.command()
@session_option
@click.option("-o", "--output-format", type=click.Choice(["text", "stream-json"]), default="text")
@click.option("--after", metavar="SEQ", type=click.IntRange(min=0), default=0, help="Start after this event.")
@click.option("-f", "--follow", is_flag=True, help="Keep waiting when the session is idle.")
def watch(**flags: Any) -> int:
    """Show a session from its start, and follow it until it is idle."""
    from luff.cli import remote

    return remote.run(remote.watch, **flags)
