"""Judging shell commands: which ones a script runs, and which ones a rule covers."""

import re
from collections.abc import Collection, Iterator
from pathlib import PurePath

from luff.tools.script import Script, Word, parse

# Any word may begin the command that a wrapper runs, so the ways to read a command grow as the square of its length.
# What lies beyond these limits is unknown.
MAX_WRAPPED_WORDS = 30_000  # in all the readings of one command
MAX_SKIPPED_WORDS = 100  # between a program and its subcommand

_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "fish"}
# Programs that run a command given in their arguments: as further words, or as one string.
_WRAPPERS = _SHELLS | {
    *("builtin", "busybox", "chroot", "command", "coproc", "doas", "env", "eval", "exec", "flock", "ionice", "nice"),
    *("nohup", "parallel", "setsid", "stdbuf", "strace", "su", "sudo", "time", "timeout", "trap", "watch", "xargs"),
}
_OBEYS_ITS_INPUT = re.compile(
    "|".join(_SHELLS) + r"|xargs|parallel|i?python[\d.]*|pdb|node|deno|ruby|irb|perl|php|lua|gdb|ssh|patch|apply"
    r"|sqlite3|psql|mysql|mongosh|redis-cli|duckdb"
)
_UNKNOWN = [Word("", known=False)]
RISKY = re.compile(
    r"deploy|publish|release|push|upload|ship|prod|clean|clear|prune|purge|reset|drop|delete|remove|destroy|wipe|nuke"
    r"|flush|erase|truncate|migrat|seed|rollback|kill|stop|install|force|exec|eval|shell\b"
    r"|fresh|recreate|restore|revert|apply|downgrade|overwrite|\b(rm|down|del|gc)\b",
    re.IGNORECASE,
)
_CHOOSES_A_SHELL = r"--(script-shell|node-options|shell|call|eval|preload)"
_NEVER_IMPLIED = {
    # pytest empties the folder that --basetemp names.
    **dict.fromkeys(("pytest", "py.test"), r"--basetemp|-o.*addopts|addopts=|--override-ini"),
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun", "npx", "node"), _CHOOSES_A_SHELL),
    "go": r"--?(exec|toolexec|vettool)",
    "cargo": r"--config|-Z",
    "mise": r":::",  # More tasks follow it.
    "commit": r"--am|--no-v|-[a-z]*n[a-z]*$",
    "add": r"-[a-z]*f|--f",
    **dict.fromkeys(("docker", "podman"), r"--(push|output)|-o"),
    "uv": r"--clear",
    "mkdocs": r"-d|--site-dir",
    **dict.fromkeys(("checkout", "switch"), r"-[a-z]*[fBC]|--(f|di|or|ov)|--$"),
    **dict.fromkeys(("fetch", "pull"), r"-[a-z]*[fpP]|--(fo|up|pr|exec|refm)|\+|.*:"),
    "jest": r"--(coverageDirectory|cacheDirectory)",
    **dict.fromkeys(("vite", "vitest"), r"--(emptyOutDir|coverage\.reportsDirectory)"),
}


def covers(pattern: str, words: list[Word]) -> bool:
    """Whether a rule's pattern matches a command as written. A final ` *` also matches no arguments at all."""
    literal = " ".join(pattern.split())
    expression = ".*".join(map(re.escape, literal.removesuffix(" *").split("*")))
    if literal.endswith(" *"):
        expression += "( .*)?"
    return bool(re.fullmatch(expression, " ".join(word.text for word in words), re.DOTALL))


def is_allowed(words: list[Word], patterns: Collection[str], *, is_fed: bool = False) -> bool:
    """A pattern's `*` does not stand for an option that makes its program do something else altogether.

    Nor does a pattern without one cover a program that `is_fed` its orders by a pipe or a file.
    """
    texts = [word.text for word in words]
    if is_fed and any(_OBEYS_ITS_INPUT.fullmatch(PurePath(text).name) for text in texts):
        patterns = [each for each in patterns if "*" in each]
    for program, option in _NEVER_IMPLIED.items():
        if any(PurePath(text).name == program for text in texts) and any(re.match(option, text) for text in texts):
            patterns = [each for each in patterns if "*" not in each or re.search(rf" (?:{option})", each)]
    patterns = [each for each in patterns if not _would_stand_for_a_risk(each, texts)]
    return any(covers(pattern, each) for pattern in patterns for each in (words, without_timing(words)))


