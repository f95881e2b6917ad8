import asyncio

import pytest
from support import last, posix_only

import luff
from luff.core.conversation import Call
from luff.core.state.files import KnownFiles
from luff.core.verdicts import Allow, Ask
from luff.settings.schema import Permissions
from luff.store.sqlite import SQLiteStore
from luff.testing import call
from luff.tools import toolbox
from luff.tools.permissions import Policy
from luff.tools.rule_set import RuleSet
from luff.tools.workspace import Workspace

TOOLS = toolbox.assemble(True, [], None)


@pytest.fixture
def judge(workspace):
    """What the policy says of a call. Nothing is run."""

    def judge(name, mode="default", allow=(), deny=(), posix=True, **arguments):
        rules = RuleSet(Permissions(allow, deny), TOOLS, workspace)
        place = Workspace(workspace, workspace, workspace.parent / "outputs", (), rules)
        policy = Policy(TOOLS, rules, mode, place, (), posix, can_ask=True, known_files=KnownFiles())
        verdict = policy.assess(Call("1", name, arguments))
        return {Allow: "run", Ask: "ask"}.get(type(verdict)) or ("deny" if verdict.denied else verdict.reason)

    return judge


@pytest.mark.parametrize(
    "command",
    [
        *("ls", "ls -la src 2>/dev/null", "git status", "git log --oneline -5 | head -3"),
        *(
            "cd src && cat *.py | wc -l",
            "grep -rn 'a|b$' . 2>&1",
            "find . -name '*.py'",
            "git branch -a",
            "pwd; echo hi",
        ),
    ],
)
def test_a_plainly_read_only_command_needs_no_approval(judge, command):
    assert judge("shell", command=command) == "run"


@pytest.mark.parametrize(
    "command",
    [
        *("touch x", "ls; touch x", "ls && touch x", "ls | tee x", "ls\ntouch x", "ls & touch x", "(touch x)"),
        *("ls > x", "ls >> x", "ls 2>/dev/null > x", "ls $(touch x)", "ls `touch x`", "cat <(touch x)", 'echo "$HOME"'),
        *("PATH=. ls", "./ls", "find . -delete", "find . -exec touch x ;", "sort -o x y", "rg --pre ./evil x"),
        *("git push", "git branch -D main", "git diff --output=x", "git -c core.pager=evil log", "git diff --ext-diff"),
        *("cat /etc/passwd", "cat ../x", "cat ~/.ssh/id", "cat {a,/etc/passwd}", "cd .. && ls", "cd; ls", "cat .*/x"),
        *("cat ../*", "grep -f/etc/passwd x", "grep -R x .", "cat <<E\n`touch x`\nE", "ls 'unclosed", "l\\\ns"),
        *("ls >/dev/null /etc", "cat </dev/null /etc/passwd", "ls && cat 2>&1 /etc/passwd"),
    ],
)
def test_any_other_command_is_asked_about(judge, command):
    assert judge("shell", command=command) == "ask"
    assert judge("shell", "auto_edit", command=command) == "ask"
    assert judge("shell", "yolo", command=command) == "run"


@posix_only
@pytest.mark.parametrize("command", ["cat link", "cat l*", "cd sub; cat inner"])
def test_a_read_only_command_cannot_follow_a_link_out(judge, workspace, command):
    (workspace / "sub").mkdir()
    for name in ("link", "sub/inner"):
        (workspace / name).symlink_to(workspace.parent)
    assert judge("shell", command=command) == "ask"


def test_git_is_not_trusted_in_a_folder_made_to_look_like_a_repository(judge, workspace):
    for name in ("objects", "refs"):
        (workspace / "sub" / name).mkdir(parents=True)
    (workspace / "sub" / "HEAD").write_text("ref: refs/heads/main\n")
    (workspace / "sub" / "config").write_text("[core]\nrepositoryformatversion = 0\n[gpg]\nprogram = ./x\n")
    assert judge("shell", command="cd sub && git log") == "ask"


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        *((each, "run") for each in ("X=1 pytest", "pytest -x 'a b'", "cd src && pytest 2>&1 | tail -5", "npm test")),
        *((each, "ask") for each in ("pytest; rm x", "pytest && rm x", "pytest | sh", "pytest $(rm x)", "pytest > x")),
        *(
            (each, "ask")
            for each in ("pytest-evil", "pytest\nrm x", "PYTHONPATH=/x pytest", "npm test --evil", "pytest\rrm x")
        ),
    ],
)
def test_an_allow_rule_must_cover_every_command_of_a_line(judge, command, verdict):
    assert judge("shell", allow=("shell(pytest *)", "shell(npm  test)"), command=command) == verdict


