"""The words that models are given, kept as text files beside this one."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import rtoml
from msgspec import Struct

from luff.core.phrases import Phrases

_HERE = Path(__file__).parent


class Profile(Struct, frozen=True, forbid_unknown_fields=True):
    """How to address a model that cannot take the usual prompt and tools."""

    system: str | None = None  # replaces the system prompt and AGENTS.md
    tools: dict[str, str] | None = None  # the built-in tools to offer, each with a description of its own
    phrases: dict[str, str] = {}


def system_prompt(**environment: str) -> str:
    return (_HERE / "system.md").read_text("utf-8").format(**environment).strip()


def acknowledgement(message: str) -> tuple[str, str]:
    """The system prompt and the request."""
    return (_HERE / "acknowledgement.md").read_text("utf-8").strip(), f"The message: {message}"


def summariser() -> str:
    return (_HERE / "summary.md").read_text("utf-8").strip()


def classifier(name: str) -> str:
    return (_HERE / f"{name}.md").read_text("utf-8").strip()


def skills(listed: str) -> str:
    return (_HERE / "skills.md").read_text("utf-8").format(skills=listed).strip()


def command_files() -> list[Path]:
    return sorted((_HERE / "commands").glob("*.md"))


def subagent() -> str:
    return (_HERE / "subagent.md").read_text("utf-8").strip()


def phrases(overrides: Mapping[str, str], *, for_subagent: bool = False) -> Phrases:
    usual = dict(_usual_phrases())
    instead = usual.pop("subagent")
    return msgspec.convert({**usual, **(instead if for_subagent else {}), **overrides}, Phrases)


@functools.cache
def _usual_phrases() -> dict[str, Any]:
    return rtoml.load(_HERE / "phrases.toml")
