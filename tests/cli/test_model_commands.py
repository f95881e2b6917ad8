"""`luff models`, `luff route drill`, and the flags and lines that choose a model."""

import pytest
from support import PNG, SPENT, last, verdict

from luff.testing import Fail

ROUTING = {"strong": ["loopback:big"], "fast": ["loopback:small"]}


async def test_models_shows_health_and_reset_clears_it(luff):
    luff.script([Fail(429, "Daily quota", {"Retry-After": "7200"}), "small", "big"], routing=ROUTING, model={})
    assert (await luff("-p", "task")).out == "small\n"
    big, small = (await luff("models")).out.splitlines()[1:]
    assert ("quota until" in big, "(in 2.0 h)" in big, small.endswith("last resort  healthy")) == (True, True, True)
    assert (await luff("models", "reset", "loopback:big")).code == 0
    assert [row["state"] for row in (await luff("models", "-o", "json")).json] == ["healthy"] * 2
    assert (await luff("-p", "task")).out == "big\n"


async def test_a_change_of_model_from_another_process_ends_a_wait(luff):
    provider = luff.script([SPENT, "other"])
    running = await luff.start("-p", "task", "--on-failure", "wait", "-o", "stream-json")
    await running.until("model.waiting")
    assert (await luff("models", "use", "loopback:other", env={"LUFF_AGENT": "1"})).code == 2
    assert (await luff("models", "use", "loopback:other")).code == 0
    assert ((await running.done()).code, provider.requests[-1]["model"]) == (0, "other")


async def test_a_line_of_standard_input_changes_the_model(luff):
    provider = luff.script(["ok"])
    lines = b'{"type": "model", "model": "nobody:m"}\n{"type": "model", "model": "loopback:other"}\n'
    done = await luff("--input-format", "stream-json", input=lines + b'{"type": "send", "text": "task"}')
    assert (done.code, "no provider 'nobody'" in done.err, provider.requests[0]["model"]) == (0, True, "other")


async def test_a_resumed_session_is_not_moved_by_a_key_that_has_turned_up(luff, serve):
    claude, gemini = serve([verdict("pro"), "one", verdict("pro"), "two"], api="anthropic"), serve([], api="gemini")
    env = {"ANTHROPIC_API_KEY": "key", "ANTHROPIC_BASE_URL": claude.base_url}
    await luff("-p", "task", env=env)
    env |= {"GEMINI_API_KEY": "key", "GOOGLE_GEMINI_BASE_URL": gemini.base_url}
    assert (await luff("-p", "more", "-r", "latest", env=env)).out == "two\n"


async def test_a_drill_tells_what_would_happen_and_does_none_of_it(luff):
    provider = luff.script([], routing=ROUTING, model={})
    attended, unattended = (await luff("route", "drill")).out.split("With nobody to ask")
    assert ("retry_once: use loopback:small" in attended, "loopback:small answers" in unattended) == (True, True)
    everything_down = (await luff("route", "drill", "loopback", "--kind", "capacity", "--on-failure", "switch")).out
    assert (everything_down.count(" fails.\n"), "exit code 3" in everything_down) == (13, True)
    assert (provider.requests, "quota" in (await luff("models")).out) == ([], False)


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["route", "drill", "loopback:bug"], "Did you mean 'loopback:big'"),
        (["models", "reset", "lopback:big"], "Did you mean 'loopback'"),
        (["-p", "task", "-m", "loopback:a,,loopback:b"], "not a chain"),
        (["-p", "task", "--image", "gone.png"], "Cannot read the image gone.png"),
        (["-p", "task", "--image", "."], "not a file"),
        (["-p", "task", "--image", __file__], "not a PNG"),
    ],
)
async def test_a_mistake_is_named(luff, arguments, problem):
    luff.script([], routing=ROUTING, model={})
    done = await luff(*arguments)
    assert (done.code, problem in done.err) == (2, True)


async def test_an_image_goes_with_the_prompt(luff, workspace):
    provider = luff.script(["A dot."])
    (workspace / "shot.png").write_bytes(PNG)
    assert (await luff("-p", "What is this?", "--image", "shot.png")).out == "A dot.\n"
    assert [part["type"] for part in last(provider.requests[0])] == ["image_url", "text"]
