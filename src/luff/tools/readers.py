"""Which commands only read, and which files a command would show.

A command runs unasked only if all that it can print is known, and is open. The other two questions are weaker, since
they are put of any command: does it plainly reach a closed file, and does it plainly print a secret?
"""

import functools
import glob
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath

from msgspec import Struct

from luff.tools import git, reading_programs, recursive_search, writers
from luff.tools.commands import reachable, without_timing
from luff.tools.reading_programs import LISTERS, READERS
from luff.tools.sandbox import Sandbox
from luff.tools.script import Script, Word
from luff.tools.workspace import Access, Workspace

MAX_EXPANSION = 500
MAX_FOLDERS = 16
MAX_SEARCHED_FILES = 20_000  # What a recursive search of more would print is not known.

_SHOW_ONLY_NAMES = set(LISTERS) - {"file"}
_PRINTERS = {*READERS, "base64", "bat", "hexdump", "less", "more", "strings", "yq", "get-content", "gc", "type"}
_PRINTERS -= {"bash", "wc", "md5sum", "sha1sum", "sha256sum", "shasum"}
_NAME_NO_FILES = {"echo", "printf", "basename", "dirname", "which", "command", "date", "tr"}


class Reached(Struct, frozen=True):
    """How a command line reaches a closed file. With no `name`, it prints more than can be checked."""

    name: str | None
    reason: str = ""
    is_named: bool = False  # Otherwise it is one of many that the command prints.


class _Printed(Struct, frozen=True):
    """Of the files that a command prints without naming them, those that are not open."""

    guarded: list[tuple[Path, Access]]
    is_complete: bool


