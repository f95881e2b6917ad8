"""What Luff and the bridge say to each other, one JSON object a line. `key` names a server, and `id` a call."""

from typing import Any, Literal, TypeAlias

from msgspec import Struct

from luff.core.conversation import Image
from luff.settings.schema import McpServer

MARK = "LUFF_MCP_BRIDGE"  # in the environment of all that a bridge starts, with its pid

Kind: TypeAlias = Literal["tool", "prompt", "resource"]


class Listing(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]
    read_only: bool
    open_world: bool


class Argument(Struct, frozen=True):
    name: str
    required: bool


class Prompt(Struct, frozen=True):
    name: str
    description: str
    arguments: tuple[Argument, ...]


class Resource(Struct, frozen=True):
    uri: str  # or a template of one, with {placeholders}
    description: str


class Offers(Struct, frozen=True):
    """What a server has for the user to pick."""

    prompts: tuple[Prompt, ...] = ()
    resources: tuple[Resource, ...] = ()


class Connect(Struct, tag=True):
    key: str
    name: str
    server: McpServer


class Call(Struct, tag=True):
    id: int
    key: str
    kind: Kind
    name: str  # of a tool or a prompt, or a resource's URI
    arguments: dict[str, Any]


class Cancel(Struct, tag=True):
    id: int


class Answer(Struct, tag=True):
    question: int
    action: Literal["accept", "decline", "cancel"]
    text: str = ""


class Listed(Struct, tag=True):
    key: str
    tools: tuple[Listing, ...]
    offers: Offers
    problems: tuple[str, ...]  # what was left out, and why


class Down(Struct, tag=True):
    key: str
    why: str


class Progress(Struct, tag=True):
    id: int
    text: str


class Result(Struct, tag=True):
    id: int
    text: str
    is_error: bool
    images: tuple[Image, ...] = ()


class Ask(Struct, tag=True):
    question: int
    calls: tuple[int, ...]  # those that it may be about, the latest last
    text: str
    options: tuple[str, ...]
    takes_text: bool  # and not only one of the options


class Withdraw(Struct, tag=True):
    question: int


Request: TypeAlias = Connect | Call | Cancel | Answer
Report: TypeAlias = Listed | Down | Progress | Result | Ask | Withdraw
