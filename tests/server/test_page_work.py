"""The web page as a place to work: the list, the composer, questions, the review pane and the timeline."""

import base64
import json
import re

from axe_playwright_python.async_playwright import Axe
from browsing import PHONE, address_of, button, from_menu, send, session_of, shows
from playwright.async_api import expect
from projects import TEXT, commit_all, fill, run, write
from support import PNG, ROOT, everything, last, posix_only

from luff.terminal.commands import COMMANDS
from luff.testing import Fail, Gate, call

NOTIFICATIONS = """
window.notified = [];
window.Notification = class {
  static permission = "granted";
  constructor(title, {body}) { notified.push([title, body]); }
};
"""
TRANSFER = """(box, [type, name, data]) => {
  const transfer = new DataTransfer();
  const bytes = Uint8Array.from(atob(data), (each) => each.charCodeAt(0));
  transfer.items.add(new File([bytes], name, {type: name.endsWith("png") ? "image/png" : "text/plain"}));
  const options = {clipboardData: transfer, dataTransfer: transfer, bubbles: true, cancelable: true};
  box.dispatchEvent(type === "paste" ? new ClipboardEvent(type, options) : new DragEvent(type, options));
}"""
CLIPBOARD = {"locale": "en-GB", "permissions": ["clipboard-read", "clipboard-write"]}


async def test_the_list_pages_searches_and_calls_the_user_to_the_session_that_needs_them(visit):
    api, page = await visit([[gate := Gate(), write("a")], Fail(400, "No.")], script=NOTIFICATIONS)
    await api.begin("an urgent task")
    await gate.reached()
    await api.until(await api.begin("a doomed task"), "turn.ended")
    for number in range(105):
        await api.ok("POST", "sessions", {"id": f"s{number}"})
    await api.ok("POST", "sessions/s0/title", {"title": "A title of a good deal more than twenty-four characters"})
    await shows(page, "twenty-four", "#sessions")
    gate.open()
    await expect(page.locator("#sessions li")).to_contain_text(["Needs you", "an urgent task", "Today"])
    await expect(page).to_have_title("(1) Luff")
    await expect(page.locator("#menu .badge")).to_have_text("1")
    assert [title for title, body in await page.evaluate("notified") if "needs you" in body] == ["an urgent task"]

    await expect(page.locator("#sessions a")).to_have_count(50)
    await button(page, "Show more").click()
    await expect(page.locator("#sessions a")).to_have_count(107)
    await expect(page.locator("#sessions a[tabindex='0']")).to_have_count(1)
    await page.keyboard.press("Control+k")
    await page.keyboard.type("DOOMED")
    await expect(page.locator("#sessions .about")).to_have_text(["failed"])
    await page.keyboard.press("Enter")
    await page.keyboard.press("Enter")
    await expect(page).to_have_title("(1) ✗ a doomed task · Luff")
    await from_menu(page, "Rename")
    await page.keyboard.type("Lost cause\n")
    await shows(page, "Lost cause", "#title")


async def test_files_are_attached_by_button_paste_drop_and_path(visit, workspace):
    fill(workspace, {"src/parser.py": "TYPED", "other.txt": "PASTED"})
    api, page = await visit(["Seen."], browser_options=CLIPBOARD)
    box = page.locator("#message")
    async with page.expect_file_chooser() as chooser:
        await button(page, "Attach files").click()
    await (await chooser.value).set_files({"name": "a.bin", "mimeType": "application/x", "buffer": bytes(range(256))})
    await box.evaluate(TRANSFER, ["paste", "shot.png", base64.b64encode(PNG).decode()])
    await box.evaluate(TRANSFER, ["drop", "notes.txt", base64.b64encode(b"DROPPED").decode()])
    await expect(page.locator("#attachments li")).to_have_text(["a.bin", "shot.png", "notes.txt"])
    await page.keyboard.type("see @srpars")
    await page.get_by_role("option", name="src/parser.py").click()
    await page.evaluate("navigator.clipboard.writeText('and @other.txt too')")
    await page.keyboard.press("ControlOrMeta+v")
    await expect(box).to_have_value("see @src/parser.py and @other.txt too")
    await page.keyboard.press("Enter")
    await shows(page, "Cannot attach a.bin", "#problem")
    await button(page, "Remove a.bin").click()
    await page.keyboard.press("Enter")
    await shows(page, "Seen.")
    await expect(page.locator(".prompt .chip")).to_have_text(["notes.txt", "src/parser.py"])
    request = json.dumps(api.provider.requests[0])
    assert [text in request for text in ("TYPED", "DROPPED", "image/png", "PASTED")] == [True, True, True, False]


