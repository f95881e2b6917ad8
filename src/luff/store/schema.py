"""The SQLite schema, as the steps that build it. A store's `user_version` is the number of steps it has had."""

import sqlite3

from luff.errors import StoreError

APPLICATION_ID = int.from_bytes(b"Luff")

# Append a step for each change of format. Never edit one that has been released.
MIGRATIONS: list[tuple[str, ...]] = [
    (
        """CREATE TABLE sessions (
            id TEXT PRIMARY KEY,
            workspace TEXT NOT NULL,
            owner TEXT NOT NULL,
            seq INTEGER NOT NULL,
            busy INTEGER NOT NULL,
            change INTEGER NOT NULL,
            summary TEXT NOT NULL,
            epoch INTEGER NOT NULL DEFAULT 0
        )""",
        # `change` rises with every write to any session, so one query finds all that have changed.
        "CREATE INDEX changed_sessions ON sessions (change)",
        "CREATE INDEX busy_sessions ON sessions (id, owner) WHERE busy",
        "CREATE TABLE turns (id TEXT PRIMARY KEY, session TEXT NOT NULL, seq INTEGER NOT NULL)",
        """CREATE TABLE events (
            session TEXT NOT NULL,
            seq INTEGER NOT NULL,
            event TEXT NOT NULL,
            PRIMARY KEY (session, seq)
        )""",
        """CREATE TABLE messages (
            session TEXT NOT NULL,
            id TEXT NOT NULL,
            seq INTEGER NOT NULL,
            status TEXT NOT NULL,
            receipt TEXT NOT NULL,
            PRIMARY KEY (session, id)
        )""",
        "CREATE INDEX waiting_messages ON messages (session, seq) WHERE status = 'waiting'",
        "CREATE TABLE shared (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    ),
    (
        # From a claim until the runner leaves in good order. Only such a session's lock is worth probing.
        "ALTER TABLE sessions ADD COLUMN claimed INTEGER NOT NULL DEFAULT 0",
        "CREATE INDEX active_sessions ON sessions (workspace) WHERE busy OR claimed",
    ),
    (),  # The tables are the same, but there are events that format 2 lacks, and that its readers could not pass over.
]


def version(db: sqlite3.Connection, name: str) -> int:
    """The store's format version. Refuses a database that this release must not write to."""
    found, owner, tables = db.execute(
        "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_user_version, pragma_application_id"
    ).fetchone()
    if tables and owner != APPLICATION_ID:
        raise StoreError(f"{name} is another program's database. Give Luff a file of its own.")
    if found > len(MIGRATIONS):
        raise StoreError(f"{name} has format {found}, and this Luff knows up to {len(MIGRATIONS)}. Upgrade Luff.")
    return int(found)


def migrate(db: sqlite3.Connection, name: str) -> None:
    """Bring the store up to date, inside the caller's write transaction."""
    for statements in MIGRATIONS[version(db, name) :]:
        for statement in statements:
            db.execute(statement)
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
