"""The prompt of a headless run: from its arguments, its goal, and what is piped in."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from luff.cli import stdin
from luff.cli.flags import Flags
from luff.core import goals
from luff.core.inbox import checked_goal, checked_text
from luff.errors import UsageError

MAX_SCHEMA_FILE_BYTES = 1_000_000
NOTHING_YET = (
    "[A pipe is open on standard input, and nothing has come through it yet. If anything does, it will be sent to you. "
    "If the task needs it, say that it is missing, and do not guess.]"
)


class Prompt(Struct, frozen=True):
    text: str | None
    silent_pipe: stdin.Piped | None = None  # It may yet bring something.


def prompt_for(flags: Flags, notify: Callable[[str], None]) -> Prompt:
    given, goal = flags.prompt(), checked_goal(flags.goal, flags.until)
    streams, insists = flags.input_format == "stream-json", "-" in flags.words
    instead = goals.prompt_for(goal) if goal else None
    if not streams and sys.stdin is not None and (insists or not sys.stdin.isatty()):
        pipe = stdin.Piped()
        has_other_work = given is not None or goal or flags.resume
        if has_other_work and not (insists or pipe.stirs_within(stdin.FIRST_BYTE_SECONDS)):
            notify(
                f"Standard input has been silent for {stdin.FIRST_BYTE_SECONDS} s, so Luff starts without it, and "
                "passes on what comes while it works. To wait for it, add - after the prompt."
            )
            return Prompt(instead if given is None else checked_text(given), pipe)
        if (piped := pipe.to_the_end(notify).strip("\r\n")).strip():
            given = piped if given is None else f"{given}\n\n{as_piped(piped)}"
    if given is None and not (goal or flags.resume or streams):
        raise UsageError('There is no prompt. Give one, as in: luff -p "Fix the failing test"')
    return Prompt(instead if given is None else checked_text(given))


def as_piped(text: str) -> str:
    return f"<stdin>\n{text}\n</stdin>"


def schema_in(file: str) -> str:
    """As JSON on one line."""
    from luff.decoding import decode

    try:
        with Path(file).expanduser().open("rb") as stream:
            return json.dumps(json.loads(decode(stream.read(MAX_SCHEMA_FILE_BYTES)).text))
    except OSError as error:
        raise UsageError(f"Cannot read the schema {file}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The schema {file} is not JSON: {error}.") from None
