"""The rule that "always" offers for a command: its program and subcommand, with any arguments.

It is offered only for what is known to build, test, check or show. Any other command is offered exactly as it stands.
`commands.is_allowed` keeps the `*` from standing for the few arguments that would turn those into something else. So
an interpreter or a wrapper is never allowed at large.
"""

import itertools
import re
import sys
from collections.abc import Sequence

from luff.tools.commands import RISKY
from luff.tools.script import Word

_LONGEST_HEAD = 30  # in words, with launchers behind launchers

# These have no subcommands, and do one harmless job whatever they are given.
_TOOLS = {
    *("pytest", "py.test", "mypy", "pyright", "basedpyright", "flake8", "pylint", "black", "isort", "lint-imports"),
    *("unittest", "doctest", "py_compile", "compileall", "bandit", "codespell", "yamllint", "shellcheck", "hadolint"),
    *("tsc", "vue-tsc", "eslint", "oxlint", "stylelint", "prettier", "jest", "vitest", "mocha", "ava", "markdownlint"),
    *("gofmt", "goimports", "staticcheck", "rustfmt", "clang-format", "clang-tidy", "cppcheck", "swiftlint", "ktlint"),
    *("rspec", "rubocop", "phpunit", "phpstan", "psalm", "mkdir", "identify"),
}
# A subcommand counts if it is one of these, or begins with one and then a hyphen or a colon.
_HARMLESS_VERBS = re.compile(
    r"(tests?|check|typecheck|lint|vet|clippy|analy[sz]e|validate|verify|build|compile|fmt|format|bench|benchmark|docs?"
    r"|list|ls|show|view|status|logs?|describe|diff|info|inspect|search|outdated|tree|why|ps|checks)([:-]\S*)?"
)
_SUBCOMMAND = re.compile(r"[a-z][\w:-]*")
# What follows these is a command in its own right.
_LAUNCHERS = [
    *([runner, "run"] for runner in ("uv", "poetry", "pipenv", "pdm", "hatch", "pixi")),
    *([runner, "exec"] for runner in ("npm", "pnpm", "yarn", "bundle")),
    *([runner] for runner in ("npx", "bunx", "uvx")),
]
_SCRIPT_RUNNERS = {"npm", "pnpm", "yarn", "bun", "mise", "composer"}  # After `run` comes a script of the project's.
_USUAL_CHECKS = ["lint *", "test *", "test:*", "typecheck *"]
_INTERPRETERS = re.compile(r"python[\d.]*|py|pypy3?|node|tsx|ts-node|ruby|php|perl|bash|sh|zsh")
# The programs whose subcommands mean what they say, and whose further words are no more of them, as `make`'s would be.
_WITH_SUBCOMMANDS = {
    *("npm", "pnpm", "yarn", "bun", "deno", "cargo", "go", "uv", "pip", "pip3", "poetry", "ruff", "ty", "biome"),
    *("dotnet", "swift", "zig", "mix", "flutter", "dart", "bazel", "composer", "playwright", "next", "vite", "astro"),
    *("docker", "podman", "kubectl", "gh", "glab", "brew", "mkdocs", "buf", "mise"),
}
_POWERFUL_MODULES = {
    *("alembic", "ansible", "awscli", "azure", "celery", "conda", "coverage", "debugpy", "django", "dvc"),
    *("hatch", "invoke", "ipdb", "ipython", "jupyter", "luff", "memray", "nox", "pdm", "pipenv", "pipx", "pudb"),
    *("pyinstrument", "scalene", "torch", "tox", "twine", "virtualenv", "watchfiles", "fabric", "flask"),
}
_GROUPS = {"compose", "pip", "pr", "issue", "mr", "run", "workflow", "repo", "image", "container", "mod"}
_SPELLED_OUT = [
    command.split()
    for command in (
        *("git add", "git commit", "git fetch", "git pull", "git switch", "git checkout -b"),
        *("git stash pop", "git stash apply", "pre-commit run", "golangci-lint run", "cargo nextest run"),
        *("node --check", "node --test", "tmux capture-pane", "magick identify"),
    )
]


