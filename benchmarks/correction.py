"""How much wrong work is left after a correction, in the terminal of Luff and of each peer.

    benchmarks/peers/install ~/peers
    .venv/bin/python benchmarks/correction.py --peers ~/peers

It needs Linux, git, tmux and bubblewrap, which leaves the agents no network but loopback. docs/corrections.md has the
method.
"""

import argparse
import contextlib
import re
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from peers import person, scenes
from peers.keys import KEYS, Way
from peers.screen import Screen
from peers.trial import Agent, Trial, TrialError, keep_to_loopback

TYPING_SECONDS, USUAL_SECONDS = (2, 7.7, 22), 7.7
ATTEMPTS = 5
TITLES = {scenes.STEPS: "A wrong change in every step", scenes.COMMAND: "A long command that makes wrong changes"}
COLUMNS = "After the first key", "After Enter", "Replies cut", "Commands killed", "Wrong files left", "Good files lost"


class Case(NamedTuple):
    scene: str
    agent: str
    way: Way
    seconds: float

    def __str__(self):
        return f"{self.agent}, {self.scene}, {self.way}, {self.seconds:g} s"


def cases_of(scene, agent):
    best, *others = KEYS[agent].ways[scene]
    yield from (Case(scene, agent, best, seconds) for seconds in TYPING_SECONDS)
    yield from (Case(scene, agent, way, USUAL_SECONDS) for way in others)


def in_turns(trials):
    """Each agent's trials are spread evenly, since two launches of opencode at once would fill two cores."""
    queues = {}
    for case in trials:
        queues.setdefault(case.agent, []).append(case)
    placed = [(index / len(queue), case) for queue in queues.values() for index, case in enumerate(queue)]
    return [case for _, case in sorted(placed, key=lambda pair: pair[0])]


def attempt(case, given):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        agent = Agent(case.agent, given.peers.resolve(), Path(scratch))
        with Trial(agent, case.scene) as trial:
            person.make_project(trial.work)
            with contextlib.closing(Screen(trial)) as screen:
                try:
                    return person.correct(trial, screen, case.scene, case.way, case.seconds)
                except TrialError as error:
                    screen.keep(f"Error: {error}")
                    raise
                finally:
                    if given.screens:
                        name = re.sub(r"[^\w.]+", "-", f"{case} {time.time_ns()}.txt")
                        (given.screens / name).write_text("\n".join(screen.kept))


def outcome_of(case, given):
    """None if no attempt went as scripted."""
    for _ in range(ATTEMPTS):
        try:
            return attempt(case, given)
        except TrialError as error:
            print(f"{case}: {error}", file=sys.stderr, flush=True)
    return None


def cells(outcomes):
    if None in outcomes:
        return ["error"] * len(COLUMNS)
    return [
        f"{statistics.median(counts):g}" + (f" ({min(counts)}-{max(counts)})" if len(set(counts)) > 1 else "")
        for counts in zip(*outcomes, strict=True)
    ]


def print_table(scene, outcomes):
    print(f"{TITLES[scene]}\n\n| Agent | Keys | Typing, s | {' | '.join(COLUMNS)} |\n{'|---' * (len(COLUMNS) + 3)}|")
    for case in outcomes:
        if case.scene == scene:
            print(f"| {case.agent} | {case.way} | {case.seconds:g} | {' | '.join(cells(outcomes[case]))} |")
    print()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--peers", type=Path, default=Path("none"), help="the folder that peers/install filled")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--agents", nargs="+", choices=KEYS, default=list(KEYS))
    parser.add_argument("--scenes", nargs="+", choices=scenes.SCENES, default=scenes.SCENES)
    parser.add_argument("--at-once", type=int, default=6, help="how many trials run side by side")
    parser.add_argument("--screens", type=Path, help="a folder in which to keep each trial's screens")
    given = parser.parse_args()
    for name in given.agents:
        if not Agent(name, given.peers, Path()).program.exists():
            parser.error(
                f"{name} is not in {given.peers}. Run benchmarks/peers/install, or choose others with --agents"
            )
    keep_to_loopback()
    if given.screens:
        given.screens.mkdir(parents=True, exist_ok=True)
    cases = [case for scene in given.scenes for agent in given.agents for case in cases_of(scene, agent)]
    trials = in_turns(cases * given.rounds)
    outcomes = {case: [] for case in cases}
    with ThreadPoolExecutor(given.at_once) as pool:
        for case, outcome in zip(trials, pool.map(lambda case: outcome_of(case, given), trials), strict=True):
            outcomes[case].append(outcome)
    for scene in given.scenes:
        print_table(scene, outcomes)
    return 1 if any(None in each for each in outcomes.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
