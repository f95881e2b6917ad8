"""What keeps the bill low: a cache that stays alive, a router that weighs it, and effort before another model."""

import asyncio
import itertools

import pytest
from support import as_anthropic, eventually, verdict

import luff as library
from luff.routing import caching
from luff.testing import Fail, call

OPUS, SONNET = "anthropic:claude-opus-5-6", "anthropic:claude-sonnet-5-6"
QUIET = {"steering": {"ack": False}}


def by_model(**scripts):
    steps = {name: iter(script) for name, script in scripts.items()}
    return itertools.repeat(lambda request: next(next(it for name, it in steps.items() if name in request["model"])))


@pytest.fixture
def soon(monkeypatch):
    """A refresh is due as soon as the request before it has ended."""
    monkeypatch.setattr(caching, "MARGIN_SECONDS", 300)


def caching_claude(hosted, refresh=None):
    def respond(request):
        if request["max_tokens"] == 0:
            return refresh or as_anthropic("", cached=50_000)
        return as_anthropic("ok", written=50_000)

    return hosted("anthropic", itertools.repeat(respond))


async def test_an_open_session_refreshes_its_cache_a_bounded_number_of_times_and_counts_that(start, hosted, soon):
    provider, rig = caching_claude(hosted), await start(OPUS)
    await rig.session.ownership.occupy("go")
    third = None
    async for event in rig.session.events(after=0):
        if event.type == "cache.refreshed" and len(provider.requests) == 4:
            third = event
            break
    await rig.close()
    first, *refreshes = provider.requests
    assert refreshes == [first | {"max_tokens": 0, "stream": False}] * 3 and provider.rejections == []
    assert third.usage.cost == pytest.approx(0.01, rel=0.05)


async def test_a_long_call_keeps_the_cache_and_the_turn_pays_for_it(start, hosted, soon):
    def respond(request):
        return as_anthropic("", cached=50_000) if request["max_tokens"] == 0 else next(steps)

    steps = iter([as_anthropic("one", written=50_000), call("change", name="a"), "two"])
    hosted("anthropic", itertools.repeat(respond))
    rig = await start(OPUS, instructions="Be long. " * 2000)
    await rig.session.run("go")
    changing = rig.tools.pause("a")
    await rig.session.send("more")
    turn = (await rig.session.summary()).turn
    await changing.reached()
    await rig.until("cache.refreshed", turn=turn)
    changing.open()
    assert (await rig.until("turn.ended", turn=turn)).usage.cache_read_tokens >= 50_000


def test_none_is_due_if_it_is_off_used_up_or_not_worth_it():
    prompt = caching.CachedPrompt(50_000, used=1000)
    assert caching.refresh_time(prompt, 300, most=3) == 1280
    assert caching.refresh_time(prompt, 300, most=0) is None
    assert caching.refresh_time(caching.CachedPrompt(50_000, 1000, refreshes=3), 300, most=3) is None
    assert caching.refresh_time(caching.CachedPrompt(900, 1000), 300, most=3) is None


async def test_a_closed_session_leaves_nothing_that_could_send_one(start, hosted):
    caching_claude(hosted)
    rig = await start(OPUS)
    await rig.session.run("go")
    await rig.session.ownership.vacated(20)
    assert not [task for task in asyncio.all_tasks() if "CacheKeeper" in repr(task)]


async def test_a_refresh_that_fails_marks_no_model_and_ends_no_turn(start, hosted, soon):
    provider, rig = caching_claude(hosted, refresh=Fail(529)), await start(OPUS)
    await rig.session.ownership.occupy("go")
    await eventually(lambda: len(provider.requests) == 2)
    assert (await rig.session.run("more")).answer == "ok"
    assert not (await rig.agent.health()).marks and not await rig.journal("model.failed")


