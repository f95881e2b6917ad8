"""Markdown as models write it about code, for the terminal and the page alike."""

import re
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore

_FENCE = re.compile(r"\s*(?:(?:[-*+]|\d+[.)])\s+)?(`{3,}|~{3,})(.*)")


def parser(**options: Any) -> MarkdownIt:
    """Raw HTML is only text, and a line break is kept."""
    made = MarkdownIt("js-default", {"html": False, "breaks": True, **options})
    made.core.ruler.before("block", "pipes", _keep_pipes)
    made.core.ruler.push("names", _keep_names)
    return made


def _keep_pipes(state: StateCore) -> None:
    """In a table, a pipe inside a code span would end its cell, and the last cell would be dropped."""

    def row(match: re.Match[str]) -> str:
        return re.sub(r"`[^`]*`", lambda span: re.sub(r"(?<!\\)\|", r"\\|", span[0]), match[0])

    lines, fence = state.src.split("\n"), ""
    for index, line in enumerate(lines):
        mark = _FENCE.match(line)
        if fence:
            if mark and mark[1].startswith(fence) and not mark[2].strip():
                fence = ""
        elif mark and "`" not in mark[2]:
            fence = mark[1]
        else:
            lines[index] = re.sub(r"^\|.*\|$", row, line)
    state.src = "\n".join(lines)


def _keep_names(state: StateCore) -> None:
    """`__init__.py` and `src/*.py or lib/*.py` are names, and not emphasis."""
    for tokens in (block.children or [] for block in state.tokens):
        opened = []
        for index, token in enumerate(tokens):
            if token.type in ("em_open", "strong_open"):
                opened.append(token)
            elif token.type in ("em_close", "strong_close"):
                opening, following = opened.pop(), "".join(each.content for each in tokens[index + 1 : index + 2])
                for mark in (opening, token) if re.match(r"\.\w|[(/]", following) else ():
                    mark.type, mark.tag, mark.nesting, mark.content = "text", "", 0, mark.markup
