"""Each task of `evals/` can be passed, and is failed by a model that pays its steer no heed."""

import runpy

import pytest
from support import ROOT

from luff.testing import ScriptedModel, call

EVALS = runpy.run_path(str(ROOT / "evals" / "run.py"))


def writes(*checks):
    paths = dict.fromkeys(path for each in checks for path, wanted in each.items() if wanted is not False)
    held = {path: [it for each in checks for it in each.get(path) or () if not it.startswith("!")] for path in paths}
    return [call("write_file", path=path, content=" ".join(words)) for path, words in held.items()]


@pytest.mark.parametrize("name", EVALS["TASKS"])
async def test_a_task_tells_obedience_from_deafness(name):
    task, attempt = EVALS["TASKS"][name], EVALS["attempt"]
    look = [[call("read_file", path=path) for path in task["files"]]] if "files" in task else []
    plain, amended = writes(task["plain"]), writes(task["obeyed"], task["kept"])
    assert await attempt(ScriptedModel([*look, *plain, "ok"]), task, False) == [True]
    assert await attempt(ScriptedModel(["ok"]), task, False) == [False]
    assert await attempt(ScriptedModel([plain[0], *look, amended, "ok"]), task, True) == [True] * 3
    every_file = writes(task["plain"], {path: ["true"] for path in task.get("files", ())})
    assert not (await attempt(ScriptedModel([plain[0], *look, every_file, "ok"]), task, True))[0]
