"""The web page, in Chromium: steering, the brake, questions and taking things back."""

import pytest
from browsing import another_tab, button, from_menu, send, session_of, shows
from playwright.async_api import expect
from projects import run, tree, write
from serving import TOKEN
from support import PATIENT, SPENT, Cast, eventually, everything, is_stopped, last, posix_only, recorded_pids, said

from luff.testing import Gate, Think, call


async def test_a_steer_follows_its_receipt_and_the_timeline_shows_where_it_landed(visit, workspace):
    steps = [[call("shell", command="echo begun; sleep 600"), call("write_file", path="f", content="")], "New course."]
    _, page = await visit(steps, "--approval-mode", "yolo", settings=PATIENT)
    assert "code" not in page.url
    await send(page, "the task")
    await shows(page, "begun", ".progress")
    await send(page, "use tabs")
    await shows(page, "after echo begun", "#waiting")
    await button(page.locator("#waiting"), "Now").click()
    await shows(page, "✓ seen", ".steer")
    await shows(page, "held: not run")
    await shows(page, "New course.")
    await button(page, "Timeline").click()
    await shows(page, "landed at step 2", "#timeline")
    await button(page, "Stop").click()
    await shows(page, "Stopped.")
    await expect(page.locator(".call .status").first).to_have_text("stopped")
    assert not (workspace / "f").exists()


async def test_waiting_messages_are_edited_withdrawn_and_promoted_and_every_client_agrees(visit):
    api, page = await visit([Gate(), ["Noted.", gate := Gate()], "ok"])
    await send(page, "the task")
    await expect(button(page, "Stop")).to_be_enabled()
    other = await another_tab(page)
    for text in "ABC":
        await send(page, f"item {text}", "Alt+Enter")
    await page.locator("#message").fill("unsent")
    rows = other.locator("#waiting li")
    await button(rows.nth(2), "Edit").click()
    await other.get_by_role("textbox", name="Edit").press_sequentially(", changed\n")
    await expect(other.locator(".editor")).to_have_count(0)
    await button(rows.nth(0), "Withdraw").click()
    await expect(page.locator("#waiting .text")).to_have_text(["item B", "item C, changed"])
    await button(page.locator("#waiting li").first, "Now").click()
    await shows(other, "item B", ".steer")
    await expect(other.locator("#waiting .text")).to_have_text(["item C, changed"])
    await expect(page.locator("#message")).to_have_value("unsent")
    await button(rows.first, "Edit").click()
    await other.get_by_role("textbox", name="Edit").press_sequentially(" again")
    await button(page.locator("#waiting"), "Withdraw").click()  # The edit loses the race.
    await expect(other.locator("#message")).to_have_value("item C, changed again\nunsent")
    gate.open()
    await expect(button(page, "Stop")).to_be_disabled()
    assert "item A" not in everything(api.provider.requests[-1])


async def test_only_a_button_answers_an_approval_or_a_question_about_the_model(visit, workspace):
    write = call("write_file", path="f", content="harmless\n")
    api, page = await visit([write, write, SPENT, "From the small one."], "-m", "loopback:big,loopback:small")
    await send(page, "the task")
    await shows(page, "+harmless", ".question")
    await send(page, "y")
    await shows(page, "Alt+Y allows", "#problem")
    await page.keyboard.type("yes 1 more thing\n")
    await shows(page, "yes 1 more thing", ".steer")
    assert not (workspace / "f").exists()
    await button(page, "Allow").click()
    await shows(page, "loopback:big failed (quota)", ".question")
    await button(page, "Use loopback:small for now").click()
    await shows(page, "From the small one.")
    await button(page, "loopback:small · fallback").click()
    await shows(page, "Not tried until", "#models li:has-text('loopback:big')")
    await expect(page.locator("#models li:has-text('loopback:small')")).to_have_text("loopback:smallin use")
    await expect(page.locator("#transcript")).not_to_contain_text("retry_once")
    await page.locator("#models input").fill("loopback:bigg")
    await page.keyboard.press("Enter")
    await button(page.locator(".doubt"), "Use loopback:big").click()
    await api.until(session_of(page), "session.configured", chosen=True)
    await button(page, "loopback:big").click()
    await expect(page.locator("#models code")).to_contain_text(["loopback:big", "loopback:small"])
    assert (workspace / "f").read_text() == "harmless\n"


