"""Which commands only read, and which files a command would show.

A command runs unasked only if all that it can print is known, and is open. The other two questions are weaker, since
they are put of any command: does it plainly reach a closed file, and does it plainly print a secret?
"""

import glob
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath

from msgspec import Struct

from luff.tools import git
from luff.tools.commands import reachable
from luff.tools.script import Script, Word
from luff.tools.workspace import Access, Workspace

MAX_EXPANSION = 500
MAX_FOLDERS = 16
MAX_SEARCHED_FILES = 20_000  # A recursive search of more is not checked, and so is asked about.

# Each program that only reads, with the arguments that would make it write, run something or follow links.
_LISTERS = {
    **dict.fromkeys(("basename", "cd", "dirname", "echo", "false", "pwd", "stat", "true", "uname", "which"), "(?!)"),
    "du": r"-\w*L|--(d|f)",
    "find": r"-(L|H|follow|exec|ok|delete|fprint|fls|files0)",
    "ls": r"-\w*L|--de",
}
_READERS = {
    **dict.fromkeys(("cat", "cut", "head", "nl", "tail", "tr"), "(?!)"),
    "grep": r"-\w*[RSf]|--(der|file\b)",
    "rg": r"-[\w.]*[Lzf]|--(follow|pre|search-zip|hostname-bin|file\b)",
    "sort": r"-\w*[oT]|--(o|co|t|fil)",
    "wc": r"--f",
}
_SHOW_ONLY_NAMES = {*_LISTERS, "[", "printf", "test"}
_PRINTERS = {*_READERS, "awk", "base64", "bat", "diff", "egrep", "hexdump", "jq", "less", "more", "od", "paste", "rev"}
_PRINTERS |= {"sed", "strings", "tac", "uniq", "xxd", "yq", "get-content", "gc", "type"}
_PRINTERS -= {"wc"}

_GREP_RECURSES = r"-\w*[rRd]|--(rec|di|der)"
_RG_SKIPS_NOTHING = r"-[\w.]*[ug]|--(no-ignore|unrestricted|i?glob|ignore-file)"
_TAKES_A_VALUE = r"-\w*[ABCDEMTdefgjmt]|--[^=]+"


class Reached(Struct, frozen=True):
    name: str
    reason: str
    is_named: bool  # The command names it. Otherwise it is one of many that the command prints.


def only_reads(script: Script, workspace: Workspace) -> list[bool]:
    """For each command of a plain script: does it only read, and can it show nothing but open files?"""
    return [_only_reads(words, folders, workspace) for words, folders in _placed(script.commands, workspace)]


def closed_reached(script: Script, workspace: Workspace, *, has_rules: bool) -> Reached | None:
    """A closed file that the script names, or would print among others."""
    searches_closed_files = has_rules or any(path.is_relative_to(workspace.project) for path in workspace.private)
    for words, folders in _all_placed(script, workspace):
        if _program(words) in _SHOW_ONLY_NAMES or words[:2] == [Word("git"), Word("check-ignore")]:
            continue
        for path, access in _judged(_named(words, folders), workspace):
            if access.kind == "closed" and os.path.lexists(path):
                return Reached(workspace.name(path), access.reason, is_named=True)
        for path in _printed_besides(words, folders, workspace) or () if searches_closed_files else ():
            if (access := workspace.access_of_real(path)).kind == "closed":
                return Reached(workspace.name(path), access.reason, is_named=False)
    return None


def secret_shown(script: Script, workspace: Workspace) -> str | None:
    """The name of a secret file that the script prints. One that is only handed to a program is not shown."""
    for words, folders in _all_placed(script, workspace):
        if _program(words) in _PRINTERS:
            for path, access in _judged(_named(words, folders), workspace):
                if access.kind == "secret" and path.is_file():
                    return workspace.name(path)
        for path in _printed_besides(words, folders, workspace) or ():
            if workspace.access_of_real(path).kind == "secret":
                return workspace.name(path)
    return None


def _only_reads(words: list[Word], folders: list[Path], workspace: Workspace) -> bool:
    program, arguments = words[0].text, [word.text for word in words[1:]]
    expansions = [_expanded(word.text, folder) for word in words[1:] if word.expands for folder in folders]
    if None in expansions or len(folders) > MAX_FOLDERS:
        return False
    arguments += [name for names in expansions for name in names or ()]
    if program == "git":
        is_harmless = git.only_reads(arguments) and all(git.names_no_program(folder) for folder in folders)
    elif program == "cd":  # After a link, its `..` is not the file system's.
        is_harmless = len(arguments) == 1 and not re.match(r"-|.*\.\.", arguments[0])
    else:
        unsafe = (_LISTERS | _READERS).get(program)
        is_harmless = unsafe is not None and not any(re.match(unsafe, argument) for argument in arguments)
    if not is_harmless:
        return False
    for path, access in _judged(_named(words, folders), workspace):
        if program in _LISTERS and _can_be_listed(path, workspace):
            continue
        if access.kind != "open":
            return False
    besides = _printed_besides(words, folders, workspace)
    return besides is not None and all(workspace.access_of_real(path).kind == "open" for path in besides)


def _can_be_listed(path: Path, workspace: Workspace) -> bool:
    """The name of a closed file is no secret, but what is outside the project or in Luff's store is not shown."""
    real = Path(os.path.realpath(path))
    return real.is_relative_to(workspace.project) and not any(map(real.is_relative_to, workspace.private))


