"""The commands of a session, each declared once.

A command is a method of `Session`, whose parameters are its fields. From its line in `COMMANDS` come a line of
`--input-format stream-json` (`cli/command_lines.py`), a route (`server/commands.py`) and slash commands
(`terminal/commands.py`).
"""

import functools
import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from luff.core.events import Budget
from luff.errors import UsageError
from luff.session import Session

MODEL_NAME = r"^[^\x00-\x1f]*$"


class Route(Struct, frozen=True):
    method: Literal["GET", "POST", "PATCH", "DELETE"]
    path: str  # after /sessions/{session}. What it has in braces is a field. The others are the body, or a GET's query.
    name: str
    status: int = 200  # Unless it is 204, a command that returns nothing is answered with the session.
    result_key: str | None = None  # A result that is no object or list is put in an object, under this key.


class Slash(Struct, frozen=True):
    usage: str  # What follows the name, if anything does, is the command's first field.
    summary: str
    fields: Mapping[str, Any] = field(default_factory=dict)  # the values of others


class Command(Struct, frozen=True, eq=False):
    name: str  # the `type` of its line of standard input
    method: Callable[..., Awaitable[Any]]
    route: Route | None = None
    slashes: tuple[Slash, ...] = ()
    only_the_user: str | None = None  # It ends "Only the user …", if a process that an agent started may not give it.

    @property
    def parameters(self) -> list[inspect.Parameter]:
        _self, *parameters = inspect.signature(self.method).parameters.values()
        return parameters

    def leaves_no_event(self, fields: Mapping[str, Any]) -> bool:
        """Then only its result tells what there is to know."""
        only_asks = self.route is not None and self.route.method == "GET"
        return (
            only_asks
            or self.method in (Session.fork, Session.bring_back, Session.discard_worktree)
            or bool(fields.get("preview"))
        )

    async def run(self, session: Session, fields: Mapping[str, Any]) -> Any:
        return await self.method(session, **fields)


