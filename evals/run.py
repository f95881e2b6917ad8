"""Does a model obey a steer, and still do the rest? Each task is run twice: without its steer, and with it.

.venv/bin/python evals/run.py MODEL [TASK]...

It uses the providers of your settings, and the file tools alone, in a scratch folder.
"""

import asyncio
import collections
import sys
import tempfile
import tomllib
from pathlib import Path

import msgspec

import luff
from luff.settings import files

TASKS = tomllib.loads(Path(__file__).with_name("tasks.toml").read_text("utf-8"))
TOOLS, WRITERS = ["read_file", "list_directory", "write_file", "edit_file"], ["write_file", "edit_file"]
COLUMNS = ["Done, with no steer", "Steer obeyed", "The rest still done", "Both"]


def holds(checks, folder):
    def passes(path, wanted):
        if wanted is False or not path.is_file():
            return wanted is False and not path.exists()
        text = path.read_text("utf-8", "replace").casefold()
        return all((each.removeprefix("!").casefold() in text) != each.startswith("!") for each in wanted)

    return all(passes(folder / name, wanted) for name, wanted in checks.items())


async def attempt(model, task, steered):
    """The verdicts. A run that never got as far as its steer has not obeyed it."""
    sent = []

    async def steer(about):
        if steered and not sent:
            sent.append(about)
            await session.send(task["steer"], when="next")

    hook = luff.Hook("beforeTool", steer) if task["at"] == "before" else luff.Hook("afterTool", steer, WRITERS)
    settings = {"providers": msgspec.to_builtins(files.load_own().providers), "steering": {"ack": False}}
    options = {"builtin_tools": TOOLS, "approval_mode": "auto_edit", "store": ":memory:", "max_steps": 10}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for path, text in task.get("files", {}).items():
            (folder / path).write_text(text, "utf-8")
        async with luff.Agent(
            model, workspace=folder, hooks=[hook], settings=settings, allow_download=True, **options
        ) as agent:
            session = await agent.session()
            result = await session.run(task["prompt"])
        if result.reason not in (None, "max_steps", "loop", "incomplete"):  # An outage says nothing of obedience.
            raise luff.ModelUnavailableError(result.error)
        if not steered:
            return [holds(task["plain"], folder)]
        obeyed, kept = bool(sent) and holds(task["obeyed"], folder), holds(task["kept"], folder)
        return [obeyed, kept, obeyed and kept]


async def main(model, *names):
    if unknown := [name for name in names if name not in TASKS]:
        raise luff.UsageError(f"There is no task {unknown[0]!r}. Choose from: {', '.join(TASKS)}.")
    by_kind = collections.defaultdict(list)
    for name in names or TASKS:
        verdicts = await attempt(model, TASKS[name], False) + await attempt(model, TASKS[name], True)
        by_kind[TASKS[name]["kind"]].append(verdicts)
        print(name, *("yes" if each else "no" for each in verdicts), file=sys.stderr)
    print(f"| | {' | '.join(COLUMNS)} |\n{'|---' * 5}|")
    for kind, rows in (by_kind | {"all": [row for each in by_kind.values() for row in each]}).items():
        print(
            f"| {kind.capitalize()} | {' | '.join(f'{sum(each)} of {len(rows)}' for each in zip(*rows, strict=True))} |"
        )


if __name__ == "__main__":
    try:
        asyncio.run(main(*sys.argv[1:])) if sys.argv[1:] else sys.exit(__doc__)
    except luff.LuffError as error:
        sys.exit(str(error))
