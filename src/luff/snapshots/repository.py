"""The little that snapshots need to know of the user's own git: what it ignores, and where HEAD is."""

import contextlib
import os
from pathlib import Path

from luff import disk
from luff.core.conversation import storable
from luff.core.events import Head
from luff.snapshots.git import Git

MAX_IGNORE_BYTES = 1_000_000


def ignore_file_of_user(cwd: Path) -> Path:
    named = Git(cwd, {}).run("config", "--global", "--includes", "--path", "core.excludesFile", codes=(0, 1, 128))
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git", "ignore")  # noqa: PTH111
    return Path(os.fsdecode(named).strip()) if named else usual


def rules_in(file: Path | None) -> bytes:
    with contextlib.suppress(OSError):
        return disk.read_regular(file, MAX_IGNORE_BYTES).removeprefix(b"\xef\xbb\xbf") if file else b""
    return b""


def signature_of(path: Path) -> str:
    """It changes whenever the file does. It is empty if there is none."""
    try:
        return signature(path.lstat())
    except OSError:
        return ""


def signature(status: os.stat_result) -> str:
    return f"{status.st_ctime_ns} {status.st_mtime_ns} {status.st_size} {status.st_ino} {status.st_mode}"


def changed_at(signature: str) -> int:
    return int(signature.partition(" ")[0])


class Repository:
    """The project need not be one. Git is asked only to read references, which runs nothing that is configured."""

    def __init__(self, project: Path) -> None:
        self._entry = project / ".git"
        self._git = Git(project, {"GIT_DIR": self._entry, "GIT_NO_LAZY_FETCH": 1}, {"protocol.allow": "never"})
        self._own = self._common = self._entry
        if self._entry.is_file():  # It is a worktree, or a submodule.
            found = self._git.run("rev-parse", "--git-dir", "--git-common-dir", codes=(0, 128))
            if len(lines := os.fsdecode(found).splitlines()) == 2:
                self._own, self._common = (project / line for line in lines)
        self._signatures, self._head = list[str](), Head()

    @property
    def ignore_file(self) -> Path:
        return self._common / "info" / "exclude"

    @property
    def index_file(self) -> Path:
        return self._own / "index"

    def head(self) -> Head:
        signatures = [signature_of(self._own / name) for name in ("HEAD", "logs/HEAD", "index", "reftable")]
        if signatures != self._signatures:
            self._signatures, self._head = signatures, self._asked() if signatures[0] else Head()
        return self._head

    def _asked(self) -> Head:
        lines = self._git.run("rev-parse", "HEAD", "--symbolic-full-name", "HEAD", codes=(0, 128)).splitlines()
        if len(lines) != 2:
            return Head()
        commit, reference = (storable(os.fsdecode(line)) for line in lines)
        return Head(commit, "" if reference == "HEAD" else reference.removeprefix("refs/heads/"))
