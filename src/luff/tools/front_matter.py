"""A Markdown file with a few settings at its head, read as leniently as people write them."""

import re
from pathlib import Path

from msgspec import Struct

from luff.decoding import decode
from luff.disk import read_regular
from luff.tools.errors import ToolError

MAX_BYTES = 200_000
MAX_BRACKETS = 200  # YAML takes long over those that are left open.
_PARTS = re.compile(r"\s*---+[ \t]*\n(.*?\n)??(?:---+|\.\.\.)[ \t]*(?:\n|\Z)(.*)", re.DOTALL)
_ENTRY = re.compile(r"^[ \t]?([A-Za-z][\w-]*)[ \t]*[:\uff1a][ \t]*(.*(?:\n[ \t]{2,}\S.*)*)", re.MULTILINE)


class Document(Struct, frozen=True):
    head: dict[str, str]  # with its keys in lower case, and hyphens for underscores
    body: str

    @property
    def description(self) -> str:
        """Without one, the first line that is no heading will do."""
        lines = [line.strip() for line in self.body.split("\n") if line.strip()]
        prose = next((line for line in lines if not line.startswith(("#", "---", "```"))), "")
        return self.head.get("description", "").strip() or prose or "".join(lines[:1]).lstrip("# ")


def read_document(file: Path) -> Document:
    try:
        decoded = decode(read_regular(file, MAX_BYTES))
    except OSError as error:
        raise ToolError(str(error.strerror)) from None
    if decoded.is_binary:
        raise ToolError("it is not text")
    text = re.sub(r"\r\n?", "\n", decoded.text)
    if parts := _PARTS.fullmatch(text):
        return Document(_entries(parts[1] or ""), parts[2].strip())
    if text.lstrip().startswith("---") and _ENTRY.search(text[:200]):  # What it would forbid must not be missed.
        raise ToolError("its head has no closing line of ---")
    return Document({}, text.strip())


def _entries(head: str) -> dict[str, str]:
    """Many heads are not YAML, mostly for a colon in a description. Those are read a line at a time."""
    import yaml

    try:
        loaded = yaml.load(head, yaml.BaseLoader) if head.count("{") + head.count("[") <= MAX_BRACKETS else None
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):  # The last two come of a bad \U escape.
        loaded = None
    by_line = {key: _unquoted(value) for key, value in _ENTRY.findall(head)}
    as_yaml = (
        {key: value for key, value in loaded.items() if isinstance(value, str)} if isinstance(loaded, dict) else {}
    )
    cut_at_a_hash = {key for key, value in by_line.items() if key == "description" and " #" in value}
    entries = by_line | {key: value for key, value in as_yaml.items() if key not in cut_at_a_hash}
    return {key.lower().replace("_", "-"): value for key, value in entries.items()}


def _unquoted(value: str) -> str:
    value = " ".join(re.sub(r"\A[|>][+-]?\s*\n", "", value).split())
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"" else value
