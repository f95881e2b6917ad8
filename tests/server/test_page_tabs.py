"""The web page across tabs, reloads and outages."""

import pytest
from browsing import address_of, another_tab, button, send, session_of, shows
from playwright.async_api import expect
from projects import write
from support import PNG, last, said

from luff.testing import Gate, call

NO_SHARED_WORKER = """
delete window.SharedWorker;
Object.defineProperty(document, "hidden", {get: () => Boolean(window.isHidden)});
"""
HIDE = "hidden => { window.isHidden = hidden; document.dispatchEvent(new Event('visibilitychange')); }"


@pytest.mark.parametrize("script", [None, NO_SHARED_WORKER], ids=["shared", "unshared"])
async def test_more_tabs_than_a_browser_has_connections_all_watch_and_steer(visit, workspace, script):
    gates = [Gate() for _ in range(7)]
    steps = [["Working.", gate, write("unwanted")] for gate in gates]
    api, page = await visit(steps, "--approval-mode", "yolo", script=script)
    tabs = [page]
    for number, gate in enumerate(gates):
        session = await api.begin(f"task {number}")
        await gate.reached()
        await tabs[-1].evaluate(HIDE, True)
        tabs.append(await another_tab(page, address_of(api, session)))
        await shows(tabs[-1], "Working.")
    for tab in (tabs[-1], tabs[1]):
        await tab.evaluate(HIDE, False)
        await button(tab, "Stop").click()
        await expect(tab.locator("#transcript > *")).to_contain_text(["task", "Working.", "Stopped."])
        await expect(tab.locator(".reply")).to_have_count(1)
    assert not (workspace / "unwanted").exists()


async def test_a_draft_is_kept_whole_for_its_own_session_and_the_mode_can_be_set_back(visit):
    api, page = await visit(["Earlier.", "Planned."], "--approval-mode", "auto_edit")
    other = await api.begin("another task")
    mode = page.get_by_label("Approval mode")
    await mode.select_option("plan")
    await page.get_by_label("Effort", exact=True).select_option("high")
    await page.locator("#message").fill("the task")
    await page.locator("#chooser").set_input_files({"name": "shot.png", "mimeType": "image/png", "buffer": PNG})
    await shows(page, "shot.png", "#attachments")
    await button(page, "Goal and limits").click()
    await page.get_by_label("Steps a turn").fill("7")

    await page.get_by_role("link", name="another task").click()
    await shows(page, "Earlier.")
    await expect(mode).to_have_value("auto_edit")
    await expect(page.locator("#message, #chosen")).to_have_text(["", ""])
    await mode.select_option("plan")
    await mode.select_option("auto_edit")
    await mode.select_option("default")
    await expect(mode.locator("[value=yolo]")).to_be_disabled()

    tab = await another_tab(page, api.url)
    await page.close()
    await expect(tab.locator("#message")).to_have_value("the task")
    await shows(tab, "7 steps", "#chosen")
    await tab.keyboard.press("Enter")
    await shows(tab, "Planned.")
    await expect(tab.locator(".prompt img")).to_have_count(1)
    made = await api.ok("GET", session_of(tab))
    assert (made["approval_mode"], made["effort"], made["budget"]) == ("plan", "high", {"steps": 7})
    assert (await api.ok("GET", other))["approval_mode"] == "default"
    await tab.get_by_role("link", name="New session", exact=True).click()
    await expect(tab.get_by_label("Approval mode")).to_have_value("auto_edit")


async def test_messages_and_stop_outlast_an_outage_and_their_tab_and_keep_their_order(visit, server):
    api, page = await visit(iter(lambda: ["Working.", Gate()], None))
    await send(page, "the task")
    await shows(page, "Working.")
    session, tab = session_of(page), await another_tab(page)
    await shows(tab, "Working.")
    api.process.kill()
    await shows(page, "connection is lost", "#activity")
    for text in ("first", "second"):
        await send(page, text, "Alt+Enter")
    await expect(tab.locator("#waiting .text")).to_have_text(["first", "second"])
    await page.close()
    await send(tab, "third", "Alt+Enter")
    await button(tab.locator("#waiting li").nth(1), "Withdraw").click()
    await button(tab, "Stop").click()
    await shows(tab, "Stop is kept", "#activity")

    again = await server(None, "--port", api.url.rpartition(":")[2])
    await shows(tab, "Stopped.")
    await expect(tab.locator("#waiting .receipt")).not_to_contain_text(["not sent"])
    await expect(tab.locator("#problem")).to_be_hidden()
    assert [each["text"] for each in await again.ok("GET", f"{session}/messages")] == ["first", "third"]


async def test_a_follow_up_waits_while_it_is_edited_and_a_second_edit_is_a_conflict(visit):
    api, page = await visit([[gate := Gate(), "One."], "Two."])
    await send(page, "the task")
    await gate.reached()
    await send(page, "old", "Alt+Enter")
    tab = await another_tab(page)
    for each, text in ((page, "from here"), (tab, "from there")):
        await button(each.locator("#waiting"), "Edit").click()
        await each.get_by_role("textbox", name="Edit").fill(text)
    places = [await page.locator(f".controls #{id}").bounding_box() for id in ("stop", "later", "now", "send")]
    gate.open()
    await shows(page, "One.")
    await button(tab, "Save").click()
    await shows(page, "from there", "#waiting .text")
    await button(page, "Save").click()
    await shows(page, "changed elsewhere meanwhile, to “from there”", ".conflict")
    assert len(api.provider.requests) == 1
    await button(page, "Save").click()
    await shows(page, "Two.")
    assert last(api.provider.requests[1]).startswith("from here")

    await expect(button(page, "Send")).to_be_visible()
    assert [await page.locator(f".controls #{id}").bounding_box() for id in ("stop", "later", "now", "send")] == places
    await page.locator("#message").fill("too late to steer")
    await button(page, "Now").click()
    await shows(page, "too late to steer", ".prompt >> nth=-1")


async def test_a_session_that_a_flag_stopped_asks_for_its_limit_and_nothing_runs_without_a_refused_one(visit, luff):
    steps = [call("list_directory"), "Went on.", "Never asked for."]
    api, page = await visit(steps)
    assert (await luff("-p", "--max-tokens", "1", "their task")).code != 0
    await page.get_by_role("link", name="their task").click()
    await expect(page.locator(".question input")).to_have_value("1")
    await expect(button(page, "Continue")).to_be_hidden()
    await send(page, "go on")
    await expect(page.locator(".question input")).to_be_focused()
    await page.locator(".question input").fill("900000")
    await button(page, "Continue with this limit").click()
    await shows(page, "Went on.")
    assert (await api.ok("GET", session_of(page)))["budget"] == {"tokens": 900_000}
    assert "go on" in said(api.provider.requests[-1])[-1]

    await send(page, "/budget cost 2")
    await shows(page, "price of loopback:scripted is not known", "#problem")
    await send(page, "spend")
    await shows(page, "price of loopback:scripted is not known", "#problem")
    await expect(page.locator("#message")).to_have_value("spend")
    assert len(api.provider.requests) == 2
