"""A session's approval mode, from the caller's options, the settings, its preset, its own options and its past."""

from typing import NamedTuple

from luff.assembly import presets
from luff.core.events import ApprovalMode, strictest
from luff.core.summary import Summary
from luff.options import AgentOptions, Role, SessionOptions
from luff.settings.schema import Settings


class Modes(NamedTuple):
    now: ApprovalMode
    after_plan: ApprovalMode
    is_narrowed: bool = False  # It ran in a wider mode, and nobody has asked for this change.


def modes_for(
    options: AgentOptions,
    settings: Settings,
    session_options: SessionOptions,
    stored: Summary | None,
    *,
    first: bool,
    only_narrows: bool,
) -> Modes:
    """`plan` is asked for once, since an approval ends it. So it does not limit the mode that follows."""
    given = options.approval_mode
    general = given or settings.approval_mode
    preset = presets.find(settings, session_options.preset).approval_mode if session_options.preset else None
    widest = strictest(*("default" if mode == "plan" else mode for mode in (general, preset)))
    if stored is None:
        return Modes(
            strictest(general, preset, session_options.approval_mode),
            strictest(widest, _lasting(session_options.approval_mode)),
        )
    was = stored.config
    if general == "plan" and not stored.plan_approved and (options.role.is_service or not stored.mode_chosen):
        return Modes("plan", strictest(widest, was.after_plan))
    # A flag is given for this session. An Agent's mode is for all, so what the user chose for one comes first.
    is_flag = first and options.role is Role.COMMAND_LINE
    if given and not only_narrows and (is_flag or not (stored.mode_chosen or "plan" in (given, was.approval_mode))):
        return Modes(strictest(given, _lasting(preset)), widest)
    now = strictest(widest, was.approval_mode)
    return Modes(now, strictest(widest, was.after_plan), now != was.approval_mode)


def _lasting(mode: ApprovalMode | None) -> ApprovalMode | None:
    return None if mode == "plan" else mode
