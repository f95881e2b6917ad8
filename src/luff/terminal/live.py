"""What is not finished yet, above the input line; and the status line below it."""

import time

from luff.core import attached, calls
from luff.core.chain import Chain
from luff.core.events import ApprovalMode
from luff.core.state.agent import AgentState
from luff.core.state.messages import Message
from luff.core.text import counted, one_line
from luff.core.waiting import obstacle
from luff.display import dollars
from luff.presentation.calls import label
from luff.presentation.questions import heading
from luff.terminal import blocks, paint
from luff.terminal.paint import Line
from luff.terminal.transcript import Transcript
from luff.terminal.view import View

REPLY_ROWS, LISTED = 10, 5

HELD = ("‖", "bold yellow")
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MODES: dict[ApprovalMode, tuple[str, str]] = {
    "plan": ("plan: reads only", "blue"),
    "default": ("asks first", "dim"),
    "auto_edit": ("auto_edit", "green"),
    "yolo": ("yolo", "bold red"),
}
_NOT_SOON = {
    "pause": "after the pause",
    "resume": "with your next message",
    "next_turn": "next turn",
    "end_of_turn": "after this turn",
}
_CAUSES = {
    "model_answer": "your answer",
    "answer": "your answer",
    "summary": "the summary",
    "retry": "the wait for the model",
    "reply": "this reply",
}


def spinner() -> tuple[str, str]:
    return _SPINNER[int(time.time() * 10) % len(_SPINNER)], "cyan"


def reply(transcript: Transcript, columns: int, rows: int) -> list[Line]:
    return transcript.reply.unfinished(columns)[-min(rows, REPLY_ROWS) :] if rows > 0 else []


def work(view: View, transcript: Transcript, columns: int) -> list[Line]:
    """Steers on their way to the model, running calls, jobs, and what the turn is doing."""
    lines, agent, now = list[Line](), view.main, time.time()
    for event in list(transcript.unseen.values())[-LISTED:]:
        lines.append(_message_line(event.text, blocks.STEER, "delivered", columns))
    for call_state in [each for each in calls.working(agent) if not each.agent][:LISTED]:
        took = blocks.elapsed(now - (call_state.started or now))
        mark, note = _as_braked(view, call_state.call.id) or (spinner(), took)
        lines.append(blocks.call(mark, call_state.call.name, call_state.call.arguments, note, columns))
        lines += blocks.output(view.progress.get(call_state.call.id, "").splitlines()[-3:], columns)
    for child in view.state.subagents:
        note = f"{_subagent_doing(view, child, now)} · {blocks.elapsed(now - child.progress.started)}"
        lines.append(blocks.subagent(spinner(), child.id or "", child.title, note, columns))
    for id, job in list(view.jobs.items())[:LISTED]:
        took = blocks.elapsed(now - view.started.get(id, now))
        mark, note = _as_braked(view, id) or (
            ("◌", "bold blue"),
            f"job · {took}{' · /jobs types into it' if job.is_interactive else ''}",
        )
        lines.append(blocks.call(mark, job.call.name, job.call.arguments, note, columns))
        if job.is_interactive:
            lines += blocks.output(view.progress.get(id, "").splitlines()[-3:], columns)
    if any(each.calls.suspended for each in (agent, *view.state.subagents)):
        lines.append(
            paint.line(columns, ("  Work that a command has given to a daemon, such as Docker, goes on.", "dim"))
        )
    if view.summary.turn and (item := next((each for each in agent.plans.tasks if each.status == "in_progress"), None)):
        done = sum(each.status in ("completed", "cancelled") for each in agent.plans.tasks)
        lines.append(
            paint.line(
                columns, ("▸ ", "blue"), (f"{done + 1}/{len(agent.plans.tasks)} ", "dim"), one_line(item.text, 200)
            )
        )
    if braking := _braking(view, now, columns):
        lines += braking
    elif doing := _doing(view, transcript, now):
        mark = ("?", "bold yellow") if view.state.questions else spinner()
        since = next((question.time for question in view.state.questions.values()), agent.progress.started)
        took = f"  {blocks.elapsed(now - since)} · Esc cancels"
        about = paint.text(doing)
        about.truncate(max(columns - len(took) - 3, 10), overflow="ellipsis")
        lines.append(paint.line(columns, mark, " ", about, (took, "dim")))
    return lines


