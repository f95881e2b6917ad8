"""What one file would hold without some changes, and with all that anyone else has done to it.

The changes are taken back one at a time, the latest first. If the file is no longer as a change left it, somebody has
edited it since, and a three-way merge keeps their edit.
"""

import stat
import tempfile
from collections.abc import Sequence
from pathlib import Path

from luff.core.events import FileChange
from luff.errors import StoreError
from luff.snapshots import git
from luff.snapshots.objects import Objects
from luff.snapshots.versions import Content, digest, parts_of

_CHANGED_SINCE = "It has been changed since, and the two changes cannot be told apart."
_PLAIN_FILE = stat.S_IFREG | 0o644


class ConflictingEditError(StoreError):
    pass


def joined(changes: Sequence[FileChange]) -> list[FileChange]:
    """Changes of one file that follow each other with no edit in between, as one."""
    runs: list[FileChange] = []
    for change in changes:
        if runs and runs[-1].after == change.before:
            change = FileChange(change.path, runs.pop().before, change.after)
        runs.append(change)
    return runs


class Reverter:
    """For one file, which now holds `current`."""

    def __init__(self, objects: Objects, current: Content | None) -> None:
        self._objects, self._current = objects, current
        self.has_merged = False

    def without(self, changes: Sequence[FileChange], start: Content | None) -> Content | None:
        content = start
        for change in reversed(joined(changes)):
            content = self._merged(content, base=self.content_of(change.after), wanted=self.content_of(change.before))
        return content

    def content_of(self, version: str) -> Content | None:
        if not version:
            return None
        if " " not in version:
            return self._stored_by_digest(version)
        mode, id = parts_of(version)
        return Content(mode, self._objects.get(id))

    def _stored_by_digest(self, version: str) -> Content:
        """Sessions of the stored formats SQLite 2 and PostgreSQL 1 have a plain copy of what each write replaced."""
        current = self._current if self._current and not self._current.is_link else Content(_PLAIN_FILE, b"")
        copy = self._objects.folder / version
        data = copy.read_bytes() if version.isalnum() and copy.is_file() else current.data
        if digest(data) != version:
            raise ConflictingEditError("It has been changed since, or the copy of what it held is damaged.")
        return Content(current.mode, data)

    def _merged(self, present: Content | None, base: Content | None, wanted: Content | None) -> Content | None:
        if present in (base, wanted):
            return wanted
        if base == wanted:
            return present
        if present is None:
            raise ConflictingEditError("It has been moved or deleted since.")
        if base is None:
            raise ConflictingEditError("Another file has been put there since.")
        if wanted is None or any(each.is_link for each in (present, base, wanted)):
            raise ConflictingEditError("It has been changed since.")
        self.has_merged = True
        mode = wanted.mode if present.mode == base.mode else present.mode
        if present.data in (base.data, wanted.data):
            return Content(mode, wanted.data)
        return Content(mode, present.data if base.data == wanted.data else _merged_text(present, base, wanted))


def _merged_text(present: Content, base: Content, wanted: Content) -> bytes:
    if not (git.program() and present.is_text and base.is_text and wanted.is_text):
        raise ConflictingEditError(_CHANGED_SINCE)
    with tempfile.TemporaryDirectory() as name:
        folder = git.make_git_folder(Path(name))
        sides = {"present": present, "base": base, "wanted": wanted}
        for side, content in sides.items():
            (folder / side).write_bytes(content.data)
        try:
            return git.Git.isolated(folder, folder).run("merge-file", "--stdout", "--quiet", *sides)
        except git.GitError:
            raise ConflictingEditError(_CHANGED_SINCE) from None