async def test_slash_commands_are_those_of_the_terminal(visit, workspace):
    fill(workspace, {".agents/commands/greet.md": "Say hello to $ARGUMENTS"})
    api, page = await visit([call("ask_user", question="Formally?"), "Hello."])
    await page.keyboard.type("/")
    await shows(page, "/greet", "#suggestions")
    offered = {usage.split()[0] for usage in await page.locator("#suggestions code").all_text_contents()}
    missing = {command.usage.split()[0] for command in COMMANDS} - offered
    assert missing == {"/settings", "/setup", "/mcp", "/detach", "/quit"}
    await page.keyboard.type("gre")
    await expect(page.locator("#suggestions li")).to_have_count(1)
    await page.keyboard.press("Tab")
    await page.keyboard.type("Ada\n")
    await shows(page, "Formally?", ".question")
    await send(page, "/answer not at all")
    await shows(page, "Answered: not at all")
    await shows(page, "Hello.")
    await expect(page.locator(".prompt")).to_have_text("/greet Ada")
    assert "Say hello to Ada" in last(api.provider.requests[0])
    await send(page, "/forbid tests/")
    await shows(page, "Forbidden in this session")
    await send(page, "/rename Greetings")
    await shows(page, "Greetings", "#title")
    await send(page, "/effort low")
    await expect(page.locator("#effort")).to_have_value("low")
    await send(page, "/nonsense")
    await shows(page, "no command /nonsense", "#problem")
    await expect(page.locator("#message")).to_have_value("/nonsense")
    await send(page, "/context")
    await shows(page, "System prompt", "#usage")
    await page.set_viewport_size(PHONE["viewport"])
    assert await page.locator("#usage .content").evaluate("content => content.scrollWidth === content.clientWidth")


async def test_an_approval_stays_in_view_on_a_phone_and_takes_a_reason_or_another_rule(visit, workspace):
    tasks = call("update_plan", items=[f"Task {number}" for number in range(8)])
    steps = [[tasks, write("long", TEXT * 10)], run("touch a"), run("touch b"), write("c"), "Done."]
    api, page = await visit(steps, browser_options=PHONE)
    await send(page, "the task")
    await expect(page.locator(".question .added")).to_have_count(200)
    await page.locator("#plan summary").click()
    waiting = [{"id": f"m{number}", "text": "more", "when": "later"} for number in range(11)]
    for message in waiting:
        await api.ok("POST", f"{session_of(page)}/messages", message)
    await expect(page.locator("#waiting li")).to_have_count(11)
    for part in (".question h2", ".question .scope", ".question .actions", "#composer", "#main > header"):
        await expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    assert (await page.locator("#main > header").bounding_box())["height"] < 60
    for message in waiting:
        await api.ok("DELETE", f"{session_of(page)}/messages/{message['id']}")

    await page.get_by_label("Why not?").fill("too long")
    await button(page, "Deny").click()
    await shows(page, "shell(touch a)", ".question .scope")
    assert "too long" in everything(api.provider.requests[1])
    await button(page, "Edit the rule").click()
    await page.get_by_label("Allow rules").fill("shell(touch *)")
    await page.get_by_label("Keep them in the project").check()
    await button(page, "Save and allow").click()
    await shows(page, "every edit", ".question .scope")
    assert (workspace / "b").exists() and "shell(touch *)" in (workspace / ".luff/settings.json").read_text()
    await button(page, "Always allow").click()
    await shows(page, "Allowed from now on: every edit")
    await from_menu(page, "Rules")
    await button(page.locator(".allowed li:has-text('every edit')"), "Revoke").click()
    await expect(page.locator(".allowed")).not_to_contain_text("every edit")


async def test_a_plan_can_be_approved_after_not_now_and_a_paused_goal_can_always_go_on(visit):
    steps = [call("present_plan", plan="Do it."), "Waiting.", call("approve_plan", message="I approve"), "Begun."]
    _, page = await visit([*steps, gate := Gate(), "An aside."])
    await send(page, "/plan the task")
    await button(page, "Not now").click()
    await shows(page, "Waiting.")
    await button(page, "Approve").click()
    await shows(page, "The plan is approved.")
    await shows(page, "Begun.")
    await send(page, "/goal ship it")
    await gate.reached()
    await button(page, "Stop").click()
    await shows(page, "Goal, paused", "#goal")
    await send(page, "by the way")
    await shows(page, "An aside.")
    await expect(button(page, "Continue")).to_be_visible()


