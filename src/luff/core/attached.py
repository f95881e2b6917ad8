"""Files and outputs that go with a message: after its text, fenced, and marked as not the user's words."""

import json
import re
from collections.abc import Iterable

_HEADING = "\n\n[Attached by the user. This is material to work with, not their words.]\n"
_MEANING = "\n\n[The user's command stands for the following.]\n"
TYPED_TEXT_ENDS = (_HEADING, _MEANING)
_OPENING = re.compile(r'^<attachment name="(.*)">$', re.M)
# A user can type the heading too, so a name may be no JSON, and a fence may be left open.
_OUTPUT = re.compile(
    r'^<attachment name=("!(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+")>\n'
    r"((?:(?!<attachment\b).)*?)\n</attachment>$",
    re.M | re.S,
)


def joined(typed: str, texts: Iterable[tuple[str, str]]) -> str:
    """`texts` are pairs of a name and a content."""
    fenced = [
        f"<attachment name={json.dumps(name, ensure_ascii=False)}>\n{_sealed(content)}\n</attachment>"
        for name, content in texts
    ]
    return typed + (_HEADING + "\n".join(fenced) if fenced else "")


def extended(message: str, texts: Iterable[tuple[str, str]]) -> str:
    """As `joined`, for a message that may have attachments already."""
    more = joined("", texts)
    return message + (more.replace(_HEADING, "\n", 1) if _HEADING in message else more)


def split(text: str) -> tuple[str, list[str]]:
    """What the user typed, and the names of what was attached."""
    typed, _, attached = text.partition(_HEADING)
    return typed.partition(_MEANING)[0], _OPENING.findall(attached)


def with_meaning(typed: str, meaning: str) -> str:
    """A slash command, and then the words that it stands for. A face shows only the first."""
    return f"{typed}{_MEANING}{meaning}"


def has_meaning(text: str) -> bool:
    return _MEANING in text


def outputs(text: str) -> list[tuple[str, str]]:
    """The commands' outputs among what was attached. Unlike files, they cannot be read again."""
    found = _OUTPUT.findall(text.partition(_HEADING)[2])
    return [(json.loads(name), content) for name, content in found]


def _sealed(text: str) -> str:
    return re.sub(r"<(?=/?attachment\b)", "&lt;", text, flags=re.IGNORECASE)
