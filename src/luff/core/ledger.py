"""Which changes to files stand, and which have been taken back, as a fold of a session's events.

A change belongs to the step in which its call started, however late it was found. Taking changes back moves them onto
a stack, with what that did to the files, and a redo takes the top of the stack back in its turn.
"""

from collections.abc import Iterable, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from luff.core import events as ev
from luff.core.features.undo import Step
from luff.core.text import describe_call, some_of
from luff.errors import NotFoundError


class Origin(Struct, frozen=True):
    began: int  # the seq of the call's start
    turn: str
    step: int  # the main agent's, also for a subagent's call
    description: str


class Change(Struct, frozen=True):
    origin: Origin
    file: ev.FileChange


class Gap(Struct, frozen=True):
    """Something that a call did, or may have done, and that cannot be taken back."""

    origin: Origin
    text: str  # empty if nothing is known


class TakenBack(Struct, kw_only=True):
    seq: int
    id: str
    files: list[ev.FileChange] = field(default_factory=list)  # what it did to them
    removed: list[Change] = field(default_factory=list)  # from those that stood
    added: list[Change] = field(default_factory=list)  # to them, if it was itself a redo
    rewound: ev.SessionRewound | None = None  # if it moved the conversation
    moved_files: bool = False  # Otherwise the user chose to keep them.