class Reading:
    """What one command line would read. Whatever takes time is worked out once."""

    def __init__(self, script: Script, workspace: Workspace, sandbox: Sandbox | None = None) -> None:
        self.script, self._workspace, self._git = script, workspace, git.Git(sandbox)
        self._printed: dict[tuple[tuple[Word, ...], tuple[Path, ...]], _Printed] = {}
        self._paths: dict[tuple[Word, tuple[Path, ...]], list[tuple[Path, Access]]] = {}

    @functools.cached_property
    def is_plain(self) -> bool:
        """It has only literal commands, and redirects only from files that are open and into the scratch folder."""
        script, workspace = self.script, self._workspace
        if script.plain or not script.literal:
            return script.plain
        folders = dict.fromkeys(folder for _, each in _placed(script.commands, workspace) for folder in each)
        inputs, outputs = (
            [at / word.text for word in words for at in folders] for words in (script.inputs, script.outputs)
        )
        reads_open_files = all(workspace.access(path).kind == "open" for path in inputs)
        return reads_open_files and all(workspace.is_scratch(workspace.spellings(path)[1]) for path in outputs)

    @property
    def leaves_the_project(self) -> bool:
        """Whether some command may run in a folder that the session's rules are not about."""
        workspace = self._workspace
        own = (workspace.project, *workspace.added)
        folders = {folder for _, each in _placed(self.script.commands, workspace) for folder in each}
        real = [workspace.spellings(folder)[1] for folder in folders]
        return not all(workspace.is_scratch(it) or any(map(it.is_relative_to, own)) for it in real)

    def outside_paths(self) -> list[list[Path] | None]:
        """For each command of a plain script, the paths outside the project that it reads. All else in it is open.

        It is None for a command that may do more than read, or may show a file that is closed or secret.
        """
        placed = _placed(self.script.commands, self._workspace, is_chain=self.script.is_chain)
        return [self._outside_paths(without_timing(words), folders) for words, folders in placed]

    def changes_nothing(self) -> bool:
        """Whether the words alone show that. It may still print what it should not."""
        commands = ([word.text for word in without_timing(words)] for words in self.script.commands)
        return self.script.plain and all(map(reading_programs.only_reads, commands))

    def closed_reached(self, *, has_rules: bool) -> Reached | None:
        workspace = self._workspace
        project_has_closed_files = has_rules or any(
            path.is_relative_to(workspace.project) for path in workspace.private
        )
        for words, folders in self._every_command:
            if _program(words) in _SHOW_ONLY_NAMES or words[:2] == [Word("git"), Word("check-ignore")]:
                continue
            # To most programs a bare word is no path, though a folder has that name: `make build`.
            is_there = os.path.lexists if _program(words) in _PRINTERS else os.path.isfile
            for path, access in self._named(words, folders):
                if access.kind == "closed" and is_there(path):
                    return Reached(workspace.name(path), access.reason, is_named=True)
            if not project_has_closed_files:
                continue
            printed = self._printed_besides(words, folders)
            for path, access in printed.guarded:
                if access.kind == "closed":
                    return Reached(workspace.name(path), access.reason)
            if not printed.is_complete:
                return Reached(None)
        return None

    def changed_paths(self) -> Iterator[Path]:
        """What the script plainly changes. If it changes files that it is handed, that may be any that it names."""
        redirects = [[Word("tee"), *self.script.outputs]] if self.script.outputs else []
        handed_in: list[list[Path]] = []
        for words, folders in _placed([*reachable(self.script), *redirects], self._workspace):

            def paths(arguments: Iterable[Word], folders: list[Path] = folders) -> list[Path]:
                return list(_paths_in([Word("program"), *arguments], folders))

            yield from writers.changed_by(_program(words), words[1:], paths)
            if writers.changes_what_it_is_handed(_program(words), words[1:]) and folders not in handed_in:
                handed_in.append(folders)
                yield from paths(self.script.words)

    def secret_shown(self) -> str | None:
        """The name of a secret file that the script prints. One that is only handed to a program is not shown."""
        for words, folders in self._every_command:
            named = self._named(words, folders) if _program(words) in _PRINTERS else ()
            present = [(path, access) for path, access in named if os.path.lexists(path)]
            for path, access in (*present, *self._printed_besides(words, folders).guarded):
                if access.kind == "secret":
                    return self._workspace.name(path)
        return None

    @functools.cached_property
    def _every_command(self) -> list[tuple[list[Word], list[Path]]]:
        """Wrapped commands too, and the files that are redirected from, as if they were given to `cat`."""
        redirects = [[Word("cat"), *self.script.inputs]] if self.script.inputs else []
        return list(_placed([*reachable(self.script), *redirects], self._workspace))

    def _outside_paths(self, words: list[Word], folders: list[Path]) -> list[Path] | None:
        program, workspace = words[0].text, self._workspace
        expansions = [_expanded(word.text, folder) for word in words[1:] if word.expands for folder in folders]
        if None in expansions or len(folders) > MAX_FOLDERS:
            return None
        texts = [*(word.text for word in words), *(name for names in expansions for name in names or ())]
        if not (reading_programs.only_reads(texts) and self._suits_its_place(texts, folders)):
            return None
        if program == "git":
            place, rest = git.without_place([word.text for word in words[1:]])
            words, folders = [words[0], *words[len(words) - len(rest) :]], [folder / place for folder in folders]
        outside = [folder for folder in folders if not _can_be_listed(folder, workspace)] if program == "git" else []
        naming = [words[place] for place in reading_programs.without_script([word.text for word in words])]
        for path, access in () if program in _NAME_NO_FILES and not any(expansions) else self._named(naming, folders):
            # A word such as `process.env` is a pattern, unless there is such a file.
            is_a_pattern = program in ("grep", "egrep", "rg") and not os.path.lexists(path)
            if (
                access.kind == "open"
                or is_a_pattern
                or (program in _SHOW_ONLY_NAMES and _can_be_listed(path, workspace))
            ):
                continue
            if access.kind != "outside":
                return None
            outside.append(Path(os.path.realpath(path)))
        printed = self._printed_besides(words, folders)
        shows_only_outside = outside and all(access.kind == "outside" for _, access in printed.guarded)
        return outside if printed.is_complete and (shows_only_outside or not printed.guarded) else None

    def _suits_its_place(self, words: list[str], folders: list[Path]) -> bool:
        program, arguments = words[0], words[1:]
        if program == "git" and arguments != ["--version"]:
            places = [folder / git.without_place(arguments)[0] for folder in folders]
            return all(map(self._git.names_no_program, _existing(places)))
        if program == "diff":  # Of two folders it would print every file.
            return not _existing([folder / argument for folder in folders for argument in arguments])
        if program == "cd":  # After a link, its `..` is not the file system's.
            if len(arguments) != 1 or arguments[0].startswith("-"):
                return False
            targets = (folder / arguments[0] for folder in folders)
            return ".." not in arguments[0] or all(os.path.normpath(it) == os.path.realpath(it) for it in targets)
        return True

    def _named(self, words: list[Word], folders: list[Path]) -> Iterator[tuple[Path, Access]]:
        """Behind a wrapper, one word is an argument of many possible commands."""
        places = tuple(folders)
        for word in words[1:]:
            if (named := self._paths.get((word, places))) is None:
                paths = dict.fromkeys(_paths_in([words[0], word], folders))
                named = [(Path(os.path.normpath(path)), self._workspace.access(path)) for path in paths]
                self._paths[word, places] = named
            yield from named

    def _printed_besides(self, words: list[Word], folders: list[Path]) -> _Printed:
        if (key := (tuple(words), tuple(folders))) not in self._printed:
            files, is_complete = self._files_printed_besides(words, _existing(folders))
            judged = ((file, self._workspace.access_of_real(file, searching=True)) for file in files)
            self._printed[key] = _Printed([each for each in judged if each[1].kind != "open"], is_complete)
        return self._printed[key]

    def _files_printed_besides(self, words: list[Word], folders: list[Path]) -> tuple[list[Path], bool]:
        program, arguments = _program(words), [word.text for word in words[1:]]
        if program == "git":
            printed = [self._git.printed(_as_the_shell_gives(words[1:], folder), folder) for folder in folders]
            return [path for paths in printed for path in paths or ()], None not in printed
        if not recursive_search.is_one(program, arguments):
            return [], True
        starts = [
            *_paths_in(words, folders),
            *([] if recursive_search.is_given_a_path(program, arguments) else folders),
        ]
        project = self._workspace.project
        walks = (recursive_search.files(program, arguments, start, project) for start in _existing(starts))
        met = list(itertools.islice(itertools.chain.from_iterable(walks), MAX_SEARCHED_FILES + 1))
        return [file for file in met if file], len(met) <= MAX_SEARCHED_FILES