def _would_stand_for_a_risk(pattern: str, words: list[str]) -> bool:
    """Of a whole family of scripts, or of a module or a script that nothing is known about."""
    unnamed = words[len(pattern.split()) - 1 :]
    program = re.search(r"(?: -m ([\w.]+)|(?:^| )(\S*/\S*|\S+\.(?:py|sh|js|rb))) \*$", pattern)
    if pattern.endswith(":*"):
        unnamed = unnamed[:1]
    elif program and not re.search(r"test|^pip$|bin/", program[1] or program[2]):
        options_and_values = (word.partition("=")[0] for word in unnamed)
        unnamed = [word for word in options_and_values if not re.search(r"[/.]", word)]
    else:
        return False
    return any(map(RISKY.search, unnamed))


def without_timing(words: list[Word]) -> list[Word]:
    """The command itself, behind `time` or `timeout 5`."""
    start = 0
    while True:
        match [word.text for word in words[start : start + 3]]:
            case ["time", program, *_] if not program.startswith("-"):
                start += 1
            case ["timeout", duration, _] if re.fullmatch(r"[\d.]+[smh]?", duration):
                start += 2
            case _:
                return words[start:]


def could_run(pattern: str, script: Script) -> bool | None:
    """Whether the script runs a command that the pattern covers, or None if that cannot be told."""
    lead, verdict = pattern.partition("*")[0], False
    for words in reachable(script):
        program = Word(PurePath(words[0].text).name.lower().removesuffix(".exe"))
        # Options may stand before a subcommand, as in `git -C app push`.
        may_skip = words[1:] and words[1].text.startswith("-") and _has_all_parts(pattern, [program, *words[1:]])
        skips = range(1, min(len(words), MAX_SKIPPED_WORDS) + 1) if may_skip else [1]
        if covers(pattern, words) or any(covers(pattern, [program, *words[skip:]]) for skip in skips):
            return True
        if may_skip and len(words) > MAX_SKIPPED_WORDS:
            verdict = True
        unsure = next((i for i, word in enumerate(words) if not word.known or word.expands), None)
        if unsure is not None:
            certain = "".join(f"{word.text} " for word in [program, *words[1:]][:unsure])
            verdict |= lead.startswith(certain) or certain.startswith(lead)
    return None if verdict else False


def _has_all_parts(pattern: str, words: list[Word]) -> bool:
    text = " ".join(word.text for word in words)
    return all(part in text for part in pattern.replace("*", " ").split())


def reachable(script: Script) -> Iterator[list[Word]]:
    """Every command of the script, and each that one of them might be told to run."""
    if not script.complete:
        yield _UNKNOWN
    for command in script.commands:
        allowance = MAX_WRAPPED_WORDS + len(command)
        for words in _readings(Script([command]), depth=0):
            if (allowance := allowance - len(words)) < 0:
                yield _UNKNOWN
                break
            yield words


def _readings(script: Script, depth: int) -> Iterator[list[Word]]:
    if not script.complete or depth > 4:
        yield _UNKNOWN
    for words in filter(None, script.commands if depth <= 4 else ()):
        yield words
        program = PurePath(words[0].text).name
        if program == "find":
            for start in (i + 1 for i, word in enumerate(words[:-1]) if re.match("-(exec|ok)", word.text)):
                yield from _readings(Script([words[start:]]), depth + 1)
        elif program in _WRAPPERS:
            yield from _wrapped(words, depth)
        elif program == "alias" or (words[0].text in ("source", ".") and not _names_a_script(words[1:])):
            yield _UNKNOWN


def _wrapped(words: list[Word], depth: int) -> Iterator[list[Word]]:
    for position, word in enumerate(words):
        if position:
            yield words[position:]
        if position and word.known and re.search(r"[\s;&|$`<]", word.text):
            yield from _readings(parse(word.text), depth + 1)
        if PurePath(word.text).name in _SHELLS and not _names_a_script(words[position + 1 :]):
            yield _UNKNOWN


def _names_a_script(arguments: list[Word]) -> bool:
    """Whether a shell with these arguments runs a file or a string, and not whatever is piped to it."""
    operands = [word for word in arguments if not word.text.startswith("-")]
    reads_input = any(re.fullmatch(r"-[a-z]*s[a-z]*|/(dev|proc)/.*", word.text) for word in arguments)
    return bool(operands) and operands[0].known and not reads_input