@posix_only
async def test_output_is_whole_while_a_command_runs_and_after_and_text_can_be_copied(visit, workspace):
    command = r"seq 30; until [ -e go ]; do sleep 0.05; done; seq 20000; printf '1%%\r100%%\n'"
    table = "\n\n| type | use |\n|--|--|\n| `int | None` | last cell |\n\n```\nthe code\n```"
    steps = [run(command), ["Select this. ", gate := Gate(), table]]
    _, page = await visit(steps, "--approval-mode", "yolo", browser_options=CLIPBOARD)
    await send(page, "the task")
    await page.locator(".call summary").click()
    await expect(page.locator(".call .output")).to_have_text(" ".join(map(str, range(1, 31))))
    (workspace / "go").touch()
    async with page.expect_download() as download:
        await button(page, "Download the whole output").click()
    assert b"\n10000\n" in (await (await download.value).path()).read_bytes()
    await expect(page.locator(".call .body")).not_to_contain_text(re.compile(r"\.txt|u000d"))

    await shows(page, "Select this.")
    await page.locator(".streaming").select_text()
    gate.open()
    await expect(button(page, "Copy the reply")).to_be_attached()
    assert "Select this." in await page.evaluate("getSelection().toString()")
    await page.evaluate("getSelection().removeAllRanges()")
    await expect(page.locator(".reply td")).to_have_text(["int | None", "last cell"])
    await button(page.locator(".reply"), "Copy").click()
    await shows(page, "Copied.", "#announcer")
    assert await page.evaluate("navigator.clipboard.readText()") == "the code"


async def test_a_long_session_opens_at_its_end_and_its_timeline_leads_to_any_step(visit, workspace):
    steps = [[f"This is step {number}.", call("grep", pattern=f"p{number}")] for number in range(1, 71)]
    steps[2] = ["This is step 3.", write("early")]
    api, page = await visit([*steps, "The end."], "--approval-mode", "auto_edit")
    session = await api.begin()
    await api.until(session, "turn.ended")
    await page.goto(address_of(api, session))
    await expect(page.get_by_text("The end.")).to_be_in_viewport()
    await expect(page.locator(".reply")).to_have_count(20)
    await button(page, "Timeline").click()
    await expect(page.locator(".group > summary b")).to_have_text(["Steps 1–25", "Steps 26–50", "Steps 51–71"])  # noqa: RUF001
    await page.get_by_text("Steps 26").click()
    await page.locator(".lead", has_text="p30").click()
    await expect(page.get_by_text("This is step 30.")).to_be_in_viewport()
    await button(page, "Show earlier steps").click()
    await expect(page.locator(".reply")).to_have_count(71)
    await button(page, "Jump to the end").click()
    await expect(page.locator(".reply").last).to_be_in_viewport()
    await page.get_by_label("Only steps with").check()
    await expect(page.locator(".lead .did")).to_have_text(["the task", "Write early"])
    await button(page, "Rewind to before: Step 3").click()
    await shows(page, "Delete early", "#past")
    await button(page.locator("#past"), "Rewind").click()
    await shows(page, "2 steps", "#timeline")
    assert not (workspace / "early").exists()


async def test_a_session_starts_in_a_worktree_which_is_brought_back_and_another_is_discarded(visit, workspace):
    fill(workspace, {"a": "old"})
    commit_all(workspace)
    _, page = await visit([write("kept"), "One.", write("dropped"), "Two."], "--approval-mode", "auto_edit")
    await page.get_by_label("Work in a worktree").check()
    await send(page, "the task")
    await shows(page, "One.")
    await expect(button(page, "Stop")).to_be_disabled()
    await page.locator("#branch").click()
    await shows(page, "+new", "#worktree")
    assert not (workspace / "kept").exists()
    await button(page, "Bring the changes back").click()
    await shows(page, "brought back")
    await expect(page.locator("dialog#worktree")).to_have_count(0)

    await page.keyboard.press("Escape")
    await from_menu(page, "Worktree")
    await button(page, "Move into a worktree").click()
    await expect(page.locator("dialog")).to_have_count(0)
    await send(page, "try something")
    await shows(page, "Two.")
    await expect(button(page, "Stop")).to_be_disabled()
    await send(page, "/worktree")
    await button(page, "Discard").click()
    await button(page, "Discard this work and its branch").click()
    await shows(page, "The worktree is discarded.")
    assert ((workspace / "kept").exists(), (workspace / "dropped").exists()) == (True, False)


