"""Putting back what the file tools changed. It needs only the store and the workspace, so any process can."""

import hashlib

import msgspec

from luff import disk
from luff.core import events as ev
from luff.core import inbox
from luff.core.features.undo import Change, Changes, Restoration, Step, Undo
from luff.core.summary import Summary
from luff.errors import ConflictError, StoreError
from luff.ids import new_id
from luff.sessions.mailbox import Mailbox
from luff.tools import diffs, files
from luff.tools.errors import ToolError
from luff.tools.workspace import Workspace


class Undoing:
    def __init__(self, mailbox: Mailbox, workspace: Workspace, changes: Changes) -> None:
        self._mailbox, self.workspace, self._changes = mailbox, workspace, changes

    @classmethod
    async def of(cls, mailbox: Mailbox, workspace: Workspace) -> "Undoing":
        changes = Changes()
        async for events in mailbox.stored():
            for event in events:
                changes.apply(event)
        return cls(mailbox, workspace, changes)

    def steps(self) -> list[Step]:
        """Those that changed a file, the latest first."""
        paths: dict[tuple[str, int], dict[str, None]] = {}
        for change in self._changes.standing:
            paths.setdefault((change.turn, change.step), {})[change.path] = None
        return [Step(turn, step, list(names)) for (turn, step), names in reversed(paths.items())]

    def preview(self, turn: str | None, step: int | None) -> Undo:
        return self._planned(self._changes.since(turn, step))[0]

    async def apply(self, turn: str | None, step: int | None, expected: str | None = None) -> Undo:
        """With the `expected` digest of a preview, it does exactly that or nothing."""
        changes = self._changes.since(turn, step)
        undo, contents = self._planned(changes)
        if expected not in (None, undo.digest):
            raise ConflictError("The files have changed since the preview. Nothing was undone: look at it again.")
        restored: list[str] = []
        try:
            for name, content in contents.items():
                path = self.workspace.root / name
                if content is None:
                    path.unlink()
                else:
                    disk.replace_file(path, content)
                restored.append(name)
        except OSError as error:
            raise StoreError(
                f"Cannot restore {name}: {error.strerror}. Restored: {', '.join(restored) or 'nothing'}."
            ) from None
        finally:
            if restored:
                await self._mailbox.record(lambda summary: _told(summary, restored, changes[0].seq))
        return undo

    def _planned(self, changes: list[Change]) -> tuple[Undo, dict[str, bytes | None]]:
        restorations, contents = [], dict[str, bytes | None]()
        for name in dict.fromkeys(change.path for change in changes):
            try:
                current, earlier = self._contents([change for change in changes if change.path == name])
            except ToolError as error:
                restorations.append(Restoration(name, "refuse", reason=str(error)))
                continue
            contents[name], diff = earlier, diffs.short(name, current, earlier or b"")
            restorations.append(Restoration(name, "delete" if earlier is None else "restore", diff))
        digest = hashlib.sha256(msgspec.json.encode([restorations, changes])).hexdigest()[:16]
        return Undo(changes[0].turn, changes[0].step, restorations, digest), contents

    def _contents(self, changes: list[Change]) -> tuple[bytes, bytes | None]:
        """What one file holds, and what it held."""
        first, path = changes[0], self.workspace.root / changes[0].path
        is_there = self.workspace.resolve(first.path, writing=True) == path and path.is_file()
        if not is_there:
            raise ToolError("It has been moved or deleted since.")
        try:
            with path.open("rb") as file:
                current = file.read(2 * files.MAX_EDIT_BYTES)
            earlier = files.snapshot(self.workspace, first.before).read_bytes() if first.before else None
        except OSError as error:
            raise ToolError(f"Cannot read {error.filename}: {error.strerror}.") from None
        if [*(change.before for change in changes[1:]), files.digest(current)] != [change.after for change in changes]:
            raise ToolError("You, or a command, have changed it since.")
        if earlier is not None and files.digest(earlier) != first.before:
            raise ToolError("The copy of what it held is damaged.")
        return current, earlier


def _told(summary: Summary, paths: list[str], since: int) -> list[ev.Event]:
    """In a running turn it is also a steer, so that no further change starts before the model knows."""
    restored = ev.FilesRestored(tuple(paths), since)
    if not summary.turn or summary.cancelling or not summary.config.steering or summary.waiting >= inbox.MAX_WAITING:
        return [restored]
    outgoing = inbox.OutgoingMessage(f"I have undone your changes to {', '.join(paths)[:2000]}.", "next")
    return [restored, *inbox.accept(summary, new_id(), outgoing)]
