"""One git index of a project: the few things that a scan asks of it. Paths are git's, from the top of the project."""

import os
import re
import sys
import tempfile
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from luff.snapshots.git import Entry, Git, fields_of, paths_for_input

# Git does not look inside another repository, unless the index has an entry there. This is that entry.
PLACEHOLDER = ".luff-placeholder"
_EMPTY = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
_MOST_NAMED = 100  # The whole index is listed in less time than more names take to match.
_SETTINGS = {
    "core.protectNTFS": "false",  # No file is ever checked out from here.
    "core.protectHFS": "false",
    "core.longPaths": "true",
    "core.symlinks": "true",
    "core.fileMode": "false" if sys.platform == "win32" else "true",
    "index.skipHash": "true",
}


class Index:
    def __init__(self, git_folder: Path, file: Path, project: Path, excludes: Path) -> None:
        self._git_folder, self._project = git_folder, project
        # A .gitignore counts even if it ignores itself, so that its loss is noticed.
        self._ignoring = ("--exclude=!.gitignore", "--exclude-per-directory=.gitignore", f"--exclude-from={excludes}")
        self._settings = {**_SETTINGS, "core.ignoreCase": str(_ignores_case(project)).lower()}
        self.git = Git.isolated(git_folder, project, {"GIT_INDEX_FILE": file, "GIT_WORK_TREE": project}, self._settings)

    def differences(self) -> tuple[dict[str, Entry], set[str], list[str]]:
        """The entries whose files may have changed, those of them that are gone, and the files that have none."""
        comparing = self.git.start("diff-files", "--raw", "-z", "--no-renames", "--no-abbrev")
        try:
            listed = self._unknown()
        finally:
            fields = fields_of(self.git.output_of(comparing))
        stale, gone = dict[str, Entry](), set[str]()
        for record, path in zip(fields[::2], fields[1::2], strict=True):
            mode, _, id, _, status = record[1:].split()
            if not path.endswith(f"/{PLACEHOLDER}"):
                stale[path] = Entry(int(mode, 8), id)
                if status == "D":
                    gone.add(path)
        replaced = [f"{path}/" for path in gone if os.path.lexists(self._project / path / ".git")]
        return stale, gone, self._within_repositories([*listed, *replaced])

    def entries(self, paths: Collection[str]) -> dict[str, Entry]:
        if not paths:
            return {}
        named = [f":(literal){path}" for path in paths] if len(paths) <= _MOST_NAMED else []
        return {path: entry for path, entry in self._listed(*named).items() if path in paths}

    def ignore_files(self) -> dict[str, Entry]:
        return self._listed(":(glob)**/.gitignore")

    def add(self, paths: Collection[str]) -> None:
        if paths:
            self.git.run(
                "update-index", "--add", "--remove", "--replace", "-z", "--stdin", given=paths_for_input(paths)
            )

    def remove(self, paths: Collection[str]) -> None:
        if paths:
            self.git.run("update-index", "--force-remove", "-z", "--stdin", given=paths_for_input(paths))

    def now_ignored(self) -> list[str]:
        paths = fields_of(self.git.run("ls-files", "--cached", "--ignored", "-z", *self._ignoring))
        return [path for path in paths if not path.endswith(f"/{PLACEHOLDER}")]

    def ignored_in(self, other_index: Path) -> set[str]:
        """The files of another index that the rules ignore. One that this git cannot read has none."""
        variables = {"GIT_INDEX_FILE": other_index, "GIT_WORK_TREE": self._project, "GIT_OPTIONAL_LOCKS": 0}
        reader = Git.isolated(self._git_folder, self._project, variables, self._settings)
        return set(fields_of(reader.run("ls-files", "--cached", "--ignored", "-z", *self._ignoring, codes=(0, 128))))

    def ignored_under(self, ignore_files: Mapping[str, bytes], excludes: bytes, paths: Iterable[str]) -> set[str]:
        """Which of these paths other rules than the present ones ignore."""
        with tempfile.TemporaryDirectory(dir=self._git_folder) as name:
            tree, general = Path(name, "tree"), Path(name, "excludes")
            tree.mkdir()
            general.write_bytes(excludes)
            for path, rules in ignore_files.items():
                (tree / path).parent.mkdir(parents=True, exist_ok=True)
                (tree / path).write_bytes(rules + b"\n!.gitignore\n")
            settings = {**self._settings, "core.excludesFile": general}
            checker = Git.isolated(self._git_folder, tree, {"GIT_WORK_TREE": tree}, settings)
            given = paths_for_input(f"./{path}" for path in paths)  # A name may begin with a colon.
            ignored = checker.run("check-ignore", "--no-index", "-z", "--stdin", given=given, codes=(0, 1))
        return {path.removeprefix("./") for path in fields_of(ignored)}

    def drop_unused_objects(self) -> None:
        self.git.run("prune", "--expire=now")

    def _unknown(self) -> list[str]:
        return fields_of(self.git.run("ls-files", "--others", "-z", *self._ignoring))

    def _within_repositories(self, listed: list[str]) -> list[str]:
        """Git lists another repository as its folder. Each round opens one more level of those."""
        opened: set[str] = set()
        while folders := [path for path in listed if path.endswith("/") and path not in opened]:
            opened.update(folders)
            records = paths_for_input(f"100644 {_EMPTY}\t{folder}{PLACEHOLDER}" for folder in folders)
            self.git.run("hash-object", "-w", "--stdin")
            self.git.run("update-index", "--add", "--replace", "-z", "--index-info", given=records)
            listed = self._unknown()
        return [path for path in listed if not path.endswith("/")]

    def _listed(self, *patterns: str) -> dict[str, Entry]:
        output = os.fsdecode(self.git.run("ls-files", "--stage", "-z", "--", *patterns))
        records = re.findall(r"(\d+) (\w+) \d\t([^\0]+)\0", output)
        return {path: Entry(int(mode, 8), id) for mode, id, path in records}


def _ignores_case(project: Path) -> bool:
    """If git were wrong about this, a file that was renamed from `a` to `A` would pass for a new one."""
    for path in (*project.iterdir(), project):
        if (swapped := path.name.swapcase()) != path.name and path.name.isascii():
            other = path.with_name(swapped)
            return os.path.lexists(other) and os.path.samestat(path.lstat(), other.lstat())
    return sys.platform in ("darwin", "win32")
