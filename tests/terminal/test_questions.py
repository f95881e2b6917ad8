"""Questions in the terminal, and the first run."""

import json
import stat
import sys

import pytest
from support import SPENT, Cast, last

from luff.testing import Fail, Gate, call

WRITE = call("write_file", path="marker", content="harmless\n")


async def choose(screen, downs=1):
    await screen.until("↓ to choose")
    await screen.press(*["Down"] * downs, "Enter")


async def test_typing_through_an_approval_is_a_message(terminal, workspace):
    screen = await terminal([[gate := Gate(), WRITE], "Listening."])
    await screen.send("the task")
    await screen.type("ye")
    gate.open()
    await screen.until("1 + harmless")
    await screen.press("Down")
    await screen.send("s 1 more thing")
    await screen.until("Listening.")
    assert ("yes 1 more thing" in last(screen.provider.requests[1]), (workspace / "marker").exists()) == (True, False)


async def test_a_bare_enter_answers_nothing_and_a_batch_steer_lands_after_the_approval(terminal, workspace):
    screen = await terminal([WRITE, "Both done."], settings={"steering": {"default": "batch"}})
    await screen.send("the task")
    await screen.until("↓ to choose")
    await screen.press("Enter", "Enter")
    await screen.send("then tidy up")
    await screen.until("after your answer")
    await screen.type("a draft")
    assert not (workspace / "marker").exists()
    await choose(screen)
    text = await screen.until("Both done.")
    assert ("↪ then tidy up  ✓ seen" in text, await screen.draft(), (workspace / "marker").exists()) == (
        True,
        "a draft",
        True,
    )
    assert "then tidy up" in last(screen.provider.requests[1])


@pytest.mark.parametrize(("downs", "lasts"), [(2, False), (3, True)], ids=["session", "project"])
async def test_always_allow(terminal, luff, workspace, downs, lasts):
    command = call("shell", command="sed -i s/a/aa/ log")
    (workspace / "log").write_text("a")
    screen = await terminal([command, command, "Twice.", command, "Thrice."])
    await screen.send("the task")
    await screen.until("│ sed -i s/a/aa/ log")
    await choose(screen, downs)
    await screen.until("Twice.")
    await luff("-p", "in another session")
    assert (workspace / "log").read_text() == "a" * (3 + lasts)


async def test_a_denial_can_have_a_reason(terminal):
    screen = await terminal([WRITE, "I see."])
    await screen.send("the task")
    await screen.until("↓ to choose")
    await screen.send("/deny wrong folder")
    await screen.until("I see.")
    assert "wrong folder" in last(screen.provider.requests[1])


async def test_after_a_fallback_the_status_line_has_the_real_model_its_window_and_its_cost(terminal, luff):
    provider = luff.script([SPENT, "From the small one."])
    settings = provider.settings | {"model": {"name": "loopback:big,loopback:small"}}
    settings["providers"]["loopback"]["models"] = {
        "small": {"contextWindow": 32_000, "price": {"input": 1000, "output": 0}}
    }
    luff.configure(settings)
    screen = await terminal(None)
    await screen.send("the task")
    await screen.until("loopback:big failed (quota)")
    await choose(screen)
    await screen.until("From the small one.")
    status = (await screen.idle()).splitlines()[-1]
    assert all(part in status for part in ("loopback:small (fallback: quota on big)", "of 32k", " · $"))


async def test_a_wait_counts_down_and_a_change_of_model_ends_it(terminal):
    screen = await terminal([Fail(429, "Later", {"Retry-After": "3000"}), "From the other."], "--on-failure", "wait")
    await screen.send("the task")
    await screen.until("retry in 49 min")
    await screen.send("/model loopback:other")
    await screen.until("From the other.")


async def test_the_first_run_takes_a_key_and_keeps_it_private(terminal, serve, home):
    claude = serve(["Hello."], api="anthropic")
    screen = await terminal(None, env={"ANTHROPIC_BASE_URL": claude.base_url}, ready="Paste a key")
    await screen.press("Enter")
    await screen.until("Whose key?")
    await screen.send("anthropic")
    await screen.until("Key for anthropic")
    await screen.write(b"\x1b[200~sk-very-secret\n\x1b[201~")
    assert "secret" not in await screen.until("•" * 14)
    await screen.press("Enter")
    await screen.until("claude-opus-5-6 (auto)")
    await screen.send("hi")
    assert "secret" not in await screen.until("Hello.") + (home / "history.jsonl").read_text()
    assert (claude.headers[0]["x-api-key"], stat.S_IMODE((home / "settings.json").stat().st_mode)) == (
        "sk-very-secret",
        0o600,
    )


