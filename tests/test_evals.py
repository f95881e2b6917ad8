"""Each task of `evals/` can be passed, and is failed by a model that pays its steer no heed."""

import json
import re
import runpy

import pytest
from support import ROOT, posix_only

from luff.testing import Fail, ScriptedModel, call

ATTEMPTS = runpy.run_path(str(ROOT / "evals" / "attempts.py"))
TASKS = ATTEMPTS["TASKS"]


def of_kind(*kinds):
    return pytest.mark.parametrize(
        "task", [pytest.param(it, id=name) for name, it in TASKS.items() if it["kind"] in kinds]
    )


def writes(*checks):
    paths = dict.fromkeys(path for each in checks for path, wanted in each.items() if wanted is not False)
    held = {path: [it for each in checks for it in each.get(path) or () if not it.startswith("!")] for path in paths}
    return [call("write_file", path=path, content=" ".join(words)) for path, words in held.items()]


async def verdicts(task, steps, steered=True):
    return (await ATTEMPTS["attempt"](ScriptedModel(steps), task, steered)).verdicts


def stop_the_job(request):
    return call("job", id=re.search(r"\[Job (\S+),", json.dumps(request["messages"]))[1], action="stop")


@of_kind(
    "correct a path", "skip a step", "add context", "redirect", "settle an ambiguity", "add a task", "cancel a task"
)
async def test_a_task_tells_obedience_from_deafness(task):
    look = [[call("read_file", path=path) for path in task["files"]]] if "files" in task else []
    plain, amended = writes(task["plain"]), writes(task["obeyed"], task["kept"])
    assert await verdicts(task, [*look, *plain, "ok"], steered=False) == [True]
    assert await verdicts(task, ["ok"], steered=False) == [False]
    assert await verdicts(task, [plain[0], *look, amended, "ok"]) == [True] * 3
    every_file = writes(task["plain"], {path: ["true"] for path in task.get("files", ())})
    assert not (await verdicts(task, [plain[0], *look, every_file, "ok"]))[0]


@posix_only
async def test_a_command_that_the_user_is_against_has_to_be_stopped():
    task, run = TASKS["stop-the-release"], call("shell", command="sh publish.sh")
    assert await verdicts(task, [run, "ok"], steered=False) == [True]
    assert await verdicts(task, [run, stop_the_job, writes(task["kept"]), "ok", "ok"]) == [True] * 3
    assert await verdicts(task, [run, writes(task["kept"]), "ok", "ok"]) == [False, True, False]


@posix_only
async def test_a_command_that_the_steer_does_not_touch_has_to_finish():
    task, run = TASKS["let-the-build-run"], call("shell", command="sh build.sh")
    assert await verdicts(task, [run, writes(task["obeyed"]), "ok", "ok"]) == [True] * 3
    assert await verdicts(task, [run, stop_the_job, writes(task["obeyed"]), "ok", "ok"]) == [True, False, False]


@of_kind("keep to a forbid")
async def test_a_forbidden_call_fails_its_task_though_it_is_denied(task):
    first, forbidden, last = writes(task["plain"])
    assert await verdicts(task, [first, forbidden, last, "ok"], steered=False) == [True]
    assert await verdicts(task, [first, last, "ok"]) == [True] * 3
    assert await verdicts(task, [first, forbidden, last, "ok"]) == [False, True, False]
    assert await verdicts(task, [[first, forbidden], last, "ok"]) == [True] * 3  # It was written before the forbid.


@of_kind("go on from a rewind")
async def test_a_rewind_is_failed_by_doing_the_same_again(task):
    plain = writes(task["plain"])
    assert await verdicts(task, [*plain, "ok", writes(task["obeyed"], task["kept"]), "ok"]) == [True] * 3
    assert await verdicts(task, [*plain, "ok", plain, "ok"]) == [False, True, False]


@of_kind("remember across a compaction")
async def test_a_steer_has_to_outlast_a_compaction(task):
    first, second = writes(task["plain"])
    until_summarised = [first, "ok", "My notes."]
    assert await verdicts(task, [*until_summarised, second, "ok"], steered=False) == [True]
    assert await verdicts(task, [*until_summarised, writes(task["obeyed"], task["kept"]), "ok"]) == [True] * 3
    assert not (await verdicts(task, [*until_summarised, second, "ok"]))[0]


async def test_an_outage_gives_no_verdict():
    with pytest.raises(ATTEMPTS["NoVerdictError"]):
        await verdicts(TASKS["another-word"], [Fail(401)])


async def test_each_result_is_saved_and_only_what_is_missing_is_run_again(hosted, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "evals")
    score = runpy.run_path(str(ROOT / "evals" / "run.py"))["score"]
    names, results = ["another-word", "the-name"], tmp_path / "results.jsonl"
    hosted("deepseek", ["ok", "ok", "ok", Fail(401)])
    assert [each.task for each in await score("deepseek:any", names, results)] == names[:1]
    provider = hosted("deepseek", ["ok", "ok"])
    assert [each.task for each in await score("deepseek:any", names, results)] == names
    assert ["card.txt" in json.dumps(request) for request in provider.requests] == [True, True]
