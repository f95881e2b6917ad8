"""What each key does. The draft changes at once, and anything that needs the session becomes an action.

A question is answered by moving down into its choices and pressing Enter, and an approval also by a chord. Any change
to the draft moves back out, so no run of ordinary typing can answer one, whenever it appears.
"""

import asyncio
import math
import re
import time

from prompt_toolkit.filters import Condition
from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.key_binding import KeyBindings, KeyPress, KeyPressEvent
from prompt_toolkit.keys import Keys

from luff.terminal.pastes import MAX_PASTE_CHARACTERS
from luff.terminal.screen import Screen

QUIT_SECONDS = 2
READING_SECONDS = 0.3  # A chord that comes sooner was meant for the draft, or for the question before.
TWICE_SECONDS = 0.6  # between two presses of Esc
# A run of ↓ through the draft or the history stops short of a question's choices.
OVERSHOOT_SECONDS = 0.4

_YES_OR_NO = re.compile(r"\s*(y|yes|n|no|ok|a|allow|always|deny|\d)[.!\s]*", re.IGNORECASE)

# Shift+Enter, as xterm and as kitty report it.
ANSI_SEQUENCES.update(dict.fromkeys(("\x1b[27;2;13~", "\x1b[13;2u"), Keys.ControlJ))


def bindings(screen: Screen) -> KeyBindings:
    keys, in_dialog, draft = KeyBindings(), Condition(lambda: screen.dialog is not None), _DraftKeys(screen)
    for names, handler in {
        ("enter",): draft.enter,
        ("tab",): draft.tab,
        ("up",): draft.up,
        ("down",): draft.down,
        ("escape",): draft.escape,
        ("escape", "escape"): draft.escape_twice,
        ("backspace",): lambda event: screen.draft.backspace(),
        ("c-c",): draft.interrupt,
        ("c-d",): draft.end_of_input,
        ("c-j",): draft.new_line,
        ("escape", "enter"): draft.new_line,
        ("c-g",): draft.edit_elsewhere,
        (Keys.BracketedPaste,): draft.paste,
        ("s-tab",): lambda event: screen.do(lambda controller: controller.cycle_mode()),
        ("c-o",): lambda event: screen.do(lambda controller: controller.toggle_expanded()),
        ("c-p",): lambda event: screen.do(lambda controller: controller.toggle_pause()),
        ("c-q",): lambda event: screen.do(lambda controller: controller.obey("/queue")),
        ("c-z",): lambda event: event.app.suspend_to_background(),
    }.items():
        keys.add(*names, filter=~in_dialog)(handler)

    is_approving = ~in_dialog & Condition(lambda: bool(screen.question and screen.question.is_an_approval))

    @keys.add("c-y", filter=is_approving)
    @keys.add("c-n", filter=is_approving)
    def approve(event: KeyPressEvent) -> None:
        if (question := screen.question) and time.monotonic() - question.since > READING_SECONDS:
            question.since = math.inf  # It is answered once.
            question.on_choice("allow" if event.key_sequence[0].key == Keys.ControlY else "deny")

    @keys.add("escape", Keys.Any)
    def unknown(event: KeyPressEvent) -> None:
        """Alt and a key that means nothing, or a sequence that we do not know. It must not pass for Esc."""
        queue = event.key_processor.input_queue
        while event.key_sequence[-1].data == "[" and queue and not "@" <= queue.popleft().data <= "~":
            pass

    @keys.add("enter", filter=in_dialog)
    @keys.add("c-j", filter=in_dialog)
    def accept(event: KeyPressEvent) -> None:
        if screen.dialog and not screen.dialog.menu:
            screen.close_dialog(screen.query.text.strip())
        elif screen.dialog and screen.dialog.menu and (choice := screen.dialog.menu.highlighted):
            screen.close_dialog(choice.value)

    @keys.add("up", filter=in_dialog)
    @keys.add("down", filter=in_dialog)
    def move(event: KeyPressEvent) -> None:
        if screen.dialog and screen.dialog.menu:
            screen.dialog.menu.move(-1 if event.key_sequence[0].key == Keys.Up else 1)

    for name in ("escape", "c-c", "c-d"):
        keys.add(name, filter=in_dialog)(lambda event: screen.close_dialog(None))
    keys.add(Keys.BracketedPaste, filter=in_dialog)(
        lambda event: screen.query.insert_text(" ".join(event.data.split()))
    )
    return keys


