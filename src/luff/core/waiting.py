"""Why a message has not been delivered yet. `obstacle` decides that for every face, and each has its own words."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from msgspec import Struct

from luff.core.events import MAIN, When
from luff.core.summary import Summary

# Who sees to a session: a runner, a queue that brings one when there is something to do, or nobody.
Presence: TypeAlias = Literal["running", "queued"] | None

Kind: TypeAlias = Literal[
    "pause",
    "worker",
    "runner",
    "resume",
    "next_turn",
    "end_of_turn",
    "subagents",
    "model_answer",
    "summary",
    "retry",
    "reply",
    "calls",
    "answer",
    "next_step",
]


class Obstacle(Struct, frozen=True):
    kind: Kind
    ids: tuple[str, ...] = ()  # of the subagents or the calls


def obstacle(summary: Summary, when: When, awaited: Sequence[str], presence: Presence) -> Obstacle:
    """What a waiting message is behind, the farthest off first. It has yet to reach the `awaited` agents."""
    if summary.brake.is_paused:
        return Obstacle("pause")
    if presence == "queued" and not summary.halted:
        return Obstacle("worker")
    if not presence:
        return Obstacle("runner")
    if summary.halted:
        return Obstacle("resume")
    if summary.turn is None or summary.cancelling:
        return Obstacle("next_turn")
    if when == "later":
        return Obstacle("end_of_turn")
    if MAIN not in awaited:
        return Obstacle("subagents", tuple(awaited))
    if summary.asks(None) == "model":
        return Obstacle("model_answer")
    if summary.compacting:
        return Obstacle("summary")
    if summary.retrying:
        return Obstacle("retry")
    if summary.replying and when != "now":
        return Obstacle("reply")
    if summary.running and when != "now":
        return Obstacle("calls", tuple(summary.running))
    if summary.questions and when == "batch":
        return Obstacle("answer")
    return Obstacle("next_step")


def in_words(obstacle: Obstacle, summary: Summary, when: When) -> str:
    """As a receipt's `waiting_for` has it."""
    ending = "to finish" if when == "batch" else "to finish or move to the background"
    words: dict[Kind, str] = {
        "pause": "the end of the pause",
        "worker": f"a worker of the queue {summary.queue!r}",
        "runner": f"a runner: nothing is running this session (continue it with `luff -p -r {summary.id}`)",
        "resume": "the next message or a resume: the session is paused",
        "next_turn": "the next turn",
        "end_of_turn": "the end of this turn",
        "subagents": f"the next step of subagent {' and '.join(obstacle.ids)}",
        "model_answer": "an answer to the question about the model",
        "summary": "the summary of the conversation",
        "retry": "the next attempt at the model",
        "reply": "the reply in progress",
        "calls": f"{', '.join(summary.running.values())} {ending}",
        "answer": "an answer to the open question",
        "next_step": "the next step",
    }
    return words[obstacle.kind]
