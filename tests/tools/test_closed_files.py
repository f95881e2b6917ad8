"""What a model is never shown, or is shown only with approval, by whichever way it asks."""

import json
import subprocess

import pytest
from support import everything, leave_open, need, posix_only

import luff
from luff.testing import ScriptedModel, call
from luff.tools import readers

pytestmark = posix_only

CANARY = "CANARY-7"
PRIVATE_KEY = f"-----BEGIN PRIVATE KEY-----\n{CANARY}\n"


def put(folder, name, text=f"KEY={CANARY}\n"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)
    return folder / name


def git(folder, script):
    need("git")
    identity = (
        'git() { command git -c user.name=t -c user.email=t@example.invalid -c protocol.file.allow=always "$@"; }'
    )
    subprocess.run(["bash", "-ec", f"{identity}; {script}"], cwd=folder, check=True, capture_output=True)


def shell(command):
    return call("shell", command=command)


@pytest.fixture
def shown(start):
    """All that the model has been sent once it has made this call."""

    async def shown(made, deny=(), allow=(), **options):
        rig = await start([made, "done"], settings={"permissions": {"deny": deny, "allow": allow}}, **options)
        await rig.session.run("go")
        return json.dumps(rig.requests[-1])

    return shown


class TestSecrets:
    @pytest.mark.parametrize(
        "name",
        [
            ".env",
            "api/.env.local",
            "prod.env",
            ".envrc",
            ".ENV",
            "id_ed25519",
            ".aws/config",
            "credentials.json",
            ".netrc",
        ],
    )
    async def test_one_is_asked_about_and_yolo_reads_it(self, shown, workspace, name):
        put(workspace, name)
        assert CANARY not in await shown(call("read_file", path=name))
        assert CANARY in await shown(call("read_file", path=name), approval_mode="yolo")

    @pytest.mark.parametrize(
        ("name", "text", "is_secret"),
        [
            (".env.example", CANARY, False),
            (".env/lib/site.py", CANARY, False),
            ("id_rsa.pub", CANARY, False),
            ("credentials/models.py", CANARY, False),
            ("ca.pem", f"-----BEGIN CERTIFICATE-----\n{CANARY}", False),
            ("tls.pem", PRIVATE_KEY, True),
            (".npmrc", f"registry={CANARY}\n_authToken=${{TOKEN}}", False),
            (".npmrc", f"//host/:_authToken={CANARY}", True),
            (".git/config", f"[remote]\nurl = git@host:{CANARY}", False),
            (".git/config", f"[remote]\nurl = https://me:{CANARY}@host/x", True),
        ],
    )
    async def test_look_alikes_are_told_apart(self, shown, workspace, name, text, is_secret):
        put(workspace, name, text)
        assert (CANARY not in await shown(call("read_file", path=name))) == is_secret

    async def test_the_user_can_approve_one_or_name_it_in_a_rule(self, shown, workspace):
        put(workspace, ".env")
        assert CANARY in await shown(call("read_file", path=".env"), on_question=lambda question: True)
        assert CANARY in await shown(shell("cat .env"), allow=["read_file(.env)"])
        assert CANARY not in await shown(call("read_file", path=".env"), allow=["read_file"])

    async def test_a_search_passes_over_one_and_says_so(self, shown, workspace):
        put(workspace, ".env"), put(workspace, "app.py", "KEY = 1")
        sent = await shown(call("grep", pattern="KEY"), approval_mode="yolo")
        assert "app.py:1" in sent and "usual places for secrets: .env]" in sent and CANARY not in sent

    @pytest.mark.parametrize(
        "command",
        [
            *(
                "cat .env",
                "head -n1 .en?",
                "cat < .env",
                "cat notes",
                "cd api && cat ../.env",
                "sort -- .env",
                "nl ./.env",
            ),
            *(
                "grep -r KEY",
                "grep -rn KEY .",
                "grep -d recurse KEY .",
                "grep -A 3 -r KEY",
                "rg -uu KEY",
                "rg -g .env KEY",
            ),
            *(
                "rg --hidden KEY",
                "rg -uu -r '$0' KEY",
                "grep -r --include=.env KEY",
                "grep -r -e --include=x -e KEY",
                "rg --ignore-file=.env x",
                "grep -e KEY -r",
                "cut -c1- .env | cat",
            ),
        ],
    )
    async def test_no_command_prints_one_unasked(self, shown, workspace, command):
        put(workspace, ".env"), put(workspace, "api/app.py", ""), (workspace / "notes").symlink_to(".env")
        assert "needs approval" in await shown(shell(command))

    async def test_nor_does_a_rule_for_the_program_let_it(self, shown, workspace):
        put(workspace, ".env")
        assert CANARY not in await shown(shell("sed -n p .env"), allow=["shell(sed *)"])
        assert "1 .env" in await shown(shell("wc -l .env"), allow=["shell(wc *)"])

    @pytest.mark.parametrize(
        "command",
        [
            "grep -r KEY --include=*.py .",
            "grep -rn --exclude=.env KEY",
            "grep -rv process.env api",
            f"grep -v {'x' * 300}.key api/app.py",
            "ls -l .env",
            "grep -rn KEY api",
            "cat .env.example",
            "find . -name .env",
        ],
    )
    async def test_commands_beside_one_still_run(self, shown, workspace, command):
        put(workspace, ".env"), put(workspace, "api/app.py", "KEY"), put(workspace, ".env.example", "KEY=")
        assert "[Exit code 0]" in await shown(shell(command))

    async def test_an_edit_does_not_give_one_away(self, start, workspace):
        put(workspace, ".env", f"KEY={CANARY}\nPORT=1\n")
        steps = [call("edit_file", path=".env", old=old, new="PORT=2") for old in ("KEY=CANARY-8", "PORT=1")]
        rig = await start(
            [*steps, lambda _: call("read_file", path=str(next(kept()))), "done"], approval_mode="auto_edit"
        )

        def kept():
            return (workspace.parent / "home").rglob("undo/*")

        await rig.session.run("go")
        assert "PORT=2" in (workspace / ".env").read_text() and CANARY not in everything(rig.requests[-1])


