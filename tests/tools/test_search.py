import shutil

import pytest
from support import need, posix_only

from luff.testing import call

TREE = {
    ".git/config": "needle",
    ".git/info/exclude": "private.txt",
    ".gitignore": "\ufeff# built\r\nbuild/\r\n*.log\r\n!keep.log\r\nbroken\\",
    ".hidden/a.py": "needle",
    "build/out.py": "needle",
    "debug.log": "needle",
    "keep.log": "needle",
    "private.txt": "needle",
    "src/.gitignore": "/generated.py",
    "src/app.py": "one\r\nNeedle\r\nneedle two\r\n",
    "src/app.ts": "-flag",
    "src/deep/generated.py": "needle",
    "src/generated.py": "needle",
    "src/image.png": "\0needle",
    "src/trace.log": "needle",
}


@pytest.fixture(autouse=True)
def tree(workspace):
    for name, text in TREE.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_bytes(text.encode())


@pytest.fixture(params=["ripgrep", "python"])
def grep(request, use, monkeypatch):
    if request.param == "ripgrep":
        need("rg")
    else:
        monkeypatch.setattr(
            shutil, "which", lambda program, which=shutil.which: None if program == "rg" else which(program)
        )

    async def grep(pattern, settings=False, **arguments):
        return (await use(call("grep", pattern=pattern, **arguments), settings=settings)).result.splitlines()

    return grep


async def test_grep_honours_ignore_files(grep):
    assert await grep("needle") == [
        ".hidden/a.py:1:needle",
        "keep.log:1:needle",
        "src/app.py:3:needle two",
        "src/deep/generated.py:1:needle",
    ]


async def test_grep_can_be_narrowed(grep):
    assert await grep("^needle$", path="src", include="app.*", ignore_case=True) == ["src/app.py:2:Needle"]
    assert await grep("needle", path="src", include="*.log") == ["No lines match."]
    assert await grep("needle", path="build") == ["build/out.py:1:needle"]
    assert await grep("needle", path="debug.log") == ["debug.log:1:needle"]
    assert await grep("-flag") == ["src/app.ts:1:-flag"]


async def test_grep_explains_a_bad_pattern_or_path(grep):
    assert "not a valid regular expression" in (await grep("(open"))[0]
    assert await grep("x", path="nope") == ["nope is not a file or a folder."]


async def test_grep_is_bounded(grep, workspace):
    (workspace / "many.txt").write_text(("match" + "x" * 100 + "\n") * 1000)
    lines = await grep("match")
    assert (len(lines), "Narrow the search" in lines[-1]) == (301, True)


async def test_grep_does_not_show_what_may_not_be_read(grep):
    found = await grep("needle", settings={"permissions": {"deny": ["read_file(*.py)"]}})
    assert found[:-1] == ["keep.log:1:needle"] and found[-1].startswith("[Not searched")


@posix_only
async def test_grep_follows_no_link_out_of_the_workspace(grep, workspace, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "secret").write_text("classified")
    (workspace / "folder").symlink_to(tmp_path / "outside")
    (workspace / "file").symlink_to(tmp_path / "outside" / "secret")
    (workspace / "loop").symlink_to("loop")
    assert await grep("classified") == ["No lines match."]


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        ({"pattern": "*.py"}, ".hidden/a.py src/app.py src/deep/generated.py"),
        ({"pattern": "src/*.{py,ts}"}, "src/app.py src/app.ts"),
        ({"pattern": "./src/**/g*.py"}, "src/deep/generated.py"),
        ({"pattern": "**", "path": "src/deep"}, "src/deep/generated.py"),
        ({"pattern": "*.log", "path": "src"}, "No files match."),
    ],
)
async def test_glob(use, arguments, found):
    assert (await use(call("glob", **arguments))).result.split() == found.split()


async def test_list_directory_marks_folders_and_what_is_ignored(use):
    assert (await use(call("list_directory", path="src"))).result.splitlines() == [
        *(".gitignore", "app.py", "app.ts", "deep/", "generated.py (ignored)", "image.png", "trace.log (ignored)")
    ]


async def test_a_long_line_is_shown_in_part(grep, workspace):
    (workspace / "data.json").write_text("12,3," * 1_000_000)
    assert await grep(r"\d+") == [f"data.json:1:{'12,3,' * 60}…"]


async def test_grep_searches_the_very_files_that_glob_finds(grep, use, workspace):
    (workspace.parent / ".ignore").write_text("*")
    (workspace / "src/inner/.git").mkdir(parents=True)
    (workspace / "src/inner/own.log").write_text("needle")
    (workspace / "src/.rgignore").write_text("deep/")
    for number in range(700):
        (workspace / "src" / f"{'long' * 10}{number}.txt").write_text("needle" if number == 699 else "")
    for folder in (".", "src"):
        names = (await use(call("glob", pattern="*{.py,.log,699.txt}", path=folder))).result.split("\n")
        assert [line.partition(":")[0] for line in await grep("needle", path=folder)] == names
        assert "src/inner/own.log" in names and "src/deep/generated.py" not in names