def _existing(folders: list[Path]) -> list[Path]:
    return list(filter(os.path.isdir, dict.fromkeys(folders)))


def _as_the_shell_gives(words: list[Word], folder: Path) -> list[str]:
    return [name for word in words for name in (word.expands and _expanded(word.text, folder)) or [word.text]]


def _can_be_listed(path: Path, workspace: Workspace) -> bool:
    """The name of a closed file is no secret, but what is outside the project or in Luff's store is not shown."""
    real = Path(os.path.realpath(path))
    return workspace.is_readable(real)


def _placed(
    commands: Iterable[list[Word]], workspace: Workspace, *, is_chain: bool = False
) -> Iterator[tuple[list[Word], list[Path]]]:
    """Each command, with the folders that it may run in. Except in a chain, a `cd` may or may not have taken effect."""
    folders = [workspace.root]
    for words in commands:
        yield words, folders
        if _program(words) in ("cd", "pushd") and words[1:] and len(folders) <= MAX_FOLDERS:
            moved = [folder / _at_home(words[-1].text) for folder in folders]
            folders = moved if is_chain and words[0].text == "cd" else list(dict.fromkeys([*folders, *moved]))


def _program(words: list[Word]) -> str:
    return PurePath(words[0].text).name.lower().removesuffix(".exe") if words else ""


def _paths_in(words: list[Word], folders: list[Path]) -> Iterator[Path]:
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
        is_a_filter = re.match(r"--(include|exclude|exclude-dir|glob)=", text)
        if not is_a_filter and (value := re.fullmatch(r"[^=@]*=@?(\S+)|@(\S+)", text)):  # --file=x, if=x, curl's @x
            yield folder / _at_home(value[1] or value[2])


def _expanded(pattern: str, folder: Path) -> list[str] | None:
    """None if the shell may expand it otherwise than Python does, or if it could match too much to check quickly."""
    wild = [part for part in pattern.split("/") if glob.has_magic(part)]
    if len(wild) > 2 or re.search(r"[{~]|\[(?!\w+\])|(^|/)\.(?!/)|^/", pattern):
        return None
    names = list(itertools.islice(glob.iglob(pattern, root_dir=folder), MAX_EXPANSION + 1))  # noqa: PTH207
    return names if len(names) <= MAX_EXPANSION else None


def _without_braces(text: str) -> list[str]:
    """As the shell expands the first pair of braces."""
    if not (group := re.search(r"\{([^{}]*,[^{}]*)\}", text)):
        return [text]
    return [text[: group.start()] + choice + text[group.end() :] for choice in group[1].split(",")[:MAX_EXPANSION]]


def _at_home(text: str) -> str:
    """With the two variables that stand for a folder worked out."""
    text = re.sub(r"^\$(PWD\b|\{PWD\}|\(pwd\))", ".", text)
    return os.path.expanduser(re.sub(r"^\$(HOME\b|\{HOME\})", "~", text))  # noqa: PTH111 - Path's can raise
