"""What is drawn, and what is left behind."""

import contextlib
import re
import signal

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import eventually, is_alive, recorded_pids

from luff.terminal import markdown, paint
from luff.testing import Fail, Gate, Think, call

REPLY = """# Plan

Use a `List<String>` in <div>, **now**.

1. One
2. Two
   - inner

   More.
3. Three

```python
text = '''a

b'''
```

| a | 值 |
|---|---|
| 1 | 日本 |

[note]: https://example.com
"""

# The real program, which stops itself once: at a given step of the first frame that meets a condition.
STOPS_IN_A_FRAME = """
import os, runpy, signal
from prompt_toolkit.layout import HSplit
from luff.terminal.renderer import InlineRenderer

render, step = InlineRenderer.render, HSplit.{step}

def stop(*arguments, **options):
    HSplit.{step} = step
    os.kill(os.getpid(), signal.SIGSTOP)
    return step(*arguments, **options)

def watch(self, app, *arguments, **options):
    if {when}:
        InlineRenderer.render, HSplit.{step} = render, stop
    render(self, app, *arguments, **options)

InlineRenderer.render = watch
runpy.run_module("luff", run_name="__main__")
"""


def plain(lines):
    return [re.sub(r"\x1b\[[\d;]*m", "", line) for line in paint.ansi(lines).splitlines()]


@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(st.sets(st.integers(1, len(REPLY) - 1)))
def test_markdown_is_the_same_however_it_arrives(cuts):
    stream, lines, cuts = markdown.MarkdownStream(), [], [0, *sorted(cuts), len(REPLY)]
    for start, end in zip(cuts, cuts[1:], strict=False):  # noqa: RUF007
        lines += stream.feed(REPLY[start:end], 60)
        stream.unfinished(60)
    assert paint.ansi(lines + stream.finish(60)) == paint.ansi(markdown.render(REPLY, 60))


def test_markdown_loses_no_word():
    shown = "\n".join(plain(markdown.render(REPLY, 60)))
    assert [
        word
        for word in ("List<String>", "<div>", "inner", "3 Three", "b'''", "日本", "example.com")
        if word not in shown
    ] == []


@pytest.mark.parametrize("text", ["word " * 2000, "字" * 9000, "A sentence. " * 900], ids=["words", "CJK", "sentences"])
def test_an_endless_paragraph_is_given_out_in_parts(text):
    stream = markdown.MarkdownStream()
    early, rest = plain(stream.feed(text, 80)), plain(stream.finish(80))
    assert ("".join("".join(early + rest).split()), len(rest) < len(early)) == ("".join(text.split()), True)


async def test_a_long_title_of_a_table_wraps_between_words(terminal):
    screen = await terminal([], columns=60)
    await screen.send("/context")
    words = (await screen.until("by /compact")).split()
    assert "The conversation is summarised at four fifths, or by /compact" in " ".join(words)


async def test_a_long_reply_is_printed_once_at_60_columns_through_a_resize(terminal):
    first, second = (
        [f"Paragraph {n} has 漢字 and 🎉, and is long enough to wrap here.\n\n" for n in range(at, at + 30)]
        for at in (100, 200)
    )
    screen = await terminal([[*first, "Unfinished " * 12, gate := Gate(), "\n\n", *second, "The end."]], rows=20)
    await screen.send("the task")
    await screen.until("Unfinished")
    await screen.type("日本語🎉 draft")
    await screen.until("draft")
    assert await screen.about("cursor_x") == str(len("❯ ") + 8 + len(" draft"))
    await screen.tmux("resize-window", "-x", "60", "-y", "15")
    await screen.until(lambda text: f"\n{'─' * 59}\n❯" in text and "─" * 60 not in text)
    gate.open()
    text = await screen.until(lambda text: "The end." in text and "Esc cancels" not in text)
    assert re.findall(r"Paragraph (\d+)", text) == [str(n) for n in (*range(100, 130), *range(200, 230))]
    assert (text.count("Unfinished"), text.count("draft"), text.count("─" * 59)) == (12, 1, 2)


@contextlib.asynccontextmanager
async def stopped(screen):
    """Wait until the program has stopped itself, and let it go on afterwards."""
    (program,) = (await screen.program()).children()  # The process that the shell started only stands in.
    try:
        await eventually(lambda: program.status() == psutil.STATUS_STOPPED)
        yield
    finally:
        program.resume()


async def test_a_resize_while_a_frame_is_laid_out_leaves_nothing_behind(terminal):
    steps = [["Before.\n\n", "Unfinished " * 12, gate := Gate(), "\n\nThe end."]]
    program = STOPS_IN_A_FRAME.format(step="preferred_height", when="'draft' in app.current_buffer.text")
    screen = await terminal(steps, rows=20, run=("-c", program))
    await screen.send("the task")
    await screen.until("Unfinished")
    await screen.type("draft")
    async with stopped(screen):
        await screen.resize(60, 15)
    await screen.until("draft")
    gate.open()
    text = await screen.until(lambda text: "The end." in text and "Esc cancels" not in text)
    assert [text.count(part) for part in ("Before.", "Unfinished", "draft", "─" * 59)] == [1, 12, 1, 2], text


