"""Suggestions for `@`: paths, from a listing that is made in the background, and MCP resources."""

import concurrent.futures
import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from luff.core.mentions import Mentionable
from luff.terminal.menu import Choice
from luff.tools.path_suggestions import closest, listing_of

STALE_SECONDS = 10
PATIENCE_SECONDS = 2


class Paths:
    def __init__(self, root: Path, on_ready: Callable[[], object]) -> None:
        """`on_ready` is called from a thread when a listing has been made."""
        self._root, self._on_ready = root, on_ready
        self._listing, self._listed_at = "", -float(STALE_SECONDS)
        self._listed: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._listed.set_result(None)

    def suggest(self, typed: str, *, patient: bool) -> list[Choice]:
        if self._listed.done() and time.monotonic() - self._listed_at > STALE_SECONDS:
            self._listed = concurrent.futures.Future()
            threading.Thread(target=self._list, daemon=True).start()
        if patient:
            concurrent.futures.wait([self._listed], PATIENCE_SECONDS)
        best = closest(self._listing, typed)
        return [Choice(_mention(name), name) for name in best]

    def _list(self) -> None:
        try:
            with contextlib.suppress(OSError):
                self._listing = listing_of(self._root)
        finally:
            self._listed_at = time.monotonic()
            self._listed.set_result(None)
        with contextlib.suppress(RuntimeError):  # The terminal has closed.
            self._on_ready()


def with_resources(files: list[Choice], resources: Sequence[Mentionable], typed: str) -> list[Choice]:
    """Resources follow the files, until what is typed is the start of a resource's name, or has its colon."""
    query = typed.casefold()
    server, colon, rest = query.partition(":")

    def matches(name: str) -> bool:
        return name.startswith(f"{server}:") and rest in name.partition(":")[2] if colon else query in name

    found = [it for it in resources if matches(it.name.casefold())][:20]
    choices = [Choice(_resource_mention(it.name), it.name, it.description) for it in found]
    names_a_server = len(query) > 2 and any(it.name.startswith(query) for it in found)
    return [*choices, *files] if colon or names_a_server else [*files, *choices]


def _resource_mention(name: str) -> str:
    """A template is completed up to its first placeholder, for the user to go on from."""
    start, brace, _ = name.partition("{")
    return f"@{start}" if brace else _mention(name).rstrip() + " "


def _mention(name: str) -> str:
    if " " in name:
        return f'@"{name}" '
    return f"@{name}" if name.endswith("/") else f"@{name} "
