"""A tool is a typed function: its signature is the schema, and its docstring is the description."""

import functools
import inspect
import re
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar, overload

import msgspec

from luff.core.calls import Output
from luff.core.conversation import ToolSpec
from luff.errors import UsageError
from luff.threads import call_function
from luff.tools.errors import ToolError
from luff.tools.invocation import Invocation
from luff.tools.traits import described, traits_of

F = TypeVar("F", bound=Callable[..., Any])


@overload
def tool(function: F, /, *, name: str | None = None, read_only: bool = False, needs_approval: bool = False) -> F: ...
@overload
def tool(*, name: str | None = None, read_only: bool = False, needs_approval: bool = False) -> Callable[[F], F]: ...
def tool(
    function: F | None = None, /, *, name: str | None = None, read_only: bool = False, needs_approval: bool = False
) -> Any:
    """Give options to a function that is used as a tool. A function needs no decorator to be one.

    A `read_only` tool runs beside other reads, and is not held when the user steers. One that `needs_approval` is
    asked about, unless a rule or the approval mode allows it.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        # A wrapper, since a bound method takes no attributes and one function may serve with different options.
        @functools.wraps(function)
        def plain(*args: Any, **kwargs: Any) -> Any:
            return function(*args, **kwargs)

        @functools.wraps(function)
        async def awaited(*args: Any, **kwargs: Any) -> Any:
            return await function(*args, **kwargs)

        wrapper = awaited if inspect.iscoroutinefunction(function) else plain
        vars(wrapper)["luff_name"] = name
        return described(read_only=read_only, needs_approval=needs_approval)(wrapper)

    return decorate(function) if function else decorate


class Tool:
    def __init__(self, function: Callable[..., Any], description: str | None = None, *, built_in: bool = False) -> None:
        self.built_in, self.traits = built_in, traits_of(function)
        self.name: str = getattr(function, "luff_name", None) or str(getattr(function, "__name__", function))
        if not callable(function) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", self.name):
            raise UsageError(f"{function!r} cannot be a tool. Give a named function, or use luff.tool(f, name=...).")
        self._function = function
        self._injected: dict[str, Callable[[Invocation], object]] = {}
        self._optional: set[str] = set()
        try:
            self._arguments = msgspec.defstruct(self.name, self._fields(), kw_only=True, forbid_unknown_fields=True)
            schema = _schema(self._arguments)
        except (NameError, TypeError) as error:
            raise UsageError(f"Tool {self.name}: its parameters cannot be described in JSON ({error}).") from None
        if description is not None:  # A short description goes with a short schema.
            required = schema["required"]
            schema["properties"] = {name: {"type": schema["properties"][name]["type"]} for name in required}
        text = description or inspect.getdoc(function) or self.name
        self.spec = ToolSpec(self.name, re.sub(r"(?<=\S)\n(?=\w)", " ", text), schema)

    def parse(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        # Models write null for "the default", and "5" for 5.
        given = {name: value for name, value in arguments.items() if value is not None or name not in self._optional}
        try:
            return msgspec.structs.asdict(msgspec.convert(given, self._arguments, strict=False))
        except msgspec.ValidationError as error:
            expected = ", ".join(self.spec.parameters["properties"]) or "no arguments"
            raise ToolError(f"Not run: bad arguments for {self.name}: {error}. It takes: {expected}.") from None

    async def run(self, arguments: Mapping[str, Any], call: Invocation) -> Output:
        try:
            values = self.parse(arguments) | {name: get(call) for name, get in self._injected.items()}
            result = await call_function(self._function, **values)
            if isinstance(result, Output):
                return result
            text = result if isinstance(result, str) else msgspec.json.encode(result, enc_hook=str).decode()
            is_error = False
        except (Exception, SystemExit) as error:
            text = str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}"
            is_error = True
        call.output.write(text.encode(errors="replace"))
        return Output(call.output.text() or "(no output)", is_error)

    def _fields(self) -> list[Any]:
        fields: list[Any] = []
        for name, parameter in inspect.signature(self._function, eval_str=True).parameters.items():
            kind = _described(Any if parameter.annotation is parameter.empty else parameter.annotation)
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"{name} cannot be passed by name")
            if kind is Invocation:
                self._injected[name] = lambda call: call
            elif name == "context" and not self.built_in:  # For grep, it is the lines around a match.
                self._injected[name] = lambda call: call.context
            elif parameter.default is parameter.empty:
                fields.append((name, kind))
            else:
                fields.append((name, kind, parameter.default))
                self._optional.add(name)
        return fields


def _described(kind: Any) -> Any:
    """Read a plain string in `Annotated` as the parameter's description."""
    if typing.get_origin(kind) is not Annotated:
        return kind
    base, *extras = typing.get_args(kind)
    return Annotated[base, *(msgspec.Meta(description=each) if isinstance(each, str) else each for each in extras)]


def _schema(arguments: type) -> dict[str, Any]:
    (reference,), definitions = msgspec.json.schema_components([arguments])
    schema = definitions.pop(reference["$ref"].rpartition("/")[2])
    del schema["title"]
    recurring: set[str] = set()

    def plain(node: Any, within: tuple[str, ...]) -> Any:
        """Some providers follow no reference, and some refuse an enum that has no type."""
        if isinstance(node, list):
            return [plain(each, within) for each in node]
        if not isinstance(node, dict):
            return node
        if isinstance(target := node.get("$ref"), str):
            if (name := target.rpartition("/")[2]) in within:
                recurring.add(name)
                return node
            return plain(definitions[name] | {key: node[key] for key in node if key != "$ref"}, (*within, name))
        is_words = isinstance(node.get("enum"), list) and all(isinstance(each, str) for each in node["enum"])
        return {key: plain(value, within) for key, value in node.items()} | ({"type": "string"} if is_words else {})

    schema = plain(schema, ())
    # Through JSON and back, so that it equals its own journaled form.
    return dict(msgspec.json.decode(msgspec.json.encode(schema | ({"$defs": definitions} if recurring else {}))))
