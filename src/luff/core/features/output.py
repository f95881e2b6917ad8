"""An answer that must be JSON of a schema: how the model is told, and how often a wrong one is sent back.

No provider's own constraint is used. It would have to go with every request, since any reply may be the last, and so
would cost the cache, clash with tools on some servers, and be lost at a fallback.
"""

import re
from typing import Any

import msgspec

from luff.core import events as ev
from luff.core.features.budget import Failure
from luff.core.framing import disarmed
from luff.core.phrases import Phrases
from luff.core.state.agent import AgentState

ATTEMPTS = 3
INVALID = "invalid_output"

_FENCED = re.compile(r"```(?:json)?\s(.*)```", re.DOTALL | re.IGNORECASE)


def instruction(schema: dict[str, Any], phrases: Phrases) -> str:
    return phrases.output_schema.format(schema=msgspec.json.encode(schema).decode())


def json_in(answer: str) -> str:
    """A code fence around all of it is forgiven. Words beside it are not, since they may qualify it."""
    fenced = _FENCED.fullmatch(answer.strip())
    return (fenced[1] if fenced else answer).strip()


def check(agent: AgentState) -> list[ev.Event]:
    if agent.output.schema is None or agent.output.is_met:
        return []
    return [ev.CheckStarted("output", "output", agent.progress.answer if agent.progress.steps else agent.last_answer)]


def sent_back(agent: AgentState, fault: str, phrases: Phrases) -> list[ev.Event]:
    is_last = len(agent.output.faults) + 1 >= ATTEMPTS
    return [] if is_last else [ev.InputAdded(phrases.output_rejected.format(fault=disarmed(fault)))]


def failure(agent: AgentState) -> Failure | None:
    if len(faults := agent.output.faults) < ATTEMPTS:
        return None
    return Failure(INVALID, f"The answer did not fit the schema in {ATTEMPTS} attempts. {faults[-1]}")
