"""How many of the commands of real sessions ask for approval. It judges them, and runs none.

Run it with: .venv/bin/python benchmarks/approvals.py FILE [--show]

Each line of FILE is one session: a JSON list of its commands. They are judged in the default mode, in an empty
repository: once with every answer "allow", and once with "always".
"""

import asyncio
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import luff
from luff.core.verdicts import Ask


async def verdict_on(command, project, rules):
    settings = {"permissions": {"allow": rules}}
    async with luff.Agent(workspace=project, settings=settings, store=project.with_name("db")) as agent:
        return agent.judge(command)


async def questions_in(commands, project, *, learns):
    rules, exact, asked = [], set(), []
    for command in commands:
        if command not in exact and isinstance(verdict := await verdict_on(command, project, rules), Ask):
            asked.append((command, verdict.rules))
            if learns and verdict.rules:
                rules += verdict.rules
            elif learns and verdict.grant:
                exact.add(command)
    return asked


async def main(file, *flags):
    sessions = [json.loads(line) for line in Path(file).read_text("utf-8").splitlines()]
    total = sum(map(len, sessions))
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "init", "-q", project := Path(folder, "project")], check=True)
        for answer, learns in (("allow", False), ("always", True)):
            asked = [each for commands in sessions for each in await questions_in(commands, project, learns=learns)]
            print(f'With "{answer}": {len(asked)} of {total} commands ask, {len(asked) / total:.1%}.')
    for command, rules in asked if "--show" in flags else ():
        print(f"{command[:110]}  ->  {', '.join(rules)[:90]}")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
