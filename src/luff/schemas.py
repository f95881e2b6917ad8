"""What an answer is held to: a JSON Schema, or a Python type that has one."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import jsonschema
import msgspec
import referencing
import referencing.exceptions
from msgspec import Struct

from luff.core.text import one_line
from luff.errors import UsageError

MAX_BYTES = 100_000
FAULTS_TOLD = 5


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
        jsonschema.validators.validator_for(schema).check_schema(schema)
    except jsonschema.SchemaError as error:
        raise UsageError(f"The output's schema is not valid, at {error.json_path}: {error.message[:300]}") from None
    except (msgspec.MsgspecError, TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"The output's schema is not a JSON object: {error}") from None
    keywords = jsonschema.validators.validator_for(schema).VALIDATORS
    if schema and not schema.keys() & keywords.keys():
        raise UsageError(
            "The output's schema has no keyword such as `type`, so any answer would fit. Is it an example?"
        )
    return schema


def fault_in(text: str, shape: Shape) -> str | None:
    """Why this answer will not do. A reference to another document is never fetched."""
    try:
        value = msgspec.json.decode(text)
        kind = jsonschema.validators.validator_for(shape.schema)
        errors = kind(shape.schema, registry=referencing.Registry()).iter_errors(value)
        faults = [f"At {it.json_path}: {one_line(it.message, 300)}." for it in itertools.islice(errors, FAULTS_TOLD)]
    except (msgspec.DecodeError, RecursionError) as error:
        return f"It is not JSON: {error}."
    except referencing.exceptions.Unresolvable as error:
        return f"The schema refers to something that it does not hold: {one_line(str(error), 200)}."
    if faults:
        return " ".join(faults)
    try:
        shape.build(text)
    except Exception as error:  # It is the caller's own validator.
        return one_line(str(error), 1500)
    return None
