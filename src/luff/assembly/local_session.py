"""What one process knows of a session that the journal does not have."""

from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from luff.schemas import Shape


class LocalSession(Struct):
    has_model: bool = False  # The caller's choice of model has had its say, and does not override the session's again.
    has_chosen_mode: bool = False  # The user has set it in this process, so the caller's mode no longer counts.
    has_chosen_effort: bool = False  # The same, for the effort.
    is_only_visited: bool = False  # The caller's mode was not given for it, and can only narrow its own.
    context: object = None  # what the caller has given its tools
    output_shapes: "tuple[Shape, ...]" = ()  # of the runs that are awaited here
