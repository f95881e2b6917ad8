"""What fills a model's window."""

from collections import Counter

from luff.core.conversation import Input, Reply, estimate_tokens, size_of
from luff.core.state.agent import AgentState
from luff.tools.mcp import names


def contents(agent: AgentState, window: int) -> list[tuple[str, int]]:
    """The parts of the next request with their estimated tokens, the largest first."""
    sizes = Counter[str]()
    if context := agent.request.context:
        for tool in context.tools:
            sizes["MCP tools" if tool.name.startswith(names.PREFIX) else "Tools"] += len(str(tool))
        sizes["System prompt, guides and skills"] = agent.request.context_size - sizes.total()
    has_summary = agent.history.compaction_for(window) is not None
    for index, entry in enumerate(agent.history.view(window)):
        if isinstance(entry, Input):
            name = "Summary of earlier work" if has_summary and not index else "Messages and attachments"
        else:
            name = "Replies and calls" if isinstance(entry, Reply) else f"Results of {entry.name}"
        sizes[name] += size_of(entry)
    tokens = Counter({name: estimate_tokens(size) for name, size in sizes.items()})
    if agent.request.miscount and window == agent.request.window:
        tokens["Thinking, and what else the provider counts"] = agent.request.miscount
    return tokens.most_common()
