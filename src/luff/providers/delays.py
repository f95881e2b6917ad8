"""How long a server has asked us to wait, in seconds."""

import datetime
import re
from collections.abc import Mapping

# A longer delay is taken to be a mistake, such as a time given in the wrong unit.
_LONGEST = 40 * 86400

_NUMBER = r"\d+(?:\.\d+)?"
_UNITS = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "mo": 30 * 86400}
_UNIT = r"ms|mil|mo|[smhdw]"
_SPAN = rf"((?:{_NUMBER} ?(?:{_UNIT})[a-z]* ?)+)"
# Fields come before prose, which may give the same delay less exactly.
_SPANS = [
    rf'"(?:retryDelay|quotaResetDelay)":\s*"{_SPAN}',
    rf"(?:try again|retry|resets?) (?:in|after) {_SPAN}",
]


def in_headers(headers: Mapping[str, str], now: float) -> float | None:
    """The longest that they name, since a retry must not be early by any of them."""
    import email.utils

    named = []
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(_NUMBER, value := headers.get(name, "").strip()):
            named.append(float(value) * unit)
    if (date := email.utils.parsedate_tz(headers.get("retry-after", ""))) and date[0] < 10_000:
        named.append(max(0, email.utils.mktime_tz(date) - now))
    return max((delay for delay in named if delay <= _LONGEST), default=None)


def in_body(text: str, now: float) -> float | None:
    delay = _span(text)
    if delay is None and (moment := _moment(text)):
        delay = max(0, moment - now)
    return delay if delay is not None and delay <= _LONGEST else None


def _span(text: str) -> float | None:
    if seconds := re.search(rf'"(?:resets_in_seconds|retry_after(?:_seconds)?)":\s*"?({_NUMBER})', text):
        return float(seconds[1])
    for pattern in _SPANS:
        if span := re.search(pattern, text, re.IGNORECASE):
            parts = re.findall(rf"({_NUMBER}) ?({_UNIT})", span[1].lower())
            return sum(float(number) * _UNITS[unit] for number, unit in parts)
    return None


def _moment(text: str) -> float | None:
    if epoch := re.search(r'"(?:resets_at|X-RateLimit-Reset)":\s*"?(\d{10})', text):
        return float(epoch[1])
    if date := re.search(r"regain access on (\S+) at (\d\d:\d\d) UTC", text):
        try:
            return datetime.datetime.fromisoformat(f"{date[1]}T{date[2]}Z").timestamp()
        except ValueError:
            return None
    return None
