"""Finding files, and text in them."""

import contextlib
import itertools
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated

from luff import suspension
from luff.core.text import some_of
from luff.decoding import UTF8
from luff.tools import globs, line_search, walk
from luff.tools.errors import ToolError
from luff.tools.invocation import Invocation
from luff.tools.line_search import BadPatternError, Found, Query
from luff.tools.traits import Need, described
from luff.tools.workspace import Workspace

MAX_RESULTS = 300
MAX_CONTEXT = 100
LISTED_IN_A_NOTE = 5


@described("List", kind="read", needs=Need.LIST, read_only=True)
def list_directory(call: Invocation, path: str = ".") -> str:
    """List what is directly in a folder."""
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
    workspace, folder = call.workspace, _folder(call, path)
    files = _files(folder, workspace.project, _matcher(pattern, folder, workspace), _deadline())
    return _listing((workspace.name(Path(entry)) for entry in files), "No files match.")


@described("Search", kind="search", needs=Need.READ, read_only=True)
def grep(
    call: Invocation,
    pattern: Annotated[str, "A regular expression, matched against each line."],
    path: Annotated[str, "The file or folder to search."] = ".",
    include: Annotated[str, "Search only files that match this glob, such as *.py."] = "*",
    ignore_case: bool = False,
    context: Annotated[int, "Lines around each match."] = 0,
    files_only: bool = False,
) -> str:
    """Find lines in files, shown as path:line:text. Binary files and those that .gitignore names are passed over."""
    workspace, deadline = call.workspace, _deadline()
    start = workspace.resolve(path)
    if not (start.is_dir() or start.is_file()):
        raise ToolError(f"{path} is not a file or a folder.")
    included = _matcher(include, start, workspace)
    context = 0 if files_only else min(max(context, 0), MAX_CONTEXT)
    # ripgrep reads UTF-8 and UTF-16. In any other file, it finds only ASCII.
    needs_decoding = start.is_file() and not line_search.start_of(start).encoding.startswith(("utf-8", "utf-16"))
    engine = line_search.with_ripgrep if shutil.which("rg") and not needs_decoding else line_search.in_python
    passed_over: dict[str, None] = {}

    def search(expression: str) -> list[Found]:
        expression = f"(?i){expression}" if ignore_case else expression
        query = Query(expression, context, most_per_file=1 if files_only else MAX_RESULTS + 1, deadline=deadline)
        with contextlib.closing(engine(query, _searched(workspace, start, included, deadline, passed_over))) as lines:
            return sorted(itertools.islice(lines, MAX_RESULTS + 1))

    found, notes = _as_meant(pattern, search)
    if not (found or pattern.isascii() or start.is_file()) and engine is line_search.with_ripgrep:
        notes.append("A file in a legacy encoding, such as GBK, matches this pattern only if `path` names it.")
    if converted := {f"{workspace.name(it.file)} ({it.encoding})" for it in found if it.encoding != UTF8}:
        notes.append(f"Not UTF-8: {some_of(sorted(converted), LISTED_IN_A_NOTE)}")
    if passed_over:
        names = some_of(list(passed_over), LISTED_IN_A_NOTE)
        notes.append(f"Not searched, as closed files or usual places for secrets: {names}")
    lines = (workspace.name(each.file) if files_only else _shown(each, workspace) for each in found)
    return "\n".join([_listing(lines, "No lines match."), *(f"[{note}]" for note in notes)])


def _shown(line: Found, workspace: Workspace) -> str:
    mark = ":" if line.is_match else "-"
    return f"{workspace.name(line.file)}{mark}{line.number}{mark}{line.text}"


def _as_meant(pattern: str, search: Callable[[str], list[Found]]) -> tuple[list[Found], list[str]]:
    """The lines, and notes. A pattern that finds nothing may be code typed as it looks, or be written for GNU grep."""
    as_text = re.sub(r"[][\\.^$*+?(){}|]", r"\\\g<0>", pattern)
    try:
        found = search(pattern)
    except BadPatternError:
        if found := search(as_text):
            return found, ["The pattern is not a valid regular expression, and was taken as plain text."]
        raise
    if found:
        return found, []
    if "\\|" in pattern:
        other, reading = pattern.replace("\\|", "|"), "with | for each \\|"
    elif re.search(r"[\[(+?]|\$.", pattern) and not re.search(r"[\\|]|\.[*+]", pattern):
        other, reading = as_text, "as plain text"
    else:
        return [], []
    with contextlib.suppress(BadPatternError):
        found = search(other)
    return found, [f"The pattern matched nothing as it was written, and was taken {reading}."] if found else []


def _searched(
    workspace: Workspace, start: Path, included: globs.Matcher, deadline: float, passed_over: dict[str, None]
) -> Iterator[Path]:
    """The files to search. The names of those that may not be are added to `passed_over`."""
    if start.is_file():  # It was named, so it has been judged as a read of it would be.
        if included(start.name):
            yield start
        return
    for entry in _files(start, workspace.project, included, deadline):
        if entry.is_symlink():
            continue
        # No link is followed, so a file is outside only if `start` is, and that has been judged.
        if workspace.access_of_real(file := Path(entry), searching=True).kind in ("open", "outside"):
            yield file
        else:
            passed_over[workspace.name(file)] = None


def _files(folder: Path, project: Path, matches: globs.Matcher, deadline: float) -> Iterator[os.DirEntry[str]]:
    below = len(os.path.join(folder, ""))  # noqa: PTH118
    for entry in walk.file_entries(folder, project):
        if suspension.clock() > deadline:
            raise line_search.too_slow()
        if matches(entry.path[below:].replace(os.sep, "/")):
            yield entry


def _deadline() -> float:
    return suspension.clock() + line_search.SECONDS


def _folder(call: Invocation, path: str) -> Path:
    folder = call.workspace.resolve(path)
    if not folder.is_dir():
        raise ToolError(f"{path} {'is not a folder' if folder.exists() else 'does not exist'}.")
    return folder


def _matcher(pattern: str, folder: Path, workspace: Workspace) -> globs.Matcher:
    """A pattern may begin with the folder that is searched, written in full or as the model is shown it."""
    if pattern.startswith(full := f"{folder.as_posix().rstrip('/')}/"):
        return globs.matcher(f"./{pattern.removeprefix(full)}")
    if pattern.startswith(("/", "~/", "../")):
        raise ToolError(f"The pattern {pattern} starts outside the folder that is searched. Give its folder as `path`.")
    as_written = globs.matcher(pattern)
    if not pattern.startswith(shown := f"{workspace.name(folder)}/"):
        return as_written
    from_the_workspace = globs.matcher(f"./{pattern.removeprefix(shown)}")
    return lambda path: as_written(path) or from_the_workspace(path)


def _listing(lines: Iterable[str], if_empty: str) -> str:
    shown = list(itertools.islice(lines, MAX_RESULTS + 1))
    if len(shown) > MAX_RESULTS:
        shown[-1] = f"[There are more than these {MAX_RESULTS}. Narrow the search.]"
    return "\n".join(shown) or if_empty