async def test_a_failure_from_the_command_line_is_told_without_its_flags_and_under_its_own_model(visit, luff):
    _, page = await visit([SPENT])
    await luff("-p", "-m", "loopback:big", "their task")
    await page.get_by_role("link", name="their task").click()
    await shows(page, "choose another model", ".failure")
    await expect(page.locator(".failure")).not_to_contain_text("--on-failure")
    await page.locator("#model").click()
    await shows(page, "quota", "#models li:has-text('loopback:big') .ill")


async def test_a_reload_in_mid_stream_and_after_a_cancel_shows_the_same_text(visit):
    words = [f"word{n} " for n in range(20)]
    _, page = await visit([["**Bold** start.\n\n", *words[:10], gate := Gate(), *words[10:], Gate()]])
    await send(page, "the task")
    await shows(page, "Bold", ".reply strong")
    await page.locator("#message").fill("a draft")
    await page.reload()
    gate.open()
    await expect(page.locator(".reply")).to_have_text(f"Bold start. {''.join(words)}")
    await expect(page.locator("#message")).to_have_value("a draft")
    await button(page, "Stop").click()
    await shows(page, "Stopped.")
    await page.reload()
    await expect(page.locator(".reply")).to_have_text(f"Bold start. {''.join(words)} Interrupted here")


async def test_a_message_is_sent_once_through_a_lost_answer_a_reload_and_the_end_of_its_turn(visit):
    api, page = await visit([[gate := Gate(), "one"], "two", "three"])
    await send(page, "the task")
    await expect(button(page, "Steer")).to_be_visible()
    await page.route("**/messages", lambda route: route.abort())
    await send(page, "delayed")
    await shows(page, "trying again", "#waiting")
    await page.reload()
    gate.open()
    await shows(page, "one", ".reply")

    async def lose_the_answer(route):
        await route.fetch()
        await route.abort()

    await page.route("**/messages", lose_the_answer)
    await shows(page, "two")
    await page.unroute_all(behavior="wait")
    await send(page, "last")
    await shows(page, "three")
    assert [text.split("\n")[0] for text in said(api.provider.requests[-1])] == ["the task", "delayed", "last"]


async def test_enter_that_confirms_an_ime_candidate_sends_nothing_on_a_phone_in_chinese(visit):
    phone = {"locale": "zh-CN", "viewport": {"width": 360, "height": 700}, "color_scheme": "dark"}
    api, page = await visit(["`" + "long" * 60 + "` 好的"], browser_options=phone)
    box = page.get_by_role("textbox", name="消息")
    await box.fill("你好")
    await box.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    await box.dispatch_event("compositionend")
    await box.dispatch_event("keydown", {"key": "Enter", "keyCode": 229})
    await page.keyboard.insert_text("世界")
    await page.keyboard.press("Enter")
    await shows(page, "好的")
    assert [last(request) for request in api.provider.requests] == ["你好世界"]
    assert await page.evaluate("[...document.querySelectorAll('html, #scroller')].map(e => e.scrollWidth)") == [
        360,
        360,
    ]
    await page.locator("#meters").click()
    await shows(page, "系统提示词", "#usage")
    await button(page.locator("#usage"), "关闭").click()
    await button(page, "会话列表").click()
    await page.get_by_label("主题").select_option("light")
    await page.route("**/main.js", lambda route: route.abort())  # The theme must not wait for the page's modules.
    await page.reload()
    await expect(page.locator("html")).to_have_css("color-scheme", "light")
    await page.unroute_all()
    await page.reload()
    await button(page, "会话列表").click()
    await expect(page.get_by_role("link", name="你好世界")).to_be_visible()


async def test_markup_from_users_models_and_tools_stays_text(visit, workspace):
    markup = "<img src=x onerror=alert(1)><i id=made>"
    (workspace / "f").write_text(markup)
    links = "[a](javascript:alert(1)) ![b](https://images.example/x.png)\n\n| l |\n|--:|\n| r |\n\n```html\n"
    calls = [
        call("read_file", path="f"),
        call("grep", pattern=markup),
        call("write_file", path="g", content=markup),
        call("shell", command=f"touch '{markup}'"),
    ]
    _, page = await visit([[Think(markup), f"{markup} {links}{markup}\n```", *calls]], "--approval-mode", "auto_edit")
    await send(page, markup)
    await shows(page, markup, ".question")
    await send(page, markup, "Alt+Enter")
    await button(page, "Timeline").click()
    await page.locator(".call summary").first.click()
    for where in (
        "#title",
        "#sessions",
        ".prompt",
        ".thought",
        ".markdown",
        ".call >> nth=0",
        "#transcript .diff",
        "#waiting",
        "#timeline",
    ):
        await shows(page, markup, where)
    await expect(page.locator("#made, #main img, a[href^=javascript]")).to_have_count(0)


