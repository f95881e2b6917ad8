"""Procrastinate's worker, which decides what runs where.

It has a thread and an event loop of its own: psycopg cannot use the one that Windows needs for subprocesses.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Coroutine, Iterable, Sequence
from typing import Any, LiteralString, TypeVar

import procrastinate
import psycopg
from procrastinate.connector import Notify
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Status
from psycopg_pool import AsyncConnectionPool, PoolTimeout

from luff.service import log
from luff.store.postgres import PostgresStore, connections, jobs
from luff.threads import in_thread

T = TypeVar("T")

# A job behind a lock is only found by polling.
POLL_SECONDS = 0.1
PAUSE_SECONDS = 0.5

# It logs each job's arguments, and a published session's id is a secret. We log what fails.
logging.getLogger("procrastinate").setLevel(logging.CRITICAL)


class Scheduler:
    def __init__(self, store: PostgresStore, attend: Callable[[str], Coroutine[Any, Any, None]]) -> None:
        self._store, self._home = store, asyncio.get_running_loop()
        self._loop, self._stopping = asyncio.SelectorEventLoop(), asyncio.Event()
        pool = {"conninfo": store.database.conninfo, "min_size": 1, "max_size": 3, "timeout": 1, "reconnect_timeout": 1}
        self._connector = _Connector(pool_factory=_Pool, configure=connections.set_up_async, **pool)  # type: ignore[arg-type]
        self._app, self._attended = procrastinate.App(connector=self._connector), set[str]()

        @self._app.task(name=jobs.TASK)
        async def job(session: str) -> None:
            self._attended.add(session)
            try:
                await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(attend(session), self._home))
            finally:
                self._attended.discard(session)

    async def run(self, queues: Sequence[str], concurrency: int, stall_seconds: float) -> None:
        """Until it is stopped, and the jobs in hand have ended."""

        def in_own_loop() -> None:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._run(queues, concurrency, stall_seconds))

        await in_thread(in_own_loop)

    def stop(self) -> None:
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._stopping.set)

    async def _run(self, queues: Sequence[str], concurrency: int, stall_seconds: float) -> None:
        async with self._app.open_async(), asyncio.TaskGroup() as group:
            working = group.create_task(self._work(queues, concurrency, stall_seconds))
            rescuing = group.create_task(self._rescue(stall_seconds))
            await self._stopping.wait()
            rescuing.cancel()
            working.cancel()  # Procrastinate takes that as a request to stop in good order.

    async def _work(self, queues: Sequence[str], concurrency: int, stall_seconds: float) -> None:
        while not self._stopping.is_set():
            try:
                await self._app.run_worker_async(
                    queues=queues,
                    concurrency=concurrency,
                    fetch_job_polling_interval=POLL_SECONDS,
                    update_heartbeat_interval=_heartbeat(stall_seconds),
                    stalled_worker_timeout=max(stall_seconds, 600),
                    delete_jobs="always",
                    install_signal_handlers=False,
                )
            except ConnectorException as error:
                log.warning(f"The queue failed, and is opened again: {error.__cause__}")
            await asyncio.sleep(PAUSE_SECONDS)

    async def _rescue(self, stall_seconds: float) -> None:
        """A stalled job is retried as a new one, since its worker may yet wake and finish the old."""
        manager, suspects = self._app.job_manager, dict[int | None, float]()
        # After an outage, or a pause of the database's, every heartbeat is old. So a job must look stalled for a while.
        doubt = 2.5 * _heartbeat(stall_seconds)
        while True:
            with contextlib.suppress(ConnectorException):  # Another worker was quicker.
                stalled = [*await manager.get_stalled_jobs(seconds_since_heartbeat=stall_seconds - doubt)]
                if self._connector.unsure_of:  # A fetch may have been committed, and its answer lost.
                    own = await manager.list_jobs_async(status="doing", worker_id=self._connector.unsure_of)
                    stalled += [job for job in own if job.lock not in self._attended]
                now = time.monotonic()
                suspects = {job.id: suspects.get(job.id, now) for job in stalled}
                for job in stalled if now - self._store.listener.last_outage > stall_seconds else ():
                    if now - suspects[job.id] >= doubt:
                        again = self._app.configure_task(jobs.TASK, queue=job.queue, lock=job.lock)
                        await again.defer_async(**job.task_kwargs)
                        await manager.finish_job(job, Status.FAILED, delete_job=True)
                        log.warning("job.stalled", extra={"fields": {"queue": job.queue}})
            await asyncio.sleep(PAUSE_SECONDS)


def _heartbeat(stall_seconds: float) -> float:
    return min(stall_seconds / 4, 1)


class _Pool(AsyncConnectionPool):
    """It waits out an outage."""

    async def getconn(self, timeout: float | None = None) -> Any:
        while True:
            with contextlib.suppress(PoolTimeout):
                return await super().getconn(timeout)


class _Connector(procrastinate.PsycopgConnector):
    """It tries again when a connection breaks.

    A job whose end is not recorded would keep its session locked for as long as this worker lives. And after a fetch
    that fails, Procrastinate takes no job and sends no heartbeat until all its jobs have ended.
    """

    unsure_of: int | None = None  # this worker's id, once a fetch has broken off

    async def execute_query_async(self, query: LiteralString, **arguments: Any) -> None:
        try:
            await _persistently(lambda: super(_Connector, self).execute_query_async(query, **arguments))
        except ConnectorException as error:  # It is raised if the job is gone: another worker has taken it over.
            if not isinstance(error.__cause__, psycopg.errors.RaiseException):
                raise

    async def execute_query_one_async(self, query: LiteralString, **arguments: Any) -> dict[str, Any]:
        async def attempt() -> dict[str, Any]:
            try:
                return dict(await super(_Connector, self).execute_query_one_async(query, **arguments))
            except ConnectorException:
                self.unsure_of = arguments.get("worker_id", self.unsure_of)
                raise

        return await _persistently(attempt)

    async def listen_notify(self, on_notification: Notify, channels: Iterable[str]) -> None:
        await _persistently(lambda: super(_Connector, self).listen_notify(on_notification, channels))


async def _persistently(work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    while True:
        try:
            return await work()
        except ConnectorException as error:
            if not isinstance(error.__cause__, psycopg.OperationalError):
                raise
        await asyncio.sleep(PAUSE_SECONDS)