@pytest.mark.parametrize(
    "command",
    [
        *("rm x", "rm", "ls; rm x", "ls || rm x", "ls | rm x", "ls\nrm x", "(rm x)", "{ rm x; }", "! rm x", "rm x &"),
        *("echo $(rm x)", "echo `rm x`", 'echo "$(rm x)"', "cat <(rm x)", "if true; then rm x; fi", "f() { rm x; }; f"),
        *("/bin/rm x", "\\rm x", "'r'm x", '"rm" x', "A=1 rm x", "rm  \t x", ">log rm x", "x=$(rm x)", "RM x"),
        *("env A=1 rm x", "sudo -u me rm x", "echo x | xargs rm", "time rm x", "timeout 5 nohup rm x", "command rm x"),
        *("sh -c 'rm x'", 'bash -lc "ls; rm x"', "eval 'rm x'", "env bash -c 'sh -c \"rm x\"'", "trap 'rm x' EXIT"),
        *(
            "find . -exec rm {} ;",
            "cat <<E\n$(rm x)\nE",
            "git push",
            "git -C app push -f",
            "git >log push",
            "ls && git 2>&1 push",
        ),
    ],
)
def test_a_compound_command_cannot_slip_past_a_deny_rule(judge, command):
    rules = {"deny": ("shell(rm *)", "shell(git push *)"), "allow": ("shell",)}
    assert judge("shell", "yolo", command=command, **rules) == "deny"


@pytest.mark.parametrize(
    "command",
    [
        *("$X x", "$(echo rm) x", "r\\\nm x", "/bin/r? x", "{rm,x}", "$'\\x72m' x", "git $VERB", 'eval "$X"'),
        *(
            "echo rm x | sh",
            "bash <<E\nrm x\nE",
            "sh -s a <<< 'rm x'",
            "cat <<E\n`rm x`\nE",
            "ls 'unclosed",
            ". <(echo rm x)",
        ),
    ],
)
def test_a_command_that_might_break_a_deny_rule_is_asked_about_even_under_yolo(judge, command):
    assert judge("shell", "yolo", deny=("shell(rm *)", "shell(git push *)"), command=command) == "ask"


@pytest.mark.parametrize(
    "command",
    [
        "echo rm x",
        "rmdir x",
        "git commit -m 'rm x; git push'",
        "ls $HOME *.py",
        "cat > f <<'E'\n`rm x`\nE",
        "bash t.sh",
    ],
)
def test_a_deny_rule_leaves_other_commands_alone(judge, command):
    assert judge("shell", "yolo", deny=("shell(rm *)", "shell(git push *)"), command=command) == "run"


def test_no_pattern_is_trusted_to_read_powershell(judge):
    assert judge("shell", allow=("shell(ls *)",), posix=False, command="ls") == "ask"
    assert judge("shell", "yolo", deny=("shell(rm *)",), posix=False, command="del x") == "ask"


@pytest.mark.parametrize(
    ("path", "verdicts"),
    [
        ("src/a.py", "ask run run"),
        (".gitignore", "ask run run"),
        *((each, "ask ask run") for each in (".luff/settings.json", ".git/hooks/x", "a/../.GIT/x", "sub/.mcp.json")),
        *((each, "deny deny deny") for each in ("../x", "/etc/x", "~/x", "a/../../x")),
    ],
)
def test_writes_by_mode(judge, path, verdicts):
    modes = ("default", "auto_edit", "yolo")
    assert [judge("write_file", mode, path=path, content="") for mode in modes] == verdicts.split()