async def test_a_resize_while_a_frame_prints_neither_repeats_nor_loses_a_line(terminal):
    words = [f"word{n}" for n in range(100, 118)]
    steps = [["Before.\n\n", " ".join(words), gate := Gate(), "\n\nThe end."]]
    program = STOPS_IN_A_FRAME.format(step="write_to_screen", when="'word100' in self.pending")
    screen = await terminal(steps, rows=20, run=("-c", program))
    await screen.send("the task")
    await screen.until(words[-1])
    gate.open()
    async with stopped(screen):
        await screen.resize(60, 15)
    text = await screen.until(lambda text: "Describe a task" in text, "-J")  # It joins the lines that tmux wrapped.
    assert re.findall(r"Before|word\d+|The end", text) == ["Before", *words, "The end"], text


async def test_the_input_line_stays_until_it_is_drawn_at_the_new_size(terminal):
    program = STOPS_IN_A_FRAME.format(step="preferred_height", when="self.output.get_size().columns == 60")
    screen = await terminal([], rows=20, run=("-c", program))
    await screen.resize(60, 15)
    async with stopped(screen):
        assert "Describe a task" in await screen.text()


async def test_control_sequences_stay_text_and_thinking_is_folded(terminal):
    nasty = "\x1b]0;owned\x07\x1b[2J&#x202e;"
    steps = [
        [
            Think(f"First {nasty}\n" + "more " * 99 + "hidden"),
            f"Say {nasty}",
            call("shell", command=f"printf '%s' '{nasty}'"),
        ],
        "done",
    ]
    screen = await terminal(steps)
    await screen.send("the task")
    await screen.until("↓ to choose")
    await screen.press("Down", "Enter")
    text = await screen.until("  done")
    assert (text.count(r"\x1b]0;owned") >= 4, "the task" in text, "hidden" in text, "\u202e" in text) == (
        True,
        True,
        False,
        False,
    )
    assert await screen.about("pane_title") != "owned"


async def test_a_discarded_reply_is_marked(terminal):
    screen = await terminal([["Half a thought", Fail(503, "Overloaded")], "Whole."])
    await screen.send("the task")
    assert re.search(r"Half a thought\n.*discarded.*\n\n  Whole", await screen.until("Whole."))


@pytest.mark.parametrize("no_color", [False, True])
async def test_no_color(terminal, no_color):
    steps = [[REPLY, call("write_file", path="f", content="x")]]
    screen = await terminal(steps, env={"NO_COLOR": "1"} if no_color else {})
    await screen.send("the task")
    await screen.until("↓ to choose")
    await screen.press("Down")
    await screen.until("▸ Allow")
    assert bool(re.search(r"\x1b\[(\d+;)*(3[0-8]|9[0-7])[;m]", await screen.text("-e"))) != no_color


@pytest.mark.parametrize("way", ["C-d", "C-c", "SIGTERM", "SIGINT"])
async def test_any_exit_leaves_the_terminal_sane_and_the_session_resumable(terminal, workspace, way):
    screen = await terminal([call("shell", command="echo $$ > pids; sleep 600")], "--allow", "shell")
    await screen.send("the task")
    (pid,) = await recorded_pids(workspace / "pids", 1)
    if way.startswith("SIG"):
        (await screen.program()).send_signal(getattr(signal, way))
    else:
        await screen.press(*[way] * (1 + (way == "C-c")))
    text = await screen.until(f"exit {130 * way.startswith('SIG')}, sane")
    assert ("luff -r " in text, "─" in text, is_alive(pid)) == (True, False, False)
    assert (await screen.about("cursor_flag"), await screen.about("wrap_flag")) == ("1", "1")
    await screen.tmux("set-buffer", "pasted", ";", "paste-buffer", "-p")
    assert "200~" not in await screen.until("pasted")


async def test_a_closed_window_ends_the_program_and_a_resume_shows_the_session(terminal):
    screen = await terminal([["Seen before.\n\n", Gate()]])
    await screen.send("the task")
    await screen.until("Seen before.")
    await screen.send("kept", "Tab")
    await screen.until("⇥ kept")
    program = await screen.program()
    await screen.tmux("new-session", "-d", "cat", ";", "kill-session", "-t", "0")
    await eventually(lambda: not is_alive(program.pid))
    again = await terminal(["Resumed."], "-r", "latest", ready="⇥ kept")
    assert "Seen before." in await again.until("Cancelled.")
    await again.press("Enter")
    await again.until("Resumed.")


async def test_an_error_at_the_start_leaves_the_terminal_sane(terminal):
    screen = await terminal([], "-m", "nobody:m", ready="exit 2, sane")
    assert "no provider 'nobody'" in await screen.text()


def test_markdown_keeps_file_names_and_every_cell():
    source = "Edit __init__.py and src/*.py or lib/*.py, *now*.\n\n| a | b |\n|---|---|\n| `x | y` | " + "z" * 70 + " |"
    shown = "".join(plain(markdown.render(source, 60)))
    assert ("Edit __init__.py and src/*.py or lib/*.py, now." in shown, "x | y" in shown, shown.count("z")) == (
        True,
        True,
        70,
    )