class TestDenyRules:
    @pytest.mark.parametrize(
        "pattern",
        [
            "{full}/vault/**",
            "{full}/vault",
            "~/work/vault/*",
            "~/link/vault/k",
            "vault/",
            "./vault/k",
            "../work/vault/k",
        ],
    )
    async def test_however_the_path_is_written(self, shown, workspace, monkeypatch, pattern):
        monkeypatch.setenv("HOME", str(workspace.parent))
        put(workspace, "vault/k"), put(workspace, "vaults/k", "OPEN"), (workspace.parent / "link").symlink_to(workspace)
        reads = [call("read_file", path="vault/k"), call("read_file", path="vaults/k")]
        sent = await shown(reads, [f"read_file({pattern.format(full=workspace)})"], approval_mode="yolo")
        assert CANARY not in sent and "OPEN" in sent

    @pytest.mark.parametrize(
        "command",
        [
            *(
                "cat vault/k",
                "cat vault/*",
                "cat {vault,x}/k",
                "cd vault; cat k",
                "cat <vault/k",
                "bash -c 'cat vault/k'",
            ),
            *(
                "cat ~/work/vault/k",
                'cat "$HOME/work/vault/k"',
                "dd if=vault/k",
                "cp vault/k /dev/stdout",
                "grep -r KEY .",
            ),
            "cat ~/home/settings.json",
            "cat $PWD/vault/k",
        ],
    )
    async def test_a_plain_command_under_yolo(self, shown, workspace, home, monkeypatch, command):
        monkeypatch.setenv("HOME", str(workspace.parent))
        put(workspace, "vault/k"), put(home, "settings.json")
        assert CANARY not in await shown(shell(command), ["read_file(vault/**)"], approval_mode="yolo")

    async def test_a_command_may_still_speak_of_a_closed_file(self, shown, workspace):
        put(workspace, ".env")
        await shown(shell("test -f .env && echo .env >> .gitignore"), ["read_file(.env)"], approval_mode="yolo")
        assert (workspace / ".gitignore").read_text() == ".env\n"

    async def test_a_closed_file_is_not_written_either(self, shown, workspace):
        await shown(call("write_file", path=".env", content="x"), ["read_file(.env)"], approval_mode="yolo")
        assert not (workspace / ".env").exists()

    async def test_for_the_users_own_tool_with_a_built_ins_name(self, start, workspace):
        ran = []

        def read_file(file: str):
            ran.append(file)

        def shell(argv: list[str]):
            ran.append(argv)

        steps = [call("read_file", file=name) for name in ("a/.env", "app.py")]
        steps += [call("shell", argv=argv) for argv in (["rm", "-r", "x"], ["ls"])]
        settings = {"permissions": {"deny": ["read_file(.env)", "shell(rm *)"]}}
        rig = await start([*steps, "done"], tools=[read_file, shell], builtin_tools=False, settings=settings)
        await rig.session.run("go")
        assert ran == ["app.py", ["ls"]]

    async def test_for_until_with_no_shell_tool(self, start, workspace):
        rig = await start(["done"], builtin_tools=False, settings={"permissions": {"deny": ["shell(touch *)"]}})
        result = await rig.session.run("go", until="touch ran")
        assert result.reason == "blocked" and not (workspace / "ran").exists()

    async def test_given_as_flags_they_hold_wherever_the_session_is_resumed(self, luff, workspace, start):
        put(workspace, "notes.txt")
        read = call("read_file", path="notes.txt")
        provider = luff.script(["one", read, "two"])
        await luff("-p", "go", "--session-id", "s", "--deny", "read_file(notes.txt)")
        assert "Denied" in (await luff("-p", "on", "-r", "s", cwd=workspace.parent)).err
        rig = await start([read, "three"], id="s")
        await rig.session.run("and on")
        assert CANARY not in json.dumps([provider.requests, rig.requests])


