"""Which tools an agent has."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from luff.core.goals import REPORT_GOAL
from luff.errors import UsageError
from luff.settings.schema import suggest
from luff.tools import dialogue, files, search, shell, use_skill, web
from luff.tools.base import Tool
from luff.tools.mcp import names
from luff.tools.traits import Need, Traits, traits_of

WEB_FETCH = web.web_fetch.__name__

# A built-in tool is a function with `@described` on it, and a line here. The model is offered them in this order.
_FUNCTIONS: list[Callable[..., Any]] = [
    files.read_file,
    files.write_file,
    files.edit_file,
    search.list_directory,
    search.glob,
    search.grep,
    shell.shell,
    shell.run_held,
    shell.job,
    web.web_fetch,
    dialogue.update_plan,
    dialogue.ask_user,
    dialogue.present_plan,
    dialogue.approve_plan,
    dialogue.delegate,
    use_skill.use_skill,
]
BUILT_IN = {function.__name__: function for function in _FUNCTIONS}
_WITH_GOALS = BUILT_IN | {REPORT_GOAL: dialogue.report_goal}

# Any call can be held or moved to the background, so these go with any other tool.
STEERING = tuple(name for name, function in BUILT_IN.items() if Need.STEERING in traits_of(function).needs)


def traits_named(name: str) -> Traits:
    """Those of the built-in tool with this name, for whoever has only a name: a rule, or an event."""
    return traits_of(_WITH_GOALS.get(name))


def names_with(own: Iterable[Tool]) -> list[str]:
    return [*BUILT_IN, REPORT_GOAL, *(tool.name for tool in own)]


def check_names(chosen: Iterable[str], known: Iterable[str], setting: str) -> None:
    known = list(known)
    if unknown := [name for name in chosen if name not in known and not names.is_pattern(name)]:
        raise UsageError(f"{setting}: there is no tool {unknown[0]!r}. {suggest(unknown[0], known)}")


def for_subagent(tools: Mapping[str, Tool], chosen: Collection[str] | None) -> dict[str, Tool]:
    """Of its parent's tools, those that are `chosen`. It neither speaks with the user nor delegates."""
    kept = {name: tool for name, tool in tools.items() if Need.CORE not in tool.traits.needs}
    wanted = {name for name in kept if chosen is None or any(names.covers(each, name) for each in chosen)}
    wanted.difference_update(STEERING)
    return {name: tool for name, tool in kept.items() if name in wanted or (wanted and name in STEERING)}


def assemble(built_in: bool | Iterable[str], own: Sequence[Tool], offered: Mapping[str, str] | None) -> dict[str, Tool]:
    """`offered` narrows the built-in tools to those that a small model can use, and describes them for it."""
    chosen = list(BUILT_IN if built_in is True else built_in or ())
    if unknown := [name for name in chosen if name not in BUILT_IN]:
        raise UsageError(f"There is no built-in tool {unknown[0]!r}. {suggest(unknown[0], list(BUILT_IN))}")
    tools = {
        name: _built_in(name, offered[name] if offered else None)
        for name in BUILT_IN
        if (name in chosen or (name in STEERING and (chosen or own))) and (offered is None or name in offered)
    }
    tools[REPORT_GOAL] = _built_in(REPORT_GOAL, None)  # It is only offered in a session that has had a goal.
    if any(tool.name == WEB_FETCH for tool in own):  # It is a name that people give to a tool of their own.
        tools.pop(WEB_FETCH, None)
    for tool in own:
        if tool.name in tools or tool.name in STEERING:
            raise UsageError(f"Two tools are named {tool.name}. Rename yours with luff.tool(function, name=...).")
        tools[tool.name] = tool
    return tools


@functools.cache
def _built_in(name: str, description: str | None) -> Tool:
    return Tool(_WITH_GOALS[name], description, built_in=True)
