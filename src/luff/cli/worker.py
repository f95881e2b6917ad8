"""`luff worker`."""

import asyncio
import contextlib
import logging
import re
import signal

from msgspec.structs import replace

from luff import suspension, system
from luff.cli.flags import Flags
from luff.cli.service import start_log, with_app
from luff.core.events import DEFAULT_QUEUE
from luff.errors import UsageError
from luff.service import log
from luff.settings.home import store_location
from luff.store import open_store


def run(
    flags: Flags,
    app: str | None,
    log_format: str,
    queues: tuple[str, ...],
    concurrency: int,
    stall_seconds: int,
    host: str,
    port: int | None,
) -> int:
    start_log(log_format, logging.INFO)
    options = replace(with_app(flags.options(log.warning, lambda question: False, None), app), interactive=True)
    names = [name.strip() for given in queues for name in given.split(",")] or [DEFAULT_QUEUE]
    if odd := [name for name in names if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII)]:
        raise UsageError(f"{odd[0]!r} cannot be a queue. Use letters, digits, - and _.")
    if not isinstance(location := store_location(options.settings.store), str):
        raise UsageError(
            "A worker needs `store` in your settings to be a postgresql:// URL. On SQLite, `luff serve` runs the turns."
        )

    async def work() -> None:
        with contextlib.closing(await open_store(location)) as store:
            from luff.store.postgres import PostgresStore
            from luff.worker import Worker, probes

            assert isinstance(store, PostgresStore)
            worker, loop = Worker(options, store), asyncio.get_running_loop()
            for number in system.STOP_SIGNALS:
                signal.signal(number, lambda *_: loop.call_soon_threadsafe(worker.stopping.set))
            async with contextlib.nullcontext() if port is None else probes.served(host, port, worker.check_ready):
                await worker.run(names, concurrency, stall_seconds)

    suspension.run(work())
    return 0
