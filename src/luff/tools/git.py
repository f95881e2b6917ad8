"""When a git command only reads, and which files it prints.

A repository that came in an archive brings its own config and hooks, and even `git status` runs programs that they
name. So git runs unasked only where every setting of the repository is one that is known to be harmless.
"""

import contextlib
import os
import re
import subprocess
from pathlib import Path

from luff import suspension
from luff.errors import UsageError
from luff.tools.sandbox import Sandbox

SECONDS = 3  # for all that is asked of git about one command line
MAX_SUBMODULE_DEPTH = 3

_READS = (
    r"(status|ls-files|ls-tree|rev-parse|rev-list|merge-base|diff|log|show|blame|grep|shortlog|check-ignore)( .*)?"
    r"|(branch|tag)( (-a|-r|-v|-vv|-l|--list|--show-current|--merged|--no-merged|--sort=\S+))*|remote( -v)?"
    r"|(branch|tag) (--list|--contains|--merged|--no-merged) [^-\s]\S*|describe( --(tags|always|long|abbrev=\d+))*"
    r"|stash list|worktree list|reflog( -n? ?\d+)?"
)
# These write, run a program, or print what `printed` cannot foresee.
_UNSAFE = r"--(ou|ext|textc|no-ind|show-sig|std|subm|find-cop|line-p|help|recurse)|-(?![SG])[A-Za-z]*[OC]"
_UNSAFE_IN_GREP = r"--(un|op|no-ex|no-ind|textc|rec|help)|-[A-Za-z]*[fO]"
# With these alone, `log` prints no file's content. Nor do `diff` and `show`, if one of the first group is there.
_SUMMARIES = r"--(stat|shortstat|numstat|name-only|name-status|no-patch)(=.*)?|-s"
_WITHOUT_CONTENT = (
    rf"{_SUMMARIES}|--(oneline|graph|all|decorate|format|pretty|date|author|since|until|after|before|grep|max-count"
    r"|reverse|no-merges|merges|first-parent|follow|cached|staged|abbrev-commit|no-color|color|topo-order|diff-filter)"
    r"(=.*)?|-n?\d*|-[SG].*|--"
)
_TAKES_A_VALUE = (
    r"-\w*[SGnI]|--(grep|author|committer|since|until|after|before|max-count|skip|date|diff-filter|exclude|glob"
    r"|find-object|ignore-matching-lines|skip-to|rotate-to)"
)
_LAYOUTS = r"--(graph|check|name-status|no-patch)|-s"  # They change no name, and do not go with --name-only.
_NAMES_ALONE = ("--name-only", "-z", "--no-renames", "--no-relative", "--no-ext-diff", "--no-textconv", "--format=")
_HARMLESS_SETTINGS = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf|eol"
    r"|safecrlf|hookspath|untrackedcache|sparsecheckout\w*|longpaths|quotepath|editor|sharedrepository|sshcommand)\n.*"
    r"|core\.fsmonitor\n(true|false)"
    r"|remote\..*\.(url|pushurl|fetch|push|tagopt|prune|gh-resolved)\n.*|submodule\.(.*\.)?(url|active|branch)\n.*"
    r"|extensions\.(worktreeconfig|objectformat|refstorage|relativeworktrees)\n.*"
    r"|lfs\.(repositoryformatversion|.*\.access|.*locksverify)\n.*|filter\.lfs\.required\n.*"
    r"|filter\.lfs\.(clean|smudge|process)\ngit-lfs (clean -- %f|smudge -- %f|filter-process)"
    r"|(advice|alias|branch|checkout|color|commit|credential|fetch|gc|http|include|includeif|index|init|maintenance"
    r"|pull|push|rebase|rerere|tag|url|user)\..*",
    re.DOTALL,
)
# The real command would fail in the same way, and so print nothing.
_NOTHING_TO_SHOW = (
    rb"unknown revision|bad revision|does not have any commits|invalid object name"
    rb"|' (does not exist|exists on disk, but not) in"
)


def only_reads(arguments: list[str]) -> bool:
    is_known = re.fullmatch(_READS, " ".join(arguments), re.DOTALL)
    unsafe = _UNSAFE_IN_GREP if arguments[:1] == ["grep"] else _UNSAFE
    if arguments[:1] == ["tag"] and "-v" in arguments:  # There it verifies a signature.
        return False
    return bool(is_known) and not any(re.match(unsafe, argument) for argument in arguments)


