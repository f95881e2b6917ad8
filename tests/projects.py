"""Projects on disk, for the tests of what is taken back."""

import os
import stat
import subprocess
from pathlib import Path

from luff.testing import call

TEXT = "".join(f"line {number}\n" for number in range(1, 21))


def run(command, **arguments):
    return call("shell", command=command, **arguments)


def write(path, content="new"):
    return call("write_file", path=path, content=content)


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def git(folder, *arguments):
    identity = ["-c", "user.name=T", "-c", "user.email=t@example.com", "-c", "init.defaultBranch=main"]
    return subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def commit_all(folder):
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", "all")


def tree(folder, *, with_git=False):
    """Each file's mode and bytes, and each link's target."""
    found = {}
    for parent, folders, names in os.walk(folder):
        if not with_git:
            folders[:], names = ([name for name in each if name != ".git"] for each in (folders, names))
        for path in (Path(parent, name) for name in (*folders, *names)):
            name, mode = path.relative_to(folder).as_posix(), path.lstat().st_mode
            if stat.S_ISLNK(mode):
                found[name] = ("link", os.readlink(path))  # noqa: PTH115
            elif stat.S_ISREG(mode):
                found[name] = (oct(stat.S_IMODE(mode)), path.read_bytes())
    return found


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def actions(undo):
    return {file.path: file.action for file in undo.files}
