"""Watching all sessions at once: when the list has changed, who needs the user, and what is worth calling them for."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any

from luff.agent import Agent
from luff.presentation.alerts import LONG_TURN_SECONDS
from luff.presentation.status import Listed

SECONDS = 1.0
WATCHED = 50


async def beats(agent: Agent) -> AsyncIterator[dict[str, Any]]:
    before: dict[str, Listed] | None = None
    running_since: dict[str, float] = {}
    while True:
        found = await agent.sessions("", limit=WATCHED, everywhere=True, urgent_first=True)
        now = {each.summary.id: each for each in found}
        if before is None or _as_shown(now) != _as_shown(before):
            alerts = [] if before is None else [_alert(it, before.get(id), running_since) for id, it in now.items()]
            needing = [id for id, each in now.items() if each.needs_user]
            yield {"needing": needing, "alerts": [alert for alert in alerts if alert]}
        running_since = {id: running_since.get(id, time.time()) for id, each in now.items() if each.summary.busy}
        before = now
        await asyncio.sleep(SECONDS)


def _as_shown(sessions: dict[str, Listed]) -> list[tuple[object, ...]]:
    return [(id, it.status, it.activity, it.summary.title, *it.summary.questions) for id, it in sessions.items()]


def _alert(now: Listed, before: Listed | None, running_since: dict[str, float]) -> dict[str, Any] | None:
    summary = now.summary
    has_new_question = bool(summary.questions.keys() - (before.summary.questions if before else ()))
    has_ended = summary.id in running_since and not summary.busy
    was_long = has_ended and time.time() - running_since[summary.id] >= LONG_TURN_SECONDS
    if has_new_question or (has_ended and now.status == "failed") or (was_long and now.status == "completed"):
        return {"session": summary.id, "title": summary.title, "status": now.status, "text": now.activity}
    return None
