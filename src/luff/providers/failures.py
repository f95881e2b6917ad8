"""What kind of failure a provider's error is. A status alone misleads, so the body is read first."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from luff.core.chain import FailureKind, Refusal, Scope
from luff.core.text import one_line
from luff.providers import complaints, delays
from luff.providers.base import ModelFailure
from luff.providers.endings import refusal

# A limit that lifts within this time is a throttle, whatever its message calls it.
BRIEF_SECONDS = 60
# An error says what it has to say at its start. The rest may quote the request.
MAX_MESSAGE = 2000

# Tried in order, against the whole body, whatever the status.
_WORDINGS: list[tuple[FailureKind, Scope, str]] = [
    # The model wrote a bad call, which the body quotes. Another try may well be a good one.
    ("unknown", "reply", r"tool_use_failed"),
    (
        "auth",
        "provider",
        r"unsupported_country|unsupported countries|location is not supported|region, or territory not supported"
        r'|"Request not allowed"',
    ),
    ("context_overflow", "reply", r"context_length_exceeded|exceed_context_size"),
    ("auth", "credential", r"invalid_api_key|API_KEY_INVALID|authentication_error|(incorrect|invalid) api key"),
    ("not_found", "model", r"model_not_found|not_found_error"),
    (
        "quota",
        "model",
        r"insufficient_quota|billing_error|billing_hard_limit|credit.balance|insufficient (balance|credits)"
        r"|spend(ing)?.(limit|cap)|usage.limit|exceeded_current_quota",
    ),
]
# Tried next, unless the status says that the request itself is at fault: such an error may quote any word of it.
_LOAD_WORDINGS: list[tuple[FailureKind, Scope, str]] = [
    ("quota", "model", r"per.?(day|month)|daily|monthly|weekly|allowance|QUOTA_EXHAUSTED"),
    ("rate_limit", "model", r"per.?min"),
    ("capacity", "model", r"overloaded|CAPACITY_EXHAUSTED"),
    ("rate_limit", "model", r"rate.?limit|slow_down"),
]
# Google names a delay of under a minute with these too, though no such wait lifts them.
_HARD_QUOTA = r'"quotaId":\s*"[^"]*PerDay'
_LASTING = r"insufficient|billing|credit|spend|allowance|da(y|ily)|week|month"
# This key may not use the model at all.
_NO_QUOTA = r'limit: 0\b|"quotaValue":\s*"0"'
_NO_ACCESS = r"data retention|(do|does) not have access to (the |this )?model|must be verified to use the model"

_ABOUT_SIGNATURES = r"signature|encrypted.content|type 'reasoning'|'reasoning' item|`?thinking`? .{0,40}blocks?"

_STATUSES: dict[int, FailureKind] = {
    401: "auth",
    402: "quota",
    403: "auth",
    404: "not_found",
    408: "network",
    409: "unknown",
    413: "context_overflow",
    429: "rate_limit",
    451: "auth",
    502: "capacity",
    503: "capacity",
    504: "network",
    529: "capacity",
}
_SCOPES: dict[int, Scope] = {401: "credential", 451: "provider"}


def classify(status: int, body: bytes, headers: Mapping[str, str], now: float) -> ModelFailure:
    """`status` is 200 for an error inside a stream. `headers` has lower-case names."""
    text, error, in_stream = body.decode(errors="replace"), _error_in(body), status == 200
    if in_stream:
        codes = (code for code in (error.get("code"), error.get("status_code")) if isinstance(code, int))
        status = next((code for code in codes if 400 <= code < 600), 400 if "invalid_request" in text else 200)
    message, code = (_message(error) or text)[:MAX_MESSAGE], _code(error)
    # With a status of 500 or more, a code such as `content_filter_error` says that the filter itself is down.
    if status not in (401, 402, 429) and complaints.is_policy_block(code if status < 500 else "", message):
        return refusal(code, message)
    by_status = _STATUSES.get(status, "bad_request" if 300 <= status < 500 else "unknown")
    wordings = _WORDINGS if by_status == "bad_request" else _WORDINGS + _LOAD_WORDINGS
    found = ((kind, scope) for kind, scope, wording in wordings if re.search(wording, text, re.IGNORECASE))
    kind, scope = next(found, None) or _by_shape(message, status) or (by_status, _SCOPES.get(status, "model"))

    in_body = delays.in_body(text, now)
    delay = max((each for each in (in_body, delays.in_headers(headers, now)) if each is not None), default=None)
    if status == 429 and re.search(f"{_HARD_QUOTA}|{_NO_QUOTA}", text):
        kind, delay = "quota", delay if delay and delay > BRIEF_SECONDS else None
    elif kind == "quota":  # A gateway may put a short Retry-After on any 429, so that counts for less.
        named = in_body if re.search(_LASTING, text, re.IGNORECASE) else delay
        kind = "rate_limit" if named is not None and named <= BRIEF_SECONDS else kind

    refused: Refusal | None = "retry" if headers.get("x-should-retry") == "false" else None
    if status == 429 and re.search(_NO_QUOTA, text):
        refused = "access"
    elif status in (400, 403) and re.search(_NO_ACCESS, message, re.IGNORECASE):
        kind, scope, refused = "not_found", "model", "access"
    elif kind == "bad_request" and re.search(_ABOUT_SIGNATURES, message, re.IGNORECASE):
        refused = "signature"
    elif kind in ("bad_request", "not_found", "unknown") and complaints.is_about_images(code, message):
        refused = "image"
    reason = one_line(message, 400) or "no details"
    return ModelFailure(kind, reason if in_stream else f"HTTP {status}: {reason}", delay, scope, refused)


def _by_shape(message: str, status: int) -> tuple[FailureKind, Scope] | None:
    """Gateways pass these two on under any status, but one that is about the caller's key or account is not theirs."""
    if status in (401, 402, 429):
        return None
    blames_request = 400 <= status < 500
    if complaints.is_too_long(message, blames_request=blames_request):
        return "context_overflow", "reply"
    if complaints.is_no_such_model(message, blames_request=blames_request):
        return "not_found", "model"
    return None


def _code(error: dict[str, Any]) -> str:
    return next((code for key in ("code", "type") if isinstance(code := error.get(key), str) and code), "")


def _error_in(body: bytes) -> dict[str, Any]:
    try:
        data = msgspec.json.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return {}
    match data:
        case {"error": dict(error)} | [{"error": dict(error)}]:
            return error
        case {"error": message} | {"detail": message}:
            return {"message": message}
    return data if isinstance(data, dict) else {}


def _message(error: dict[str, Any]) -> str:
    match error:
        case {"metadata": {"raw": str(upstream)}}:  # OpenRouter's own message only says that there was an error.
            return upstream
    return str(error.get("message") or "")
