"""When a git command only reads, and which files it prints.

A repository that came in an archive brings its own config and hooks, and even `git status` runs programs that they
name. So git runs unasked only where every setting of the repository is one that is known to be harmless.
"""

import os
import re
import subprocess
from pathlib import Path

SECONDS = 3
MAX_SUBMODULE_DEPTH = 3

_READS = (
    r"(status|ls-files|rev-parse|diff|log|show|blame)( .*)?"
    r"|branch( (-a|-r|-v|-vv|--list|--show-current))*|remote( -v)?"
)
# These write, run a program, or print what `printed` cannot foresee.
_UNSAFE = r"--(ou|ext|textc|no-ind|show-sig|std|subm|find-cop|line-p|help|recurse)|-[A-Za-z]*[OC]"
# With these alone, `log` prints no file's content. Nor do `diff` and `show`, if one of the first group is there.
_SUMMARIES = r"--(stat|shortstat|numstat|name-only|name-status|no-patch)(=.*)?|-s"
_WITHOUT_CONTENT = (
    rf"{_SUMMARIES}|--(oneline|graph|all|decorate|format|pretty|date|author|since|until|after|before|grep|max-count"
    r"|reverse|no-merges|merges|first-parent|follow|cached|staged|abbrev-commit|no-color|color)(=.*)?|-n?\d*|--"
)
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


def only_reads(arguments: list[str]) -> bool:
    is_known = re.fullmatch(_READS, " ".join(arguments), re.DOTALL)
    return bool(is_known) and not any(re.match(_UNSAFE, argument) for argument in arguments)


def names_no_program(folder: Path, depth: int = 0) -> bool:
    """Whether git, run in this folder, would run nothing that the repository or one of its submodules names."""
    listed = _ask(folder, "config", "--list", "--show-scope", "-z")
    if listed is None or depth > MAX_SUBMODULE_DEPTH:
        return False
    fields = listed.split("\0")
    own = [setting for scope, setting in zip(fields[::2], fields[1::2], strict=False) if scope in ("local", "worktree")]
    # A submodule's config says where its files are. Any other repository's would point git at a stranger's choice.
    if not all(_HARMLESS_SETTINGS.fullmatch(it) or (depth and it.startswith("core.worktree\n")) for it in own):
        return False
    places = _ask(folder, "rev-parse", "--show-toplevel", "--git-path", "hooks/post-index-change")
    if places is None:
        return not own  # There is no repository, or a bare one.
    top, hook, *_ = places.split("\n")
    index = None if os.path.lexists(folder / hook) else _ask(Path(top), "ls-files", "--stage", "-z")
    if index is None:
        return False
    submodules = [Path(top, name) for name in re.findall(r"(?:^|\0)160000 [^\t]*\t([^\0]*)", index)]
    return all(names_no_program(each, depth + 1) for each in submodules if os.path.lexists(each / ".git"))


def printed(arguments: list[str], folder: Path) -> list[Path] | None:
    """The files whose content, present or past, the command prints besides those that it names. None is a doubt."""
    command, *rest = arguments or [""]
    options = [argument for argument in rest if argument.startswith("-")]
    if command == "status":
        return None if any(re.match(r"-\w*v|--v", option) for option in options) else []
    if command == "remote":  # A URL may have a token in it.
        config = _ask(folder, "rev-parse", "--git-path", "config") if options else None
        return [Path(os.path.realpath(folder / config.strip()))] if config else []
    if command not in ("diff", "log", "show"):
        return []
    is_summary = command == "log" or any(re.fullmatch(_SUMMARIES, option) for option in options)
    is_quiet = is_summary and all(re.fullmatch(_WITHOUT_CONTENT, option) for option in options)
    if is_quiet and command == "log":
        return []
    if (
        not only_reads(arguments)
        or any(re.match(r"-\w*L|--graph", it) for it in options)
        or not names_no_program(folder)
    ):
        return None
    if (top := _ask(folder, "rev-parse", "--show-toplevel")) is None:
        return None
    end = rest.index("--") if "--" in rest else len(rest)
    root, blobs = Path(top.removesuffix("\n")), _blobs([it for it in rest[:end] if it not in options], folder)
    if blobs is None:
        return None
    if blobs or is_quiet:
        files = [Path(os.path.normpath((folder if name.startswith(("./", "../")) else root) / name)) for name in blobs]
        return files if len(rest) == len(blobs) or not blobs else None
    # The same command, asked for names alone. A later option overrides an earlier one.
    names_alone = ["--name-only", "-z", "--no-renames", "--no-relative", *([] if command == "diff" else ["--format="])]
    names = _ask(folder, command, *rest[:end], *names_alone, *rest[end:])
    return None if names is None else [root / name for name in set(re.split(r"\0\n*", names.lstrip("\n"))) if name]


def _blobs(operands: list[str], folder: Path) -> list[str] | None:
    """The paths in operands such as HEAD:path. None if one is a file's content that is named in another way."""
    if not operands:
        return []
    kinds = _ask(
        folder, "cat-file", "--batch-check=%(objecttype)", given="".join(f"{it}^{{}}\n{it}\n" for it in operands)
    )
    if kinds is None or any("\n" in operand for operand in operands):
        return None
    pairs = zip(operands, kinds.split("\n")[0::2], kinds.split("\n")[1::2], strict=False)
    blobs = [operand for operand, *found in pairs if {"blob", "tree"} & set(found)]
    paths = [re.fullmatch(r"(?::[0-3]|[^:{}]*):([^:]+)", blob) for blob in blobs]
    return [path[1] for path in paths if path] if all(paths) else None


def _ask(folder: Path, *arguments: str, given: str = "") -> str | None:
    """What git prints, or None if it fails or takes too long."""
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *arguments],
            cwd=folder,
            input=os.fsencode(given),
            capture_output=True,
            timeout=SECONDS,
            check=False,
        )
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None
    return os.fsdecode(done.stdout) if done.returncode in (0, 1) else None  # `diff --exit-code` gives 1.
