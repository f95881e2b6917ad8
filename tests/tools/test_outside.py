"""Paths beyond the workspace: outside the project, in an added folder, and in the scratch folder."""

import re

import pytest
from projects import actions, commit_all, fill, git, run, write
from support import need, posix_only

import luff
from luff.testing import ScriptedModel, call

pytestmark = posix_only


@pytest.fixture
def outside(tmp_path):
    fill(tmp_path / "lib", {"pkg/a.py": "THEIRS", "pkg/b.py": "THEIRS TOO", "pkg/.env": "KEY=1"})
    return (tmp_path / "lib" / "pkg").resolve()


def scratch_in(request):
    return re.search(r"Scratch folder.*: (.+)", request["messages"][0]["content"])[1]


async def test_reading_outside_asks_once_for_the_folder_and_again_for_a_secret(start, outside):
    asked = []
    steps = [call("read_file", path=str(outside / name)) for name in ("a.py", "b.py", ".env")]
    steps += [call("grep", pattern="TOO", path=str(outside)), run(f"cat {outside}/a.py"), "done"]
    rig = await start(steps, on_question=lambda question: asked.append(question) or "always")
    await rig.session.run("go")
    assert [question.rules[0] for question in asked] == [f"read_file(/{outside}/**)", f"read_file(/{outside}/.env)"]
    assert all("THEIRS" in each.result or "KEY" in each.result for each in await rig.journal("tool.finished"))


@pytest.mark.parametrize("tool", ["grep", "glob", "list_directory"])
async def test_a_search_outside_asks_too_and_then_works(use, outside, tool):
    made = call(
        tool, path=str(outside), **{"grep": {"pattern": "THEIRS|KEY"}, "glob": {"pattern": "*.py"}}.get(tool, {})
    )
    assert (await use(made)).unasked
    result = (await use(made, on_question=lambda question: True)).result
    assert "b.py" in result and "KEY=1" not in result


async def test_writing_outside_asks_whatever_allows_edits_and_can_be_undone(start, outside):
    asked, settings = [], {"permissions": {"allow": ["write_file", f"write_file({outside}/**)"]}}
    options = {"approval_mode": "auto_edit", "settings": settings, "on_question": lambda it: asked.append(it) or True}
    rig = await start([write(str(outside / "new.py")), "done"], **options)
    await rig.session.run("go")
    assert asked[0].options == ("allow", "deny") and (outside / "new.py").exists()
    assert actions(await rig.session.undo()) == {str(outside / "new.py"): "delete"}


@pytest.mark.parametrize(
    ("options", "is_confined"),
    [
        ({}, False),
        ({"builtin_tools": ["read_file"]}, True),
        ({"settings": {"permissions": {"deny": ["shell"]}}}, True),
        ({"sandbox": True}, True),
    ],
)
async def test_yolo_leaves_the_project_only_where_a_command_could(use, outside, options, is_confined):
    if options.get("sandbox"):
        need("bwrap")
    finished = await use(call("read_file", path=str(outside / "a.py")), approval_mode="yolo", **options)
    assert ("THEIRS" not in finished.result) == is_confined


async def test_luffs_own_files_stay_closed(use, home):
    fill(home, {"settings.json": "{}"})
    assert (await use(call("read_file", path=str(home / "settings.json")), approval_mode="yolo")).denial


@pytest.mark.parametrize("sandbox", [False, True])
async def test_an_added_folder_counts_as_the_workspace(start, outside, sandbox):
    if sandbox:
        need("bwrap")
    steps = [
        call("edit_file", path=str(outside / "a.py"), old="THEIRS", new="OURS"),
        run(f"mkdir {outside}/made"),
        "ok",
    ]
    options = {"approval_mode": "auto_edit", "settings": {"permissions": {"allow": ["shell(mkdir *)"]}}}
    rig = await start(steps, add_dirs=[outside], sandbox=sandbox, **options)
    assert not (await rig.session.run("go")).denied
    assert (outside / "a.py").read_text() == "OURS" and (outside / "made").is_dir()


@pytest.mark.parametrize("options", [{}, {"approval_mode": "plan"}, {"sandbox": True}], ids=str)
async def test_the_scratch_folder_is_always_writable_and_is_no_change(start, options):
    if options.get("sandbox"):
        need("bwrap")
    steps = [
        lambda request: write(f"{scratch_in(request)}/try.py", "NOTES"),
        lambda request: run(f"cat {scratch_in(request)}/try.py > {scratch_in(request)}/copy"),
        lambda request: call("read_file", path=f"{scratch_in(request)}/copy"),
        "done",
    ]
    rig = await start(steps, **options)
    result = await rig.session.run("go")
    assert "NOTES" in (await rig.journal("tool.finished"))[-1].result
    assert not (result.denied or result.files_changed or await rig.session.undo_steps())


@pytest.mark.parametrize("layout", ["worktree", "subfolder"])
async def test_in_the_sandbox_git_commits_and_cannot_change_hooks_or_config(workspace, layout):
    need("bwrap")
    fill(workspace, {"sub/a": "1"})
    commit_all(workspace)
    git(workspace, "worktree", "add", "-q", "../linked")
    root = workspace.with_name("linked") if layout == "worktree" else workspace / "sub"
    hooks, config = (workspace / ".git" / name for name in ("hooks/pre-commit", "config"))
    commit = "touch b; git add b; git -c user.name=T -c user.email=t@e commit -qm SECOND"
    model = ScriptedModel([run(f"{commit}; echo x > {hooks}; echo '# x' >> {config}"), "done"])
    async with luff.Agent(model, workspace=root, sandbox=True, approval_mode="yolo") as agent:
        await (await agent.session()).run("go")
    assert "SECOND" in git(root, "log") and not hooks.exists() and "# x" not in config.read_text()


async def test_a_git_file_that_names_any_folder_does_not_bring_it_into_the_sandbox(use, workspace, outside):
    need("bwrap")
    fill(workspace, {".git": f"gitdir: {outside}\n"})
    assert "THEIRS" not in (await use(run(f"cat {outside}/a.py"), sandbox=True, approval_mode="yolo")).result