@pytest.mark.parametrize(("tokens", "source"), [(400_000, "cache"), (1200, "classifier")])
async def test_an_easy_turn_stays_where_a_switch_would_cost_more_than_it_saves(start, hosted, tokens, source):
    opus = [as_anthropic("ok", written=tokens)] * 2
    hosted("anthropic", by_model(opus=opus, sonnet=["ok"], haiku=[verdict("pro"), verdict("flash")]))
    rig = await start(None, settings=QUIET)
    for text in ("hard", "easy"):
        await rig.session.run(text)
    routed = (await rig.journal("model.routed"))[-1]
    assert (routed.source, routed.model) == (source, OPUS if source == "cache" else SONNET)
    assert source != "cache" or "cache would cost more" in routed.reason


async def test_stats_show_a_loss_where_a_switch_wrote_the_cache_again(luff, hosted):
    opus = [as_anthropic("ok", written=100_000)]
    hosted("anthropic", by_model(opus=opus, sonnet=[as_anthropic("ok", written=100_000)]))

    def strategy(request):
        return library.RouteChoice("fast" if request.text == "easy" else "strong", "so")

    async with library.Agent(strategies=[strategy]) as agent:
        session = await agent.session()
        for text in ("hard", "easy"):
            await session.run(text)
    # A read on the strong model is $0.02, and the write on the fast one was $0.25.
    assert (await luff("route", "stats", "-o", "json")).json["saving"] == pytest.approx(-0.23, abs=0.005)
    assert "more than the strong model alone" in (await luff("route", "stats")).out


@pytest.mark.parametrize(("effort", "sonnet_steps"), [(None, 6), ("low", 3)])
async def test_escalation_first_raises_the_effort_unless_the_user_has_fixed_it(start, hosted, effort, sonnet_steps):
    failing = [call("read_file", path=name) for name in "abcdef"]
    provider = hosted("anthropic", by_model(opus=["rescued"], sonnet=failing, haiku=[verdict("flash")]))
    rig = await start(None, effort=effort, settings=QUIET)
    assert (await rig.session.run("go")).answer == "rescued" and provider.rejections == []
    steps = [(each.model, each.effort) for each in await rig.journal("step.started")]
    assert steps == [*[(SONNET, effort)] * 3, *[(SONNET, "xhigh")] * (sonnet_steps - 3), (OPUS, effort)]


NO_RETENTION = Fail(400, "In order to access this model, your organization must have data retention enabled.")
NO_QUOTA = Fail(429, "Quota exceeded for metric: free_tier_requests, limit: 0. Please retry in 20s.")


@pytest.mark.parametrize(
    ("name", "barred", "failure", "used"),
    [
        ("anthropic", ["claude-opus-5-6"], NO_RETENTION, "claude-opus-5-5"),
        ("gemini", ["gemini-4-carbon", "gemini-pro-latest"], NO_QUOTA, "gemini-flash-latest"),
    ],
)
async def test_a_default_that_the_key_may_not_use_leads_on_to_the_next(luff, hosted, name, barred, failure, used):
    def respond(request):
        return failure if request["model"] in barred else "ok" if "tools" in request else verdict("pro")

    provider = hosted(name, itertools.repeat(respond))
    for _ in range(2):
        done = await luff("-p", "go")
        assert (done.code, done.out) == (0, "ok\n") and f"may not use {name}:{barred[0]}" in done.err
    assert [request["model"] for request in provider.requests if "tools" in request] == [*barred, used, used]


async def test_the_router_goes_on_between_the_models_that_are_left(start, hosted):
    scripts = {"opus-5-6": [NO_RETENTION], "opus-5-5": ["hard"], "sonnet": ["easy"]}
    hosted("anthropic", by_model(**scripts, haiku=[verdict("pro"), verdict("flash")]))
    rig = await start(None)
    assert [(await rig.session.run(text)).answer for text in "ab"] == ["hard", "easy"]


async def test_a_model_that_the_user_named_is_not_passed_over(start, hosted):
    hosted("anthropic", [NO_RETENTION])
    result = await (await start(OPUS)).session.run("go")
    assert result.outcome == "failed" and "data retention" in result.error
