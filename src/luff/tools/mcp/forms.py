"""In the bridge: a server's request for input, as a series of plain questions that every face can show.

A form with one field is one question. With more, the fields that must be filled are asked for, and then the user sees
all the values before any is sent. A program may answer any of these questions with the whole form, as a JSON object.
"""

import contextlib
import datetime
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Protocol

import msgspec
from mcp import types

from luff.core.text import one_line

ACCEPT, SEND, EDIT, SKIP, DECLINE = "Accept", "Send", "Go through the fields", "Leave it empty", "Decline"
OPENED, YES, NO = "I have opened it", "Yes", "No"
MAX_FIELDS, MAX_OPTIONS, MAX_ATTEMPTS = 50, 20, 5

_BOOLEANS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}
_FORMATS: dict[str, tuple[str, Callable[[str], object]]] = {
    "email": ("an email address", re.compile(r"[^@\s]+@[^@\s]+").fullmatch),
    "uri": ("a URL", re.compile(r"[A-Za-z][\w+.-]*:\S+").fullmatch),
    "date": ("a date, such as 2030-12-31", datetime.date.fromisoformat),
    "date-time": ("a time, such as 2030-12-31T09:00:00Z", datetime.datetime.fromisoformat),
}


class NoAnswerError(Exception):
    def __init__(self, action: Literal["decline", "cancel"]) -> None:
        self.action: Literal["decline", "cancel"] = action


class Ask(Protocol):
    async def __call__(self, text: str, options: Sequence[str], *, takes_text: bool) -> str:
        """Raises `NoAnswerError`."""


class _WholeFormError(Exception):
    """No further question is needed."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.values = values


class _Option(msgspec.Struct):
    const: Any


class _Choices(msgspec.Struct, rename="camel"):
    one_of: list[_Option] | None = None
    any_of: list[_Option] | None = None
    enum: list[Any] | None = None
    enum_names: list[Any] | None = None


class _FieldShape(_Choices):
    items: _Choices | None = None
    default: str | bool | int | float | list[str] | None = None


class _FormShape(msgspec.Struct):
    """As much of the protocol's schema as the questions count on."""

    properties: dict[str, _FieldShape] | None = None
    required: list[str] | None = None


def _is_a_form(schema: object) -> bool:
    try:
        msgspec.convert(schema, _FormShape)
    except msgspec.ValidationError:
        return False
    return True


async def answered(request: types.ElicitRequestParams, ask: Ask) -> types.ElicitResult:
    message = one_line(request.message, 2000)
    try:
        if isinstance(request, types.ElicitRequestURLParams):
            if not re.fullmatch(r"https?://[!-~]{1,4000}", request.url):
                raise NoAnswerError("decline")
            text = f"{message}\nOpen this address in your browser, if you trust it: {request.url}"
            await _Form(text, {}, ask).choice("", [OPENED])
            return types.ElicitResult(action="accept")
        if not _is_a_form(request.requested_schema):
            raise NoAnswerError("decline")
        return types.ElicitResult(action="accept", content=await _Form(message, request.requested_schema, ask).filled())
    except _WholeFormError as whole:
        return types.ElicitResult(action="accept", content=whole.values)
    except NoAnswerError as error:
        return types.ElicitResult(action=error.action)


class _Field:
    def __init__(self, name: str, schema: Mapping[str, Any], *, required: bool) -> None:
        self.name, self.required, self._schema = name, required, schema
        self.label = one_line(str(schema.get("title") or name))
        self.default = schema.get("default")
        self._type = schema.get("type", "string")
        self._choices = _choices(schema.get("items") or {} if self._type == "array" else schema)

    @property
    def options(self) -> list[str]:
        return [YES, NO] if self._type == "boolean" else list(self._choices)[:MAX_OPTIONS]

    @property
    def takes_text(self) -> bool:
        return self._type == "array" or not self.options or len(self._choices) > MAX_OPTIONS

    @property
    def question(self) -> str:
        description = one_line(str(self._schema.get("description") or ""), 300)
        form = "one or more, with commas between them" if self._type == "array" else self._format[0]
        return self.label + (f": {description}" if description else "") + (f" ({form})" if form else "")

    def shown(self, value: Any) -> str:
        if isinstance(value, bool):
            return YES if value else NO
        if isinstance(value, list):
            return ", ".join(map(self.shown, value))
        return next((label for label, each in self._choices.items() if each == value), one_line(str(value), 2000))

    def parsed(self, text: str) -> Any:
        """Raises `ValueError`, with what the value must be."""
        text = text.strip()
        if self._type == "array":
            words = [text] if text in self._choices else [word.strip() for word in text.split(",")]
            return self.checked([self._choices.get(word, word) for word in words if word])
        if self._choices:
            return self.checked(self._choices.get(text, text))
        if self._type == "boolean":
            return self.checked(_BOOLEANS.get(text.lower()))
        if self._type in ("integer", "number"):
            for number in (int, float):
                try:
                    value = number(text)
                except ValueError:
                    continue
                return self.checked(value)
        return self.checked(text)

    def checked(self, value: Any) -> Any:
        if self._type == "array":
            self._require(isinstance(value, list) and all(isinstance(it, str) for it in value), "be a list")
            self._check_range(len(value), "minItems", "maxItems", "have {} items")
        elif self._type == "boolean":
            self._require(isinstance(value, bool), "be yes or no")
        elif self._type == "integer":
            self._require(type(value) is int, "be a whole number")
            self._check_range(value, "minimum", "maximum", "be {}")
        elif self._type == "number":
            self._require(type(value) is int or (type(value) is float and math.isfinite(value)), "be a number")
            self._check_range(value, "minimum", "maximum", "be {}")
        else:
            self._require(isinstance(value, str), "be text")
            self._check_range(len(value), "minLength", "maxLength", "have {} characters")
            self._require(self._has_format(value), f"be {self._format[0]}")
        for each in (value if isinstance(value, list) else [value]) if self._choices else ():
            self._require(each in self._choices.values(), f"be one of: {one_line(', '.join(self._choices), 1000)}")
        return value

    @property
    def _format(self) -> tuple[str, Callable[[str], object]]:
        return _FORMATS.get(str(self._schema.get("format")), ("", lambda text: True))

    def _has_format(self, text: str) -> bool:
        try:
            return bool(self._format[1](text))
        except ValueError:
            return False

    def _check_range(self, size: float, least_key: str, most_key: str, wording: str) -> None:
        if isinstance(least := self._schema.get(least_key), int | float):
            self._require(size >= least, wording.format(f"at least {least}"))
        if isinstance(most := self._schema.get(most_key), int | float):
            self._require(size <= most, wording.format(f"at most {most}"))

    def _require(self, holds: bool, what: str) -> None:
        if not holds:
            raise ValueError(f"{self.label} must {what}.")


