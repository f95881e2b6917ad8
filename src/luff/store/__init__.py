"""Where journals are kept: `protocol.py` says how, and SQLite and PostgreSQL do it."""

from pathlib import Path

from luff.errors import UsageError
from luff.store.protocol import Store, WorkerQueue

__all__ = ["Store", "WorkerQueue", "open_store"]


async def open_store(location: Path | str) -> Store:
    if isinstance(location, Path):
        from luff.store.sqlite import SQLiteStore

        return await SQLiteStore.open(location)
    try:
        from luff.store.postgres import PostgresStore
    except ImportError as error:
        from luff.extras import how_to_add

        raise UsageError(f"PostgreSQL needs {error.name or error}. Add it with: {how_to_add('postgres')}") from None
    return await PostgresStore.open(location)
