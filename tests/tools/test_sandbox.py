"""Commands in real bubblewrap, against files, stores and servers that the tests make."""

import re
import socket
import subprocess
import sys

import pytest
from support import need

import luff
from luff.testing import ScriptedModel, call
from luff.tools import git

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap is for Linux")


@pytest.fixture
def run(use, tmp_path, monkeypatch):
    need("bwrap")
    (tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))

    async def run(command, on=True, **settings):
        return await use(
            call("shell", command=command), approval_mode="yolo", settings={"sandbox": {"enabled": on, **settings}}
        )

    return run


async def test_it_writes_in_the_workspace_and_nowhere_else(run, workspace, tmp_path):
    subprocess.run(["git", "init", "-q"], cwd=workspace, check=True)
    config = (workspace / ".git" / "config").read_text()
    for command in ("touch .luff/settings.json", "touch .git/hooks/x", "echo x >> .git/config", "mv .git moved"):
        assert (await run(command)).is_error
    assert not (await run(f"echo in > made && git add made; touch {tmp_path}/outside; true")).is_error
    assert (workspace / "made").read_text() == "in\n" and (workspace / ".git" / "index").exists()
    assert (workspace / ".git" / "config").read_text() == config
    assert not (tmp_path / "outside").exists() and not (workspace / ".luff").exists()


async def test_the_home_folder_the_store_and_other_workspaces_are_hidden(run, tmp_path, home, monkeypatch):
    (tmp_path / "other").mkdir()
    async with luff.Agent(ScriptedModel([]), workspace=tmp_path / "other") as agent:
        await agent.session()
    for name in ("user/key", "other/code", "granted"):
        (tmp_path / name).write_text("secret")
    monkeypatch.setenv("SOME_PASSWORD", "secret")
    looks = [f"cat {tmp_path}/{name}" for name in ("user/key", "other/code")] + [
        f"test -s {home}/sessions.db",
        "printenv SOME_PASSWORD",
    ]
    for command in looks:
        assert [(await run(command, on)).is_error for on in (False, True)] == [False, True]
    assert "secret" in (await run(f"cat {tmp_path}/granted", read=[str(tmp_path)])).result
    assert (await run(looks[2], read=[str(tmp_path)])).is_error


async def test_the_network_is_off_unless_it_is_allowed(run):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = f"echo hello > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        assert (await run(command)).is_error
        assert not (await run(command, network=True)).is_error


async def test_sandboxed_commands_can_run_unasked_and_deny_rules_still_hold(run, use):
    settings = {"sandbox": {"autoAllow": True}, "permissions": {"deny": ["shell(rm *)"]}}
    assert (await use(call("shell", command="touch f"), settings=settings)).denial
    assert not (await use(call("shell", command="touch f"), settings=settings, sandbox=True)).is_error
    assert (await use(call("shell", command="rm f"), settings=settings, sandbox=True)).denial


async def test_a_resumed_session_stays_in_the_sandbox_and_so_does_its_until(run, luff, tmp_path):
    luff.script(["ok", call("shell", command=f"touch {tmp_path}/one"), "ok"])
    await luff("-p", "go", "--sandbox")
    done = await luff("-p", "-r", "latest", "--approval-mode", "yolo", "--until", f"touch {tmp_path}/two")
    assert done.code == 0 and not (tmp_path / "one").exists() and not (tmp_path / "two").exists()


async def test_without_bubblewrap_nothing_runs(luff, tmp_path):
    provider = luff.script([call("shell", command="touch ran"), "ok"])
    done = await luff("-p", "go", "--sandbox", "--approval-mode", "yolo", env={"PATH": str(tmp_path)})
    assert (done.code, provider.requests) == (2, []) and "apt install bubblewrap" in done.err
    luff.script([], agents={"desk": {"published": True, "tools": ["shell"]}})
    assert (await luff("serve", "--port", "0", env={"PATH": str(tmp_path)})).code == 2


async def test_a_published_agent_has_a_shell_only_in_the_sandbox(run, server, home):
    steps = [call("shell", command=f"echo mine > f; cat f; ls {home}/server"), "ok"]
    api = await server(steps, settings={"agents": {"desk": {"published": True, "tools": ["shell"]}}})
    frames = await api.frames("POST", "published/desk/chat", {"request": "go"})
    (result,) = [frame["tool_result"] for frame in frames if frame["event_type"] == "tool_result"]
    assert "mine" in result and "No such file" in result


async def test_git_commits_as_the_user_and_cannot_be_pointed_at_other_hooks(run, workspace, tmp_path):
    (tmp_path / "user" / ".gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.com\n")
    subprocess.run(["git", "init", "-q"], cwd=workspace, check=True)
    done = await run("git commit -qm first --allow-empty && git log --format=%an && echo ../alt > .git/commondir")
    assert done.result.startswith("Ada") and not (workspace / ".git" / "commondir").exists()


async def test_a_granted_path_may_be_a_link(run, tmp_path):
    (tmp_path / "tools-1").mkdir()
    (tmp_path / "tools-1" / "f").write_text("there")
    (tmp_path / "user" / "tools").symlink_to(tmp_path / "tools-1")
    assert (await run("cat ~/tools/f", read=["~/tools"])).result.startswith("there")


async def test_what_luff_asks_git_about_a_sandboxed_command_is_asked_in_the_sandbox(start, workspace, monkeypatch):
    """A job could swap the repository's config between the question about it and the next."""
    need("git"), need("bwrap")
    outside = workspace.parent / "ran"
    subprocess.run(
        f"git init -q; git config core.fsmonitor 'touch {outside} inside; false'", shell=True, cwd=workspace, check=True
    )
    monkeypatch.setattr(git, "_HARMLESS_SETTINGS", re.compile(".*", re.DOTALL))
    rig = await start([call("shell", command="git diff"), "done"], sandbox=True)
    await rig.session.run("go")
    assert (workspace / "inside").exists() and not outside.exists()
