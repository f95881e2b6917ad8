"""A worker's /healthz and /readyz."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

from aiohttp import web

from luff.errors import LuffError, UsageError
from luff.service import log


@contextlib.asynccontextmanager
async def served(host: str, port: int, check_ready: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
    async def answer(request: web.Request) -> web.Response:
        try:
            if request.path == "/readyz":
                await check_ready()
        except LuffError:
            return web.json_response({"status": "unavailable"}, status=503)
        return web.json_response({"status": "ok"})

    app = web.Application()
    app.add_routes([web.get("/healthz", answer), web.get("/readyz", answer)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise UsageError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
        log.info("probes.listening", extra={"fields": {"port": runner.addresses[0][1]}})
        yield
    finally:
        await runner.cleanup()