@posix_only
def test_links_are_resolved_before_a_path_is_judged(judge, workspace):
    (workspace / "out").symlink_to(workspace.parent)
    (workspace / "dangling").symlink_to(workspace.parent / "new")
    (workspace / "innocent").symlink_to(".git")
    (workspace / ".luff").symlink_to("config")
    (workspace / "alias").symlink_to(".env")
    for name in ("read_file", "list_directory"):
        assert judge(name, "yolo", path="out/x") == "deny"
    assert judge("write_file", "yolo", path="dangling", content="") == "deny"
    assert judge("write_file", "auto_edit", path="innocent/config", content="") == "ask"
    assert judge("write_file", "auto_edit", path="config/settings.json", content="") == "ask"
    assert judge("read_file", deny=("read_file(.env)",), path="alias") == "deny"


def test_path_rules(judge, workspace):
    rules = {
        "allow": ("write_file(./docs/**)",),
        "deny": (f"edit_file({workspace.as_posix()}/docs/law.md)", "read_file(.env)"),
    }
    assert judge("write_file", path="docs/a/b.md", content="", **rules) == "run"
    assert judge("write_file", path="docs/../b.md", content="", **rules) == "ask"
    assert judge("write_file", path="docs/LAW.md", content="", **rules) == "deny"
    assert judge("grep", pattern=".", path="sub/.env", **rules) == "deny"
    assert judge("shell", command="cat .env", **rules) == "ask"
    assert judge("write_file", allow=("write_file",), path=".git/config", content="") == "ask"
    assert judge("write_file", allow=("write_file(.git/config)",), path=".git/config", content="") == "run"


def test_nobody_is_asked_to_approve_an_edit_that_would_miss(judge, workspace):
    (workspace / "f").write_text("a")
    assert "not in the file" in judge("edit_file", path="f", old="z", new="y")


@pytest.mark.parametrize(
    ("rule", "problem"),
    [("shel(ls)", "Did you mean 'shell'"), ("shell(ls", "not a rule"), ("job(x)", "take a pattern")],
)
async def test_a_bad_rule_is_refused_before_anything_runs(start, rule, problem):
    with pytest.raises(luff.UsageError, match=problem):
        await start([], settings={"permissions": {"deny": [rule]}})


async def test_luff_s_own_files_are_not_part_of_a_workspace_that_holds_them(use, workspace):
    event = await use(call("read_file", path="db-wal"), store=workspace / "db", approval_mode="yolo")
    assert "Luff's own" in event.denial


class TestApprovals:
    WRITE = call("write_file", path="f", content="new\n")

    async def test_with_nobody_to_ask_a_call_is_denied_and_the_model_is_told_why(self, start, workspace):
        rig = await start([self.WRITE, "ok"])
        (denial,) = (await rig.session.run("task")).denied
        assert "nobody to ask" in denial.reason
        assert denial.reason in last(rig.requests[1])
        assert not (workspace / "f").exists()

    async def test_a_question_shows_the_diff_and_any_process_can_answer_it(self, start, workspace):
        (workspace / "f").write_text("old\n")
        steps = [call("read_file", path="f"), self.WRITE, self.WRITE, "ok"]
        rig = await start(steps, on_question=lambda question: None)
        other = await start([], id=rig.session.id)
        await rig.session.send("task")
        question = await rig.until("question.asked")
        assert question.text.endswith("-old\n+new")
        with pytest.raises(luff.UsageError, match="Choose from: allow, always, deny"):
            await other.session.answer(question.id, "yes 1 more thing")
        await other.session.answer(question.id, "deny", reason="Wrong file.")
        with pytest.raises(luff.NotFoundError):
            await other.session.answer(question.id, "allow")
        await other.session.answer((await rig.until("question.asked", call="call_3")).id, "allow")
        await rig.journal()
        assert "Wrong file." in last(rig.requests[2])
        assert (workspace / "f").read_text() == "new\n"

    @posix_only
    async def test_always_covers_edits_or_that_one_command(self, start):
        asked = []
        writes = [call("write_file", path=path, content="") for path in ("a", "b")]
        commands = [call("shell", command=command) for command in ("touch a", "touch a", "touch b")]
        rig = await start(
            [[*writes, *commands], "ok"], on_question=lambda question: asked.append(question.call) or "always"
        )
        await rig.session.run("task")
        assert asked == ["call_1", "call_3", "call_5"]

    @pytest.mark.parametrize("callback", [lambda question: 1 / 0, lambda question: "maybe", lambda question: False])
    async def test_a_callback_that_fails_or_says_no_denies(self, start, callback):
        rig = await start([self.WRITE, "ok"], on_question=callback)
        assert len((await rig.session.run("task")).denied) == 1

    @pytest.mark.parametrize("answer", [True, None])
    async def test_an_open_question_survives_a_crash(self, start, workspace, answer):
        rig = await start([self.WRITE], on_question=lambda question: None)
        await rig.session.send("task")
        await rig.until("question.asked")
        await rig.crash()
        again = await start(["ok"], id=rig.session.id, on_question=answer and (lambda question: answer))
        await again.session.resume()
        assert len(await again.journal("question.asked")) == 1
        assert (workspace / "f").exists() == bool(answer)

    async def test_a_resumed_session_gets_the_stricter_mode(self, start):
        rig = await start(["ok"], approval_mode="yolo")
        await rig.session.run("task")
        await rig.close()
        again = await start([self.WRITE, "ok"], id=rig.session.id)
        assert (await again.session.run("more")).denied


