"""Showing a diff on the command line, and asking whether to go ahead with it."""

import os
import signal
import sys
from collections.abc import Iterable

import click

from luff import system
from luff.cli.output import confirm, write
from luff.core.features.undo import FileDiff
from luff.display import harmless
from luff.presentation.past import size_of

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def confirmed(question: str) -> bool:
    """Any signal at the prompt is a no, so that a session that was paused for it goes on."""
    previous = {number: signal.signal(number, signal.default_int_handler) for number in system.STOP_SIGNALS}
    try:
        return confirm(question)
    except (KeyboardInterrupt, click.Abort):
        return False
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def show(heading: str, *parts: str) -> None:
    """A part that is only a line break gives a blank line."""
    lines = [line for part in parts if part for line in harmless(part.removesuffix("\n")).split("\n")]
    heading = harmless(heading)
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        heading, lines = click.style(heading, bold=True), [click.style(it, fg=_COLOURS.get(it[:1])) for it in lines]
    write(sys.stdout, "".join(f"{line}\n" for line in (heading, *lines)))


def show_files(files: Iterable[FileDiff], *, stat: bool) -> None:
    """With `stat`, they are only named."""
    for file in files:
        heading = f"{file.path}  {size_of(file)}".rstrip()
        if stat:
            show(heading)
        else:
            show(heading, file.remark, file.diff, "\n")
