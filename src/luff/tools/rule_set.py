"""The user's allow and deny rules, parsed."""

import contextlib
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from luff.errors import UsageError
from luff.settings.checkouts import rules_for_copy
from luff.settings.project import lineage
from luff.settings.schema import RULE, InheritedRule, Permissions, suggest
from luff.tools.mcp import names
from luff.tools.path_patterns import MAX_WILDCARDS, PathPattern
from luff.tools.toolbox import traits_named
from luff.tools.traits import Need

# A deny rule for one of these is about the files or the commands, and so holds for any tool that could do the same.
READER = "read_file"
WRITERS = ("write_file", "edit_file")
SHELL = "shell"


class Rule(Struct, frozen=True):
    text: str
    tool: str
    pattern: str | None  # None is every call of the tool.
    paths: PathPattern | None = None  # the same, of a file tool

    @classmethod
    def parse(cls, text: str, tools: list[str], folders: Sequence[Path], *, denies: bool) -> "Rule":
        """`folders` go from the project's top to the workspace."""
        if not (match := RULE.fullmatch(text)):
            raise UsageError(f"{text!r} is not a rule. Write a tool's name, or name(pattern), as in shell(git diff *).")
        tool, pattern = match[1], match[2] and match[2].strip()
        if tool not in tools and not names.is_pattern(tool):
            raise UsageError(f"Rule {text!r}: there is no tool {tool!r}. {suggest(tool, tools)}")
        needs = traits_named(tool).needs
        if pattern and Need.WEB in needs:
            from luff.tools.addresses import host_pattern

            return cls(text, tool, None if pattern == "*" else host_pattern(pattern, text))
        if pattern and not (needs & Need.PATH or tool == SHELL):
            raise UsageError(
                f"Rule {text!r}: only shell, web_fetch and the file tools take a pattern. Write just {tool}."
            )
        if pattern and tool == SHELL:
            pattern = _one_command(pattern, text)
        if pattern in (None, "*") or tool == SHELL:
            return cls(text, tool, None if pattern == "*" else pattern)
        try:
            return cls(text, tool, pattern, PathPattern(pattern, folders, denies=denies))
        except ValueError:
            how = f"Write it as in .gitignore, with up to {MAX_WILDCARDS} wildcards."
            raise UsageError(f"Rule {text!r}: that is not a path pattern. {how}") from None

    def matches(self, path: Path) -> bool:
        return self.paths is None or self.paths.matches(path)

    def matches_as_file_or_folder(self, path: Path) -> bool:
        """A pattern that ends in `/` or `/**` matches only what is inside a folder, which may be empty."""
        is_about_folders = (self.pattern or "").endswith(("/", "/**"))
        return self.matches(path) or (is_about_folders and path.is_dir() and self.matches(path / "anything"))

    def denies(self, tool: str) -> bool:
        needs = traits_named(tool).needs
        if self.tool == READER:  # A path that is closed to reading is closed to writing too.
            could_do_the_same = Need.READ in needs or (Need.WRITE in needs and self.paths is not None)
        elif self.tool in WRITERS:
            could_do_the_same = Need.WRITE in needs
        else:
            could_do_the_same = self.tool == SHELL and Need.COMMAND in needs
        return could_do_the_same or names.covers(self.tool, tool)


class OwnRules(Struct, frozen=True):
    """What the user has said for one session."""

    forbids: tuple[str, ...] = ()
    allows: tuple[str, ...] = ()


NO_OWN_RULES = OwnRules()


class RuleSet:
    def __init__(
        self, permissions: Permissions, tools: Iterable[str], root: Path, own: OwnRules = NO_OWN_RULES
    ) -> None:
        known, folders = list(tools), lineage(root)
        self._permissions, self._tools, self._root, self._own = permissions, known, root, own
        self._allow = [Rule.parse(text, known, folders, denies=False) for text in permissions.allow]
        for text in (*own.allows, *rules_for_copy([*permissions.allow, *own.allows], folders[0])):
            with contextlib.suppress(UsageError):  # It may be about a tool that is not here.
                self._allow.append(Rule.parse(text, known, folders, denies=False))
        self._deny: list[Rule] = []
        denials = [*permissions.deny, *map(InheritedRule, own.forbids)]
        for text in (*denials, *rules_for_copy(denials, folders[0])):
            # One that came from elsewhere may be about a tool that is not here, and must not keep Luff from starting.
            with contextlib.suppress(UsageError) if isinstance(text, InheritedRule) else contextlib.nullcontext():
                self._deny.append(Rule.parse(text, known, folders, denies=True))
        self._closing = [it for it in self._deny if it.tool == READER or (it.tool == "grep" and it.paths)]
        self._opening = [it for it in self._allow if it.tool == READER and it.paths]

    def with_own(self, own: OwnRules) -> "RuleSet":
        """With these as the rules of one session, in place of any earlier ones."""
        return self if own == self._own else RuleSet(self._permissions, self._tools, self._root, own)

    def for_workspace(self, root: Path) -> "RuleSet":
        return RuleSet(self._permissions, self._tools, root, self._own)

    @property
    def guarding(self) -> list[Rule]:
        """The deny rules that keep certain paths from being changed."""
        return [rule for rule in self._deny if rule.tool in WRITERS and rule.paths]

    def guard_of(self, path: Path) -> str | None:
        """The deny rule under which this file is not to be changed."""
        rules = (rule for rule in self._deny if rule.tool in (READER, *WRITERS) and rule.paths)
        return next((str(rule.text) for rule in rules if rule.matches(path)), None)

    def guarded_places(self) -> set[Path]:
        """Where the paths of those rules begin, as far as they say."""
        rules = (rule for rule in self._deny if rule.tool in (READER, *WRITERS))
        return {place for rule in rules if rule.paths for place in rule.paths.places}

    @property
    def closes_files(self) -> bool:
        return bool(self._closing)

    def allowing(self, tool: str) -> list[Rule]:
        return [rule for rule in self._allow if names.covers(rule.tool, tool)]

    def denying(self, tool: str) -> list[Rule]:
        return [rule for rule in self._deny if rule.denies(tool)]

    def denying_path(self, tool: str, spellings: Iterable[Path]) -> Rule | None:
        return next((rule for path in spellings for rule in self.denying(tool) if rule.matches(path)), None)

    def denial(self, tool: str, spellings: Iterable[Path]) -> str | None:
        rule = self.denying_path(tool, spellings)
        return rule.text if rule else None

    def closing(self, path: Path, *, searching: bool) -> str | None:
        rules = (rule for rule in self._closing if searching or rule.tool == READER)
        return next((rule.text for rule in rules if rule.matches(path)), None)

    def opens(self, path: Path) -> bool:
        """A rule for a whole folder does not name the secrets in it."""
        return any(rule.matches(path) and not (rule.pattern or "").endswith(("/", "**")) for rule in self._opening)

    def reaches(self, path: Path) -> bool:
        return any(rule.matches_as_file_or_folder(path) for rule in self._opening)


def _one_command(pattern: str, rule: str) -> str:
    """A pattern's words with their quotes taken off, as those of a command are before they are compared."""
    if re.search(r"[;&|<>\n]", re.sub(r"""\\.|'[^']*'|"[^"]*\"""", "", pattern)):
        raise UsageError(f"Rule {rule!r}: a pattern is one command, with no ; & | < or >. Write a rule for each.")
    try:
        return " ".join(shlex.split(pattern))
    except ValueError:
        raise UsageError(f"Rule {rule!r}: a quote in it is not closed.") from None
