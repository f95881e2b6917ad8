"""Agents: named presets in settings, which narrow what a session or a subagent is run with."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace

from luff.core.chain import Chain
from luff.core.conversation import ToolSpec
from luff.core.events import Brief, Budget
from luff.core.features.subagents import DELEGATE
from luff.core.state.instructions import USE_SKILL
from luff.core.text import one_line
from luff.core.verdicts import Delegate, Refuse
from luff.errors import NotFoundError, UsageError
from luff.options import AgentOptions
from luff.settings.schema import Preset, Settings, suggest
from luff.tools import toolbox
from luff.tools.base import Tool


def find(settings: Settings, name: str) -> Preset:
    if name not in settings.agents:
        known = suggest(name, list(settings.agents)) if settings.agents else "Declare it under `agents`."
        raise NotFoundError(f"There is no agent {name!r} in the settings. {known}")
    return settings.agents[name]


def narrowed(options: AgentOptions, name: str, *, published: bool) -> AgentOptions:
    """A preset picks from the tools of `options`, and can only lower its limits."""
    preset, limits = find(options.settings, name), options.limits
    own = {tool.name: tool for tool in options.tools}
    built_in = [tool for tool in toolbox.assemble(options.builtin_tools, (), None) if tool in toolbox.BUILT_IN]
    wanted = preset.tools
    if wanted is None and published:
        wanted = [tool for tool in built_in if tool not in ("shell", toolbox.WEB_FETCH, DELEGATE)]
    elif wanted is None:
        wanted = [*built_in, *own, *options.mcp_tools]
    toolbox.check_names(wanted, [*built_in, *own], f"agents.{name}.tools")
    wanted_built_in = [tool for tool in wanted if tool in built_in]
    return replace(
        options,
        tools=[own[tool] for tool in wanted if tool in own],
        builtin_tools=[*wanted_built_in, USE_SKILL] if preset.skills else wanted_built_in,
        mcp_tools=[tool for tool in wanted if tool not in own and tool not in built_in],
        skills=preset.skills or () if published else preset.skills,
        instructions="\n\n".join(filter(None, [options.instructions, preset.prompt])) or None,
        limits=limits.within(Budget(preset.max_steps, preset.max_time, preset.max_tokens, preset.max_cost)),
        sandbox=options.sandbox or preset.sandbox or (published and "shell" in wanted and "shell" not in own),
        on_question=None if published else options.on_question,
    )


def advertised(tool: Tool, specialists: Mapping[str, Preset]) -> ToolSpec:
    if not (tool.built_in and tool.name == DELEGATE and specialists):
        return tool.spec
    listed = "".join(f"\n- {name}: {preset.description}".removesuffix(": ") for name, preset in specialists.items())
    return replace(tool.spec, description=f"{tool.spec.description}\n\nSpecialists:{listed}")


def delegation(
    arguments: Mapping[str, Any],
    specialists: Mapping[str, Preset],
    chain: Callable[[str], Chain],
    known: list[str],
    sandboxed: bool,
) -> Delegate | Refuse:
    """From the arguments of a `delegate` call."""
    name, task = arguments["agent"], arguments["task"]
    if name and name not in specialists:
        return Refuse(f"Not run: there is no specialist {name!r}. Leave `agent` out{_or_one_of(specialists)}.")
    preset = specialists.get(name, Preset())
    try:
        own_chain = chain(preset.model) if preset.model else None
    except UsageError as error:
        return Refuse(f"Not run: agents.{name}.model: {error}")
    try:
        toolbox.check_names(preset.tools or (), known, f"agents.{name}.tools")
    except UsageError as error:
        return Refuse(f"Not run: {error}")
    if preset.sandbox and not sandboxed:
        return Refuse(f"Not run: agents.{name} asks for the sandbox, and this session is not in it.")
    tools = None if preset.tools is None else tuple(preset.tools)
    brief = Brief(
        preset=name or None,
        instructions=preset.prompt,
        chain=own_chain,
        tools=(*tools, USE_SKILL) if tools is not None and preset.skills else tools,
        approval_mode="plan" if arguments["read_only"] else preset.approval_mode,
        max_steps=preset.max_steps,
        max_time=preset.max_time,
        max_tokens=preset.max_tokens,
        max_cost=preset.max_cost,
        skills=None if preset.skills is None else tuple(preset.skills),
        effort=preset.effort,
        worktree=arguments["worktree"] and not arguments["read_only"],
    )
    return Delegate(one_line(arguments["title"].strip() or task, 60), task, brief)


def _or_one_of(names: Mapping[str, Preset]) -> str:
    return f", or choose from: {', '.join(names)}" if names else ""
