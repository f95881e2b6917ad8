"""The paths that a command is plainly told to change. What a program does unbidden cannot be told from here."""

import re
from collections.abc import Sequence

from luff.tools.script import Word

_CHANGE_EACH_OPERAND = {"rm", "rmdir", "unlink", "shred", "mv", "touch", "truncate", "tee", "mkdir", "chmod", "chown"}
_CHANGE_LAST_OPERAND = {"cp", "ln", "install", "rsync"}
_GIT_COMMANDS = {"rm", "mv", "restore", "checkout", "clean"}
_IN_PLACE = re.compile(r"-[a-zA-Z0-9]*i|--in-place")


def changed_by(program: str, arguments: Sequence[Word]) -> list[Word]:
    """Those of its arguments that name what it changes."""
    texts, operands = [word.text for word in arguments], [word for word in arguments if not word.text.startswith("-")]
    if program in _CHANGE_EACH_OPERAND:
        return operands
    if program in _CHANGE_LAST_OPERAND:
        named = [arguments[at + 1] for at, text in enumerate(texts[:-1]) if text in ("-t", "--target-directory")]
        return named or operands[-1:]
    if program in ("sed", "perl") and any(map(_IN_PLACE.match, texts)):
        return operands[1:]  # The first is its script.
    if program == "git" and operands and operands[0].text in _GIT_COMMANDS and "-b" not in texts:
        return operands[1:]
    if program == "find" and "-delete" in texts:
        return operands[:1]
    if program == "dd":
        return [Word(word.text.removeprefix("of=")) for word in operands if word.text.startswith("of=")]
    return []


def takes_folders_whole(program: str, arguments: Sequence[Word]) -> bool:
    """Whether it changes all that is in a folder that it names. Of `mv`, the last operand only gains something."""
    is_recursive = any(re.match(r"-[a-zA-Z]*[rR]|--recursive", word.text) for word in arguments)
    return program in ("mv", "git") or (program in ("rm", "chmod", "chown") and is_recursive)
