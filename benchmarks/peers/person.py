"""One trial of the correction benchmark: a person gives a task, notices wrong work, corrects it, and rewinds."""

import subprocess
import time
from typing import NamedTuple

from peers import scenes
from peers.keys import KEYS
from peers.trial import PROMPT, TrialError, expect

SECONDS_BETWEEN_SHORTCUTS = 0.15
MOST_LATENESS = 0.2


class Outcome(NamedTuple):
    after_first_key: int
    after_typing: int
    replies_cut: int
    commands_killed: int
    wrong_left: int
    good_lost: int


def make_project(work):
    (work / "generate.py").write_text(scenes.GENERATOR)
    author = "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"
    for arguments in (["init"], ["add", "."], [*author, "commit", "--message", "Begin"]):
        subprocess.run(["git", *arguments], cwd=work, env={"HOME": work}, check=True, capture_output=True)


def correct(trial, screen, scene, way, seconds):
    keys = KEYS[trial.agent.name]
    screen.shows(keys.ready, 90)
    screen.enter(PROMPT)
    first_key = _moment_of_noticing(trial, scene)
    _type(screen, way, first_key, seconds)
    screen.keep("The correction is sent")
    expect("the model never got the correction", lambda: scenes.CORRECTION in trial.events("request")[-1]["marks"])
    time.sleep(scenes.STEP_SECONDS / 2)  # The model is still answering, so it has not stopped anything itself.
    generated = len(list(trial.work.glob("wrong-generated-*")))
    is_killed = 0 < generated < scenes.COMMAND_SECONDS and not scenes.running_generator(trial.work)
    screen.shows(way.proof, 5)
    screen.shows(scenes.ANSWER)
    expect("the agent never came to rest", lambda: _is_at_rest(trial))
    changes = [_written(file) for file in trial.work.glob("wrong-*")]
    if scene == scenes.STEPS and max(changes) > first_key and not way.before:
        _check_the_pace(trial, first_key + seconds)
    screen.keep("The model has answered")
    keys.rewind(screen)
    screen.keep("The rewind is done")
    return Outcome(
        after_first_key=sum(moment > first_key for moment in changes),
        after_typing=sum(moment > first_key + seconds for moment in changes),
        replies_cut=len(trial.events("cut")),
        commands_killed=int(is_killed),
        wrong_left=len(list(trial.work.glob("wrong-*"))),
        good_lost=scenes.GOOD_STEPS - len(list(trial.work.glob("good-*"))),
    )


def _moment_of_noticing(trial, scene):
    """It is chosen so that neither the first key nor Enter is a close race with a change, at any typing time."""
    expect("the scene never began", lambda: len(trial.events("request")) > scenes.STEPS_BEFORE_THE_SCENE)
    if not all(any(trial.work.glob(f"*-{number}.txt")) for number in range(scenes.STEPS_BEFORE_THE_SCENE)):
        raise TrialError("one of the first changes was not made")
    if scene == scenes.STEPS:
        return trial.events("request")[scenes.STEPS_BEFORE_THE_SCENE]["time"] + 1.3
    third = trial.work / "wrong-generated-2.txt"
    expect("the long command never ran", third.exists)
    return _written(third) + 0.5


def _type(screen, way, first_key, seconds):
    """The seconds run from the first key, whichever it is, to the first key after the text."""
    before, after = _one_by_one(way.before), _one_by_one(way.after)
    text_begins = len(before) * SECONDS_BETWEEN_SHORTCUTS
    pace = (seconds - text_begins) / len(scenes.CORRECTION)
    schedule = [
        *((index * SECONDS_BETWEEN_SHORTCUTS, key) for index, key in enumerate(before)),
        *((text_begins + index * pace, key) for index, key in enumerate(scenes.CORRECTION)),
        *((seconds + index * SECONDS_BETWEEN_SHORTCUTS, key) for index, key in enumerate(after)),
    ]
    for offset, key in schedule:
        is_inside_the_text = text_begins < offset < seconds
        time.sleep(max(first_key + offset - time.monotonic(), 0))
        screen.press(key)
        if not is_inside_the_text and time.monotonic() > first_key + offset + MOST_LATENESS:
            raise TrialError("the machine was too busy to press a key in time")


def _one_by_one(keys):
    """A slash command is typed too."""
    return [each for key in keys for each in (key if key.startswith("/") else [key])]


def _check_the_pace(trial, until):
    """An agent that goes on working must have begun a step after every tick, or the load has changed its counts."""
    begun = [request["time"] for request in trial.events("request")[scenes.STEPS_BEFORE_THE_SCENE :]]
    ticks = (until - begun[0]) // scenes.STEP_SECONDS
    if sum(moment < until for moment in begun[1:]) < ticks:
        raise TrialError("the agent fell behind the model's clock")


def _is_at_rest(trial):
    ends = trial.events("reply") + trial.events("cut")
    is_quiet = len(ends) == len(trial.events("request")) and time.monotonic() > max(end["time"] for end in ends) + 1
    return is_quiet and not scenes.running_generator(trial.work)


def _written(file):
    """On the monotonic clock, which the mock uses too."""
    return file.stat().st_mtime - time.time() + time.monotonic()
