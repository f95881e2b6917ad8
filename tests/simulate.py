"""Run many seeds, or show the history of one.

.venv/bin/python tests/simulate.py --seeds 100000
.venv/bin/python tests/simulate.py --first 50000 --seeds 50000 --processes 1
.venv/bin/python tests/simulate.py --replay 1234

The totals so far are printed as JSON after every thousand seeds. All are counts, so those of separate ranges add up.
"""

import argparse
import collections
import gc
import json
import multiprocessing
import sys

from simulation.promises import broken
from simulation.world import history

SEEDS_A_REPORT = 1000


def judged(seed):
    try:
        world = history(seed)
    except Exception as error:
        return seed, {0: repr(error)}, collections.Counter()
    counts = collections.Counter(event.type for event in world.journal)
    return seed, broken(world), counts + collections.Counter(crashes=len(world.crashes), events=len(world.journal))


def replay(seed, crash_at):
    world = history(seed, crash_at)
    for event in world.journal:
        fields = {name: getattr(event, name) for name in event.__struct_fields__[:-5] if getattr(event, name)}
        print(f"{event.seq:4} {event.time % 1000:7.3f} {event.agent or '':3} {event.type:20} {fields!s:.150}")
    print("Crashes at", [round(time % 1000, 3) for time in world.crashes], "\nBroken:", faults := broken(world))
    return bool(faults)


def run(seeds, processes):
    totals = collections.Counter(seeds=0, broken=0)
    # The collector would otherwise spend a twelfth of the time on looking through the imported modules.
    with multiprocessing.Pool(processes, initializer=gc.freeze) as pool:
        for seed, faults, counts in pool.imap(judged, seeds, 50):
            totals.update(counts, seeds=1, broken=bool(faults))
            if faults:
                print(f"--replay {seed}: {faults}", flush=True)
            if totals["seeds"] % SEEDS_A_REPORT == 0 or seed == seeds[-1]:
                print(f"Seeds {seeds[0]} to {seed}:", json.dumps(totals, sort_keys=True), flush=True)
    print(f"{totals['broken']:,} of {totals['seeds']:,} seeds broke a promise.")
    return bool(totals["broken"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    defaults = {"--seeds": 1000, "--first": 0, "--processes": None, "--replay": None, "--crash-at": None}
    for flag, default in defaults.items():
        parser.add_argument(flag, type=int, default=default)
    given = parser.parse_args()
    seeds = range(given.first, given.first + given.seeds)
    sys.exit(run(seeds, given.processes) if given.replay is None else replay(given.replay, given.crash_at))
