"""How a call looks in an editor."""

import contextlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from acp import schema

from luff.core import events as ev
from luff.core.summary import describe_call, one_line
from luff.tools import files, toolbox
from luff.tools.base import ToolError
from luff.tools.rule_set import WRITERS
from luff.tools.workspace import Workspace

MAX_DIFFED_BYTES = 1_000_000

Content: TypeAlias = list[Any]
_KINDS = {
    **dict.fromkeys(["read_file", "list_directory", "use_skill"], "read"),
    **dict.fromkeys(WRITERS, "edit"),
    **dict.fromkeys(["glob", "grep"], "search"),
    **dict.fromkeys(["present_plan", "approve_plan"], "switch_mode"),
    "shell": "execute",
    "delegate": "think",
}


def described(name: str, arguments: Mapping[str, Any], workspace: Workspace, agent: str | None) -> dict[str, Any]:
    """The fields that stay the same throughout a call."""
    command, path = arguments.get("command") if name == "shell" else None, arguments.get("path")
    title = one_line(command, 200) if isinstance(command, str) else describe_call(name, dict(arguments))
    places = (
        [schema.ToolCallLocation(path=str(workspace.root / path))] if name in _KINDS and isinstance(path, str) else None
    )
    marked = f"[{agent}] {title}" if agent else title
    return {"title": marked, "kind": _KINDS.get(name, "other"), "locations": places, "raw_input": dict(arguments)}


def proposed(question: ev.QuestionAsked, workspace: Workspace) -> Content:
    with contextlib.suppress(ToolError, OSError):
        if question.name in WRITERS and question.arguments:
            path = workspace.resolve(question.arguments["path"], writing=True)
            if shown := _diff(question.name, question.arguments, path, path if path.exists() else None):
                return [*verbatim(question.reason), *shown] if question.reason else shown
    return words(question.text) if question.kind in ("plan", "agent") else verbatim(question.in_full)


def finished(event: ev.ToolFinished, workspace: Workspace) -> Content:
    with contextlib.suppress(ToolError, OSError):
        for name, digest in event.replaced.items():
            earlier = files.snapshot(workspace, digest) if digest else None
            if shown := _diff(event.name, event.arguments, workspace.root / name, earlier):
                return shown
    return verbatim(event.diff or event.result)


def words(text: str) -> Content:
    return [schema.ContentToolCallContent(content=schema.TextContentBlock(text=text))]


def verbatim(text: str) -> Content:
    return words(fenced(text))


def fenced(text: str) -> str:
    """Editors show text as Markdown."""
    fence = "`" * max([2, *map(len, re.findall("`+", text))]) + "`"
    return f"{fence}\n{text}\n{fence}"


def _diff(tool: str, arguments: Mapping[str, Any], path: Path, earlier: Path | None) -> Content:
    if earlier and earlier.stat().st_size > MAX_DIFFED_BYTES:
        return []
    before = earlier.read_bytes() if earlier else b""
    after = files.applied(before, toolbox.assemble([tool], (), None)[tool].parse(arguments))
    old, new = (content.decode("utf-8-sig", "replace") for content in (before, after))
    return [schema.FileEditToolCallContent(path=str(path), old_text=old if earlier else None, new_text=new)]