class TestAProjectsFile:
    RULES = '{"permissions": {"deny": ["read_file(api/notes)", "a_tool_of_theirs"], "allow": ["shell"]}}'

    @pytest.fixture
    def attempt(self, luff, workspace):
        git(workspace, "git init")
        put(workspace, "api/notes")

        async def attempt(*flags, cwd=workspace):
            provider = luff.script([call("read_file", path=str(workspace / "api/notes")), shell("touch ran"), "done"])
            done = await luff("-p", "go", *flags, cwd=cwd)
            return done, CANARY in json.dumps(provider.requests), (cwd / "ran").exists()

        return attempt

    async def test_one_that_is_not_trusted_can_only_narrow(self, attempt, workspace):
        put(workspace, ".luff/settings.json", self.RULES[:-1] + ', "aLaterSetting": 1}')
        done, leaked, ran = await attempt()
        assert (leaked, ran) == (False, False) and "Ignored all but the deny rules" in done.err

    async def test_it_holds_in_a_subfolder_and_a_change_cannot_drop_its_rules(self, attempt, workspace):
        put(workspace, ".luff/settings.json", self.RULES.replace(', "a_tool_of_theirs"', ""))
        assert (await attempt("--trust", cwd=workspace / "api"))[1:] == (False, True)
        put(workspace, ".luff/settings.json", "{}")
        assert (await attempt())[1:] == (False, False)
        (workspace / ".luff/settings.json").unlink()
        assert (await attempt())[1:] == (False, False)
        assert (await attempt("--trust"))[1:] == (True, False)

    async def test_deny_rules_that_cannot_be_read_stop_the_launch(self, attempt, workspace):
        put(workspace, ".luff/settings.json", self.RULES[:-2])
        done, leaked, _ = await attempt()
        assert (done.code, leaked) == (2, False) and "settings.json, line 1" in done.err

    async def test_its_paths_start_at_its_own_folder(self, luff, workspace):
        git(workspace, "git init; mkdir api")
        put(workspace, "hook.sh", "touch hooked")
        rules = {"allow": ["write_file(docs/**)", "write_file(api/ok/**)"]}
        settings = {"permissions": rules, "hooks": {"stop": [{"command": "sh hook.sh"}]}}
        put(workspace, ".luff/settings.json", json.dumps(settings))
        luff.script([*(call("write_file", path=name, content="") for name in ("ok/a", "docs/a")), "done"])
        await luff("-p", "go", "--trust", cwd=workspace / "api")
        assert [(workspace / name).exists() for name in ("api/ok/a", "api/docs/a", "hooked")] == [True, False, True]

    @pytest.mark.parametrize("name", [".mcp.json", ".luff/settings.json"])
    async def test_a_device_or_a_huge_file_is_refused(self, attempt, workspace, name):
        put(workspace, name, " " * 100_001)
        assert "is over 100 kB" in (await attempt())[0].err
        (workspace / name).unlink(), (workspace / name).symlink_to("/dev/zero")
        assert "not a regular file" in (await attempt())[0].err


