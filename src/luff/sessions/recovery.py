"""Surviving a crash in the middle of putting files back.

The files are written first, and the journal is told afterwards. Meanwhile a marker on disk has the plan. If Luff dies
in between, whatever next starts work in that project finds a marker of which the journal knows nothing, and reverses
the plan.
"""

import functools
from pathlib import Path

import msgspec
from msgspec import Struct

from luff import disk, system
from luff.core.events import FileChange
from luff.errors import StoreError
from luff.sessions.mailbox import Mailbox
from luff.sessions.past import Past, objects_of
from luff.snapshots import locks, restoring
from luff.snapshots.versions import Tree
from luff.threads import in_thread

FOLDER = "restoring"  # beside the folders of the sessions


class _Marker(Struct):
    session: str
    id: str  # of the `files.restored` that is to follow
    root: str
    project: str
    changes: list[FileChange]


def mark(past: Past, id: str, changes: list[FileChange]) -> None:
    """The caller holds the session's restore lock, until it has called `settle`."""
    file = _marker_file(past.mailbox)
    marker = _Marker(past.mailbox.id, id, str(past.tree.root), str(past.tree.project), changes)
    try:
        system.private_folder(file.parent)
        disk.replace_file(file, msgspec.json.encode(marker), 0o600)
    except OSError as error:
        raise StoreError(f"Cannot write {file}: {error.strerror}. Nothing was taken back.") from None


async def settle(mailbox: Mailbox) -> bool:
    """Remove a session's marker, if it has one. Returns whether its plan had to be reversed."""
    if not (marker := _read(file := _marker_file(mailbox))):
        return False
    if is_unrecorded := (await mailbox.summary()).restored != marker.id:
        tree = Tree(Path(marker.root), Path(marker.project))
        await in_thread(functools.partial(restoring.reverse, tree, objects_of(mailbox), marker.changes))
    file.unlink()
    return is_unrecorded


async def recover_files(mailbox: Mailbox) -> None:
    """For a session that is about to work: settle what any session of its project has left half done."""
    for file in list(_marker_file(mailbox).parent.glob("*.json")):
        marker = _read(file)
        if not (marker and Path((await mailbox.summary()).workspace).is_relative_to(marker.project)):
            continue
        if not await mailbox.store.summary(marker.session):  # Its copies have been deleted with it.
            file.unlink(missing_ok=True)
            continue
        owner = Mailbox(mailbox.store, marker.session)
        async with locks.holding(objects_of(owner).restore_lock):
            was_reversed = await settle(owner)
        if was_reversed:
            await mailbox.notify(
                f"Luff stopped in the middle of an undo or a rewind of session {owner.id}. "
                "The files are again as they were before it."
            )


def _marker_file(mailbox: Mailbox) -> Path:
    folder = mailbox.store.folder(mailbox.id)
    return folder.parent / FOLDER / f"{folder.name}.json"


def _read(file: Path) -> _Marker | None:
    try:
        return msgspec.json.decode(file.read_bytes(), type=_Marker)
    except FileNotFoundError:
        return None
