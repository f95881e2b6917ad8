"""Slash commands that stand for a message: Luff's own, the user's Markdown files, and their skills."""

import itertools
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from luff import prompts
from luff.core import attached
from luff.core.conversation import storable
from luff.core.mentions import PromptCommand
from luff.core.text import one_line
from luff.errors import UsageError
from luff.tools import skills
from luff.tools.errors import ToolError
from luff.tools.front_matter import read_document
from luff.tools.skills import Skill
from luff.tools.workspace import Workspace

MAX_FILES = 200  # in each folder
_NAME = r"\w[\w.:-]{0,63}"
_CALL = re.compile(rf"/({_NAME})(?:\s+(.*))?", re.DOTALL)
_PLACEHOLDER = re.compile(r"\$ARGUMENTS\[(\d)\]|\$ARGUMENTS\b|\$([1-9])(?![\d.,]\d|\d)")


class _Source(Struct, frozen=True):
    command: PromptCommand
    text: str
    folder: Path | None = None  # of a skill


class PromptCommands:
    """Of two with one name, a file comes before a skill, and both before Luff's own."""

    def __init__(self, workspace: Workspace, available_skills: Mapping[str, Skill], *, users: bool) -> None:
        self.problems: list[str] = []
        self._sources: dict[str, _Source] = {}
        for place, is_users_own in skills.places("commands", workspace, users=users).items():
            for file in itertools.islice(sorted([*place.glob("*.md"), *place.glob("*/*.md")]), MAX_FILES):
                self._add(":".join(file.relative_to(place).with_suffix("").parts), file, workspace, is_users_own)
        for skill in available_skills.values():
            self._add(skill.command, skill.file, None, folder=skill.folder)
        for file in prompts.command_files():
            self._add(file.stem, file, None)

    def listed(self) -> list[PromptCommand]:
        return [source.command for _, source in sorted(self._sources.items())]

    def expanded(self, message: str) -> str:
        """A message that calls none of them stays as it is."""
        typed, _ = attached.split(message)
        call = _CALL.fullmatch(typed.rstrip())
        if not (call and (source := self._sources.get(call[1].lower()))) or attached.has_meaning(message):
            return message
        meaning = _filled(source.text, (call[2] or "").strip())
        if source.folder:
            meaning += f"\n\n[Its paths start at {source.folder}.]"
        return attached.with_meaning(typed, storable(meaning)) + message[len(typed) :]

    def _add(
        self, name: str, file: Path, workspace: Workspace | None, is_users_own: bool = False, folder: Path | None = None
    ) -> None:
        name = name.replace(" ", "-").lower()
        try:
            if workspace:
                skills.check_access(file, workspace, is_users_own=is_users_own)
            if not re.fullmatch(_NAME, name):
                raise ToolError("its name is not up to 64 letters, digits and hyphens")
            document = read_document(file)
        except ToolError as error:
            self.problems.append(storable(f"Ignored the command {file}: {error}."))
            return
        description, hint = (
            storable(one_line(it, 200)) for it in (document.description, document.head.get("argument-hint", ""))
        )
        self._sources.setdefault(name, _Source(PromptCommand(name, description, hint), document.body, folder))


def words_in(arguments: str) -> list[str]:
    """Quotes hold words together, if they are closed. A backslash stays, as in a Windows path or a pattern."""
    try:
        return shlex.split(arguments.replace("\\", "\\\\"))
    except ValueError:
        return arguments.split()


def _filled(text: str, arguments: str) -> str:
    """With no placeholder, the model still sees the arguments, in the line that the user typed."""
    words = words_in(arguments)

    def value(placeholder: re.Match[str]) -> str:
        if not (placeholder[1] or placeholder[2]):
            return arguments
        place = int(placeholder[1]) if placeholder[1] else int(placeholder[2]) - 1
        return words[place] if place < len(words) else placeholder[0]

    if len(filled := _PLACEHOLDER.sub(value, text, count=100)) > 1_000_000:
        raise UsageError("With these arguments, the command would be over 1 MiB.")
    return filled
