"""Whole sessions as JSON lines: for each, its events, its files, and a line that says that this was all."""

import contextlib
import math
import shutil
import stat
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from luff.core import events as ev
from luff.core.conversation import storable
from luff.core.inbox import checked_id
from luff.core.state.session import SessionState
from luff.errors import ConflictError, StoreError, UsageError
from luff.sessions.mailbox import Mailbox
from luff.snapshots import locks
from luff.snapshots.objects import Objects
from luff.store import Store
from luff.system import private_folder

VERSION = 1
PIECE_BYTES = 1 << 20


class _Start(Struct, tag_field="type", tag="export.start"):
    version: int


class _File(Struct, tag_field="type", tag="export.file"):
    """A piece of one of the session's own files: long output, what an undo needs, a published agent's workspace."""

    path: str
    data: bytes
    executable: bool = False


class _End(Struct, tag_field="type", tag="export.end"):
    session: str
    seq: int


_decode = msgspec.json.Decoder(ev.AnyEvent | _Start | _File | _End).decode


async def exported(store: Store, id: str, notify: Callable[[str], None]) -> AsyncIterator[bytes]:
    summary, after, folder = await Mailbox(store, id).summary(), 0, store.folder(id)
    yield msgspec.json.encode(_Start(VERSION))
    while events := await store.read(id, after, min(1000, summary.seq - after)):
        after = events[-1].seq
        for event in events:
            yield msgspec.json.encode(event)
    objects = Objects(folder / "undo")
    async with locks.holding(objects.pack_lock) if objects.folder.is_dir() else contextlib.nullcontext():
        for path in sorted(folder.rglob("*")):
            is_passing = path.is_relative_to(objects.folder) and path.suffix in (".lock", ".tmp")
            if not is_passing:
                for line in _pieces_of(path, path.relative_to(folder).as_posix(), notify):
                    yield line
    yield msgspec.json.encode(_End(id, after))


def _pieces_of(path: Path, name: str, notify: Callable[[str], None]) -> Iterator[bytes]:
    if path.is_symlink() or storable(name) != name or not (path.is_file() or path.is_dir()):
        notify(f"Left out {storable(str(path))}: it is not a plain file with a name in UTF-8.")
    elif path.is_file():
        with path.open("rb") as file:
            status = path.stat()
            pieces = max(math.ceil(status.st_size / PIECE_BYTES), 1)  # An empty file has one too.
            for _ in range(pieces):
                yield msgspec.json.encode(_File(name, file.read(PIECE_BYTES), bool(status.st_mode & stat.S_IXUSR)))


async def imported(store: Store, lines: Iterable[bytes], source: str) -> AsyncIterator[tuple[str, bool]]:
    """Yields each session's id, and whether it was new. Each is stored whole or not at all."""
    arrival, number = None, 0
    with tempfile.TemporaryDirectory(dir=private_folder(store.folder("").parent)) as name:
        for number, line in enumerate(lines, 1):
            try:
                match _decode(line.decode("utf-8-sig")) if line.strip() else None, arrival:
                    case None, _:
                        pass
                    case _Start(version), None if version == VERSION:
                        arrival = _Arrival(private_folder(Path(name) / str(number)))
                    case _Start(), None:
                        raise ValueError("it is of a later format. Upgrade Luff")
                    case ev.Event() as event, _Arrival():
                        arrival.add_event(event)
                    case _File() as piece, _Arrival():
                        arrival.add_file(piece)
                    case _End() as end, _Arrival():
                        yield end.session, await arrival.store_in(store, end)
                        arrival = None
                    case _:
                        raise ValueError("it is out of place. Give a file that `luff sessions export` wrote")
            except (ValueError, RecursionError, msgspec.DecodeError) as error:
                raise UsageError(f"{source}, line {number}: {str(error).rstrip('.')}.") from None
            except OSError as error:
                raise StoreError(f"Cannot write {error.filename}: {error.strerror}.") from None
    if arrival:
        raise UsageError(f"{source} is cut short after line {number}, so its last session was not imported.")


class _Arrival:
    def __init__(self, folder: Path) -> None:
        self._folder, self._events, self._state = folder, list[ev.Event](), SessionState("")

    def add_event(self, event: ev.Event) -> None:
        first = self._events[0] if self._events else event
        awaited = len(self._events) + 1
        if not (isinstance(first, ev.SessionCreated) and event.session == first.session and event.seq == awaited):
            raise ValueError(f"event {awaited} of session {first.session} is missing")
        try:
            self._state.apply(event)
        except (LookupError, AssertionError):
            raise ValueError("this event does not fit those before it") from None
        self._events.append(event)

    def add_file(self, piece: _File) -> None:
        path = (self._folder / piece.path).resolve()
        if self._folder.resolve() not in path.parents:
            raise ValueError(f"{piece.path!r} leads out of the session's folder")
        private_folder(path.parent)
        path.touch(0o700 if piece.executable else 0o600)
        with path.open("ab") as file:
            file.write(piece.data)

    async def store_in(self, store: Store, end: _End) -> bool:
        id, events = checked_id(end.session, "session"), self._events
        first = events[0] if events else None
        if not (isinstance(first, ev.SessionCreated) and first.session == id and len(events) == end.seq):
            raise ValueError(f"the last events of session {id} are missing")
        if first.owner == ev.PUBLISHED:
            private_folder(self._folder / "workspace")
            first.workspace = str(store.folder(id).resolve() / "workspace")
        if not await store.summary(id):
            # The files come first, since a runner may come as soon as the events are there.
            shutil.copytree(self._folder, store.folder(id), dirs_exist_ok=True)
            shutil.rmtree(self._folder)
            if await store.restore(events):
                return True
        if [event.time for event in await store.read(id, end.seq - 1, 1)] != [events[-1].time]:
            raise ConflictError(f"The store has another session {id}, or an earlier state of it. It was left as it is.")
        return False
