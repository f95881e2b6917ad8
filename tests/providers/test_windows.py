"""A model's true window, the one that Luff works to, and replies that the credit does not cover."""

import pytest

from luff.providers.catalogue import Catalogue
from luff.settings import schema
from luff.testing import Fail

LISTED = {"/v1/models": {"data": [{"id": "m"}]}}


def own(host, **more):
    provider = {"api": "openai-chat", "baseUrl": f"{host.url}/v1", **more}
    return {"model": {"name": "own:m"}, "providers": {"own": provider}}


async def windows_of(rig):
    return [event.window for event in await rig.journal("step.started")]


@pytest.fixture
def ollama(front, monkeypatch):
    def ollama(steps, window, *, loaded=False):
        host = front(steps)
        host.window, host.loaded = window, loaded

        def load(request):
            host.loaded = True
            return {"done": True, "done_reason": "load"}

        def running(request):
            return {"models": [{"name": "m:latest", "context_length": host.window}] if host.loaded else []}

        host.pages |= {"/api/ps": running, "/api/generate": load, **LISTED}
        monkeypatch.setenv("OLLAMA_BASE_URL", f"{host.url}/v1")
        return host

    return ollama


@pytest.mark.parametrize(
    ("pages", "window"),
    [
        ({"/v1/models": {"data": [{"id": "x", "max_model_len": 9000}, {"id": "m", "max_model_len": 40_000}]}}, 40_000),
        ({"/v1/models": {"data": [{"id": "m", "context_length": 262_144}]}}, 262_144),
        (LISTED | {"/props": {"default_generation_settings": {"n_ctx": 16_384}}}, 16_384),
        (LISTED | {"/api/v0/models": {"data": [{"id": "m", "loaded_context_length": 8192}]}}, 8192),
        (LISTED | {"/api/ps": {"models": [{"name": "m", "context_length": 65_536}]}}, 65_536),
        (LISTED | {"/api/v0/models": {"data": [{"id": "m", "max_context_length": 8192}]}}, 128_000),
        (LISTED | {"/props": [], "/api/ps": {"models": 3}, "/api/v0/models": {"data": [None]}}, 128_000),
        ({"/v1/models": {"data": [{"id": "m", "max_model_len": "many", "context_length": 0}]}}, 128_000),
    ],
    ids=["vLLM", "OpenRouter", "llama.cpp", "LM Studio", "Ollama", "not loaded", "odd pages", "odd numbers"],
)
async def test_the_server_is_asked_for_the_window_before_the_first_request(start, front, pages, window):
    host = front(["one", "two"], pages=pages)
    rig = await start(None, settings=own(host))
    await rig.session.run("a")
    asked = len(host.seen)
    await rig.session.run("b")
    assert await windows_of(rig) == [window, window] and len(host.seen) == asked + 1
    assert rig.agent.models.directory.facts("own:m").window == window


async def test_a_server_with_no_list_is_asked_once_and_its_redirect_is_not_followed(start, front):
    elsewhere = front([], pages=LISTED)
    host = front(["done"], pages={"/v1/models": (307, {"location": f"{elsewhere.url}/v1/models"})})
    assert (await (await start(None, settings=own(host, apiKey="the-key"))).session.run("go")).answer == "done"
    assert host.paths == ["/v1/models", "/v1/chat/completions"] and elsewhere.seen == []


async def test_a_window_in_the_settings_needs_no_question(start, front):
    host = front(["done"], pages=LISTED)
    rig = await start(None, settings=own(host, models={"m": {"contextWindow": 50_000}}))
    await rig.session.run("go")
    assert host.paths == ["/v1/chat/completions"] and await windows_of(rig) == [50_000]


async def test_the_price_list_has_the_window_of_a_model_that_the_catalogue_lacks(start, hosted):
    hosted("openai", ["done"])
    rig = await start("openai:o3")
    await rig.session.run("go")
    assert await windows_of(rig) == [200_000]


