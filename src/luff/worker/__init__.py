"""A process that runs the turns of servers that share a PostgreSQL store.

A job lasts as long as this process is its session's runner. So a session that has work always has a job, waiting or
running, unless only a person can move it on; and then the write of that person brings one.
"""

import asyncio
import contextlib
import time
from collections.abc import Sequence

from luff import service
from luff.agent import Agent
from luff.core import events as ev
from luff.core.conversation import storable
from luff.errors import ConflictError, LuffError, ModelUnavailableError, NotFoundError, StoreError
from luff.options import AgentOptions, Role
from luff.presentation.notices import log_name
from luff.service import log
from luff.session import Session
from luff.store.postgres import PostgresStore
from luff.telemetry.metrics import Meter
from luff.worker.scheduler import PAUSE_SECONDS, Scheduler

# How long a session that waits for a person keeps its slot: as a rule, and if that would end background jobs.
LINGER_SECONDS, JOB_LINGER_SECONDS = 2.0, 600.0
LEAVING_SECONDS, SWEEP_SECONDS = 1.5, 3.0


class Worker:
    def __init__(self, options: AgentOptions, store: PostgresStore) -> None:
        self.stopping, self._store, self._meter = asyncio.Event(), store, Meter()
        self._agent = Agent.of(service.as_service(options, Role.WORKER, self._meter), store)
        self._agent.check(self._agent.options.settings)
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
            handing_over = asyncio.create_task(self._agent.hand_over(service.GRACE_SECONDS))
            # If the database is down, they would wait for ever. What is left is then as after a crash.
            await asyncio.wait([scheduling, handing_over], timeout=service.GRACE_SECONDS + LEAVING_SECONDS)
            if handing_over.done():
                await self._agent.close()
        log.info("worker.stopped")
        if scheduling.done():
            scheduling.result()

    async def check_ready(self) -> None:
        if self.stopping.is_set():
            raise ConflictError("This worker is stopping.")
        await self._store.summary("")

    async def _sweep(self) -> None:
        while True:
            self._agent.forget(service.MEMORY_SECONDS)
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
        session = await self._agent.session(id)
        ownership, delay, about = session.ownership, 0.0, {"fields": {"session": log_name(summary)}}
        try:
            await ownership.adopt()
            log.info("session.taken", extra=about)
            if await self._stay(session):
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
            await ownership.refuse(reason, f"A worker cannot run this session. {why}")
            delay = service.RETRY_SECONDS
        await self._store.summon(id, delay)

    async def _stay(self, session: Session) -> bool:
        """Until the runner has left. Returns whether it did so to wait for an answer."""
        ownership, stepped_aside, active = session.ownership, False, time.monotonic()
        while not await ownership.vacated(PAUSE_SECONDS):
            if not ownership.runs_here:
                continue
            state = ownership.state
            has_jobs = any(not job.agent for each in (state.main, *state.subagents) for job in each.calls.jobs.values())
            is_paused = state.summary.brake.is_paused
            # To leave would end the jobs that a pause has only suspended.
            if (is_paused and has_jobs) or (state.summary.turn and not state.questions and not is_paused):
                active = time.monotonic()
            elif time.monotonic() - active > (JOB_LINGER_SECONDS if has_jobs else LINGER_SECONDS):
                if not state.summary.turn:
                    ownership.vacate()
                # Only in a server's session does the answer, or a resume, bring a worker back.
                stepped_aside = state.summary.owner in ev.SERVED and await ownership.step_aside()
        return stepped_aside
