"""Run many seeds, or show the history of one.

.venv/bin/python tests/simulate.py --seeds 20000
.venv/bin/python tests/simulate.py --replay 1234
"""

import argparse
import collections
import multiprocessing
import sys

from simulation.promises import broken
from simulation.world import history


def judged(seed):
    world = history(seed)
    counts = collections.Counter(event.type for event in world.journal)
    return seed, broken(world), counts + collections.Counter(crashes=len(world.crashes), events=len(world.journal))


def replay(seed, crash_at):
    world = history(seed, crash_at)
    for event in world.journal:
        fields = {name: getattr(event, name) for name in event.__struct_fields__[:-5] if getattr(event, name)}
        print(f"{event.seq:4} {event.time % 1000:7.3f} {event.agent or '':3} {event.type:20} {fields!s:.150}")
    print("Crashes at", [round(time % 1000, 3) for time in world.crashes], "\nBroken:", faults := broken(world))
    return bool(faults)


def run(seeds):
    totals, failures = collections.Counter(), 0
    with multiprocessing.Pool() as pool:
        for seed, faults, counts in pool.imap_unordered(judged, seeds, 50):
            totals, failures = totals + counts, failures + bool(faults)
            if faults:
                print(f"--replay {seed}: {faults}", flush=True)
    print(f"{failures:,} of {len(seeds):,} seeds broke a promise.", dict(sorted(totals.items())))
    return bool(failures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for flag, default in {"--seeds": 1000, "--first": 0, "--replay": None, "--crash-at": None}.items():
        parser.add_argument(flag, type=int, default=default)
    given = parser.parse_args()
    seeds = range(given.first, given.first + given.seeds)
    sys.exit(run(seeds) if given.replay is None else replay(given.replay, given.crash_at))
