"""What sessions of given shapes would cost, under each policy of routing and caching.

Run it with: .venv/bin/python benchmarks/bill.py FILE

Each line of FILE is one session: a JSON list of turns {"easy", "steps"}, where a step is [seconds from the start, input
tokens, output tokens]. An input that shrinks is a compaction. Luff's own state, router, cache policy and statistics
run against a simulated provider and clock, and `easy` stands for the classifier. The terminal is taken to stay open
after the last turn, so the refreshes that are then wasted count too.
"""

import asyncio
import json
import sys
from pathlib import Path
from types import SimpleNamespace

from luff.core import events as ev
from luff.core.conversation import Context, Usage
from luff.core.state.agent import AgentState
from luff.providers.catalogue import Catalogue
from luff.routing import caching, strategies
from luff.routing.fallback import Situation
from luff.routing.health import Health
from luff.selection.models import Models
from luff.selection.route_stats import RouteStats
from luff.selection.router import Router
from luff.settings import schema

STRONG, FAST = "simulated:strong", "simulated:fast"
LIST_PRICE = {"input": 4, "output": 20, "cacheRead": 0.2, "cacheWrite": 5}
HOUR_WRITE_PRICE = 8
SHARE = {STRONG: 1, FAST: 0.5}
DEFAULT_REFRESHES = schema.Settings().model.cache_refreshes


class Provider:
    """It keeps each model's last prompt for `lifetime` seconds from its last use."""

    def __init__(self, lifetime):
        self.lifetime, self.cached, self.bill = lifetime, {}, 0.0

    def serve(self, model, now, tokens, output):
        size, used = self.cached.get(model, (0, 0))
        read = size if now - used < self.lifetime else 0
        self.cached[model] = tokens, now
        write_price = HOUR_WRITE_PRICE if self.lifetime > 300 else LIST_PRICE["cacheWrite"]
        cost = read * LIST_PRICE["cacheRead"] + (tokens - read) * write_price + output * LIST_PRICE["output"]
        self.bill += (cost := cost * SHARE[model] / 1e6)
        return Usage(tokens, output, read, tokens - read, cost)


class Run:
    """One session under one policy."""

    def __init__(self, *, routes, refreshes, weighs_cache=True, lifetime=300):
        prices = {name.partition(":")[2]: {"price": scaled(share)} for name, share in SHARE.items()}
        provider = {"api": "anthropic", "baseUrl": "http://127.0.0.1:9", "models": prices}
        routing = {"strong": [STRONG], "fast": [FAST]}
        self.settings = schema.parse({"providers": {"simulated": provider}, "routing": routing}, "the benchmark")
        self.models = Models(Catalogue(self.settings.providers, {}), lambda question: False, print)
        self.router = Router(self.models, None, SimpleNamespace(in_order=lambda _: [("label", self.label)]), ())
        self.routes, self.refreshes, self.weighs_cache = routes, refreshes, weighs_cache
        self.provider, self.agent, self.events, self.turn = Provider(lifetime), AgentState(), [], None
        self.fast_turns = 0

    async def label(self, request):
        return ev.Opinion("", FAST if self.turn["easy"] and self.routes else STRONG, "as labelled")

    def record(self, now, *events):
        for event in events:
            event.time = now
            self.agent.apply(event)
            self.events.append(event)

    async def play(self, turns):
        chain = self.models.chain("auto", self.settings.routing)
        self.record(0, ev.SessionCreated("", "", ev.Config(chain)), ev.ContextSet(Context(""), ""))
        size = 0
        for self.turn in turns:
            for index, (now, tokens, output) in enumerate(self.turn["steps"]):
                self.wait_until(now)
                if tokens < size:
                    self.provider.cached.clear()
                    self.record(now, ev.ContextSet(Context(""), ""))
                if index == 0:
                    await self.route(now, tokens)
                model, size = self.agent.route.upcoming, tokens
                usage = self.provider.serve(model, now, tokens, output)
                self.record(now, ev.StepStarted(index + 1, model, 10**6), ev.ReplyFinished(model, "", "stop", usage))
            self.record(now, ev.TurnEnded("completed", None, "", Usage()))
        self.wait_until(float("inf"))
        return self

    async def route(self, now, tokens):
        self.record(now, ev.TurnStarted())
        agent = self.agent
        agent.request.miscount += tokens - agent.tokens(agent.request.window)  # The shapes have sizes, and no text.
        if not self.weighs_cache:
            agent.cache.prompts.clear()
        situation = Situation(agent, Health(), self.models.directory, "stop", False, False, now, 0, "")
        self.record(now, *strategies.decided(situation, await self.router.consult(self.settings, situation)))
        self.fast_turns += agent.route.upcoming == FAST

    def wait_until(self, then):
        model = self.agent.route.model
        while prompt := self.agent.cache.prompts.get(model):
            due = caching.refresh_time(prompt, self.provider.lifetime, self.refreshes)
            if due is None or due >= then:
                return
            self.record(due, ev.CacheRefreshed(model, self.provider.serve(model, due, prompt.tokens, 0)))


def scaled(share):
    return {name: price * share for name, price in LIST_PRICE.items()}


async def played(sessions, **policy):
    return [await Run(**policy).play(turns) for turns in sessions]


def bill(runs):
    return sum(run.provider.bill for run in runs)


async def main(file):
    sessions = [json.loads(line) for line in Path(file).read_text("utf-8").splitlines()]
    turns, base = sum(map(len, sessions)), await played(sessions, routes=False, refreshes=0)
    policies = {
        "Strong alone, no refresh": {"routes": False, "refreshes": 0},
        "Auto, blind to the cache, no refresh": {"routes": True, "refreshes": 0, "weighs_cache": False},
        "Strong alone, one-hour cache": {"routes": False, "refreshes": 0, "lifetime": 3600},
        "Strong alone, refreshed": {"routes": False, "refreshes": DEFAULT_REFRESHES},
        **{f"Auto, {most} refreshes": {"routes": True, "refreshes": most} for most in (0, 1, 2, 3, 4, 6, 12)},
    }
    print(f"{len(sessions)} sessions, {turns} turns. The default is {DEFAULT_REFRESHES} refreshes.")
    print(f"{'Policy':38} {'Cost':>6} {'Fast turns':>11} {'Dearer sessions':>16} {'True saving':>12} {'Reported':>9}")
    for name, policy in policies.items():
        runs, alone = await played(sessions, **policy), await played(sessions, **{**policy, "routes": False})
        stats = RouteStats(runs[0].models.catalogue)
        for run in runs:
            await stats.add_session(run.events, since=0)
        dearer = sum(run.provider.bill > other.provider.bill + 1e-9 for run, other in zip(runs, base, strict=True))
        fast = sum(run.fast_turns for run in runs) / turns
        true, reported = 1 - bill(runs) / bill(alone), stats.saving / (bill(runs) + stats.saving)
        print(f"{name:38} {bill(runs) / bill(base):6.3f} {fast:11.0%} {dearer:16} {true:12.1%} {reported:9.1%}")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
