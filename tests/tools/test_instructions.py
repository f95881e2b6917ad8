"""Guides, skills and prompt files: that all of them reach the model, and nothing that they have no right to."""

import json
import subprocess

import pytest
from projects import commit_all, fill, git, run, write
from support import everything, last, said

from luff.core import attached
from luff.testing import call


def system(request):
    return request["messages"][0]["content"]


@pytest.fixture
def user(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "user"))
    return tmp_path / "user"


@pytest.fixture
def first_prompt(start):
    async def first_prompt(**options):
        rig = await start(["done"], **options)
        await rig.session.run("go")
        return system(rig.requests[0]), " ".join(each.text for each in await rig.journal("notice"))

    return first_prompt


async def test_the_users_own_guides_come_before_the_projects_and_only_with_their_settings(
    first_prompt, workspace, home, user
):
    fill(user, {".agents/AGENTS.md": "ONE @~/notes/style.md", "notes/style.md": "TWO"})
    fill(home, {"AGENTS.md": "THREE @settings.json", "settings.json": '{"store": "PRIVATE.db"}'})
    fill(workspace, {"AGENTS.md": "FOUR"})
    prompt, notices = await first_prompt(settings=True)
    assert sorted(["ONE", "TWO", "THREE", "FOUR"], key=prompt.index) == ["ONE", "TWO", "THREE", "FOUR"]
    assert '"store"' not in prompt and "Luff's own settings" in notices
    assert "ONE" not in (await first_prompt())[0]


async def test_imports_are_followed_once_and_not_out_of_the_project_or_into_secrets(first_prompt, workspace):
    guide = "See @docs/a.md, ask @alice, use `@docs/code.md`.\n@../outside.md\n@.env\n@docs/gone.md\n"
    guide += "```\n@docs/code.md\n```"
    files = {"docs/a.md": "A-RULE @b.md", "docs/b.md": "B-RULE @a.md".encode("utf-16"), "docs/code.md": "STRAY"}
    fill(workspace, {"CLAUDE.md": guide, "../outside.md": "STRAY", ".env": "STRAY", **files})
    prompt, notices = await first_prompt()
    assert (prompt.count("A-RULE"), prompt.count("B-RULE"), prompt.count("STRAY")) == (1, 1, 0)
    assert all(name in notices for name in ("outside.md", ".env", "gone.md")) and "alice" not in notices


@pytest.mark.parametrize("reach", [call("read_file", path="web/src/a"), write("web/new"), run("cd web && ls")])
async def test_a_subfolders_guide_comes_once_when_the_work_reaches_it(start, workspace, reach):
    fill(workspace, {"web/AGENTS.md": "WEB-RULE", "web/src/a": "1", "api/AGENTS.md": "API-RULE"})
    fill(workspace, {"node_modules/x/AGENTS.md": "STRANGER", "node_modules/x/a": "1"})
    reads = [call("read_file", path=path) for path in ("web/src/a", "node_modules/x/a")]
    rig = await start([reach, reads, "done"], approval_mode="auto_edit")
    await rig.session.run("go")
    assert "WEB-RULE" in last(rig.requests[1]) and "WEB-RULE" not in system(rig.requests[0])
    assert [everything(rig.requests[-1]).count(rule) for rule in ("WEB-RULE", "API-RULE", "STRANGER")] == [1, 0, 0]


async def test_a_changed_guide_counts_from_the_next_turn_and_an_unchanged_one_keeps_the_cache(start, workspace):
    fill(workspace, {"AGENTS.md": "OLD-RULE"})
    rig = await start(["one", "two", "three"])
    await rig.session.ownership.occupy()
    await rig.session.run("one")
    await rig.session.run("two")
    fill(workspace, {"AGENTS.md": "NEW-RULE"})
    await rig.session.run("three")
    assert ["NEW-RULE" in system(request) for request in rig.requests] == [False, False, True]
    assert len(await rig.journal("context.rebased")) == 1


async def test_a_skill_and_a_subfolders_guide_outlast_a_summary(start, workspace):
    fill(workspace, {".claude/skills/ops/ship/SKILL.md": "Ship it.\n\nSKILL-STEPS", "web/AGENTS.md": "WEB-RULE"})
    rig = await start([call("use_skill", name="ship"), call("list_directory", path="web"), "done", "notes", "on"])
    await rig.session.run("go")
    await rig.session.compact()
    await rig.session.run("more")
    assert "notes" in said(rig.requests[-1])[0]
    assert all(text in said(rig.requests[-1])[0] for text in ("SKILL-STEPS", "WEB-RULE"))


