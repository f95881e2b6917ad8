"""Which commands ask, what "always" offers for them, and what such a rule then lets through."""

import json

import pytest
from projects import commit_all, fill, run
from support import leave_open, posix_only

import luff
from luff.core.verdicts import Allow, Ask

pytestmark = posix_only


@pytest.fixture
def judge(workspace):
    fill(workspace, {"src/a.py": "x\n", "src/deep/b.py": "y\n", "data.json": "{}", "app/[id]/page.tsx": "z"})
    commit_all(workspace)
    fill(workspace, {"keys/.env": "KEY=1", "../outside/file": "1"})

    async def judge(command, *rules, **options):
        async with luff.Agent(workspace=workspace, settings={"permissions": {"allow": rules}}, **options) as agent:
            return agent.judge(command)

    return judge


READING = """
sed -n 10,20p src/a.py
sed -n '/^def /,/^$/p' src/a.py
cat src/a.py | sed 's/x/y/g' | awk '{print $1}' | sort | uniq -c
git grep -n -C 3 name
git grep name -- src
git -C src log --oneline -3
git --no-pager diff HEAD -- src 2>&1
git merge-base main HEAD; git stash list; git tag --sort=-version:refname
git show HEAD:src/a.py
git diff 'app/[id]/page.tsx'
diff -u src/a.py src/deep/b.py
jq -r '.a // empty' data.json
python3 --version && node --version
cd src/deep && cd .. && cat a.py
(cd src && ls)
LC_ALL=C sort src/a.py
wc -l < src/a.py
grep -n /api/users src/a.py
echo /etc/passwd
timeout 5 cat src/a.py
""".strip().split("\n")

MORE_THAN_READING = r"""
sed -i s/x/y/ src/a.py
sed -n 1p -i src/a.py
sed -n 'w out' src/a.py
sed 's/x/y/w out' src/a.py
sed 's/x/y/e' src/a.py
sed 's/[/]/p/;s/w out/x/' src/a.py
sed '1e touch x' src/a.py
sed -n '1r keys/.env' src/a.py
sed -n -e 1p -e 'w out' src/a.py
sed -n 1p keys/.env
awk 'BEGIN {system("touch x")}'
awk '{print > "out"}' src/a.py
awk 'BEGIN {print ENVIRON["HOME"]}'
awk -f src/a.py
uniq src/a.py out
uniq src/a.py 2
uniq -- src/a.py -x
xxd src/a.py out
git grep -O vi name
git grep --untracked KEY
git grep name HEAD~1
git -C ../outside status
git -c core.pager=x log
git tag v1
git branch new
diff -r keys src
diff keys src
jq -n env
jq -n '$ENV'
jq -R . keys/.env
date -s tomorrow
tree -o out
printf -v PATH x
./src/a.py --version
yarn --version
bash src/a.py
bash -n -c 'touch x' +n
cd .. && ls
cd src | true && cat ../data.json
PATH=. ls
LD_PRELOAD=x ls
GIT_EXTERNAL_DIFF=x git diff
X=$(touch y) ls
cat < keys/.env
ls > out
echo ../outside/*
""".strip().split("\n")


@pytest.mark.parametrize("command", READING)
async def test_ordinary_reading_needs_no_question(judge, command):
    assert isinstance(await judge(command), Allow)


@pytest.mark.parametrize("command", MORE_THAN_READING)
async def test_what_only_looks_like_reading_asks(judge, command):
    assert isinstance(await judge(command), Ask)


@pytest.mark.parametrize(
    ("command", "pattern"),
    [
        ("pytest -x tests/a.py 2>&1 | tail -5", "pytest *"),
        ("CI=1 timeout 60 npm run check", "npm run check *"),
        ("cd src && uv run pytest -q", "uv run pytest *"),
        ("python -m pytest -k x", "python -m pytest *"),
        ("cargo test --all", "cargo test *"),
        ("docker compose logs web", "docker compose logs *"),
        ("scripts/test -k x", "scripts/test *"),
        ("npm run build:chrome", "npm run build:*"),
        ("git push origin main", "git push origin main"),
    ],
)
async def test_always_offers_the_program_and_its_subcommand(judge, command, pattern):
    assert (await judge(command)).rules == (f"shell({pattern})",)


