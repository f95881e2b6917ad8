"""The copy of a project that all of its sessions share. It lasts as long as one of them does.

It is a git folder. Each runner that scans the project has a view in it, which is an index of its own under a lock.
An object is kept only because an index names it, so clearing up needs all the views to itself.
"""

import contextlib
import hashlib
import itertools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from luff import system
from luff.errors import LuffError
from luff.snapshots import git, locks

FOLDER = "snapshots"  # beside the folders of the sessions


class View(Struct, frozen=True):
    folder: Path
    lock: system.Lock


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder, self.objects = folder, folder / "objects"
        self._gate = folder.parent / "gate.lock"  # held to take a view, and to clear up

    @classmethod
    def of(cls, project: Path, session_folder: Path) -> "Cache":
        return cls(session_folder.parent / FOLDER / hashlib.sha256(os.fsencode(project)).hexdigest()[:16])

    def take_view(self, session_folder: Path) -> View:
        """The first that is free. It most likely has an index, which makes the first scan quick."""
        with locks.holding_in_thread(self._gate):
            (system.private_folder(git.make_git_folder(self.folder) / "sessions") / session_folder.name).touch(0o600)
            folders = (system.private_folder(self.folder / "views" / str(number)) for number in itertools.count())
            return next(View(folder, lock) for folder in folders if (lock := system.Lock.take(folder / "lock")))

    def release(self, view: View) -> None:
        view.lock.release()
        self.remove_if_unused()  # Its session may have been deleted since its runner left.

    def remove_if_unused(self) -> None:
        sessions = self.folder / "sessions"
        with contextlib.suppress(OSError, LuffError):
            if not any(sessions.iterdir()):
                with self.alone() as is_alone:
                    if is_alone and not any(sessions.iterdir()):
                        system.remove_folder(self.folder)

    @contextlib.contextmanager
    def alone(self, own: View | None = None) -> Iterator[bool]:
        """Says whether nobody else has a view. If so, their indexes are gone, and none is taken until this ends."""
        with locks.holding_in_thread(self._gate):
            others = [folder for folder in self.folder.glob("views/*") if not (own and own.folder == folder)]
            is_alone = all(map(_is_free, others))
            for folder in others if is_alone else ():
                shutil.rmtree(folder)
            yield is_alone


def forget_session(session_folder: Path) -> None:
    """Delete all of a session's files, and the cache of its project if no other session has used that."""
    system.remove_folder(session_folder)
    for marker in list((session_folder.parent / FOLDER).glob(f"*/sessions/{session_folder.name}")):
        marker.unlink(missing_ok=True)
        Cache(marker.parents[1]).remove_if_unused()


def _is_free(view: Path) -> bool:
    if lock := system.Lock.take(view / "lock"):
        lock.release()
    return lock is not None
