"""Running a command in bubblewrap. Its file system is built from nothing, so what is not listed here is not there."""

import contextlib
import functools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from luff.core.text import one_line
from luff.errors import UsageError
from luff.settings.checkouts import MARK
from luff.settings.schema import SandboxSettings
from luff.system import private_folder
from luff.tools.git_folders import GitFolders, git_folders_of
from luff.tools.workspace import Workspace

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/nix", "/gnu")
# What is written to these runs later, outside. The folders are made if need be, so that a command cannot make them.
GUARDED_FOLDERS, GUARDED_FILES = (".luff", ".git/hooks"), (".git/config", ".mcp.json")
_GUARDED_IN_GIT = ("hooks", "config", "config.worktree", "commondir", "gitdir", "worktrees", MARK)

_ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
_PASSED = re.compile(r"PATH|HOME|USER|LOGNAME|LANG|LANGUAGE|LC_\w+|TZ|TERM|CI|VIRTUAL_ENV")
_PROXIES = re.compile(r"(HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)", re.IGNORECASE)

Mount = tuple[str, ...]  # bubblewrap's arguments, of which the last is the place


class Sandbox(Struct, frozen=True, dict=True):
    settings: SandboxSettings
    workspace: Workspace
    other_workspaces: Callable[[], Awaitable[Collection[str]]]

    def check(self) -> None:
        """Raises `UsageError` if it cannot be had."""
        program()
        for root in (self.workspace.root, *self.workspace.added):
            if Path.home().resolve().is_relative_to(root):
                raise UsageError(
                    f"The sandbox hides the home folder, so {root} cannot be its workspace. Start in a project."
                )
        self._granted()

    def environment(self, outside: Mapping[str, str]) -> dict[str, str]:
        def is_passed(name: str) -> bool:
            is_proxy = self.settings.network and _PROXIES.fullmatch(name)
            return bool(_PASSED.fullmatch(name) or is_proxy or name in self.settings.env)

        return self._git_identity | {name: value for name, value in outside.items() if is_passed(name)}

    @contextlib.contextmanager
    def command(self, others: Collection[str]) -> Iterator[list[str]]:
        """The words to put before a command. It must have ended before this does."""
        root = self.workspace.root
        private_folder(self.workspace.scratch)
        with contextlib.ExitStack() as stack:
            for folder in (root, *self.workspace.added):
                stack.enter_context(_placeholders(folder, folder / ".git"))
            if git := self._git_elsewhere:
                stack.enter_context(_placeholders(root, git.common))
            mounts = sorted(self._mounts(others), key=lambda mount: len(Path(mount[-1]).parts))
            network = ["--share-net"] if self.settings.network else []
            yield [program(), *_ISOLATION, *network, *(word for each in mounts for word in each), "--chdir", str(root)]

    @functools.cached_property
    def _git_elsewhere(self) -> GitFolders | None:
        """The repository's own folders, if the workspace is a worktree or a subfolder, and so does not hold them."""
        if self.workspace.root.is_relative_to(self.workspace.outputs):  # It is a published agent's.
            return None
        git = git_folders_of(self.workspace.project)
        return git if git and not git.common.is_relative_to(self.workspace.root) else None

    @functools.cached_property
    def _git_identity(self) -> dict[str, str]:
        """It is in the home folder, which is hidden. A published agent does not get it."""
        identity, root = dict[str, str](), self.workspace.root
        if root.is_relative_to(self.workspace.outputs) or not shutil.which("git"):
            return identity
        for key in ("name", "email"):
            if value := subprocess.run(["git", "config", f"user.{key}"], cwd=root, capture_output=True).stdout.strip():
                identity |= {f"GIT_{role}_{key.upper()}": os.fsdecode(value) for role in ("AUTHOR", "COMMITTER")}
        return identity

    def _mounts(self, others: Collection[str]) -> Iterator[Mount]:
        root, outputs = self.workspace.root, self.workspace.outputs
        home, granted = Path.home().resolve(), self._granted()
        yield from [*_system(), ("--tmpfs", "/tmp")]
        if self.settings.network:
            yield _bound("--ro-bind-try", Path("/etc/resolv.conf").resolve())
        project = self.workspace.project
        if project != root:
            yield _bound("--ro-bind", project)
        shown = [*map(Path, SYSTEM), project, root, *self.workspace.added, *granted]
        # Another session's folder is part of this project if it lies inside it, and is shown if the user grants it.
        own = (project, *self.workspace.added, *granted)
        foreign = [path for path in map(Path, others) if not any(map(path.is_relative_to, own))]
        for path in {home, *self.workspace.private, *foreign}.difference(shown):
            if path == home or any(map(path.is_relative_to, shown)):
                yield from _hidden(path)
        yield from (_bound(how, path) for path, how in granted.items())
        for name in (*self.settings.read, *self.settings.write):
            link = Path(name).expanduser()
            if link.resolve() != link and not any(map(link.is_relative_to, shown)):
                yield "--symlink", str(link.resolve()), str(link)
        yield from (_bound("--ro-bind-try", it) for it in self.workspace.skills if not it.is_relative_to(root))
        yield from [_bound("--ro-bind-try", outputs), _bound("--bind", self.workspace.scratch)]
        yield from _hidden(self.workspace.snapshots)
        for folder in (root, *self.workspace.added):
            yield from _writable(folder)
        if git := self._git_elsewhere:
            for folder in dict.fromkeys([git.common, git.own]):
                yield _bound("--bind", folder)
                guarded = (folder / name for name in _GUARDED_IN_GIT)
                yield from (_bound("--ro-bind", path) for path in guarded if path.exists() and not path.is_symlink())

    def _granted(self) -> dict[Path, str]:
        granted = {}
        for key, how in (("read", "--ro-bind"), ("write", "--bind")):
            for name in getattr(self.settings, key):
                if not (os.path.isabs(path := os.path.expanduser(name)) and os.path.exists(path)):  # noqa: PTH110, PTH111, PTH117
                    raise UsageError(f"sandbox.{key}: {name!r} is not the full path of something that exists.")
                granted[Path(path).resolve()] = how
        return granted