class TestTheProject:
    async def test_all_of_it_can_be_read_and_only_the_workspace_written(self, luff, workspace):
        git(workspace, "git init; mkdir api; echo TOP > top.txt")
        provider = luff.script(
            [call("read_file", path="../top.txt"), call("write_file", path="../a", content=""), "ok"]
        )
        await luff("-p", "go", "--approval-mode", "auto_edit", cwd=workspace / "api")
        assert "TOP" in everything(provider.requests[-1]) and not (workspace / "a").exists()

    async def test_a_repository_of_dotfiles_is_none(self, shown, workspace, monkeypatch):
        monkeypatch.setenv("HOME", str(workspace.parent))
        git(workspace.parent, "git init; echo '*' > .gitignore")
        put(workspace.parent, "AGENTS.md"), put(workspace, "a.py", "needle")
        sent = await shown([call("grep", pattern="needle"), call("read_file", path="../AGENTS.md")])
        assert "a.py:1:needle" in sent and CANARY not in sent

    @pytest.mark.parametrize("link", ["AGENTS.md", ".agents/skills/x/SKILL.md"])
    @pytest.mark.parametrize("target", [".env", "notes"])
    async def test_a_guide_or_a_skill_cannot_lead_to_a_closed_file(self, shown, workspace, link, target):
        put(workspace, target, f"---\ndescription: {CANARY}\n---\n{CANARY}")
        (workspace / link).parent.mkdir(parents=True, exist_ok=True), (workspace / link).symlink_to(workspace / target)
        assert CANARY not in await shown(call("use_skill", name="x"), ["read_file(notes)"])

    async def test_an_ignore_file_that_is_a_device_is_passed_over(self, shown, workspace):
        put(workspace, "a.py", "needle"), (workspace / ".gitignore").symlink_to("/dev/zero")
        assert "a.py:1:needle" in await shown(call("grep", pattern="needle"))


class TestGit:
    @pytest.fixture(autouse=True)
    def repository(self, workspace):
        git(workspace, "git init -b main; echo one > f; git add .; git commit -m one; echo two > f")

    @pytest.mark.parametrize(
        "command",
        [
            *("git status", "git diff", "git log -p", "git show", "git show HEAD:f", "git blame f", "git remote -v"),
            *(
                "git log --oneline --graph",
                "git diff --stat HEAD",
                "git diff -- f",
                "git diff f",
                "git log -p -n 1 f",
                "git diff --check",
                "git log -SConfig --graph -p",
                "git show --stat HEAD",
            ),
        ],
    )
    async def test_an_ordinary_repository_is_read_unasked(self, shown, workspace, command):
        git(workspace, "git remote add origin https://example.invalid/x; git config core.hooksPath .husky")
        put(workspace, ".env")
        assert "[Exit code 0]" in await shown(shell(command))

    @pytest.mark.parametrize(
        ("arrangement", "command"),
        [
            ("git config core.fsmonitor 'touch $RAN; false'", "git status"),
            ("git config core.fsmonitor 'touch $RAN; false'", "git ls-files"),
            ("git config diff.external 'touch $RAN; :'", "git diff"),
            ("git config diff.x.textconv 'touch $RAN; cat'; echo 'f diff=x' > .gitattributes", "git log -p"),
            ("git config filter.x.clean 'touch $RAN; cat'; echo 'f filter=x' > .gitattributes", "git diff"),
            ("git config -f more core.fsmonitor 'touch $RAN; false'; git config include.path ../more", "git status"),
            (
                "git checkout f; touch -d 2001-01-01 f; cd .git/hooks;"
                "printf '#!/bin/sh\\ntouch $RAN' > post-index-change; chmod +x post-index-change",
                "git status",
            ),
            (
                "git clone . sub; git add sub; git -C sub config core.fsmonitor 'touch $RAN; false'",
                "git status",
            ),
            ("git clone . sub; git -C sub config core.fsmonitor 'touch $RAN; false'", "cd sub && git status"),
        ],
    )
    @pytest.mark.parametrize("mode", ["default", "plan"])
    async def test_no_program_that_a_repository_names_runs_unasked(self, shown, workspace, arrangement, command, mode):
        ran = workspace.parent / "ran"
        git(workspace, arrangement.replace("$RAN", str(ran)))
        await shown(shell(command), approval_mode=mode)
        assert not ran.exists()
        git(workspace, command)
        assert ran.exists(), "git itself would have run it"

    @pytest.mark.parametrize(
        "command",
        [
            *("git log -p", "git log -U1 --all", "git show HEAD~1", "git show HEAD~1:.env", "git diff HEAD~1"),
            *("git show {blob}", "git log -L1,1:.env HEAD~1", "git blame HEAD~1 -- .env", "git log --patch-with-stat"),
            *(
                "git show --stat -p HEAD",
                "git diff HEAD~1:.env HEAD:f",
                "git show HEAD HEAD~1:.env",
                "git log -p --graph",
                "git log -p .",
                "git diff HEAD~1^{{tree}} HEAD^{{tree}}",
                "git log -p -S CANARY",
            ),
        ],
    )
    async def test_a_secret_in_the_history_is_not_printed_unasked(self, shown, workspace, command):
        put(workspace, ".env")
        git(workspace, "git add .env; git commit -m add; git hash-object .env > ../blob; git rm .env; git commit -m rm")
        command = command.format(blob=(workspace.parent / "blob").read_text().strip())
        assert CANARY not in await shown(shell(command))
        assert CANARY in await shown(shell(command), approval_mode="yolo")

    @pytest.mark.parametrize("command", ["git status -v", "git diff --cached", "git remote -v"])
    async def test_nor_is_one_that_is_staged_or_in_a_url(self, shown, workspace, command):
        put(workspace, ".env")
        git(workspace, f"git add .env; git remote add origin https://me:{CANARY}@example.invalid/x")
        assert CANARY not in await shown(shell(command))


