"""Random projects, commands and edits by the user: taking back gives the exact bytes, and loses no edit."""

import os
import random
import shutil
import sys
import urllib.parse

import pytest
from projects import TEXT, commit_all, fill, git, run, tree

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="uses names that only Linux allows")]

SEEDS = int(os.environ.get("RANDOM_PROJECTS", 25))
NAMES = [
    *(
        "a",
        "A",
        "b.txt",
        "c.txt",
        "with space",
        "-dash",
        "new\nline",
        "tab\there",
        "ünï",
        "名前",
        "caf\udce9",
        "q\"'uote",
    ),
    *("*", "[x]", ":(top)", "back\\slash", "git~1", "#hash", "!bang", "dot.", " lead", "$(x)"),
]
CONTENTS = [
    b"",
    b"one\n",
    b"two\r\nlines\r\n",
    b"mixed\r\nends\n",
    b"\0\1\xff",
    b"\xef\xbb\xbfbom",
    b"$Id$\n",
    b"no end",
]
MODES = [0o644, 0o755, 0o600, 0o664, 0o700, 0o640]
ATTRIBUTES = "* text eol=crlf ident filter=evil\n*.txt working-tree-encoding=UTF-16\n"
FOLDERS = ["", "", "src/", "src/deep/", "nested/", "nested/inner/"]


def quoted(data):
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(data)) + "'"


def remove_repositories(folder):
    repositories = list(folder.rglob(".git"))
    assert repositories
    for repository in repositories:
        shutil.rmtree(repository)


