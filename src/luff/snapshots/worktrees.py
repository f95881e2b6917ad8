"""A git worktree for a session of its own. Only this writes to the user's repository, and only when they ask."""

import contextlib
import os
import re
import shutil
from pathlib import Path

from luff.core import events as ev
from luff.errors import LuffError, StoreError, UsageError
from luff.settings import checkouts
from luff.snapshots.git import fields_of, paths_for_input
from luff.snapshots.worktree_files import files_below, quiet_git, store_tree

_AUTHOR = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "Luff"), ("EMAIL", "luff@localhost"))
}
_SETTINGS_FOLDER = ".luff"  # Its deny rules must hold there too, even if git ignores it.


def name_for(session: str) -> str:
    """How the names of its folder and its branch begin."""
    return re.sub(r"[^A-Za-z0-9_-]", "-", session)


class Worktree:
    """It is beside the project, so that no search of the project finds its files.

    No file is checked out, so no filter runs. One that is made from another worktree lies beside that one.
    """

    def __init__(self, project: Path, session: str) -> None:
        self._project, self._git, self._main = project, quiet_git(project), checkouts.main_project(project)
        self.submodules: list[str] = []  # They are left empty, as git leaves them.
        self._name_it(name_for(session))

    @classmethod
    def at(cls, place: ev.Worktree) -> "Worktree":
        """One that has been made. The journal may have come in a stranger's export, so it cannot name just any."""
        worktree = cls(Path(place.project), Path(place.path).name)
        is_foreign = worktree.path.exists() and checkouts.main_project(worktree.path) == worktree.path
        if str(worktree.path) != place.path or is_foreign:
            raise StoreError(f"{place.path} is not a worktree that Luff has made of {place.project}.")
        return worktree

    def _name_it(self, name: str) -> None:
        self.path, self.branch = checkouts.worktrees_folder(self._main) / name, f"luff/{name}"
        self._base_reference = f"refs/luff/{name}"  # It keeps the base from being collected.

    def create(self, commit: str | None, workspace: Path) -> None:
        """On a new branch from that commit, or from HEAD, and with the project's files as they now are."""
        if not os.path.lexists(self._project / ".git"):
            raise UsageError(f"A worktree needs a git repository, and {self._project} is not one.")
        if not self._git.run("rev-parse", "--verify", "--quiet", "HEAD", codes=(0, 1)):
            raise UsageError(f"A worktree needs a commit to start from, and {self._project} has none.")
        self._find_free_name()
        start = commit if commit and re.fullmatch("[0-9a-f]+", commit) else "HEAD"
        self._git.run("worktree", "add", "--quiet", "--no-checkout", "-b", self.branch, str(self.path), start)
        try:
            (checkouts.git_folder_of(self.path) / checkouts.MARK).touch()
            quiet_git(self.path).run("read-tree", "HEAD")
            self._copy_files(workspace)
            self._keep_sparse()
        except BaseException as error:
            self.abandon()
            if isinstance(error, OSError):
                raise StoreError(f"Cannot fill the worktree {self.path}: {error}") from None
            raise

    def entered(self, workspace: Path, like: ev.Worktree | None = None) -> ev.WorktreeEntered:
        """Take its files as they now are for its base. A fork's worktree has the base of the one that it is `like`."""
        try:
            base = like.base if like else store_tree(self._project, self.path, files_below(self.path, self.path))
        except OSError as error:
            raise StoreError(f"Cannot read the worktree {self.path}: {error}") from None
        self._git.run("update-ref", "--end-of-options", self._base_reference, base)
        project = like.project if like else str(self._project)
        place = ev.Worktree(str(self.path), self.branch, project, base)
        return ev.WorktreeEntered(str(self.path / workspace.relative_to(self._project)), place)

    def own_commits(self) -> int:
        """How many only its branch, or its detached HEAD, leads to."""
        return self._commits_only_in(*self._tips())

    def last_copy(self, names: list[str]) -> str:
        """A commit with these files on top of its own commits. Nothing refers to it."""
        tree = store_tree(self._project, self.path, names)
        parents = [word for tip in self._tips() for word in ("-p", tip)]
        message = ("-m", f"What {self.branch} held when it was discarded")
        made = quiet_git(self._project, **_AUTHOR).run("commit-tree", "--no-gpg-sign", *parents, *message, tree)
        return made.decode().strip()

    def remove(self, *, keeps_commits: bool) -> list[str]:
        """Returns the branches that stay, because no other has their commits."""
        tip, head, kept = self._tip(), self._head(), []
        if keeps_commits and head and head != tip and self._commits_only_in(head, *([f"^{tip}"] if tip else [])):
            kept.append(f"{self.branch}-{head[:8]}")
            self._git.run("branch", "--no-track", kept[0], head)
        # Git fails if the user has removed the worktree already.
        self._git.run("worktree", "remove", "--force", str(self.path), codes=(0,) if head else (0, 128))
        if keeps_commits and tip and self._commits_only_in(tip):
            kept.append(self.branch)
        elif tip:
            self._git.run("branch", "-D", self.branch)
        self._git.run("update-ref", "-d", self._base_reference)
        with contextlib.suppress(OSError):  # It has other worktrees.
            self.path.parent.rmdir()
        return kept

    def abandon(self) -> None:
        """Remove one that nobody has worked in."""
        with contextlib.suppress(LuffError):
            self.remove(keeps_commits=False)

    def _find_free_name(self) -> None:
        """An earlier worktree of the session may have left its folder or its branch."""
        name, number = self.path.name, 1
        while os.path.lexists(self.path) or self._tip():
            number += 1
            self._name_it(f"{name}-{number}")

    def _tip(self) -> str:
        found = self._git.run("rev-parse", "--verify", "--quiet", f"refs/heads/{self.branch}", codes=(0, 1))
        return found.decode().strip()

    def _head(self) -> str:
        if not self.path.is_dir():
            return ""
        return quiet_git(self.path).run("rev-parse", "--verify", "--quiet", "HEAD", codes=(0, 1)).decode().strip()

    def _tips(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [self._head(), self._tip()])))

    def _commits_only_in(self, *tips: str) -> int:
        others = ("HEAD", f"--exclude={self.branch}", "--branches", "--tags", "--remotes")
        return int(self._git.run("rev-list", "--count", *tips, "--not", *others, "--")) if tips else 0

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
        own = quiet_git(self.path)
        skipped = {it[2:] for it in fields_of(self._git.run("ls-files", "-t", "-z")) if it.startswith("S")}
        if paths := skipped.intersection(fields_of(own.run("ls-files", "-z"))):
            own.run("update-index", "--skip-worktree", "-z", "--stdin", given=paths_for_input(paths))
