"""Finding out what a call has changed, when the call itself cannot say.

The project is scanned just before such a call starts, and after it ends. What differs is that call's. What differs
while no such call is at work is somebody else's, and so there is also a scan when a command is suspended or goes on,
and when a turn ends beside a background job. The file tools and the user's undos say what they change, and
that is taken out of what a scan finds.

Scans run in a thread, and no loop waits for one in a way that would keep it from a steer.
"""

import asyncio
import contextlib
import functools
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field
from msgspec.structs import replace

from luff.assembly.environment import Environment
from luff.core import events as ev
from luff.core.calls import Output
from luff.core.conversation import storable
from luff.core.events import FileChange
from luff.core.state.agent import AgentState
from luff.errors import LuffError
from luff.runtime.journal import Journal
from luff.snapshots import locks
from luff.snapshots.objects import Objects
from luff.threads import in_thread

if TYPE_CHECKING:
    from luff.runtime.scans import Scans
    from luff.snapshots.scanner import Scan

# The scan after a suspension waits this long, so that it takes no processor from the steer's request.
AFTER_STEER_SECONDS = 0.05


class _Watched(Struct):
    agent: AgentState
    turn: str | None
    is_complete: bool  # No scan that it needed has failed.
    changed: dict[str, None] = field(default_factory=dict)
    ending: asyncio.Task[None] | None = None  # its last scan
    stood_still: bool = False  # It has been suspended since the last scan.


