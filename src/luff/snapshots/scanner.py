"""Finding what has changed in a project since the last look, with a copy of each file as it was and as it is.

The index knows most of it. `_Notes` has what git does not record: exact modes, the files that are left out, and those
that changed so lately that their times, which git may compare only to the second, prove nothing.
"""

import contextlib
import os
import re
import stat
import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import msgspec
from msgspec import Struct, field

from luff.core.events import FileChange, Head
from luff.errors import LuffError, StoreError
from luff.snapshots import ages, git, repository
from luff.snapshots.cache import Cache
from luff.snapshots.forced import ForcedFiles
from luff.snapshots.git import Entry
from luff.snapshots.index import Index
from luff.snapshots.objects import Objects, loose_path
from luff.snapshots.repository import Repository, signature, signature_of
from luff.snapshots.versions import ABSENT, Tree, parts_of, version_of
from luff.system import write_private

MAX_FILE_BYTES = 10_000_000
MAX_FILES = 50_000
MAX_NEW_BYTES = 500_000_000  # in one scan
GARBAGE_BYTES = 8_000_000  # how much the cache may hold of versions that are past
RECENT_SECONDS = 2
GIVEN_UP_FACTOR, GIVEN_UP_SECONDS = 50, 600  # A project that is too large is left alone for 50 times the wasted time.
ATTEMPTS = 3  # A file that is being written while git reads it makes git fail.

# These are made again by a tool, and a project may have them before it has a .gitignore.
_ALWAYS_IGNORED = b"node_modules/\n__pycache__/\n.venv/\n.*_cache/\n.luff-*.tmp\n"


class TooLargeForSnapshotsError(StoreError):
    pass


class Scan(Struct, frozen=True):
    changes: list[FileChange] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # the files that have changed, and of which there is no copy
    head: tuple[Head, Head] | None = None
    folders: dict[str, int] = field(default_factory=dict)  # as in the event `files.changed`


class _Notes(Struct):
    index: str  # the name of its file
    files: int = 0
    garbage: int = 0
    excludes: bytes = b""
    modes: dict[bytes, int] = field(default_factory=dict)  # those that git would round off
    folders: dict[bytes, int] = field(default_factory=dict)  # the modes of all that have held a file
    recent: dict[bytes, str] = field(default_factory=dict)  # with their signatures, as are those left out
    left_out: dict[bytes, str] = field(default_factory=dict)


class _Found(Struct):
    """What a scan has learnt before it changes the index."""

    known: dict[str, Entry]  # the entries that may be out of date
    gone: set[str]
    new: list[str]
    unnoticed: list[str]  # Git takes these for unchanged.


