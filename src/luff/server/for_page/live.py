"""Where a session stands: all that the page shows besides the transcript."""

import re
from typing import Any

from luff.agent import Agent
from luff.core import attached
from luff.core import events as ev
from luff.core.conversation import Call
from luff.core.receipts import Receipt
from luff.core.state.calls import is_interactive
from luff.core.summary import Summary
from luff.core.text import one_line
from luff.presentation.calls import label
from luff.server import session_info
from luff.server.for_page import meanings
from luff.server.for_page.outline import Outline
from luff.session import Session

_LIMITS = {"max_steps": "steps", "max_time": "time", "max_tokens": "tokens", "max_cost": "cost"}


async def from_summary(agent: Agent, session: Session) -> dict[str, Any]:
    """The part that takes no longer for a long session."""
    summary = await session.summary()
    is_orphaned = summary.turn is not None and not await session.is_attended()
    waiting = await session.waiting() if summary.waiting else []
    return {
        "info": session_info.of(agent, summary, orphaned=is_orphaned),
        "paused": summary.brake.is_paused,
        "stopping": summary.cancelling,
        "can_resume": is_orphaned or (summary.can_resume and not summary.busy and summary.outcome is not None),
        "replying": summary.replying,
        "compacting": summary.compacting,
        "typing_until": summary.brake.typing_until,
        "editing_until": summary.brake.editing_until,
        "chosen_effort": summary.config.effort,
        "after_plan": summary.config.after_plan,
        "waiting": [_waiting(each, summary) for each in waiting if each.origin == "user"],
        "questions": await meanings.explained(await session.questions()),
    }


def from_outline(agent: Agent, outline: Outline) -> dict[str, Any]:
    summary, plans = outline.state.summary, outline.state.main.plans
    return {
        "tasks": plans.tasks,
        "plan_awaits": plans.proposal is not None and summary.config.approval_mode == "plan" and not summary.busy,
        "unstarted": [_named(call) for call in outline.unstarted.values()],
        "jobs": [_named(call) for id, call in outline.jobs.items() if id in summary.jobs],
        "retry": outline.retry,
        "check": outline.check,
        "limit": _lost_limit(agent, outline.ending, summary),
        "changed_at": outline.changed_at,
    }


def _waiting(receipt: Receipt, summary: Summary) -> dict[str, Any]:
    typed, names = attached.split(receipt.text)
    kind, ids = (receipt.obstacle.kind, receipt.obstacle.ids) if receipt.obstacle else ("next_step", ())
    running = summary.running.get(ids[0], "") if kind == "calls" else ""
    subject = running.partition("(")[2].removesuffix(")") or running
    return {
        "id": receipt.id,
        "text": typed[:500],
        "attached": names,
        "when": receipt.when,
        "to": receipt.to,
        "behind": kind,
        "behind_what": one_line(subject, 30) if kind == "calls" else ", ".join(ids),
        "remark": receipt.note or receipt.acknowledgement or "",
        "landed": bool(receipt.holders),
    }


def _named(call: Call) -> dict[str, Any]:
    return {
        "id": call.id,
        "name": call.name,
        "label": label(call.name, call.arguments),
        "interactive": is_interactive(call),
    }


def _lost_limit(agent: Agent, ending: ev.TurnEnded | None, summary: Summary) -> dict[str, Any] | None:
    """The limit that ended the last turn, if it was a flag of another process, and so would not hold here."""
    name = _LIMITS.get(ending.reason or "") if ending else None
    if not (ending and name) or summary.busy or getattr(summary.budget, name) or getattr(agent.options.limits, name):
        return None
    if summary.owner in ev.SERVED and summary.preset:  # The limit may be the preset's, which holds anywhere.
        return None
    amount = re.search(r"limit of \$?([\d,]*\.?\d+(?:e-\d+)?)", ending.error or "")
    return {"id": ending.seq, "name": name, "amount": float(amount[1].replace(",", "")) if amount else None}
