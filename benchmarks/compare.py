"""Luff beside a bare loop and whichever peers are installed, round by round; and Luff alone at ten times the size.

    benchmarks/peers/install ~/peers
    .venv/bin/python benchmarks/compare.py --peers ~/peers

It needs Linux and bubblewrap, which leaves the peers no network but loopback.
"""

import argparse
import collections
import functools
import os
import statistics
import tempfile
from pathlib import Path

from peers import measures
from peers.trial import LIBRARIES, Agent, TrialError, keep_to_loopback

AGENTS = ["luff", "floor", "claude", "opencode", "codex", "pi", "gemini", *LIBRARIES]
# Each with how often it is taken in a round.
SIDE_BY_SIDE = {"launch": 3, "steps": 1, "stream": 1, "steering": 1, "safety": 1}
AT_SCALE = {"steps": (200, 2000), "stream": (20_000, 200_000), "flood": (100, 1000), "crowd": (1000, 10_000)}


def table(agents, plan, rounds):
    figures = collections.defaultdict(lambda: collections.defaultdict(list))
    for measure in plan * rounds:
        for agent in agents:
            try:
                for name, value in measure(agent):
                    figures[name][agent.name].append(value)
            except TrialError as error:
                print(f"Error: {error}", flush=True)
    print(f"| | {' | '.join(agent.name for agent in agents)} |\n{'|---' * (len(agents) + 1)}|")
    for name, by_agent in figures.items():
        print(f"| {name} | {' | '.join(cell(by_agent[agent.name]) for agent in agents)} |")
    print(f"\nLoad: {os.getloadavg()[0]:.1f}\n", flush=True)


def cell(values):
    if not values or isinstance(values[0], bool):
        return f"{sum(values)} of {len(values)}" if values else ""
    middle = statistics.median(values)
    digits = 0 if middle >= 30 else 1 if middle >= 3 else 2
    return f"{middle:,.{digits}f}" + f" ({min(values):,.{digits}f}-{max(values):,.{digits}f})" * (len(values) > 1)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--peers", type=Path, default=Path("none"))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--agents", nargs="+", default=AGENTS)
    parser.add_argument("--measures", nargs="+", default=[*SIDE_BY_SIDE, "scale"])
    given = parser.parse_args()
    keep_to_loopback()
    with tempfile.TemporaryDirectory() as scratch:
        agents = [Agent(name, given.peers.resolve(), Path(scratch)) for name in given.agents]
        agents = [agent for agent in agents if Path(agent.program).exists()]
        for agent in agents:  # To warm the caches.
            list(measures.launch(agent))
        chosen = [name for name, times in SIDE_BY_SIDE.items() for _ in range(times) if name in given.measures]
        table(agents, [getattr(measures, name) for name in chosen], given.rounds)
        if "scale" in given.measures:
            sized = [functools.partial(at_size, name, size) for name, sizes in AT_SCALE.items() for size in sizes]
            table([agent for agent in agents if agent.name == "luff"], sized, 1)


def at_size(name, size, agent):
    return getattr(measures, name)(agent, size)


if __name__ == "__main__":
    main()