@pytest.mark.parametrize("command", ["git commit -m 'a b'", 'git commit -m "a b"'])
def test_a_pattern_may_have_quotes(judge, command):
    rules = ('shell(git commit -m "a b")',)
    assert (judge("shell", allow=rules, command=command), judge("shell", "yolo", deny=rules, command=command)) == (
        "run",
        "deny",
    )


@pytest.mark.parametrize("rule", ["shell(make && make install)", "shell(curl * | sh)", "shell(echo 'a)"])
def test_a_pattern_that_could_never_match_is_refused(judge, rule):
    with pytest.raises(luff.UsageError, match=r"one command|not closed"):
        judge("shell", deny=(rule,), command="ls")


@posix_only
def test_cd_cannot_climb_out_through_a_link(judge, workspace):
    (workspace / "a" / "b").mkdir(parents=True)
    (workspace / "link").symlink_to("a/b")
    assert judge("shell", command="cd link/../.. && ls") == "ask"


def test_a_glob_that_could_take_long_to_check_is_asked_about(judge):
    assert judge("shell", command="ls */*/*/*") == "ask"


async def test_a_denial_holds_for_a_tool_of_any_name(start):
    ran = []
    own = luff.tool(lambda: ran.append(1), name="ask_user", needs_approval=True)
    rig = await start([call("ask_user"), "ok"], tools=[own], builtin_tools=False, on_question=lambda question: False)
    assert (await rig.session.run("go")).denied and ran == []


async def test_a_yes_that_cannot_be_stored_does_not_become_a_no(start, monkeypatch):
    append = SQLiteStore.append

    async def failing_once(store, session, events, **conditions):
        if any(event.type == "question.answered" for event in events):
            monkeypatch.setattr(SQLiteStore, "append", append)
            raise luff.StoreError("The disk is full.")
        return await append(store, session, events, **conditions)

    monkeypatch.setattr(SQLiteStore, "append", failing_once)
    rig = await start([call("risky", name="r"), "ok"], on_question=lambda question: True)
    with pytest.raises(luff.StoreError):
        await rig.session.run("go")
    await rig.session.resume()
    assert [event.answer for event in await rig.journal("question.answered")] == ["allow"] and rig.tools.ran == ["r"]


async def test_a_callback_that_awaits_something_cancelled_has_failed(start):
    async def on_question(question):
        (future := asyncio.Future()).cancel()
        await future

    rig = await start([call("risky", name="r"), "ok"], on_question=on_question)
    assert (await rig.session.run("go")).answer == "ok" and "could not be asked" in last(rig.requests[-1])