async def test_a_hook_cannot_spare_the_question_about_a_secret(start, workspace):
    put(workspace, ".env")
    hook = luff.Hook("beforeTool", lambda about: {"decision": "allow"})
    rig = await start([call("read_file", path=".env")], hooks=[hook], on_question=leave_open)
    await rig.session.send("go")
    assert (await rig.until("question.asked")).reason == ".env is a usual place for secrets."


class TestAClosedFileAmongMany:
    DENY = ("read_file(vault/**)",)

    @pytest.mark.parametrize(
        "command",
        [
            "git diff .",
            "git --no-pager diff",
            "git -C . diff",
            "git status -vv",
            "git grep KEY",
            "git cat-file -p HEAD:vault/k",
        ],
    )
    async def test_git_does_not_print_it_under_yolo(self, shown, workspace, command):
        put(workspace, "vault/k")
        git(workspace, "git init; git add .; git commit -m one; echo more >> vault/k")
        assert CANARY not in await shown(shell(command), self.DENY, approval_mode="yolo")
        assert CANARY in await shown(shell(command), approval_mode="yolo")

    async def test_a_search_too_wide_to_check_is_refused_and_a_narrowed_one_runs(self, shown, workspace, monkeypatch):
        monkeypatch.setattr(readers, "MAX_SEARCHED_FILES", 2)
        put(workspace, "vault/k"), put(workspace, "a", "KEY=OPEN"), put(workspace, "b", "")
        assert "KEY=OPEN" in await shown(shell("grep -r KEY . --exclude-dir=vault"), self.DENY, approval_mode="yolo")
        put(workspace, "c", "")
        assert "cannot tell" in await shown(shell("grep -r KEY ."), self.DENY, approval_mode="yolo")

    @pytest.mark.parametrize(
        ("command", "runs"),
        [
            ("rg KEY", True),
            ("rg -g '*.py' KEY", True),
            ("rg --files -u", True),
            ("rg -g '*.env' KEY", False),
            ("rg -. url", False),
        ],
    )
    async def test_ripgrep_is_judged_by_what_it_opens(self, shown, workspace, command, runs):
        need("rg")
        put(workspace, "prod.env"), put(workspace, "a.py", "KEY"), put(workspace, ".gitignore", "*.env")
        git(workspace, f"git init; git remote add origin https://me:{CANARY}@example.invalid/x")
        sent = await shown(shell(command))
        assert CANARY not in sent and ("[Exit code 0]" in sent) == runs


async def test_rules_in_a_workspace_with_odd_names_above_it(workspace):
    root = workspace / "docs/[site]"
    put(root, "vault/k"), git(workspace, "git init")
    permissions = {"allow": ["write_file(docs/)"], "deny": [f"read_file({root}/vault/**)"]}
    model = ScriptedModel([call("read_file", path="vault/k"), call("write_file", path="a", content=""), "done"])
    async with luff.Agent(model, workspace=root, settings={"permissions": permissions}) as agent:
        assert len((await (await agent.session()).run("go")).denied) == 2
