"""Calls that are slightly off, put right before they are recorded.

So permissions, hooks and approvals only ever see the call that will run. A call is changed only where it could not
work as written and one reading fits. Its `repairs` tell the model what was taken for what.
"""

import contextlib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from luff.core.conversation import Call, ToolSpec, storable
from luff.providers import loose_json
from luff.tools import lookalikes, other_names, toolbox
from luff.tools.other_names import folded, is_among
from luff.tools.traits import Need

Schema = Mapping[str, Any]

MAX_REPAIRS_TOLD = 10
MAX_NAME = 200  # characters, with what a template has put around it

# What a chat template puts around a name, once its punctuation has become underscores.
_WRAPPING = re.compile(r"^(functions|default_api)_|__channel__\w*$")
_ENVELOPES = ("arguments", "parameters", "input", "args")
_JSON_TYPES = {dict: "object", list: "array", str: "string", int: "integer"}


def repaired(call: Call, tools: Sequence[ToolSpec], root: Path) -> Call:
    """`tools` are those that the model was offered, and `root` is the workspace."""
    tool = None if call.malformed else _tool_meant(call.name, tools)
    if tool is None:
        return call
    repair = _Repair(tool.name if _is_built_in(tool) else "")
    if tool.name != call.name:
        repair.notes.append(f"The tool `{call.name}` was taken for `{tool.name}`.")
    arguments = repair.of_arguments(call.arguments, tool.parameters)
    arguments = repair.of_path(arguments, root)
    if not repair.notes:
        return call
    told = list(dict.fromkeys([*call.repairs, *repair.notes]))[:MAX_REPAIRS_TOLD]
    return replace(call, name=tool.name, arguments=arguments, repairs=tuple(told))


def _tool_meant(name: str, tools: Sequence[ToolSpec]) -> ToolSpec | None:
    if exact := next((tool for tool in tools if tool.name == name), None):
        return exact
    if len(name) > MAX_NAME:
        return None
    bare = _WRAPPING.sub("", name)
    alike = [tool for tool in tools if folded(tool.name) == folded(bare)]
    meant = alike or [
        tool for tool in tools if is_among(bare, other_names.TOOLS.get(tool.name, "")) and _is_built_in(tool)
    ]
    return meant[0] if len(meant) == 1 else None


def _is_built_in(tool: ToolSpec) -> bool:
    """A user's tool may have a built-in's name. A small model is offered only a built-in's required parameters."""
    if tool.name not in toolbox.BUILT_IN:
        return False
    own = toolbox.assemble([tool.name], (), None)[tool.name].spec.parameters
    short = {name: {"type": own["properties"][name].get("type")} for name in own.get("required", ())}
    return tool.parameters.get("properties") in (own["properties"], short)


