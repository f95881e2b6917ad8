"""`luff serve`: one listening socket, and workers that each make the app for themselves."""

import asyncio
import contextlib
import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass

import uvicorn
from fastapi import FastAPI
from msgspec.structs import replace
from uvicorn.supervisors import Multiprocess

from luff import suspension
from luff.cli.flags import Flags
from luff.cli.output import write
from luff.cli.service import start_log, with_app
from luff.errors import UsageError
from luff.server import access
from luff.server.app import build
from luff.server.state import ServerState
from luff.service import log
from luff.settings.home import store_location
from luff.store import open_store

# With Python's 700, a tenth of a busy server's time goes on walking through the tasks that wait.
OBJECTS_BETWEEN_COLLECTIONS = 20_000


@dataclass(frozen=True)
class Service:
    """It is pickled, and sent to each worker."""

    flags: Flags
    app: str | None
    host: str
    log_format: str

    def __call__(self) -> FastAPI:
        def end_with_parent() -> None:
            if parent := multiprocessing.parent_process():
                parent.join()
                signal.raise_signal(signal.SIGTERM)

        threading.Thread(target=end_with_parent, daemon=True).start()
        return build(self.state(lambda text: None))

    def state(self, notify_at_start: Callable[[str], None]) -> ServerState:
        start_log(self.log_format, logging.INFO if self.log_format == "json" else logging.WARNING)
        has_started = False

        def notify(text: str) -> None:
            if has_started:
                log.warning(text)
            else:
                notify_at_start(text)

        options = with_app(self.flags.options(notify, lambda question: False, None), self.app)
        has_started = True
        gc.freeze()
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
        return ServerState(
            replace(options, interactive=True), store_location(options.settings.store), None, (self.host,)
        )


def run(service: Service, port: int, workers: int) -> int:
    state = service.state(log.warning)  # A mistake shows here, once, and not in every worker.
    asyncio.run(open_store(state.location)).close()
    flags = service.flags
    if state.has_workers and any([flags.allow, flags.deny, flags.on_failure, flags.given_limits]):
        log.warning(
            "Workers run the turns, so give them --allow, --deny, --on-failure and --max-…: here those do nothing."
        )
    try:
        family = socket.AF_INET6 if ":" in service.host else socket.AF_INET
        listener = socket.create_server((service.host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        why = os.strerror(error.errno) if isinstance(error, OSError) and error.errno and error.errno > 0 else error
        raise UsageError(
            f"Cannot listen on {service.host}, port {port}: {why}. Try another --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(service.host, service.host)
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    lines = [f"Luff serves {state.options.workspace}, in the approval mode {state.widest_mode}."]
    if state.has_workers:
        lines.append("The store is PostgreSQL, so turns are run by `luff worker`.")
    lines.append(f"Open this link once to sign in: {url}/#code={access.new_code()}")
    write(sys.stdout, "\n".join([*lines, *state.keys.whereabouts]) + "\n")
    if not service.host.startswith(("127.", "::1", "localhost")):
        log.warning("Other machines can reach this server, and it speaks plain HTTP. Put it behind a proxy with TLS.")
    # The access log is off, since a published agent's paths hold secrets.
    options = {"factory": True, "workers": workers, "log_level": "warning", "access_log": False, "ws": "none"}
    options["http"] = "h11"  # With httptools, which it would prefer, uvicorn sets no limit on a request's headers.
    options |= {"log_config": None} if service.log_format == "json" else {}
    config = uvicorn.Config(service if workers > 1 else lambda: build(state), timeout_graceful_shutdown=3, **options)  # type: ignore[arg-type]
    signal.signal(signal.SIGTERM, lambda *_: None)  # uvicorn raises it again once it has stopped in good order.
    with listener, contextlib.suppress(KeyboardInterrupt):
        if workers > 1:
            Multiprocess(config, [listener]).run()
        else:
            suspension.run(uvicorn.Server(config).serve([listener]))
    return 0