async def test_a_session_that_runs_in_a_terminal_is_shown_and_steered(visit, luff):
    _, page = await visit([["From the terminal.", Gate()], "Steered."])
    running = await luff.start("-p", "their task")
    await expect(page.get_by_role("link", name="their task")).to_be_visible()
    await page.get_by_role("link", name="their task").click()
    await shows(page, "From the terminal.")
    await send(page, "from the page", "Control+Enter")
    assert (await running.done()).out == "Steered.\n"
    await from_menu(page, "Delete")
    await button(page.locator("dialog"), "Delete").click()
    await expect(page.locator("#sessions li")).to_have_count(0)
    await page.go_back()
    assert "session=" not in page.url
    await expect(page.locator("#problem")).to_be_hidden()


async def test_a_used_link_asks_for_the_token_and_a_refused_message_comes_back(visit):
    api, page = await visit([], "-m", "anthropic:m")
    await page.evaluate("localStorage.clear()")
    await page.reload()
    await expect(page.locator("#sign-in")).to_be_visible()
    await page.goto(api.link)  # Only its fragment differs.
    await shows(page, "has been used", "#sign-in")
    await page.get_by_label("Token", exact=True).fill(TOKEN)
    await button(page, "Sign in").click()
    await send(page, "not lost")
    await shows(page, "ANTHROPIC_API_KEY", "#problem")
    await expect(page.locator("#message")).to_have_value("not lost")


async def test_a_plan_is_steered_edited_and_approved(visit, workspace):
    steps = [
        [call("update_plan", items=["Read"]), gate := Gate()],
        call("update_plan", items=["Read", "Add tests"], change="ADD_TASK"),
        call("ask_user", question="Which **runner**?", options=["pytest", "unittest"]),
        call("present_plan", plan="Use **pytest**."),
        call("write_file", path="f", content=""),
        "Built.",
    ]
    api, page = await visit(steps, "--approval-mode", "auto_edit")
    await page.get_by_label("Approval mode").select_option(label="Plan first")
    await send(page, "the task")
    await gate.reached()
    await send(page, "with tests")
    await shows(page, "after this reply", "#waiting")
    gate.open()
    await shows(page, "Added: Add tests", ".steer")
    await expect(page.locator("#plan li")).to_have_text(["Read", "Add tests"])
    await shows(page, "runner", ".question strong")
    await button(page, "pytest").click()
    await shows(page, "pytest", ".proposal strong")
    await button(page, "Edit").click()
    await page.keyboard.type("Edited! ")
    await button(page, "Approve").click()
    await shows(page, "Built.")
    await shows(page, "Edited!", ".proposal:has-text('as you approved it')")
    await expect(page.locator(".proposal:has-text('before your edits') strong")).to_be_hidden()
    await expect(page.get_by_text("Which runner?")).to_have_count(1)
    await expect(page.get_by_label("Approval mode")).to_have_value("auto_edit")
    assert ("Edited!" in everything(api.provider.requests[4]), (workspace / "f").exists()) == (True, True)


async def test_a_pinned_rule_survives_a_summary(visit):
    api, page = await visit(["Noted.", "NOTES", "Still here."])
    await send(page, "/pin use tabs")
    await shows(page, "Pinned rule")
    await shows(page, "Noted.")
    await from_menu(page, "Summarise the conversation")
    await shows(page, "Summarised the earlier")
    await send(page, "next task")
    await shows(page, "Still here.")
    assert [text in everything(api.provider.requests[-1]) for text in ("use tabs", "Noted.")] == [True, False]