def _as_braked(view: View, call: str) -> tuple[tuple[str, str], str] | None:
    """The mark and the note of a running call that the user has suspended, or has tried to."""
    agents = (view.main, *view.state.subagents)
    if any(call in each.calls.suspended for each in agents):
        return HELD, "suspended"
    if view.summary.brake.is_paused and not any(call in each.calls.commands for each in agents):
        return spinner(), "cannot be suspended"
    return None


def _braking(view: View, now: float, columns: int) -> list[Line]:
    """The pause or the typing that holds the work back, with the calls that wait for it."""
    brake, summary = view.summary.brake, view.summary
    if brake.is_paused:
        why = [("Paused", "bold"), ("  Ctrl+P goes on · Esc cancels", "dim")]
    elif summary.turn and not summary.cancelling and not view.state.questions and now < brake.typing_until:
        left = blocks.elapsed(brake.typing_until - now + 0.999)
        why = [("Changes wait while you type", ""), (f"  {left} · Esc cancels", "dim")]
    else:
        return []
    pending = [(agent.id, each.call) for agent in (view.main, *view.state.subagents) for each in agent.calls.pending]
    lines = [blocks.call(HELD, call.name, call.arguments, "waits", columns, agent) for agent, call in pending[:LISTED]]
    if len(pending) > LISTED:
        lines.append(paint.line(columns, (f"  and {len(pending) - LISTED:,} more", "dim")))
    return [*lines, paint.line(columns, HELD, " ", *why)]


def waiting(view: View, columns: int) -> list[Line]:
    messages, lines = view.waiting, list[Line]()
    for message in messages[:LISTED]:
        mark = ("⇥", "bold blue") if message.when == "later" else blocks.STEER
        lines.append(_message_line(message.text, mark, waits_for(view, message), columns))
        if (acknowledgement := view.acknowledgements.get(message.id)) and acknowledgement.model:
            lines.append(paint.line(columns, (f"  {acknowledgement.text}", "italic dim")))
    if len(messages) > LISTED:
        lines.append(paint.line(columns, (f"  and {len(messages) - LISTED:,} more: Ctrl+Q lists them", "dim")))
    return lines


def waits_for(view: View, message: Message) -> str:
    found = obstacle(view.summary, message.when, view.awaiting(message), "running")
    if found.kind in _NOT_SOON:
        return _NOT_SOON[found.kind]
    if found.kind == "next_step" and message.when == "now":
        return "now"
    if found.kind == "subagents":
        cause = f"the step of {', '.join(found.ids)}"
    elif found.kind == "calls" and (first := view.main.calls.find(found.ids[0])):
        subject = label(first.call.name, first.call.arguments).subject or first.call.name
        cause = first.agent or f"`{one_line(subject, 24)}`"
    else:
        cause = _CAUSES.get(found.kind, "this step")
    return f"after {cause}, {blocks.elapsed(time.time() - message.since)}"


