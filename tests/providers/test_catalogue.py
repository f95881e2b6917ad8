"""Names, keys, tiers, chains and proxies, as settings and the environment give them."""

import os

import pytest

import luff
from luff.providers.catalogue import Catalogue
from luff.providers.grants import Grant
from luff.providers.proxies import proxy_for, system_proxy_for
from luff.providers.target import Target
from luff.routing import policy
from luff.settings import schema


def chain(name="auto", environ=None, **routing):
    settings = schema.parse({"routing": routing}, "settings")
    return policy.chain_for(name, settings.routing, Catalogue({}, environ or {}))


def shape(chain):
    return [(link.model, link.max_attempts, link.last_resort) for link in chain.links]


def test_auto_is_strong_then_fast_of_one_provider_and_never_ends_in_local():
    found = chain(environ={"OPENAI_API_KEY": "k", "GOOGLE_API_KEY": "k"})
    assert shape(found)[1:] == [("gemini:gemini-pro-latest", 3, False), ("gemini:gemini-flash-latest", 10, True)]
    assert (found.auto, found.written, chain().models) == (True, False, ["local"])


def test_one_named_model_is_a_chain_of_one_and_a_plain_list_ends_in_its_last_resort():
    assert shape(chain("a:x")) == [("a:x", 10, True)]
    assert (
        shape(chain("a:x, b:y")) == shape(chain(strong=["a:x"], fast=["b:y"])) == [("a:x", 3, False), ("b:y", 10, True)]
    )


def test_a_tier_that_is_left_out_comes_from_no_other_provider():
    assert chain(environ={"OPENAI_API_KEY": "k"}, strong=["work:big"]).models == ["work:big"]


@pytest.mark.parametrize("flags", [(False, False), (True, True)])
def test_a_chain_has_exactly_one_last_resort(flags):
    with pytest.raises(luff.UsageError, match="exactly one"):
        chain(strong=[{"model": f"a:{i}", "isLastResort": flag} for i, flag in enumerate(flags)])


def test_a_kind_that_is_named_wins_over_its_group():
    (link,) = chain(
        strong=[{"model": "a:x", "isLastResort": True, "actions": {"network": "prompt", "transient": "silent"}}]
    ).links
    assert link.actions == {"rate_limit": "silent", "network": "prompt"}


@pytest.mark.parametrize(
    ("in_use", "models"),
    [("anthropic:claude-opus-5-5", ["haiku", "sonnet", "opus", "opus"]), ("work:big", []), ("local:a/b", [])],
)
def test_helpers_are_the_small_models_of_the_built_in_provider_in_use(in_use, models):
    found = policy.utility_models(schema.Settings(), Catalogue({}, {}), in_use)
    assert [name.split("-")[1] for name in found] == models


@pytest.mark.parametrize(
    ("name", "environ", "url", "window"),
    [
        ("moonshot:kimi-k3", {"MOONSHOT_API_KEY": "k"}, "https://api.moonshot.ai/v1", 1_048_576),
        ("moonshot-cn:kimi-k2.6", {"MOONSHOT_API_KEY": "k"}, "https://api.moonshot.cn/v1", 262_144),
        ("anthropic:claude-haiku-4-5", {"ANTHROPIC_API_KEY": "k"}, "https://api.anthropic.com", 200_000),
        ("anthropic:claude-opus-5-6", {"ANTHROPIC_API_KEY": "k"}, "https://api.anthropic.com", 1_000_000),
        ("ollama:qwen3:4b", {"OLLAMA_HOST": "0.0.0.0"}, "http://127.0.0.1:11434/v1", 128_000),
        ("ollama:qwen3:4b", {"OLLAMA_HOST": "https://box:8443/"}, "https://box:8443/v1", 128_000),
    ],
)
def test_a_built_in_name_has_an_address_and_a_window(name, environ, url, window):
    target = Catalogue({}, environ).target(name)
    assert (target.base_url, target.window) == (url, window)


@pytest.fixture
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("url", "own", "environ", "proxy"),
    [
        ("https://api.example/v1", None, {"HTTPS_PROXY": "gate:3128"}, "http://gate:3128"),
        ("https://api.example/v1", None, {"ALL_PROXY": "http://gate"}, "http://gate"),
        ("https://api.example/v1", None, {"HTTPS_PROXY": "http://gate", "NO_PROXY": ".example"}, None),
        ("https://api.example/v1", "http://own", {"HTTPS_PROXY": "http://gate"}, "http://own"),
        ("https://api.example/v1", "", {"HTTPS_PROXY": "http://gate"}, None),
        *(
            (f"http://{host}", "http://own", {"HTTP_PROXY": "http://gate"}, None)
            for host in ("localhost", "127.0.0.2", "[::1]")
        ),
    ],
)
def test_a_proxy_is_the_providers_or_the_environments_and_never_for_loopback(
    no_proxies, monkeypatch, url, own, environ, proxy
):
    for name, value in environ.items():
        monkeypatch.setenv(name, value)
    declared = {"work": schema.ProviderSettings(api="gemini", base_url=url, proxy=own)}
    assert proxy_for(Catalogue(declared, {}).target("work:m")) == proxy


async def test_a_request_goes_through_the_providers_proxy(start, serve):
    proxy = serve(["Through."])  # A proxy for plain HTTP gets the request itself, so a provider can stand in for one.
    work = {"api": "openai-chat", "baseUrl": "http://provider.invalid/v1", "proxy": proxy.base_url.removesuffix("/v1")}
    rig = await start("work:m", settings={"providers": {"work": work}})
    assert ((await rig.session.run("task")).answer, proxy.headers[0]["host"]) == ("Through.", "provider.invalid")


def test_a_socks_proxy_is_refused_by_the_name_of_its_variable(no_proxies, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://gate:1080")
    with pytest.raises(luff.UsageError, match="ALL_PROXY names a socks5 proxy"):
        system_proxy_for("https://docs.example/page")


def test_a_target_and_a_grant_show_no_secret():
    target = Target("p", "m", "gemini", "https://u:hidden@api.example", "hidden", headers={"x": "hidden"})
    assert "hidden" not in f"{target!r} {target} {Grant('hidden', secrets=('hidden',))!r}"