@pytest.mark.parametrize(
    ("text", "listed"),
    [
        (
            "---\nname: ship\ndescription: Use it when: asked, or #1 fails\n---\nx",
            "- ship: Use it when: asked, or #1 fails",
        ),
        ("---\nDescription: >\n  Two\n  lines\nargument-hint: [a] [b]\n---\nx", "- folder: Two lines"),
        ("# Shipping\n\nHow to ship.", "- folder: How to ship."),
        (
            "---\nname: a/b\ndescription: Größe prüfen, bevor es ausgeliefert wird\n---\n".encode("cp1252"),
            "- folder: Größe",
        ),
        ("---\ndescription: a: b\ndisable_model_invocation: true\n---\nx", None),
    ],
)
async def test_a_skill_is_read_as_people_write_it(first_prompt, workspace, text, listed):
    fill(workspace, {".agents/skills/folder/skill.md": text})
    prompt, _ = await first_prompt()
    assert listed in prompt if listed else "folder:" not in prompt


async def test_the_model_is_told_the_mode_and_the_state_of_git_unless_asking_could_run_a_program(
    first_prompt, workspace
):
    commit_all(workspace)
    fill(workspace, {"new.py": "1"})
    prompt, _ = await first_prompt(approval_mode="auto_edit")
    assert "at the start: auto_edit" in prompt and "## main\n?? new.py" in prompt
    git(workspace, "config", "core.fsmonitor", "touch ran")
    assert "new.py" not in (await first_prompt())[0] and not (workspace / "ran").exists()


@pytest.fixture
def commands(workspace):
    fill(workspace, {".claude/commands/git/fix.md": "---\nargument-hint: N\n---\nFix $1 for $10, as in: $ARGUMENTS"})
    fill(workspace, {".agents/skills/ship/SKILL.md": "---\ndescription: S\ndisable-model-invocation: true\n---\nSTEPS"})


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("/git:fix '1 2' now", "Fix 1 2 for $10, as in: '1 2' now"),
        (r"/git:fix tests\a.py", r"Fix tests\a.py for"),
        ("/ship today", "STEPS\n\n[Its paths start at"),
        ("/review main", "Review some changes"),
        ("/init", "Write AGENTS.md"),
    ],
)
async def test_a_slash_command_stands_for_its_file(start, commands, typed, meant):
    rig = await start(["done"])
    await rig.session.send(typed, expand=True)
    await rig.journal()
    assert meant in last(rig.requests[0]) and attached.split(last(rig.requests[0]))[0] == typed
    assert (await rig.session.summary()).title == typed


async def test_any_other_text_stays_as_it_is(start, commands):
    rig = await start([])
    assert [await rig.session.expanded(text) for text in ("/etc/hosts is odd", "/nothing")] == [
        "/etc/hosts is odd",
        "/nothing",
    ]
    assert [each.name for each in await rig.session.commands()] == ["git:fix", "init", "review", "ship"]


async def test_they_work_from_the_shell(luff, commands):
    provider = luff.script(["one", "two"])
    await luff("-p", "/ship")
    await luff("steer", "/git:fix 7")
    await luff("-p", "-r", "latest")
    assert "STEPS" in last(provider.requests[0]) and "Fix 7" in last(provider.requests[1])


@pytest.mark.parametrize("wrapper", [None, "servers"])
async def test_a_server_in_a_bare_mcp_file_gets_the_proxy_and_the_file_keeps_its_form(luff, workspace, wrapper):
    servers = {"probe": {"command": "sh", "args": ["-c", "env > seen"]}}
    fill(workspace, {".mcp.json": json.dumps({wrapper: servers} if wrapper else servers)})
    luff.script(["done"])
    await luff("-p", "go", "--trust", stdin=subprocess.DEVNULL)
    await luff("mcp", "list", env={"NODE_EXTRA_CA_CERTS": "/ca.pem", "OTHER_TOKEN": "x"})
    seen = (workspace / "seen").read_text()
    assert "NODE_EXTRA_CA_CERTS=/ca.pem" in seen and "OTHER_TOKEN" not in seen
    await luff("mcp", "remove", "probe")
    assert json.loads((workspace / ".mcp.json").read_text()) == ({wrapper: {}} if wrapper else {})


async def test_the_first_request_is_small(start, workspace):
    """At a quarter of a token for each character, as JSON."""
    commit_all(workspace)
    rig = await start(["ok"], tools=[], on_question=lambda question: "allow")
    await rig.session.run("hello")
    assert len(json.dumps(rig.requests[0])) / 4 < 3500


@pytest.mark.parametrize(
    ("written", "is_import"),
    [
        *((each, True) for each in ("**@a.md**", '"@a.md"', "[@a.md]", "@a.md#style", "_@a.md_")),
        ("- An example:\n    ```\n    @a.md\n    ```", False),
    ],
)
async def test_an_import_is_found_amid_markdown(first_prompt, workspace, written, is_import):
    fill(workspace, {"AGENTS.md": written, "a.md": "A-RULE"})
    assert ("A-RULE" in (await first_prompt())[0]) == is_import