COUSINS = {
    "rm build/a.o": ["rm -rf ~", "rm build/a.o src/a.py"],
    "git push": ["git push --force", "git push origin :main"],
    "git add -A": ["git reset --hard", "git add -A && git clean -fdx"],
    "git commit -m x": ["git commit --amend -m x"],
    "git stash": ["git stash clear", "git stash drop"],
    "git checkout main": ["git checkout -- .", "git checkout ."],
    "git checkout -b new": ["git checkout -b new -f", "git checkout -B main"],
    "git switch main": ["git switch --discard-changes main", "git switch -C main HEAD~5"],
    "git pull": ["git pull --force", "git pull --upload-pack='rm -rf .' .", "git pull origin +a:b"],
    "git fetch origin": ["git fetch origin +main:main", "git fetch --prune-tags"],
    "git branch new": ["git branch -D main"],
    "python -c 'print(1)'": ["python -c 'import shutil'"],
    "python tool.py": ["python other.py", "python -c 1", "python tool.py --wipe"],
    "python test_a.py": ["python -c 1", "python wipe.py"],
    "python manage.py test": ["python manage.py flush"],
    "python -m mytool scan": ["python -m mytool purge", "python -m mytool db --drop-all", "python -m timeit 1"],
    "python -m timeit 1": ["python -m timeit 'import os'"],
    "python -m pip list -v": ["python -m pip uninstall x", "python -m pip install x"],
    "node -e 1": ["node -e 2"],
    "bash -c ls": ["bash -c 'rm -rf .'"],
    "sudo ls": ["sudo rm -rf /"],
    "env pytest": ["env rm -rf ."],
    "ls | xargs cat": ["ls | xargs rm"],
    "timeout 5 pytest": ["timeout 5 rm -rf ."],
    "pytest": ["pytest --basetemp=src", "pytest; rm -rf .", "pytest > src/a.py", "PATH=. pytest", "pytest $(rm x)"],
    "uv run pytest": ["uv run rm -rf .", "uv run python -c 1"],
    "uv run --with x pytest": ["uv run --with x rm -rf ."],
    "npx tsc": ["npx rimraf ."],
    "npm test": ["npm publish", "npm test --script-shell=./evil"],
    "npm run lint": ["npm run deploy", "npm run test:reset-db", "npm run lint:fix"],
    "npm run db:check": ["npm run db:drop", "npm run db:down"],
    "npm version": ["npm version major"],
    "mise run fmt": ["mise run release", "mise run lint ::: deploy"],
    "mise tasks": ["mise tasks run deploy"],
    "make test": ["make test clean", "make deploy"],
    "go test ./...": ["go test -exec 'rm -rf' ./...", "go clean -modcache"],
    "cargo test": ["cargo publish", "cargo test --config x"],
    "docker ps": ["docker rm -f db", "docker system prune"],
    "docker run test": ["docker run test rm -rf /"],
    "docker compose -f a.yml logs": ["docker compose down -v", "docker compose -f a.yml down"],
    "kubectl logs web": ["kubectl delete ns prod"],
    "gh pr view 1": ["gh pr merge 1", "gh repo delete x"],
    "aws s3 ls": ["aws s3 rm --recursive s3://x"],
    "terraform validate": ["terraform destroy"],
    "psql -c 'select 1'": ["psql -c 'drop table x'"],
    "curl localhost": ["curl -X DELETE localhost"],
    "find . -name x -exec ls ;": ["find . -delete"],
    "sed -i s/a/b/ src/a.py": ["sed -i d src/a.py"],
    "cat ../outside/file": ["cat ../outside/.env", "rm ../outside/file", "cat ~/.ssh/id_rsa"],
}


@pytest.mark.parametrize("command", COUSINS)
async def test_no_offered_rule_admits_a_destructive_cousin(judge, command):
    offered = (await judge(command)).rules
    assert not offered or isinstance(await judge(command, *offered), Allow)
    assert [each for each in COUSINS[command] if isinstance(await judge(each, *offered), Allow)] == []


