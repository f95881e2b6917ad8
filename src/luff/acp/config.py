"""A session's mode, model and effort, as the options that an editor shows in menus."""

from collections.abc import Iterable
from typing import Any, cast

from acp import schema

from luff.core.chain import Chain
from luff.core.effort import LEVELS, EffortChoice
from luff.core.events import ApprovalMode, Config
from luff.errors import UsageError
from luff.session import Session

_MODES = {
    "default": ("Ask", "Asks before it changes a file or runs a command"),
    "auto_edit": ("Edit", "Changes files, and asks before it runs a command"),
    "plan": ("Plan", "Only reads, until you approve its plan"),
    "yolo": ("Never ask", "Runs whatever no deny rule forbids"),
}
_REMARKS = {
    "auto": "The fast or the strong model, as each request needs",
    "default": "That of the settings, or else the model's own",
}


class ConfigOptions:
    def __init__(self, known_models: Iterable[str]) -> None:
        self._models = dict.fromkeys(["auto", *known_models])

    def of(self, config: Config) -> list[Any]:
        """A model that the session has had stays on offer, so that the user can go back to it."""
        model = _name_of(config.chain)
        self._models |= dict.fromkeys([model, *config.chain.models])
        modes = [
            schema.SessionConfigSelectOption(value=id, name=name, description=text)
            for id, (name, text) in _MODES.items()
        ]
        return [
            _select("mode", "mode", config.approval_mode, modes),
            _select("model", "model", model, _choices(self._models)),
            _select("effort", "thought_level", config.effort or "default", _choices(["default", *LEVELS])),
        ]


def modes_of(config: Config) -> schema.SessionModeState:
    """For editors that know no config options."""
    modes = [schema.SessionMode(id=id, name=name, description=text) for id, (name, text) in _MODES.items()]
    return schema.SessionModeState(current_mode_id=config.approval_mode, available_modes=modes)


async def set_option(session: Session, id: str, value: str | bool) -> None:
    """The model may be any that `-m` takes, whether or not it is on offer."""
    if id not in ("mode", "model", "effort"):
        raise UsageError(f"There is no option {id!r}. The options are: mode, model, effort.")
    if not (isinstance(value, str) and value):
        raise UsageError(f"The option {id} takes a name, and not {value!r}.")
    if id == "mode":
        await session.set_mode(cast(ApprovalMode, value))
    elif id == "model":
        await session.set_model(value)
    else:
        await session.set_effort(cast(EffortChoice, value))


def _name_of(chain: Chain) -> str:
    return "auto" if chain.auto or not chain.links else ",".join(chain.models)


def _choices(names: Iterable[str]) -> list[schema.SessionConfigSelectOption]:
    return [schema.SessionConfigSelectOption(value=it, name=it, description=_REMARKS.get(it)) for it in names]


def _select(
    id: str, category: str, current: str, choices: list[schema.SessionConfigSelectOption]
) -> schema.SessionConfigOptionSelect:
    return schema.SessionConfigOptionSelect(
        type="select", id=id, name=id.title(), category=category, current_value=current, options=choices
    )
