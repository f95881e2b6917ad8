"""What a project's files would hold with a worktree's changes, and with all that has been done to them meanwhile."""

import stat
import tempfile
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct, field

from luff.core.events import FileChange
from luff.snapshots import git, restoring
from luff.snapshots.objects import Objects
from luff.snapshots.versions import Content, Tree, version_or_absent
from luff.snapshots.worktree_files import git_mode

_BOTH_CHANGED = "Both have changed the same lines."


class Write(Struct, frozen=True):
    path: Path
    before: Content | None
    after: Content | None


class Merge(Struct):
    """Its writes include those that mark a conflict."""

    tree: Tree
    writes: list[Write] = field(default_factory=list)
    conflicts: dict[Path, str] = field(default_factory=dict)
    obstacles: dict[Path, str] = field(default_factory=dict)  # the files that cannot be written at all

    def changes(self) -> list[FileChange]:
        return [
            FileChange(self.tree.name_of(it.path), version_or_absent(it.before), version_or_absent(it.after))
            for it in self.writes
        ]

    def keep_in(self, objects: Objects) -> None:
        """Store both sides of each write, so that it can be carried out and taken back."""
        for write in self.writes:
            for content in filter(None, (write.before, write.after)):
                objects.put(content.data)


def merge(tree: Tree, top: Path, bases: Mapping[str, Content | None]) -> Merge:
    """Of the worktree `top` into `tree`. `bases` has what each changed file held when the worktree was made."""
    result, worktree = Merge(tree), Tree(top, top)
    for name, base in bases.items():
        path = tree.project / name
        if any(map(path.is_relative_to, tree.private)):
            result.obstacles[path] = "It is part of Luff's own settings or store."
            continue
        try:
            _merge_file(result, path, base, ours=tree.read(path), theirs=worktree.read(top / name), label=top.name)
        except OSError as error:
            result.obstacles[path] = f"It cannot be read: {error.strerror}."
    blocked = restoring.obstacles(tree, result.changes())
    result.obstacles |= {tree.path_of(name): reason for name, reason in blocked.items()}
    return result


def _merge_file(
    result: Merge, path: Path, base: Content | None, *, ours: Content | None, theirs: Content | None, label: str
) -> None:
    if _are_alike(ours, theirs):
        return
    if theirs is None:
        if _are_alike(ours, base):
            result.writes.append(Write(path, ours, None))
        else:
            result.conflicts[path] = "The worktree has deleted it, and the project has changed it. The project's stays."
    elif ours is None:
        if base is not None:
            result.conflicts[path] = "The project has deleted it, and the worktree has changed it. It comes back."
        result.writes.append(Write(path, None, theirs))
    elif merged := _merged(base, ours, theirs, label):
        content, is_clean = merged
        if not is_clean:
            result.conflicts[path] = _BOTH_CHANGED
        if content != ours:
            result.writes.append(Write(path, ours, content))
    else:
        beside = path.with_name(f"{path.name}.luff-{label}")
        result.conflicts[path] = f"Both have changed it, and it is not text. The worktree's goes to {beside.name}."
        if result.tree.read(beside):
            result.obstacles[beside] = "It is in the way."
        else:
            result.writes.append(Write(beside, None, theirs))


def _merged(base: Content | None, ours: Content, theirs: Content, label: str) -> tuple[Content, bool] | None:
    """The content, and whether it is free of conflicts. None if a conflict cannot be marked in it."""
    if any(each and each.is_link for each in (base, ours, theirs)):
        return (theirs, True) if _are_alike(ours, base) else None
    mode = theirs.mode if base and git_mode(theirs.mode) != base.mode else ours.mode
    old = base.data if base else b""
    if ours.data == theirs.data or (base and ours.data == old):
        return Content(mode, theirs.data), True
    if base and theirs.data == old:
        return Content(mode, ours.data), True
    if not all(each.is_text for each in (base, ours, theirs) if each):
        return None
    with tempfile.TemporaryDirectory() as name:
        folder = git.make_git_folder(Path(name))
        for side, data in (("ours", ours.data), ("base", old), ("theirs", theirs.data)):
            (folder / side).write_bytes(data)
        merger = git.Git.isolated(folder, folder)
        labels = ("-L", "project", "-L", "base", "-L", f"luff/{label}")
        process = merger.start("merge-file", "--stdout", "--quiet", *labels, "ours", "base", "theirs")
        data = merger.output_of(process, codes=range(128))  # The code is the number of conflicts.
    return Content(stat.S_IFREG | stat.S_IMODE(mode), data), process.returncode == 0


def _are_alike(one: Content | None, other: Content | None) -> bool:
    if one is None or other is None:
        return one is other
    return one.data == other.data and git_mode(one.mode) == git_mode(other.mode)
