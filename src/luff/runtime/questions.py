"""Putting open questions to the `on_question` callback. Anyone else may answer first."""

from luff.core import inbox
from luff.core.conversation import storable
from luff.core.events import Event, QuestionAsked
from luff.options import NOBODY_TO_ASK, OnQuestion
from luff.reconciler import TaskReconciler
from luff.runtime.journal import Journal
from luff.threads import call_function


def _yes(question: QuestionAsked) -> str:
    """What True means. It never spends money, and never moves to a provider that the user has not named."""
    yes = {"approval": "allow", "model": "retry_once", "plan": "approve"}.get(question.kind)
    return yes if yes in question.options else question.default


def _no(question: QuestionAsked) -> str:
    return "stop" if question.kind == "model" else question.default


class Questions:
    def __init__(self, journal: Journal, on_question: OnQuestion | None) -> None:
        self._journal, self._on_question = journal, on_question
        self.sync = TaskReconciler(self._ask, journal.fail).sync

    async def _ask(self, id: str, question: QuestionAsked) -> None:
        answer, why_unasked = await self._heard(question)
        if answer is not None:
            await self._journal.commit(lambda: self._answered(id, answer, why_unasked))

    async def _heard(self, question: QuestionAsked) -> tuple[str | None, str | None]:
        """The answer and, if it is only the default, why nobody gave one."""
        if not self._on_question:  # A runner with no callback can inherit an open question from one that had.
            return question.default, NOBODY_TO_ASK
        try:
            answer = await call_function(self._on_question, question)
            if isinstance(answer, bool):
                answer = _yes(question) if answer else _no(question)
            if answer is not None:
                self._answered(question.id, answer, None)  # It raises for what is no answer.
        except Exception as error:
            return question.default, f"The question could not be asked: {type(error).__name__}: {error}"
        return answer, None

    def _answered(self, id: str, answer: str, why_unasked: str | None) -> list[Event]:
        summary = self._journal.state.summary
        if id not in summary.questions:
            return []
        return inbox.answer(
            summary, id, answer, why_unasked and storable(why_unasked[:2000]), unasked=bool(why_unasked)
        )
