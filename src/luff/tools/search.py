"""Finding files, and text in them."""

import contextlib
import fnmatch
import itertools
import os
import re
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path
from typing import Annotated

from luff import suspension
from luff.tools.errors import ToolError
from luff.tools.invocation import Invocation
from luff.tools.traits import Need, described

MAX_RESULTS = 300
MAX_LINE = 300
SECONDS = 30
LISTED_AS_PASSED_OVER = 5
BATCH_CHARACTERS = 24_000  # of file names for one run of ripgrep. Windows takes 32,767 on a command line.

Match = tuple[Path, int, str]
Matcher = Callable[[tuple[str, ...]], bool]  # It is given the parts of a relative path.


@described("List", kind="read", needs=Need.LIST, read_only=True)
def list_directory(call: Invocation, path: str = ".") -> str:
    """List what is directly in a folder."""
    from luff.tools import walk

    entries = walk.entries(_folder(call, path), call.workspace.project)
    return _listing((_listed(entry, is_ignored) for entry, is_ignored in entries), "(The folder is empty.)")


def _listed(entry: os.DirEntry[str], is_ignored: bool) -> str:
    mark = "@" if entry.is_symlink() else "/" if entry.is_dir() else ""
    return f"{entry.name}{mark} (ignored)" if is_ignored else f"{entry.name}{mark}"


@described("Find", kind="search", needs=Need.LIST, read_only=True)
def glob(
    call: Invocation,
    pattern: Annotated[str, "Such as src/**/*.{ts,tsx}. A pattern with no slash matches names at any depth."],
    path: Annotated[str, "The folder to search."] = ".",
) -> str:
    """Find files by name. Files that .gitignore names are passed over."""
    folder, matches = _folder(call, path), _matcher(pattern.removeprefix(f"{call.workspace.root.as_posix()}/"))
    found = (call.workspace.name(Path(entry)) for entry in _files(folder, call.workspace.project, matches))
    return _listing(found, "No files match.")


@described("Search", kind="search", needs=Need.READ, read_only=True)
def grep(
    call: Invocation,
    pattern: Annotated[str, "A regular expression, matched against each line."],
    path: Annotated[str, "The file or folder to search."] = ".",
    include: Annotated[str, "Search only files that match this glob, such as *.py."] = "*",
    ignore_case: bool = False,
) -> str:
    """Find lines in files, shown as path:line:text. Binary files and those that .gitignore names are passed over."""
    workspace, included = call.workspace, _matcher(include)
    start = workspace.resolve(path)
    if not (start.is_dir() or start.is_file()):
        raise ToolError(f"{path} is not a file or a folder.")
    passed_over: list[str] = []

    def searched() -> Iterator[Path]:
        if start.is_file():  # It was named, so it has been judged as a read of it would be.
            yield from [start] if included((start.name,)) else []
            return
        for file in (Path(entry) for entry in _files(start, workspace.project, included) if not entry.is_symlink()):
            if workspace.access_of_real(file, searching=True).kind == "open":
                yield file
            else:
                passed_over.append(workspace.name(file))

    search = _ripgrep if shutil.which("rg") else _scan
    with contextlib.closing(search(f"(?i){pattern}" if ignore_case else pattern, searched())) as matches:
        found = sorted(itertools.islice(matches, MAX_RESULTS + 1))
    lines = (f"{workspace.name(file)}:{n}:{line[:MAX_LINE]}{'…' * (len(line) > MAX_LINE)}" for file, n, line in found)
    return _listing(lines, "No lines match.") + _note_on(passed_over)


def _note_on(passed_over: list[str]) -> str:
    if not passed_over:
        return ""
    more = len(passed_over) - LISTED_AS_PASSED_OVER
    names = ", ".join(passed_over[:LISTED_AS_PASSED_OVER]) + (f" and {more:,} more" if more > 0 else "")
    return f"\n[Not searched, as closed files or usual places for secrets: {names}]"


def _ripgrep(pattern: str, files: Iterator[Path]) -> Generator[Match]:
    """It is given the files, so that it searches those that `glob` finds, and never opens a closed one."""
    deadline = suspension.clock() + SECONDS
    batch, size = list[Path](), 0
    for file in files:
        batch.append(file)
        size += len(str(file)) + 3
        if size > BATCH_CHARACTERS:
            yield from _run_ripgrep(pattern, batch, deadline)
            batch, size = [], 0
    yield from _run_ripgrep(pattern, batch, deadline)


