"""How messages, calls and diffs look, in the scrollback and in the bottom region alike."""

import re
from typing import Any

from luff.core import attached
from luff.core import events as ev
from luff.core.text import counted, one_line
from luff.presentation import questions
from luff.presentation.calls import label
from luff.terminal import paint
from luff.terminal.paint import Line

STEER = ("↪", "bold magenta")
MESSAGE_LINES = 14

_TASKS = {
    "pending": ("○", ""),
    "in_progress": ("▸", "bold"),
    "completed": ("✓", "dim"),
    "cancelled": ("✗", "dim strike"),
}


def message(mark: tuple[str, str], text: str, style: str, columns: int, note: str = "") -> list[Line]:
    typed, names = attached.split(text)
    lines = typed.strip("\n").split("\n")
    shown = "\n".join(lines[:MESSAGE_LINES])[: MESSAGE_LINES * 200]
    rest = len(typed.strip("\n")) - len(shown)
    more = f"\n… and {counted(rest, 'more character')}" if rest else ""
    body = paint.text((shown, style), (more, "dim"), (f"  {note}" if note else "", "dim"))
    return paint.block(mark, body, columns) + [paint.line(columns, (f"  + {name}", "dim")) for name in names]


def warning(text: str, columns: int) -> list[Line]:
    return paint.block(("!", "bold yellow"), paint.text(text), columns)


def acknowledgement(event: ev.MessageAcknowledged | None, columns: int) -> list[Line]:
    """Luff's own line only repeats the message, which stands right above it."""
    text = event and (event.text if event.model else "Understood.")
    return paint.block("", paint.text((text, "italic dim")), columns) if text else []


def call(
    mark: tuple[str, str], name: str, arguments: dict[str, Any], note: str, columns: int, agent: str | None = None
) -> Line:
    about = label(name, arguments)
    head = [(f"{agent} " if agent else "", "blue"), (about.verb, "bold")]
    return _noted(mark, head, about.subject, note, columns)


def subagent(mark: tuple[str, str], agent: str, title: str, note: str, columns: int) -> Line:
    return _noted(mark, [(agent, "bold blue")], title, note, columns)


def _noted(mark: tuple[str, str], head: list[tuple[str, str]], body: str, note: str, columns: int) -> Line:
    """The note stays whole, and the body gives way."""
    about, note = paint.text(body), f"  {note}" if note else ""
    about.truncate(max(columns - paint.text(*head, note).cell_len - 4, 8), overflow="ellipsis")
    return paint.line(columns, mark, " ", *head, " ", about, (note, "dim"))


def question(event: ev.QuestionAsked, columns: int) -> list[Line]:
    heading = paint.text((f"{event.agent} " if event.agent else "", "blue"), (questions.heading(event), "bold"))
    return [*paint.block(("?", "bold yellow"), heading, columns), *preview(questions.preview(event))]


def routed(event: ev.ModelRouted, columns: int) -> list[Line]:
    about = f"{event.model} · {event.source}: {event.reason}"
    if event.failed or event.source == "escalation":
        return paint.block(("⇄", "yellow"), paint.text(about), columns)
    return [paint.line(columns, (f"⇄ {about}", "dim"))]


def raised(event: ev.EffortRaised, columns: int) -> list[Line]:
    return paint.block(("⇄", "yellow"), paint.text(f"{event.model} · {event.effort} effort: {event.reason}"), columns)


def switch(event: ev.ModelSwitched, columns: int) -> list[Line]:
    who = f"{event.agent} now uses " if event.agent else "Now using "
    why = f", since {event.reason}" if event.barred else f" instead of {event.previous}: {event.reason}"
    about = paint.text(who, (event.model, "bold"), why)
    return paint.block(("⇄", "yellow"), about, columns)


def doing(name: str, arguments: dict[str, Any]) -> str:
    about = label(name, arguments)
    return f"{about.verb} {one_line(about.subject, 40)}"


def plan(event: ev.PlanUpdated, cause: str, columns: int) -> list[Line]:
    """All of the list if its items have changed, and otherwise only those that have moved on."""
    changed = {change.item.id: change.what for change in event.changes}
    removed = [change.item for change in event.changes if change.what == "removed"]
    whole = cause or {"added", "reworded", "removed"} & set(changed.values())
    because = f"  {event.change or 'after'}: ↪ {one_line(attached.split(cause)[0], 200)}" if cause else ""
    lines = [paint.line(columns, ("≡ Tasks", "bold blue"), (because, "magenta"))]
    for item in (item for item in (*event.items, *removed) if whole or item.id in changed):
        mark, style = _TASKS["cancelled" if item in removed else item.status]
        note = changed.get(item.id, "") if cause or item in removed else ""
        lines += paint.block("", paint.text((f"{mark} {item.text}", style), (f"  {note}", "magenta")), columns)
    return lines if changed or cause else []


def output(lines: list[str], columns: int | None, style: str = "dim") -> list[Line]:
    return [paint.line(columns, ("  │ ", "dim"), (line[: columns and columns * 2], style)) for line in lines]


def diff(text: str, columns: int | None) -> list[Line]:
    """With each line's number in the new file, or in the old one if it is gone."""
    lines, old, new = list[Line](), 0, 0
    for row in text.split("\n")[2:]:
        if hunk := re.match(r"@@ -(\d+)\S* \+(\d+)", row):
            old, new = int(hunk[1]), int(hunk[2])
            lines += [paint.line(columns, ("      ⋮", "dim"))] if lines else []
            continue
        sign = row[:1]
        number = {"-": old, "+": new, " ": new}.get(sign, "")
        old, new = old + (sign in "- "), new + (sign in "+ ")
        style = {"-": "red", "+": "green"}.get(sign, "dim")
        lines.append(paint.line(columns, (f"  {number:>5} ", "dim"), (f"{sign} {row[1:]}" if number else row, style)))
    return lines


def preview(shown: ev.Preview | None) -> list[Line]:
    """All of it, however long, since all of it would be done."""
    if shown is None:
        return []
    if shown.kind == "diff":
        return diff(shown.text, None) or output(["It would leave the file as it is now."], None)
    return [paint.line(None, ("  │ ", "dim"), line) for line in shown.text.split("\n")]


def diff_size(text: str) -> str:
    signs = [row[:1] for row in text.split("\n")[2:]]
    return "a long change" if "[" in signs else f"+{signs.count('+')} -{signs.count('-')}"


def elapsed(seconds: float) -> str:
    whole = max(int(seconds), 0)
    if whole < 60:
        return f"{whole} s"
    return f"{whole // 60} min {whole % 60} s" if whole < 3600 else f"{whole // 3600} h {whole % 3600 // 60} min"


def tokens(count: int) -> str:
    if count < 1000:
        return str(count)
    return f"{count / 1000:.0f}k" if count < 999_500 else f"{count / 1e6:.1f}M".replace(".0", "")
