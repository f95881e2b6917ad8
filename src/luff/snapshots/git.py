"""Running git with nothing configured."""

import functools
import os
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec import Struct

from luff import system
from luff.errors import StoreError

SECONDS = 60
_GIT_FOLDER_FILES = {
    "info/attributes": b"* -text -eol -ident -filter -working-tree-encoding\n",
    "HEAD": b"ref: refs/heads/unused\n",
}


class Entry(Struct, frozen=True):
    """A file, as an index or a tree has it."""

    mode: int  # 644, 755 or a link
    id: str


class GitError(StoreError):
    pass


class GitTimeoutError(GitError):
    pass


@functools.cache
def _found_on(search_path: str) -> str | None:
    """A relative entry of PATH, or on Windows the current folder, could lead to a program of the project's."""
    name = "git.exe" if os.name == "nt" else "git"
    folders = (Path(entry) for entry in search_path.split(os.pathsep))
    return next(filter(None, (shutil.which(folder / name) for folder in folders if folder.is_absolute())), None)


def program() -> str | None:
    return _found_on(os.environ.get("PATH", ""))


def make_git_folder(folder: Path) -> Path:
    """The least that git takes for a repository. Its attributes outrank a project's, so no byte is converted."""
    for name in ("objects", "refs", "info"):
        system.private_folder(folder / name)
    for name, content in _GIT_FOLDER_FILES.items():
        if not (folder / name).is_file() or (folder / name).read_bytes() != content:
            system.write_private(folder / name, content)
    return folder


def paths_for_input(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def fields_of(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


class Git:
    def __init__(self, cwd: Path, variables: Mapping[str, object], settings: Mapping[str, object] = {}) -> None:
        self._cwd = cwd
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        self._environment |= {name: str(value) for name, value in variables.items()} | {"LC_ALL": "C"}
        self._options = [word for name, value in settings.items() for word in ("-c", f"{name}={value}")]
        self._running: set[subprocess.Popen[bytes]] = set()
        self._is_interrupted = False

    @classmethod
    def isolated(
        cls, git_folder: Path, cwd: Path, variables: Mapping[str, object] = {}, settings: Mapping[str, object] = {}
    ) -> "Git":
        """It reads neither the user's settings nor the system's, and what it writes is for this user alone."""
        homes = dict.fromkeys(("GIT_DIR", "HOME", "XDG_CONFIG_HOME"), git_folder)
        alone = {**homes, "GIT_CONFIG_NOSYSTEM": 1, "GIT_ATTR_NOSYSTEM": 1}
        return cls(cwd, {**alone, **variables}, {"core.sharedRepository": "0600", **settings})

    def run(self, *arguments: str, given: bytes = b"", codes: Iterable[int] = (0,)) -> bytes:
        return self.output_of(self.start(*arguments), given, codes)

    def start(self, *arguments: str) -> subprocess.Popen[bytes]:
        if not (git := program()):
            raise GitError("Git is not installed.")
        try:
            process: subprocess.Popen[bytes] = subprocess.Popen(
                [git, *self._options, *arguments],
                cwd=self._cwd,
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                **system.DETACHED,
            )
        except OSError as error:
            raise GitError(f"Cannot run git in {self._cwd}: {error.strerror}.") from None
        self._running.add(process)
        if self._is_interrupted:
            process.kill()
        return process

    def output_of(self, process: subprocess.Popen[bytes], given: bytes = b"", codes: Iterable[int] = (0,)) -> bytes:
        try:
            output, complaint = process.communicate(given, SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.communicate()
            raise GitTimeoutError(f"Git took over {SECONDS} s.") from None
        finally:
            self._running.discard(process)
        if process.returncode not in codes:
            said = complaint.decode(errors="replace").strip().splitlines() or [f"exit code {process.returncode}"]
            raise GitError(f"Git failed: {said[-1].removeprefix('fatal: ').rstrip('.')}.")
        return output

    def interrupt(self) -> None:
        """End what is running, and all that is started from now on. Any thread may call this."""
        self._is_interrupted = True
        for process in list(self._running):
            process.kill()
