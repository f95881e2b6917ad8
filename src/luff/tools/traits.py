"""How a tool describes itself. Permissions and the faces go by this, and not by its name."""

import enum
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias, TypeVar

from msgspec import Struct

from luff.core.events import Preview
from luff.core.state.files import KnownFiles
from luff.tools.workspace import Workspace

F = TypeVar("F", bound=Callable[..., Any])

Arguments: TypeAlias = Mapping[str, Any]
Kind: TypeAlias = Literal["read", "search", "edit", "command", "delegate", "tasks", "plan", "dialogue", "other"]


class Need(enum.Flag):
    """What a tool needs permission for. `permissions.py` has the rule for each."""

    NOTHING = 0  # Rules can still name the tool as a whole.
    LIST = enum.auto()  # It shows the names under its argument `path`.
    READ = enum.auto()  # It depends on what its argument `path` holds.
    WRITE = enum.auto()  # It changes the file that its argument `path` names.
    COMMAND = enum.auto()  # It runs its argument `command` in a shell.
    WEB = enum.auto()  # It fetches its argument `url`.
    CORE = enum.auto()  # Nothing: it runs no function, and the core answers it.
    STEERING = enum.auto()  # Nothing: it takes up calls that are judged by themselves.

    PATH = LIST | READ | WRITE


def first_of(*names: str) -> Callable[[Arguments], object]:
    """A subject: the first of these arguments that the call has."""
    return lambda arguments: next((arguments[name] for name in names if arguments.get(name)), "")


class Traits(Struct, frozen=True, kw_only=True):
    verb: str = ""  # A call is shown as this and its subject. Without one, it is shown as its name and arguments.
    # It gets the arguments as the model wrote them, which may be wrong in any way.
    subject: Callable[[Arguments], object] = first_of("command", "pattern", "path", "id", "title", "task", "name")
    kind: Kind = "other"
    needs: Need = Need.NOTHING
    read_only: bool | Callable[[Arguments], bool] = False  # A read runs beside others, and no steer holds it.
    needs_approval: bool = False  # for a tool whose `needs` do not say when to ask
    # What the user is shown when they are asked. It raises what the call would, so that nobody approves a miss.
    preview: Callable[[Workspace, KnownFiles, Arguments], Preview] | None = None
    rewrite: Callable[[bytes, Arguments], bytes] | None = None  # what a call makes of a file, for an editor's diff

    def only_reads(self, arguments: Arguments) -> bool:
        return self.read_only(arguments) if callable(self.read_only) else self.read_only


def described(
    verb: str = "",
    *,
    subject: Callable[[Arguments], object] | None = None,
    kind: Kind = "other",
    needs: Need = Need.NOTHING,
    read_only: bool | Callable[[Arguments], bool] = False,
    needs_approval: bool = False,
    preview: Callable[[Workspace, KnownFiles, Arguments], Preview] | None = None,
    rewrite: Callable[[bytes, Arguments], bytes] | None = None,
) -> Callable[[F], F]:
    """Give a tool's function its `Traits`."""
    traits = Traits(
        verb=verb,
        subject=subject or Traits().subject,
        kind=kind,
        needs=needs,
        read_only=read_only,
        needs_approval=needs_approval,
        preview=preview,
        rewrite=rewrite,
    )

    def decorate(function: F) -> F:
        vars(function)["luff_traits"] = traits
        return function

    return decorate


def traits_of(function: object) -> Traits:
    return getattr(function, "luff_traits", Traits())
