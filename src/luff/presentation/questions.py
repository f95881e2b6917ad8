"""How a question is put, in every face."""

from luff.core.events import QuestionAsked

_SCOPES = {"edits": "every edit", "shell": "this command", "secret": "this file", "tool": "this tool"}


def heading(question: QuestionAsked) -> str:
    """Its text, without the preview."""
    return question.text.removesuffix(f"\n{question.preview.text}") if question.preview else question.text


def scope_of_always(question: QuestionAsked) -> str:
    """What the answer "always" would allow. A grant is its kind, and then a colon and what it is for."""
    kind, _, _ = (question.grant or "tool").partition(":")
    return _SCOPES[kind]


def in_which_mode(question: QuestionAsked) -> str:
    """The end of a sentence about the approval of a plan."""
    return f", in the mode {question.mode}" if question.mode else ""
