"""Calling the user back to the terminal: by its title, its bell, and a notification if it has those."""

import os
import time
from collections.abc import Mapping

from luff.core.summary import Summary
from luff.core.text import one_line
from luff.display import harmless
from luff.presentation.status import status_of
from luff.terminal.screen import Screen

PRESENT_SECONDS = 5  # Whoever pressed a key this recently is there already.
BELL, SAVE_TITLE, RESTORE_TITLE = "\a", "\x1b[22;2t", "\x1b[23;2t"
MARKS = {"asking": "?", "running": "●", "paused": "‖", "failed": "✗", "interrupted": "!", "completed": "✓"}


class Attention:
    def __init__(self, screen: Screen) -> None:
        self._screen, self._title = screen, ""

    def show(self, summary: Summary) -> None:
        mark = MARKS.get(status_of(summary, orphaned=False))
        title = " ".join(filter(None, [mark, one_line(summary.title, 40), "· Luff" if summary.title else "Luff"]))
        if title != self._title:
            self._screen.write_raw(f"{'' if self._title else SAVE_TITLE}\x1b]2;{harmless(title)}\a")
            self._screen.parting_words, self._title = f"\x1b]2;\a{RESTORE_TITLE}", title

    def call(self, title: str, text: str) -> None:
        if time.monotonic() - self._screen.last_key > PRESENT_SECONDS:
            self._screen.write_raw(notification(f"{one_line(title, 40)}: {text}", os.environ) + BELL)


def notification(text: str, environ: Mapping[str, str]) -> str:
    """In this terminal's own form, or empty if it has none. tmux passes it on if `allow-passthrough` is set."""
    text = harmless(one_line(text, 240))
    if "KITTY_WINDOW_ID" in environ:
        sequence = f"\x1b]99;;Luff · {text}\x1b\\"
    elif any(name.startswith(("ITERM_", "WEZTERM_", "GHOSTTY_")) for name in environ) or "LC_TERMINAL" in environ:
        sequence = f"\x1b]9;Luff · {text}\a"
    elif "VTE_VERSION" in environ or environ.get("TERM", "").startswith(("foot", "rxvt")):
        sequence = f"\x1b]777;notify;Luff;{text.replace(';', ',')}\a"
    else:
        return ""
    if "TMUX" not in environ:
        return sequence
    doubled = sequence.replace("\x1b", "\x1b\x1b")
    return f"\x1bPtmux;{doubled}\x1b\\"