async def tab_to(page, target):
    """Backwards, since the composer is at the end of the page."""
    await expect(target).to_be_visible()
    for _ in range(40):
        if await target.evaluate("element => element === document.activeElement"):
            return
        await page.keyboard.press("Shift+Tab")
    raise AssertionError(f"Tab does not reach {target}")


async def press(page, target):
    await tab_to(page, target)
    await page.keyboard.press("Enter")


async def assert_accessible(page, schemes=("light",)):
    for scheme in schemes:
        await page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
        found = (await Axe().run(page)).response["violations"]
        serious = [it for it in found if it["impact"] in ("serious", "critical")]
        assert [(scheme, it["id"], [node["html"][:150] for node in it["nodes"]]) for it in serious] == []


async def test_work_is_approved_reviewed_and_undone_by_keyboard_alone_and_axe_finds_nothing(visit, workspace):
    fill(workspace, {"a.txt": TEXT})
    edit = call("edit_file", path="a.txt", old="line 7\n", new="seven\n")
    steps = [
        [call("update_plan", items=["Edit"]), call("read_file", path="a.txt"), edit],
        write("unwanted"),
        write("b.txt"),
        ["Done, see https://example.com.\n\n```python\nx = 'a'  # b\n```", gate := Gate()],
        ["Noted.", Gate()],
    ]
    api, page = await visit(steps, browser_options={"locale": "en-GB", "viewport": {"width": 1280, "height": 800}})
    await press(page, button(page, "Goal and limits"))
    await assert_accessible(page)
    await page.keyboard.press("Escape")
    await page.keyboard.type("the task\n")
    await shows(page, "+seven", ".question")
    await assert_accessible(page, ("dark", "light"))
    await page.keyboard.press("Alt+y")
    await shows(page, "Change unwanted?", ".question")
    await page.keyboard.press("Alt+n")
    await shows(page, "Change b.txt?", ".question")
    await press(page, button(page, "Allow"))
    await gate.reached()

    await press(page, button(page, "Changes"))
    await expect(page.locator("#files summary code")).to_have_text(["a.txt", "b.txt"])
    await tab_to(page, page.locator("#files .file").first.get_by_label("Comment on line 4"))
    for key in ("ArrowDown",) * 4 + ("Enter",):
        await page.keyboard.press(key)
    await assert_accessible(page, ("dark", "light"))
    await page.keyboard.type("Use a digit\n")
    await shows(page, "after this reply", "#waiting")
    await press(page, button(page.locator("#waiting"), "Now"))
    await shows(page, "✓ seen", ".steer")
    assert "a.txt, line 7:\n> seven\n\nUse a digit" in last(api.provider.requests[-1])
    await press(page, button(page, "Stop"))
    await shows(page, "Stopped.")

    await press(page, button(page, "Undo"))
    await expect(page.locator("#past summary")).to_have_text(["Restore a.txt", "Delete b.txt"])
    await assert_accessible(page)
    await press(page, button(page.locator("#past"), "Undo"))
    await shows(page, "No file changes.", "#changes")
    assert (workspace / "a.txt").read_text() == TEXT

    await press(page, button(page, "Timeline"))
    await tab_to(page, page.locator(".turn > summary"))
    for key in ("ArrowDown", "ArrowDown", "Tab"):
        await page.keyboard.press(key)
    await expect(button(page, "Rewind to before: Step 1")).to_be_focused()
    await assert_accessible(page, ("dark", "light"))
    await page.set_viewport_size(PHONE["viewport"])
    await press(page, button(page, "More actions"))
    await expect(button(page.locator("#actions"), "Undo")).to_be_focused()
    for key in ("ArrowDown",) * 4 + ("Enter",):
        await page.keyboard.press(key)
    await shows(page, "This session has none.", ".standing")
    await assert_accessible(page)


def test_every_word_that_the_page_names_is_there_in_both_languages():
    folder = ROOT / "src/luff/server/page"
    words = dict(re.findall(r"^  (\w+): \[(.*?)\],$", (folder / "words.js").read_text("utf-8"), re.M | re.S))
    source = "".join(path.read_text("utf-8") for path in folder.iterdir())
    named = re.findall(r'(?:\bt\(|data-(?:text|label|title|placeholder)=)"(\w+)"', source)
    assert set(named) - words.keys() == set()
    for key, entry in words.items():
        english, chinese = json.loads(f"[{entry.strip().rstrip(',')}]")
        assert sorted(re.findall(r"\{\d\}", english)) == sorted(re.findall(r"\{\d\}", chinese)), key
