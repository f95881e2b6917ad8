"""The slash commands."""

import json

from support import IMPATIENT, Cast, everything, last

from luff.testing import Gate, call


async def test_commands_complete_and_an_unknown_one_is_not_sent(terminal):
    screen = await terminal(["ok"])
    await screen.type("/he")
    await screen.press("Tab")
    await screen.until_draft("/help")
    await screen.press("Enter")
    await screen.until("Next approval mode")
    await screen.type("/setings")
    await screen.press("Enter")
    await screen.until("Did you mean '/settings'?")
    await screen.until_draft("/setings")
    await screen.press("C-c")
    await screen.send("/usr/bin/env is missing")
    await screen.until("  ok")
    assert len(screen.provider.requests) == 1


async def test_a_setting_is_searched_applied_in_mid_turn_and_saved_with_the_comments(terminal, luff, home):
    provider = luff.script([["Working.", Gate()]])
    (home / "settings.json").write_text("// mine\n" + json.dumps(provider.settings))
    screen = await terminal(None)
    await screen.send("the task")
    await screen.send("/settings")
    await screen.until("steering.patience")
    await screen.send("model steering")
    await screen.until("current")
    await screen.send("false")
    await screen.until("Saved experimental.modelSteering = false")
    await screen.send("a steer")
    await screen.until("⇥ a steer  after this turn")
    assert (home / "settings.json").read_text().startswith("// mine")


async def test_a_value_that_would_break_the_settings_is_not_saved(terminal, home):
    screen = await terminal([])
    before = (home / "settings.json").read_text()
    for key, value, problem in [
        ("patience", "-1", ">= 0"),
        ("deny", "shel(rm *)", "Did you mean"),
        ("model.name", "no:m", "no provider"),
    ]:
        await screen.send(f"/settings {key}")
        await screen.until("Type to search")
        await screen.press("Enter")
        await screen.until("Enter saves")
        await screen.press("C-u")
        await screen.send(value)
        await screen.until(problem)
    assert (home / "settings.json").read_text() == before


async def test_a_side_question_touches_neither_the_turn_nor_its_history(terminal, workspace):
    steps = [call("shell", command="until [ -e go ]; do sleep 0.05; done"), "On the side.", "Finished."]
    screen = await terminal(steps, "--approval-mode", "yolo")
    await screen.send("the task")
    await screen.until("Run until")
    await screen.send("/btw which port is it?")
    assert "background" not in await screen.until("On the side.")
    (workspace / "go").touch()
    await screen.until("Finished.")
    first, aside, final = screen.provider.requests
    assert ("which port" in last(aside), aside["tools"], screen.provider.rejections) == (True, first["tools"], [])
    assert "port" not in everything(final)


async def test_a_job_is_listed_and_stopped(terminal):
    screen = await terminal(
        [call("shell", command="sleep 600", background=True), "Serving.", "It ended."], "--allow", "shell"
    )
    await screen.send("the task")
    await screen.until("Serving.")
    await screen.send("/jobs")
    await screen.until("── Jobs")
    await screen.press("Enter")
    await screen.until("Stop it")
    await screen.press("Down", "Enter")
    await screen.until("job ended")
    await screen.until_gone("1 job")


async def test_new_resume_stats_and_copy(terminal, luff):
    screen = await terminal(["The first answer.", "The second answer.", "Back."])
    await screen.tmux("set", "-g", "set-clipboard", "on")
    await screen.send("first task")
    await screen.until("The first answer.")
    await screen.idle()
    await screen.send("/new")
    await screen.send("second task")
    await screen.until("The second answer.")
    await screen.idle()
    await screen.send("/resume")
    await screen.until("── Sessions")
    await screen.press("Enter")
    await screen.until(lambda text: text.count("The first answer.") == 2)
    await screen.send("/copy")
    await screen.until("copy 17 characters")
    assert await screen.tmux("show-buffer") == "The first answer."
    await screen.send("/stats")
    await screen.until("1 turn, 1 step")
    await screen.send("more")
    await screen.until("Back.")
    assert "second" not in everything(screen.provider.requests[-1])


async def test_the_model_is_picked_from_a_list(terminal, luff):
    provider = luff.script(["ok"])
    settings = provider.settings
    settings["providers"]["loopback"]["models"] = {"huge": {}}
    luff.configure(settings)
    screen = await terminal(None)
    await screen.send("/model")
    await screen.until("in use")
    await screen.send("huge")
    await screen.until("loopback:huge (chosen)")
    await screen.send("the task")
    await screen.until("  ok")
    assert provider.requests[0]["model"] == "huge"


async def test_a_session_that_never_had_a_message_is_not_kept(terminal, luff):
    screen = await terminal([])
    await screen.send("/quit")
    await screen.until("exit 0")
    assert (await luff("sessions", "-o", "json")).json == []


async def test_a_pinned_rule_survives_compact(terminal):
    screen = await terminal(["Noted.", [gate := Gate(), "NOTES"], "Still here."])
    await screen.send("/pin use tabs")
    await screen.until("use tabs  pinned")
    await screen.idle()
    await screen.send("/compact")
    await screen.until("Summarising the conversation")
    await screen.send("next task")
    await screen.until("after the summary")
    gate.open()
    assert "Summarised the earlier" in await screen.until("Still here.")
    assert [text in everything(screen.provider.requests[-1]) for text in ("use tabs", "Noted.")] == [True, False]


async def test_subagents_are_shown_steered_and_stopped(terminal):
    both = [call("delegate", task="alpha", title="Write docs"), call("delegate", task="beta", title="Run tests")]
    alpha = [call("shell", command="sleep 600"), call("write_file", path="short.md", content="x"), Gate()]
    gate = Gate()
    beta = [["Looking", gate], "Twelve tests pass."]
    cast = Cast([both, *["Noted."] * 4], alpha=alpha, beta=beta)
    screen = await terminal(cast, "--approval-mode", "yolo", settings=IMPATIENT)
    await screen.send("the task")
    await screen.until("a1 Write docs  Run sleep 600")
    await screen.send("/to a1 keep it short")
    await screen.until("keep it short  to a1 ✓ seen")
    await screen.until("a1 Write short.md")
    await screen.type("/to a9 hello\r")
    await screen.until("has no agent 'a9'")
    await screen.press("C-c")
    await screen.send("be quick")
    await screen.until("after the step of a1, a2")
    gate.open()
    await screen.until("a2: be quick  ✓ seen")
    await screen.until("│ Twelve tests pass.")
    await screen.send("/agents")
    await screen.until("Subagents")
    await screen.press("Enter")
    await screen.until("Stop it")
    await screen.press("Up", "Enter")
    await screen.until("a1: be quick  ended first")
    assert "a1 Write docs  cancelled" in await screen.idle()


async def test_until_a_budget_and_undo(terminal, workspace):
    steps = ["Not yet.", call("write_file", path="made", content="hello\n"), "Made it."]
    tty = await terminal(steps, "--approval-mode", "auto_edit")
    await tty.send("/budget cost 1")
    await tty.until("price of loopback:scripted is not known")
    await tty.send("/budget steps 1")
    await tty.send("/until test -f made")
    text = await tty.until("/budget changes it")
    assert "does not pass yet" in text and "limit of 1 step." in text
    await tty.send("/budget steps off")
    await tty.send("/continue")
    await tty.until("test -f made  passes")
    await tty.send("/undo")
    text = await tty.until("Undo the changes to 1 file?")
    assert "- hello" in text and "Not covered: git" in text and (workspace / "made").exists()
    await tty.press("Enter")
    await tty.until("Undid the changes to made")
    assert not (workspace / "made").exists()
