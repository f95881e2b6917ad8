"""Look for an input on which a parser's time grows faster than the input's length.

.venv/bin/python tests/growth.py
.venv/bin/python tests/growth.py --shapes 2000 front_matter guide

An input has a shape: a start, a unit that is repeated, and an end, each made of pieces of the parser's language. Its
CPU time is taken at lengths that grow fourfold, for as long as the time for each character stands out.
"""

import argparse
import contextlib
import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

from fuzzing.parsers import PARSERS, Place

LENGTHS = (1000, 4000, 16_000, 64_000)
# Fourfold for time that is linear, and sixteenfold for time that is quadratic.
MOST_GROWTH = 9
NOTICEABLE_SECONDS = 0.25
GIVE_UP_SECONDS = 3


def shapes(pieces, count, choose):
    """Each piece by itself comes first, with a few ends."""

    def some(least, most):
        return "".join(choose.choices(pieces, k=choose.randint(least, most)))

    yield from ((some(0, 1), piece, some(1, 1)) for piece in pieces for _ in range(2))
    yield from ((some(0, 2), some(1, 3), some(0, 2)) for _ in range(count))


def seconds_for(parser, place, shape, length):
    start, unit, end = shape
    text, began = start + unit * (length // len(unit)) + end, time.process_time()
    signal.setitimer(signal.ITIMER_PROF, GIVE_UP_SECONDS)
    try:
        with contextlib.suppress(KeyboardInterrupt, *parser.errors):
            parser.read(text, place)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return time.process_time() - began


def fault_in(parser, place, shape):
    earlier = seconds_for(parser, place, shape, LENGTHS[0])
    for length in LENGTHS[1:]:
        seconds = earlier if earlier > GIVE_UP_SECONDS * 0.9 else seconds_for(parser, place, shape, length)
        is_steep = seconds > earlier * MOST_GROWTH
        if seconds > GIVE_UP_SECONDS * 0.9 or (is_steep and seconds > NOTICEABLE_SECONDS):
            return f"{seconds:.2f} s for {length:,} characters, after {earlier:.3f} s"
        # At the first lengths, a parser's fixed cost can hide how its time grows.
        looks_linear = length > LENGTHS[1] and seconds < earlier * MOST_GROWTH / 2
        if looks_linear or seconds * (LENGTHS[-1] / length) ** 2 < NOTICEABLE_SECONDS:
            return None
        earlier = seconds
    return None


def run(names, count, seed):
    tried = faults = 0
    for name in names:
        parser, found = PARSERS[name], 0
        with tempfile.TemporaryDirectory() as folder:
            os.environ["LUFF_HOME"] = f"{folder}/home"
            (project := Path(folder, "project")).mkdir()
            place = Place(project)
            seconds_for(parser, place, ("", parser.pieces[0], ""), 10)  # It imports what it needs.
            for shape in shapes(parser.pieces, count, random.Random(seed)):
                try:
                    fault = fault_in(parser, place, shape)
                except Exception as error:
                    fault = f"{error!r:.100}"
                tried += 1
                if fault:
                    print(f"{name} {shape!a}: {fault}", flush=True)
                    if (found := found + 1) == 5:
                        break
        faults += found
    print(f"{faults} faults in {tried:,} shapes, for {len(names)} parsers.")
    return bool(faults)


if __name__ == "__main__":
    arguments = argparse.ArgumentParser()
    arguments.add_argument("names", nargs="*", default=list(PARSERS), help="of the parsers; by default, all")
    arguments.add_argument("--shapes", type=int, default=200, help="how many random ones each parser gets")
    arguments.add_argument("--seed", type=int, default=0)
    given = arguments.parse_args()
    signal.signal(signal.SIGPROF, signal.default_int_handler)  # No parser catches a KeyboardInterrupt.
    sys.exit(run(given.names, given.shapes, given.seed))
