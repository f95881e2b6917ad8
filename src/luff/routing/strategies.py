"""The router's strategies that need only the session's state, and how their opinions become a decision."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from luff.core import events as ev
from luff.core.conversation import Input, Reply
from luff.core.events import ApprovalMode, Opinion
from luff.core.state.agent import AgentState
from luff.routing.fallback import Situation

RECENT_MESSAGES = 4
EXCEPTION = "router-exception"


class RouteRequest(Struct, frozen=True):
    """What a strategy decides from."""

    text: str
    recent: tuple[tuple[str, str], ...]  # the last messages before it, each as "user" or "assistant" and its text
    strong: str
    fast: str
    approval_mode: ApprovalMode = "default"


class RouteChoice(Struct, frozen=True):
    """`model` is "strong", "fast", or the name of a model of either tier."""

    model: str
    reason: str


Strategy: TypeAlias = Callable[[RouteRequest], RouteChoice | Awaitable[RouteChoice | None] | None]


def request_for(agent: AgentState, steer: str | None = None) -> RouteRequest:
    """Of a turn that is opening, or of a steer. Calls, their results and Luff's own framing are left out."""
    chain, said, recent = agent.route.chain, agent.inbox.said_to_it[-20:], list[tuple[str, str]]()
    text = steer or (said[-1].text if said and agent.inbox.owes_user else agent.inbox.task)
    unplaced = [message.text for message in said if message.text != text]
    for entry in reversed(agent.history.entries[-200:]):
        if isinstance(entry, Reply) and entry.text.strip():
            recent.append(("assistant", entry.text))
        while isinstance(entry, Input) and unplaced and unplaced[-1][:80] in entry.text:
            recent.append(("user", unplaced.pop()))
    earlier = tuple(reversed(recent[:RECENT_MESSAGES]))
    return RouteRequest(text, earlier, chain.models[0], chain.fast or chain.models[0], agent.config.approval_mode)


def standing(situation: Situation) -> Iterator[Opinion]:
    """In order: fallback, override, approval mode and escalation."""
    agent, route = situation.agent, situation.agent.route
    strong, usual = route.chain.models[0], _routed(situation.begin())
    if usual.source == "fallback":
        yield Opinion("fallback", usual.model, usual.reason)
    else:
        yield Opinion("fallback", None, _up(situation))
    if route.pinned or not route.chain.auto:
        yield Opinion("override", route.preferred, "the user chose it")
    else:
        yield Opinion("override", None, "no model is named")
    yield if_available(_on_plans(agent), situation.unavailable)
    if route.unfinished:
        reason = "the last turn was too hard for the fast model, and is unfinished"
        yield if_available(Opinion("escalation", strong, reason), situation.unavailable)
    else:
        yield Opinion("escalation", None, "nothing has gone wrong")


def _on_plans(agent: AgentState) -> Opinion:
    route, plans = agent.route, agent.plans
    if agent.config.approval_mode == "plan" and not agent.id:
        return Opinion("approval-mode", route.chain.models[0], "planning takes the strong model")
    is_just_approved = not plans.tasks and plans.turns_since_approval <= 1
    if plans.approved and (plans.has_open_tasks or is_just_approved):
        fast = None if route.unfinished else route.chain.fast  # What has already proved too hard is not tried again.
        return Opinion("approval-mode", fast, "an approved plan is being carried out")
    return Opinion("approval-mode", None, "no plan is being made or carried out")


def default(situation: Situation) -> Opinion:
    usual = _routed(situation.begin())
    return Opinion(
        "default", situation.agent.route.preferred, usual.reason if usual.source == "default" else "it is first"
    )


def if_available(opinion: Opinion, unavailable: Callable[[str], str | None]) -> Opinion:
    if opinion.model and (why := unavailable(opinion.model)):
        return replace(opinion, model=None, reason=f"it would pick {opinion.model}, which is unavailable ({why})")
    return opinion


def decided(situation: Situation, opinions: Sequence[Opinion]) -> list[ev.Event]:
    """The events that start a turn on what the last of `opinions` says."""
    last = opinions[-1]
    if last.model and last.strategy not in ("fallback", "override", "default", EXCEPTION):
        events = _moved(situation, last.model, last.strategy, last.reason)
    else:
        events = situation.begin()
    routed = _routed(events)
    faults = [f"{each.strategy} failed: {each.reason}" for each in opinions[:-1] if each.failed]
    if last.strategy == EXCEPTION:
        routed.source, routed.reason = EXCEPTION, last.reason
    routed.reason = "; ".join([routed.reason, *faults])
    routed.opinions, routed.failed = tuple(opinions), any(each.failed for each in opinions)
    return events


def escalated(situation: Situation, evidence: str) -> list[ev.Event]:
    """More effort on the same model comes first, where that keeps the cache and the user has not fixed the effort."""
    agent, route = situation.agent, situation.agent.route
    strong, is_planning = route.chain.models[0], agent.config.approval_mode == "plan" and not agent.id
    may_raise = not (route.raised or is_planning or agent.brief.effort or agent.config.effort)
    if may_raise and (effort := situation.directory.facts(route.preferred).traits.cheap_raise(agent.effort)):
        return [ev.EffortRaised(route.preferred, effort, evidence)]
    if why := situation.unavailable(strong):
        return _moved(situation, route.preferred, "escalation", f"{evidence}, but {strong} is unavailable ({why})")
    return _moved(situation, strong, "escalation", evidence)


def _moved(situation: Situation, model: str, source: str, reason: str) -> list[ev.Event]:
    routed = ev.ModelRouted(model, source, reason, latency_ms=0.0, failed=False, picked=True)
    previous = situation.agent.route.model
    if previous is None or previous == model:
        return [routed]
    return [routed, ev.ModelSwitched(model, previous, f"{source}: {reason}", picked=True)]


def _routed(events: list[ev.Event]) -> ev.ModelRouted:
    assert isinstance(events[0], ev.ModelRouted)
    return events[0]


def _up(situation: Situation) -> str:
    model = situation.agent.route.preferred
    why = situation.unavailable(model)
    return f"{model} is unavailable ({why}), and no stand-in is agreed" if why else f"{model} is available"
