"""Moving a session into a worktree, and out again: with its changes, or without.

Changes come back as an undo's do: all or none, recorded in the journal, and so open to an undo in their turn. The
worktree is removed only after that record, and only if nothing in it would be lost.
"""

import contextlib
import hashlib
from collections.abc import AsyncIterator, Collection
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from luff.assembly.places import tree_of
from luff.caller import only_for_the_user
from luff.core import events as ev
from luff.core.conversation import storable
from luff.core.features.worktrees import Conflict, WorktreeChanges
from luff.core.summary import Summary
from luff.core.text import counted, some_of
from luff.errors import ConflictError, LuffError, NotFoundError, StoreError, UsageError
from luff.ids import new_id
from luff.sessions import projects, restoration
from luff.sessions.diff import Describer, file_diff
from luff.sessions.mailbox import Mailbox
from luff.sessions.past import Past
from luff.settings.project import project_of
from luff.snapshots import merging
from luff.snapshots.worktree_files import Survey, survey
from luff.snapshots.worktrees import Worktree, name_for
from luff.store import Store
from luff.threads import in_thread


class Look(Struct, frozen=True):
    """One look at a worktree and its project."""

    worktree: Worktree
    survey: Survey
    merge: merging.Merge
    shown: WorktreeChanges


@contextlib.asynccontextmanager
async def new_worktree(id: str, workspace: Path, owner: str) -> AsyncIterator[ev.WorktreeEntered]:
    """Record the event inside. If that raises, the worktree is removed again."""
    if owner == ev.PUBLISHED:
        raise UsageError("A published agent's session has a folder of its own, and cannot have a worktree.")
    worktree = Worktree(project_of(workspace), id)
    await in_thread(partial(worktree.create, None, workspace))
    try:
        yield await in_thread(partial(worktree.entered, workspace))
    except BaseException:
        await in_thread(worktree.abandon)
        raise


async def enter(mailbox: Mailbox) -> None:
    async with _kept_still(mailbox) as summary:
        if summary.worktree:
            raise ConflictError(f"Session {mailbox.id} already works in the worktree {summary.worktree.path}.")
        async with new_worktree(mailbox.id, Path(summary.workspace), summary.owner) as entered:
            await mailbox.record(lambda summary: [entered])


async def changes_in(mailbox: Mailbox) -> WorktreeChanges:
    return (await _look(mailbox.store, await mailbox.summary())).shown


async def left_by_subagents(store: Store, summary: Summary, folders: Collection[str]) -> list[ev.WorktreeEntered]:
    """The worktrees that outlasted a session's subagents. Its journal is read only if one of the `folders` may be."""
    own_start = f"{name_for(summary.id)}-"
    if not any(name.startswith(own_start) for name in folders):
        return []
    entered: dict[str, ev.WorktreeEntered] = {}
    left: list[ev.WorktreeEntered] = []
    async for events in Mailbox(store, summary.id).stored():
        for event in events:
            if isinstance(event, ev.WorktreeEntered) and event.agent:
                entered[event.agent] = event
            elif isinstance(event, ev.WorktreeLeft) and event.agent in entered:
                left.append(entered.pop(event.agent))
    names = {Path(event.worktree.path).name: event for event in left}
    # A fork's journal also has those of the session that it came from.
    return [event for name, event in names.items() if name in folders and name.startswith(own_start)]


async def changes_at(store: Store, place: ev.Worktree, workspace: str) -> WorktreeChanges:
    return (await _look_in_thread(store, place, workspace)).shown


async def bring_back(
    mailbox: Mailbox, *, mark_conflicts: bool, drop_left_out: bool, digest: str | None
) -> WorktreeChanges:
    only_for_the_user("brings a worktree's changes back")
    past = await Past.of(mailbox)
    async with _kept_still(mailbox) as summary, restoration.locked(past):
        look = await _look_before_leaving(mailbox.store, summary, digest)
        shown, merge = look.shown, look.merge
        if not look.worktree.path.is_dir():
            raise NotFoundError(f"The worktree {shown.path} is gone. Discard it, and the session goes on without.")
        if merge.obstacles or (merge.conflicts and not mark_conflicts):
            listed = some_of([conflict.path for conflict in shown.conflicts])
            other_way = "" if merge.obstacles else ", or have the conflicts marked"
            raise ConflictError(
                f"Nothing was brought back, because of {listed}. Settle that in the project or the worktree{other_way}."
            )
        await in_thread(partial(merge.keep_in, past.objects))
        past.tree, changes = merge.tree, merge.changes()
        left = ev.WorktreeLeft(str(merge.tree.root), "brought_back", new_id(), tuple(changes))
        async with restoration.carried_out(past, restoration.Plan(changes=changes), left.id):
            await mailbox.record(lambda summary: [left])
        if shown.left_out and not drop_left_out:
            notes = [f"{shown.path} stays, since it has {some_of(shown.left_out)}. {_how_to_remove(look)}"]
        else:
            notes = await remove(look, keeps_commits=True)
        return replace(shown, outcome="brought_back", notes=notes)