COMMANDS = [
    Command(
        "send",
        Session.send,
        Route("POST", "/messages", "send_message", status=202),
        slashes=(
            Slash("/now TEXT", "Steer at once, cutting the reply", {"when": "now"}),
            Slash("/batch TEXT", "Steer once this step's calls have all run", {"when": "batch"}),
            Slash("/pin TEXT", "Give a standing rule, which survives every compaction", {"pin": True}),
        ),
    ),
    Command("commands", Session.commands, Route("GET", "/commands", "list_commands")),
    Command("edit", Session.edit, Route("PATCH", "/messages/{id}", "edit_message")),
    Command("withdraw", Session.withdraw, Route("DELETE", "/messages/{id}", "withdraw_message")),
    Command("cancel", Session.cancel, Route("POST", "/cancel", "cancel", result_key="cancelled")),
    Command(
        "answer",
        Session.answer,
        Route("POST", "/questions/{id}", "answer_question"),
        only_the_user="answers questions",
    ),
    Command(
        "resume",
        Session.resume,
        Route("POST", "/resume", "resume"),
        slashes=(Slash("/continue", "Go on after a pause, a cancel or a failure"),),
    ),
    Command(
        "compact",
        Session.compact,
        Route("POST", "/compact", "compact", status=202),
        slashes=(Slash("/compact [FOCUS]", "Summarise the conversation, to make room"),),
    ),
    Command("typing", Session.typing, Route("POST", "/typing", "typing", result_key="changed")),
    Command("hurry", Session.hurry, Route("POST", "/hurry", "hurry", result_key="hurried")),
    Command(
        "pause",
        Session.pause,
        Route("POST", "/pause", "pause", result_key="paused"),
        slashes=(Slash("/pause", "Suspend commands, and start nothing until /continue"),),
    ),
    Command(
        "forbid",
        Session.forbid,
        Route("POST", "/standing", "forbid", status=201),
        slashes=(Slash("/forbid RULE", "Never change this path, or run this command, in this session"),),
    ),
    Command("standing", Session.standing, Route("GET", "/standing", "list_standing_orders")),
    Command(
        "lift",
        Session.lift,
        Route("DELETE", "/standing/{id}", "lift", status=204),
        slashes=(Slash("/lift ID", "Take back a pin or a forbid. /standing lists them"),),
        only_the_user="lifts standing orders",
    ),
    Command(
        "save_standing",
        Session.save_standing,
        Route("POST", "/standing/{id}/save", "save_standing_order", result_key="path"),
        only_the_user="saves standing orders",
    ),
    Command("permissions", Session.permissions, Route("GET", "/permissions", "list_permissions")),
    Command(
        "allow", Session.allow, Route("POST", "/permissions", "allow", status=204), only_the_user="gives permissions"
    ),
    Command("revoke", Session.revoke, Route("POST", "/permissions/revoke", "revoke", status=204)),
    Command(
        "rename",
        Session.rename,
        Route("POST", "/title", "rename"),
        slashes=(Slash("/rename TITLE", "Give this session another title"),),
    ),
    Command("model", Session.set_model),
    Command("effort", Session.set_effort),
    Command("configure", Session.configure, Route("PATCH", "", "change_session")),
    Command("clear_goal", Session.clear_goal, Route("DELETE", "/goal", "clear_goal", status=204)),
    Command("stop_job", Session.stop_job, Route("DELETE", "/jobs/{call}", "stop_job", status=204)),
    Command(
        "write_job",
        Session.write_job,
        Route("POST", "/jobs/{call}", "write_job", status=204),
        only_the_user="types into jobs",
    ),
    Command("diff", Session.diff, Route("GET", "/diff", "get_diff"), only_the_user="reads diffs"),
    Command("undo", Session.undo, Route("POST", "/undo", "undo"), only_the_user="undoes changes"),
    Command("redo", Session.redo, Route("POST", "/redo", "redo"), only_the_user="redoes changes"),
    Command("points", Session.points, Route("GET", "/points", "list_points")),
    Command("rewind", Session.rewind, Route("POST", "/rewind", "rewind"), only_the_user="rewinds a session"),
    Command("fork", Session.fork, Route("POST", "/fork", "fork", status=201), only_the_user="forks a session"),
    Command(
        "enter_worktree",
        Session.enter_worktree,
        Route("POST", "/worktree", "enter_worktree", status=201),
        only_the_user="moves a session",
    ),
    Command(
        "worktree_diff",
        Session.worktree_diff,
        Route("GET", "/worktree", "get_worktree_diff"),
        only_the_user="reads diffs",
    ),
    Command(
        "bring_back",
        Session.bring_back,
        Route("POST", "/worktree/bring-back", "bring_back"),
        only_the_user="brings a worktree's changes back",
    ),
    Command(
        "discard_worktree",
        Session.discard_worktree,
        Route("POST", "/worktree/discard", "discard_worktree"),
        only_the_user="discards a worktree",
    ),
]


class StrictBudget(Budget, frozen=True, forbid_unknown_fields=True):
    """For each turn, within the limits of whoever runs it."""


ModelName = Annotated[str, Meta(min_length=1, max_length=1000, pattern=MODEL_NAME)]

# The library takes more for these than JSON may give: an image's path, or a model as an object.
_IN_JSON: dict[str, Any] = {"images": list[bytes], "model": ModelName, "budget": StrictBudget}


@functools.cache
def fields_of(command: Command, without: tuple[str, ...] = ()) -> type[Struct]:
    """Its fields as JSON gives them."""
    fields: list[Any] = []
    for parameter in command.parameters:
        kind = _IN_JSON.get(parameter.name, parameter.annotation)
        if parameter.name in without:
            continue
        if parameter.default is parameter.empty:
            fields.append((parameter.name, kind))
        else:
            fields.append((parameter.name, kind | None if parameter.default is None else kind, parameter.default))
    name = command.name.title().replace("_", "")
    return msgspec.defstruct(name, fields, kw_only=True, forbid_unknown_fields=True)


def parse(command: Command, given: object, without: tuple[str, ...] = ()) -> dict[str, Any]:
    """The fields for `Command.run`, from decoded JSON."""
    try:
        fields = msgspec.structs.asdict(msgspec.convert(given, fields_of(command, without)))
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UsageError(f"{str(error)[:500]}.") from None
    if budget := fields.get("budget"):
        fields["budget"] = Budget(**msgspec.structs.asdict(budget))
    return fields
