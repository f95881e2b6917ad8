"""An agent's own terminal interface, in a tmux server of its own."""

import re
import subprocess
import time

from peers.trial import TrialError, awaited, kill_family

SETTINGS = ["set", "-s", "escape-time", "0", ";", "set", "-s", "extended-keys", "on", ";"]


class Screen:
    def __init__(self, trial):
        self._trial, self.kept = trial, []
        session = "new-session", "-d", "-x", "120", "-y", "60", "-P", "-F", "#{pid}", trial.agent.program
        self._server = int(self._tmux("-f", "/dev/null", *SETTINGS, *session))

    def close(self):
        kill_family(self._server)

    def press(self, key):
        """Takes one character, or a key as tmux names it."""
        self._tmux("send-keys", *(["-l", key] if len(key) == 1 else [key]))

    def enter(self, text):
        self._tmux("send-keys", "-l", text)
        self.shows(re.escape(text))
        time.sleep(0.3)  # codex would take an earlier Enter for part of a paste.
        self.press("Enter")

    def shows(self, pattern, seconds=30):
        if not awaited(lambda: re.search(pattern, self._text()), seconds, every=0.2):
            raise TrialError(f"the screen never showed {pattern!r}")

    def keep(self, title):
        self.kept.append(f"===== {title}\n{self._text().rstrip()}\n")

    def _text(self):
        return self._tmux("capture-pane", "-p")

    def _tmux(self, *arguments):
        command = ["tmux", "-u", "-S", self._trial.agent.home / "tmux", *arguments]
        done = subprocess.run(
            command, cwd=self._trial.work, env=self._trial.environment, capture_output=True, text=True
        )
        if done.returncode:
            raise TrialError(f"tmux said: {done.stderr.strip()}")
        return done.stdout
