"""The lines of some files that match a regular expression, found by ripgrep or, without it, in Python."""

import collections
import functools
import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from luff import suspension
from luff.decoding import UTF8, Decoded, decode
from luff.tools.errors import ToolError

SECONDS = 30
MAX_LINE = 300
BEFORE_A_MATCH = 100  # characters of a long line
SAMPLE_BYTES = 1024 * 1024  # A file gets its encoding from this much of its start.
BATCH_CHARACTERS = 24_000  # of file names for one run of ripgrep. Windows takes 32,767 on a command line.

_PRINTED = re.compile(rb"([^\0]*)\0(\d+)(?::(\d+):|-)")  # A match has a column, and a line of context has none.


class BadPatternError(ToolError):
    def __init__(self, problem: object) -> None:
        super().__init__(f"The pattern is not a valid regular expression: {problem}")


class Query(Struct, frozen=True):
    pattern: str
    context: int
    most_per_file: int
    deadline: float


class Found(Struct, frozen=True, order=True):
    file: Path
    number: int
    text: str
    is_match: bool  # Otherwise it is context.
    encoding: str = UTF8


def too_slow() -> ToolError:
    return ToolError(f"The search took over {SECONDS} s. Give a narrower path or a simpler pattern.")


def start_of(file: Path) -> Decoded:
    with file.open("rb") as opened:
        return decode(opened.read(SAMPLE_BYTES))


def with_ripgrep(query: Query, files: Iterable[Path]) -> Generator[Found]:
    """It is given the files, so that it searches those that `glob` finds, and never opens a closed one."""
    batch, size = list[Path](), 0
    for file in files:
        batch.append(file)
        size += len(str(file)) + 3
        if size > BATCH_CHARACTERS:
            yield from _run_ripgrep(query, batch)
            batch, size = [], 0
    yield from _run_ripgrep(query, batch)


def _run_ripgrep(query: Query, files: list[Path]) -> Iterator[Found]:
    """With no files it reads its empty input, and so still checks the pattern."""
    layout = ["--with-filename", "--null", "--column", "--no-heading", "--no-context-separator", "--color=never"]
    limits = [f"--context={query.context}", f"--max-count={query.most_per_file}", "--no-mmap"]
    options = ["--no-config", "--crlf", "--no-messages", "--engine=auto", *layout, *limits]
    by_name = {os.fsencode(file): file for file in files}
    command = ["rg", *options, f"--regexp={query.pattern}", "--", *(map(str, files) if files else ["-"])]
    encoding_of = functools.cache(lambda file: start_of(file).encoding)
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors) as process,
    ):
        ended = threading.Event()
        threading.Thread(target=_kill_at, args=(query.deadline, process, ended), daemon=True).start()
        try:
            for line in process.stdout or ():
                if (printed := _PRINTED.match(line)) and printed[1] in by_name:
                    yield _found(by_name[printed[1]], printed, encoding_of)
            if process.wait() not in (0, 1, 2):
                raise too_slow()
            if process.returncode == 2 and errors.seek(0) == 0 and (problem := errors.read()):
                raise BadPatternError(problem.decode(errors="replace"))
        finally:
            ended.set()
            process.kill()


def _found(file: Path, printed: re.Match[bytes], encoding_of: Callable[[Path], str]) -> Found:
    raw = printed.string[printed.end() :].rstrip(b"\r\n")
    encoding = UTF8 if raw.isascii() else encoding_of(file)
    printed_as = UTF8 if encoding.startswith("utf") else encoding  # ripgrep converts UTF-16 itself.
    before = raw[: int(printed[3] or 1) - 1].decode(printed_as, "replace")
    text = _excerpt(raw.decode(printed_as, "replace"), len(before))
    return Found(file, int(printed[2]), text, is_match=printed[3] is not None, encoding=encoding)


def _kill_at(deadline: float, process: "subprocess.Popen[bytes]", ended: threading.Event) -> None:
    while (left := deadline - suspension.clock()) > 0:
        if ended.wait(left):
            return
    process.kill()


def in_python(query: Query, files: Iterable[Path]) -> Generator[Found]:
    import regex  # Unlike `re`, it can time out, and lets other threads run.

    try:
        pattern = regex.compile(query.pattern)
    except regex.error as error:
        raise BadPatternError(error) from None

    def place_in(line: str) -> int | None:
        try:
            match = pattern.search(line, timeout=max(query.deadline - suspension.clock(), 0.001), concurrent=True)
        except TimeoutError:
            raise too_slow() from None
        return match.start() if match else None

    for file in files:
        if os.access(file, os.R_OK) and not (start := start_of(file)).is_binary:
            yield from _scan(query, file, start, place_in)


def _scan(query: Query, file: Path, start: Decoded, place_in: Callable[[str], int | None]) -> Iterator[Found]:
    def found(number: int, line: str, place: int | None) -> Found:
        encoding = UTF8 if line.isascii() else start.encoding
        return Found(file, number, _excerpt(line, place or 0), is_match=place is not None, encoding=encoding)

    before = collections.deque[tuple[int, str]](maxlen=query.context)
    matches, context_until = 0, 0
    with file.open("rb") as opened, start.stream(opened) as stream:
        for number, line in enumerate((each.rstrip("\r\n") for each in stream), 1):
            if (place := place_in(line)) is not None:
                yield from (found(*earlier, None) for earlier in before)
                yield found(number, line, place)
                before.clear()
                matches, context_until = matches + 1, number + query.context
            elif number <= context_until:
                yield found(number, line, None)
            else:
                before.append((number, line))
            if matches == query.most_per_file:
                return


def _excerpt(line: str, place: int) -> str:
    """Of a long line, the part around the place where it matched."""
    start = max(min(place - BEFORE_A_MATCH, len(line) - MAX_LINE), 0)
    opening, closing = "…" if start else "", "…" if start + MAX_LINE < len(line) else ""
    return opening + line[start : start + MAX_LINE] + closing
