"""How a call looks in an editor."""

import contextlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from acp import schema

from luff import disk
from luff.core import events as ev
from luff.core.text import one_line
from luff.errors import LuffError
from luff.presentation.calls import describe, label
from luff.snapshots.objects import Objects
from luff.snapshots.versions import parts_of
from luff.tools import diffs, toolbox
from luff.tools.errors import ToolError
from luff.tools.traits import Kind, Need
from luff.tools.workspace import Workspace

MAX_DIFFED_BYTES = 1_000_000

Content: TypeAlias = list[Any]
_PROTOCOL_KINDS: dict[Kind, str] = {
    "read": "read",
    "search": "search",
    "edit": "edit",
    "command": "execute",
    "delegate": "think",
    "plan": "switch_mode",
}


def described(name: str, arguments: Mapping[str, Any], workspace: Workspace, agent: str | None) -> dict[str, Any]:
    """The fields that stay the same throughout a call."""
    about, path = label(name, arguments), arguments.get("path")
    title = one_line(about.subject, 200) if about.kind == "command" else describe(name, arguments)
    has_place = toolbox.traits_named(name).needs & Need.PATH and isinstance(path, str)
    return {
        "title": f"[{agent}] {title}" if agent else title,
        "kind": _PROTOCOL_KINDS.get(about.kind, "other"),
        "locations": [schema.ToolCallLocation(path=str(workspace.root / str(path)))] if has_place else None,
        "raw_input": dict(arguments),
    }


def proposed(question: ev.QuestionAsked, workspace: Workspace) -> Content:
    with contextlib.suppress(ToolError, OSError):
        if question.name and question.arguments and question.preview and question.preview.kind == "diff":
            path = workspace.root / question.preview.path
            if shown := _diff(question.name, question.arguments, path, workspace):
                return [*verbatim(question.reason), *shown] if question.reason else shown
    return words(question.text) if question.kind in ("plan", "agent") else verbatim(question.in_full)


def finished(event: ev.ToolFinished, workspace: Workspace) -> Content:
    with contextlib.suppress(LuffError, OSError):
        for change in event.changes if event.diff else ():
            objects = Objects(workspace.snapshots)
            before, after = (objects.get(parts_of(it)[1]) if it else None for it in (change.before, change.after))
            if shown := _shown(workspace.root / change.path, before, after or b""):
                return shown
    return verbatim(event.diff or event.result)


def words(text: str) -> Content:
    return [schema.ContentToolCallContent(content=schema.TextContentBlock(text=text))]


def verbatim(text: str) -> Content:
    return words(fenced(text))


def fenced(text: str, language: str = "") -> str:
    """Editors show text as Markdown."""
    fence = "`" * max([2, *map(len, re.findall("`+", text))]) + "`"
    return f"{fence}{language}\n{text}\n{fence}"


def _diff(tool: str, arguments: Mapping[str, Any], path: Path, workspace: Workspace) -> Content:
    rewrite = toolbox.traits_named(tool).rewrite
    if rewrite is None:
        return []
    before = workspace.as_read(path, disk.read_regular(path, MAX_DIFFED_BYTES)) if path.exists() else None
    return _shown(path, before, rewrite(before or b"", toolbox.assemble([tool], (), None)[tool].parse(arguments)))


def _shown(path: Path, before: bytes | None, after: bytes) -> Content:
    if len(before or b"") > MAX_DIFFED_BYTES:
        return []
    old, new = diffs.texts(before or b"", after)
    return [schema.FileEditToolCallContent(path=str(path), old_text=None if before is None else old, new_text=new)]
