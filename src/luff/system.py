"""What depends on the operating system: locks, detached children, the choice of shell, and the clipboard."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

if sys.platform == "win32":
    import msvcrt

    # Keyword arguments for a child that Ctrl+C in our terminal does not reach.
    DETACHED: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}

    def _lock(descriptor: int, take: bool) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if take else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    DETACHED: dict[str, Any] = {"start_new_session": True}

    def _lock(descriptor: int, take: bool) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if take else fcntl.LOCK_UN)


STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


class Lock:
    """A lock on a file, which the system frees when its holder dies."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    @classmethod
    def take(cls, path: Path) -> "Lock | None":
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            _lock(descriptor, take=True)
        except (BlockingIOError, PermissionError):
            os.close(descriptor)
            return None
        return cls(descriptor)

    def release(self) -> None:
        # Closing alone is not enough: a child between fork and exec shares the descriptor.
        _lock(self._descriptor, take=False)
        os.close(self._descriptor)


def private_folder(path: Path) -> Path:
    """Make `path`, and any parent that it lacks, for this user alone."""
    if not path.parent.exists():
        private_folder(path.parent)
    path.mkdir(mode=0o700, exist_ok=True)
    return path


def write_private(path: Path, content: bytes) -> None:
    """A new file is for this user alone."""
    path.touch(mode=0o600)
    path.write_bytes(content)


def remove_folder(path: Path) -> None:
    """As much of it as can be removed. Windows refuses to delete a read-only file, and git's objects are such."""
    if sys.platform == "win32":
        for file in path.rglob("*"):
            with contextlib.suppress(OSError):
                if not file.is_symlink():
                    file.chmod(0o700)
    shutil.rmtree(path, ignore_errors=True)


class Shell(NamedTuple):
    name: str
    argv: tuple[str, ...]  # the command goes after these
    posix: bool = True


def find_shell() -> Shell:
    """Bash where there is one, since that is what models write best."""
    if sys.platform == "win32":
        # The `bash` on PATH is usually WSL's, which sees another file system.
        git = shutil.which("git")
        if git and (bash := Path(git).parents[1] / "bin" / "bash.exe").exists():
            return Shell("bash (Git for Windows)", (str(bash), "-c"))
        program = shutil.which("pwsh") or "powershell"
        return Shell("PowerShell", (program, "-NoProfile", "-NonInteractive", "-Command"), posix=False)
    program = shutil.which("bash") or "/bin/sh"
    return Shell(Path(program).name, (program, "-c"))


def copy_to_clipboard(text: str) -> bool:
    """Returns False if this machine has no clipboard that the user can reach."""
    displays = {"WAYLAND_DISPLAY": ["wl-copy"], "DISPLAY": ["xclip", "-selection", "clipboard"]}
    native = {"darwin": [["pbcopy"]], "win32": [["clip"]]}.get(sys.platform)
    programs = native or [program for variable, program in displays.items() if os.environ.get(variable)]
    data = text.encode("utf-16" if sys.platform == "win32" else "utf-8")
    for program in () if os.environ.get("SSH_CONNECTION") else programs:
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            subprocess.run(
                program, input=data, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=3, check=True
            )
            return True
    return False


def python_module(name: str) -> list[str]:
    """The command that runs one of our modules. -P keeps a workspace's files from standing in for it."""
    return [sys.executable, "-P", "-m", name]