def status(view: View, window: int, mode: ApprovalMode, columns: int) -> list[Line]:
    """On as many lines as it needs."""
    agent, route, cost = view.main, view.main.route, view.totals.cost
    stand_in = route.upcoming not in (route.chain.links[0].model, route.picked)
    fullness = agent.tokens(window) / window
    model = (route.upcoming, "yellow" if stand_in else "")
    why = (f" ({_why(view, route.chain)})", "yellow" if stand_in else "dim")
    effort = [[(f"{agent.effort} effort", "dim")]] if agent.effort else []
    items = [[model, why], *effort, [_MODES[mode]]]
    if agent.config.sandbox:
        items.append([("sandbox", "green")])
    if agent.goal.current:
        items.append([("goal paused" if agent.goal.current.paused else "goal", "blue")])
    items.append([(f"{fullness:.0%} of {blocks.tokens(window)}", "yellow" if fullness > 0.8 else "dim")])
    if cost is not None:
        items.append([(dollars(cost), "dim")])
    if view.jobs:
        items.append([(counted(len(view.jobs), "job"), "blue")])
    if view.summary.turn and (left := route.retry_at - time.time()) > 0:
        items.append([(f"retry in {blocks.elapsed(left + 0.999)}", "yellow")])
    rows: list[list[tuple[str, str]]] = []
    for item in items:
        if rows and paint.text(*rows[-1], " · ", *item).cell_len < columns:
            rows[-1] += [(" · ", "dim"), *item]
        else:
            rows.append([("  ", ""), *item])
    return [paint.line(columns, *row) for row in rows]


def _why(view: View, chain: Chain) -> str:
    route, switch = view.main.route, view.switch
    if route.is_routable and not route.routed and view.summary.turn:
        return "auto: choosing"
    if route.upcoming == route.picked and not route.pinned:
        return "auto: fast" if route.is_saving else "auto: escalated" if route.escalated else "auto: strong"
    if route.upcoming == chain.links[0].model and not route.pinned:
        return "auto" if chain.auto else "chosen"
    cause = (
        f"{switch.kind} on {switch.previous.partition(':')[2]}" if switch and switch.kind else "first is unavailable"
    )
    return f"{'kept' if route.pinned == route.upcoming else 'fallback'}: {cause}"


def _doing(view: View, transcript: Transcript, now: float) -> str | None:
    """What the turn is doing. Of several things, it names the one that the user most needs to know."""
    summary, agent = view.summary, view.main
    if not summary.turn:
        return None
    if summary.cancelling:
        return "Stopping"
    if question := next(iter(view.state.questions.values()), None):
        about = "go ahead with the plan?" if question.kind == "plan" else heading(question).partition("\n")[0]
        return f"Waiting for your answer{f' to {question.agent}' if question.agent else ''}: {one_line(about, 200)}"
    if summary.compacting:
        return "Summarising the conversation"
    if view.wait and now < agent.route.retry_at:
        return f"Retrying: {view.wait.reason}"
    if transcript.thinking:
        latest = "".join(transcript.thinking[-20:]).replace("**", "").strip().rpartition("\n")[2]
        return f"Thinking: {one_line(latest[-200:], 200)}"
    if summary.replying:
        return "Writing" if agent.request.draft else "Waiting for the model"
    if "output" in agent.checks.running:
        return "Checking the answer"
    if check := next(iter(agent.checks.running.values()), None):
        return f"Checking: {one_line(check.text, 200)}" if check.kind == "until" else f"Running {check.kind} hooks"
    if agent.children:
        return f"Waiting for {counted(len(agent.children), 'subagent')}"
    return "Working" if agent.calls.current or not agent.calls.jobs else "Waiting for a job"


def _subagent_doing(view: View, child: AgentState, now: float) -> str:
    if view.summary.brake.is_paused:
        return "paused"
    if view.summary.asks(child.id):
        return "asks you"
    if now < child.route.retry_at:
        return f"retry in {blocks.elapsed(child.route.retry_at - now + 0.999)}"
    call = next((call_state.call for call_state in child.calls.current if call_state.running), None)
    return blocks.doing(call.name, call.arguments) if call else f"step {max(child.progress.steps, 1)}"


def _message_line(text: str, mark: tuple[str, str], note: str, columns: int) -> Line:
    about = paint.text((one_line(attached.split(text)[0], 300), mark[1].removeprefix("bold ")))
    about.truncate(max(columns - paint.text(note).cell_len - 5, 10), overflow="ellipsis")
    return paint.line(columns, mark, " ", about, (f"  {note}", "dim"))
