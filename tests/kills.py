"""Kill real `luff` processes while they work, scan, are paused or take changes back. Each session is killed ten times.

.venv/bin/python tests/kills.py 1000
.venv/bin/python tests/kills.py 10 --first 37

A seed decides what the kills aim at. Where they fall depends on the machine, and is counted from what each one finds.
The totals so far are printed after each session.
"""

import argparse
import asyncio
import collections
import contextlib
import json
import multiprocessing
import os
import random
import sys
import tempfile
import traceback
from pathlib import Path

from killing.session import KILLS, random_plan, survives
from support import Command

from luff.testing import LoopbackProvider


async def session(seed):
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder, choose = Path(name).resolve(), random.Random(seed)
        os.environ |= {"LUFF_HOME": str(folder / "home"), "PYTHONDONTWRITEBYTECODE": ""}
        (folder / "work").mkdir()
        luff = Command(folder / "work", folder / "home", lambda steps: stack.enter_context(LoopbackProvider(steps)))
        try:
            return await survives(luff, choose, *random_plan(choose))
        finally:
            await luff.close()


def judged(seed):
    try:
        return asyncio.run(session(seed))
    except Exception:
        print(f"Seed {seed} failed: {traceback.format_exc()}", flush=True)
        return {"failed": 1}


def run(seeds, processes):
    totals = collections.Counter(failed=0)
    with multiprocessing.Pool(processes) as pool:
        for seed, counts in zip(seeds, pool.imap(judged, seeds), strict=True):
            totals.update(counts, sessions=1)
            print(f"Seeds {seeds[0]} to {seed}:", json.dumps(totals, sort_keys=True), flush=True)
    print(f"{totals['failed']} of {totals['sessions']} sessions failed.")
    return bool(totals["failed"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("kills", type=int)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first session")
    parser.add_argument("--processes", type=int, help="how many sessions run at once; by default, one for each core")
    given = parser.parse_args()
    sys.exit(run(range(given.first, given.first + given.kills // KILLS), given.processes))
