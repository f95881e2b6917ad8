"""One runner's scans of its project, under the session's rules. All but `interrupt` is for a thread."""

import os
from pathlib import Path

from msgspec.structs import replace

from luff.errors import StoreError
from luff.snapshots import git
from luff.snapshots.objects import Objects
from luff.snapshots.scanner import Scan, Scanner
from luff.snapshots.watching import Watcher
from luff.system import private_folder
from luff.tools.rule_set import RuleSet
from luff.tools.workspace import Workspace


class Scans:
    def __init__(self) -> None:
        self._scanner: Scanner | None = None
        self._watcher = Watcher()

    def take(self, workspace: Workspace, rules: RuleSet, *, keeps: bool) -> Scan:
        """What has changed since the last. If it `keeps` that, the session gets the versions that it names."""
        scanner, tree = self._scanner or self._open(workspace), workspace.tree
        try:
            scan = scanner.scan(lambda path: workspace.access_of_real(path).kind == "open")
            if keeps:
                scanner.keep(scan.changes, Objects(workspace.snapshots))
        except BaseException:
            self.close()  # The next scan starts afresh.
            raise
        scanner.tidy()
        places = [place for place in rules.guarded_places() if workspace.project in place.parents]
        watched = {tree.name_of(path) for path in self._watcher.changed(places) if rules.guard_of(path)}
        unseen = watched.difference(change.path for change in scan.changes)
        return replace(scan, left_out=sorted({*scan.left_out, *unseen}))

    def interrupt(self) -> None:
        if scanner := self._scanner:
            scanner.interrupt()

    def close(self) -> None:
        scanner, self._scanner = self._scanner, None
        if scanner:
            scanner.close()

    def _open(self, workspace: Workspace) -> Scanner:
        if not git.program():
            raise StoreError("Git is not installed.")
        if Path(os.path.realpath(os.path.expanduser("~"))).is_relative_to(workspace.project):  # noqa: PTH111
            raise StoreError("The workspace holds the whole home folder.")
        self._scanner = Scanner(workspace.tree, private_folder(workspace.outputs))
        return self._scanner
