"""What each connection needs before it is used.

The settings are made by a statement, since PgBouncer refuses a connection that brings them as start-up `options`.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import psycopg

Connection: TypeAlias = psycopg.Connection[tuple[Any, ...]]

# A process that is frozen inside a transaction must not keep its session locked; nor a lost host its claims.
# A setting whose source is "client" is one of the `options` in the user's URL, and those come first.
_SET_UP = """
    SELECT set_config(name, wanted, false) FROM pg_settings JOIN (VALUES
        ('search_path', 'luff'),
        ('default_transaction_isolation', 'read committed'),
        ('idle_in_transaction_session_timeout', '5s'),
        ('tcp_keepalives_idle', '5'),
        ('tcp_keepalives_interval', '2'),
        ('tcp_keepalives_count', '3')
    ) AS ours (name, wanted) USING (name)
    WHERE source != 'client'"""


def set_up(db: Connection) -> None:
    db.execute(_SET_UP)


async def set_up_async(db: psycopg.AsyncConnection[Any]) -> None:
    await db.execute(_SET_UP)
    await db.commit()


def is_shared(db: Connection, connect: Callable[[], Connection]) -> bool:
    """Whether a pooler is seen to pass server connections from client to client, as in transaction mode.

    Such a pooler either gives one client two different server processes, or gives two clients the same one. In session
    mode neither can happen. Other clients' traffic can hide both, so only a yes is certain.
    """
    process = _server_process(db)
    if process == db.info.backend_pid:  # A pooler makes up the number that it gives at the start.
        return False
    if _server_process(db) != process:
        return True
    with connect() as other:
        return _server_process(other) == process


def _server_process(db: Connection) -> int:
    ((process,),) = db.execute("SELECT pg_backend_pid()")
    return int(process)
