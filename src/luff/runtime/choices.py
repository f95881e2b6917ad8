"""Choosing a model: `routing` decides, from what this gathers, and this records the decision."""

import random
import time

import msgspec

from luff.assembly.environment import Environment
from luff.core import events as ev
from luff.core.chain import Chain
from luff.core.moves import Stop
from luff.core.steering import is_stopping
from luff.errors import UsageError
from luff.ids import new_id
from luff.routing import policy, strategies
from luff.routing.fallback import Situation
from luff.runtime.journal import AgentJournal
from luff.selection.health_store import HealthStore
from luff.settings import files


async def choose(
    journal: AgentJournal, environment: Environment, health_store: HealthStore, *, can_ask: bool
) -> Stop | None:
    """Move the turn on by one decision, unless that is to stop it."""
    started, health = time.perf_counter(), await health_store.read()
    seq, agent = journal.seq, journal.agent
    chain = agent.route.chain
    is_the_chain_of_the_settings = chain.auto or ",".join(chain.models) == environment.settings.model.name
    situation = Situation(
        agent=agent,
        health=health,
        directory=environment.models.directory,
        on_failure=environment.settings.routing.on_failure,
        can_ask=can_ask,
        can_save=environment.reads_settings and is_the_chain_of_the_settings,
        now=time.time(),
        jitter=random.random(),
        question_id=new_id(),
    )
    if not agent.route.needs_decision:  # It is to be escalated, or the user chose a model meanwhile.
        await journal.commit(lambda: strategies.escalated(situation, why) if (why := agent.escalation) else [])
        return None
    decision = situation.pass_over_barred()
    if not decision and agent.route.is_routable and not agent.route.routed:
        await _route(journal, environment, situation, started)
        return None
    decision = decision or situation.decide()
    if isinstance(decision.move, Stop):
        return decision.move
    if await journal.append(_timed(decision.move.events, started), after=seq):
        if decision.mark:
            await health_store.mark(*decision.mark)
        if decision.save:
            notices = [ev.Notice(_save(chain, decision.save, environment))]
            await journal.commit(lambda: notices)
    return None


async def _route(journal: AgentJournal, environment: Environment, situation: Situation, started: float) -> None:
    """A cancel ends it, and so does a choice of the user's. A steer does not: it joins the first request."""
    agent = journal.agent
    chain, mode = agent.route.chain, agent.config.approval_mode

    def is_wanted() -> bool:
        unchanged = agent.route.chain == chain and agent.config.approval_mode == mode
        return unchanged and not (agent.route.routed or is_stopping(journal.state, agent))

    async with journal.running(environment.router.consult(environment.settings, situation)) as asking:
        while is_wanted() and not asking.done():
            await journal.pause()
    if is_wanted() and not asking.cancelled():
        opinions = asking.result()
        await journal.commit(lambda: _timed(strategies.decided(situation, opinions), started) if is_wanted() else [])


def _timed(events: list[ev.Event], started: float) -> list[ev.Event]:
    for event in events:
        if isinstance(event, ev.ModelRouted):
            event.latency_ms = round((time.perf_counter() - started) * 1000, 2)
    return events


def _save(chain: Chain, model: str, environment: Environment) -> str:
    values: dict[str, object] = {"model.name": ",".join([*chain.models, model])}
    try:
        if chain.auto:
            strong, fast = msgspec.to_builtins(policy.tiers(files.load_own().routing, environment.models.catalogue))
            values = {"routing.strong": strong, "routing.fast": [*fast, model]}
        return f"Added {model} to {list(values)[-1]} in {files.save(values)}."
    except UsageError as error:
        return f"The chain was not saved. {error}"
