"""The files that an ignore rule matches, and that the user's repository tracks all the same. Scans cover them."""

import os

from luff.snapshots.index import Index
from luff.snapshots.repository import Repository, signature_of
from luff.snapshots.versions import Tree


class ForcedFiles:
    def __init__(self, tree: Tree, repository: Repository) -> None:
        self._tree, self._repository = tree, repository
        self.paths: set[str] = set()
        self._unindexed: set[str] = set()  # Git lists no ignored file as new, so these are looked for here.
        self._signature = ""

    def refresh(self, index: Index, *, rules_changed: bool) -> set[str]:
        """Returns those that were not among them before."""
        signature, earlier = signature_of(self._repository.index_file), self.paths
        if signature != self._signature or (signature and rules_changed):
            self._signature, self.paths = signature, index.ignored_in(self._repository.index_file)
            self._unindexed = self.paths - index.entries(self.paths).keys()
        return self.paths - earlier

    def appeared(self) -> list[str]:
        there = (path for path in self._unindexed if os.path.lexists(self._tree.project / path))
        return [path for path in there if not self._tree.obstacle_to(self._tree.project / path)]

    def note(self, examined: set[str], indexed: set[str]) -> None:
        self._unindexed = (self._unindexed | (examined & self.paths)) - indexed
