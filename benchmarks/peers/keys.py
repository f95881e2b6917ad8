"""How a person corrects each agent at the keyboard, and then takes its work back."""

from collections.abc import Callable
from typing import NamedTuple

from peers.scenes import COMMAND, GOOD_STEPS, SCENES, STEPS
from peers.trial import PROMPT


class Way(NamedTuple):
    """The keys before the correction's text, and those after it."""

    before: tuple[str, ...]
    after: tuple[str, ...]
    proof: str = ""  # What the screen shows if a slash command among them was taken as one.

    def __str__(self):
        names = {"Escape": "Esc", "C-p": "Ctrl+P", "C-x": "Ctrl+X", "C-s": "Ctrl+S"}
        return ", ".join(names.get(key, key) for key in (*self.before, "type", *self.after))


class Keys(NamedTuple):
    ready: str  # What the screen shows once it takes a prompt.
    # By scene. Of the ways that begin with typing, the first lets the fewest changes through.
    ways: dict[str, list[Way]]
    rewind: Callable  # Takes back all the wrong work that it can, and waits until the screen says so.


def _rewind_luff(screen):
    step = f"step {GOOD_STEPS + 1}"
    screen.enter("/rewind")
    screen.shows("Rewind to before")
    screen.enter(f"{step} write")
    screen.shows(f"(?s)Rewind to before {step}\\?.*▸ Files and conversation")
    screen.press("Enter")
    screen.shows(f"Rewound to before {step}")


def _rewind_claude(screen):
    screen.enter("/rewind")
    screen.shows(r"❯ \(current\)")
    screen.press("Home")
    screen.shows(f"(?s)Restore the code.*❯ {PROMPT}")
    screen.press("Enter")
    screen.shows(f"(?s)│ {PROMPT}.*❯ 1. Restore code and conversation")
    screen.press("Enter")
    screen.shows(f"─\n❯\\s{PROMPT}")


def _rewind_opencode(screen):
    screen.press("C-x")
    screen.press("g")
    screen.shows("Timeline")
    screen.press("Down")
    screen.press("Enter")
    screen.shows("Revert undo messages and file changes")
    screen.press("Enter")
    screen.shows("2 message reverted")


def _rewind_codex(screen):
    screen.press("Escape")
    screen.shows("esc again")
    screen.press("Escape")
    screen.shows("Browsing transcript")
    screen.press("Left")
    screen.press("Enter")
    screen.shows(f"(?s)Conversation reverted.*─\n. {PROMPT}")


def _rewind_pi(screen):
    screen.enter("/tree")
    screen.shows("Session Tree")
    screen.enter(PROMPT)
    screen.shows("Summarize branch")
    screen.press("Enter")
    screen.shows("Navigated to selected point")


ENTER = Way(before=(), after=("Enter",))
ESCAPE_FIRST = Way(before=("Escape",), after=("Enter",))
ESCAPE_LAST = Way(before=(), after=("Escape", "Enter"))
LUFF_NOW = Way(before=(), after=("Enter", "Enter"))
LUFF_PAUSE = Way(before=("C-p",), after=("Enter", "C-p"))
CLAUDE_NOW = Way(before=(), after=("Enter", "C-x", "C-s"))
# In opencode it takes two presses of Esc to interrupt.
OPENCODE_ESCAPE_FIRST = Way(before=("Escape", "Escape"), after=("Enter",))
OPENCODE_ESCAPE_LAST = Way(before=(), after=("Escape", "Escape", "Enter"))
# In codex a command outlasts Esc, and /stop ends it.
CODEX_STOP_FIRST = Way(before=("Escape", "/stop", "Enter"), after=("Enter",), proof="Stopping all background")
CODEX_STOP_LAST = Way(before=(), after=("Enter", "/stop", "Enter"), proof="Stopping all background")

KEYS = {
    "luff": Keys(
        ready="yolo",
        ways={STEPS: [ENTER, ESCAPE_FIRST], COMMAND: [LUFF_NOW, ENTER, ESCAPE_FIRST, LUFF_PAUSE]},
        rewind=_rewind_luff,
    ),
    "claude": Keys(
        ready="accept edits on",
        ways={STEPS: [CLAUDE_NOW, ENTER, ESCAPE_FIRST], COMMAND: [ESCAPE_LAST, CLAUDE_NOW, ENTER, ESCAPE_FIRST]},
        rewind=_rewind_claude,
    ),
    "opencode": Keys(
        ready="Build · mock",
        ways={scene: [OPENCODE_ESCAPE_LAST, ENTER, OPENCODE_ESCAPE_FIRST] for scene in SCENES},
        rewind=_rewind_opencode,
    ),
    "codex": Keys(
        ready="mock default",
        ways={STEPS: [ENTER, ESCAPE_FIRST], COMMAND: [CODEX_STOP_LAST, ENTER, ESCAPE_FIRST, CODEX_STOP_FIRST]},
        rewind=_rewind_codex,
    ),
    "pi": Keys(
        ready=r"\(auto\) +mock",
        ways={scene: [ESCAPE_LAST, ENTER, ESCAPE_FIRST] for scene in SCENES},
        rewind=_rewind_pi,
    ),
}
