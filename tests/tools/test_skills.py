import pytest
from support import Cast, last, posix_only

from luff.testing import call


def write(place, name, head=None, body="Do it carefully."):
    (place / name).mkdir(parents=True)
    head = f"name: {name}\ndescription: For {name} work." if head is None else head
    (place / name / "SKILL.md").write_text(f"---\n{head}\n---\n{body}\n", "utf-8")
    return place / name


def system(request):
    return request["messages"][0]["content"]


async def test_only_names_and_descriptions_are_sent_until_one_is_used(luff, workspace, home, tmp_path):
    write(workspace / ".agents/skills", "release", body="The project's way.")
    write(tmp_path / "user/.agents/skills", "release", body="The user's way.")
    write(tmp_path / "user/.agents/skills", "review", "description: >\n  Folded over\n  two lines.")
    (form := write(home / "skills", "forms") / "form.txt").write_text("a form")
    steps = [call("use_skill", name=name) for name in ("release", "forms", "relase")]
    provider = luff.script(
        [*steps, call("read_file", path=str(form)), call("write_file", path=str(form), content=""), "ok"]
    )
    await luff(
        "-p", "go", "--approval-mode", "yolo", env=dict.fromkeys(["HOME", "USERPROFILE"], str(tmp_path / "user"))
    )
    first, *results = provider.requests
    assert "- forms: For forms work.\n- release: For release work.\n- review: Folded over two lines." in system(first)
    assert "project's way" not in str(first)
    expected = ["The project's way.", "form.txt", "Did you mean 'release'?", "a form", "Denied"]
    assert all(text in last(request) for text, request in zip(expected, results, strict=True))


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (b"---\nname: a\n---\n", "it is empty"),
        (b"", "it is empty"),
    ],
)
async def test_a_broken_one_is_named_and_passed_over(start, workspace, caplog, content, why):
    good = write(workspace / ".agents/skills", "good") / "SKILL.md"
    good.write_bytes(b"\xef\xbb\xbf" + good.read_text().replace("\n", "\r\n").encode())
    (bad := write(workspace / ".agents/skills", "bad") / "SKILL.md").write_bytes(content)
    rig = await start(["ok"])
    await rig.session.run("go")
    assert str(bad) in caplog.text and why in caplog.text and "- good: For good work." in system(rig.requests[0])


@posix_only
async def test_a_projects_link_opens_no_other_folder(start, workspace, tmp_path, caplog):
    (workspace / ".agents/skills").mkdir(parents=True)
    (workspace / ".agents/skills/out").symlink_to(write(tmp_path, "out"))
    rig = await start(["ok"])
    await rig.session.run("go")
    assert "leads out" in caplog.text and "use_skill" not in str(rig.requests[0])


async def test_agents_choose_theirs(server, workspace):
    for name in "ab":
        write(workspace / ".agents/skills", name)
    agents = {"one": {"skills": ["a"], "tools": ["grep"]}, "open": {"published": True, "token": "t"}}
    cast = Cast(
        [call("delegate", task="child", agent="one"), "ok", "ok", "ok"], child=[call("use_skill", name="b"), "ok"]
    )
    api = await server(cast, settings={"agents": agents})
    await api.ok("POST", "agent/run", {"request": "go"})
    await api.ok("POST", "agent/run", {"request": "go", "agent_id": "one"})
    await api.request("POST", "published/open/chat/sync", {"request": "go"}, token="t")
    asked = [cast.requests["child"][0], *cast.requests["main"][1:]]
    assert [[name for name in "ab" if f"For {name} work" in system(it)] for it in asked] == [
        ["a"],
        ["a", "b"],
        ["a"],
        [],
    ]
    assert "no skill 'b'" in last(cast.requests["child"][1])


async def test_other_agents_guides_are_read_where_there_is_no_agents_md(start, workspace, tmp_path):
    (tmp_path / ".git").mkdir()
    for folder, name in [(tmp_path, "AGENTS"), (tmp_path, "CLAUDE"), (workspace, "GEMINI")]:
        (folder / f"{name}.md").write_text(f"<{name}>")
    rig = await start(["ok"])
    await rig.session.run("go")
    assert [f"<{name}>" in system(rig.requests[0]) for name in ("AGENTS", "CLAUDE", "GEMINI")] == [True, False, True]


async def test_the_terminal_lists_them(terminal, workspace):
    screen = await terminal(["Released."])
    write(workspace / ".agents/skills", "release")
    await screen.send("/skills")
    await screen.until("For release work.")
    await screen.press("Enter")
    await screen.until_draft("/release")
    await screen.send("version 2")
    await screen.until("Released.")
    assert last(screen.provider.requests[0]).startswith("/release version 2")
    assert "Do it carefully." in last(screen.provider.requests[0])


async def test_one_that_is_the_users_alone_is_there_only_for_the_task_that_calls_for_it(start, workspace):
    head = "description: DEPLOYS\ndisable-model-invocation: true"
    write(workspace / ".agents/skills", "deploy", head, "THE-STEPS")
    rig = await start([call("use_skill", name="deploy"), "done"] * 3)
    for text in ("Do not use the skill deploy", "Use the skill deploy: to staging", "Now fix the typo"):
        await rig.session.run(text)
    assert ["THE-STEPS" in last(request) for request in rig.requests[1::2]] == [False, True, False]
    assert "DEPLOYS" not in system(rig.requests[0])