class Ledger:
    def __init__(self, events: Iterable[ev.Event]) -> None:
        self.standing: list[Change] = []  # in the order in which they reached the files
        self.taken_back: list[TakenBack] = []
        self.heads: list[tuple[Origin, ev.Head]] = []  # where HEAD stood before each call that moved it
        self._gaps: list[Gap] = []
        self._restored: set[str] = set()
        self.folder_modes: dict[str, int] = {}  # of those that calls have removed
        self._folders: list[tuple[Origin, str, int]] = []
        self._origins: dict[str, Origin] = {}
        self._written_by_digest: dict[str, Origin] = {}
        self._watched: set[str] = set()  # the calls that have yet to finish
        self._step, self._turn = 0, ""
        self._in_project: list[Change] | None = None  # what stood there when the session went into its worktree
        self._apart: dict[str | None, str] = {}  # the subagents that have worktrees, with their `delegate` calls
        for event in events:
            self._apply(event)

    def since(self, seq: int) -> list[Change]:
        return [change for change in self.standing if change.origin.began >= seq]

    def start_of(self, turn: str | None, step: int | None) -> Origin:
        """Where an undo begins: by default at the last step that changed a file; with only a turn, at its start."""
        origins = [change.origin for change in self.standing]
        if not origins:
            raise NotFoundError(" ".join(["There is nothing to undo.", *self.notes()[-3:]]))
        last = max(origins, key=lambda origin: origin.began)
        turn, step = turn or last.turn, step or (1 if turn else last.step)
        if not any(origin.turn == turn and origin.step >= step for origin in origins):
            raise NotFoundError(f"There is nothing to undo from step {step} of turn {turn} on.")
        known = (*origins, *(gap.origin for gap in self._gaps))
        return min((it for it in known if it.turn == turn and it.step >= step), key=lambda origin: origin.began)

    def steps(self) -> list[Step]:
        """Those that changed a file, the latest first."""
        paths: dict[tuple[str, int], dict[str, None]] = {}
        for change in sorted(self.standing, key=lambda change: change.origin.began):
            paths.setdefault((change.origin.turn, change.origin.step), {})[change.file.path] = None
        return [Step(turn, step, list(names)) for (turn, step), names in reversed(paths.items())]

    def notes(self, since: int = 0, turn: str | None = None) -> list[str]:
        """What the calls from there on did beyond the changes that are known, and that stays as it is."""
        gaps = [gap for gap in self._gaps if gap.origin.began >= since and turn in (None, gap.origin.turn)]
        unscanned = [gap.origin.description for gap in gaps if not gap.text]
        notes = [f"{gap.origin.description} {gap.text}" for gap in gaps if gap.text]
        if unscanned:
            notes.append(f"There is no full record of what was changed by {some_of(unscanned, 3)}.")
        return notes

    def wholly_undone(self) -> set[str]:
        """The files that were changed, and in which no change stands."""
        return self._restored.difference(change.file.path for change in self.standing)

    def folders_filled_since(self, seq: int) -> list[str]:
        """Those that held no file before. One that was removed first did."""
        first = {name: mode for origin, name, mode in reversed(self._folders) if origin.began >= seq}
        return [name for name, mode in first.items() if not mode]

    def undone_since(self, then: "Ledger") -> list[str]:
        """The files in which a change that stood then has been taken back."""
        return sorted({change.file.path for change in set(then.standing).difference(self.standing)})

    @property
    def running(self) -> list[Origin]:
        """The calls whose changes may not all have been found yet."""
        return [origin for call, origin in self._origins.items() if call in self._watched]

    def differences_from(self, other: "Ledger") -> list[str]:
        """The files for which the two have other changes standing."""
        return sorted({change.file.path for change in set(self.standing) ^ set(other.standing)})

    def _apply(self, event: ev.Event) -> None:
        match event:
            case ev.StepStarted(agent=None):
                self._step, self._turn = event.step, event.turn or ""
            case ev.AgentStarted() if event.brief.worktree:
                self._apart[event.agent] = event.call
            case ev.WorktreeLeft() if event.agent in self._apart:
                self.standing += (Change(self._origins[self._apart[event.agent]], file) for file in event.changes)
            case ev.Event() if event.agent in self._apart:
                pass  # What it does reaches the workspace only by the merge.
            case ev.WorktreeEntered() if self._in_project is None:
                self._in_project = list(self.standing)
            case ev.WorktreeLeft():
                self._leave_worktree(event)
            case ev.ToolStarted(read_only=False):
                description = describe_call(event.name, event.subject or str(event.arguments.get("command", "")))
                self._origins[event.call] = Origin(event.seq, event.turn or "", self._step, description)
                if event.watched or (event.watched is None and event.name == "shell"):
                    self._watched.add(event.call)
            case ev.FilesChanged() if origin := self._origins.get(event.call):
                self.standing += (Change(origin, file) for file in event.changes)
                self._note_gaps(event, origin)
                self.folder_modes |= {name: mode for name, mode in event.folders.items() if mode}
                self._folders += ((origin, name, mode) for name, mode in event.folders.items())
            case ev.ToolFinished() | ev.ToolWrote() if event.replaced and event.call in self._origins:
                self._apply_stored_by_digest(event)
            case ev.ToolFinished() if origin := self._origins.get(event.call):
                self.standing += (Change(origin, file) for file in event.changes)
                if event.lost or (event.call in self._watched and not event.scanned):
                    self._gaps.append(Gap(origin, ""))
                self._watched.discard(event.call)
            case ev.FilesRestored():
                self._take_back(event)
            case ev.SessionRewound():
                self._note_rewind(event)
            case ev.SessionForked():
                self.taken_back = []

    def _leave_worktree(self, event: ev.WorktreeLeft) -> None:
        """All that was done there is now one change to the project, as if by one more step."""
        self._step += 1
        origin = Origin(event.seq, self._turn, self._step, "bringing the worktree back")
        self.standing = [*(self._in_project or ()), *(Change(origin, file) for file in event.changes)]
        self._in_project, self.taken_back, self.heads = None, [], []

    def _note_gaps(self, event: ev.FilesChanged, origin: Origin) -> None:
        if event.left_out:
            self._gaps.append(Gap(origin, f"also changed {some_of(event.left_out)}, which cannot be taken back."))
        if event.head:
            before, after = map(_described, event.head)
            self.heads.append((origin, event.head[0]))
            self._gaps.append(Gap(origin, f"moved HEAD from {before} to {after}. Luff leaves git's state alone."))

    def _apply_stored_by_digest(self, event: ev.ToolFinished | ev.ToolWrote) -> None:
        """In the stored formats SQLite 2 and PostgreSQL 1, a write with hooks comes again, as those left it."""
        if first := self._written_by_digest.get(event.call):
            self.standing = [
                Change(first, replace(it.file, after=event.digests[it.file.path])) if it.origin is first else it
                for it in self.standing
            ]
            return
        origin = self._written_by_digest[event.call] = replace(self._origins[event.call], began=event.seq)
        files = (ev.FileChange(path, before, event.digests[path]) for path, before in event.replaced.items())
        self.standing += (Change(origin, file) for file in files if file.before != file.after)

    def _take_back(self, event: ev.FilesRestored) -> None:
        paths = set(event.paths)
        self._restored |= paths
        entry = TakenBack(seq=event.seq, id=event.id, files=list(event.changes), moved_files=True)
        entry.removed = [change for change in self.since(event.since) if change.file.path in paths]
        if redone := next((each for each in self.taken_back if each.seq == event.redoes), None):
            entry.removed += (change for change in redone.added if change.file.path in paths)
            entry.added = [change for change in redone.removed if change.file.path in paths]
            self._keep_the_refused(redone, paths)
        removed = set(entry.removed)
        self.standing = [*(change for change in self.standing if change not in removed), *entry.added]
        if event.is_of_rewind or (event.changes and not redone):
            self.taken_back.append(entry)

    def _keep_the_refused(self, redone: TakenBack, paths: set[str]) -> None:
        """What a redo had to refuse can be tried again, once all else on the stack has been redone."""
        self.taken_back.remove(redone)
        if files := [file for file in redone.files if file.path not in paths]:
            removed = [change for change in redone.removed if change.file.path not in paths]
            self.taken_back.insert(0, TakenBack(seq=redone.seq, id=redone.id, files=files, removed=removed))

    def _note_rewind(self, event: ev.SessionRewound) -> None:
        if not (self.taken_back and self.taken_back[-1].id == event.id):
            self.taken_back = [each for each in self.taken_back if each.seq != event.redoes]
            self.taken_back.append(TakenBack(seq=event.seq, id=event.id))
        self.taken_back[-1].rewound = event
        if event.redoes and not event.leaves_work:
            self.taken_back.pop()


def by_path(files: Iterable[ev.FileChange]) -> dict[str, Sequence[ev.FileChange]]:
    grouped: dict[str, list[ev.FileChange]] = {}
    for file in files:
        grouped.setdefault(file.path, []).append(file)
    return dict(sorted(grouped.items()))


def _described(head: ev.Head) -> str:
    if not head.commit:
        return "no commit"
    return f"{head.commit[:8]} ({head.branch})" if head.branch else head.commit[:8]
