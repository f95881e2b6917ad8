"""Does a model obey a steer, and still do the rest? Each task is run twice: without its steer, and with it.

It uses the providers of your settings, and a scratch folder. docs/evals.md has the method.
"""

import argparse
import asyncio
import collections
import contextlib
import sys
from pathlib import Path

import msgspec
from attempts import TASKS, NoVerdictError, Run, attempt

import luff
from luff.local import weights
from luff.providers.catalogue import is_local

COLUMNS = ["Done, with no steer", "Steer obeyed", "The rest still done", "Both"]


class Scored(msgspec.Struct):
    """A line of the results file."""

    model: str
    task: str
    plain: Run
    steered: Run

    @property
    def verdicts(self):
        return self.plain.verdicts + self.steered.verdicts


class Lent:
    """A local model that outlasts each agent, and so keeps its server and the server's prompt cache."""

    def __init__(self, model):
        self.name, self.window, self.profile = model.name, model.window, model.profile
        self.chat, self.cost = model.chat, model.cost

    async def close(self):
        """An agent closes its models, but this one is its lender's to close."""


@contextlib.asynccontextmanager
async def opened(name):
    if not is_local(name):
        yield name
        return
    model = weights.open_model("" if name == "local" else name.removeprefix("local:"), lambda question: True, say)
    try:
        yield Lent(model)
    finally:
        await model.close()


async def score(model, names, results):
    """The scores of those tasks that got one. What `results` already has is not run again."""
    async with opened(model) as usable:
        full_name = usable if isinstance(usable, str) else usable.name
        scores = {each.task: each for each in saved(results) if each.model == full_name}
        for name in (name for name in names if name not in scores):
            try:
                runs = [await attempt(usable, TASKS[name], steered) for steered in (False, True)]
            except NoVerdictError as error:
                say(f"{name}: not scored: {error}")
                continue
            scores[name] = scored = Scored(full_name, name, *runs)
            if results:
                with results.open("ab") as file:
                    file.write(msgspec.json.encode(scored) + b"\n")
            verdicts = " ".join("yes" if each else "no" for each in scored.verdicts)
            say(f"{name}: {verdicts} ({sum(run.seconds for run in runs):.0f} s)")
    return [scores[name] for name in names if name in scores]


def saved(results):
    if not (results and results.exists()):
        return []
    try:
        return msgspec.json.Decoder(Scored).decode_lines(results.read_bytes())
    except msgspec.DecodeError as error:
        raise luff.UsageError(f"{results} is not a file of results: {error}.") from None


def report(scores):
    by_kind = collections.defaultdict(list)
    for each in scores:
        by_kind[TASKS[each.task]["kind"]].append(each)
    print(f"| | {' | '.join(COLUMNS)} |\n{'|---' * 5}|")
    for kind, rows in (by_kind | {"all": scores}).items():
        columns = zip(*(row.verdicts for row in rows), strict=True)
        print(f"| {kind.capitalize()} | {' | '.join(f'{sum(column)} of {len(rows)}' for column in columns)} |")
    runs = [run for each in scores for run in (each.plain, each.steered)]
    read, cached = sum(run.tokens_read for run in runs), sum(run.tokens_cached for run in runs)
    print(f"\nOf {read:,} prompt tokens, {cached:,} came from the cache.")


def say(text):
    print(text, file=sys.stderr, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("tasks", metavar="TASK", nargs="*", help="by default, all of them")
    parser.add_argument("--results", metavar="FILE", type=Path, help="save each result here, and skip those it has")
    arguments = parser.parse_intermixed_args()
    names = list(dict.fromkeys(arguments.tasks or TASKS))
    if unknown := [name for name in names if name not in TASKS]:
        raise luff.UsageError(f"There is no task {unknown[0]!r}. Choose from: {', '.join(TASKS)}.")
    scores = asyncio.run(score(arguments.model, names, arguments.results))
    if scores:
        report(scores)
    if len(scores) < len(names):
        sys.exit(f"{len(names) - len(scores)} of {len(names)} tasks were not scored.")


if __name__ == "__main__":
    try:
        main()
    except luff.LuffError as error:
        sys.exit(str(error))
