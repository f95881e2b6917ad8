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


async def test_context_lines_are_marked_and_shown_once(grep, workspace):
    (workspace / "a.txt").write_text("1\n2\nhit\n4\nhit\n6\n7\n")
    assert await grep("hit", context=1) == ["a.txt-2-2", "a.txt:3:hit", "a.txt-4-4", "a.txt:5:hit", "a.txt-6-6"]


async def test_files_only_names_each_text_file_once(grep):
    found = await grep("needle", path="src", ignore_case=True, files_only=True, context=2)
    assert found == ["src/app.py", "src/deep/generated.py"]


async def test_of_a_long_line_the_part_that_matched_is_shown(grep, workspace):
    (workspace / "a.json").write_text("é" * 5000 + "verdict" + "x" * 5000, "utf-8")
    assert await grep("verdict") == [f"a.json:1:…{'é' * 100}verdict{'x' * 193}…"]


@pytest.mark.parametrize(("encoding", "name"), [("gbk", "gb18030"), ("utf-16", "utf-16-le")])
async def test_a_line_in_another_encoding_is_shown_as_its_text(grep, workspace, encoding, name):
    (workspace / "a.c").write_bytes("int total; // 计算订单的总金额\r\n".encode(encoding))
    expected = ["a.c:1:int total; // 计算订单的总金额", f"[Not UTF-8: a.c ({name})]"]
    assert await grep("total") == await grep("订单", path="a.c") == expected


@pytest.mark.parametrize(
    ("pattern", "reading"),
    [("total(", "plain text"), ("total(items[0])", "plain text"), ("$sum", "plain text"), (r"none\|total", "with |")],
)
async def test_a_pattern_typed_as_it_looks_is_found(grep, workspace, pattern, reading):
    (workspace / "a.php").write_text("$sum = total(items[0]);")
    line, note = await grep(pattern)
    assert line == "a.php:1:$sum = total(items[0]);" and reading in note


async def test_a_pattern_that_matches_as_an_expression_is_not_taken_as_text(grep, workspace):
    (workspace / "a.txt").write_text("row[0]\nrow0\n")
    assert await grep("row[0]") == ["a.txt:2:row0"]


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ({"pattern": "app/[slug]/*.tsx"}, "app/[slug]/page.tsx"),
        ({"pattern": r"app/\[slug\]/*.tsx"}, "app/[slug]/page.tsx"),
        ({"pattern": "**/[[...all]].ts[x]"}, "app/[[...all]].ts[x]"),
        ({"pattern": "app/[a-c].tsx"}, "app/b.tsx"),
        ({"pattern": "app/*.tsx", "path": "app"}, "app/b.tsx"),
        ({"pattern": "!*.md", "path": "app"}, "app/b.tsx"),
        ({"pattern": "café 9 PM*"}, "cafe\u0301 9\u202fPM.png"),
    ],
)
async def test_glob_finds_a_name_typed_as_it_looks(use, workspace, arguments, name):
    (workspace / name).parent.mkdir(parents=True, exist_ok=True)
    (workspace / name).touch()
    assert (await use(call("glob", **arguments))).result == name


@pytest.mark.parametrize(("pattern", "problem"), [("{a,b}" * 30, "over 1,000 choices"), ("../*.py", "as `path`")])
async def test_glob_refuses_a_pattern_that_it_cannot_follow(use, pattern, problem):
    assert problem in (await use(call("glob", pattern=pattern))).result


async def test_a_folder_outside_the_project_is_searched_but_for_its_secrets(grep, tmp_path):
    (outside := tmp_path.resolve() / "library").mkdir()
    for name in ("a.py", ".env"):
        (outside / name).write_text("needle")
    rule = f"read_file(/{outside.as_posix()}/**)"
    found = await grep("needle", path=str(outside), settings={"permissions": {"allow": [rule]}})
    assert found[0] == f"{outside.as_posix()}/a.py:1:needle" and found[1].startswith("[Not searched")
