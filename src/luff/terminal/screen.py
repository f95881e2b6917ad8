"""The bottom region: what is going on, the input line, a menu and the status line."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import click
from msgspec import Struct
from prompt_toolkit.application import run_in_terminal, set_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.layout import BufferControl, ConditionalContainer, Dimension, HSplit, Layout, Window
from prompt_toolkit.layout.controls import UIContent, UIControl
from prompt_toolkit.layout.processors import AfterInput, ConditionalProcessor, PasswordProcessor
from prompt_toolkit.styles import Style
from prompt_toolkit.utils import get_cwidth

from luff.terminal import pastes
from luff.terminal.actions import Action
from luff.terminal.draft import Draft
from luff.terminal.menu import Choice, Menu, fitted, single_line
from luff.terminal.renderer import InlineApplication, InlineRenderer

Lines: TypeAlias = list[StyleAndTextTuples]

FRAME_SECONDS = 0.05
TYPEAHEAD_SECONDS = 0.25

# Only the terminal's own 16 colours are used, so its theme decides what reads well on its background.
_STYLE = Style.from_dict({"chosen": "bold ansicyan", "control-character": "dim", "nbsp": "nounderline"})


class Backdrop:
    """What the screen shows and asks about the session. This one stands in until there is a session."""

    def above(self, columns: int, rows: int) -> Lines:
        return []

    def status(self, columns: int) -> Lines:
        return [[("dim", "  starting…")]]

    def hint(self) -> str:
        return ""

    def advice(self) -> str:
        """A line under the draft, about what is being written."""
        return ""

    def note_key(self) -> None:
        """The user has changed the draft, or moved in it."""

    def last_shown(self) -> int:
        """The seq of the last event."""
        return 0

    def suggestions(self, before_cursor: str, *, patient: bool) -> tuple[int, list[Choice]]:
        """How many characters a suggestion replaces, and the suggestions."""
        return 0, []

    def waiting(self) -> list[tuple[str, str]]:
        """The id and the text of each message that can still be changed."""
        return []


class Dialog(Struct):
    """It has a line of its own to type in, so the draft is left as it is."""

    title: str
    menu: Menu | None
    secret: bool
    answer: "asyncio.Future[str | None]"


class Screen:
    def __init__(self, history: Path, bindings: Callable[["Screen"], KeyBindings]) -> None:
        self.backdrop, self.draft, self.query = Backdrop(), Draft(history), Buffer(multiline=False)
        self.actions: asyncio.Queue[Action] = asyncio.Queue()
        self.unfinished = 0  # actions
        self.drawn = asyncio.Event()
        self.question: Menu | None = None  # Typing never answers it: see `keys`.
        self.completions: Menu | None = None
        self.dialog: Dialog | None = None
        self.flash = ""  # stands in for the status line until the next key
        self.prompt = ""  # a question of the terminal's own, which `question` has the choices of
        self.is_in_editor = False
        self._started = 0.0
        self.last_key = -math.inf  # when it was pressed
        self.parting_words = ""  # what puts the terminal back as it was
        self._frame: asyncio.TimerHandle | None = None
        self._work: asyncio.Task[None] | None = None
        self.draft.buffer.on_text_changed += self._typed
        self.draft.buffer.on_cursor_position_changed += self._typed
        self.query.on_text_changed += self._searched
        self._app = InlineApplication(
            self._layout(),
            _STYLE,
            key_bindings=bindings(self),
            erase_when_done=True,
            max_render_postpone_time=0.02,
        )
        pastes.read_quickly(self._app.input)
        self._app.timeoutlen = self._app.ttimeoutlen = 0.04  # Esc alone, or the start of Alt and a key?
        self._app.renderer = self._renderer = InlineRenderer(self._app.renderer.style, self._app.output)
        self._app.after_render += lambda app: self.drawn.set()
        self._app.key_processor.before_key_press += lambda processor: self._note_key()

    @property
    def columns(self) -> int:
        return max(self._app.output.get_size().columns, 20)

    @property
    def is_starting(self) -> bool:
        """Whether the keys now being read were typed before the first drawing."""
        return time.monotonic() - self._started < TYPEAHEAD_SECONDS

    async def run(self, work: asyncio.Task[None]) -> None:
        """Show the screen until `work` has ended, or the terminal has gone."""
        self._work, self._started = work, time.monotonic()
        work.add_done_callback(lambda _: self._app.is_running and not self._app.is_done and self._app.exit())
        try:
            with contextlib.suppress(EOFError, OSError):
                await self._app.run_async(handle_sigint=False, set_exception_handler=False)
        finally:
            self.draft.take()  # into the history
            self.quit()
            await asyncio.wait([work])
            with contextlib.suppress(OSError):
                self._app.output.write_raw(self.parting_words)
                self._app.output.flush()
        if not work.cancelled():
            work.result()

    def quit(self) -> None:
        if self._work and not self._work.cancelling():  # A second cancel would interrupt its clean-up.
            self._work.cancel()

    def do(self, action: Action) -> None:
        self.unfinished += 1
        self.actions.put_nowait(action)

    def print(self, ansi: str) -> None:
        self._renderer.pending += ansi
        self.repaint()

    def write_raw(self, sequence: str) -> None:
        self._app.output.write_raw(sequence)
        self.repaint()

    def repaint(self) -> None:
        """Soon, and at most once a frame. A key is drawn at once."""
        if self._frame is None:
            self._app.invalidate()
            self._frame = asyncio.get_running_loop().call_later(FRAME_SECONDS, self._end_frame)

    def say(self, text: str) -> None:
        self.flash = text
        self.repaint()

    async def pick(self, title: str, choices: Sequence[Choice], query: str = "") -> str | None:
        """Offer a list that can be searched. None is Esc."""
        return await self._converse(title, Menu(choices, self.close_dialog, 0), False, query)

    async def pick_from(self, title: str, menu: Menu) -> str | None:
        """As `pick`, for a menu that its owner keeps up to date."""
        return await self._converse(title, menu, False, "")

    async def ask(self, title: str, default: str = "", *, secret: bool = False) -> str | None:
        return await self._converse(title, None, secret, default)

    async def decide(self, prompt: str, choices: Sequence[Choice]) -> str:
        """Put a question that the user did not call up, and so may be typing through."""
        answer, earlier = asyncio.get_running_loop().create_future(), self.question
        self.prompt = prompt
        self.question = Menu(choices, lambda choice: None if answer.done() else answer.set_result(choice))
        self.repaint()
        try:
            return str(await answer)
        finally:
            self.prompt, self.question = "", earlier
            self.repaint()

    async def edit_elsewhere(self, text: str) -> str | None:
        """None if the editor failed."""

        def edit() -> bytes | None:
            return click.edit(text.encode(errors="replace"), extension=".md", require_save=False)

        self.is_in_editor = True
        self.backdrop.note_key()
        try:
            with set_app(self._app):
                edited = await run_in_terminal(edit, in_executor=True) or b""
        except (click.ClickException, OSError, ValueError) as error:
            self.say(f"Nothing was changed. {error}")
            return None
        finally:
            self.is_in_editor = False
        return edited.decode("utf-8-sig", "replace").replace("\r\n", "\n").removesuffix("\n")

    def close_dialog(self, answer: str | None) -> None:
        if dialog := self.dialog:
            self.dialog = None
            self._app.layout.focus(self.draft.buffer)
            dialog.answer.set_result(answer)

    def suggest(self, *, patient: bool = False) -> None:
        buffer = self.draft.buffer
        length, choices = self.backdrop.suggestions(buffer.document.current_line_before_cursor, patient=patient)

        def complete(value: str) -> None:
            buffer.delete_before_cursor(length)
            buffer.insert_text(value)

        self.completions = Menu(choices, complete) if choices else None

    async def _converse(self, title: str, menu: Menu | None, secret: bool, default: str) -> str | None:
        self.dialog = dialog = Dialog(title, menu, secret, asyncio.get_running_loop().create_future())
        self.query.reset()
        self.query.insert_text(default)
        self._app.layout.focus(self.query)
        self._app.invalidate()
        try:
            return await asyncio.shield(dialog.answer)
        finally:
            self.close_dialog(None)

    def _end_frame(self) -> None:
        self._frame = None
        self._app.invalidate()

    def _note_key(self) -> None:
        self.flash, self.last_key = "", time.monotonic()

    def _typed(self, buffer: Buffer) -> None:
        if self.question:
            self.question.index = None
        if not buffer.text:
            self.draft.as_of = None
        elif self.draft.as_of is None:
            self.draft.as_of = self.backdrop.last_shown()
        self.backdrop.note_key()
        self.suggest()

    def _searched(self, buffer: Buffer) -> None:
        if self.dialog and self.dialog.menu:
            self.dialog.menu.search(buffer.text)

    def _layout(self) -> Layout:
        in_dialog = Condition(lambda: self.dialog is not None)
        hint = AfterInput(lambda: fitted(self.backdrop.hint(), self.columns - 4), "dim")
        empty = Condition(lambda: not self.draft.buffer.text)
        secret = Condition(lambda: bool(self.dialog and self.dialog.secret))

        def editor(buffer: Buffer, processor: ConditionalProcessor) -> Window:
            return Window(
                BufferControl(buffer, [processor], include_default_input_processors=False),
                height=lambda: Dimension(1, max(self._app.output.get_size().rows // 3, 1)),
                dont_extend_height=True,
                wrap_lines=True,
                get_line_prefix=lambda line, wrap: [("bold", "  " if line or wrap else "❯ ")],
            )

        draft = editor(self.draft.buffer, ConditionalProcessor(hint, empty))
        query = editor(self.query, ConditionalProcessor(PasswordProcessor("•"), secret))
        above, below = (
            Window(_Painted(self._app_frame, lines), dont_extend_height=True) for lines in (self._above, self._below)
        )
        return Layout(
            HSplit([above, ConditionalContainer(draft, ~in_dialog), ConditionalContainer(query, in_dialog), below]),
            draft,
        )

    def _app_frame(self) -> int:
        return self._app.render_counter

    def _above(self, columns: int) -> Lines:
        rows = self._app.output.get_size().rows
        typed = min(self.draft.buffer.document.line_count, rows // 3)
        room = max(rows - len(self._below(columns)) - typed - 3, 1)
        lines = self.backdrop.above(columns, room)[-room:]
        title = self.dialog.title if self.dialog else self.prompt
        title = title or (
            "Editing a waiting message: Enter keeps its place, Esc leaves it" if self.draft.editing else ""
        )
        title = f" {fitted(single_line(title), columns - 6)} " if title else ""
        rule: StyleAndTextTuples = [("dim", "──"), ("bold", title), ("dim", "─" * (columns - 3 - get_cwidth(title)))]
        return [*lines, [], rule]

    def _below(self, columns: int) -> Lines:
        menu = self.dialog.menu if self.dialog else self.completions or self.question
        lines: Lines = [[("dim", "─" * (columns - 1))]]
        lines += menu.lines(columns, max(self._app.output.get_size().rows // 3, 2)) if menu else []
        if self.dialog:
            note = "Type to search · ↑↓ move · Enter chooses · Esc goes back" if menu else "Enter saves · Esc goes back"
            return [*lines, [("dim", f"  {note}")]]
        if menu and menu is self.question:
            note = (
                "Enter chooses · ↑ goes back to typing"
                if menu.highlighted
                else "↓ to choose · what you type is a message"
            )
            lines.append([("dim", f"  {note}")])
        elif not menu and (advice := self.backdrop.advice()):
            lines.append([("dim", fitted(f"  {advice}", columns - 1))])
        if self.flash:
            return [*lines, [("ansiyellow", fitted(f"  {single_line(self.flash)}", columns - 1))]]
        return lines + self.backdrop.status(columns)


class _Painted(UIControl):
    """Lines that are worked out once for each drawing."""

    def __init__(self, frame: Callable[[], int], paint: Callable[[int], Lines]) -> None:
        self._frame, self._paint = frame, paint
        self._last: tuple[tuple[int, int], Lines] = (-1, 0), []

    def preferred_height(self, width: int, *more: Any) -> int:
        return len(self._lines(width))

    def create_content(self, width: int, height: int) -> UIContent:
        lines = self._lines(width)
        return UIContent(lines.__getitem__, len(lines), show_cursor=False)

    def _lines(self, width: int) -> Lines:
        if self._last[0] != (key := (self._frame(), width)):
            self._last = key, self._paint(max(width, 20))
        return self._last[1]
