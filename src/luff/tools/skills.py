"""Skills: folders with a SKILL.md. The prompt has their names and descriptions, and a tool gives the rest."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from luff.core.conversation import storable
from luff.core.text import one_line
from luff.settings.home import luff_home
from luff.settings.project import lineage
from luff.tools.errors import ToolError
from luff.tools.workspace import Workspace

MAX_SKILLS, MAX_DESCRIPTION = 200, 1024
MAX_GROUP_DEPTH = 3
_NAME = re.compile(r"\w[\w .:-]{0,63}")


class Skill(Struct, frozen=True):
    name: str
    description: str
    file: Path  # with links resolved
    is_the_users: bool = False  # The model is not told of it, and gets it only when the user calls for it.

    @property
    def folder(self) -> Path:
        return self.file.parent

    @property
    def command(self) -> str:
        """Its name as a slash command."""
        return self.name.replace(" ", "-")

    def is_invoked_by(self, message: str) -> bool:
        calling = rf"\s*(Use the skill {re.escape(self.name)}|/{re.escape(self.command)})(?![\w-])"
        return bool(re.match(calling, message, re.IGNORECASE))


def places(kind: str, workspace: Workspace, *, users: bool) -> dict[Path, bool]:
    """The folders of `skills` or of `commands`, the first to count first, and whether each is the user's own."""
    holders = (".agents", ".claude")
    of_project = [
        it / holder / kind for it in reversed(lineage(workspace.root, workspace.project)) for holder in holders
    ]
    of_user = [luff_home() / kind, *(Path.home() / holder / kind for holder in holders)] if users else []
    return dict.fromkeys(of_project, False) | dict.fromkeys(of_user, True)


def check_access(file: Path, workspace: Workspace, *, is_users_own: bool) -> None:
    """The user's own files are wherever they keep them. A clone's link could show the model any folder."""
    lent = replace(workspace, skills=(file.parent, file.resolve().parent)) if is_users_own else workspace
    if (access := lent.access(file)).kind != "open":
        raise ToolError(access.reason)


def discover(workspace: Workspace, *, users: bool) -> tuple[dict[str, Skill], list[str]]:
    """The skills by name, and what is wrong with the others. Of two with one name, the nearer to the project counts."""
    found, problems = dict[str, Skill](), list[str]()
    for place, is_users_own in places("skills", workspace, users=users).items():
        for file in _skill_files(place, MAX_GROUP_DEPTH):
            try:
                check_access(file, workspace, is_users_own=is_users_own)
                skill, _ = read_skill(file)
                if len(found) == MAX_SKILLS:
                    return found, [*problems, f"Only {MAX_SKILLS} skills are used: none from {file} on."]
                found.setdefault(skill.name, skill)
            except ToolError as error:
                problems.append(storable(f"Ignored the skill {file}: {error}."))
    return dict(sorted(found.items())), problems


def _skill_files(group: Path, depth: int) -> Iterator[Path]:
    """A folder with no SKILL.md is a group of skills."""
    for folder in sorted(group.glob("*/")) if depth and os.path.isdir(group) else ():  # noqa: PTH112 - Path's can raise
        if file := next(iter(sorted(folder.glob("[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]"))), None):
            yield file
        elif not folder.name.startswith((".", "node_modules")):
            yield from _skill_files(folder, depth - 1)


def listed(skills: Iterable[Skill]) -> str:
    return "\n".join(f"- {skill.name}: {skill.description}" for skill in skills if not skill.is_the_users)


def read_skill(file: Path) -> tuple[Skill, str]:
    from luff.tools.front_matter import read_document

    document = read_document(file)
    if not document.description:
        raise ToolError("it is empty")
    names = (document.head.get("name", "").strip(), file.parent.name)
    if not (name := next(filter(_NAME.fullmatch, names), None)):
        raise ToolError("its name is not up to 64 letters, digits and hyphens")
    # Whatever is not plainly "no" counts as "yes", since such a skill may deploy or publish.
    setting = document.head.get("disable-model-invocation", "no").strip().lower()
    is_the_users = setting not in ("false", "no", "off", "0")
    skill = Skill(name, storable(one_line(document.description, MAX_DESCRIPTION)), file.resolve(), is_the_users)
    return skill, document.body
