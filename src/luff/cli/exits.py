"""Exit codes."""

from typing import TYPE_CHECKING

from luff.errors import LuffError, ModelUnavailableError, StoreError

if TYPE_CHECKING:
    from luff.core.result import Result

COMPLETED, FAILED, USAGE, NO_MODEL, LIMIT, UNASKED, CANCELLED = 0, 1, 2, 3, 4, 5, 130
OUTAGES = "quota", "rate_limit", "capacity", "not_found", "auth", "network", "unknown"

_BY_REASON: dict[str | None, int] = {
    None: COMPLETED,
    "cancelled": CANCELLED,
    **dict.fromkeys(["max_steps", "max_time", "max_tokens", "max_cost", "no_progress"], LIMIT),
    **dict.fromkeys(OUTAGES, NO_MODEL),
}


def code_for_result(result: "Result") -> int:
    if result.reason is None and any(denial.unasked for denial in result.denied):
        return UNASKED
    return code_for_reason(result.reason)


def code_for_reason(reason: str | None) -> int:
    """From the `reason` with which a turn ended."""
    return _BY_REASON.get(reason, FAILED)


def code_for_error(error: LuffError) -> int:
    return {ModelUnavailableError: NO_MODEL, StoreError: FAILED}.get(type(error), USAGE)
