"""A PostgreSQL server and a PgBouncer of the tests' own, on loopback."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg


def programs():
    """Debian keeps them off the PATH."""
    found = [*map(Path, filter(None, [shutil.which("pg_ctl")])), *Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")]
    return found[-1].parent if found else None


def pgbouncer_program():
    """Debian keeps it off an ordinary user's PATH."""
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def _ordinary_user():
    """Neither program runs as root."""
    return "nobody" if getattr(os, "getuid", lambda: 1)() == 0 else None


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Postgres:
    def __init__(self, durable=False):
        self._folder, self._numbers = Path(tempfile.mkdtemp()), itertools.count()
        self._user = _ordinary_user()
        if self._user:
            shutil.chown(self._folder, self._user)
        self.port = _free_port()
        self._run("initdb", "--username=luff", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
        with (self._folder / "data" / "postgresql.conf").open("a") as conf:
            conf.write(
                f"listen_addresses = '127.0.0.1'\nport = {self.port}\nunix_socket_directories = ''\nfsync = {durable}\n"
            )
        self.start()

    def start(self):
        self._run("pg_ctl", "start", "--log", str(self._folder / "log"))

    def crash(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def close(self):
        if (self._folder / "data" / "postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self._folder)

    def database(self):
        """The URL of a new one."""
        name, server = f"test{next(self._numbers)}", f"postgresql://luff:the-password@127.0.0.1:{self.port}"
        query(f"{server}/postgres", f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, program, *arguments):
        command = [programs() / program, "--pgdata", self._folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)


class PgBouncer:
    """In front of that server, with the default for every setting that is not given."""

    def __init__(self, postgres, **settings):
        self._postgres, self._folder, self.port = postgres, Path(tempfile.mkdtemp()), _free_port()
        if user := _ordinary_user():
            shutil.chown(self._folder, user)
        settings |= {"listen_addr": "127.0.0.1", "listen_port": self.port, "unix_socket_dir": "", "auth_file": "users"}
        lines = ["[databases]", f"* = host=127.0.0.1 port={postgres.port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        (self._folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        (self._folder / "users").write_text('"luff" "the-password"\n')
        self.start()

    def start(self):
        with (self._folder / "log").open("w") as log:
            command = [pgbouncer_program(), "pgbouncer.ini"]
            self._process = subprocess.Popen(command, user=_ordinary_user(), cwd=self._folder, stderr=log)
        while "process up" not in (said := (self._folder / "log").read_text()):
            assert self._process.poll() is None, said
            time.sleep(0.01)

    def crash(self):
        self._process.kill()
        self._process.wait()

    def close(self):
        self.crash()
        shutil.rmtree(self._folder)

    def before(self, url):
        """The URL that leads through it to that database."""
        return url.replace(f":{self._postgres.port}/", f":{self.port}/")


def query(url, statement):
    with psycopg.connect(url, autocommit=True) as db:
        cursor = db.execute(statement)
        return cursor.fetchall() if cursor.description is not None else None
