"""Words for changes to files, and for taking things back."""

from luff.core import events as ev
from luff.core.features.undo import Diff, FileDiff, Point, Restoration, Undo
from luff.core.text import counted, some_of

_HEADINGS = {
    "restore": "Restore {}",
    "delete": "Delete {}",
    "merge": "Restore {}, keeping the edits made since",
    "refuse": "Refuse {}",
}


def heading(file: Restoration) -> str:
    return _HEADINGS[file.action].format(file.path)


def size_of(file: FileDiff) -> str:
    lines = f"+{file.added} -{file.removed}" if file.diff else ""
    return lines if file.status == "changed" else f"{file.status} {lines}".strip()


def total_of(diff: Diff) -> str:
    if not diff.files:
        return "No file has changed."
    added, removed = sum(file.added for file in diff.files), sum(file.removed for file in diff.files)
    return f"{counted(len(diff.files), 'file')} changed, +{added:,} -{removed:,}."


def place_of(point: Point | Undo) -> str:
    return "before the prompt" if point.step is None else f"before step {point.step}"


def changed_by(event: ev.ToolFinished) -> str:
    """For a call that has no diff to show."""
    return f"changed {some_of(event.changed, 4)}" if event.changed and not event.diff else ""


def trespass(event: ev.FilesChanged) -> str:
    rules = ", ".join(dict.fromkeys(event.guarded.values()))
    warning = f"A call has changed {some_of(list(event.guarded))}, against the deny rule {rules}."
    lost = [path for path in event.left_out if path in event.guarded]
    return f"{warning} The change to {some_of(lost)} cannot be taken back." if lost else warning


def can_be_undone(event: ev.FilesChanged) -> bool:
    return any(change.path in event.guarded for change in event.changes)


def restored_by(event: ev.FilesRestored) -> str:
    return some_of([change.path for change in event.changes] if event.is_of_rewind else event.paths)


def taken_back(event: ev.Event) -> str | None:
    match event:
        case ev.FilesRestored() if paths := restored_by(event):
            return f"{'Redid' if event.redoes else 'Undid'} the changes to {paths}."
        case ev.SessionRewound() if event.redoes:
            return "The rewind is taken back."
        case ev.SessionRewound() if event.step:
            return f"Rewound to before step {event.step}."
        case ev.SessionRewound() if event.leaves_work:
            return f"Rewound to before “{event.prompt}”." if event.prompt else "Rewound to before that turn."
        case ev.SessionForked():
            return f"Forked from session {event.source}{', into a worktree' if event.moved else ''}."
    return None
