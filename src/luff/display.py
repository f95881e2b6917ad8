"""Text for a person to read, whichever face shows it."""

import datetime
import re

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """`text` with its control characters spelled out."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def clock(moment: float) -> str:
    """A time of day, with the date unless that is today."""
    local = datetime.datetime.fromtimestamp(moment)
    return f"{local:%H:%M}" if local.date() == datetime.date.today() else f"{local:%H:%M on %Y-%m-%d}"


def ago(moment: float, now: float) -> str:
    minutes = int(now - moment) // 60
    if minutes < 1:
        return "just now"
    if minutes < 60:
        return f"{minutes} min ago"
    if minutes < 24 * 60:
        return f"{minutes // 60} h ago"
    return f"{datetime.datetime.fromtimestamp(moment):%Y-%m-%d}"


def dollars(amount: float) -> str:
    if 0 < abs(amount) < 0.01:
        return f"${amount:,.4f}"
    return f"${amount:,.3f}" if 0 < abs(amount) < 0.1 else f"${amount:,.2f}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 0):.{0 if seconds >= 10 else 1}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
