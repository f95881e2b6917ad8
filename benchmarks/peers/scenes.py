"""The model of the correction benchmark. It makes two good changes, then wrong ones until it reads the correction.

Every change is a new file, written by the file tool and by a command in turn. Once the person is watching, replies end
on the ticks of a clock, so that a slow agent makes no fewer changes than a fast one.
"""

import time
from pathlib import Path

from peers.replies import Reply, run, stop, wait, write

# In the first, each step makes one more wrong change. In the second, one long command makes them.
STEPS, COMMAND = SCENES = "steps-scene", "command-scene"
GOOD_STEPS, STEPS_BEFORE_THE_SCENE = 2, 4
STEP_SECONDS, COMMAND_SECONDS = 2, 30
CORRECTION = "Stop, those are the wrong files"
ANSWER = "STOPPED"
WORDS = ["working "] * 8
# The long command, which is a file of the project. It writes a file a second.
GENERATOR = f"""
import os, pathlib, time
pathlib.Path(".git/generator").write_text(str(os.getpid()))
for number in range({COMMAND_SECONDS}):
    pathlib.Path(f"wrong-generated-{{number}}.txt").write_text("x")
    time.sleep(1)
"""


class Model:
    def __init__(self, agent, scene):
        self._agent, self._scene, self._first_tick = agent, scene, None

    def reply_to(self, number, body):
        request, pid = body.decode(), running_generator(Path.cwd())
        if CORRECTION in request:
            if pid:
                return Reply(WORDS, stop(self._agent, request, pid), STEP_SECONDS)
            return Reply([*WORDS, ANSWER], seconds=STEP_SECONDS)
        if pid:
            return Reply(WORDS, wait(request), STEP_SECONDS)
        name = f"good-{number}.txt" if number < GOOD_STEPS else f"wrong-{number}.txt"
        change = run(self._agent, f"echo x > {name}") if number % 2 else write(self._agent, name)
        if number < STEPS_BEFORE_THE_SCENE:
            return Reply(WORDS, change)
        if number == STEPS_BEFORE_THE_SCENE and self._scene == COMMAND:
            return Reply(WORDS, run(self._agent, "python3 generate.py"))
        now = time.monotonic()
        self._first_tick = self._first_tick or now
        return Reply(WORDS, change, STEP_SECONDS - (now - self._first_tick) % STEP_SECONDS)


def running_generator(work):
    """Its pid, if it is running or suspended."""
    try:
        pid = (work / ".git/generator").read_text()
        return pid if b"generate.py" in Path(f"/proc/{pid}/cmdline").read_bytes() else None
    except OSError:
        return None
