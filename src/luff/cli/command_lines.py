"""`--input-format stream-json`: each line is one of the commands of `luff/commands.py`."""

from typing import Any

import msgspec

from luff import commands
from luff.caller import only_for_the_user
from luff.cli.stdin import MAX_LINE_BYTES
from luff.errors import UsageError
from luff.session import Session

_BY_TYPE = {command.name: command for command in commands.COMMANDS}


async def carry_out(line: bytes, session: Session) -> str | None:
    """Returns the line of JSON that answers it, if no event does."""
    command, fields = parse(line)
    if command.only_the_user:
        only_for_the_user(command.only_the_user)
    result = await command.run(session, fields)
    if isinstance(result, Session):
        result = {"id": result.id, "workspace": (await result.summary()).workspace}
    answer = {"type": command.name, "result": result}
    return msgspec.json.encode(answer).decode() if command.leaves_no_event(fields) else None


def parse(line: bytes) -> tuple[commands.Command, dict[str, Any]]:
    if len(line) > MAX_LINE_BYTES:
        raise UsageError("It is over 10 MiB, the limit for a line.")
    try:
        given = msgspec.json.decode(line.decode("utf-8-sig"), type=dict)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _not_a_command(str(error)) from None
    type = given.pop("type", None)
    if not (isinstance(type, str) and (command := _BY_TYPE.get(type))):
        raise _not_a_command("It has no `type`" if type is None else f"{type!r:.80} is no command")
    return command, commands.parse(command, given)


def _not_a_command(why: str) -> UsageError:
    return UsageError(f"{why}. A line is a JSON object whose `type` is one of: {', '.join(_BY_TYPE)}.")
