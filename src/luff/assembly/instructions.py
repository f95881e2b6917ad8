"""The system prompt: Luff's own, then the project's AGENTS.md files, then the caller's instructions."""

import datetime
import platform

from luff import prompts
from luff.core.conversation import storable
from luff.settings.project import GUIDES, lineage
from luff.system import Shell
from luff.tools.workspace import Workspace

MAX_GUIDE_CHARACTERS = 64_000


def compose(
    workspace: Workspace, shell: Shell, own: str | None, instructions: str | None, *, guided: bool
) -> tuple[str, list[str]]:
    """The prompt, and notices about what was left out of it. `own` replaces all but the caller's instructions."""
    parts, notices = [own], list[str]()
    if own is None:
        today = datetime.date.today().isoformat()
        root = str(workspace.root)
        base = prompts.system_prompt(workspace=root, system=platform.system(), shell=shell.name, date=today)
        parts = [base, *(_guides(workspace, notices) if guided else ())]
    return storable("\n\n".join(part for part in (*parts, instructions) if part)), notices


def _guides(workspace: Workspace, notices: list[str]) -> list[str]:
    """One for each folder from the top of the project down, so that the nearest has the last word."""
    guides = []
    for folder in lineage(workspace.root, workspace.project):
        if not (path := next((folder / name for name in GUIDES if (folder / name).is_file()), None)):
            continue
        if (access := workspace.access(path)).kind != "open":  # A clone's link could lead to any of the user's files.
            notices.append(f"Ignored {path}: {access.reason}.")
            continue
        try:
            with path.open(encoding="utf-8-sig") as file:
                text = file.read(MAX_GUIDE_CHARACTERS)
                if file.read(1):
                    notices.append(f"Only the first {MAX_GUIDE_CHARACTERS:,} characters of {path} are used.")
        except (OSError, UnicodeDecodeError) as error:
            notices.append(f"Ignored {path}: {getattr(error, 'strerror', 'it is not UTF-8. Save it as UTF-8')}.")
        else:
            guides += [f"# The project's instructions, from {path}\n\n{text.strip()}"] if text.strip() else []
    return guides