async def discard(mailbox: Mailbox, *, digest: str | None) -> WorktreeChanges:
    only_for_the_user("discards a worktree")
    async with _kept_still(mailbox) as summary:
        look = await _look_before_leaving(mailbox.store, summary, digest)
        if look.shown.left_out and digest is None:
            raise ConflictError(
                f"Nothing was discarded, since no copy can be kept of {some_of(look.shown.left_out)}. "
                "To discard that too, pass the digest of the worktree's diff."
            )
        notes = []
        if look.survey.changed or look.shown.commits:
            commit = await in_thread(partial(look.worktree.last_copy, look.survey.names))
            notes.append(f"Until git next collects its garbage, this gets it back: git branch rescued {commit}")
        left = ev.WorktreeLeft(str(look.merge.tree.root), "discarded", new_id(), note="".join(notes))
        await mailbox.record(lambda summary: [left])
        return replace(look.shown, outcome="discarded", notes=notes + await remove(look, keeps_commits=False))


async def removable(store: Store, summary: Summary) -> Look | None:
    """The worktree that would go with this session. Raises `ConflictError` if that has unsaved work."""
    if not summary.worktree or await _sharers(store, summary):
        return None
    path = summary.worktree.path
    try:
        look = await _look(store, summary)
    except LuffError as error:
        if not await in_thread(Path(path).exists):
            return None
        raise ConflictError(f"Session {summary.id} stays, since {path} may have unsaved work. {error}") from None
    if look.shown.unsaved:
        raise ConflictError(
            f"Session {summary.id} stays, since its worktree {path} has unsaved work. "
            f"See it with: luff worktree diff --session {summary.id}"
        )
    return look


@contextlib.asynccontextmanager
async def _kept_still(mailbox: Mailbox) -> AsyncIterator[Summary]:
    """Inside, no process can run the session."""
    check_at_rest(await mailbox.summary())
    if await mailbox.store.claim(mailbox.id) is None:
        raise ConflictError(f"Another process has session {mailbox.id} open. Use /worktree there, or close it first.")
    try:
        check_at_rest(summary := await mailbox.summary())
        yield summary
    finally:
        mailbox.store.abandon(mailbox.id)


def check_at_rest(summary: Summary) -> None:
    if summary.busy and not summary.cancelling:
        raise ConflictError(f"Session {summary.id} has not finished its turn. Let it end, or cancel it.")


async def _sharers(store: Store, summary: Summary) -> list[Summary]:
    """The other sessions that work in its worktree, such as its forks."""
    assert summary.worktree
    others = await projects.summaries(store, Path(summary.worktree.project))
    return [it for it in others if it.id != summary.id and Path(it.workspace).is_relative_to(summary.worktree.path)]


async def _look_before_leaving(store: Store, summary: Summary, digest: str | None) -> Look:
    look = await _look(store, summary)
    for other in await _sharers(store, summary):
        if await store.presence(other.id) == "running":
            raise ConflictError(f"Session {other.id} is running in this worktree too. Close it first.")
    if digest not in (None, look.shown.digest):
        raise ConflictError("The files have changed since the diff was shown. Nothing was done: look at it again.")
    return look


async def _look(store: Store, summary: Summary) -> Look:
    if not (place := summary.worktree):
        raise NotFoundError(f"Session {summary.id} has no worktree.")
    return await _look_in_thread(store, place, summary.workspace)


async def _look_in_thread(store: Store, place: ev.Worktree, workspace: str) -> Look:
    try:
        return await in_thread(partial(_look_at, store, place, Path(workspace)))
    except OSError as error:
        raise StoreError(f"Cannot read {error.filename}: {error.strerror}.") from None


def _look_at(store: Store, place: ev.Worktree, workspace: Path) -> Look:
    worktree, project = Worktree.at(place), Path(place.project)
    tree = replace(tree_of(project / workspace.relative_to(worktree.path), store, published=False), project=project)
    is_there = worktree.path.is_dir()
    found = survey(project, worktree.path, place.base) if is_there else Survey([], {}, [])
    merge, describer = merging.merge(tree, worktree.path, found.changed), Describer()

    def name(path: Path) -> str:
        return storable(path.relative_to(project).as_posix())

    conflicts = [Conflict(name(path), reason) for path, reason in (merge.conflicts | merge.obstacles).items()]
    left_out, commits = [*map(storable, found.left_out)], worktree.own_commits()
    facts = msgspec.json.encode([merge.changes(), conflicts, left_out, commits])
    shown = WorktreeChanges(
        path=place.path,
        branch=place.branch,
        project=place.project,
        files=[file_diff(describer, name(it.path), it.before, it.after) for it in merge.writes],
        conflicts=conflicts,
        left_out=left_out,
        commits=commits,
        unsaved=bool(merge.writes or conflicts or left_out),
        digest=hashlib.sha256(facts).hexdigest()[:16],
        notes=[] if is_there else [f"The folder {place.path} is gone."],
    )
    return Look(worktree, found, merge, shown)


async def remove(look: Look, *, keeps_commits: bool) -> list[str]:
    """Returns what the user should know of it."""
    # If somebody else has removed the folder, the branch is all that is left, and no diff has shown it.
    keeps_commits = keeps_commits or not look.worktree.path.is_dir()
    try:
        kept = await in_thread(partial(look.worktree.remove, keeps_commits=keeps_commits))
    except LuffError as error:
        return [f"{look.shown.path} could not be removed. {error}"]
    return [f"{' and '.join(kept)} stays, with {counted(look.shown.commits, 'commit')}."] if kept else []


def _how_to_remove(look: Look) -> str:
    return f"When you have what you need: git worktree remove --force {look.shown.path}"
