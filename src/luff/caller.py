"""Whether this process acts for the user, or was started by an agent's command."""

import os

from luff.errors import UsageError


def inside_agent() -> bool:
    """Whether this process was started by an agent's command, and so must not pass for the user."""
    return os.environ.get("LUFF_AGENT") == "1"


def only_for_the_user(what: str) -> None:
    if inside_agent():
        raise UsageError(f"Only the user {what}, and this command was started by an agent (LUFF_AGENT=1).")