class History:
    def __init__(self, seed, root):
        self.random, self.root = random.Random(seed), root
        self.before_step = []  # what going back to each must give, with all of the user's edits
        self.edits = 0

    def plant(self):
        choose, root = self.random, self.root
        fill(root, {"shared": TEXT, ".gitattributes": ATTRIBUTES, "nested/inner/seed": "x", "nested/seed": "x"})
        for _ in range(choose.randint(3, 12)):
            if not os.path.lexists(path := root / self._some_name()):
                path.parent.mkdir(parents=True, exist_ok=True)
                if choose.random() < 0.2:
                    path.symlink_to(choose.choice(["a", "nowhere", "src", "..", "./b.txt/"]))
                else:
                    path.write_bytes(choose.choice(CONTENTS))
                    path.chmod(choose.choice(MODES))
        for folder in choose.sample([root, root / "nested", root / "nested/inner"], choose.randint(0, 3)):
            git(folder, "init", "-q")

    def step(self, request):
        if self.random.random() < 0.4:
            self._edit_as_the_user()
        self.before_step.append(tree(self.root))
        return run("; ".join(self._command() for _ in range(self.random.randint(1, 4))))

    def _some_name(self):
        return self.random.choice(FOLDERS) + self.random.choice(NAMES)

    def _command(self):
        choose = self.random
        theirs = [name for name in tree(self.root) if not name.startswith(("shared", "mine"))] or ["a"]
        old, new = quoted(f"./{choose.choice(theirs)}"), quoted(f"./{self._some_name()}")
        folder = choose.choice(["src", "src/deep", "nested", "nested/inner", "fresh"])
        escaped = "".join(f"\\x{byte:02x}" for byte in choose.choice(CONTENTS))
        put, plain = f"printf '{escaped}' >", f"[ ! -L {old} ] &&"
        return choose.choice(
            [
                f"mkdir -p src/deep nested/inner; rm -rf {new}; {put} {new}",
                f"{plain} {put} {old}",
                f"{plain} sed -i s/e/E/ {old}",
                f"{plain} cp -p {old} ../was && tr a-z n-za-m < ../was > {old} && touch -r ../was {old}",
                f"{plain} chmod {choose.choice(MODES):o} {old}",
                f"rm -f {old}",
                f"mv -T {old} {new}",
                f"ln -sfT {choose.choice(['a', 'nowhere', 'x//y/'])} {choose.choice([old, new])}",
                f"rm -f {old}; mkdir {old} && {put} {old}/inside",
                f"rm -f {old}; git init -q {old} && {put} {old}/inside",
                f"rm -rf {folder}",
                f"rm -rf {folder}; {put} {folder}",
                f"rm -rf moved; mv -T {folder} moved && ln -s nowhere {folder}",
                f"git init -q {folder} && {put} {folder}/cloned",
                f"echo {choose.random()} >> shared",
            ]
        )

    def _edit_as_the_user(self):
        self.edits += 1
        name, mark = f"mine{self.edits}", f"edit {self.edits}\n".encode()
        (self.root / name).write_bytes(mark)
        (self.root / "shared").write_bytes(mark + (self.root / "shared").read_bytes())
        for expected in self.before_step:
            expected[name] = tree(self.root)[name]
            expected["shared"] = (expected["shared"][0], mark + expected["shared"][1])


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_undo_rewind_and_redo_give_the_exact_bytes_and_lose_no_edit(seed, start, workspace):
    history = History(seed, workspace)
    history.plant()
    choose, steps = history.random, history.random.randint(2, 6)
    rig = await start([*[history.step] * steps, "done"], approval_mode="yolo")
    session = rig.session
    await session.run("go")
    history._edit_as_the_user()
    ends = [tree(workspace)]

    for step in sorted(choose.sample(range(1, steps + 1), choose.randint(1, steps)), reverse=True):
        for file in (await session.rewind(step, preview=True)).files:
            if file.action == "refuse":  # Luff leaves git's state alone, even if it stands where a file was.
                remove_repositories(workspace / os.fsdecode(urllib.parse.unquote_to_bytes(file.path)))
        has_changes = any(each.step >= step for each in await session.undo_steps())
        taken = await (session.undo if has_changes and choose.random() < 0.5 else session.rewind)(step)
        assert taken.done == taken.files and all("stay in a folder" in note for note in taken.notes), taken.notes
        assert tree(workspace) == history.before_step[step - 1]
        if taken.files or taken.rewinds:
            ends.append(tree(workspace))
    for end in reversed(ends[:-1]):
        await session.redo()
        assert tree(workspace) == end

    # Now the user writes over some of the very files that the commands changed.
    files = [name for name, (mode, _) in tree(workspace).items() if mode != "link"]
    for name in (overwritten := choose.sample(files, min(len(files), 3))):
        (workspace / name).write_bytes(b"the user's own\n")
    edited = tree(workspace)
    await session.rewind()
    assert all((workspace / name).read_bytes() == b"the user's own\n" for name in overwritten)
    await session.redo()
    assert tree(workspace) == edited


async def test_the_users_repository_is_not_touched_and_nothing_that_it_configures_is_run(start, workspace, tmp_path):
    evil = f"touch {tmp_path / 'ran'}"
    fill(workspace, {"a.txt": "one\r\n", "sub/b": "two", ".gitattributes": "* filter=evil diff=evil merge=evil\n"})
    for folder in (workspace / "sub", workspace):
        commit_all(folder)
    for folder in (workspace / "sub", workspace):
        for name in ("core.fsmonitor", "filter.evil.clean", "filter.evil.smudge", "merge.evil.driver", "core.pager"):
            git(folder, "config", name, evil)
        for hook in ("post-index-change", "reference-transaction", "post-checkout"):
            fill(folder, {f".git/hooks/{hook}": f"#!/bin/sh\n{evil}\n"})
            (folder / ".git/hooks" / hook).chmod(0o755)
    before = tree(workspace, with_git=True)
    rig = await start([run("echo more >> a.txt; rm sub/b"), "done"], approval_mode="yolo")
    await rig.session.run("go")
    assert [file.path for file in (await rig.session.diff()).files] == ["a.txt", "sub/b"]
    await rig.session.undo()
    assert tree(workspace, with_git=True) == before
    await rig.session.fork(worktree=True)
    assert not (tmp_path / "ran").exists()
