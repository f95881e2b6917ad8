"""Putting many files back as one act: all of them or, after an error or a crash, none."""

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from luff import disk
from luff.core.events import FileChange
from luff.errors import ConflictError, LuffError, StoreError
from luff.snapshots.objects import Objects
from luff.snapshots.versions import Content, Tree, parts_of


def obstacles(tree: Tree, changes: Sequence[FileChange]) -> Mapping[str, str]:
    """The files that cannot be changed even after the deletions among these changes, each with the reason."""
    leaving = {tree.path_of(change.path) for change in changes if not change.after}
    found = {}
    for change in changes:
        path = tree.path_of(change.path)
        obstacle = tree.obstacle_to(path)
        folder = next(folder for folder in (obstacle or path).parents if folder.is_dir())
        if not os.access(folder, os.W_OK | os.X_OK):
            found[change.path] = "Its folder is read-only."
        elif change.after and obstacle and obstacle not in leaving:
            found[change.path] = f"{tree.name_of(obstacle)} is no longer a folder."
        elif change.after and not obstacle and _is_a_folder(path) and not leaving.issuperset(_files_in(path)):
            found[change.path] = "A folder with other files has taken its place."
    return found


def left_over(tree: Tree, folders: Iterable[str], changes: Sequence[FileChange]) -> list[str]:
    """What stays in these folders, which the calls had made, when the files that are known have been deleted."""
    leaving = {tree.path_of(change.path) for change in changes if not change.after}
    paths, holders = set(map(tree.path_of, folders)), {folder for path in leaving for folder in path.parents}
    emptied = (folder for folder in paths & holders if _is_a_folder(folder))
    staying = (path for folder in emptied for path in folder.iterdir() if path not in leaving and path not in holders)
    return sorted(tree.name_of(path) for path in staying if path.name != "__pycache__")


def carry_out(tree: Tree, objects: Objects, changes: Sequence[FileChange]) -> None:
    """Each file is checked just before it is written. If this raises, call `reverse`."""
    for change in _in_order(changes):
        try:
            if not _change(tree, objects, change):
                raise ConflictError(f"{change.path} has just changed. Nothing was taken back: look at it again.")
        except OSError as error:
            raise StoreError(f"Cannot restore {change.path}: {error.strerror}. Nothing was taken back.") from None


def reverse(tree: Tree, objects: Objects, changes: Sequence[FileChange]) -> None:
    """Take back as much of `carry_out` as was done. A file that has been edited since is left alone."""
    paths = []
    for change in changes:
        with contextlib.suppress(LuffError):
            paths.append(tree.path_of(change.path))
    disk.remove_half_written(paths)
    for change in _in_order([FileChange(each.path, each.after, each.before) for each in changes]):
        with contextlib.suppress(OSError, LuffError):
            if not _change(tree, objects, change) and not change.after:  # It may have got as far as its folders.
                tree.remove_empty_folders_of(tree.path_of(change.path))


def _in_order(changes: Sequence[FileChange]) -> list[FileChange]:
    """Deletions come first, since a file may stand where a folder is to be."""
    return sorted(changes, key=lambda change: bool(change.after))


def _change(tree: Tree, objects: Objects, change: FileChange) -> bool:
    path = tree.path_of(change.path)
    if tree.version_at(path) != change.before:
        return False
    if change.after:
        mode, id = parts_of(change.after)
        tree.write(path, Content(mode, objects.get(id)))
    else:
        tree.remove(path)
    return True


def _is_a_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _files_in(folder: Path) -> list[Path]:
    return [file for it in folder.iterdir() for file in (_files_in(it) if _is_a_folder(it) else [it])]
