"""A git worktree for a session of its own. Only this writes to the user's repository, and only when they ask."""

import contextlib
import os
import re
import shutil
from pathlib import Path

from luff.errors import LuffError, StoreError, UsageError
from luff.snapshots.git import Git, fields_of, paths_for_input

# No hook runs, and no file is checked out, so no filter runs either.
_QUIET = {"core.hooksPath": os.devnull, "core.fsmonitor": "false"}
_SETTINGS_FOLDER = ".luff"  # Its deny rules must hold there too, even if git ignores it.


class Worktree:
    """It is beside the project, so that no search of the project finds its files."""

    def __init__(self, project: Path, session: str) -> None:
        name = re.sub(r"[^A-Za-z0-9_-]", "-", session)
        self._project, self._git = project, Git(project, {}, _QUIET)
        self.path, self.branch = project.with_name(f"{project.name}.worktrees") / name, f"luff/{name}"
        self.submodules: list[str] = []  # They are left empty, as git leaves them.

    def create(self, commit: str | None, workspace: Path) -> None:
        """On a new branch from that commit, or from HEAD, and with the project's files as they now are."""
        if not os.path.lexists(self._project / ".git"):
            raise UsageError(f"A worktree needs a git repository, and {self._project} is not one.")
        if not self._git.run("rev-parse", "--verify", "--quiet", "HEAD", codes=(0, 1)):
            raise UsageError(f"A worktree needs a commit to start from, and {self._project} has none.")
        if os.path.lexists(self.path):
            raise UsageError(f"{self.path} is in the way of the worktree. Choose another session id.")
        start = commit if commit and re.fullmatch("[0-9a-f]+", commit) else "HEAD"
        self._git.run("worktree", "add", "--quiet", "--no-checkout", "-b", self.branch, str(self.path), start)
        try:
            Git(self.path, {}, _QUIET).run("read-tree", "HEAD")
            self._copy_files(workspace)
            self._keep_sparse()
        except BaseException as error:
            self.remove()
            if isinstance(error, OSError):
                raise StoreError(f"Cannot fill the worktree {self.path}: {error}") from None
            raise

    def remove(self) -> None:
        with contextlib.suppress(LuffError):
            self._git.run("worktree", "remove", "--force", str(self.path))
            self._git.run("branch", "-D", self.branch)

    def _copy_files(self, workspace: Path) -> None:
        names = fields_of(self._git.run("ls-files", "--cached", "--others", "--exclude-standard", "-z"))
        staged = fields_of(self._git.run("ls-files", "--stage", "-z"))
        self.submodules = [record.partition("\t")[2] for record in staged if record.startswith("160000")]
        folders = (folder for folder in (workspace, *workspace.parents) if folder.is_relative_to(self._project))
        settings = [file for folder in folders for file in (folder / _SETTINGS_FOLDER).glob("*.json")]
        for source in dict.fromkeys([*(self._project / name for name in names), *settings]):
            target = self.path / source.relative_to(self._project)
            is_behind_a_link = os.path.realpath(source.parent) != str(source.parent)
            if not os.path.lexists(source) or (is_behind_a_link and source not in settings):
                continue
            if source.relative_to(self._project).as_posix() in self.submodules:
                target.mkdir(parents=True, exist_ok=True)
            elif source.is_dir() and not source.is_symlink():  # another repository
                shutil.copytree(source, target, True, shutil.ignore_patterns(".git"), dirs_exist_ok=True)
            elif not os.path.lexists(target):
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source, target, follow_symlinks=False)
        (self.path / workspace.relative_to(self._project)).mkdir(parents=True, exist_ok=True)

    def _keep_sparse(self) -> None:
        """What a sparse checkout leaves out would otherwise count as deleted."""
        own = Git(self.path, {}, _QUIET)
        skipped = {it[2:] for it in fields_of(self._git.run("ls-files", "-t", "-z")) if it.startswith("S")}
        if paths := skipped.intersection(fields_of(own.run("ls-files", "-z"))):
            own.run("update-index", "--skip-worktree", "-z", "--stdin", given=paths_for_input(paths))
