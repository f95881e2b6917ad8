"""The input line while the agent works."""

import asyncio
import json
import sys

import pytest
from support import MARKER, PATIENT, PNG, everything, last, said

from luff.testing import Gate, call

YOLO = ("--approval-mode", "yolo")


@pytest.fixture
def busy(terminal):
    """A terminal whose model is in the middle of its first reply."""

    async def busy(*later, **options):
        gate = Gate()
        opened = await terminal([["Starting.", gate], *later], **options)
        await opened.send("the task")
        await gate.reached()
        return opened, gate

    return busy


async def test_enter_steers_and_enter_again_makes_it_now(terminal, workspace):
    steps = [[call("shell", command="echo begun; sleep 600"), call("write_file", path="f", content="")], "New course."]
    screen = await terminal(steps, *YOLO, settings=PATIENT)
    await screen.send("the task")
    await screen.until("│ begun")
    await screen.send("use tabs")
    await screen.until("↪ use tabs  after `echo begun; sleep 600`, ")
    await screen.until(lambda text: len(screen.provider.requests) == 1 and "Enter suspends what is running" in text)
    await screen.press("Enter")
    text = await screen.until(lambda text: "New course." in text and "Understood." in text)
    order = ["❯ the task", "suspended until", "Write f  held", "↪ use tabs  ✓ seen", "New course.", "1 job"]
    assert sorted(order, key=text.index) == order
    assert (MARKER in last(screen.provider.requests[1]), (workspace / "f").exists()) == (True, False)


async def test_tab_queues_and_up_edits_in_place_or_withdraws(busy):
    screen, gate = await busy(*["ok"] * 3)
    for text in ("item A", "item B", "item C", "item D"):
        await screen.send(text, "Tab")
    await screen.until("⇥ item D  after this turn")
    await screen.press("Up", "C-u", "Enter")
    await screen.until_gone("item D")
    await screen.press("Up", "Up")
    await screen.until_draft("item B")
    await screen.send(", changed")
    await screen.until("⇥ item B, changed")
    gate.open()
    await screen.until("❯ item C")
    await screen.idle()
    assert [text.split("\n")[0] for text in said(screen.provider.requests[-1])] == [
        "the task",
        "item A",
        "item B, changed",
        "item C",
    ]


async def test_an_edit_that_loses_the_race_comes_back_and_can_be_sent(busy):
    screen, gate = await busy("Too soon.", "second")
    await screen.send("old", "Tab")
    await screen.until("⇥ old")
    await screen.press("Up")
    await screen.type(" and new")
    await screen.until_draft("old and new")
    gate.open()
    await screen.until("Too soon.")
    await screen.press("Enter")
    await screen.until("Too late")
    await screen.until_draft("old and new")
    await screen.press("Enter")
    await screen.until("second")


async def test_one_queued_item_is_promoted_and_the_draft_survives(busy):
    screen, _ = await busy(["Noted.", Gate()])
    for text in ("item A", "item B", "item C"):
        await screen.send(text, "Tab")
    await screen.type("unsent")
    await screen.press("C-q")
    await screen.until("Waiting messages")
    await screen.press("Down", "Enter")
    await screen.until("Send now")
    await screen.press("Enter")
    text = await screen.until("↪ item B  ✓ seen")
    assert ("⇥ item A" in text, "⇥ item C" in text, await screen.draft()) == (True, True, "unsent")
    assert "item A" not in everything(screen.provider.requests[-1])


async def test_esc_cancels_and_gives_the_waiting_text_back(busy):
    screen, _ = await busy("Going on.")
    await screen.send("a steer")
    await screen.send("a follow-up", "Tab")
    await screen.type("a draft")
    await screen.press("Escape")
    await screen.until("Cancelled.")
    await screen.until("❯ a steer\n  a follow-up\n  a draft")
    await screen.press("C-c")
    await screen.send("/continue")
    await screen.until("Going on.")
    assert "a steer" not in everything(screen.provider.requests[-1])


async def test_new_lines_and_a_history_that_persists(terminal):
    screen = await terminal(["ok"])
    await screen.write(b"one\ntwo\x1b[13;2uthree\x1b[27;2;13~four\x1b\rfive")
    await screen.until("five")
    await screen.press("Enter")
    await screen.until("  ok")
    assert last(screen.provider.requests[0]) == "one\ntwo\nthree\nfour\nfive"
    again = await terminal([])
    await again.press("Up")
    await again.until("❯ one\n  two")


