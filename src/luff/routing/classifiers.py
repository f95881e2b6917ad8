"""The classifiers that ask a model. Each is a prompt, the schema of its reply, and a way from that reply to a tier."""

import json
import re
from collections.abc import Callable
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from luff import prompts
from luff.core.conversation import Query
from luff.core.text import one_line
from luff.routing.strategies import RouteRequest

REQUEST_CHARACTERS, MESSAGE_CHARACTERS, REASON_CHARACTERS = 4000, 500, 200


class _Reasoned(Struct):
    reasoning: str


class _TwoWay(_Reasoned):
    model_choice: Literal["flash", "pro"]


class _Numerical(_Reasoned):
    score: Annotated[int, Meta(ge=1, le=100)]


R = TypeVar("R", bound=_Reasoned)


class BabbleError(Exception):
    """The reply is not what was asked for."""


class Rating(Struct, frozen=True):
    hard: bool | None  # None if it is unsure
    score: float
    reason: str


class Classifier(Generic[R], Struct, frozen=True):
    prompt: str  # the name of a file in `prompts`
    reply: type[R]
    field: dict[str, Any]  # the schema of the verdict, in the keywords that every provider takes
    rate: Callable[[R], Rating]

    def query(self, *, bounded: bool) -> Query:
        """A `bounded` one keeps a small model from reasoning past its deadline. Hosted APIs refuse the keyword."""
        properties = {"reasoning": {"type": "string"} | ({"maxLength": 60} if bounded else {}), **self.field}
        schema = {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}
        return Query(prompts.classifier(self.prompt), schema=schema)

    def read(self, text: str) -> Rating:
        """A model that is not held to the schema may put a fence or a sentence around its JSON."""
        found = re.search(r"\{.*\}", text[:20_000], re.DOTALL)
        try:
            return self.rate(msgspec.json.decode(found[0] if found else text, type=self.reply, strict=False))
        except (msgspec.DecodeError, RecursionError):
            raise BabbleError(f"its reply is not the JSON that was asked for: {one_line(text, 60)!r}") from None


def two_way() -> Classifier[_TwoWay]:
    def rate(reply: _TwoWay) -> Rating:
        hard = reply.model_choice == "pro"
        return Rating(hard, float(hard), one_line(reply.reasoning, REASON_CHARACTERS))

    return Classifier("two-way", _TwoWay, {"model_choice": {"type": "string", "enum": ["flash", "pro"]}}, rate)


def numerical(threshold: int) -> Classifier[_Numerical]:
    def rate(reply: _Numerical) -> Rating:
        reason = f"{reply.score} of 100, against {threshold}: {one_line(reply.reasoning, REASON_CHARACTERS)}"
        return Rating(reply.score >= threshold, reply.score / 100, reason)

    return Classifier("numerical", _Numerical, {"score": {"type": "integer"}}, rate)


def shown(request: RouteRequest) -> str:
    """As JSON, so that nothing in a message can pass for another part."""
    earlier = [{role: one_line(text, MESSAGE_CHARACTERS)} for role, text in request.recent]
    parts = {**({"earlier": earlier} if earlier else {}), "request": one_line(request.text, REQUEST_CHARACTERS)}
    return json.dumps(parts, ensure_ascii=False)
