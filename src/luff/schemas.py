"""What an answer is held to: a JSON Schema, or a Python type that has one.

The validator is one whose patterns take a bounded time. With Python's own, one could stop the whole process.
"""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import jsonschema_rs
import msgspec
from msgspec import Struct

from luff.core.text import one_line
from luff.errors import UsageError

MAX_BYTES = 100_000
FAULTS_TOLD = 5
# One of these is in any schema that says something of its value as a whole.
_KEYWORDS = {"type", "properties", "required", "items", "enum", "const", "anyOf", "oneOf", "allOf", "$ref", "pattern"}


class Shape(Struct, frozen=True):
    schema: dict[str, Any]
    build: Callable[[str], object] = msgspec.json.decode  # from JSON that fits it. It raises if that is not enough.


def shape_of(wanted: Any) -> Shape:
    if isinstance(wanted, Mapping):
        return Shape(checked(wanted))
    try:
        if not hasattr(wanted, "__pydantic_validator__"):
            decoder: msgspec.json.Decoder[object] = msgspec.json.Decoder(wanted)
            return Shape(checked(msgspec.json.schema(wanted)), decoder.decode)
    except TypeError:  # It may hold one of Pydantic's types, as list[Model] does.
        pass
    import pydantic

    try:
        adapter: pydantic.TypeAdapter[object] = pydantic.TypeAdapter(wanted)
        return Shape(checked(adapter.json_schema()), adapter.validate_json)
    except (pydantic.PydanticUserError, TypeError) as error:
        raise UsageError(
            f"`output` is a JSON Schema, or a type that JSON can hold. {one_line(str(error), 200)}"
        ) from None


def checked(given: object) -> dict[str, Any]:
    try:
        if len(encoded := msgspec.json.encode(given)) > MAX_BYTES:
            raise UsageError(f"The output's schema is over {MAX_BYTES // 1000} kB.")
        schema: dict[str, Any] = msgspec.json.decode(encoded, type=dict[str, Any])
        _validator(schema)
    except jsonschema_rs.ValidationError as error:
        raise UsageError(f"The output's schema is not valid. {_told(error)}") from None
    except (msgspec.MsgspecError, TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"The output's schema is not a JSON object: {error}") from None
    if schema and not schema.keys() & _KEYWORDS:
        raise UsageError(
            "The output's schema has no keyword such as `type`, so any answer would fit. Is it an example?"
        )
    return schema


def fault_in(text: str, shape: Shape) -> str | None:
    """Why this answer will not do."""
    try:
        errors = _validator(shape.schema).iter_errors(msgspec.json.decode(text))
        faults = [_told(error) for error in itertools.islice(errors, FAULTS_TOLD)]
    except (msgspec.DecodeError, RecursionError, ValueError) as error:
        return f"It is not JSON that can be read: {error}."
    if faults:
        return " ".join(faults)
    try:
        shape.build(text)
    except Exception as error:  # It is the caller's own validator.
        return one_line(str(error), 1500)
    return None


def _validator(schema: dict[str, Any]) -> "jsonschema_rs.Validator":
    def refuse(address: str) -> Any:
        raise ValueError("another document is never fetched")

    return jsonschema_rs.validator_for(schema, retriever=refuse, validate_formats=False)


def _told(error: jsonschema_rs.ValidationError) -> str:
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.instance_path)
    return f"At ${place}: {one_line(error.message, 300)}."