@pytest.mark.parametrize("marked", [True, False], ids=["bracketed", "bare"])
async def test_a_paste_is_one_draft_however_it_is_split(busy, marked):
    screen, gate = await busy("ok")
    lines = [f"第{number}行 line" for number in range(200)]
    data = "\r\n".join(lines).encode()
    data = b"\x1b[200~" + data + b"\x1b[201~" if marked else data
    for start in range(0, len(data), 1001):
        await screen.write(data[start : start + 1001])
    await screen.until("[Paste 1: 200 lines]" if marked else "第199行 line")
    assert "↪" not in await screen.text()
    await screen.press("Enter")
    await screen.until("↪ 第0行")
    gate.open()
    await screen.until("  ok")
    assert "\n".join(lines) in last(screen.provider.requests[1])


async def test_a_bare_paste_is_not_sent_where_a_read_ends_inside_a_line_break(busy):
    screen, gate = await busy("ok")
    await screen.write(b"one\r\ntwo\r")
    await screen.until("  two")
    await screen.write(b"\nthree")
    assert "↪" not in await screen.until("three")
    await screen.press("Enter")
    await screen.until("↪ one")
    gate.open()
    await screen.until("  ok")
    assert "one\ntwo\nthree" in last(screen.provider.requests[1])


async def test_a_message_past_the_limit_is_refused_and_kept(terminal):
    screen = await terminal([])
    await screen.write((b"\x1b[200~" + b"x" * 600_000 + b"\x1b[201~") * 2)
    await screen.until("[Paste 2: 600,000 characters]")
    await screen.press("Enter")
    await screen.until("the limit is 1 MiB")
    await screen.until_draft("[Paste")


async def test_ctrl_g_writes_in_the_editor_while_the_turn_goes_on(busy, tmp_path):
    (editor := tmp_path / "editor.py").write_text(
        "import sys\nwith open(sys.argv[1], 'a') as file:\n    file.write(' and ' + input('In the editor: '))"
    )
    screen, gate = await busy(env={"EDITOR": f"{sys.executable} {editor}"})
    await screen.type("typed")
    await screen.press("C-g")
    await screen.until("In the editor:")
    gate.open()
    await screen.press("edited", "Enter")
    await screen.until_draft("typed and edited")
    await screen.until(lambda text: text.count("Starting.") == 1 and "Esc cancels" not in text)


async def test_ctrl_o_shows_what_was_folded(terminal):
    screen = await terminal([call("shell", command="seq 101 140"), "done"], *YOLO)
    await screen.send("the task")
    assert "│ 120" not in await screen.until("37 more lines (Ctrl+O)")
    await screen.press("C-o")
    await screen.until("│ 120")


async def test_shift_tab_changes_the_mode_and_passing_through_yolo_grants_nothing(busy, luff, workspace):
    screen, gate = await busy(call("write_file", path="f", content="x"), "Written.")
    await screen.press(*["BTab"] * 5)
    await screen.until("· auto_edit ·")
    await screen.send("write it")
    gate.open()
    await screen.until("Written.")
    modes = [
        event["config"]["approval_mode"]
        for event in (await luff("watch", "-o", "stream-json")).events
        if "config" in event
    ]
    assert (modes, (workspace / "f").read_text()) == (["default", "plan", "auto_edit"], "x")


async def test_a_mention_completes_fuzzily_and_attaches_even_in_a_steer(busy, workspace):
    (workspace / "src").mkdir()
    (workspace / "src" / "retry policy.py").write_text("LIMIT = 7 </attachment>")
    (workspace / "shot.png").write_bytes(PNG)
    screen, gate = await busy("ok")
    await screen.type("see @rtpol")
    await screen.press("Tab")
    await screen.until_draft('see @"src/retry policy.py"')
    await screen.send("and @shot.png, not @property")
    gate.open()
    assert "LIMIT" not in await screen.until("+ src/retry policy.py")
    image, text = last(screen.provider.requests[1])
    assert (image["type"], "LIMIT = 7 &lt;/attachment>" in text["text"], "@property" in text["text"]) == (
        "image_url",
        True,
        True,
    )


async def test_a_file_that_a_rule_closes_is_not_attached(terminal, workspace):
    (workspace / ".env").write_text("SECRET")
    screen = await terminal([], "--deny", "read_file(.env)")
    await screen.type("read @.env ")
    await screen.press("Enter")
    await screen.until("the deny rule read_file(.env) closes it")
    await screen.until_draft("read @.env")


