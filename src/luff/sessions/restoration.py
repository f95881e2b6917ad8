"""Planning what taking some changes back does to the files, and doing exactly that."""

import asyncio
import contextlib
import functools
import hashlib
from collections.abc import AsyncIterator, Iterable
from typing import Literal

import msgspec
from msgspec import Struct, field

from luff.core.events import FileChange
from luff.core.features.undo import Restoration, Undo
from luff.core.ledger import by_path
from luff.core.text import some_of
from luff.errors import ConflictError, LuffError, StoreError
from luff.sessions import recovery
from luff.sessions.diff import Describer
from luff.sessions.past import Past
from luff.snapshots import locks, restoring
from luff.snapshots.objects import Objects
from luff.snapshots.reverting import Reverter
from luff.snapshots.versions import Content, Tree, version_or_absent
from luff.threads import in_thread


class Plan(Struct):
    files: list[Restoration] = field(default_factory=list)
    changes: list[FileChange] = field(default_factory=list)  # what it does to them
    settled: list[str] = field(default_factory=list)  # the files that it writes, and those that need nothing

    def digest(self, *purpose: object) -> str:
        refused = [file.path for file in self.files if file.action == "refuse"]
        return hashlib.sha256(msgspec.json.encode([self.changes, refused, purpose])).hexdigest()[:16]


async def planned(tree: Tree, objects: Objects, changes: Iterable[FileChange], *, for_real: bool) -> Plan:
    """A plan that is `for_real` stores what each file holds and will hold, so that it can be taken back in its turn."""
    try:
        return await in_thread(functools.partial(_plan, tree, objects, list(changes), for_real))
    except OSError as error:
        raise StoreError(f"Cannot use {error.filename}: {error.strerror}. Nothing was taken back.") from None


def _plan(tree: Tree, objects: Objects, changes: list[FileChange], for_real: bool) -> Plan:
    if changes and not tree.root.is_dir():
        raise StoreError(f"The workspace {tree.root} is not here, so its files cannot be taken back.")
    plan, describer = Plan(), Describer()
    for path, of_file in by_path(changes).items():
        try:
            current = tree.read(tree.path_of(path))
            reverter = Reverter(objects, current)
            wanted = reverter.without(of_file, current)
        except (LuffError, OSError) as error:
            reason = f"It cannot be read: {error.strerror}." if isinstance(error, OSError) else str(error)
            plan.files.append(Restoration(path, "refuse", reason=reason))
            continue
        plan.settled.append(path)
        if wanted != current:
            diff, remark = describer.describe(path, current, wanted)
            plan.files.append(Restoration(path, _action(wanted, reverter), diff, remark=remark))
            plan.changes.append(FileChange(path, version_or_absent(current), version_or_absent(wanted)))
            for content in filter(None, (current, wanted) if for_real else ()):
                objects.put(content.data)
    blocked = restoring.obstacles(tree, plan.changes)
    return Plan(
        [Restoration(it.path, "refuse", reason=blocked[it.path]) if it.path in blocked else it for it in plan.files],
        [change for change in plan.changes if change.path not in blocked],
        [path for path in plan.settled if path not in blocked],
    )


def _action(wanted: Content | None, reverter: Reverter) -> Literal["restore", "delete", "merge"]:
    if wanted is None:
        return "delete"
    return "merge" if reverter.has_merged else "restore"


def check_is_as_previewed(shown: Undo, digest: str | None) -> None:
    if digest not in (None, shown.digest):
        raise ConflictError("The files have changed since the preview. Nothing was taken back: look at it again.")


def shortfalls(past: Past, plan: Plan, since: int) -> list[str]:
    """What the calls from there on did, and this plan does not take back."""
    notes = past.ledger.notes(since)
    with contextlib.suppress(OSError, LuffError):
        if staying := restoring.left_over(past.tree, past.ledger.folders_filled_since(since), plan.changes):
            notes.append(
                f"These are not covered, and stay in a folder that a command made or moved: {some_of(staying)}."
            )
    return notes


@contextlib.asynccontextmanager
async def locked(past: Past) -> AsyncIterator[None]:
    """Inside, nobody else restores this session's files or scans them, and `past` is up to date."""
    async with locks.holding(past.objects.restore_lock):
        await recovery.settle(past.mailbox)
        await past.read()
        yield


@contextlib.asynccontextmanager
async def carried_out(past: Past, plan: Plan, id: str) -> AsyncIterator[None]:
    """Write the files. Inside, record a `files.restored` with this `id`: without one, they are put as they were."""
    if not plan.changes:
        yield
        return
    recovery.mark(past, id, plan.changes)
    writing = asyncio.ensure_future(
        in_thread(functools.partial(restoring.carry_out, past.tree, past.objects, plan.changes))
    )
    try:
        await asyncio.shield(writing)
        yield
    finally:
        await asyncio.wait([writing])
        await recovery.settle(past.mailbox)
