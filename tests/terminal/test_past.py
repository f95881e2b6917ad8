"""Looking back, and going back, in the real terminal."""

import pytest
from projects import commit_all, fill, run, tree, write
from support import eventually, is_stopped, last, recorded_pids, said

pytestmark = pytest.mark.slow

YOLO = "--approval-mode", "yolo"
STEPS = [write("one", "first\n"), run("echo second > two; echo third > three"), "All done."]


async def finished(terminal, *more):
    screen = await terminal([*STEPS, *more], *YOLO)
    await screen.send("the task")
    await screen.until("All done.")
    await screen.idle()
    return screen


async def choose(screen, title, search=""):
    await screen.until(title)
    await screen.type(search)
    await screen.until(lambda text: search in text.rpartition("▸")[2].split("\n")[0])
    await screen.press("Enter")


async def test_a_commands_files_are_named_and_shown_and_a_whole_turn_is_one_choice(terminal, workspace):
    screen = await finished(terminal)
    await screen.send("/diff")
    text = await screen.until("3 files changed, +3 -0.")
    assert "± changed three, two" in text and "+ second" in text
    await screen.send("/undo")
    await choose(screen, "Undo everything from", "the whole turn")
    await choose(screen, "Undo the changes to 3 files?")
    await screen.until("Undid the changes to one, three, two")
    assert not tree(workspace)
    await screen.send("/redo")
    await choose(screen, "Take back the last undo?")
    await screen.until("Redid the changes")
    assert len(tree(workspace)) == 3


async def test_esc_twice_rewinds_to_a_prompt_which_is_back_in_the_editor_and_is_not_replayed(terminal, workspace):
    screen = await finished(terminal, "Anew.")
    await screen.press("Escape", "Escape")
    await choose(screen, "Rewind to before", "the task")
    assert "Left behind: the task" in await screen.until("Files and conversation")
    await screen.press("Enter")
    await screen.until(lambda text: "❯ the task" in text.partition("Rewound to before “the task”.")[2])
    await screen.send(", but better")
    await screen.until("Anew.")
    assert said(screen.provider.requests[-1]) == ["the task, but better"] and not tree(workspace)
    await screen.send("/quit")
    await screen.until("exit 0")
    assert "All done." not in await (await terminal(None, "-r", "latest", ready="Anew.")).text()


async def test_a_running_turn_stands_still_while_one_chooses_and_the_message_lands_at_the_step(terminal, workspace):
    screen = await terminal([STEPS[0], run("touch two; echo $$ > ../pid; sleep 600; :"), "As you say."], *YOLO)
    await screen.send("the task")
    (pid,) = await recorded_pids(workspace.parent / "pid", 1)
    await screen.send("/rewind not that")
    await screen.until("Rewind to before")
    await eventually(lambda: is_stopped(pid))
    await screen.press("Escape")
    await eventually(lambda: not is_stopped(pid))
    await screen.until_draft("/rewind not that")
    await screen.press("Enter")
    await choose(screen, "Rewind to before", "step 2")
    await choose(screen, "Files and conversation")
    assert "Rewound to before step 2." in await screen.until("As you say.")
    assert last(screen.provider.requests[-1]) == "not that" and list(tree(workspace)) == ["one"]


async def test_a_fork_opens_in_its_worktree(terminal, workspace):
    commit_all(workspace)
    screen = await finished(terminal, write("own"), "In the fork.")
    await screen.send("/fork")
    await choose(screen, "Fork from", "step 2")
    await choose(screen, "Where is the new session", "worktree")
    await screen.until("This is the new session in")
    await screen.send("another way")
    await screen.until("In the fork.")
    (folder,) = workspace.with_name("work.worktrees").iterdir()
    assert sorted(tree(folder)) == ["one", "own"] and len(tree(workspace)) == 3


async def test_a_change_to_a_forbidden_path_is_told_with_the_way_back(terminal, workspace):
    fill(workspace, {"tests/t": "1", "fix.sh": "echo 2 > tests/t"})
    screen = await terminal([run("sh fix.sh"), "Sorry."], *YOLO)
    await screen.send("/forbid tests/")
    await screen.send("the task")
    text = await screen.until("Sorry.")
    assert "A call has changed tests/t, against the deny rule write_file(tests/). /undo takes it back." in text
