"""The tables, ours and Procrastinate's, in a schema of their own. `migrations` names each step that they have had."""

from pathlib import Path

from procrastinate.schema import SchemaManager

from luff.errors import StoreError
from luff.store.postgres.connections import Connection

_LOCK = int.from_bytes(b"Luff")

# Append a step for each change of format. Never edit one that has been released.
MIGRATIONS = [
    """
    CREATE TABLE sessions (
        id text PRIMARY KEY,
        workspace text NOT NULL,
        owner text NOT NULL,
        seq bigint NOT NULL,
        busy boolean NOT NULL,
        updated double precision NOT NULL,
        minute bigint NOT NULL, -- of `updated`. It is indexed in its place, so that most writes touch no index.
        summary text NOT NULL,
        epoch bigint NOT NULL DEFAULT 0,
        holder bigint,
        by_worker boolean NOT NULL DEFAULT false
    ) WITH (fillfactor = 60);
    CREATE INDEX ON sessions (minute);
    CREATE INDEX ON sessions USING hash (workspace);
    CREATE INDEX ON sessions (id) WHERE busy;
    CREATE TABLE events (session text, seq bigint, event text NOT NULL, PRIMARY KEY (session, seq));
    CREATE TABLE turns (id text PRIMARY KEY, session text NOT NULL, seq bigint NOT NULL);
    CREATE INDEX ON turns (session);
    CREATE TABLE messages (
        session text, id text, seq bigint NOT NULL, status text NOT NULL, receipt text NOT NULL,
        PRIMARY KEY (session, id)
    );
    CREATE INDEX ON messages (session, seq) WHERE status = 'waiting';
    CREATE TABLE shared (name text PRIMARY KEY, value text);
    """,
    "SELECT",  # The tables are the same, but there are events that the readers of format 1 could not pass over.
]


def migrate(db: Connection) -> None:
    if (encoding := db.info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
        raise StoreError(f"The database is in {encoding}, which cannot hold all text. Make one with ENCODING 'UTF8'.")
    ours = {f"luff {number}": step for number, step in enumerate(MIGRATIONS, 1)}
    theirs = {path.name: path for path in sorted(Path(SchemaManager.get_migrations_path()).glob("*.sql"))}
    if _applied(db) >= {*ours, *theirs}:
        return
    with db.transaction():
        db.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK])
        if not (applied := _applied(db)):
            if not db.execute("SELECT FROM pg_namespace WHERE nspname = 'luff'").rowcount:  # It takes more rights.
                db.execute("CREATE SCHEMA luff")
            db.execute("CREATE TABLE migrations (name text PRIMARY KEY)")
            db.execute(SchemaManager.get_schema())
        steps = [step for name, step in ours.items() if name not in applied]
        steps += [path.read_text("utf-8") for name, path in theirs.items() if applied and name not in applied]
        for step in steps:
            db.execute(step.encode())
        db.execute("INSERT INTO migrations SELECT unnest(%s::text[]) ON CONFLICT DO NOTHING", [[*ours, *theirs]])


def _applied(db: Connection) -> set[str]:
    if not db.execute("SELECT FROM pg_tables WHERE schemaname = 'luff' AND tablename = 'migrations'").rowcount:
        return set()
    names = {name for (name,) in db.execute("SELECT name FROM luff.migrations")}
    if f"luff {len(MIGRATIONS) + 1}" in names:
        raise StoreError(f"The database has a later format than {len(MIGRATIONS)}, this Luff's. Upgrade Luff.")
    return names
