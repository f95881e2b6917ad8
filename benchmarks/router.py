"""How well and how fast the local classifiers decide, and whether loading one delays a first turn. It needs POSIX.

Run it with: .venv/bin/python benchmarks/router.py [--smollm]

It downloads the classifier and, with --smollm, SmolLM2-360M. `requests.jsonl` was written apart from the examples.
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from harness import chunk, provider
from tmux import opened

LAUNCHES = 15
REQUESTS = Path(__file__).with_name("requests.jsonl")
SMOLLM = "local:HuggingFaceTB/SmolLM2-360M-Instruct"


def configure(folder, **routing):
    settings = json.loads((folder / "settings.json").read_text())
    routing = {"strong": ["bench:m"], "fast": ["bench:small"], **routing}
    (folder / "settings.json").write_text(json.dumps(settings | {"model": {"name": "auto"}, "routing": routing}))


def luff(environment, *arguments):
    done = subprocess.run([sys.executable, "-m", "luff", *arguments], env=environment, capture_output=True, check=True)
    return done.stdout


def score(environment, name):
    report = json.loads(luff(environment, "route", "eval", REQUESTS, "-o", "json"))
    for each in report["routers"]:
        shares = [each[key] for key in ("decided", "right_when_decided", "accuracy", "hard_to_fast")]
        cells = ["" if share is None else f"{share:.1%}" for share in shares]
        is_router = each["router"] == "router"
        cells += [f"{took:.1f}" * is_router for took in report["latency_ms"].values()]
        print(f"| {name if is_router else each['router']} | {' | '.join(cells)} |")


async def first_request(folder, environment, arrivals, typed_after):
    """From launch or, if the prompt is typed so long after the session opens, from Enter."""
    started = time.perf_counter()
    async with opened(folder, environment, *["fix the typo"] * (typed_after is None)) as terminal:
        if typed_after is not None:
            await terminal.shows("bench:m")
            await asyncio.sleep(typed_after)
            os.write(terminal.descriptor, b"fix the typo")
            await terminal.shows("typo")
            started = time.perf_counter()
            os.write(terminal.descriptor, b"\r")
        return ((await arrivals.get())[0] - started) * 1000


async def main():
    async with provider(lambda write: write(chunk({"content": "Done."}, "stop"))) as (folder, environment, arrivals):
        configure(folder)
        luff(environment, "local", "setup", "--yes")
        print("| Router | Decided | Right | Accuracy | Hard to fast | Median, ms | p95, ms | Slowest, ms |")
        score(environment, "embedded")
        if "--smollm" in sys.argv:
            configure(folder, deadline=120)
            luff(environment, "local", "setup", "--yes", "--classifier", "--model", SMOLLM)
            try:
                score(environment, "SmolLM2-360M")
            finally:
                luff(environment, "local", "stop")
        print("\n| The prompt is | No classifier, ms | Embedded, ms |")
        for name, typed_after in (("an argument", None), ("typed during loading", 0.3), ("typed after it", 2)):
            times = {None: [], "embedded": []}
            for _ in range(LAUNCHES):
                for classifier, taken in times.items():
                    configure(folder, localClassifier=classifier)
                    taken.append(await first_request(folder, environment, arrivals, typed_after))
            print(f"| {name} | {' | '.join(f'{statistics.median(taken):.0f}' for taken in times.values())} |")


if __name__ == "__main__":
    asyncio.run(main())
