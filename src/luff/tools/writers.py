"""The paths that a command is plainly told to change. What a program does unbidden cannot be told from here."""

import fnmatch
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from luff.tools.script import Word

MAX_WALKED = 20_000

_CHANGE_EACH_OPERAND = {"rm", "rmdir", "unlink", "shred", "touch", "truncate", "tee", "mkdir", "chmod", "chown"}
_COPIERS = {"cp", "mv", "ln", "rsync"}
_GIT_COMMANDS = {"rm", "mv", "restore", "checkout", "clean"}
_GIT_LEAVES_FILES = {"-b", "-B", "--cached", "--staged", "-n", "--dry-run"}
_IN_PLACE = re.compile(r"-[a-zA-Z0-9]*i|--in-place")
_RECURSIVE = re.compile(r"-[a-zA-Z]*[rRa]|--recursive|--archive")

Paths = Callable[[Iterable[Word]], list[Path]]  # where some of a command's arguments lead


def changed_by(program: str, arguments: Sequence[Word], paths: Paths) -> Iterator[Path]:
    """With what is in the folders that it takes whole."""
    texts, operands = [word.text for word in arguments], _operands(arguments)
    is_recursive = any(map(_RECURSIVE.match, texts))
    if program in _CHANGE_EACH_OPERAND:
        yield from _whole(paths(operands)) if is_recursive else paths(operands)
    elif program in _COPIERS:
        yield from _copied_to(arguments, paths, whole=is_recursive or program == "mv")
        yield from _whole(paths(operands[:-1])) if program == "mv" else ()
    elif _edits_in_place(program, texts):
        yield from paths(operands[1:])  # The first is its script.
    elif program == "git":
        yield from _changed_by_git(arguments, paths)
    elif program == "find" and "-delete" in texts:
        names = [name for option, name in itertools.pairwise(texts) if option == "-name"] or ["*"]
        found = _whole(paths(operands[:1]))
        yield from (path for path in found if any(fnmatch.fnmatchcase(path.name, name) for name in names))
    elif program == "dd":
        yield from paths(Word(text.removeprefix("of=")) for text in texts if text.startswith("of="))


def changes_what_it_is_handed(program: str, arguments: Sequence[Word]) -> bool:
    """It changes files whose names come from elsewhere: a variable, `xargs` or `find -exec`."""
    operands = _operands(arguments)
    if _edits_in_place(program, [word.text for word in arguments]):
        operands = operands[1:]
    elif program not in (*_CHANGE_EACH_OPERAND - {"tee", "mkdir"}, "mv"):
        return False
    return not operands or any(not word.known or word.text == "{}" for word in operands)


def _operands(arguments: Sequence[Word]) -> list[Word]:
    return [word for word in arguments if not word.text.startswith("-")]


def _edits_in_place(program: str, texts: Sequence[str]) -> bool:
    return program in ("sed", "perl") and any(map(_IN_PLACE.match, texts))


def _copied_to(arguments: Sequence[Word], paths: Paths, *, whole: bool) -> Iterator[Path]:
    operands = _operands(arguments)
    named = [word for option, word in itertools.pairwise(arguments) if option.text in ("-t", "--target-directory")]
    targets = named or operands[-1:]
    sources = paths(word for word in operands if word not in targets)
    for target in paths(targets):
        if not target.is_dir():
            yield target
            continue
        for source in sources:
            yield from (target / path.relative_to(source.parent) for path in (_whole([source]) if whole else [source]))


def _changed_by_git(arguments: Sequence[Word], paths: Paths) -> Iterator[Path]:
    folder = ""
    while len(arguments) > 2 and arguments[0].text in ("-C", "-c"):
        folder += f"{arguments[1].text}/" if arguments[0].text == "-C" else ""
        arguments = arguments[2:]
    operands, options = _operands(arguments), {word.text for word in arguments}
    leaves_files = options & _GIT_LEAVES_FILES and "--worktree" not in options
    if operands and operands[0].text in _GIT_COMMANDS and not leaves_files:
        yield from _whole(paths(Word(folder + word.text, expands=True) for word in operands[1:]))


def _whole(starts: Iterable[Path]) -> Iterator[Path]:
    for start in starts:
        yield start
        yield from itertools.islice(start.rglob("*"), MAX_WALKED)
