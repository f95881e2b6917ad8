"""An outage, rehearsed: the real decisions, on a session that exists only in memory."""

from collections.abc import Callable, Container, Iterator

from luff.core import events as ev
from luff.core.chain import Chain, FailureKind, Scope
from luff.core.moves import Stop
from luff.core.state.agent import AgentState
from luff.core.state.session import SessionState
from luff.routing.fallback import Situation
from luff.routing.health import Health


def rehearse(
    chain: Chain,
    down: Container[str],
    kind: FailureKind,
    health: Health,
    situation: Callable[[AgentState, Health, float], Situation],
    now: float,
) -> Iterator[ev.Event]:
    """The events of one turn in which every request to a model that is `down` fails, up to a reply, a question, a
    wait that the user chose or the turn's end."""
    state = SessionState("drill")
    route = state.main.route
    pending: list[ev.Event] = [ev.SessionCreated("", "drill", ev.Config(chain)), ev.TurnStarted(turn="drill")]
    while True:
        for event in pending:
            event.seq, event.time = state.summary.seq + 1, now
            state.apply(event)
            yield event
        if route.question or route.parkings:
            return
        now = max(now, route.retry_at)
        if route.settled and route.model and not route.failure:
            if route.model not in down:
                yield ev.StepStarted(1, route.model)
                return
            scope: Scope = "credential" if kind == "auth" else "provider" if kind == "network" else "model"
            pending = [ev.ModelFailed(route.model, kind, "rehearsed", scope=scope)]
            continue
        decision = situation(state.main, health, now).decide()
        health = health.marked(*decision.mark, now) if decision.mark else health
        if isinstance(stop := decision.move, Stop):
            yield ev.TurnEnded(stop.outcome, stop.reason, "", state.main.progress.usage, stop.error)
            return
        pending = stop.events
