"""What a server and a worker share: how they run other people's sessions, and what they log of it."""

import logging

from msgspec.structs import replace

from luff.assembly import presets
from luff.core import events as ev
from luff.core.state.session import SessionState
from luff.options import AgentOptions, Role, leave_open
from luff.presentation.notices import log_name
from luff.providers.catalogue import Catalogue
from luff.settings.schema import Settings
from luff.telemetry.metrics import Meter
from luff.tools import sandbox

RETRY_SECONDS = 30.0  # before a session that could not be run is tried again
MEMORY_SECONDS = 60.0
GRACE_SECONDS = 8.0  # under the 10 s that Docker waits before it kills

log = logging.getLogger("luff")


def as_service(options: AgentOptions, role: Role, meter: Meter) -> AgentOptions:
    widest, read = options.approval_mode or options.settings.approval_mode, options.read_settings

    def capped(settings: Settings) -> Settings:
        """As a setting, the mode is a ceiling. Given outright, it would widen a stored session's."""
        return replace(settings, approval_mode=widest)

    return replace(
        options,
        role=role,
        approval_mode=None,
        settings=capped(options.settings),
        read_settings=(lambda root: capped(read(root))) if read else None,
        on_question=options.on_question or leave_open,
        observers=(*options.observers, meter.observe, _log),
    )


def check(options: AgentOptions, *, runs: bool) -> None:
    """Raises now what would otherwise only show in some later session."""
    settings = options.settings
    narrowed = [presets.narrowed(options, name, published=it.published) for name, it in settings.agents.items()]
    if runs and (settings.sandbox.enabled or any(each.sandbox for each in (options, *narrowed))):
        sandbox.program()
    for preset in settings.agents.values():
        for model in (preset.model or "auto").split(","):
            if model.strip() != "auto":
                Catalogue(settings.providers, {}).check(model.strip())


def _log(state: SessionState, event: ev.Event) -> None:
    """Nothing that a user or a model wrote is logged."""
    fields: dict[str, object]
    match event:
        case ev.TurnStarted():
            fields = {}
        case ev.TurnEnded():
            fields = {"outcome": event.outcome, "reason": event.reason, "cost": event.usage.cost}
        case ev.ModelFailed() | ev.ModelSwitched():
            fields = {"model": event.model, "kind": event.kind}
        case _:
            return
    where = {"session": log_name(state.summary), "turn": log_name(state.summary, event.turn)}
    log.info(event.type, extra={"fields": where | fields})