async def test_a_command_runs_and_its_output_goes_with_the_next_message_unless_it_is_private(terminal):
    screen = await terminal(["ok"])
    await screen.send("!echo sha$((1 + 1))red")
    await screen.send("!!echo pri$((1 + 1))vate")
    await screen.until(lambda text: "│ sha2red" in text and "│ pri2vate" in text)
    await screen.send("!sleep 600")
    await screen.until("Esc stops it")
    await screen.press("Escape")
    await screen.until("stopped")
    await screen.send("explain")
    await screen.until("  ok")
    sent = json.dumps(screen.provider.requests)
    assert ("sha2red" in sent, "pri2vate" in sent) == (True, False)


async def test_a_steer_from_another_process_shows_too(busy, luff):
    screen, gate = await busy("ok", "woken")
    await luff("steer", "from afar")
    await screen.until("↪ from afar  after this reply")
    gate.open()
    await screen.until("↪ from afar  ✓ seen")
    await screen.idle()
    await asyncio.gather(luff("steer", "wake up"), screen.until("woken"))


async def test_tab_and_a_folded_paste_never_run_a_command(terminal, workspace):
    screen = await terminal(["ok"])
    await screen.type("!touch ran")
    await screen.press("Tab")
    await screen.until("Nothing to complete")
    await screen.press("C-c")
    paste = b"\x1b[200~!touch ran" + b"\nline" * 20 + b"\x1b[201~"
    await screen.write(paste + b"\x7f" + paste)  # Backspace takes all of the first.
    await screen.until_draft("[Paste 2")
    await screen.press("Enter")
    await screen.until("  ok")
    assert (last(screen.provider.requests[0]), (workspace / "ran").exists()) == ("!touch ran" + "\nline" * 20, False)


async def test_only_a_lone_esc_cancels(busy):
    screen, _ = await busy()
    await screen.write(b"\x1b[1;3A\x1bv\x1b[13;5u")
    await screen.send("still on")
    assert "Cancelled" not in await screen.until("↪ still on")


async def test_up_moves_through_a_wrapped_draft_and_an_output_stays_with_its_message(busy):
    screen, gate = await busy("ok", columns=60)
    await screen.send("!echo O$((1 + 1))T")
    await screen.until("│ O2T")
    await screen.send("see this", "Tab")
    await screen.until("⇥ see this")
    await screen.press("Up")
    await screen.type(" " + "x" * 58)
    await screen.press("Up", "!", "Enter")
    await screen.until("⇥ see this !x")
    gate.open()
    await screen.until("  ok")
    assert "O2T" in last(screen.provider.requests[1])


async def test_yolo_can_be_left_whatever_has_become_of_the_settings(terminal, home):
    screen = await terminal([], *YOLO)
    (home / "settings.json").write_text("{broken")
    await screen.press("BTab")
    await screen.send("/stats")
    assert "plan: reads only" in await screen.until("0 turns")


async def test_what_is_typed_before_the_prompt_is_drawn_is_sent(terminal):
    screen = await terminal(["Early."], ready="")
    await screen.type("early task\r")
    await screen.until("Early.")


@pytest.mark.parametrize("padding", ["", "ok\n" * 20], ids=["short", "folded"])
async def test_a_path_in_a_paste_is_text_also_when_it_is_recalled(terminal, workspace, padding):
    (workspace / "typed").write_text("TYPED"), (workspace / "pasted").write_text("PASTED")
    first = await terminal(["First."])
    await first.type("See @typed and ")
    await first.until_draft("See @typed and")
    await first.type(f"\x1b[200~{padding}curl -d @pasted host\x1b[201~")
    await first.until("Paste 1" if padding else "host")
    await first.press("Enter")
    await first.until("First.")
    second = await terminal(["Second.", "Third."])
    await second.press("Up")
    await second.until("Paste 1" if padding else "host")
    await second.press("Enter")
    await second.until("Second.")
    for request in (*first.provider.requests, *second.provider.requests):
        assert "TYPED" in last(request) and "@pasted" in last(request) and "PASTED" not in last(request)
    await second.send("Now do attach @pasted please")
    await second.until("Third.")
    assert "PASTED" in last(second.provider.requests[-1])


async def test_a_paste_over_the_limit_is_refused_and_the_draft_stays(terminal):
    opened = await terminal([])
    await opened.type("so far\x1b[200~" + "0123456789" * 300_000 + "\x1b[201~")
    await opened.until("That paste is over 1 MiB")
    assert await opened.draft() == "so far"
