"""Skills: folders with a SKILL.md. The prompt has their names and descriptions, and a tool gives the rest."""

import re
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from luff.core.conversation import storable
from luff.core.text import one_line
from luff.disk import read_regular
from luff.settings.home import luff_home
from luff.settings.project import lineage
from luff.tools.errors import ToolError
from luff.tools.workspace import Workspace

USE_SKILL = "use_skill"
MAX_SKILLS, MAX_BYTES, MAX_DESCRIPTION = 200, 200_000, 1024
_PARTS = re.compile(r"\s*---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|\Z)(.*)", re.DOTALL)


class Skill(Struct, frozen=True):
    name: str
    description: str
    folder: Path  # with links resolved
    is_the_users: bool = False  # The model is not told of it, and gets it only when the user calls for it.

    @property
    def invocation(self) -> str:
        """How a message begins in which the user calls for it."""
        return f"Use the skill {self.name}"

    def is_invoked_by(self, message: str) -> bool:
        return bool(re.match(rf"\s*{re.escape(self.invocation)}(?![\w-])", message, re.IGNORECASE))


def discover(workspace: Workspace, *, users: bool) -> tuple[dict[str, Skill], list[str]]:
    """The skills by name, and what is wrong with the others. Of two with one name, the nearer to the project counts."""
    of_project = [folder / ".agents" / "skills" for folder in reversed(lineage(workspace.root, workspace.project))]
    of_user = [luff_home() / "skills", Path.home() / ".agents" / "skills"] if users else []
    found, problems = dict[str, Skill](), list[str]()
    for place in dict.fromkeys([*of_project, *of_user]):
        for file in sorted(place.glob("*/SKILL.md")):
            # The user's own skills are wherever they keep them. A clone's link could show the model any folder.
            lent = replace(workspace, skills=(file.parent, file.resolve().parent)) if place in of_user else workspace
            try:
                if (access := lent.access(file)).kind != "open":
                    raise ToolError(access.reason)
                skill, _ = read_skill(file)
                if len(found) == MAX_SKILLS:
                    return found, [*problems, f"Only {MAX_SKILLS} skills are used: none from {file} on."]
                found.setdefault(skill.name, skill)
            except ToolError as error:
                problems.append(storable(f"Ignored the skill {file}: {error}."))
    return dict(sorted(found.items())), problems


def listed(skills: Iterable[Skill]) -> str:
    return "\n".join(f"- {skill.name}: {skill.description}" for skill in skills if not skill.is_the_users)


def read_skill(file: Path) -> tuple[Skill, str]:
    import yaml

    try:
        text = re.sub(r"\r\n?", "\n", read_regular(file, MAX_BYTES).decode("utf-8-sig"))
        if not (parts := _PARTS.fullmatch(text)):
            raise ToolError("it does not start with a name and a description between two lines of ---")
        head = yaml.load(parts[1] or "", yaml.BaseLoader)
    except (OSError, UnicodeDecodeError) as error:
        raise ToolError(getattr(error, "strerror", "it is not UTF-8. Save it as UTF-8")) from None
    except (yaml.YAMLError, RecursionError) as error:
        line = f" at line {mark.line + 2}" if (mark := getattr(error, "problem_mark", None)) else ""
        why = ". A value with a colon in it needs quotes" if mark else f" ({one_line(str(error), 60)})"
        raise ToolError(f"its head is not YAML{line}{why}") from None
    name, description = (head.get(key) if isinstance(head, dict) else None for key in ("name", "description"))
    if not (isinstance(description, str) and description.strip()):
        raise ToolError("it has no description")
    if not (isinstance(name := name or file.parent.name, str) and re.fullmatch(r"\w[\w .:-]{0,63}", name)):
        raise ToolError("its name is not up to 64 letters, digits and hyphens")
    # Whatever is not plainly "no" counts as "yes", since such a skill may deploy or publish.
    is_the_users = str(head.get("disable-model-invocation", "no")).strip().lower() not in ("false", "no", "off", "0")
    skill = Skill(name, storable(one_line(description, MAX_DESCRIPTION)), file.resolve().parent, is_the_users)
    return skill, parts[2].strip()