async def test_subagents_are_shown_steered_one_by_one_and_stopped(visit, workspace):
    both = [call("delegate", task="alpha", title="Write docs"), call("delegate", task="beta", title="Run tests")]
    alpha = [call("shell", command="sleep 600"), call("write_file", path="short.md", content="x"), Gate()]
    cast = Cast([both, "Both have stopped."], alpha=alpha, beta=[["Looking", Gate()]])
    _, page = await visit(cast, "--allow", "shell", settings=PATIENT)
    await send(page, "the task")
    first, second = page.locator(".subagent").nth(0), page.locator(".subagent").nth(1)
    await expect(first).to_contain_text("sleep 600")
    await page.locator("#to").select_option("a1")
    await send(page, "keep it short")
    await shows(page, "after the step of a1", "#waiting")
    await button(page.locator("#waiting"), "Now").click()
    await expect(first.locator(".reached")).to_contain_text("keep it short✓ seen")
    await shows(page, "a1Change short.md?", "#question")
    await button(page.locator("#question"), "Allow").click()
    await first.locator("summary").first.click()
    await expect(first.locator(".work .diff")).to_contain_text("+x")
    for each in (first, second):
        await each.locator(".halt").click()
    await shows(page, "Both have stopped.")
    await expect(page.locator(".subagent > details > summary .status")).to_have_text(["stopped", "stopped"])
    await expect(page.locator("#to")).to_be_hidden()
    assert "keep it short" not in everything(cast.requests["beta"][-1])


async def test_a_goal_a_budget_and_undo(visit, workspace):
    steps = ["Not yet.", call("write_file", path="made", content="<b>hello</b>\n"), "Made it."]
    _, page = await visit(steps, "--approval-mode", "auto_edit")
    await button(page, "Goal and limits").click()
    await page.get_by_label("Steps a turn").fill("1")
    await page.get_by_label("until this command passes").fill("test -f made")
    await page.keyboard.press("Enter")
    await shows(page, "limit of 1 step.")
    await shows(page, "until test -f made passes", "#goal")
    await button(page, "Goal and limits").click()
    await page.get_by_label("Steps a turn").fill("9")
    async with page.expect_response(lambda response: response.request.method == "PATCH"):
        await page.keyboard.press("Tab")
    await button(page, "Continue").click()
    await shows(page, "The command passes.")
    await expect(page.locator("#goal")).to_be_hidden()
    await from_menu(page, "Undo")
    await shows(page, "-<b>hello</b>", "#past")
    await button(page.locator("#past"), "Undo").click()
    await shows(page, "Undone: made")
    assert not (workspace / "made").exists()


@posix_only
async def test_changes_a_rewind_of_a_running_turn_its_redo_and_a_fork(visit, workspace):
    steps = [write("one"), run("echo '<i>2</i>' > two"), run("echo begun; sleep 600"), "As you say."]
    api, page = await visit(steps, "--approval-mode", "yolo")
    dialog = page.locator("#past")
    await send(page, "the task")
    await shows(page, "begun", ".call:last-child .progress")
    await shows(page, "Changed two")
    await button(page, "Changes").click()
    await shows(page, "+<i>2</i>", "#changes")

    await button(page, "Rewind").click()
    await shows(page, "Left behind: the task", "#past")
    await dialog.get_by_label("Go back to just before").select_option(index=1)
    await expect(dialog.locator("summary")).to_have_text(["Delete two"])
    await shows(page, "suspended")
    await dialog.get_by_label("What should it do").fill("not that")
    await button(dialog, "Rewind").click()
    await shows(page, "As you say.")
    assert last(api.provider.requests[-1]) == "not that" and list(tree(workspace)) == ["one"]
    await expect(page.locator(".call.left-behind")).to_have_count(2)

    await button(page.locator("#transcript"), "Redo").click()
    await button(dialog, "Redo").click()
    await shows(page, "As you say.", ".reply.left-behind")
    await expect(page.locator(".call.left-behind")).to_have_count(0)
    assert len(tree(workspace)) == 2

    await button(page, "Timeline").click()
    await button(page, "Fork from before: Prompt").click()
    await button(dialog, "Fork").click()
    await shows(page, "Forked from session")
    await expect(page.locator("#message")).to_have_value("the task")


@pytest.mark.parametrize("made", [call("shell", command="touch a"), call("write_file", path="a", content="x\n")])
async def test_an_approval_shows_a_hooks_reason(visit, made):
    hook = {"command": """echo '{"decision": "ask", "reason": "It is <b>frozen</b>"}'"""}
    _, page = await visit([made], settings={"hooks": {"beforeTool": [hook]}})
    await send(page, "go")
    await expect(page.locator(".question")).to_contain_text("A hook asks (It is <b>frozen</b>).")
    await expect(page.locator(".question .content")).to_be_visible()


