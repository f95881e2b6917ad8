"""The history of an agent, in a form that belongs to no provider."""

import re
from typing import Any, Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from luff.core.effort import Effort

# A reply that is kept is whole, has reached the output limit, or was cut by Luff. Stores may hold "filtered" too.
Finish: TypeAlias = Literal["stop", "length", "cut", "filtered"]

CUT_MARK = "[This reply was cut off here.]"
NO_REPLY = "[No reply yet.]"
NO_IMAGES = "[An image is left out here, because this model cannot be shown it.]"

ENTRY_OVERHEAD = 80  # its role, its ids and its punctuation

# What is left of the strictest provider's 5 MB once the bytes are in base64.
MAX_IMAGE_BYTES = 3_750_000
_IMAGE_MAGIC = {"png": rb"\x89PNG\r\n", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8[79]a", "webp": rb"RIFF....WEBP"}


class Usage(Struct, frozen=True):
    """Tokens used, and their cost in US dollars if that is known. `input_tokens` includes the two cache counts."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | None = None
    estimated: bool = False

    def __add__(self, other: "Usage") -> "Usage":
        """A part that used no tokens has no say in the cost. Of any other, an unknown cost makes the sum unknown."""
        if not (other.input_tokens or other.output_tokens):
            cost = self.cost if self.input_tokens or self.output_tokens else None
        elif not (self.input_tokens or self.output_tokens):
            cost = other.cost
        else:
            cost = None if self.cost is None or other.cost is None else self.cost + other.cost
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cache_read_tokens=self.cache_read_tokens + other.cache_read_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
            cost=cost,
            estimated=self.estimated or other.estimated,
        )


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]


class Context(Struct, frozen=True):
    """What stands before the history in every request."""

    system: str
    tools: tuple[ToolSpec, ...] = ()
    # In the formats SQLite 2 and PostgreSQL 1, every Chat server got `NO_REPLY` between two messages that are not the
    # assistant's. Such a session goes on so, since its prefix must not change.
    has_fillers: bool = True


class Query(Context, frozen=True):
    """The context of a request whose reply is to be JSON of one shape."""

    schema: dict[str, Any] = {}


class Call(Struct, frozen=True, omit_defaults=True):
    id: str
    name: str
    arguments: dict[str, Any]
    malformed: str | None = None  # why it cannot run; its arguments are then empty
    repairs: tuple[str, ...] = ()  # If it was slightly off, what was taken for what. Its other fields are as repaired.

    def with_repairs(self, result: str) -> str:
        """A result of this call, as the model is given it."""
        return f"{result}\n[{' '.join(self.repairs)}]" if self.repairs else result


class Opaque(Struct, frozen=True):
    """Fields that a provider wants back unchanged, and that no other provider may be sent."""

    origin: str
    fields: dict[str, Any]
    is_signed: bool = True  # and so bound to all that stood before it


class Image(Struct, frozen=True):
    media_type: str
    data: bytes

    @classmethod
    def of(cls, data: bytes) -> "Image | None":
        """`data` as an image, if it is one of the kinds that every provider takes."""
        kind = next((kind for kind, magic in _IMAGE_MAGIC.items() if re.match(magic, data, re.DOTALL)), None)
        return cls(f"image/{kind}", data) if kind else None


class Input(Struct, frozen=True):
    """Content in the user's role, exactly as it is sent."""

    text: str
    images: tuple[Image, ...] = ()


class Reply(Struct, frozen=True):
    model: str
    text: str
    calls: tuple[Call, ...] = ()
    opaque: Opaque | None = None
    cut: bool = False
    effort: Effort | None = None  # that it was asked for with

    @property
    def content(self) -> str:
        """The text to send back. Providers refuse an assistant message with nothing in it."""
        if self.cut:
            return f"{self.text}\n{CUT_MARK}" if self.text.strip() else CUT_MARK
        return self.text if self.calls or self.text.strip() else NO_REPLY


class ToolResult(Struct, frozen=True):
    call: str
    name: str
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()


Entry: TypeAlias = Input | Reply | ToolResult


def size_of(entry: Entry) -> int:
    """In bytes of UTF-8, which track tokens across scripts better than characters do. An image counts as 6,000."""
    text, size = entry.text, ENTRY_OVERHEAD
    if isinstance(entry, Reply):
        for call in entry.calls:
            text += str(call.arguments)
    else:
        size += 6000 * len(entry.images)
    return size + (len(text) if text.isascii() else len(text.encode(errors="replace")))


def without_images(entry: Entry) -> Entry:
    if isinstance(entry, Reply) or not entry.images:
        return entry
    return replace(entry, text=f"{entry.text}\n{NO_IMAGES}", images=())


def estimate_tokens(characters: int) -> int:
    return (characters + 3) // 4


def storable(text: str) -> str:
    """Replace lone surrogates, which file names and arguments can hold but UTF-8 cannot."""
    return text.encode(errors="replace").decode()