def without_place(arguments: list[str]) -> tuple[str, list[str]]:
    """The folder that `-C` names, and the command without that and without `--no-pager`."""
    match arguments:
        case ["-C", folder, *rest]:
            below, command = without_place(rest)
            return os.path.join(folder, below), command  # noqa: PTH118 - the words stay as they are
        case ["--no-pager" | "-P", *rest]:
            return without_place(rest)
    return "", arguments


class Git:
    """Asks git about one command line. If that would run in the sandbox, so do these questions."""

    def __init__(self, sandbox: Sandbox | None) -> None:
        self._sandbox, self._deadline = sandbox, suspension.clock() + SECONDS
        self._answers: dict[tuple[object, ...], str | None] = {}

    def names_no_program(self, folder: Path, depth: int = 0) -> bool:
        """Whether git, run in this folder, would run nothing that the repository or one of its submodules names."""
        listed = self._ask(folder, "config", "--list", "--show-scope", "-z")
        if listed is None or depth > MAX_SUBMODULE_DEPTH:
            return False
        fields = listed.split("\0")
        own = [it for scope, it in zip(fields[::2], fields[1::2], strict=False) if scope in ("local", "worktree")]
        # A submodule's config says where its files are. Any other repository's would point git at a stranger's choice.
        if not all(_HARMLESS_SETTINGS.fullmatch(it) or (depth and it.startswith("core.worktree\n")) for it in own):
            return False
        if (top := self._top(folder)) is None:
            return not own  # There is no repository, or a bare one.
        hook = self._ask(folder, "rev-parse", "--git-path", "hooks/post-index-change")
        if hook is None or os.path.lexists(folder / hook.removesuffix("\n")):
            return False
        if (index := self._ask(top, "ls-files", "--stage", "-z")) is None:
            return False
        submodules = [top / name for name in re.findall(r"(?:^|\0)160000 [^\t]*\t([^\0]*)", index)]
        return all(self.names_no_program(each, depth + 1) for each in submodules if os.path.lexists(each / ".git"))

    def status(self, folder: Path) -> list[str]:
        """The branch, and then a line for each change."""
        arguments = "-c", "core.quotePath=false", "-c", "color.status=never", "status", "--short", "--branch"
        return (self._ask(folder, *arguments) or "").splitlines() if self.names_no_program(folder) else []

    def printed(self, arguments: list[str], folder: Path) -> list[Path] | None:
        """The files whose content, present or past, the command prints besides those that it names. None is a doubt."""
        match arguments:
            case ["-C", other, *rest]:
                return self.printed(rest, folder / other)
            case ["-c", _, *rest] | ["--no-pager" | "-P" | "--no-optional-locks", *rest]:
                return self.printed(rest, folder)
            case ["status", *rest] if any(re.match(r"-\w*v|--v", argument) for argument in rest):
                staged, unstaged = (self.printed(["diff", *which], folder) for which in (["--cached"], []))
                return None if staged is None or unstaged is None else staged + unstaged
            case ["remote", "-v"]:  # A URL may have a token in it.
                config = self._ask(folder, "rev-parse", "--git-path", "config")
                return [Path(os.path.realpath(folder / config.strip()))] if config else []
            case ["grep", *rest]:
                return self._printed_by_grep(rest, folder)
            case ["cat-file", *rest]:
                return self._printed_by_a_comparison("show", [it for it in rest[-1:] if it[:1] != "-"], folder)
            case ["diff" | "log" | "show" as command, *rest]:
                return self._printed_by_a_comparison(command, rest, folder)
        return []

    def _printed_by_grep(self, rest: list[str], folder: Path) -> list[Path] | None:
        """A second word that is no file may be a commit, whose files are not these."""
        options, paths = (rest[: rest.index("--")], rest[rest.index("--") + 1 :]) if "--" in rest else (rest, [])
        pairs = zip(["", *options], options, strict=False)
        words = [it for before, it in pairs if not (it.startswith("-") or re.fullmatch(r"-\w*[ABCme]", before))]
        beyond_pattern = words if any(re.match(r"-\w*e", option) for option in options) else words[1:]
        if not all(os.path.lexists(folder / word) for word in beyond_pattern) or not self.names_no_program(folder):
            return None
        is_in_doubt = beyond_pattern and paths  # Then every file counts.
        narrowed_to = [] if is_in_doubt else paths or beyond_pattern
        names = self._ask(folder, "ls-files", "-z", "--", *narrowed_to)
        return None if names is None else [folder / name for name in names.split("\0") if name]

    def _printed_by_a_comparison(self, command: str, rest: list[str], folder: Path) -> list[Path] | None:
        """The files whose content `diff`, `log` or `show` would print, or None if that cannot be told.

        A summary prints none, and `REVISION:PATH` prints that one. For anything else git itself is asked.
        """
        options = [argument for argument in rest if argument.startswith("-")]
        is_summary = command == "log" or any(re.fullmatch(_SUMMARIES, option) for option in options)
        is_quiet = is_summary and all(re.fullmatch(_WITHOUT_CONTENT, option) for option in options)
        if is_quiet and command != "show":
            return []
        if not only_reads([command, *rest]) or any(re.match(r"-(?![SG])\w*L", option) for option in options):
            return None
        if not self.names_no_program(folder):
            return None
        if (top := self._top(folder)) is None:  # Outside a repository, `diff` compares the two paths that it is given.
            is_outside = self._is_no_repository(folder) and not any((folder / it).is_dir() for it in rest)
            return [] if is_outside else None
        paths_begin = _where_paths_begin(rest, folder)
        operands = [argument for argument in rest[:paths_begin] if argument not in options]
        if (objects := self._files_and_folders(operands, folder)) is None:
            return None
        if objects:
            paths = [re.fullmatch(r"(?::[0-3]|[^:{}]*):([^:]+)", each) for each in objects]
            if command != "show" or len(objects) != len(rest) or None in paths:
                return None
            names = [path[1] for path in paths if path]
            return [
                Path(os.path.normpath((folder if name.startswith(("./", "../")) else top) / name)) for name in names
            ]
        if is_quiet:
            return []
        # The same command, asked for names alone. A later option overrides an earlier one.
        kept = [argument for argument in rest[:paths_begin] if not re.fullmatch(_LAYOUTS, argument)]
        listed = self._ask(folder, command, *kept, *_NAMES_ALONE, *rest[paths_begin:])
        names = [name.lstrip("\n") for name in (listed or "").split("\0")]
        if listed is None or any("\n" in name for name in names):
            return None
        return [top / name for name in set(names) if name]

    def _files_and_folders(self, operands: list[str], folder: Path) -> list[str] | None:
        """Those operands that are no commits, such as HEAD:path or the hash of a file's content."""
        if not operands:
            return []
        if any("\n" in operand for operand in operands):
            return None
        given = "".join(f"{operand}\n{operand}^{{}}\n" for operand in operands)  # The second looks behind a tag.
        if (answer := self._ask(folder, "cat-file", "--batch-check=%(objecttype)", given=given)) is None:
            return None
        kinds = answer.split("\n")
        return [
            it for it, *found in zip(operands, kinds[0::2], kinds[1::2], strict=False) if {"blob", "tree"} & {*found}
        ]

    def _is_no_repository(self, folder: Path) -> bool:
        places = (folder, *Path(os.path.realpath(folder)).parents)
        return not any(os.path.lexists(place / name) for place in places for name in (".git", "HEAD"))

    def _top(self, folder: Path) -> Path | None:
        top = self._ask(folder, "rev-parse", "--show-toplevel")
        return Path(top.removesuffix("\n")) if top else None

    def _ask(self, folder: Path, *arguments: str, given: str = "") -> str | None:
        """What git prints, or None if it fails or the time is up."""
        if (key := (folder, arguments, given)) not in self._answers:
            self._answers[key] = self._run(["git", "-C", str(folder), "--no-optional-locks", *arguments], given)
        return self._answers[key]

    def _run(self, command: list[str], given: str) -> str | None:
        environment = self._sandbox.environment(os.environ) if self._sandbox else os.environ
        try:
            with contextlib.ExitStack() as stack:
                wrapper = stack.enter_context(self._sandbox.command(())) if self._sandbox else []
                done = subprocess.run(
                    [*wrapper, *command],
                    input=os.fsencode(given),
                    env={**environment, "LC_ALL": "C"},
                    capture_output=True,
                    timeout=max(self._deadline - suspension.clock(), 0),
                    check=False,
                )
        except (OSError, UsageError, ValueError, subprocess.TimeoutExpired):
            return None
        if done.returncode in (0, 1):  # `diff --exit-code` gives 1.
            return os.fsdecode(done.stdout) if done.stdout or done.returncode == 0 else None
        return "" if re.search(_NOTHING_TO_SHOW, done.stderr) else None


def _where_paths_begin(arguments: list[str], folder: Path) -> int:
    """Git takes no option after a path."""
    if "--" in arguments:
        return arguments.index("--")
    for index, (before, argument) in enumerate(zip(["", *arguments], arguments, strict=False)):
        is_path = os.path.lexists(folder / argument) or re.search(r"[*\[]", argument)
        is_last = not any(later.startswith("-") for later in arguments[index:])
        if is_path and is_last and not re.fullmatch(_TAKES_A_VALUE, before):
            return index
    return len(arguments)
