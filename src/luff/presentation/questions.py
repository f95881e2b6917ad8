"""How a question is put, in every face."""

from luff.core.events import Preview, QuestionAsked
from luff.core.verdicts import RULES

_SCOPES = {
    "edits": "every edit",
    "shell": "this command",
    "secret": "this file",
    "tool": "this tool",
    "input": "all input to this job",
}
_MEANINGS = {"shell": "the command", "secret": "reading", "tool": "the tool", "input": "input to job"}


def heading(question: QuestionAsked) -> str:
    """Its text, without the preview."""
    shown = preview(question)
    return question.text.removesuffix(f"\n{shown.text}") if shown else question.text


def preview(question: QuestionAsked) -> Preview | None:
    """What an approval shows word for word: its tool's preview, or else all but the first line of its text."""
    if question.preview or question.kind != "approval":
        return question.preview
    _, _, rest = question.text.partition("\n")
    return Preview("text", rest) if rest else None


def scope_of_always(question: QuestionAsked) -> str:
    """What the answer "always" would allow. A grant is its kind, and then a colon and what it is for."""
    kind, _, _ = (question.grant or "tool").partition(":")
    return ", ".join(question.rules) if kind == RULES else _SCOPES[kind]


def meaning_of_grant(grant: str) -> str:
    kind, _, subject = grant.partition(":")
    return f"{_MEANINGS[kind]} {subject}" if subject else _SCOPES[kind]


def in_which_mode(question: QuestionAsked) -> str:
    """The end of a sentence about the approval of a plan."""
    return f", in the mode {question.mode}" if question.mode else ""
