"""A process that runs the turns of servers that share a PostgreSQL store.

A job lasts as long as this process is its session's runner. So a session that has work always has a job, waiting or
running, unless only a person can move it on; and then the write of that person brings one.
"""

import asyncio
import contextlib
import time
from collections.abc import Sequence

from luff.assembly.options import AgentOptions
from luff.core import events as ev
from luff.core.conversation import Usage, storable
from luff.core.summary import Summary
from luff.errors import ConflictError, LuffError, ModelUnavailableError, NotFoundError, StoreError
from luff.ids import new_secret_id
from luff.presentation.notices import log_name
from luff.sessions import service
from luff.sessions.manager import SessionManager
from luff.sessions.ownership import Ownership
from luff.sessions.service import log
from luff.store.postgres import PostgresStore
from luff.telemetry.metrics import Meter
from luff.worker.scheduler import PAUSE_SECONDS, Scheduler

# How long a session that waits for a person keeps its slot: as a rule, and if that would end background jobs.
LINGER_SECONDS, JOB_LINGER_SECONDS = 2.0, 600.0
LEAVING_SECONDS, SWEEP_SECONDS = 1.5, 3.0


class Worker:
    def __init__(self, options: AgentOptions, store: PostgresStore) -> None:
        self.stopping, self._store, self._meter = asyncio.Event(), store, Meter()
        self._host = SessionManager(service.as_service(options, self._meter), store)
        self._host.check(self._host.options.settings)
        service.check(options, runs=True)
        store.is_worker = True

    async def run(self, queues: Sequence[str], concurrency: int, stall_seconds: float) -> None:
        await self._store.listener.start()
        scheduler = Scheduler(self._store, self._attend)
        scheduling = asyncio.create_task(scheduler.run(queues, concurrency, stall_seconds))
        scheduling.add_done_callback(lambda _: self.stopping.set())
        log.info("worker.started", extra={"fields": {"queues": queues, "concurrency": concurrency}})
        async with self._meter.flushing(self._store):
            sweeping = asyncio.create_task(self._sweep())
            await self.stopping.wait()
            sweeping.cancel()
            scheduler.stop()
            handing_over = asyncio.create_task(self._host.hand_over(service.GRACE_SECONDS))
            # If the database is down, they would wait for ever. What is left is then as after a crash.
            await asyncio.wait([scheduling, handing_over], timeout=service.GRACE_SECONDS + LEAVING_SECONDS)
            if handing_over.done():
                await self._host.close()
        log.info("worker.stopped")
        if scheduling.done():
            scheduling.result()

    async def check_ready(self) -> None:
        if self.stopping.is_set():
            raise ConflictError("This worker is stopping.")
        await self._store.summary("")

    async def _sweep(self) -> None:
        while True:
            self._host.forget(service.MEMORY_SECONDS)
            with contextlib.suppress(StoreError):
                await self._store.summon_for_the_deserted()
            await asyncio.sleep(SWEEP_SECONDS)

    async def _attend(self, id: str) -> None:
        told = False
        while True:
            try:
                return await self._run(id)
            except NotFoundError:  # It has been deleted.
                return None
            except StoreError as error:
                if not told:
                    log.warning(str(error))
                told = True
                await asyncio.sleep(PAUSE_SECONDS)

    async def _run(self, id: str) -> None:
        if not (summary := await self._store.depose(id)) or not summary.busy:
            return
        ownership, delay, about = await self._host.open(id), 0.0, {"fields": {"session": log_name(summary)}}
        try:
            await ownership.adopt()
            log.info("session.taken", extra=about)
            if await self._stay(ownership):
                return
            ownership.raise_failure()
        except ConflictError:
            log.warning("session.lost", extra=about)
            return
        except StoreError:
            raise
        except Exception as error:
            why = storable(str(error) if isinstance(error, LuffError) else f"{type(error).__name__}: {error}")
            log.error(f"Cannot run a session: {why}", extra=about, exc_info=not isinstance(error, LuffError))
            reason = "not_found" if isinstance(error, ModelUnavailableError) else "worker"
            await ownership.mailbox.record(
                lambda now: _refusal(now, reason, f"A worker cannot run this session. {why}")
            )
            delay = service.RETRY_SECONDS
        await self._store.summon(id, delay)

    async def _stay(self, ownership: Ownership) -> bool:
        """Until the runner has left. Returns whether it did so to wait for an answer."""
        stepped_aside, active = False, time.monotonic()
        while not await ownership.vacated(PAUSE_SECONDS):
            if runner := ownership.runner:
                state = runner.journal.state
                has_jobs = any(
                    not job.agent for each in (state.main, *state.subagents) for job in each.calls.jobs.values()
                )
                if state.summary.turn and not state.questions:
                    active = time.monotonic()
                elif time.monotonic() - active > (JOB_LINGER_SECONDS if has_jobs else LINGER_SECONDS):
                    if not state.summary.turn:
                        runner.vacate()
                    # Only in a server's session does the answer bring a worker back.
                    stepped_aside = state.summary.owner in ev.SERVED and await runner.step_aside()
        return stepped_aside


def _refusal(summary: Summary, reason: str, why: str) -> list[ev.Event]:
    """A turn that has begun waits for a worker that can carry it on. One that has not fails, and its messages wait."""
    if summary.turn or not summary.busy:
        return [ev.Notice(why)]
    return [ev.TurnStarted(turn=new_secret_id()), ev.TurnEnded("failed", reason, "", Usage(), why)]