async def test_ollama_is_made_to_load_the_model_so_that_it_names_the_window(start, ollama):
    host = ollama(["done"], 65_536)
    rig = await start("ollama:m")
    await rig.session.run("go")
    assert host.paths == ["/api/ps", "/api/generate", "/api/ps", "/v1/chat/completions"]
    assert "prompt" not in host.posts[0].body and await windows_of(rig) == [65_536]


async def test_a_small_window_is_warned_of_once_with_the_way_to_raise_it(start, ollama):
    ollama(["one", "two"], 16_384, loaded=True)
    rig = await start("ollama:m")
    for text in "ab":
        await rig.session.run(text)
    (notice,) = await rig.journal("notice")
    assert "16,384" in notice.text and "OLLAMA_CONTEXT_LENGTH" in notice.text


async def test_ollama_loads_nothing_for_a_model_that_is_only_a_fallback(start, hosted, ollama):
    hosted("anthropic", ["done"])
    host = ollama([], 65_536)
    await (await start("anthropic:claude-opus-5-6,ollama:m")).session.run("go")
    assert host.seen == []


@pytest.mark.parametrize("models", [{}, {"m": {"contextWindow": 100_000}}])
async def test_a_prompt_that_ollama_would_cut_is_not_sent_until_the_window_is_raised(start, ollama, models):
    host = ollama(["done"], 4096, loaded=True)
    rig = await start("ollama:m", instructions="word " * 4000, settings={"providers": {"ollama": {"models": models}}})
    await rig.session.send("go")
    assert await rig.outcomes() == [("failed", "context_overflow")] and host.posts == []
    assert "OLLAMA_CONTEXT_LENGTH" in (await rig.journal("model.failed"))[0].reason
    host.window = 65_536
    assert (await rig.session.run("again")).answer == "done"


@pytest.mark.parametrize(
    ("name", "working", "true"),
    [
        ("openai:gpt-6.2-sol", 272_000, 922_000),
        ("gemini:gemini-pro-latest", 200_000, 1_048_576),
        ("anthropic:claude-haiku-5-5", 100_000, 1_000_000),
        ("anthropic:claude-opus-5-6", 1_000_000, 1_000_000),
    ],
)
async def test_a_history_is_kept_below_the_size_at_which_its_price_rises(start, hosted, name, working, true):
    hosted(name.partition(":")[0], ["done"])
    rig = await start(name)
    await rig.session.run("go")
    facts = rig.agent.models.directory.facts(name)
    assert await windows_of(rig) == [working] and (facts.working_window, facts.window) == (working, true)


def test_a_window_in_the_settings_overrides_both():
    settings = schema.parse({"providers": {"openai": {"models": {"gpt-6-luna": {"contextWindow": 500_000}}}}}, "")
    target = Catalogue(settings.providers, {"OPENAI_API_KEY": "k"}).target("openai:gpt-6-luna")
    assert (target.working_window, target.window) == (500_000, 500_000)


def short_of_credit(tokens):
    return Fail(
        402, f"This request requires more credits. You requested up to 65536 tokens, but can only afford {tokens}."
    )


async def test_a_request_is_sent_again_with_the_output_that_the_credit_covers(connect):
    rig = await connect([short_of_credit("8,068"), "one", "two"])
    assert [(await rig.session.run(text)).answer for text in "ab"] == ["one", "two"]
    assert [request.get("max_tokens") for request in rig.requests] == [None, 8068, None]
    assert ["8,068" in notice.text for notice in await rig.journal("notice")] == [True]


@pytest.mark.parametrize("affordable", [[300], [8000, 7000]])
async def test_credit_that_is_nearly_gone_or_refused_twice_is_a_spent_quota(connect, affordable):
    rig = await connect([short_of_credit(tokens) for tokens in affordable])
    await rig.session.send("go")
    assert await rig.outcomes() == [("failed", "quota")] and len(rig.requests) == len(affordable)
