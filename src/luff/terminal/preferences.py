"""`/settings`: the user's own settings, as a list to search and change."""

import functools
import json
import operator
from typing import Any, get_args

import msgspec
from msgspec import Struct

from luff.core.chain import OnFailure
from luff.core.events import ApprovalMode, When
from luff.errors import UsageError
from luff.routing import policy
from luff.settings import files
from luff.settings.home import store_location
from luff.settings.schema import Settings, parse
from luff.store import open_store
from luff.terminal.controller import Controller
from luff.terminal.menu import Choice


class _Entry(Struct, frozen=True):
    about: str
    kind: type | tuple[object, ...]  # the type of its value, or the values that it can have
    needs_restart: bool = False


_SWITCH = (True, False)
ENTRIES = {
    "model.name": _Entry("The model or chain, here and in new sessions", str),
    "approvalMode": _Entry("What runs unasked, here and in new sessions", get_args(ApprovalMode)),
    "steering.default": _Entry("When a steer sent with Enter lands", get_args(When)),
    "steering.patience": _Entry("Seconds that a steer waits for a running tool", float),
    "steering.typingHold": _Entry("Seconds after your last key for which no change starts", float),
    "steering.ack": _Entry("Acknowledge each steer", _SWITCH),
    "steering.ackModel": _Entry("The model that writes acknowledgements", str),
    "experimental.modelSteering": _Entry("Model steering. Off, steers become follow-ups", _SWITCH),
    "routing.onFailure": _Entry("What to do when a model keeps failing", get_args(OnFailure)),
    "routing.strong": _Entry("The strong models of auto", list),
    "routing.fast": _Entry("The fast models of auto", list),
    "routing.utility": _Entry("The models for helper requests", list),
    "routing.classifier": _Entry("The hosted classifier of auto", ("two-way", "numerical", "off")),
    "routing.threshold": _Entry("The numerical score, of 100, from which a request is hard", float),
    "routing.localClassifier": _Entry("In its place: embedded, or a model on this machine", str),
    "routing.deadline": _Entry("Seconds that a classifier may take", float),
    "experimental.gemmaModelRouter.enabled": _Entry("Route with Gemma. Needs a restart", _SWITCH, True),
    "experimental.gemmaModelRouter.autoStartServer": _Entry("Start its server. Needs a restart", _SWITCH, True),
    "permissions.allow": _Entry("Rules for what runs unasked", list),
    "permissions.deny": _Entry("Rules for what never runs", list),
    "store": _Entry("Where sessions are kept. Needs a restart", str, needs_restart=True),
}


async def edit(controller: Controller, query: str) -> None:
    screen, own = controller.screen, files.load_own()
    choices = [Choice(key, key, f"{_shown(_value(own, key))} · {entry.about}") for key, entry in ENTRIES.items()]
    if not (key := await screen.pick("Settings", choices, query)):
        return
    entry, current = ENTRIES[key], _value(own, key)
    if isinstance(entry.kind, tuple):
        text = await screen.pick(
            key, [Choice(_shown(it), _shown(it), "current" if it == current else "") for it in entry.kind]
        )
    else:
        how = ", with commas between" if entry.kind is list else ""
        text = await screen.ask(f"{key}{how}", "" if current in (None, []) else _shown(current))
    if text is None:
        return
    value = _parsed(text, entry, key)
    await _check(controller, key, value)
    path = files.save({key: value})
    if not entry.needs_restart:
        await controller.switcher.reload()
    if key == "approvalMode":
        await controller.session.set_mode(value)
    if key == "model.name":
        await controller.session.set_model(value)
    note = " It needs a restart." if entry.needs_restart else ""
    if (
        not entry.needs_restart
        and _value(controller.agent.options.settings, key) != value
        and not key.startswith("permissions")
    ):
        note = " A flag or this project's settings override it here."
    controller.printer.say(f"Saved {key} = {_shown(value)} in {path}.{note}")


async def _check(controller: Controller, key: str, value: Any) -> None:
    """A value that would keep Luff from starting must not be saved."""
    data = msgspec.json.decode(msgspec.json.encode(files.load_own()))
    *sections, name = key.split(".")
    functools.reduce(operator.getitem, sections, data)[name] = value
    settings = parse(data, "That cannot be saved")
    catalogue = controller.agent.models.catalogue
    policy.utility_models(settings, catalogue, "")
    controller.agent.check(settings)
    for choice in ("auto", settings.model.name) if key.startswith(("routing", "model")) else ():
        for model in policy.chain_for(choice, settings.routing, catalogue).models:
            catalogue.check(model)
    if key == "store":
        (await open_store(store_location(value))).close()
    if key == "model.name":
        await controller.agent.models.opened(policy.chain_for(value, settings.routing, catalogue))


def _value(settings: Settings, key: str) -> Any:
    value = msgspec.json.decode(msgspec.json.encode(settings))
    for name in key.split("."):
        value = value[name]
    return value


def _shown(value: object) -> str:
    if isinstance(value, list) and all(isinstance(item, str) and "," not in item for item in value):
        return ", ".join(value) or "none"
    return "not set" if value is None else value if isinstance(value, str) else json.dumps(value)


def _parsed(text: str, entry: _Entry, key: str) -> Any:
    if isinstance(entry.kind, tuple):
        return next(value for value in entry.kind if _shown(value) == text)
    if not text:
        return _value(Settings(), key)
    if entry.kind is list and not text.startswith("["):
        return [item.strip() for item in text.split(",") if item.strip()]
    try:
        return text if entry.kind is str else msgspec.json.decode(text)
    except msgspec.DecodeError:
        raise UsageError(f"{key} takes {'a number' if entry.kind is float else 'a list'}, and not {text!r}.") from None
