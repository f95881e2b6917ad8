"""The system prompt: Luff's own, the guides, the caller's instructions, and last what is true of this session alone."""

import datetime
import platform
from collections.abc import Mapping

from luff import prompts
from luff.core.conversation import storable
from luff.core.events import ApprovalMode
from luff.core.framing import disarmed
from luff.core.text import one_line
from luff.system import Shell
from luff.tools.sandbox import Sandbox
from luff.tools.workspace import Workspace

LISTED_CHANGES = 20

_MODES: dict[ApprovalMode, str] = {
    "plan": "you can read, and change nothing",
    "default": "the user is asked before an edit, and before a command that does more than read",
    "auto_edit": "edits run, and the user is asked before a command that does more than read",
    "yolo": "edits and commands run unasked",
}


def compose(workspace: Workspace, shell: Shell, guides: Mapping[str, str], instructions: str | None) -> str:
    """This much is the same for all of a project's sessions that day, so they share the provider's cache of it."""
    today = datetime.date.today().isoformat()
    base = prompts.system_prompt(workspace=str(workspace.root), system=platform.system(), shell=shell.name, date=today)
    sections = [f"# The user's instructions, from {path}\n\n{text}" for path, text in guides.items()]
    return storable("\n\n".join(filter(None, [base, *sections, instructions])))


def about_session(workspace: Workspace, mode: ApprovalMode, git_state: str) -> str:
    lines = [
        "# This session\n",
        f"Approval mode at the start: {mode} ({_MODES[mode]})",
        f"Scratch folder, always writable, for what does not belong in the project: {workspace.scratch}",
        *(f"Also part of the workspace: {folder}" for folder in workspace.added),
        *([f"git status at the start:\n{git_state}"] if git_state else []),
    ]
    return storable("\n".join(lines))


def git_state_of(workspace: Workspace, sandbox: Sandbox | None) -> str:
    """Empty if there is no repository, or if asking could run a program that the repository names."""
    from luff.tools.git import Git

    lines = [disarmed(one_line(line, 120)) for line in Git(sandbox).status(workspace.root)]
    more = len(lines) - 1 - LISTED_CHANGES
    ending = [f"and {more:,} more"] if more > 0 else ["(no changes)"] if len(lines) == 1 else []
    return "\n".join([*lines[: 1 + LISTED_CHANGES], *ending])
