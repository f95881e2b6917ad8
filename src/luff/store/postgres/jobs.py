"""Asking for a worker. A job is "see to this session", with the session as its lock."""

import procrastinate

from luff.core.summary import Summary
from luff.store.postgres.connections import Connection

TASK = "luff.attend"

_app = procrastinate.App(connector=procrastinate.SyncPsycopgConnector())  # It is only ever lent our connections.


def defer(db: Connection, summary: Summary, delay: float = 0) -> None:
    """Inside the transaction that has locked the session's row.

    A job that is waiting will do, since a worker begins by taking that same lock. Procrastinate's `queueing_lock`
    would fail the transaction instead.
    """
    if not db.execute("SELECT FROM procrastinate_jobs WHERE lock = %s AND status = 'todo'", [summary.id]).rowcount:
        _app.configure_task(
            TASK,
            queue=summary.queue,
            lock=summary.id,
            connection=db,
            schedule_in={"seconds": int(delay)} if delay else None,
        ).defer(session=summary.id)
