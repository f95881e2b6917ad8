"""What a text can name for Luff to expand: `@name`, or a slash command."""

import re

from msgspec import Struct

_MENTION = re.compile(r'(?<!\S)@(?:"([^"\n]+)"|(\S+))')


class Mentionable(Struct, frozen=True):
    """Something other than a file that `@name` attaches."""

    name: str
    description: str


class PromptCommand(Struct, frozen=True):
    """A slash command that stands for a message."""

    name: str
    description: str
    hint: str = ""  # at what may follow its name


def mentions(text: str) -> list[str]:
    """What follows each @, as it is written."""
    return [match[1] or match[2] for match in _MENTION.finditer(text)]


def may_expand(text: str) -> bool:
    """Whether it looks like a slash command, or mentions something that looks like `SERVER:URI`."""
    return text.startswith("/") or any(":" in bare(mention) for mention in mentions(text))


def bare(mention: str) -> str:
    """Without the punctuation of the sentence around it."""
    return mention.rstrip(".,;:!?)")