class Scanner:
    """One thread at a time may use it. After an error, it can only be closed."""

    def __init__(self, tree: Tree, session_folder: Path) -> None:
        self._tree, self._cache = tree, Cache.of(tree.project, session_folder)
        self._given_up = self._cache.folder / "too-large"
        self._repository, self._users_ignores = Repository(tree.project), repository.ignore_file_of_user(tree.project)
        self._view = self._cache.take_view(session_folder)
        self._excludes, self._notes_file = self._view.folder / "excludes", self._view.folder / "notes"
        self._head: Head | None = None  # None until there has been a scan to compare with
        self._is_sound, self._last_began = True, 0.0
        self._forced = ForcedFiles(tree, self._repository)
        try:
            self._open(self._stored_notes())
        except BaseException:
            self._cache.release(self._view)
            raise

    def scan(self, is_open: Callable[[Path], bool]) -> Scan:
        """Only the files that `is_open` are copied. The first scan has nothing to report."""
        began = time.time()
        with contextlib.suppress(FileNotFoundError, ValueError):
            until, _, why = self._given_up.read_text().partition(" ")
            if began < float(until):
                raise TooLargeForSnapshotsError(why)
        self._is_sound = False
        try:
            scan = self._scan(is_open, began)
        except (TooLargeForSnapshotsError, git.GitTimeoutError) as error:
            until = str(began + min((time.time() - began) * GIVEN_UP_FACTOR, GIVEN_UP_SECONDS))
            write_private(self._given_up, f"{until} {error}".encode())
            raise
        self._is_sound, self._last_began = True, began
        return scan

    def keep(self, changes: Iterable[FileChange], objects: Objects) -> None:
        """Give a session what these changes of the last scan name, since the cache keeps only the present."""
        for change in changes:
            for version in filter(None, (change.before, change.after)):
                objects.take_from(self._cache.objects, parts_of(version)[1])

    def tidy(self) -> None:
        if self._is_sound and self._notes.garbage > GARBAGE_BYTES:
            with contextlib.suppress(OSError, LuffError), self._cache.alone(self._view) as is_alone:
                if is_alone:
                    self._index.drop_unused_objects()
                    self._notes.garbage = 0

    def interrupt(self) -> None:
        self._index.git.interrupt()

    def close(self) -> None:
        try:
            with contextlib.suppress(OSError):
                if self._is_sound:
                    write_private(self._notes_file, msgspec.msgpack.encode(self._notes))
        finally:
            self._cache.release(self._view)

    def _stored_notes(self) -> _Notes | None:
        """They are on disk only while nobody has the view, so a crash leaves none that the index has outrun."""
        try:
            notes = msgspec.msgpack.decode(self._notes_file.read_bytes(), type=_Notes)
        except (FileNotFoundError, msgspec.DecodeError):
            return None
        self._notes_file.unlink()
        return notes

    def _open(self, notes: _Notes | None) -> None:
        if notes is None:  # A git that outlived its runner may still be writing to the old one.
            notes = _Notes(index=f"index-{os.urandom(4).hex()}")
            for path in self._view.folder.glob("index-*"):
                path.unlink(missing_ok=True)
                notes.garbage = GARBAGE_BYTES + 1
        self._notes = notes
        self._index = Index(self._cache.folder, self._view.folder / notes.index, self._tree.project, self._excludes)

    def _scan(self, is_open: Callable[[Path], bool], began: float) -> Scan:
        notes = self._notes
        old_excludes, notes.excludes = notes.excludes, self._current_excludes()
        if notes.excludes != old_excludes:
            write_private(self._excludes, notes.excludes)
        found = self._find()
        rules_changed = notes.excludes != old_excludes or any(map(_is_ignore_file, (*found.known, *found.new)))
        unveiled = self._unveiled(found, old_excludes) - self._forced.paths if rules_changed else set()
        unveiled |= self._forced.refresh(self._index, rules_changed=rules_changed).difference(found.known)
        found.new += self._forced.appeared()

        before = {path: self._version(path, entry) for path, entry in found.known.items()}
        old_left_out = {os.fsdecode(path): it for path, it in notes.left_out.items()}
        statuses, entries = self._store(found, is_open)
        self._note(found, statuses, entries, began)
        folders = self._note_folders(entries)
        if rules_changed:
            self._index.remove(ignored := set(self._index.now_ignored()) - self._forced.paths)
            notes.files -= len(ignored)

        old_head, self._head = self._head, self._repository.head()
        if old_head is None:
            return Scan()
        scan = Scan(head=None if old_head == self._head else (old_head, self._head), folders=folders)
        replaced = {entry.id for path, entry in found.known.items() if entries.get(path) != entry}
        for path in sorted({*before, *statuses, *old_left_out} - unveiled):
            full, entry = self._tree.project / path, entries.get(path)
            if path in old_left_out:
                is_uncovered = old_left_out[path] != signature_of(full)
            elif entry and path not in before and entry.id not in replaced:
                # Deleting what was moved here from an ignored folder, or from outside, would delete the only copy.
                is_uncovered = ages.is_older_than(self._last_began - RECENT_SECONDS, full, statuses[path])
            else:
                is_uncovered = path in statuses and entry is None
            if is_uncovered:
                scan.left_out.append(self._tree.name_of(full))
            elif path not in old_left_out and (after := self._version(path, entry)) != before.get(path, ABSENT):
                scan.changes.append(FileChange(self._tree.name_of(full), before.get(path, ABSENT), after))
        return scan

    def _find(self) -> _Found:
        known, gone, new = self._index.differences()
        if self._notes.files - len(gone) + len(new) > MAX_FILES:
            raise TooLargeForSnapshotsError(f"The project has over {MAX_FILES:,} files that are not ignored.")
        recent = ((os.fsdecode(path), it) for path, it in self._notes.recent.items())
        project = self._tree.project
        unnoticed = self._index.entries(
            {path for path, it in recent if path not in known and signature_of(project / path) != it}
        )
        return _Found(known | unnoticed, gone, new, list(unnoticed))

    def _unveiled(self, found: _Found, old_excludes: bytes) -> set[str]:
        """The files that were ignored until now. They are new to the index, but may have been there all along."""
        if self._head is None or not found.new:
            return set()
        copies = Objects(self._cache.folder)
        ignore_files = {path: copies.get(entry.id) for path, entry in self._index.ignore_files().items()}
        # A tool's new folder, such as a virtual environment, would come into sight if its own rule were undone.
        new_rules = (
            (path, repository.rules_in(self._tree.project / path)) for path in found.new if _is_ignore_file(path)
        )
        hide_all = {path for path, rules in new_rules if b"*" in rules.splitlines()}
        return hide_all | self._index.ignored_under(ignore_files, old_excludes, found.new)

    def _store(
        self, found: _Found, is_open: Callable[[Path], bool]
    ) -> tuple[dict[str, os.stat_result], dict[str, Entry]]:
        """Bring the index up to date. Returns the status of each file that is there, and the entry of each it took."""
        paths = [path for path in (*found.known, *found.new) if path not in found.gone]
        for attempts_left in reversed(range(ATTEMPTS)):
            statuses = self._statuses(paths)
            wanted = {path for path, status in statuses.items() if self._is_copied(path, status, is_open)}
            if sum(statuses[path].st_size for path in wanted) > MAX_NEW_BYTES:
                raise TooLargeForSnapshotsError(
                    f"The project has over {MAX_NEW_BYTES // 10**6} MB that is not ignored."
                )
            self._index.remove({*found.unnoticed, *(found.known.keys() - wanted)})
            try:
                self._index.add(wanted)
                break
            except git.GitError as error:
                if not attempts_left or isinstance(error, git.GitTimeoutError):
                    raise
        entries = self._index.entries(wanted)
        vanished = {path for path in wanted - entries.keys() if not os.path.lexists(self._tree.project / path)}
        return {path: status for path, status in statuses.items() if path not in vanished}, entries

    def _statuses(self, paths: Collection[str]) -> dict[str, os.stat_result]:
        statuses = {}
        for path in paths:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                if not stat.S_ISDIR((status := (self._tree.project / path).lstat()).st_mode):
                    statuses[path] = status
        return statuses

    def _is_copied(self, path: str, status: os.stat_result, is_open: Callable[[Path], bool]) -> bool:
        full = self._tree.project / path
        is_small_file = stat.S_ISREG(status.st_mode) and status.st_size <= MAX_FILE_BYTES and os.access(full, os.R_OK)
        return (is_small_file or stat.S_ISLNK(status.st_mode)) and is_open(full)

    def _note(
        self, found: _Found, statuses: dict[str, os.stat_result], entries: dict[str, Entry], began: float
    ) -> None:
        notes = self._notes
        notes.files += len(entries) - len(found.known)
        self._forced.note(examined=set(found.known), indexed=set(entries))
        for path, entry in found.known.items():
            notes.modes.pop(os.fsencode(path), None)
            notes.recent.pop(os.fsencode(path), None)
            if entries.get(path) != entry:
                notes.garbage += loose_path(self._cache.objects, entry.id).stat().st_size
        since = (began - RECENT_SECONDS) * 1e9
        notes.recent = {path: it for path, it in notes.recent.items() if repository.changed_at(it) > since}
        notes.left_out = {os.fsencode(path): signature(it) for path, it in statuses.items() if path not in entries}
        for path, entry in entries.items():
            status = statuses[path]
            if stat.S_ISREG(entry.mode) and stat.S_ISREG(status.st_mode) and status.st_mode != entry.mode:
                notes.modes[os.fsencode(path)] = status.st_mode
            if status.st_ctime_ns > since:
                notes.recent[os.fsencode(path)] = signature(status)

    def _note_folders(self, added: Iterable[str]) -> dict[str, int]:
        """Returns those that are gone, with their modes, and those that are new, with 0."""
        top, known, news = os.fsencode(self._tree.project), self._notes.folders, {}
        for path in added:
            folder = os.fsencode(path)
            while (folder := folder.rpartition(b"/")[0]) and folder not in known:
                known[folder] = news[folder] = 0
        for folder, mode in list(known.items()):
            try:
                known[folder] = stat.S_IMODE(os.lstat(top + b"/" + folder).st_mode)
            except OSError:
                news[folder] = mode
                del known[folder]
        return {self._tree.name_of(self._tree.project / os.fsdecode(folder)): mode for folder, mode in news.items()}

    def _version(self, path: str, entry: Entry | None) -> str:
        return version_of(self._notes.modes.get(os.fsencode(path), entry.mode), entry.id) if entry else ABSENT

    def _current_excludes(self) -> bytes:
        project = self._tree.project
        private = (path.relative_to(project).as_posix() for path in self._tree.private if project in path.parents)
        own = (b"/" + re.sub(rb"[][*?\\ ]", rb"\\\g<0>", os.fsencode(path)) for path in private)
        users = map(repository.rules_in, (self._users_ignores, self._repository.ignore_file))
        return b"\n".join([_ALWAYS_IGNORED, *users, *own, b""])


def _is_ignore_file(path: str) -> bool:
    return path.rpartition("/")[2] == ".gitignore"
