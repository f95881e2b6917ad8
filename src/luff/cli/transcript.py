"""Events as lines of text."""

import os
from typing import TextIO

import click

from luff.core import events as ev
from luff.core.events import Event
from luff.core.text import one_line
from luff.display import harmless
from luff.presentation.calls import describe, label, was_stopped
from luff.presentation.effects import EffectTeller
from luff.presentation.notices import unmarked_notice
from luff.presentation.past import changed_by


class Transcript:
    """What a session is doing, for a person who follows it. Without `answers`, a turn's last reply is left out."""

    def __init__(self, stream: TextIO, *, answers: bool) -> None:
        self._colour = stream.isatty() and not os.environ.get("NO_COLOR")
        self._answers, self._mid_line, self._unshown = answers, False, ""
        self._effects = EffectTeller()

    def render(self, event: Event) -> str:
        if event.agent is None and isinstance(event, ev.TextDelta) and self._answers:
            self._mid_line = not event.text.endswith("\n")
            return harmless(event.text)
        if event.agent is None and isinstance(event, ev.ReplyFinished) and not self._answers:
            self._unshown = f"{harmless(event.text.strip())}\n" if event.text.strip() else ""
        before = ""
        if event.agent is None and isinstance(event, ev.StepStarted | ev.ToolEvent | ev.TurnEnded):
            # Only now is it known what the reply was.
            before, self._unshown = "" if isinstance(event, ev.TurnEnded) else self._unshown, ""
        self._effects.apply(event)
        line, colour = _line(event, self._effects)
        line = f"  [{event.agent}] {line.lstrip()}" if line and event.agent else line
        if self._mid_line and (line or (isinstance(event, ev.ReplyFinished) and event.agent is None)):
            before, self._mid_line = "\n", False
        if not line:
            return before
        return before + (click.style(harmless(line), fg=colour) if self._colour else harmless(line)) + "\n"


def _line(event: Event, effects: EffectTeller) -> tuple[str | None, str]:
    if text := unmarked_notice(event):
        return f"! {text}", "yellow"
    match event:
        case ev.AgentStarted():
            return f"started: {event.title}", "blue"
        case ev.AgentEnded():
            return f"{event.outcome}: {one_line(event.answer, 160)}".removesuffix(": "), "blue"
        case ev.MessageMissed():
            return f"did not see: {one_line(event.text)}", "yellow"
        case ev.MessageAccepted(origin="user") if event.turn:
            whom = f", for {event.to}" if event.to else ""
            return f"  waiting ({event.when}{whom}): {one_line(event.text)}", "bright_black"
        case ev.CheckStarted(kind="until"):
            return f"* until({one_line(event.text)})", "green"
        case ev.MessageAcknowledged():
            return f"  {event.text}", "cyan"
        case ev.MessageAnswered() if sentence := effects.sentence(event.effect):
            return f"  so it {sentence}", "cyan"
        case ev.GuideFound():
            return f"  follows {event.path} too", "bright_black"
        case ev.ToolSuspended():
            return f"  suspended: {describe(event.name, event.arguments)}", "magenta"
        case ev.ToolContinued():
            return f"  goes on: {describe(event.name, event.arguments)}", "magenta"
        case ev.PlanUpdated():
            return "\n".join(f"  plan, {each.what}: {one_line(each.item.text)}" for each in event.changes), "blue"
        case ev.ModelRouted():
            why = f" ({event.source}: {event.reason})" if event.opinions else ""
            return f"  model: {event.model}{why}", "bright_black"
        case ev.MessageWithdrawn():
            return f"  withdrawn: {one_line(event.text)}", "bright_black"
        case ev.MessageDelivered(origin="user"):
            return f"{'>' if event.step == 1 and not event.agent else '>>'} {one_line(event.text, 400)}", "cyan"
        case ev.MessageDelivered():
            return f"  from {event.origin}: {one_line(event.text)}", "bright_black"
        case ev.ReplyFinished(finish="cut"):
            return "  (reply cut)", "bright_black"
        case ev.ReplyDiscarded(text=text) if text:
            return "  (that reply was discarded)", "yellow"
        case ev.ToolStarted():
            return f"* {describe(event.name, event.arguments)}", "green"
        case ev.ToolHeld():
            return f"  held: {describe(event.name, event.arguments)}", "magenta"
        case ev.ToolBackgrounded():
            return f"  in the background: {describe(event.name, event.arguments)}", "magenta"
        case ev.ToolFinished() if was_stopped(event):
            return f"  stopped: {describe(event.name, event.arguments)}\n  {changed_by(event)}".rstrip(), "yellow"
        case ev.ToolFinished(is_error=True):
            lines = event.result.splitlines() or [""]
            telling = lines[-1] if label(event.name, event.arguments).kind == "command" else lines[0]
            return f"  {event.name}: {one_line(telling, 160)}\n  {changed_by(event)}".rstrip(), "red"
        case ev.ToolFinished() if changed := changed_by(event):
            return f"  {changed}", "bright_black"
    return None, ""
