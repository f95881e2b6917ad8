"""The files of a worktree, compared with those that it began with.

What it began with is its base: a tree in the project's repository. Files are hashed and stored byte for byte, so no
filter runs, and it makes no difference what has been staged or committed since.
"""

import hashlib
import os
import re
import stat
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from luff.snapshots.git import Entry, Git, GitError, fields_of
from luff.snapshots.versions import LINK, MAX_READ_BYTES, Content, Tree

PLAIN, EXECUTABLE = 0o100644, 0o100755
# A tool makes these again, so they are nobody's work.
_CACHE = re.compile(r"node_modules|__pycache__|\.venv|\..*_cache|\.DS_Store")
_NOTHING_RUNS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.splitIndex": "false",
    "protocol.allow": "never",
}


class Survey(Struct, frozen=True):
    names: list[str]  # of all the files that count
    changed: dict[str, Content | None]  # what the base had, for each file that differs from it
    left_out: list[str]


def quiet_git(folder: Path, **variables: object) -> Git:
    """Git in the user's repository, with no hook, monitor or download. It never looks for one further up."""
    return Git(folder, {"GIT_NO_LAZY_FETCH": 1, "GIT_CEILING_DIRECTORIES": folder.parent, **variables}, _NOTHING_RUNS)


def files_below(top: Path, folder: Path, *, with_caches: bool = True) -> Iterator[str]:
    for path in sorted(folder.iterdir()):
        if path == top / ".git" or (not with_caches and _CACHE.fullmatch(path.name)):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from files_below(top, path, with_caches=with_caches)
        else:
            yield path.relative_to(top).as_posix()


def store_tree(project: Path, top: Path, names: Iterable[str]) -> str:
    """Put these files of the worktree `top` in the project's repository. Returns the id of their tree."""
    git, tree = quiet_git(project), Tree(top, top)
    modes = {name: mode for name in names if (mode := _mode_at(tree, top / name))}
    regular = [name for name, mode in modes.items() if mode != LINK]
    paths = b"".join(_quoted(top / name) for name in regular)
    hashed = git.run("hash-object", "-w", "--no-filters", "--stdin-paths", given=paths)
    ids = dict(zip(regular, hashed.split(), strict=True))
    for name in modes.keys() - ids.keys():
        target = os.readlink(os.fsencode(top / name))  # noqa: PTH115 - Path would tidy the target
        ids[name] = git.run("hash-object", "-w", "--no-filters", "--stdin", given=target).strip()
    records = b"".join(b"%o %s\t%s\0" % (mode, ids[name], os.fsencode(name)) for name, mode in modes.items())
    with tempfile.TemporaryDirectory() as folder:
        indexer = quiet_git(project, GIT_INDEX_FILE=Path(folder, "index"))
        indexer.run("update-index", "--add", "-z", "--index-info", given=records)
        return indexer.run("write-tree").decode().strip()


def survey(project: Path, top: Path, base: str) -> Survey:
    own, tree, entries = quiet_git(top), Tree(top, top), _entries(project, base)
    listed = fields_of(own.run("ls-files", "--cached", "--others", "--exclude-standard", "-z"))
    ignored = fields_of(own.run("ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "-z"))
    tracked = set(fields_of(own.run("ls-files", "--cached", "-z")))
    counting = {name for name in listed if name in tracked or not _is_in_cache(name)}
    names = sorted(name for name in counting | entries.keys() if _is_plain(name))
    algorithm = "sha1" if len(base) == 40 else "sha256"
    differing = [name for name in names if _entry_at(tree, top / name, algorithm) != entries.get(name)]
    too_large = {name for name in differing if _size_at(tree, top / name) > MAX_READ_BYTES}
    changed = [name for name in differing if name not in too_large]
    contents = _contents(project, [entries[name] for name in changed if name in entries])
    known = set(names)
    others = (name for name in {*listed, *ignored} if _has_other_files(top, name, known))
    return Survey(
        names=names,
        changed={name: contents[entries[name]] if name in entries else None for name in changed},
        left_out=sorted({*too_large, *others}),
    )


def git_mode(mode: int) -> int:
    """Git keeps no more of a mode than this."""
    if stat.S_ISLNK(mode):
        return LINK
    return EXECUTABLE if mode & stat.S_IXUSR else PLAIN


def _has_other_files(top: Path, name: str, known: set[str]) -> bool:
    """Git lists an ignored folder, a submodule or another repository by one name."""
    path = top / name
    if _is_in_cache(name) or not _is_plain(name.removesuffix("/")):
        return False
    if path.is_dir() and not path.is_symlink():
        return any(file not in known for file in files_below(top, path, with_caches=False))
    return name not in known


def _is_in_cache(name: str) -> bool:
    return any(map(_CACHE.fullmatch, name.split("/")))


def _is_plain(name: str) -> bool:
    """The worktree's index may name anything, and nothing is to be written into a git folder or above the project."""
    return all(part.casefold().rstrip(". ") != ".git" and part not in ("", ".", "..") for part in name.split("/"))


def _mode_at(tree: Tree, path: Path) -> int | None:
    if not os.path.lexists(path) or tree.obstacle_to(path):
        return None
    mode = path.lstat().st_mode
    return git_mode(mode) if stat.S_ISREG(mode) or stat.S_ISLNK(mode) else None


def _size_at(tree: Tree, path: Path) -> int:
    return path.lstat().st_size if _mode_at(tree, path) else 0


def _entry_at(tree: Tree, path: Path, algorithm: str) -> Entry | None:
    if not (mode := _mode_at(tree, path)):
        return None
    if mode == LINK:
        target = os.readlink(os.fsencode(path))  # noqa: PTH115 - Path would tidy the target
        return Entry(mode, hashlib.new(algorithm, b"blob %d\0" % len(target) + target).hexdigest())
    digest = hashlib.new(algorithm, b"blob %d\0" % path.stat().st_size)
    with path.open("rb") as file:
        while piece := file.read(1 << 20):
            digest.update(piece)
    return Entry(mode, digest.hexdigest())


def _entries(project: Path, base: str) -> dict[str, Entry]:
    entries = {}
    for record in fields_of(quiet_git(project).run("ls-tree", "-r", "-z", "--end-of-options", base)):
        about, _, name = record.partition("\t")
        mode, _, id = about.split()
        entries[name] = Entry(int(mode, 8), id)
    return entries


def _contents(project: Path, entries: list[Entry]) -> dict[Entry, Content]:
    output = quiet_git(project).run("cat-file", "--batch", given="".join(f"{it.id}\n" for it in entries).encode())
    contents, position = {}, 0
    for entry in entries:
        start = output.index(b"\n", position) + 1
        size = output[position:start].split()[-1]
        if not size.isdigit():
            raise GitError(f"The repository has lost the object {entry.id}, which the worktree began with.")
        contents[entry] = Content(entry.mode, output[start : start + int(size)])
        position = start + int(size) + 1
    return contents


def _quoted(path: Path) -> bytes:
    """A line for `--stdin-paths`. A name may have a line break in it."""
    return b'"%s"\n' % re.sub(rb'[\x00-\x1f"\\]', lambda match: b"\\%03o" % match[0][0], os.fsencode(path))