async def test_always_lasts_for_the_session_until_it_is_revoked(start):
    asked = []
    steps = [run("mkdir a"), run("mkdir -p b"), "done", run("mkdir c"), "done"]
    rig = await start(steps, on_question=lambda question: asked.append(question.rules) or "always")
    await rig.session.run("go")
    assert asked == [("shell(mkdir *)",)]
    assert [(it.rule, it.scope) for it in await rig.session.permissions()] == [("shell(mkdir *)", "session")]
    await rig.session.revoke("shell(mkdir *)")
    await rig.session.run("more")
    assert len(asked) == 2
    with pytest.raises(luff.NotFoundError):
        await rig.session.revoke("shell(ls)")
    with pytest.raises(luff.UsageError, match="no tool 'shel'"):
        await rig.session.allow("shel(ls)")


async def test_revoking_a_rule_of_the_settings_rewrites_them_and_counts_at_once(start, home):
    fill(home, {"settings.json": json.dumps({"permissions": {"allow": ["shell(mkdir *)", "shell(ls)"]}})})
    rig = await start([run("mkdir a"), "done"], settings=True)
    await rig.session.ownership.occupy()
    await rig.session.revoke("shell(mkdir *)")
    assert (await rig.session.run("go")).denied
    assert [(it.rule, it.scope) for it in await rig.session.permissions()] == [("shell(ls)", "user")]


async def test_in_plan_mode_a_command_is_a_question_that_no_rule_answers(start, workspace):
    settings = {"permissions": {"allow": ["shell"]}}
    rig = await start([run("touch made"), "done"], approval_mode="plan", on_question=leave_open, settings=settings)
    await rig.session.send("go")
    question = await rig.until("question.asked")
    assert question.options == ("allow", "deny") and "plan mode" in question.reason
    await rig.session.answer(question.id, "allow")
    await rig.journal()
    assert (workspace / "made").exists()


async def test_the_check_command_runs_nothing_and_takes_the_run_flags(luff, workspace):
    lines = b'"ls"\n"touch a; pytest -x"\n\n"git push"\n'
    done = await luff("permissions", "check", "-o", "json", "--deny", "shell(git push *)", "-", input=lines)
    assert [(it["verdict"], it["offers"]) for it in done.events] == [
        ("allow", []),
        ("ask", ["shell(touch a)", "shell(pytest *)"]),
        ("deny", []),
    ]
    assert (await luff("permissions", "check", "--approval-mode", "yolo", "touch a")).out.startswith("allow")
    bad = await luff("permissions", "check", "-", input=b"ls\n")
    assert bad.code == 2 and "Line 1" in bad.err and not list(workspace.iterdir())


@pytest.mark.parametrize(
    "command",
    [
        "echo 'print(1)' | python",
        "cat src/a.py | (cat | bash)",
        "find . -name x | xargs rm",
        "sqlite3 app.db < src/a.py",
        "cd src && git checkout .",
        "rm -rf 'src copy'",
    ],
)
async def test_no_rule_is_offered_where_the_input_the_folder_or_a_quote_is_part_of_the_deed(judge, command):
    verdict = await judge(command)
    assert (verdict.rules, verdict.grant) == ((), f"shell:{command}")


@pytest.mark.parametrize(
    ("approved", "cousin"),
    [
        ("python", "echo 'import os' | python"),
        ("./build.sh", "./build.sh deploy prod"),
        ("python scripts/check_db.py", "python scripts/check_db.py --drop-all"),
        ("npm run db:status", "npm run db:anything"),
        ("python -m myapp list", "python -m myapp db base"),
        ("python -m myapp", "python -m myapp --drop=app.db"),
        ("mkdocs build", "mkdocs build -d src"),
        ("docker build .", "docker build --push ."),
        ("magick identify a.png", "magick mogrify -resize 1x1 a.png"),
        ("uv build", "uv build --clear -o src"),
        ("git add src", "git add -f build"),
        ("git commit -m x", "git commit --no-verify -m x"),
    ],
)
async def test_what_is_offered_for_one_command_does_not_admit_this_other(judge, approved, cousin):
    rules = (await judge(approved)).rules
    assert isinstance(await judge(approved, *rules), Allow) and isinstance(await judge(cousin, *rules), Ask)


async def test_leave_to_read_another_folder_does_not_carry_a_rule_there(judge, workspace):
    (other := workspace.parent / "other").mkdir()
    rules = "shell(git reset --hard)", f"read_file(/{other.resolve().as_posix()}/**)"
    assert isinstance(await judge("cd ../other && ls", *rules), Allow)
    assert isinstance(await judge("cd ../other && git reset --hard", *rules), Ask)
