"""Approvals, jobs, prompt files and dropped images, in the real terminal."""

import shlex

import json5
import pytest
from projects import fill, run
from support import PNG, eventually, last

pytestmark = pytest.mark.slow


async def chord(screen, key, then):
    """One that comes just as the question does is not heeded."""
    for _ in range(100):
        await screen.press(key)
        if then in await screen.text():
            return
    raise AssertionError(await screen.text())


async def test_a_lone_y_explains_and_costs_no_request_and_the_chords_answer(terminal, workspace):
    screen = await terminal([run("touch a"), "Made a.", run("touch b"), "Not b."])
    await screen.send("the task")
    await screen.until("Run this command?")
    await screen.send("y")
    await screen.until("Typing never answers. Ctrl+Y allows")
    assert len(screen.provider.requests) == 1 and not (workspace / "a").exists()
    await chord(screen, "C-y", "Made a.")
    await screen.send("more")
    await screen.until("│ touch b")
    await chord(screen, "C-n", "Not b.")
    assert [path.name for path in workspace.iterdir()] == ["a"]


async def test_an_offered_rule_is_edited_kept_in_the_project_and_revoked(terminal, workspace):
    screen = await terminal([run("mkdir -p a"), run("mkdir -p b"), "Done."])
    await screen.send("the task")
    await screen.until("shell(mkdir *)")
    await screen.press("Down", "Down", "Down", "Down", "Enter")
    await screen.until("empty leaves it out")
    await screen.press("BSpace", "BSpace")
    await screen.type("-p *)\r")
    await screen.until("In this project")
    await screen.press("Down", "Enter")
    await screen.until("Done.")
    settings = workspace / ".luff" / "settings.json"
    assert json5.loads(settings.read_text()) == {"permissions": {"allow": ["shell(mkdir -p *)"]}}
    await screen.send("/permissions")
    await screen.until("shell(mkdir -p *)  project")
    await screen.press("Enter")
    await screen.until("Revoke it")
    await screen.press("Enter")
    await screen.until("No longer allowed")
    assert json5.loads(settings.read_text()) == {"permissions": {"allow": []}}


async def test_the_user_answers_a_jobs_prompt(terminal, workspace):
    asking = run("read -p 'Your name: ' name; echo $name > name; sleep 600", interactive=True)
    screen = await terminal([asking, "Over to you."], "--approval-mode", "yolo")
    await screen.send("the task")
    await screen.until("│ Your name:")
    await screen.send("/jobs")
    await screen.until("Type to search")
    await screen.press("Enter")
    await screen.until("Type into it")
    await screen.press("Enter")
    await screen.until("Esc ends")
    await screen.type("Ada\r")
    await eventually(lambda: (workspace / "name").exists() and (workspace / "name").read_text() == "Ada\n")


async def test_a_prompt_file_is_completed_and_shown_as_typed_and_a_dropped_image_goes_with_it(terminal, workspace):
    fill(workspace, {".agents/commands/fix-bug.md": "Mend this: $ARGUMENTS", "../Desktop/my shot.png": PNG})
    screen = await terminal(["Done."])
    await screen.type("/fix-")
    await screen.until("/fix-bug [TEXT]")
    await screen.press("Tab")
    await screen.write(f"\x1b[200~{shlex.quote(str(workspace.parent / 'Desktop/my shot.png'))} \x1b[201~".encode())
    await screen.send("the button")
    assert "Mend this" not in await screen.until("Done.")
    assert "Mend this" in str(last(screen.provider.requests[0])) and "image_url" in str(screen.provider.requests[0])
