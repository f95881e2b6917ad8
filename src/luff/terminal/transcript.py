"""Events as finished blocks, each printed once.

A steer is held back from its delivery until a model has seen it, so that it can be printed with its mark. Nothing else
of the model's can come between the two.
"""

from collections import deque
from collections.abc import Callable

from luff.core import attached, goals
from luff.core import events as ev
from luff.core.events import Event
from luff.core.state.calls import RUN_HELD
from luff.core.text import counted, one_line
from luff.display import clock
from luff.presentation import past, questions
from luff.presentation.calls import Label, label, output_of, was_stopped
from luff.presentation.notices import unmarked_notice
from luff.terminal import blocks, paint
from luff.terminal.markdown import MarkdownStream, render
from luff.terminal.paint import Line
from luff.terminal.view import View

FOLDED_OUTPUT_LINES, FOLDED_DIFF_LINES = 3, 12
UNFOLDED_BLOCKS = 8


class Transcript:
    def __init__(
        self,
        view: View,
        emit: Callable[[list[Line], str], None],
        columns: Callable[[], int],
        preview: Callable[[ev.ToolHeld], ev.Preview | None],
    ) -> None:
        """`emit` gets lines and their group. It puts a blank line before them, unless the last were of that group."""
        self._view, self._emit, self._columns = view, emit, columns
        self._preview = preview
        self.expanded = False
        self.reply = MarkdownStream()
        self.thinking: list[str] = []
        self.unseen: dict[str, ev.MessageDelivered] = {}
        self._thinking_since, self._replies, self._opening = 0.0, 0, False
        self._printed_steers: dict[str, str] = {}  # those without an acknowledgement so far, and their groups
        self._approved_diffs: dict[str, str] = {}
        self._folded: deque[Callable[[], list[Line]]] = deque(maxlen=UNFOLDED_BLOCKS)

    def show(self, event: Event) -> None:
        """The view must not have applied `event` yet."""
        match event:
            case ev.QuestionAsked() | ev.QuestionAnswered() | ev.QuestionWithdrawn():
                self._show_questions(event)
            case ev.MessageAnswered():
                self._show_effect(event)
            case ev.FilesChanged() if event.guarded:
                advice = " /undo takes it back." if past.can_be_undone(event) else ""
                self._emit(blocks.message(("⊘", "bold red"), past.trespass(event) + advice, "red", self._columns()), "")
            case Event(agent=str(agent)):
                self._show_subagent(event, agent)
            case ev.ThinkingDelta():
                self._thinking_since = self._thinking_since if self.thinking else event.time
                self.thinking.append(event.text)
            case ev.TextDelta():
                self._end_thinking(event.time)
                self._emit(self.reply.feed(event.text, self._columns()), self.reply_group)
            case ev.ReplyFinished():
                self._end_reply(event.time)
                self._note("(cut here)" if event.finish == "cut" and event.text.strip() else "", self.reply_group)
                self._replies += 1
            case ev.ReplyDiscarded():
                self._end_reply(event.time)
                self._note("(The reply above is discarded.)" if event.text.strip() else "", self.reply_group)
                self._replies += 1
            case ev.MessageEvent():
                self._show_message(event)
            case ev.ToolFinished(is_error=False) if (
                _label(event).has_own_events and event.call not in self._view.started
            ):
                pass  # Their own events have shown them.
            case ev.ToolAnswered():
                self._show_call(event)
            case ev.TurnStarted() | ev.InputAdded():
                self._opening = isinstance(event, ev.TurnStarted)
            case ev.TurnEnded():
                self._show_end(event)
            case ev.PlanUpdated():
                cause = next((each.text for each in self._view.main.inbox.said if each.id == event.message), "")
                self._emit(blocks.plan(event, cause, self._columns()), "")
            case ev.PlanPresented():
                self._emit([paint.line(None, ("≡ Plan", "bold blue")), [], *render(event.text, self._columns())], "")
            case ev.PlanApproved():
                self._emit([paint.line(None, ("✓ ", "green"), "The plan is approved.")], "")
            case ev.GoalSet() | ev.GoalReported() | ev.CheckFinished():
                self._show_unattended(event)
            case ev.FilesRestored() | ev.SessionRewound() | ev.SessionForked() if text := past.taken_back(event):
                self._emit(blocks.message(("↶", "bold yellow"), text, "", self._columns()), "taken back")
            case ev.Forbidden():
                self._emit(
                    blocks.message(
                        ("⊘", "bold red"),
                        f"Forbidden: {event.rule}",
                        "",
                        self._columns(),
                        "/standing lifts or saves it",
                    ),
                    "",
                )
            case ev.GuideFound():
                self._note(f"Follows {event.path} too.", "calls")
            case ev.Allowed() | ev.Revoked() | ev.WorktreeEntered() | ev.WorktreeLeft():
                self._emit(blocks.message(("○", "dim"), unmarked_notice(event) or "", "dim", self._columns()), "notice")
            case ev.Lifted():
                self._emit(blocks.message(("○", "dim"), f"Lifted: {event.text}", "dim", self._columns()), "")
            case ev.ModelRouted() if event.opinions or event.picked:
                self._emit(blocks.routed(event, self._columns()), "")
            case ev.ModelSwitched(picked=False):
                self._emit(blocks.switch(event, self._columns()), "")
            case ev.SessionRenamed():
                self._note(f"The session is now called: {event.title}", "")
            case ev.EffortRaised():
                self._emit(blocks.raised(event, self._columns()), "")
            case ev.ModelWaiting(parked=True):
                self.warn(f"{event.model}: {event.reason.rstrip('.')}. Waiting until {clock(event.until)}.")
            case ev.ContextRebased() if self._view.main.request.moved_at and not self._view.main.request.basis:
                pass  # The move to another folder has been shown.
            case ev.Notice(text=text) | ev.ContextRebased(reason=text):
                self.warn(text)

    @property
    def reply_group(self) -> str:
        return f"reply {self._replies}"

    def warn(self, text: str) -> None:
        self._emit(blocks.warning(text, self._columns()), "notice")

    def unfold(self) -> None:
        """Print in full what was last folded."""
        folded, self._folded = self._folded, deque(maxlen=UNFOLDED_BLOCKS)
        for whole in folded:
            self._emit(whole(), "")

    def _show_subagent(self, event: Event, agent: str) -> None:
        """What it changes, and what the user must know. Its reads and its words are left to its report."""
        match event:
            case ev.AgentStarted():
                note = " · ".join(
                    filter(None, [event.brief.preset, "reads only" if event.brief.approval_mode == "plan" else None])
                )
                self._emit([blocks.subagent(("◆", "bold blue"), agent, event.title, note, self._columns())], "calls")
            case ev.ToolAnswered() if not _label(event).is_read or getattr(event, "denial", None):
                self._show_call(event)
            case ev.MessageSeen(origin="user") if self._view.addressees.get(event.id) == agent:
                self._show_steer(event, f"to {agent} ✓ seen")
            case ev.MessageSeen(origin="user") | ev.MessageMissed():
                fate = "✓ seen" if isinstance(event, ev.MessageSeen) else "ended first"
                about = f"{agent}: {one_line(attached.split(event.text)[0], 48)}"
                self._emit([paint.line(self._columns(), ("↳ ", "magenta"), (f"{about}  {fate}", "dim"))], "calls")
            case ev.ModelSwitched():
                self._emit(blocks.switch(event, self._columns()), "")
            case ev.Notice():
                self.warn(f"{agent}: {event.text}")
            case ev.WorktreeLeft() if event.note:
                self.warn(f"{agent}: {event.note}")

    def _show_unattended(self, event: Event) -> None:
        columns = self._columns()
        match event:
            case ev.GoalSet(goal=ev.Goal() as goal):
                self._emit(blocks.message(("◎", "bold blue"), f"Goal: {goals.described(goal)}", "blue", columns), "")
            case ev.GoalReported(status="met"):
                self._emit(blocks.message(("✓", "green"), f"Reported as met: {event.text}", "", columns), "")
            case ev.CheckFinished(kind="until", decision="allow" | "continue"):
                passes, command = event.decision == "allow", self._view.main.checks.running[event.id].text
                mark, note = (("✓", "green"), "passes") if passes else (("✗", "red"), "does not pass yet")
                top, lines = [blocks.call(mark, "shell", {"command": command}, note, columns)], event.reason.split("\n")
                shown = blocks.output(lines[-FOLDED_OUTPUT_LINES - 1 : -1], columns)
                self._fold(top + shown, lambda: top + blocks.output(lines, None, ""), "calls")

    def _note(self, text: str, group: str) -> None:
        self._emit([paint.line(self._columns(), (f"  {text}", "dim"))] if text else [], group)

    def _end_reply(self, now: float) -> None:
        self._end_thinking(now)
        self._emit(self.reply.finish(self._columns()), self.reply_group)
        self.reply = MarkdownStream()

    def _end_thinking(self, now: float) -> None:
        if thought := "".join(self.thinking).strip():
            head = f"Thought for {blocks.elapsed(max(now - self._thinking_since, 1))}"

            def whole() -> list[Line]:
                return paint.block(
                    ("∴", "dim"), paint.text((f"{head}\n", "dim"), (thought, "dim italic")), self._columns()
                )

            folded = [paint.line(self._columns(), (f"∴ {head}: {one_line(thought.replace('**', ''), 300)}", "dim"))]
            self._fold(folded, whole, "")
        self.thinking = []

    def _fold(self, folded: list[Line], whole: Callable[[], list[Line]], group: str) -> None:
        self._emit(whole() if self.expanded else folded, group)
        if not self.expanded:
            self._folded.append(whole)

    def _show_message(self, event: ev.MessageEvent) -> None:
        match event:
            case ev.MessageDelivered() if self._view.main.inbox.waiting[event.id].is_relayed:
                pass
            case ev.MessageDelivered(origin="user") if self._opening:
                self._emit(
                    blocks.message(("❯", "bold cyan"), event.text, "bold", self._columns(), self._pinned(event)), ""
                )
            case ev.MessageDelivered(origin="user"):
                self.unseen[event.id] = event
            case ev.MessageDelivered() if event.origin not in ("job", "goal"):
                self._emit(blocks.message(("◇", "dim"), event.text, "dim", self._columns(), f"from {event.origin}"), "")
            case ev.MessageSeen() if event.id in self.unseen:
                self._show_steer(self.unseen.pop(event.id), "✓ seen")
            case ev.MessageAcknowledged() if event.id in self._printed_steers:
                about, group = self._printed_steers.pop(event.id), f"steer {event.id}"
                if event.model:
                    self._emit(
                        paint.block(("↳", "magenta"), paint.text((event.text, "italic dim")), self._columns()), group
                    )
                else:
                    self._emit(
                        [paint.line(self._columns(), ("↳ ", "magenta"), (f"Understood. {about}", "italic dim"))], group
                    )

    def _show_effect(self, event: ev.MessageAnswered) -> None:
        if sentence := self._view.effects.sentence(event.effect):
            steer = one_line(attached.split(event.text)[0], 32)
            about = paint.text((f"After “{steer}”, {event.agent or 'it'} ", "dim"), (f"{sentence}.", "magenta"))
            self._emit(paint.block(("↳", "magenta"), about, self._columns()), "effect")

    def _pinned(self, event: ev.MessageEvent) -> str:
        return "pinned" if event.id in self._view.pinned else ""

    def _show_steer(self, event: ev.MessageEvent, mark: str) -> None:
        acknowledgement, columns = self._view.acknowledgements.get(event.id), self._columns()
        lines = blocks.message(blocks.STEER, event.text, "magenta", columns, f"{self._pinned(event)} {mark}".strip())
        self._emit(lines + blocks.acknowledgement(acknowledgement, columns), f"steer {event.id}")
        if not acknowledgement:
            self._printed_steers[event.id] = one_line(attached.split(event.text)[0], 64)

    def _show_call(self, event: ev.ToolAnswered) -> None:
        def head(mark: tuple[str, str], note: str) -> Line:
            if child := self._view.main.child_for(event.call):
                return blocks.subagent(mark, child.id or "", child.title, note, self._columns())
            return blocks.call(mark, event.name, event.arguments, note, self._columns(), event.agent)

        if isinstance(event, ev.ToolHeld):
            top, held = [head(("‖", "bold yellow"), "held: not run")], event
            self._fold(top, lambda: top + blocks.preview(self._preview(held)), "calls")
        elif isinstance(event, ev.ToolBackgrounded):
            self._emit([head(("◌", "bold blue"), self._how_it_goes_on(event))], "calls")
        elif isinstance(event, ev.ToolFinished) and event.denial is not None:
            self._emit([head(("✗", "red"), "denied"), *blocks.output([event.denial], self._columns())], "calls")
        elif isinstance(event, ev.ToolFinished) and (event.name != RUN_HELD or event.call not in self._view.started):
            note, folded, whole = self._outcome(event)
            top = [head(self._mark_of(event), note)]
            if changed := past.changed_by(event):
                top.append(paint.line(self._columns(), (f"  ± {changed}", "blue")))
            if whole:
                self._fold(top + folded, lambda: top + whole(), "calls")
            else:
                self._emit(top + folded, "calls")

    def _mark_of(self, event: ev.ToolFinished) -> tuple[str, str]:
        if not event.is_error:
            return "●", "green"
        child = self._view.main.child_for(event.call)
        is_a_stopped_subagent = child and child.ending and child.ending.outcome == "cancelled"
        return ("■", "yellow") if was_stopped(event) or is_a_stopped_subagent else ("✗", "red")

    def _how_it_goes_on(self, event: ev.ToolBackgrounded) -> str:
        agent = self._view.agent_of(event)
        if event.call in agent.calls.suspended:
            return "suspended until the model has answered"
        if event.steered and event.call in agent.calls.commands:
            return "goes on in the background · Enter suspends it"
        is_subagent = self._view.main.child_for(event.call) is not None
        if event.steered and not is_subagent:
            return "goes on in the background, and cannot be suspended"
        return "goes on in the background"

    def _outcome(self, event: ev.ToolFinished) -> tuple[str, list[Line], Callable[[], list[Line]] | None]:
        """A note for the call's line, what to show under it, and how to show all if that is not all."""
        columns, about, output = self._columns(), _label(event), output_of(event)
        lines = output.split("\n") if output else []
        notes = ["job ended"] if event.call in self._view.jobs else []
        if was_stopped(event):
            notes.append("stopped")
        if (took := event.time - self._view.started.get(event.call, event.time)) >= 1:
            notes.append(blocks.elapsed(took))
        if (child := self._view.main.child_for(event.call)) and (ended := child.ending):
            lines = (ended.error or ended.answer or "(no report)").strip().split("\n")
            notes.insert(0, counted(child.progress.steps, "step"))
            if event.is_error:
                notes.insert(0, ended.outcome)
        if event.diff:
            was_shown = self._approved_diffs.pop(event.call, None) == event.diff
            changed = [] if was_shown else blocks.diff(event.diff, columns)
            hidden = max(len(changed) - FOLDED_DIFF_LINES, 0)
            whole = (lambda: blocks.diff(event.diff, None)) if hidden else None
            return blocks.diff_size(event.diff), changed[:FOLDED_DIFF_LINES] + self._more(hidden), whole
        if event.exit_code:
            notes.append(f"exit {event.exit_code}")
        if about.is_read and not event.is_error:
            notes, part = ["image" if event.images else counted(len(lines), "line"), *notes], []
        else:
            part = lines[-FOLDED_OUTPUT_LINES:] if about.kind == "command" else lines[:FOLDED_OUTPUT_LINES]
        shown = blocks.output(part, columns) + (self._more(len(lines) - len(part)) if part else [])
        is_all = len(part) == len(lines) and all(len(line) < columns - 5 for line in lines)
        return " · ".join(notes), shown, None if is_all else lambda: blocks.output(lines, None, "")

    def _more(self, count: int) -> list[Line]:
        return [paint.line(self._columns(), (f"  … {counted(count, 'more line')} (Ctrl+O)", "dim"))] if count else []

    def _show_questions(self, event: ev.QuestionAsked | ev.QuestionAnswered | ev.QuestionWithdrawn) -> None:
        """The menu answers the oldest question, so only that one is printed: the user approves what they last read."""
        waiting = list(self._view.state.questions.values())
        if not waiting and isinstance(event, ev.QuestionAsked):
            self._show_question(event)
        elif waiting and waiting[0].id == event.id:
            if isinstance(event, ev.QuestionAnswered):
                whom = f" {event.agent}" if event.agent else ""
                self._note(f"Answered{whom}: {event.answer}", f"question {event.id}")
            for question in waiting[1:2]:
                self._show_question(question)

    def _show_question(self, event: ev.QuestionAsked) -> None:
        if event.kind == "plan":
            return None
        if (preview := questions.preview(event)) and preview.kind == "diff":
            self._approved_diffs[event.call or ""] = preview.text
        return self._emit(blocks.question(event, self._columns()), f"question {event.id}")

    def _show_end(self, event: ev.TurnEnded) -> None:
        while self.unseen:
            self._show_steer(self.unseen.pop(next(iter(self.unseen))), "delivered, not seen yet")
        if event.outcome == "cancelled":
            self._emit(
                [paint.line(self._columns(), ("■ Cancelled.", "yellow"), ("  /continue goes on from here.", "dim"))], ""
            )
        elif event.outcome == "failed":
            is_limit = (event.reason or "").startswith("max_")
            advice = (
                "/continue goes on with a fresh budget, and /budget changes it."
                if is_limit
                else "/continue tries again."
            )
            about = paint.text((event.error or "The turn failed.", "red"), (f"\n{advice}", "dim"))
            self._emit(paint.block(("✗", "bold red"), about, self._columns()), "")


def _label(event: ev.ToolEvent) -> Label:
    return label(event.name, event.arguments)
