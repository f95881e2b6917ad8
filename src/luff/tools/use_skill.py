"""The tool that gives the model a skill's instructions."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from luff.core.calls import Output
from luff.core.conversation import storable
from luff.settings.schema import suggest
from luff.tools import walk
from luff.tools.errors import ToolError
from luff.tools.invocation import Invocation
from luff.tools.skills import read_skill
from luff.tools.traits import described

LISTED_FILES = 50


@described(kind="read", read_only=True)
def use_skill(call: Invocation, name: str) -> Output:
    """Get the instructions of one of the skills that the system prompt lists, or that the user calls for."""
    if not (skill := call.skills.get(name)):
        raise ToolError(f"There is no skill {name!r}. {suggest(name, list(call.skills))}")
    try:
        if (access := call.workspace.access(skill.file)).kind != "open":
            raise ToolError(access.reason)
        text = read_skill(skill.file)[1]
    except ToolError as error:
        raise ToolError(f"The skill {name} can no longer be used: {error}.") from None
    others = ", ".join(itertools.islice(_files(skill.folder), LISTED_FILES))
    call.output.write(
        storable(f"{text}\n\n[Its paths start at {skill.folder}. Other files there: {others or 'none'}]").encode()
    )
    return Output(call.output.text())


def _files(folder: Path) -> Iterator[str]:
    names = (file.relative_to(folder).as_posix() for file in walk.files(folder, folder))
    return (name for name in names if name.upper() != "SKILL.MD")