class ChangeTracker:
    def __init__(self, journal: Journal, environment: Callable[[], Environment]) -> None:
        self._journal, self._environment = journal, environment
        self._watched: dict[str, _Watched] = {}
        self._suspects: list[str] = []  # the calls that have been at work since the last scan
        self._told: dict[str, FileChange] = {}  # what is known to have changed since then
        self._events_read = len(journal.state.events)
        self._scans: Scans | None = None
        self._has_baseline = self._is_closing = False
        self._scanning = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._catching_up: asyncio.Task[None] | None = None
        self._packing: asyncio.Task[None] | None = None

    def must_look_before(self, events: Sequence[ev.Event]) -> bool:
        """A write beside a running job needs a scan too, so that their changes to one file come in order."""
        starts = [event for event in events if isinstance(event, ev.ToolStarted) and not event.read_only]
        return bool(starts) and self._is_on and (bool(self._suspects) or any(start.watched for start in starts))

    def look(self) -> asyncio.Task[None]:
        return self._spawn(self._scan())

    def begin(self, call: str, agent: AgentState) -> None:
        if call in agent.calls.watched and self._is_on and not agent.brief.worktree:
            self._watched[call] = _Watched(agent, self._journal.state.summary.turn, is_complete=self._has_baseline)
            self._suspects.append(call)

    def note(self, changes: Iterable[FileChange]) -> None:
        """These have been made by a file tool or an undo."""
        for change in changes:
            earlier = self._told.get(change.path, change)
            self._told[change.path] = replace(change, before=earlier.before)
            self._pack_if_large(change)

    def last_scan_of(self, call: str) -> asyncio.Task[None] | None:
        """For a call that has stopped. It is None if the call is not watched."""
        if (watched := self._watched.get(call)) and watched.ending is None:
            watched.ending = self._spawn(self._scan(ending=call))
        return watched.ending if watched else None

    def completed(self, call: str, output: Output) -> Output:
        """A call's output, with what it is known to have changed."""
        if not (watched := self._watched.get(call)):
            return output
        changed = tuple(dict.fromkeys([*output.changed, *watched.changed]))
        return replace(output, changed=changed, scanned=watched.is_complete and call not in self._suspects)

    def forget(self, call: str) -> None:
        self._watched.pop(call, None)

    def keeps_waiting(self, call: str) -> bool:
        """Whether a suspended command has to stay so, until what others have changed meanwhile is known."""
        return call in self._watched and self._watched[call].stood_still

    def sync(self) -> None:
        if self._watched and not self._catching_up and self._is_behind():
            self._catching_up = self._spawn(self._catch_up())

    async def finish_scans(self) -> bool:
        """Returns whether there were any to wait for."""
        if pending := self._tasks - {self._packing}:
            await asyncio.wait(pending)
        return bool(pending)

    async def close(self) -> None:
        self._is_closing = True
        if self._scans and self._scanning.locked():
            self._scans.interrupt()
        if self._tasks:
            await asyncio.wait(self._tasks)
        if self._scans:
            self._scans.close()

    @property
    def _is_on(self) -> bool:
        environment = self._environment()
        return environment.settings.snapshots and not environment.published

    def _at_work(self) -> list[str]:
        """Once a job has outlasted its turn, as a server does, the user is the likelier one to change a file."""
        turn = self._journal.state.summary.turn
        unended = ((call, it) for call, it in self._watched.items() if it.ending is None and it.turn == turn)
        return [call for call, it in unended if call not in it.agent.calls.suspended]

    def _is_behind(self) -> bool:
        unended = {call for call in self._suspects if call in self._watched and self._watched[call].ending is None}
        is_due_to_go_on = any(
            it.stood_still and call not in it.agent.calls.suspended for call, it in self._watched.items()
        )
        return is_due_to_go_on or unended != set(self._at_work())

    async def _catch_up(self) -> None:
        try:
            if any(call in it.agent.calls.suspended and not it.stood_still for call, it in self._watched.items()):
                await asyncio.sleep(AFTER_STEER_SECONDS)
            if self._is_behind():
                await self._scan()
        finally:
            self._catching_up = None

    async def _scan(self, ending: str | None = None) -> None:
        async with self._scanning:
            if self._is_closing or self._journal.has_left:
                return
            objects, suspects = Objects(self._environment().workspace.snapshots), list(self._suspects)
            standing = {call for call, watched in self._watched.items() if call in watched.agent.calls.suspended}
            try:
                # Under this lock, an undo has either recorded all that it does, or not begun.
                async with locks.holding(objects.restore_lock) if suspects else contextlib.nullcontext():
                    events = self._attributed(await self._found(keeps=bool(suspects)), suspects, ending)
            except (LuffError, OSError) as error:
                events = self._failed(error)
            # One that was suspended during this scan may have changed more since it began.
            unsettled = (
                call for call in self._suspects if call not in standing and call != ending and self._is_open(call)
            )
            self._suspects = list(dict.fromkeys([*unsettled, *self._at_work()]))
            for call, watched in self._watched.items():
                was_standing, watched.stood_still = watched.stood_still, call in standing
                if watched.stood_still and not was_standing:  # A rewind's preview waits to hear that this is all.
                    events.append(ev.FilesChanged(call, agent=watched.agent.id))
            await self._journal.commit(lambda: events)

    def _is_open(self, call: str) -> bool:
        """Whether a scan that is still to come is to find what this call has changed."""
        if not (watched := self._watched.get(call)):
            return False
        return not watched.ending.done() if watched.ending else call in watched.agent.calls.suspended

    async def _found(self, *, keeps: bool) -> "Scan":
        from luff.runtime.scans import Scans

        if keeps:
            await self._journal.catch_up()
        events = self._journal.state.events
        for event in events[self._events_read :]:
            if isinstance(event, ev.FilesRestored):
                self.note(event.changes)
        self._events_read, told_before = len(events), dict(self._told)

        environment = self._environment()
        self._scans = self._scans or Scans()
        take = functools.partial(self._scans.take, environment.workspace, environment.permissions, keeps=keeps)
        scan = await in_thread(take)
        self._has_baseline = True
        left_out = [path for path in scan.left_out if path not in self._told]
        changes = [untold for change in scan.changes for untold in self._untold_part(change)]
        self._told = {path: change for path, change in self._told.items() if told_before.get(path) is not change}
        return replace(scan, changes=changes, left_out=left_out)

    def _untold_part(self, found: FileChange) -> Iterator[FileChange]:
        told = self._told.get(found.path)
        if told is None or told.after == found.before or told.before == found.after:
            yield found  # The last scan or the next one has what was told.
            return
        del self._told[found.path]
        for before, after in ((found.before, told.before), (told.after, found.after)):
            if before != after:
                yield FileChange(found.path, before, after)

    def _attributed(self, scan: "Scan", suspects: list[str], ending: str | None) -> list[ev.Event]:
        """Of several calls that ran at once, it goes to the one that has ended or else to the latest."""
        if not (scan.changes or scan.left_out or scan.head):
            return []
        suspects = [call for call in suspects if call in self._watched]
        if not suspects:
            for watched in self._watched.values():  # A job that has outlasted its turn may have done it.
                watched.is_complete &= watched.stood_still
            return []
        call = ending if ending in suspects else suspects[-1]
        watched, environment = self._watched[call], self._environment()
        event = ev.FilesChanged(
            call=call,
            changes=tuple(scan.changes),
            left_out=tuple(scan.left_out),
            head=scan.head,
            folders=scan.folders,
            agent=watched.agent.id,
        )
        watched.changed |= dict.fromkeys(event.paths)
        event.guarded = environment.guards_of(event.paths)
        for change in scan.changes:
            self._pack_if_large(change)
        return [event]

    def _failed(self, error: Exception) -> list[ev.Event]:
        self._has_baseline = False
        for watched in self._watched.values():
            watched.is_complete = False
        cause = f"{error.strerror}: {error.filename}." if isinstance(error, OSError) else str(error)
        text = storable(f"What commands change cannot be shown or undone, but what the file tools change can. {cause}")
        was_said = any(isinstance(it, ev.Notice) and it.text == text for it in self._journal.state.events)
        return [] if was_said or self._is_closing else [ev.Notice(text)]

    def _pack_if_large(self, change: FileChange) -> None:
        objects = Objects(self._environment().workspace.snapshots)
        if (self._packing is None or self._packing.done()) and objects.is_worth_packing(change.after.partition(" ")[2]):
            self._packing = self._spawn(_pack(objects))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (fault := task.exception()):
            self._journal.fail(fault)
        self._journal.stir()


async def _pack(objects: Objects) -> None:
    with contextlib.suppress(LuffError, OSError):  # They only take more room.
        await in_thread(objects.pack)
