"""The choices that the terminal offers for a question."""

from pathlib import Path

from luff.core.events import QuestionAsked
from luff.presentation.questions import in_which_mode, scope_of_always
from luff.settings import files
from luff.terminal.menu import Choice

EDITED = "approve it edited"
IN_PROJECT = "always in this project"
OTHER_RULE = "always, by another rule"


def choices_for(question: QuestionAsked, root: Path | None) -> list[Choice]:
    """Without the `root` of the open session, they are only those that any session takes as they stand."""
    if question.kind == "plan":
        later = Choice("later", "Not now", "to send it back, type what should change")
        approve = Choice("approve", "Approve", f"carry it out{in_which_mode(question)}")
        return [approve, *([Choice(EDITED, "Edit it, then approve", "in $EDITOR")] if root else []), later]
    if question.server:
        return [Choice(option, option) for option in question.options]
    if question.kind == "agent":
        return [
            *(Choice(option, option) for option in question.options),
            Choice(question.default, "Leave it to the agent"),
        ]
    if question.kind == "model":
        return [Choice(option, option, (question.effects or {}).get(option, "")) for option in question.options]
    scope = scope_of_always(question)
    savable = root and question.rules and files.project_file(root) not in files.untrusted(root)
    return [
        Choice("allow", "Allow", "Ctrl+Y" if root else ""),
        *([Choice("always", "Always allow in this session", scope)] if "always" in question.options else []),
        *([Choice(IN_PROJECT, "Always allow in this project", ", ".join(question.rules))] if savable else []),
        *([Choice(OTHER_RULE, "Always allow…", "edit the rule first")] if root and question.rules else []),
        Choice("deny", "Deny", "Ctrl+N" if root else ""),
    ]