class _Repair:
    def __init__(self, built_in: str) -> None:
        """`built_in` is the tool's name, or empty for a tool that is not Luff's own."""
        self.notes: list[str] = []
        self._built_in = built_in

    def of_arguments(self, arguments: dict[str, Any], schema: Schema) -> dict[str, Any]:
        fields = _fields(schema)
        if len(arguments) == 1 and fields:
            ((name, inside),) = arguments.items()
            is_envelope = name in _ENVELOPES and name not in fields and _cannot_work(arguments, schema)
            if is_envelope and isinstance(inside := _parsed(inside), dict):
                self.notes.append(f"What `{name}` held was taken for the arguments.")
                arguments = inside
        return self._of_object(arguments, schema)

    def of_path(self, arguments: dict[str, Any], root: Path) -> dict[str, Any]:
        needs, path = toolbox.traits_named(self._built_in).needs, arguments.get("path")
        if not (needs & Need.PATH and isinstance(path, str)):
            return arguments
        meant = lookalikes.path_meant(root, path, may_be_new=needs == Need.WRITE)
        if meant == path or storable(meant) != meant:
            return arguments
        self.notes.append(f"The path was taken for {meant!a}, which looks the same.")
        return arguments | {"path": meant}

    def _of_object(self, given: dict[str, Any], schema: Schema) -> dict[str, Any]:
        fields, made = _fields(schema), dict(given)
        unknown = [name for name in given if name not in fields] if _cannot_work(given, schema) else []
        readings = {name: self._field_meant(name, given, fields) for name in unknown}
        values: dict[str, list[object]] = {}
        for field, value in filter(None, readings.values()):
            values.setdefault(field, [given.get(field, value)]).append(value)
        for name, reading in readings.items():
            if reading and all(value == reading[1] for value in values[reading[0]]):
                del made[name]
                made[reading[0]] = reading[1]
                self.notes.append(f"`{name}` was taken for `{reading[0]}`.")
            elif not reading and is_among(name, other_names.WITHOUT_EFFECT.get(self._built_in, "")):
                del made[name]
                self.notes.append(f"`{name}` is not a parameter, and was left out.")
        return {name: self._of_value(name, value, fields.get(name)) for name, value in made.items()}

    def _field_meant(self, name: str, given: dict[str, Any], fields: Schema) -> tuple[str, object] | None:
        """The field that an unknown name stands for, with its value."""
        aliases = other_names.PARAMETERS.get(self._built_in, {})
        alike = [field for field in fields if folded(field) == folded(name)]
        meant = alike or [field for field in fields if is_among(name, aliases.get(field, ""))]
        if len(meant) == 1:
            return meant[0], given[name]
        translation = other_names.translated(self._built_in, name, given[name], given)
        return translation if translation and translation[0] in fields else None

    def _of_value(self, name: str, value: object, schema: object) -> object:
        choices = _choices(schema)
        if choices and not _fitting(value, choices):
            value = self._converted(name, value, choices)
        fitting = _fitting(value, choices)
        if len(fitting) != 1:
            return value
        if isinstance(value, dict):
            return self._of_object(value, fitting[0])
        if isinstance(value, list):
            return [self._of_value(name, item, fitting[0].get("items")) for item in value]
        words = fitting[0].get("enum")
        if isinstance(value, str) and isinstance(words, list) and value not in words:
            alike = [word for word in words if isinstance(word, str) and folded(word) == folded(value)]
            if len(alike) == 1:
                self.notes.append(f"In `{name}`, {json.dumps(value)} was taken for {json.dumps(alike[0])}.")
                return alike[0]
        return value

    def _converted(self, name: str, value: object, choices: list[Schema]) -> object:
        """`value` is of a type that the schema does not take."""
        match value:
            case str() if isinstance(parsed := _parsed(value), list | dict) and _fitting(parsed, choices):
                self.notes.append(f"`{name}` was a string, and was taken for the JSON that it held.")
                return parsed
            case str() if re.fullmatch(r"[\w./-]+", value) and _take_only("array", choices):
                self.notes.append(f"`{name}` was taken for a list of one.")
                return [value]
            case int() if not isinstance(value, bool) and _take_only("string", choices):
                self.notes.append(f"`{name}` was a number, and was taken for its digits.")
                return str(value)
            case ["bash" | "sh", "-c" | "-lc", str(script)] if (self._built_in, name) == ("shell", "command"):
                self.notes.append("`command` was a list, and was taken for the script in it.")
                return script
        return value


def _fields(schema: Schema) -> Schema:
    fields = schema.get("properties")
    return fields if isinstance(fields, dict) else {}


def _cannot_work(given: Mapping[str, Any], schema: Schema) -> bool:
    """Whether an unknown name is an error. A schema that is open to more fields may have a use for it."""
    required = schema.get("required")
    lacks_one = isinstance(required, list) and any(isinstance(name, str) and name not in given for name in required)
    return schema.get("additionalProperties") is False or lacks_one


def _choices(schema: object) -> list[Schema]:
    """The forms that a value may have, each with one `type`. There are none if the schema leaves that open."""
    match schema:
        case {"type": str()} if isinstance(schema, dict):
            return [schema]
        case {"type": list(types)} if isinstance(schema, dict):
            return [schema | {"type": each} for each in types]
        case {"anyOf": list(members)} | {"oneOf": list(members)}:
            forms = [_choices(member) for member in members]
            return [form for each in forms for form in each] if all(forms) else []
    return []


def _fitting(value: object, choices: list[Schema]) -> list[Schema]:
    return [each for each in choices if each["type"] == _JSON_TYPES.get(type(value))]


def _take_only(kind: str, choices: list[Schema]) -> bool:
    return [each["type"] for each in choices if each["type"] != "null"] == [kind]


def _parsed(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with contextlib.suppress(ValueError):
            return loose_json.read(value)
    return value
