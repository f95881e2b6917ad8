"""Short texts for people and models to read."""

from collections.abc import Sequence


def one_line(text: str, width: int = 80) -> str:
    line = " ".join(text.lstrip()[: width * 8].split())
    return line if len(line) <= width else line[: width - 1] + "…"


def describe_call(name: str, subject: str) -> str:
    """Such as `shell(pytest -x)`."""
    return f"{name}({one_line(subject, 60)})" if subject else name


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def some_of(names: Sequence[str], most: int = 5) -> str:
    """Such as "a.py, b.py and 19 more"."""
    if len(names) <= most + 1:
        return ", ".join(names)
    return f"{', '.join(names[:most])} and {len(names) - most:,} more"
