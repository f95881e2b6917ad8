"""What `luff serve` and `luff worker` share: `--app`, and the log."""

import datetime
import importlib
import json
import logging
import sys

from msgspec.structs import replace

from luff.agent import Agent
from luff.core.events import strictest
from luff.display import harmless
from luff.errors import UsageError
from luff.options import AgentOptions
from luff.settings.schema import Settings


def with_app(options: AgentOptions, app: str | None) -> AgentOptions:
    if app is None:
        return options
    module, _, name = app.partition(":")
    sys.path.insert(0, str(options.workspace))
    try:
        agent = getattr(importlib.import_module(module), name or "agent")
    except Exception as error:
        raise UsageError(f"--app {app} cannot be loaded: {type(error).__name__}: {error}") from error
    if not isinstance(agent, Agent):
        raise UsageError(f"--app {app} is a {type(agent).__name__}, and has to be a luff.Agent.")
    given = agent.options

    def guarded(settings: Settings) -> Settings:
        own = given.settings
        return replace(
            settings,
            permissions=replace(settings.permissions, deny=settings.permissions.deny + own.permissions.deny),
            mcp_servers=settings.mcp_servers | own.mcp_servers,
            providers=settings.providers | own.providers,
        )

    read = options.read_settings
    return replace(
        options,
        model=options.model or given.model,
        approval_mode=strictest(options.approval_mode or options.settings.approval_mode, given.approval_mode),
        strategies=given.strategies,
        tools=given.tools,
        builtin_tools=given.builtin_tools,
        instructions=given.instructions,
        limits=options.limits.within(given.limits),
        hooks=given.hooks,
        tracer_provider=given.tracer_provider,
        sandbox=options.sandbox or given.sandbox or given.settings.sandbox.enabled,
        settings=guarded(options.settings),
        read_settings=(lambda root: guarded(read(root))) if read else None,
    )


def start_log(format: str, level: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if format == "json" else _Text())
    logging.basicConfig(handlers=[handler], force=True)
    log = logging.getLogger("luff")
    log.setLevel(log.level or level)  # --debug has set it already.
    logging.getLogger("psycopg").setLevel(logging.ERROR)  # In an outage it warns of each attempt to connect.


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = "".join(
            f" {name}={value}" for name, value in getattr(record, "fields", {}).items() if value is not None
        )
        return f"luff: {harmless(super().format(record) + fields)}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.datetime.fromtimestamp(record.created, datetime.UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower(), "pid": record.process, "message": record.getMessage()}
        trace = {"exception": self.formatException(record.exc_info)} if record.exc_info else {}
        return json.dumps(line | getattr(record, "fields", {}) | trace)
