"""Where Luff keeps what belongs to the user."""

import os
from pathlib import Path

from luff.errors import UsageError
from luff.settings.schema import VARIABLE


def luff_home() -> Path:
    if chosen := os.environ.get("LUFF_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("luff", appauthor=False)


def mcp_logins() -> Path:
    """The folder with the OAuth tokens of MCP servers."""
    return luff_home() / "mcp-logins"


def store_location(chosen: str | None, base: Path | None = None) -> Path | str:
    """A SQLite file, or PostgreSQL's URL.

    A relative path starts at `base`. By default that is the Luff folder, so that every command finds one store.
    """
    if (variable := VARIABLE.fullmatch(chosen or "")) and not (chosen := os.environ.get(variable[1], "").strip()):
        raise UsageError(f"The store is given as ${variable[1]}, which is not set.")
    if chosen and "://" in chosen:
        if (scheme := chosen.partition("://")[0]) in ("postgresql", "postgres"):
            return chosen
        raise UsageError(f"A store at {scheme}:// cannot be used. Give a postgresql:// URL, or a SQLite file's path.")
    try:
        return ((base or luff_home()) / Path(chosen or "sessions.db").expanduser()).resolve()
    except (RuntimeError, ValueError) as error:
        raise UsageError(f"{chosen!r} cannot be the path of a store: {error}") from None


def current_folder() -> Path:
    try:
        return Path.cwd().resolve()
    except OSError:
        raise UsageError("The current folder no longer exists. Change to one that does.") from None