async def test_the_first_run_takes_a_url_and_asks_again_after_a_bad_one(terminal, serve):
    server = serve(["Hello."])
    screen = await terminal(None, "hi", ready="Paste a key")
    for steps in (
        [("localhost:1", "must be an http")],
        [(server.base_url, "Which API"), ("", "model's name"), ("tiny", "Its key"), ("", "Hello.")],
    ):
        await screen.until("Paste a key")
        for text, following in [("url", "Base URL"), *steps]:
            await screen.type(text)
            await screen.press("Enter")
            await screen.until(following)


async def test_leaving_the_first_run_says_what_to_do(terminal):
    screen = await terminal(None, ready="Paste a key")
    await screen.press("Escape")
    assert "No model was chosen" in await screen.until("exit 3, sane")


@pytest.mark.parametrize("downs", [1, 2], ids=["agreed", "declined"])
async def test_with_several_keys_a_chain_is_proposed_once(terminal, serve, luff, downs):
    unused = serve([]).base_url
    env = {"ANTHROPIC_API_KEY": "a", "OPENAI_API_KEY": "b", "ANTHROPIC_BASE_URL": unused, "OPENAI_BASE_URL": unused}
    screen = await terminal(None, env=env, ready="Chain your providers?")
    await choose(screen, downs)
    await screen.until("(auto)")
    rows = (await luff("models", "-o", "json", env=env)).json
    assert any(row["model"].startswith("openai") for row in rows if row["chain"] == "auto") == (downs == 1)
    assert "Chain your" not in await (await terminal(None, env=env)).text()


@pytest.mark.parametrize("trusted", [False, True])
async def test_a_folder_with_settings_asks_once(terminal, workspace, trusted):
    (workspace / ".luff").mkdir()
    (workspace / ".luff" / "settings.json").write_text(json.dumps({"model": {"name": "loopback:projects"}}))
    screen = await terminal([], ready="Trust this project's settings?")
    await choose(screen, 1 + trusted)
    again = await screen.until("(chosen)") and await terminal([])
    text = await again.until("(chosen)")
    assert ("Trust this" in text, "loopback:projects (chosen)" in text) == (False, trusted)


async def test_down_and_enter_that_are_meant_for_something_else_answer_nothing(terminal, workspace):
    screen = await terminal([WRITE])
    await screen.send("the task")
    await screen.until("↓ to choose")
    await screen.send("queued", "Tab")
    await screen.until("⇥ queued")
    await screen.press("Up", "Down", "!", "Enter")
    await screen.until("⇥ queued!")
    await screen.press("Up", "Down", "Enter", "C-q", "Down", "Enter")
    await screen.until("Waiting messages")
    await screen.press("Escape")
    await screen.until("↓ to choose")
    await screen.send("/stats")
    await screen.until("0 calls")
    assert not (workspace / "marker").exists()


async def test_a_plan_is_shown_with_the_steer_that_changed_it_and_is_edited(terminal, workspace, tmp_path):
    (editor := tmp_path / "editor.py").write_text(
        "import sys\nwith open(sys.argv[1], 'a') as file:\n    file.write('Edited!')"
    )
    steps = [
        call("update_plan", items=["Read"]),
        call("ask_user", question="Which runner?", options=["pytest"]),
        call("update_plan", items=["Read", "Add tests"], change="ADD_TASK"),
        call("present_plan", plan="# Steps"),
        WRITE,
        "Built.",
    ]
    screen = await terminal(steps, "--approval-mode", "auto_edit", env={"EDITOR": f"{sys.executable} {editor}"})
    await screen.send("/plan the task")
    await screen.until("Leave it to the agent")
    await screen.send("nose, with tests")
    text = await screen.until("Edit it, then approve")
    assert ("ADD_TASK: ↪ nose, with tests" in text, "○ Add tests  added" in text, "plan: reads only" in text) == (
        True,
        True,
        True,
    )
    await choose(screen, 2)
    await screen.until("Built.")
    assert ("Edited!" in str(screen.provider.requests[4]), (workspace / "marker").exists()) == (True, True)


async def test_of_several_approvals_only_the_one_being_answered_is_shown(terminal, workspace):
    gate = Gate()
    cast = Cast(
        [[call("delegate", task="alpha"), call("delegate", task="beta")], "All done"],
        alpha=[call("shell", command="touch first"), "A"],
        beta=[[gate, call("shell", command="touch second")], "B"],
    )
    term = await terminal(cast, "go", ready="touch first")
    gate.open()
    assert "touch second" not in await term.until(lambda text: text.count("asks you") == 2)
    await term.send("/deny")
    assert "Answered a1: deny" in await term.until("touch second")
    await term.press("Down", "Enter")
    await term.until("All done")
    assert [path.name for path in workspace.iterdir()] == ["second"]
