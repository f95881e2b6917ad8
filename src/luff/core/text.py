"""Short texts for people and models to read."""


def one_line(text: str, width: int = 80) -> str:
    line = " ".join(text.lstrip()[: width * 8].split())
    return line if len(line) <= width else line[: width - 1] + "…"


def describe_call(name: str, subject: str) -> str:
    """Such as `shell(pytest -x)`."""
    return f"{name}({one_line(subject, 60)})" if subject else name


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