class _Form:
    def __init__(self, message: str, schema: Mapping[str, Any], ask: Ask) -> None:
        self._message, self._ask = message, ask
        properties, required = schema.get("properties") or {}, schema.get("required") or ()
        if len(properties) > MAX_FIELDS:
            raise NoAnswerError("decline")
        self._fields = [_Field(name, each, required=name in required) for name, each in properties.items()]
        self._values = {field.name: field.default for field in self._fields if field.default is not None}

    async def filled(self) -> dict[str, Any]:
        if not self._fields:
            await self.choice("", [ACCEPT])
        elif len(self._fields) == 1:
            await self._fill(self._fields[0])
        else:
            for field in self._fields:
                if field.required and field.name not in self._values:
                    await self._fill(field)
            while await self.choice(self._overview(), [SEND, EDIT]) == EDIT:
                for field in self._fields:
                    await self._fill(field)
        return self._values

    async def choice(self, text: str, options: Sequence[str]) -> str:
        def chosen(answer: str) -> str:
            if found := next((option for option in options if option.lower() == answer.strip().lower()), None):
                return found
            raise ValueError(f"The answer must be one of: {', '.join([*options, DECLINE])}.")

        return str(await self._until_valid(text, options, chosen, takes_text=False))

    def _overview(self) -> str:
        filled = [f"{it.label}: {it.shown(self._values[it.name])}" for it in self._fields if it.name in self._values]
        empty = [field.label for field in self._fields if field.name not in self._values]
        return "\n".join([*filled, *([f"Left empty: {', '.join(empty)}"] if empty else [])])

    async def _fill(self, field: _Field) -> None:
        # What each option that is not one of the field's own stands for.
        special: dict[str, Any] = {}
        if field.name in self._values:
            special[f"Keep: {one_line(field.shown(self._values[field.name]))}"] = self._values[field.name]
        if not field.required:
            special[SKIP] = None

        def value_of(answer: str) -> Any:
            return special[answer] if answer in special else field.parsed(answer)

        options = [*special, *field.options]
        value = await self._until_valid(field.question, options, value_of, takes_text=field.takes_text)
        if value is None:
            self._values.pop(field.name, None)
        else:
            self._values[field.name] = value

    async def _until_valid(
        self, text: str, options: Sequence[str], read: Callable[[str], Any], *, takes_text: bool
    ) -> Any:
        """The attempts are limited, since a program may give the same answer for ever."""
        complaint = ""
        for _ in range(MAX_ATTEMPTS):
            question = "\n".join(filter(None, [self._message, text, complaint]))
            answer = await self._ask(question, list(dict.fromkeys([*options, DECLINE])), takes_text=takes_text)
            if answer.strip().lower() == DECLINE.lower() and answer not in options:
                raise NoAnswerError("decline")
            try:
                self._take_whole_form(answer)
                return read(answer)
            except ValueError as error:
                complaint = str(error)
        raise NoAnswerError("cancel")

    def _take_whole_form(self, answer: str) -> None:
        given: dict[str, Any] = {}
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            given = msgspec.json.decode(answer, type=dict[str, Any])
        fields = {field.name: field for field in self._fields}
        if not (given and given.keys() <= fields.keys()):
            return
        values = self._values | {name: fields[name].checked(value) for name, value in given.items()}
        if missing := [field.name for field in self._fields if field.required and field.name not in values]:
            raise ValueError(f"The form also needs: {', '.join(missing)}.")
        raise _WholeFormError(values)


def _choices(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Each value under its label. The protocol has three ways to write them."""
    if titled := schema.get("oneOf") or schema.get("anyOf"):
        pairs = [(each.get("title") or each["const"], each["const"]) for each in titled]
    else:
        values = schema.get("enum") or ()
        pairs = list(zip(schema.get("enumNames") or values, values, strict=False))
    return {one_line(str(label)): value for label, value in pairs}
