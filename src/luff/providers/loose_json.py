"""JSON that a model wrote slightly wrong, and that can mean only one thing.

Nothing is ever added to it: a string or a bracket that is left open may have been cut off, and stays an error.
"""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn

import msgspec

MAX_JSON5_CHARACTERS = 4000  # Its parser is slow, and this runs in the event loop.

_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_STRING_OR_LAST_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+"?)|,(?=\s*+[}\]])', re.DOTALL)
_ESCAPED_IN_JSON = set('"\\/bfnrtu')


def read(text: str) -> Any:
    """Raises `ValueError` if there is no single reading."""
    text = text.strip()
    if fenced := _FENCE.fullmatch(text):
        text = fenced[1].strip()
    escaped = set(_ESCAPE.findall(text))
    for reading in _readings(text, escaped):
        with contextlib.suppress(ValueError, RecursionError):
            return _storable(json.loads(reading, strict=False, parse_constant=_refuse))
    # JSON5 has single quotes and bare keys. It would drop the backslash of an escape that it does not know.
    if len(text) <= MAX_JSON5_CHARACTERS and escaped <= _ESCAPED_IN_JSON | {"'"}:
        import json5

        with contextlib.suppress(ValueError, RecursionError):
            return _storable(json5.loads(text, allow_duplicate_keys=False, parse_constant=_refuse))
    raise ValueError("it is not JSON")


def _readings(text: str, escaped: set[str]) -> Iterator[str]:
    # In `\d+\.` every backslash is meant as one. In `C:\Users\new` or `it\'s`, nobody can tell.
    if escaped.isdisjoint((_ESCAPED_IN_JSON | {"'"}) - {'"'}):
        text = _ESCAPE.sub(lambda found: found[0] if found[1] == '"' else f"\\{found[0]}", text)
    text = _STRING_OR_LAST_COMMA.sub(lambda found: found[1] or "", text)
    yield text
    if text.endswith("}}"):
        yield text[:-1]


def _storable(value: object) -> Any:
    """Through JSON and back, so that it equals its own journaled form. A lone surrogate raises."""
    json.dumps(value, allow_nan=False)  # So does a number such as 1e999, which would become null.
    return msgspec.json.decode(msgspec.json.encode(value))


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a number")