def _writable(root: Path) -> Iterator[Mount]:
    yield _bound("--bind", root)
    git = root / ".git"
    # As a mount point, .git cannot be renamed out of the way. A link is not followed out of the workspace.
    guarded = [("--bind" if git.is_dir() else "--ro-bind", git)]
    for how, path in [*guarded, *(("--ro-bind", root / name) for name in (*GUARDED_FOLDERS, *GUARDED_FILES))]:
        if path.exists() and (real := path.resolve()).is_relative_to(root) and real != root:
            yield _bound(how, real)


def _bound(how: str, path: Path) -> Mount:
    return how, str(path), str(path)


def _hidden(path: Path) -> Iterator[Mount]:
    if path.exists():
        yield ("--tmpfs", str(path)) if path.is_dir() else ("--ro-bind", os.devnull, str(path))


def _system() -> list[Mount]:
    folders = [path for path in map(Path, SYSTEM) if path.exists()]
    mounts = [
        ("--symlink", str(it.readlink()), str(it)) if it.is_symlink() else _bound("--ro-bind", it) for it in folders
    ]
    return [*mounts, ("--dev", "/dev"), ("--proc", "/proc")]


@functools.cache
def program() -> str:
    """The path of bubblewrap. Raises `UsageError` if it is missing, or does not work."""
    refusal = "No command is run outside it."
    if not sys.platform.startswith("linux"):
        raise UsageError(f"The sandbox is bubblewrap, which only Linux has. {refusal}")
    if not (path := shutil.which("bwrap")):
        raise UsageError(f"The sandbox needs bubblewrap. Install it, as with: sudo apt install bubblewrap. {refusal}")
    argv = [path, *_ISOLATION, *(word for mount in _system() for word in mount), "/bin/sh", "-c", ":"]
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        why = one_line(done.stderr, 200)
        raise UsageError(f"The sandbox does not work here ({why}). It needs user namespaces to be allowed. {refusal}")
    return path


@contextlib.contextmanager
def _placeholders(root: Path, git: Path) -> Iterator[None]:
    """Empty ones are removed by the last command to end, in any process: removing one sooner would unguard it."""
    if sys.platform == "win32":
        raise NotImplementedError
    import fcntl

    lock, luff, hooks = os.open(root, os.O_RDONLY), root / ".luff", git / "hooks"
    redirect = git / "commondir"  # Git would take its hooks and its config from where this points.
    had_redirect = os.path.lexists(redirect)
    try:
        fcntl.flock(lock, fcntl.LOCK_SH)
        for folder in (luff, hooks):
            if folder.resolve().is_relative_to(folder.parent if folder == luff else git.parent):
                with contextlib.suppress(FileExistsError, NotADirectoryError):
                    folder.mkdir(parents=True)
        yield
    finally:
        with contextlib.suppress(OSError):
            if not had_redirect:
                redirect.unlink()
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_bare = hooks.parent.is_dir() and list(hooks.parent.iterdir()) == [hooks]
            for folder in [luff, hooks, hooks.parent] if is_bare else [luff]:
                with contextlib.suppress(OSError):
                    folder.rmdir()
        fcntl.flock(lock, fcntl.LOCK_UN)
        os.close(lock)
