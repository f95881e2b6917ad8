"""The files that `grep -r` or `rg` would open. In doubt there are more here than it opens, and never fewer."""

import fnmatch
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

_GREP_RECURSES = r"-\w*[rRd]|--(rec|di|der)"
_RG_IGNORES_NOTHING = r"-[\w.]*u|--(no-ignore|unrestricted|iglob|ignore-file)"
_RG_OPENS_HIDDEN = r"-\w*\.|--hidden"
_TAKES_A_VALUE = {"grep": r"-\w*[ABCDdefm]|--[^=]+", "rg": r"-\w*[ABCEMTdefgjmrt]|--[^=]+"}


def is_one(program: str, arguments: list[str]) -> bool:
    if program == "rg":
        return "--files" not in arguments or "--" in arguments or "-e" in arguments
    return program in ("grep", "egrep") and any(re.match(_GREP_RECURSES, argument) for argument in arguments)


def is_given_a_path(program: str, arguments: list[str]) -> bool:
    """Otherwise it searches the folder that it runs in. In doubt, a word is taken for the value of an option."""
    takes_a_value = _TAKES_A_VALUE["rg" if program == "rg" else "grep"]
    pairs = itertools.pairwise(["", *arguments])
    return sum(not (word.startswith("-") or re.fullmatch(takes_a_value, before)) for before, word in pairs) > 1


def files(program: str, arguments: list[str], start: Path, project: Path) -> Iterator[Path | None]:
    """Each file that is opened below `start`, and None for each that is passed over. No link is followed."""
    start = Path(os.path.realpath(start))
    if program != "rg":
        return _of_grep(arguments, start)
    globs = _values(arguments, "-g") + _values(arguments, "--glob")
    wanted = [each for each in globs if not each.startswith("!")]
    is_plain = all(re.fullmatch(r"\*\.\w+", each) for each in wanted) and not any(
        re.match(r"-\w+g", it) for it in arguments
    )
    # Ripgrep heeds .gitignore only in a repository.
    heeds_ignore_files = (project / ".git").exists() and not any(re.match(_RG_IGNORES_NOTHING, it) for it in arguments)
    if is_plain and heeds_ignore_files and "RIPGREP_CONFIG_PATH" not in os.environ:
        opens_hidden = any(re.match(_RG_OPENS_HIDDEN, argument) for argument in arguments)
        return _of_ripgrep(start, project, wanted, opens_hidden=opens_hidden)
    return _every_file(start)


def _of_ripgrep(start: Path, project: Path, wanted: list[str], *, opens_hidden: bool) -> Iterator[Path | None]:
    from luff.tools import walk

    # A glob that matches overrides the ignore files, and --hidden goes into .git.
    def is_forced(name: str) -> bool:
        return _matches(name, wanted) or (opens_hidden and name == ".git")

    for file in walk.files(start, project, is_forced):
        yield file if not wanted or _matches(file.name, wanted) else None


def _of_grep(arguments: list[str], start: Path) -> Iterator[Path | None]:
    included, excluded = _values(arguments, "--include"), _values(arguments, "--exclude")
    if included and excluded:  # Which of them wins depends on their order.
        included, excluded = [], []
    for file in _every_file(start, _values(arguments, "--exclude-dir")):
        is_opened = (not included or _matches(file.name, included)) and not _matches(file.name, excluded)
        yield file if is_opened else None


def _every_file(start: Path, skipped_folders: list[str] | None = None) -> Iterator[Path]:
    for folder, below, names in os.walk(start):
        below[:] = [name for name in below if not _matches(name, skipped_folders or [])]
        yield from (Path(folder, name) for name in names)


def _values(arguments: list[str], option: str) -> list[str]:
    """Those of one option, or none if any could be read in another way."""
    pairs = list(itertools.pairwise(["", *arguments]))
    given = [word for before, word in pairs if before == option]
    given += [word.partition("=")[2] for _, word in pairs if word.startswith(f"{option}=")]
    is_doubtful = any(word.startswith(option) and re.fullmatch(r"-\w*e|--regexp|--", before) for before, word in pairs)
    if option in ("-g", "--glob"):
        attached = any(re.match(r"-g.", word) for word in arguments)
        return ["*"] if is_doubtful or attached else given
    return [] if is_doubtful or any(re.search(r"[{\[\\/]", value) for value in given) else given


def _matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
