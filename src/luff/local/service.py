"""A server that outlives the command that started it.

Its process carries a random mark in its environment. That, and never a pid, says whether a process is ours: a pid may
since have gone to a stranger.
"""

import contextlib
import os
import secrets
import socket
import subprocess
import threading
import time
import urllib.parse
from collections.abc import Callable, Sequence

import msgspec
from msgspec import Struct

from luff import disk, system
from luff.errors import ModelUnavailableError
from luff.process_trees import kill_trees
from luff.settings.home import luff_home

MARK = "LUFF_SERVICE"
START_SECONDS = 180.0


class Record(Struct, frozen=True):
    pid: int
    mark: str
    serves: str
    address: str
    key: str | None = None


class Service:
    def __init__(self, name: str) -> None:
        self.name, self._folder = name, luff_home() / "local"
        self.log, self._record = self._folder / f"{name}.log", self._folder / f"{name}.json"

    def running(self) -> Record | None:
        if not (record := self._stored()):
            return None
        import psutil

        with contextlib.suppress(psutil.Error):
            return record if psutil.Process(record.pid).environ().get(MARK) == record.mark else None
        return None

    def start(
        self,
        argv: Sequence[str],
        serves: str,
        address: str,
        is_ready: Callable[[], bool],
        key: str | None = None,
        given: bytes = b"",
    ) -> Record:
        """Returns once it is ready. It gets `given` on its standard input, where no other user can read it."""
        deadline = time.monotonic() + START_SECONDS
        while not (lock := system.Lock.take(system.private_folder(self._folder) / f"{self.name}.lock")):
            time.sleep(0.1)  # Another process is starting it.
        try:
            if (record := self.running()) and record.serves == serves:
                return record
            self.stop()
            mark = secrets.token_hex(16)
            with self.log.open("wb") as log:
                options = {"stdout": log, "stderr": log, "cwd": self._folder, **system.DETACHED}
                process = subprocess.Popen(argv, stdin=subprocess.PIPE, env=os.environ | {MARK: mark}, **options)
            threading.Thread(target=process.communicate, args=[given], daemon=True).start()
            record = Record(process.pid, mark, serves, address, key)
            disk.replace_file(self._record, msgspec.json.encode(record), mode=0o600)
            while not is_ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    self.stop()
                    raise ModelUnavailableError(f"The {self.name} server did not start: {self.last_words()}")
                time.sleep(0.05)
            return record
        finally:
            lock.release()

    def stop(self) -> bool:
        """Returns whether it was running."""
        was_running = self.running() is not None
        if record := self._stored():
            kill_trees((), MARK, record.mark)
            self._record.unlink(missing_ok=True)
        return was_running

    def last_words(self) -> str:
        lines = self.log.read_text("utf-8", "replace").strip().splitlines() or ["it wrote nothing"]
        return f"{lines[-1].strip().rstrip('.')}. `luff local logs` has the rest."

    def _stored(self) -> Record | None:
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(self._record.read_bytes(), type=Record)
        return None


def is_listening(address: str) -> bool:
    parts = urllib.parse.urlsplit(address)
    with contextlib.suppress(OSError), socket.create_connection((parts.hostname, parts.port or 80), timeout=1):
        return True
    return False


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