def general_patterns(command: Sequence[Word]) -> list[str]:
    """Such as `uv run pytest *`. With one of a project's usual checks come the others that change nothing."""
    texts = [word.text for word in command]
    head = texts[: _length_of_head(texts[:_LONGEST_HEAD])]
    if not (head and all(re.fullmatch(r"[\w./:@+-]+", word) for word in head)):
        return []
    *leading, last = head
    own, others = f"{last} *", list[str]()
    if leading[-1:] == ["run"] and leading[-2] in _SCRIPT_RUNNERS:
        task, colon, _ = last.partition(":")
        own = f"{task}:*" if colon and _HARMLESS_VERBS.fullmatch(task) else own  # such as test:unit and test:e2e
        others = _USUAL_CHECKS if task in ("fmt", "format", "lint", "test", "typecheck") else []
    elif leading and (family := re.fullmatch(r"((?:[\w-]+/)*(?:test_|bench))\w*\.py", last)):
        own = f"{family[1]}*"
    return [" ".join([*leading, ending]) for ending in dict.fromkeys([own, *others])]


def _length_of_head(words: list[str]) -> int:
    """How many words say what the command does, or 0 if no other arguments are to be allowed."""
    for launcher in _LAUNCHERS:
        if words[: len(launcher)] == launcher:
            return _behind(len(launcher), words)
    if spelled := next((each for each in _SPELLED_OUT if words[: len(each)] == each), None):
        return len(spelled)
    program, rest = re.sub(r"^(\./)?(\.?venv/bin|node_modules/\.bin|vendor/bin)/", "", words[0]), words[1:]
    if program in _TOOLS:
        return 1
    if _INTERPRETERS.fullmatch(program):
        if rest[:1] == ["-m"] and program.startswith("py"):
            return _behind(2, words) or _length_with_module(words)
        return 1 + length if rest and (length := _length_with_script(rest)) else 0
    if program in _SCRIPT_RUNNERS and rest[:1] == ["run"]:
        is_a_task = len(rest) > 1 and _SUBCOMMAND.fullmatch(rest[1]) and not RISKY.search(rest[1])
        return 3 if is_a_task and any(map(_HARMLESS_VERBS.fullmatch, re.split("[:-]", rest[1]))) else 0
    if program in _WITH_SUBCOMMANDS:
        groups = list(itertools.takewhile(_GROUPS.__contains__, rest[:1]))
        runs_what_follows = groups == ["run"] and program != "gh"
        return 2 + len(groups) if not runs_what_follows and _is_harmless_verb(rest[len(groups) :]) else 0
    return _length_with_script(words) if "/" in program else 0


def _behind(length: int, words: list[str]) -> int:
    inner = _length_of_head(words[length:]) if words[length:] else 0
    return length + inner if inner else 0


def _length_with_script(words: list[str]) -> int:
    """A script of the project's counts by its name, as `scripts/test` does, or by its subcommand."""
    path = words[0]
    if (installed := re.fullmatch(r"(?:\.\.?/)*node_modules/([\w-]+)/[\w/]+\.\w+", path)) and installed[1] in _TOOLS:
        return 1
    if path.startswith(("-", "/", "~")) or RISKY.search(path) or not re.search(r"[/.]", path) or ".." in path:
        return 0
    name = path.rpartition("/")[2]
    if any(map(_HARMLESS_VERBS.fullmatch, re.split(r"[._-]", name))):
        return 1
    return 2 if name == "manage.py" and _is_harmless_verb(words[1:]) else 0


def _length_with_module(words: list[str]) -> int:
    """Of `python -m`. A module that takes a subcommand is offered only with that one."""
    if not (words[2:] and _is_a_projects_module(words[2])):
        return 0
    if words[3:] and _SUBCOMMAND.fullmatch(words[3]):
        return 0 if RISKY.search(words[3]) else 4
    return 3


def _is_a_projects_module(name: str) -> bool:
    """Python's own include `timeit` and `pdb`, which run whatever they are given."""
    package = name.partition(".")[0]
    is_known = package in sys.stdlib_module_names or package.lower() in (*_POWERFUL_MODULES, *_WITH_SUBCOMMANDS)
    return bool(re.fullmatch(r"\w[\w.]*", name)) and not is_known and not RISKY.search(name)


def _is_harmless_verb(words: list[str]) -> bool:
    return bool(words and _HARMLESS_VERBS.fullmatch(words[0]) and not RISKY.search(words[0]))
