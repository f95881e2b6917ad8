"""Luff beside a bare loop and whichever peers are installed, round by round; and Luff alone at ten times the size.

    benchmarks/peers/install ~/peers
    .venv/bin/python benchmarks/compare.py --peers ~/peers

It needs Linux, GNU time, and bubblewrap, which leaves the peers no network but loopback.
"""

import argparse
import collections
import functools
import itertools
import os
import statistics
import sys
import tempfile
from pathlib import Path

from peers import measures
from peers.trial import LIBRARIES, Agent, TrialError, keep_to_loopback

AGENTS = ["luff", "floor", "claude", "opencode", "codex", "pi", "gemini", *LIBRARIES]
# The measures of each table that has all the agents.
TABLES = [("steering", "safety"), ("launch", "steps", "stream")]
MEASURES = [*itertools.chain(*TABLES), "scale"]
AT_SCALE = {"steps": (200, 2000), "stream": (20_000, 200_000), "flood": (100, 1000), "crowd": (1000, 10_000)}


def table(agents, plan):
    """Takes the measures in order, each of every agent in turn. Returns how many trials failed."""
    figures, errors = collections.defaultdict(lambda: collections.defaultdict(list)), []
    for measure, agent in itertools.product(plan, agents):
        try:
            for name, value in measure(agent):
                figures[name][agent.name].append(value)
        except TrialError as error:
            errors.append(f"Error: {error}")
    names = [agent.name for agent in agents if any(agent.name in by_agent for by_agent in figures.values())]
    print(f"| | {' | '.join(names)} |\n{'|---' * (len(names) + 1)}|")
    for measured, by_agent in figures.items():
        print(f"| {measured} | {' | '.join(cell(by_agent[name]) for name in names)} |")
    print("", *errors, f"Load: {os.getloadavg()[0]:.1f}\n", sep="\n", flush=True)
    return len(errors)


def cell(values):
    if not values or isinstance(values[0], bool):
        return f"{sum(values)} of {len(values)}" if values else ""
    middle = statistics.median(values)
    digits = 0 if middle >= 30 else 1 if middle >= 3 else 2
    return f"{middle:,.{digits}f}" + f" ({min(values):,.{digits}f}-{max(values):,.{digits}f})" * (len(values) > 1)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--peers", type=Path, default=Path("none"), help="the folder that peers/install filled")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--launches", type=int, default=3, help="how many in each round")
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=AGENTS)
    parser.add_argument("--measures", nargs="+", choices=MEASURES, default=MEASURES)
    given = parser.parse_args()
    keep_to_loopback()
    errors = 0
    with tempfile.TemporaryDirectory() as scratch:
        agents = [Agent(name, given.peers.resolve(), Path(scratch)) for name in given.agents]
        agents = [agent for agent in agents if Path(agent.program).exists()]
        for agent in agents:  # To warm the caches.
            list(measures.launch(agent))
        for names in TABLES:
            chosen = [name for name in names if name in given.measures]
            a_round = [name for name in chosen for _ in range(given.launches if name == "launch" else 1)]
            if a_round:
                errors += table(agents, [getattr(measures, name) for name in a_round * given.rounds])
        if "scale" in given.measures:
            sized = [functools.partial(at_size, name, size) for name, sizes in AT_SCALE.items() for size in sizes]
            errors += table([agent for agent in agents if agent.name == "luff"], sized)
    return 1 if errors else 0


def at_size(name, size, agent):
    return getattr(measures, name)(agent, size)


if __name__ == "__main__":
    sys.exit(main())
