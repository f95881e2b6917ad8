"""`luff route explain` and `luff route eval`: the real router, asked about requests that are never run."""

import contextlib
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path

from luff.agent import Agent
from luff.cli.flags import Flags
from luff.cli.models import Folder
from luff.cli.output import confirm, say, table, write, write_json
from luff.core import events as ev
from luff.core.chain import Chain
from luff.core.events import ApprovalMode, Opinion
from luff.core.inbox import checked_text
from luff.core.state.agent import AgentState
from luff.core.state.messages import Inbox
from luff.core.text import counted
from luff.display import harmless
from luff.errors import UsageError
from luff.routing import scoring, strategies
from luff.routing.fallback import Situation
from luff.routing.strategies import RouteRequest
from luff.selection.health_store import HealthStore
from luff.settings import labelled
from luff.settings.labelled import Row
from luff.store import Store


async def explain(
    store: Store, prompt: str, model: str | None, approval_mode: ApprovalMode | None, output_format: str
) -> None:
    async with _router(store, model) as (agent, chain):
        settings, state = agent.options.settings, AgentState(inbox=Inbox(task=checked_text(prompt)))
        state.apply(ev.SessionCreated("", "explain", ev.Config(chain, approval_mode or settings.approval_mode)))
        health, mode = await HealthStore(store).read(), settings.routing.on_failure
        situation = Situation(
            state,
            health,
            agent.models.directory,
            mode,
            can_ask=True,
            can_save=False,
            now=time.time(),
            jitter=1.0,
            question_id="",
        )
        if chain.fast:
            opinions = await agent.router.consult(settings, situation, every=True)
        else:
            opinions = [*list(strategies.standing(situation))[:2], strategies.default(situation)]
    first = next(index for index, opinion in enumerate(opinions) if opinion.model)
    routed = strategies.decided(situation, opinions[: first + 1])[0]
    assert isinstance(routed, ev.ModelRouted)
    if output_format == "json":
        return write_json(
            {"model": routed.model, "source": routed.source, "reason": routed.reason, "opinions": opinions}
        )
    rows = [
        [
            f"{'→' if index == first else ' '} {each.strategy}",
            each.model or ("failed" if each.failed else "-"),
            f"{each.latency_ms:.0f} ms" if each.latency_ms else "",
            each.reason,
        ]
        for index, each in enumerate(opinions)
    ]
    note = "" if chain.fast else f"\nNo classifier is asked: {_why_not(chain)}"
    verdict = harmless(f"\n{routed.model}, by {routed.source}.{note}\n")
    write(sys.stdout, table([["  STRATEGY", "PICK", "TIME", "REASON"], *rows]) + verdict)
    return None


async def evaluate(store: Store, file: str, output_format: str) -> None:
    rows = labelled.read(Path(file))
    async with _router(store, "auto") as (agent, chain):
        tiers = chain.models[0], chain.fast or "fast"
        by_success = any(row.success for row in rows.values())
        truths = [_truth(row, tiers, by_success, f"{file}, line {number}") for number, row in rows.items()]
        if not truths or (by_success and sum(truths) <= 0):
            why = "the strong model does no better than the fast one in it" if truths else "it has no requests"
            raise UsageError(f"Nothing can be scored on {file}: {why}.")
        heard = [
            await agent.router.classify(agent.options.settings, RouteRequest(row.text, (), *tiers))
            for row in rows.values()
        ]
    if not any(
        opinion.latency_ms and (opinion.model or opinion.score or opinion.failed) for each in heard for opinion in each
    ):
        say("No strategy gave an opinion. `luff route explain PROMPT` says why.")
    picks = [None if not each or not each[-1].model else each[-1].model == tiers[0] for each in heard]
    lengths = [len(row.text) for row in rows.values()]
    failures = [opinion for each in heard for opinion in each if opinion.failed]
    times = sorted(sum(opinion.latency_ms for opinion in each) for each in heard)
    latency = {"median": times[len(times) // 2], "p95": times[len(times) * 95 // 100], "most": times[-1]}
    results: list[scoring.Gain] | list[scoring.Accuracy]
    if by_success:
        results = gains = scoring.gains(truths, list(map(_score, heard, picks)), lengths)
        lines = [["", "APGR"], *([each.router, f"{each.apgr:.3f}"] for each in gains)]
    else:
        results = scores = scoring.accuracies([truth > 0 for truth in truths], picks, lengths)
        lines = [["", "ACCURACY", "HARD SENT TO FAST", "DECIDED", "RIGHT WHEN DECIDED"]]
        lines += [
            [it.router, *map(_share, (it.accuracy, it.hard_to_fast, it.decided, it.right_when_decided))]
            for it in scores
        ]
    if failures:
        say(f"{counted(len(failures), 'answer')} failed. The first, of {failures[0].strategy}: {failures[0].reason}")
    if output_format == "json":
        return write_json({"requests": len(rows), "failures": len(failures), "latency_ms": latency, "routers": results})
    took = f"{latency['median']:.1f} ms at the median and {latency['p95']:.1f} ms at p95"
    write(sys.stdout, f"{table(lines)}\n{counted(len(rows), 'request')}. A decision took {took}.\n")
    return None


@contextlib.asynccontextmanager
async def _router(store: Store, model: str | None) -> AsyncIterator[tuple[Agent, Chain]]:
    chain, agent = Folder().chain(model), Agent.of(Flags().options(lambda text: None, confirm, None), store)
    agent.models.notify = say
    try:
        agent.check(agent.options.settings)
        if chain.auto:
            await agent.router.classifiers.prepare(agent.options.settings.routing)
            await agent.router.classifiers.loaded()
        yield agent, chain
    finally:
        await agent.close()


def _why_not(chain: Chain) -> str:
    return "auto has only one tier. Set routing.strong and routing.fast." if chain.auto else "only auto does that."


def _truth(row: Row, tiers: tuple[str, str], by_success: bool, place: str) -> float:
    """How much better the strong model does."""
    if not by_success and row.tier in ("strong", "fast"):
        return float(row.tier == "strong")
    success = row.success or {}
    strong, fast = (success.get(tier, success.get(name)) for tier, name in zip(("strong", "fast"), tiers, strict=True))
    if strong is None or fast is None:
        wanted = (
            f'a "success" for "strong" and "fast", or {" and ".join(tiers)}'
            if by_success
            else 'a "tier": fast or strong'
        )
        raise UsageError(f"{place} needs {wanted}.")
    return strong - fast


def _score(opinions: list[Opinion], pick: bool | None) -> float:
    if opinions and opinions[-1].score is not None:
        return opinions[-1].score
    return 0.5 if pick is None else float(pick)


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.1%}"
