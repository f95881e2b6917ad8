"""The programs that only read, going by a command's words alone. `readers.py` asks which files they would show."""

import re
from collections.abc import Sequence

from luff.tools import git

_ANY_ARGUMENTS = "(?!)"
# Each program, with the arguments that would make it write, run something or follow links.
LISTERS = {
    **dict.fromkeys(("basename", "cd", "dirname", "echo", "false", "pwd", "stat", "true", "uname"), _ANY_ARGUMENTS),
    **dict.fromkeys(("id", "nproc", "readlink", "realpath", "seq", "sleep", "which", "whoami"), _ANY_ARGUMENTS),
    **dict.fromkeys(("[", "test"), r"-v|-R"),
    "date": r"(?!\+|-u$|-I|-R$|--iso|--utc$)",
    "du": r"-\w*L|--(d|f)",
    "file": r"-\w*[CfmzZ]|--",
    "find": r"-(L|H|follow|exec|ok|delete|fprint|fls|files0)",
    "ls": r"-\w*L|--de",
    "printf": r"-|.*%[^%a-mo-zA-Z]*n",
    "tree": r"-\w*[olRH]|--(from|info|git|h)",
}
READERS = {
    **dict.fromkeys(
        ("cat", "cmp", "column", "comm", "cut", "fold", "head", "nl", "od", "paste", "rev"), _ANY_ARGUMENTS
    ),
    **dict.fromkeys(("awk", "sed", "tac", "tail", "tr", "uniq", "xxd"), _ANY_ARGUMENTS),  # Some have a check below.
    **dict.fromkeys(("md5sum", "sha1sum", "sha256sum", "shasum"), r"-\w*c|--c"),
    **dict.fromkeys(("egrep", "grep"), r"-\w*[RSf]|--(der|file\b)"),
    "bash": r"-(?!n$)|\+",  # With -n first, it only checks the syntax.
    "diff": r"-\w*[rl]|--(rec|pag|from|to)",
    "jq": r"-\w*[fL]|--(from|lib|run)|(?s:.*)(\b(env|import|include|modulemeta|get_search_list)\b|ENV)",
    "rg": r"-[\w.]*[Lzf]|--(follow|pre|search-zip|hostname-bin|file\b)",
    "sort": r"-\w*[oT]|--(o|co|t|fil)",
    "wc": r"--f",
}
# Asked for their version, these run nothing of the project's. Yarn, Gradle and rustup's programs may.
_TELL_THEIR_VERSION = re.compile(
    r"python[\d.]*|pip3?|uv|ruff|node|npm|bun|deno|git|gh|gcc|g\+\+|clang|make|cmake|java|javac|ruby|perl|php|docker|rg|jq"
    r"|bash|zsh|curl|psql|sqlite3|tmux|sed|grep|tar|tsc|mypy|black|go"
)

_ASKS_A_TOOL = re.compile(r"pip3? (list|show( \w[\w.-]*)+)|go env( GO(ROOT|PATH|MODCACHE|VERSION|OS|ARCH|MOD))+")
_ADDRESS = r"(?:\d+(?:~\d+)?|\$|/(?:[^/\\\n\[]|\\[^\n]|\[[^]/\\\n\[]+\])*/I?)"
_SUBSTITUTION = "|".join(rf"s{it}[^{it}\n]*(?<!\\){it}[^{it}\n]*(?<!\\){it}[gpI\d]*" for it in ("/", r"\|", "#"))
_SED_COMMAND = rf"\s*(?:{_ADDRESS}(?:,(?:{_ADDRESS}|\+\d+))?)?\s*!?\s*(?:[pdq=]|{_SUBSTITUTION})\s*"
_SED_SCRIPT = re.compile(rf"{_SED_COMMAND}(?:;{_SED_COMMAND})*;?")
_MAX_SCRIPT = 500


def only_reads(words: Sequence[str]) -> bool:
    program, arguments = words[0], list(words[1:])
    if _TELL_THEIR_VERSION.fullmatch(program) and arguments == ["version" if program == "go" else "--version"]:
        return True
    if _ASKS_A_TOOL.fullmatch(" ".join(words)):
        return True
    if program == "git":
        return git.only_reads(git.without_place(arguments)[1])
    if program == "command":
        return arguments[:1] == ["-v"]
    unsafe = (LISTERS | READERS).get(program)
    if unsafe is None or any(re.match(unsafe, argument) for argument in arguments):
        return False
    if program == "bash":
        return arguments[:1] == ["-n"]
    if program in ("uniq", "xxd"):  # A second file is written.
        files = sum(not re.fullmatch(r"-\S+|\d+", argument) for argument in arguments) + _numbers_last(arguments)
        return files < 2 and "--" not in arguments
    if program in ("sed", "awk"):
        return (_sed_only_prints if program == "sed" else _awk_only_prints)(arguments)
    return True


def without_script(words: Sequence[str]) -> list[int]:
    """The places of the words that may name a file. A script such as /a/,/b/p only looks like a path."""
    script = _place_of_script(list(words[1:])) if words[0] in ("sed", "awk", "jq") and only_reads(words) else None
    return [place for place in range(len(words)) if script is None or place != script + 1]


def _place_of_script(arguments: list[str]) -> int | None:
    return next((place for place, it in enumerate(arguments) if not it.startswith("-")), None)


def _numbers_last(arguments: list[str]) -> int:
    """A number that follows no option is a file's name."""
    pairs = zip(["", *arguments], arguments, strict=False)
    return sum(word.isdigit() and not re.fullmatch(r"-[fswlcg]", before) for before, word in pairs)


def _sed_only_prints(arguments: list[str]) -> bool:
    place = _place_of_script(arguments)
    has_plain_options = all(re.fullmatch(r"-[nEr]+", it) for it in arguments if it.startswith("-"))
    if place is None or not has_plain_options or len(script := arguments[place]) > _MAX_SCRIPT:
        return False
    hides_a_delimiter = re.search(r"\[\^?\]?[^]]*[/|#]", script)  # Inside brackets, it would end nothing.
    return not hides_a_delimiter and bool(_SED_SCRIPT.fullmatch(script))


def _awk_only_prints(arguments: list[str]) -> bool:
    place = _place_of_script(arguments)
    if place is None or not all(re.fullmatch(r"-F.+", it) for it in arguments if it.startswith("-")):
        return False
    script = arguments[place]
    may_write = "print" in script and re.search(r"[>|]", script[script.index("print") :])
    return not (may_write or re.search(r"system|getline|ENVIRON|ARG[VC]|SYMTAB|@|\\\n", script))
