"""Worktrees from the shell and the terminal, with real processes and tmux."""

# ruff: noqa: F811 - `detach` is a fixture

import collections
import itertools

from projects import commit_all, fill, git
from support import Gate, eventually, everything
from test_many_sessions import YOLO, detach, processes_in, row_of  # noqa: F401
from test_past import choose

from luff.testing import call


def write(name):
    return call("write_file", path=name, content=name)


def by_task(**scripts):
    steps = {task: collections.deque(script) for task, script in scripts.items()}
    return itertools.repeat(lambda request: next(steps[it] for it in steps if it in everything(request)).popleft())


async def test_three_detached_tasks_are_steered_approved_and_resumed_and_all_brought_back(
    terminal,
    luff,
    detach,
    workspace,
    home,
):
    commit_all(workspace)
    steered, killed = Gate(), Gate()
    luff.script(
        by_task(
            alpha=[[steered, write("wrong")], write("steered"), "Alpha is done."],
            bravo=[call("shell", command="touch approved"), "Bravo is done."],
            charlie=[write("early"), killed, write("late"), "Charlie is done."],
        )
    )
    await detach("charlie", "--worktree", "--session-id", "c", *YOLO)
    await killed.reached()
    for process in processes_in(home):
        process.kill()
    await row_of(luff, "c", "interrupted")
    await detach("alpha", "--worktree", "--session-id", "a", *YOLO)
    await steered.reached()
    assert (await luff("steer", "another name")).code == 0
    steered.open()
    await detach("bravo", "--worktree", "--session-id", "b")
    await detach("-r", "c", *YOLO)
    await row_of(luff, "b", "asking")

    screen = await terminal(None, "-r", ready="bravo")
    await screen.press("Enter")
    await choose(screen, "Answer it")
    await screen.until("Deny")
    await screen.press("Down", "Enter")
    for id in "abc":
        await row_of(luff, id, "completed")
    assert [path.name for path in workspace.iterdir()] == [".git"]
    pruned = await luff("sessions", "prune", "--older-than", "0s")
    assert pruned.out == "" and pruned.err.count("has unsaved work") == 3

    await choose(screen, "Sessions", "bravo")
    await screen.until("/worktree shows the diff")
    await screen.send("/worktree")
    await choose(screen, "What is to become of luff/b?")
    await screen.until("/undo takes that back")
    assert {row["session"] for row in (await luff("worktree", "-o", "json")).json} == {"a", "c"}
    for id in "ac":
        done = await luff("worktree", "bring-back", "--session", id, "--yes")
        assert done.code == 0, done.err
    assert sorted(path.name for path in workspace.iterdir()) == [".git", "approved", "early", "late", "steered"]
    assert len(git(workspace, "worktree", "list").splitlines()) == 1


async def test_a_session_beside_another_is_offered_a_worktree(terminal, luff, detach, workspace):
    commit_all(workspace)
    luff.script(by_task(alpha=[gate := Gate()], bravo=[write("b"), "Wrote it."], charlie=["Fine."]))
    await detach("alpha")
    await gate.reached()
    assert "--worktree gives" in (await luff("-p", "charlie")).err
    screen = await terminal(None, "bravo", *YOLO, ready="↓ to choose")
    await screen.press("Down", "Enter")
    await screen.until("/worktree shows the diff")
    assert not (workspace / "b").exists()


async def test_the_open_session_moves_into_a_worktree_and_on_after_a_discard(terminal, workspace):
    fill(workspace, {".gitignore": "*.log"})
    commit_all(workspace)
    screen = await terminal(["Hello.", [write("a"), write("a.log")], "Wrote them.", write("b"), "Back here."], *YOLO)
    await screen.send("hello")
    await screen.until(lambda text: "Describe a task" in text.partition("Hello.")[2])
    await screen.send("/worktree")
    await screen.until("Working in the worktree")
    await screen.send("write")
    await screen.until("/worktree shows the diff")
    await screen.send("/worktree")
    await screen.until("What is to become")
    await choose(screen, "What is to become", "Discard")
    await screen.until("a.log, a")
    await choose(screen, "Discard this work?", "Discard it")
    await screen.until("Discarded the worktree")
    await screen.send("again")
    assert "instructions" not in await screen.until("Back here.")
    await eventually((workspace / "b").exists)
    assert not (workspace / "a").exists() and not workspace.with_name("work.worktrees").exists()


async def test_a_prune_takes_a_worktree_with_nothing_unsaved_and_a_run_says_what_it_left(luff, workspace):
    commit_all(workspace)
    luff.script(["Nothing to do.", write("a"), "Done."])
    await luff("-p", "look", "--worktree", "--session-id", "clean")
    done = await luff("-p", "write", "--worktree", "--session-id", "dirty", *YOLO)
    assert "luff/dirty: 1 file changed" in done.err
    assert (await luff("sessions", "prune", "--older-than", "0s")).out == "clean\n"
    assert [path.name for path in workspace.with_name("work.worktrees").iterdir()] == ["dirty"]
    assert (await luff("worktree", "discard")).code == 1 and "+a" in (await luff("worktree", "diff")).out
