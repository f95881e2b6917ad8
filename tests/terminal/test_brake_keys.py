"""The brake, with real keystrokes."""

import pytest
from support import eventually, everything, is_stopped, last, recorded_pids

from luff.testing import Gate, call

HELD_FOR_EVER = {"steering": {"typingHold": 3600}}
LOOP = call("shell", command="echo $$ > pids; until [ -e go ]; do sleep 0.02; done").with_id("c")


def write(name):
    return call("write_file", path=name, content=f"all of {name}\n").with_id(name[0])


@pytest.fixture
def writing(terminal):
    """The model is about to write two files, and does when the gate opens."""

    async def writing(*steps, settings=HELD_FOR_EVER):
        first = ["Starting.", gate := Gate(), write("a.txt"), write("b.txt")]
        screen = await terminal([first, *steps], "--approval-mode", "yolo", settings=settings)
        await screen.send("the task")
        await gate.reached()
        return screen, gate

    return writing


async def test_one_key_holds_the_changes_and_the_receipt_says_what_the_steer_did(writing, workspace):
    screen, gate = await writing(call("run_held", ids=["b"]), "Done.")
    await screen.type("n")
    await screen.until("Changes wait while you type")
    gate.open()
    await screen.until("Write b.txt  waits")
    await screen.type("ot a.txt")
    await screen.until_draft("not a.txt")
    await screen.press("Enter")
    text = await screen.until("Done.")
    assert "After “not a.txt”, it dropped the edit to a.txt, ran the edit to b.txt." in text
    assert sorted(path.name for path in workspace.iterdir()) == ["b.txt"]
    await screen.press("C-o")
    await screen.until("+ all of a.txt")


@pytest.mark.parametrize("key", ["BSpace", "C-c", "Tab"])
async def test_a_draft_that_is_cleared_or_queued_lets_them_run_with_no_extra_request(writing, workspace, key):
    screen, gate = await writing(second := Gate())
    await screen.type("x")
    await screen.until("Changes wait while you type")
    gate.open()
    await screen.until("waits")
    await screen.press(key)
    await second.reached()
    assert (workspace / "b.txt").exists() and "Created b.txt" in last(screen.provider.requests[1])


async def test_a_draft_that_is_left_alone_lets_them_run(writing):
    screen, gate = await writing("Done.", settings={"steering": {"typingHold": 1}})
    await screen.type("x")
    await screen.until("Changes wait while you type")
    gate.open()
    await screen.until("Done.")
    assert await screen.draft() == "x"


async def test_a_slash_command_holds_nothing(writing):
    screen, gate = await writing("Done.")
    await screen.type("/btw why")
    await screen.until_draft("/btw why")
    gate.open()
    await screen.until("Done.")


async def test_a_draft_that_ends_in_a_question_mark_is_offered_btw(writing):
    screen, _ = await writing()
    await screen.type("why that file?")
    await screen.until("With /btw before it")


async def test_forbid_denies_what_was_drafted_and_standing_lifts_it(writing, luff):
    screen, gate = await writing("Done.")
    await screen.send("/forbid a.txt")
    await screen.until("Forbidden: write_file(a.txt)")
    gate.open()
    assert "Write a.txt  denied" in await screen.until("Done.")
    await screen.send("/standing")
    await screen.until("Standing orders")
    await screen.press("Enter")
    await screen.until("Lift it")
    await screen.press("Enter")
    await screen.until("Lifted: the ban on write_file(a.txt)")


async def test_ctrl_p_pauses_and_goes_on(terminal, workspace):
    screen = await terminal([LOOP, "Done."], "--approval-mode", "yolo")
    await screen.send("the task")
    (pid,) = await recorded_pids(workspace / "pids", 1)
    await screen.press("C-p")
    await screen.until(lambda text: "Paused" in text and "suspended" in text)
    await eventually(lambda: is_stopped(pid))
    (workspace / "go").touch()
    await screen.press("C-p")
    await screen.until("Done.")


async def test_a_second_enter_suspends_a_command_after_the_steer_was_delivered(terminal, workspace):
    screen = await terminal([LOOP, "It goes on.", gate := Gate()], "--approval-mode", "yolo")
    await screen.send("the task")
    (pid,) = await recorded_pids(workspace / "pids", 1)
    await screen.send("is that safe")
    assert "Enter suspends it" in await screen.until("It goes on.")
    assert not is_stopped(pid)
    await screen.press("Enter")
    await gate.reached()
    await eventually(lambda: is_stopped(pid))


async def test_a_message_that_was_begun_before_a_question_does_not_answer_it(terminal):
    screen = await terminal([[gate := Gate(), call("ask_user", question="Drop the production table too?")], "Noted."])
    await screen.send("the task")
    await gate.reached()
    await screen.type("yes and")
    await screen.until_draft("yes and")
    gate.open()
    await screen.until("Leave it to the agent")
    await screen.send(" also add tests")
    await screen.until("Noted.")
    assert "Neither answered nor approved" in everything(screen.provider.requests[1])
