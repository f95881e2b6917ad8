"""Tool calls that arrive as text, because a server did not parse what its model wrote.

An answer may also speak of such a call, or quote one. So a call counts if the reply ends with it, or if it stands
outside any code and names one of the agent's tools.
"""

import re
from collections.abc import Collection

import msgspec

_FENCE = re.compile(r"^[ \t]*+(```|~~~).*$", re.MULTILINE)
_CODE = re.compile(r"^[ \t]*+(```|~~~).*?(?:^[ \t]*+\1|\Z)|`[^`\n]++`", re.DOTALL | re.MULTILINE)
# How the common chat templates open a call.
_OPENING = re.compile(
    r'<tool_call>\s*+(?=\{\s*+"|[\w.-]++\s*+<arg_key>)|<function=(?=[\w.-]++>)|invoke name="'
    r"|\[TOOL_CALLS\]\s*+(?=\[|[\w.-]++[\[{])|<\|python_tag\|>|\bto=functions\.|<[|\uff5c]tool[_\u2581]calls?[_\u2581]"
)
_NAME_WITHIN = 120  # characters of the opening
_LINES_TRIED = 20  # as the start of a call in JSON


def has_one(text: str, tools: Collection[str]) -> bool:
    text = text.strip()
    unfenced = _FENCE.sub("", text).strip()
    prose = _CODE.sub("", text).strip() or unfenced  # A reply that is nothing but code quotes nothing.
    for opening in _OPENING.finditer(prose):
        words = re.findall(r"[\w-]+", prose[opening.end() : opening.end() + _NAME_WITHIN])[:8]
        if prose.endswith((">", "}", "]")) or any(word in tools for word in words):
            return True
    return _ends_with_a_call_in_json(unfenced, tools)


def _ends_with_a_call_in_json(text: str, tools: Collection[str]) -> bool:
    starts = [line.start() for line in re.finditer(r"^[\[{]", text, re.MULTILINE)] if text.endswith(("}", "]")) else []
    for start in starts[-_LINES_TRIED:]:
        try:
            value = msgspec.json.decode(text[start:])
        except (msgspec.DecodeError, RecursionError):
            continue
        match value[0] if isinstance(value, list) and value else value:
            case {"name": str(name), "arguments": _} | {"name": str(name), "parameters": _}:
                return name in tools
            case {"function": {"name": str(name), "arguments": _}}:
                return name in tools
    return False