def _placed(commands: Iterable[list[Word]], workspace: Workspace) -> Iterator[tuple[list[Word], list[Path]]]:
    """Each command, with the folders that it may run in: any `cd` may or may not have taken effect."""
    folders = [workspace.root]
    for words in commands:
        yield words, folders
        if _program(words) in ("cd", "pushd") and words[1:] and len(folders) <= MAX_FOLDERS:
            target = _at_home(words[-1].text)
            folders = list(dict.fromkeys([*folders, *(folder / target for folder in folders)]))


def _all_placed(script: Script, workspace: Workspace) -> Iterator[tuple[list[Word], list[Path]]]:
    """Wrapped commands too, and the files that are redirected from, as if they were given to `cat`."""
    redirects = [[Word("cat"), *script.inputs]] if script.inputs else []
    return _placed([*reachable(script), *redirects], workspace)


def _program(words: list[Word]) -> str:
    return PurePath(words[0].text).name.lower().removesuffix(".exe") if words else ""


def _named(words: list[Word], folders: list[Path]) -> Iterator[Path]:
    """Each path that a command's arguments could stand for."""
    for word, folder in itertools.product(words[1:], folders):
        text = _at_home(word.text if word.known else word.text.replace('"', ""))
        if "\0" in text:
            continue
        yield folder / text
        if word.expands:
            for choice in _without_braces(text):
                matches = glob.iglob(choice, root_dir=folder)  # noqa: PTH207 - Path.glob takes no full pattern
                yield from (folder / name for name in itertools.islice(matches, MAX_EXPANSION))
        if re.match(r"-\w\S", text):  # The value of the last of several short options may follow it at once.
            yield from (folder / text[start:] for start in range(2, min(len(text), 8)) if text[1:start].isalnum())
        if value := re.fullmatch(r"[^=@]*=@?(\S+)|@(\S+)", text):  # --file=x, if=x, and curl's @x
            yield folder / _at_home(value[1] or value[2])


def _judged(paths: Iterable[Path], workspace: Workspace) -> Iterator[tuple[Path, Access]]:
    return ((Path(os.path.normpath(path)), workspace.access(path)) for path in dict.fromkeys(paths))


def _printed_besides(words: list[Word], folders: list[Path], workspace: Workspace) -> list[Path] | None:
    """The files that a command prints though it does not name them, or None if that cannot be told."""
    program, arguments = _program(words), [word.text for word in words[1:]]
    if program == "git":
        expanded = [
            name for word in words[1:] for name in (word.expands and _expanded(word.text, folders[0])) or [word.text]
        ]
        printed = [git.printed(expanded, folder) for folder in folders]
        return None if None in printed else [path for paths in printed for path in paths or ()]
    if program != "rg" and not (program in ("grep", "egrep") and any(re.match(_GREP_RECURSES, it) for it in arguments)):
        return []
    skips_ignored = program == "rg" and not any(re.match(_RG_SKIPS_NOTHING, argument) for argument in arguments)
    starts = {*_named(words, folders), *([] if _has_a_path(arguments) else folders)}
    searched = (file for start in starts if start.is_dir() for file in _searched(start, workspace, skips_ignored))
    files = list(itertools.islice(searched, MAX_SEARCHED_FILES + 1))
    return files if len(files) <= MAX_SEARCHED_FILES else None


def _has_a_path(arguments: list[str]) -> bool:
    """Whether a search is surely told where to look. In doubt, a word is taken for the value of an option."""
    pairs = itertools.pairwise(["", *arguments])
    operands = [word for before, word in pairs if not (word.startswith("-") or re.fullmatch(_TAKES_A_VALUE, before))]
    return len(operands) > 1


def _searched(start: Path, workspace: Workspace, skips_ignored: bool) -> Iterator[Path]:
    """Neither program follows a link that it meets. Ripgrep heeds .gitignore only in a repository."""
    from luff.tools import walk

    start = Path(os.path.realpath(start))
    if skips_ignored and (workspace.project / ".git").exists() and "RIPGREP_CONFIG_PATH" not in os.environ:
        return walk.files(start, workspace.project)
    return (Path(folder, name) for folder, _, names in os.walk(start) for name in names)


def _expanded(pattern: str, folder: Path) -> list[str] | None:
    """None if the shell may expand it otherwise than Python does, or if it could match too much to check quickly."""
    wild = [part for part in pattern.split("/") if glob.has_magic(part)]
    if len(wild) > 2 or re.search(r"[{~\[]|(^|/)\.|^/", pattern):
        return None
    names = list(itertools.islice(glob.iglob(pattern, root_dir=folder), MAX_EXPANSION + 1))  # noqa: PTH207
    return names if len(names) <= MAX_EXPANSION else None


def _without_braces(text: str) -> list[str]:
    """As the shell expands the first pair of braces."""
    if not (group := re.search(r"\{([^{}]*,[^{}]*)\}", text)):
        return [text]
    return [text[: group.start()] + choice + text[group.end() :] for choice in group[1].split(",")[:MAX_EXPANSION]]


def _at_home(text: str) -> str:
    return os.path.expanduser(re.sub(r"^\$(HOME\b|\{HOME\})", "~", text))  # noqa: PTH111 - Path's can raise
