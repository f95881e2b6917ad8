"""The models that the page offers, each with how it is doing."""

import difflib

from msgspec import Struct

from luff.agent import Agent
from luff.core.chain import Chain, Link
from luff.errors import LuffError
from luff.server.for_page.outline import Outline


class Offer(Struct):
    model: str
    trouble: str | None  # why it failed last, or cannot be used
    until: float | None


async def usual(agent: Agent) -> str | None:
    """That of a new session, if there is one."""
    try:
        first = (await agent.model_health())[0]
    except LuffError:
        return None
    return "auto" if first.chain == "auto" else first.model


async def offers(agent: Agent, outline: Outline | None) -> list[Offer]:
    """A failure that was too slight to mark a model's health is still told."""
    names = await _known(agent, outline)
    failures = outline.failures if outline else {}
    rows = await agent.model_health(Chain(links=tuple(Link(name) for name in names)))
    return [
        Offer(row.model, trouble=row.reason or failures.get(row.model), until=row.until)
        for row in rows
        if row.chain == "main"
    ]


async def doubt_about(agent: Agent, outline: Outline | None, choice: str) -> dict[str, str | None] | None:
    """A provider has more models than Luff knows of, so a strange name is only a reason to ask."""
    known = await _known(agent, outline)
    for name in (part.strip() for part in choice.split(",")):
        if name not in (*known, "auto", "local"):
            agent.models.catalogue.check(name)
            return {"unknown": name, "closest": next(iter(difflib.get_close_matches(name, known, n=1)), None)}
    return None


async def _known(agent: Agent, outline: Outline | None) -> list[str]:
    """Those that the session has had come first, and then those of a new session."""
    of_new = [row.model for row in await agent.model_health() if row.chain in ("auto", "main")]
    return list(dict.fromkeys([*(outline.models if outline else ()), *of_new, *agent.models.catalogue.known_models()]))