def _run_ripgrep(pattern: str, files: list[Path], deadline: float) -> Iterator[Match]:
    """With no files it reads its empty input, and so still checks the pattern."""
    layout = ["--with-filename", "--null", "--line-number", "--no-heading", "--color=never"]
    limits = [f"--max-columns={MAX_LINE * 4}", "--max-columns-preview", f"--max-count={MAX_RESULTS + 1}", "--no-mmap"]
    options = ["--no-config", "--crlf", "--no-messages", "--engine=auto", *layout, *limits]
    by_name = {os.fsencode(file): file for file in files}
    command = ["rg", *options, f"--regexp={pattern}", "--", *(map(str, files) if files else ["-"])]
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors) as process,
    ):
        ended = threading.Event()
        threading.Thread(target=_kill_at, args=(deadline, process, ended), daemon=True).start()
        try:
            for line in process.stdout or ():
                if (match := re.match(rb"([^\0]*)\0(\d+):", line)) and match[1] in by_name:
                    text = line[match.end() :].decode(errors="replace").rstrip("\r\n")
                    yield by_name[match[1]], int(match[2]), text
            if process.wait() not in (0, 1, 2):
                raise _too_slow()
            if process.returncode == 2 and errors.seek(0) == 0 and (problem := errors.read()):
                raise ToolError(f"The pattern is not a valid regular expression: {problem.decode(errors='replace')}")
        finally:
            ended.set()
            process.kill()


def _kill_at(deadline: float, process: "subprocess.Popen[bytes]", ended: threading.Event) -> None:
    while (left := deadline - suspension.clock()) > 0:
        if ended.wait(left):
            return
    process.kill()


def _scan(pattern: str, files: Iterator[Path]) -> Generator[Match]:
    import regex  # Unlike `re`, it can time out, and lets other threads run.

    try:
        search = regex.compile(pattern).search
    except regex.error as error:
        raise ToolError(f"The pattern is not a valid regular expression: {error}") from None
    deadline = suspension.clock() + SECONDS
    for path in (file for file in files if os.access(file, os.R_OK)):
        with path.open("rb") as file:
            if b"\0" in file.peek():
                continue
            for number, raw in enumerate(file, 1):
                line = raw.decode("utf-8-sig", "replace").rstrip("\r\n")
                try:
                    if search(line, timeout=max(deadline - suspension.clock(), 0.001), concurrent=True):
                        yield path, number, line[: MAX_LINE + 1]
                except TimeoutError:
                    raise _too_slow() from None


def _files(folder: Path, project: Path, matches: Matcher) -> Iterator[os.DirEntry[str]]:
    from luff.tools import walk

    deadline = suspension.clock() + SECONDS
    below = len(os.path.join(folder, ""))  # noqa: PTH118
    for entry in walk.file_entries(folder, project):
        if suspension.clock() > deadline:
            raise _too_slow()
        if matches(tuple(entry.path[below:].split(os.sep))):  # noqa: PTH206 - a Path for each file takes too long
            yield entry


def _too_slow() -> ToolError:
    return ToolError(f"The search took over {SECONDS} s. Give a narrower path or a simpler pattern.")


def _folder(call: Invocation, path: str) -> Path:
    folder = call.workspace.resolve(path)
    if not folder.is_dir():
        raise ToolError(f"{path} {'is not a folder' if folder.exists() else 'does not exist'}.")
    return folder


def _matcher(pattern: str) -> Matcher:
    choices = [(each if "/" in each else f"**/{each}").removeprefix("./").split("/") for each in _braces(pattern)]
    return lambda names: any(_fits(names, parts) for parts in choices)


def _fits(names: tuple[str, ...], parts: list[str]) -> bool:
    if not parts or not names:
        return not parts and not names
    if parts[0] == "**" and len(parts) == 2 and parts[1] != "**":
        return fnmatch.fnmatchcase(names[-1], parts[1])
    if parts[0] == "**":
        return len(parts) == 1 or any(_fits(names[skipped:], parts[1:]) for skipped in range(len(names)))
    return fnmatch.fnmatchcase(names[0], parts[0]) and _fits(names[1:], parts[1:])


def _braces(pattern: str) -> list[str]:
    if not (group := re.search(r"\{([^{}]*,[^{}]*)\}", pattern)):
        return [pattern]
    before, after = pattern[: group.start()], pattern[group.end() :]
    return [each for choice in group[1].split(",") for each in _braces(before + choice + after)]


def _listing(lines: Iterable[str], if_empty: str) -> str:
    shown = list(itertools.islice(lines, MAX_RESULTS + 1))
    if len(shown) > MAX_RESULTS:
        shown[-1] = f"[There are more than these {MAX_RESULTS}. Narrow the search.]"
    return "\n".join(shown) or if_empty
