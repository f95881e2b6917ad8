"""A run whose answer has to fit a type or a JSON Schema, and comes back as a value of that."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from luff import schemas
from luff.assembly.builder import LocalSession
from luff.core.events import Terms
from luff.core.features.output import INVALID
from luff.core.result import Result


async def run_typed(run_on: Callable[[Terms], Awaitable[Result]], output: object, local: LocalSession) -> Result:
    """The journal has only the schema. A runner in this process finds the type's own checks in `local`."""
    shape = schemas.shape_of(output)
    local.output_shapes += (shape,)
    try:
        result = await run_on(Terms(output_schema=shape.schema))
    finally:
        others = list(local.output_shapes)
        others.remove(shape)
        local.output_shapes = tuple(others)
    if result.outcome != "completed":
        return result
    if fault := schemas.fault_in(result.answer, shape):  # Another process ran it, and knew only the schema.
        return replace(result, outcome="failed", reason=INVALID, error=fault, output=None)
    return replace(result, output=shape.build(result.answer))