class _DraftKeys:
    def __init__(self, screen: Screen) -> None:
        self._screen, self._draft, self._buffer = screen, screen.draft, screen.draft.buffer
        self._interrupted = self._descended = self._escaped = -float(QUIT_SECONDS)
        self._is_amid_paste = False  # The keys that were read with this one have had a pasted line break.
        self._pasted_return: KeyPress | None = None

    def enter(self, event: KeyPressEvent) -> None:
        screen, as_of = self._screen, self._draft.as_of
        if self._is_pasted(event):
            self._draft.has_unmarked_paste = self._is_amid_paste = True
            asyncio.get_running_loop().call_soon(setattr, self, "_is_amid_paste", False)
            self._pasted_return = event.key_sequence[-1]
            self._buffer.insert_text("\n")
        elif screen.completions and (choice := screen.completions.highlighted):
            screen.completions.on_choice(choice.value)
            if re.fullmatch(r"/\w+( \[.*)?", choice.label):  # a command that needs no more
                self.enter(event)
        elif (question := screen.question) and (choice := question.highlighted):
            question.index = None
            question.on_choice(choice.value)
        elif screen.question and screen.question.is_an_approval and _YES_OR_NO.fullmatch(self._buffer.text):
            self._take()
            screen.say("Typing never answers. Ctrl+Y allows, Ctrl+N denies, and ↓ has more choices.")
        elif editing := self._draft.editing:
            text = self._take()
            screen.do(lambda controller: controller.revise(editing, text, as_of=as_of))
        elif self._draft.is_command:
            text = self._take()
            screen.do(lambda controller: controller.obey(text, as_of=as_of))
        elif (text := self._take()).strip():
            screen.do(lambda controller: controller.submit(text, as_of=as_of))
        else:
            screen.do(lambda controller: controller.hurry())

    def paste(self, event: KeyPressEvent) -> None:
        if len(event.data) > MAX_PASTE_CHARACTERS:
            self._screen.say("That paste is over 1 MiB, the limit for a message. Save it in a file, and name that.")
        else:
            self._draft.paste(event.data)

    def tab(self, event: KeyPressEvent) -> None:
        screen = self._screen
        if not screen.completions:
            screen.suggest(patient=True)
        if menu := screen.completions:
            menu.on_choice((menu.highlighted or menu.shown[0]).value)
        elif self._draft.is_command or self._draft.is_in_mention:  # Whoever presses Tab there wants completion.
            screen.say("Nothing to complete.")
        elif self._draft.text.strip():
            editing, as_of, text = self._draft.editing, self._draft.as_of, self._take()
            if editing:
                screen.do(lambda controller: controller.revise(editing, text, "later", as_of=as_of))
            else:
                screen.do(lambda controller: controller.submit(text, "later", as_of=as_of))

    def up(self, event: KeyPressEvent) -> None:
        screen, draft = self._screen, self._draft
        waiting = dict(screen.backdrop.waiting())
        earlier = list(waiting)[: list(waiting).index(draft.editing)] if draft.editing in waiting else list(waiting)
        if screen.completions and not self._in_history():
            screen.completions.move(-1)
        elif screen.question and screen.question.index is not None:
            screen.question.index = screen.question.index - 1 if screen.question.index else None
        elif draft.move_a_row(-1, screen.columns - 2):
            pass
        elif earlier and draft.text == waiting.get(draft.editing or "", ""):
            draft.set(waiting[earlier[-1]], editing=earlier[-1])
        elif not draft.editing:
            self._buffer.history_backward()

    def down(self, event: KeyPressEvent) -> None:
        screen, draft = self._screen, self._draft
        if screen.question and screen.question.highlighted:
            screen.question.move(1)
            return
        if screen.completions and not self._in_history():
            screen.completions.move(1)
        elif draft.move_a_row(1, screen.columns - 2):
            pass
        elif self._in_history():
            self._buffer.history_forward()
        elif screen.question and self._means_the_question():
            screen.question.move(1)
            return
        self._descended = time.monotonic()

    def escape(self, event: KeyPressEvent) -> None:
        screen = self._screen
        if screen.completions:
            screen.completions = None
        elif screen.question and screen.question.highlighted:
            screen.question.index = None
        elif self._draft.editing:
            self._take()
        elif time.monotonic() - self._escaped < TWICE_SECONDS:
            self._escaped = -TWICE_SECONDS
            screen.do(lambda controller: controller.obey("/rewind"))
        else:
            self._escaped = time.monotonic()
            screen.do(lambda controller: controller.cancel())

    def escape_twice(self, event: KeyPressEvent) -> None:
        self.escape(event)
        self.escape(event)

    def interrupt(self, event: KeyPressEvent) -> None:
        if self._buffer.text:
            self._take()
        elif time.monotonic() - self._interrupted < QUIT_SECONDS:
            self._screen.quit()
        else:
            self._interrupted = time.monotonic()
            self._screen.do(lambda controller: controller.cancel())
            self._screen.say("Ctrl+C again to quit.")

    def end_of_input(self, event: KeyPressEvent) -> None:
        if self._buffer.text:
            self._buffer.delete()
        else:
            self._screen.quit()

    def new_line(self, event: KeyPressEvent) -> None:
        if event.data == "\n" and any(press is self._pasted_return for press in event.previous_key_sequence):
            return  # the second half of CR LF
        if event.data == "\n" and self._screen.is_starting:  # Enter, typed while the terminal still made it a line feed
            self.enter(event)
        else:
            self._buffer.insert_text("\n")

    async def edit_elsewhere(self, event: KeyPressEvent) -> None:
        draft = self._draft
        as_of = self._screen.backdrop.last_shown() if draft.as_of is None else draft.as_of
        if (text := await self._screen.edit_elsewhere(draft.text)) is not None:
            draft.set(text, draft.editing)
            draft.as_of = as_of

    def _is_pasted(self, enter: KeyPressEvent) -> bool:
        """For a terminal that does not mark pastes. Nobody types a character in the same instant as Enter.

        A long paste comes in several reads, and one of them may end with a line break.
        """
        following = next((press.key for press in enter.key_processor.input_queue if press.key != Keys.Enter), None)
        if following is None:
            return self._is_amid_paste
        return following == Keys.ControlJ or len(following) == 1

    def _means_the_question(self) -> bool:
        """↓ may be meant for a menu that has not opened yet, or for text that has just run out."""
        screen, draft = self._screen, self._draft
        expects_a_menu = draft.is_in_mention or (screen.unfinished and not screen.prompt)
        return not (draft.editing or expects_a_menu) and time.monotonic() - self._descended > OVERSHOOT_SECONDS

    def _take(self) -> str:
        self._screen.completions = None
        text = self._draft.take()
        self._buffer.load_history_if_not_yet_loaded()
        return text

    def _in_history(self) -> bool:
        return self._buffer.working_index < len(self._buffer._working_lines) - 1