async def test_typing_holds_changes_and_the_steer_says_what_it_did(visit, workspace):
    writes = [call("write_file", path=f"{name}.txt", content=f"all of {name}\n").with_id(name) for name in "ab"]
    steps = [["Starting.", gate := Gate(), *writes], call("run_held", ids=["b"]), "Done."]
    _, page = await visit(steps, "--approval-mode", "yolo", settings={"steering": {"typingHold": 3600}})
    await send(page, "the task")
    await expect(page.locator("#transcript")).to_contain_text("Starting.")
    await page.keyboard.type("n")
    await expect(page.locator("#activity")).to_contain_text("Changes wait while you type")
    gate.open()
    await expect(page.locator("#waiting-calls li")).to_have_count(2)
    await page.keyboard.type("ot a.txt")
    await page.keyboard.press("Enter")
    await expect(page.locator(".steer .did")).to_have_text("dropped the edit to a.txt, ran the edit to b.txt")
    await expect(page.locator("#transcript")).to_contain_text("Done.")
    assert [path.name for path in workspace.iterdir()] == ["b.txt"]
    await page.locator('.call[data-status="held"] summary').first.click()
    await expect(page.locator('.call[data-status="held"] .added')).to_have_text("+all of a")
    await expect(page.locator("#transcript")).not_to_contain_text("run_held")


async def test_a_cleared_draft_lets_the_changes_run_and_a_question_can_be_asked_aside(visit, workspace):
    steps = [["Starting.", gate := Gate(), call("write_file", path="a", content="")], "On the side.", "Done."]
    _, page = await visit(steps, "--approval-mode", "yolo", settings={"steering": {"typingHold": 3600, "ack": False}})
    await send(page, "the task")
    await expect(page.locator("#transcript")).to_contain_text("Starting.")
    await page.keyboard.type("why?")
    await page.get_by_role("button", name="Only ask").click()
    await expect(page.locator("#transcript")).to_contain_text("On the side.")
    await page.keyboard.type("x")
    await expect(page.locator("#activity")).to_contain_text("Changes wait")
    gate.open()
    await expect(page.locator("#waiting-calls li")).to_have_count(1)
    await page.keyboard.press("Backspace")
    await expect(page.locator("#transcript")).to_contain_text("Done.")
    assert (workspace / "a").exists()


@posix_only
async def test_a_button_pauses_and_another_suspends_what_a_steer_let_run(visit, workspace):
    loop = call("shell", command="echo $$ > pids; sleep 600")
    _, page = await visit([loop, "It goes on.", gate := Gate()], "--approval-mode", "yolo")
    await send(page, "the task")
    (pid,) = await recorded_pids(workspace / "pids", 1)
    await page.get_by_role("button", name="Pause").click()
    await expect(page.locator(".call .status")).to_have_text("suspended")
    await eventually(lambda: is_stopped(pid))
    await page.get_by_role("button", name="Continue").click()
    await expect(page.locator(".call .status")).to_have_text("running")
    await send(page, "is that safe")
    await expect(page.locator("#transcript")).to_contain_text("It goes on.")
    await page.get_by_role("button", name="Suspend what is running").click()
    await gate.reached()
    await eventually(lambda: is_stopped(pid))


async def test_a_draft_keeps_what_its_writer_had_seen_through_a_reload(visit):
    api, page = await visit([["Hm.", gate := Gate(), call("ask_user", question="Drop the table too?")], "Noted."])
    await send(page, "the task")
    await expect(page.locator("#transcript")).to_contain_text("Hm.")
    await page.keyboard.type("yes and")
    gate.open()
    await page.reload()
    await expect(page.locator("#question")).to_contain_text("Drop the table too?")
    await page.locator("#message").press_sequentially(" add tests")
    await page.keyboard.press("Enter")
    await expect(page.locator("#transcript")).to_contain_text("Noted.")
    assert "Neither answered nor approved" in everything(api.provider.requests[1])


async def test_rules_are_given_saved_and_lifted(visit, workspace):
    _, page = await visit(["ok"])
    await send(page, "the task")
    await from_menu(page, "Rules")
    await page.get_by_placeholder("tests/").fill("git push")
    await page.keyboard.press("Enter")
    await expect(page.locator(".standing li")).to_contain_text("shell(git push *)")
    await page.get_by_role("button", name="Save to project").click()
    await expect(page.locator("#rules .saved")).to_contain_text("settings.json")
    await page.get_by_role("button", name="Lift").click()
    await expect(page.locator(".standing li")).to_have_text("This session has none.")
    assert "git push" in (workspace / ".luff/settings.json").read_text()
