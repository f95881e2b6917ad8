"""The guides of the folders that a call has worked in."""

import re
from collections.abc import Iterable
from pathlib import Path

from luff.assembly.environment import Environment
from luff.core import events as ev
from luff.core.state.agent import AgentState
from luff.tools import guides
from luff.tools.traits import Need

MAX_PATHS = 200


def guides_reached(finished: ev.ToolFinished, agent: AgentState, environment: Environment) -> list[ev.Event]:
    """Those that the agent has not had, or that have changed since."""
    if not (environment.is_guided and (tool := environment.tools.get(finished.name))):
        return []
    workspace = environment.workspace
    names = [*_named_by(finished, tool.traits.needs), *finished.changed][:MAX_PATHS]
    paths: Iterable[Path] = (workspace.spellings(name)[0] for name in names if "\0" not in name)
    found = guides.on_the_way_to(paths, workspace)
    news = [
        ev.GuideFound(path, text) for path, text in found.texts.items() if agent.instructions.guides.get(path) != text
    ]
    return [*news, *map(ev.Notice, found.notices if news else ())]


def _named_by(finished: ev.ToolFinished, needs: Need) -> list[str]:
    """Of a command, each word with a slash in it, and where it goes with `cd`."""
    if needs & Need.PATH:
        return [str(finished.arguments.get("path") or ".")]
    command = str(finished.arguments.get("command"))[:2000] if Need.COMMAND in needs else ""
    return re.findall(r"(?<=\bcd )[\w./@-]+|(?<![\w./@:-])[\w.@-]*/[\w./@-]*", command)
