"""What is not finished yet, above the input line; and the status line below it."""

import time

from luff.core import attached
from luff.core.chain import Chain
from luff.core.events import ApprovalMode
from luff.core.state.agent import AgentState
from luff.core.state.messages import Message
from luff.core.summary import one_line
from luff.display import counted, dollars
from luff.terminal import blocks, paint
from luff.terminal.paint import Line
from luff.terminal.transcript import Transcript
from luff.terminal.view import View

REPLY_ROWS, LISTED = 10, 5

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MODES: dict[ApprovalMode, tuple[str, str]] = {
    "plan": ("plan: reads only", "blue"),
    "default": ("asks first", "dim"),
    "auto_edit": ("auto_edit", "green"),
    "yolo": ("yolo", "bold red"),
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
    for call_state in [
        call_state
        for call_state in agent.calls.current
        if call_state.running and call_state.call.name != "run_held" and not call_state.agent
    ][:LISTED]:
        took = blocks.elapsed(now - (call_state.started or now))
        lines.append(blocks.call(spinner(), call_state.call.name, call_state.call.arguments, took, columns))
        lines += blocks.output(view.progress.get(call_state.call.id, "").splitlines()[-3:], columns)
    for child in view.state.subagents:
        note = f"{_subagent_doing(view, child, now)} · {blocks.elapsed(now - child.progress.started)}"
        lines.append(blocks.subagent(spinner(), child.id or "", child.title, note, columns))
    for id, job in list(view.jobs.items())[:LISTED]:
        note = f"job · {blocks.elapsed(now - view.started.get(id, now))}"
        lines.append(blocks.call(("◌", "bold blue"), job.call.name, job.call.arguments, note, columns))
    if view.summary.turn and (item := next((each for each in agent.plans.tasks if each.status == "in_progress"), None)):
        done = sum(each.status in ("completed", "cancelled") for each in agent.plans.tasks)
        lines.append(
            paint.line(
                columns, ("▸ ", "blue"), (f"{done + 1}/{len(agent.plans.tasks)} ", "dim"), one_line(item.text, 200)
            )
        )
    if doing := _doing(view, transcript, now):
        mark = ("?", "bold yellow") if view.state.questions else spinner()
        took = f"  {blocks.elapsed(now - agent.progress.started)} · Esc cancels"
        about = paint.text(doing)
        about.truncate(max(columns - len(took) - 3, 10), overflow="ellipsis")
        lines.append(paint.line(columns, mark, " ", about, (took, "dim")))
    return lines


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
    summary, agent = view.summary, view.main
    running = [call_state for call_state in agent.calls.current if call_state.running]
    others = [str(child.id) for child in view.state.subagents if message.id in child.inbox.waiting]
    if summary.paused or not summary.turn:
        return "with your next message" if summary.paused else "next turn"
    if message.when == "later":
        return "after this turn"
    if others and (message.id not in agent.inbox.waiting or message.to in others):
        cause = f"the step of {', '.join(others)}"
    elif summary.asks(None) == "model" or (summary.questions and message.when == "batch"):
        cause = "your answer"
    elif summary.compacting:
        cause = "the summary"
    elif summary.retrying:
        cause = "the wait for the model"
    elif message.when == "now":
        return "now"
    elif running:
        call = running[0].call
        cause = running[0].agent or f"`{one_line(blocks.subject(call.name, call.arguments) or call.name, 24)}`"
    else:
        cause = "this reply" if summary.replying else "this step"
    return f"after {cause}, {blocks.elapsed(time.time() - message.since)}"


def status(view: View, window: int, mode: ApprovalMode, columns: int) -> list[Line]:
    """On as many lines as it needs."""
    agent, route, cost = view.main, view.main.route, view.totals.cost
    stand_in = route.upcoming not in (route.chain.links[0].model, route.picked)
    items = [
        [
            (route.upcoming, "yellow" if stand_in else ""),
            (f" ({_why(view, route.chain)})", "yellow" if stand_in else "dim"),
        ],
        [_MODES[mode]],
        *([[("sandbox", "green")]] if agent.config.sandbox else []),
        *([[("goal paused" if agent.goal.current.paused else "goal", "blue")]] if agent.goal.current else []),
        [
            (
                f"{agent.tokens(window) / window:.0%} of {blocks.tokens(window)}",
                "yellow" if agent.tokens(window) > window * 0.8 else "dim",
            )
        ],
        *([[(dollars(cost), "dim")]] if cost is not None else []),
        *([[(counted(len(view.jobs), "job"), "blue")]] if view.jobs else []),
    ]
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
    summary, agent = view.summary, view.main
    if not summary.turn:
        return None
    if summary.cancelling:
        return "Stopping"
    if question := next(iter(view.state.questions.values()), None):
        about = "go ahead with the plan?" if question.kind == "plan" else question.text.partition("\n")[0]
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
    if check := next(iter(agent.checks.running.values()), None):
        return f"Checking: {one_line(check.text, 200)}" if check.kind == "until" else f"Running {check.kind} hooks"
    if agent.children:
        return f"Waiting for {counted(len(agent.children), 'subagent')}"
    return "Working" if agent.calls.current or not agent.calls.jobs else "Waiting for a job"


def _subagent_doing(view: View, child: AgentState, now: float) -> str:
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
