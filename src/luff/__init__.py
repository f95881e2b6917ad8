"""Luff: a coding agent, and the runtime under it, that you can steer while it works.

The names in `__all__`, `luff.events`, `luff.server` and `luff.testing` are the public interface. Each loads on first
use, so that `luff steer` does not pay for an HTTP client.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from luff.errors import ConflictError, LuffError, ModelUnavailableError, NotFoundError, StoreError, UsageError
from luff.version import VERSION

if TYPE_CHECKING:
    from luff.agent import Agent
    from luff.blocking import run
    from luff.core.conversation import Usage
    from luff.core.events import Budget, Event
    from luff.core.features.undo import Diff, Point, Undo
    from luff.core.features.worktrees import WorktreeChanges
    from luff.core.receipts import Receipt
    from luff.core.result import Result
    from luff.routing.strategies import RouteChoice, RouteRequest
    from luff.session import Session
    from luff.tools.base import tool
    from luff.tools.hooks import Hook

__version__ = VERSION
__all__ = [
    "Agent",
    "Budget",
    "ConflictError",
    "Diff",
    "Event",
    "Hook",
    "LuffError",
    "ModelUnavailableError",
    "NotFoundError",
    "Point",
    "Receipt",
    "Result",
    "RouteChoice",
    "RouteRequest",
    "Session",
    "StoreError",
    "Undo",
    "Usage",
    "UsageError",
    "WorktreeChanges",
    "run",
    "tool",
]

_MODULES = {
    "Agent": "luff.agent",
    "Budget": "luff.core.events",
    "Event": "luff.core.events",
    "Hook": "luff.tools.hooks",
    "Receipt": "luff.core.receipts",
    "Result": "luff.core.result",
    "RouteChoice": "luff.routing.strategies",
    "RouteRequest": "luff.routing.strategies",
    "Session": "luff.session",
    "Undo": "luff.core.features.undo",
    "WorktreeChanges": "luff.core.features.worktrees",
    "Diff": "luff.core.features.undo",
    "Point": "luff.core.features.undo",
    "Usage": "luff.core.conversation",
    "run": "luff.blocking",
    "tool": "luff.tools.base",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name in ("events", "server", "testing"):
            return import_module(f"luff.{name}")
        if name not in _MODULES:
            raise AttributeError(f"module 'luff' has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)

    def __dir__():
        return __all__
