"""What a steer did, in a sentence."""

from collections import Counter
from collections.abc import Sequence

from luff.core import events as ev
from luff.core.text import counted, one_line
from luff.presentation.calls import Label, label

NAMED = 2  # With more calls than this, they are only counted.

_TASK_CHANGES = {"added": "added", "reworded": "reworded", "removed": "cancelled", "cancelled": "cancelled"}


class EffectTeller:
    """It has to be shown every event, since an effect names its calls only by their ids."""

    def __init__(self) -> None:
        self._labels: dict[str, Label] = {}

    def apply(self, event: ev.Event) -> None:
        if isinstance(event, (ev.ToolHeld, ev.ToolBackgrounded)):
            self._labels[event.call] = label(event.name, event.arguments)

    def sentence(self, effect: ev.Effect) -> str:
        """Such as "dropped the edit to CHANGES.md, ran 4 held calls, stopped `./migrate`". It may be empty."""
        clauses = [
            self._clause("dropped", effect.dropped, "held call"),
            self._clause("ran", effect.released, "held call"),
            self._clause("stopped", effect.stopped, "job"),
        ]
        tasks = Counter(_TASK_CHANGES[change.what] for change in effect.tasks if change.what in _TASK_CHANGES)
        clauses += [f"{verb} {counted(count, 'task')}" for verb, count in tasks.items()]
        return ", ".join(filter(None, clauses))

    def _clause(self, verb: str, calls: Sequence[str], noun: str) -> str:
        labels = [self._labels.get(call) for call in calls]
        shown = [each for each in labels if not (each and each.has_own_events)]
        if not shown:
            return ""
        if len(shown) > NAMED or None in shown:
            return f"{verb} {counted(len(shown), noun)}"
        return f"{verb} {' and '.join(_named(each) for each in shown if each)}"


def _named(call: Label) -> str:
    subject = one_line(call.subject, 40)
    if call.kind == "edit":
        return f"the edit to {subject}"
    return f"`{subject}`" if call.kind == "command" else f"{call.verb} {subject}".strip()
