"""The manual's examples run, and its links lead somewhere."""

import asyncio
import functools
import inspect
import re

import pytest
from support import ROOT

from luff.commands import COMMANDS
from luff.core.events import AnyEvent
from luff.settings import files

PAGES = [*sorted(ROOT.glob("README*.md")), *sorted((ROOT / "docs").glob("*.md"))]
PAGES_OF_FACES = "command-line", "server", "terminal"
SOURCE = ROOT / "src" / "luff"


def blocks(language):
    return [code for page in PAGES for code in re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)]


@pytest.mark.parametrize("code", blocks("python"), ids=lambda code: str(len(code)))
async def test_an_example_runs(code, serve, workspace, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_BASE_URL", serve(["ok"] * 9, api="openai-responses").base_url)
    monkeypatch.chdir(workspace)
    exec(code, namespace := {})
    if not inspect.iscoroutinefunction(namespace["main"]):
        monkeypatch.setenv("OPENAI_BASE_URL", serve(['{"findings": []}'], api="openai-responses").base_url)
        monkeypatch.setenv("LUFF_MODEL", "openai:gpt-6-luna")
        namespace["main"] = functools.partial(asyncio.to_thread, namespace["main"])
    await namespace["main"]()
    assert capsys.readouterr().out


@pytest.mark.parametrize("text", blocks("jsonc"), ids=lambda text: str(len(text)))
def test_example_settings_load(text, home):
    home.mkdir()
    (home / "settings.json").write_text(text)
    assert files.load_own() != type(files.load_own())()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        if path.endswith((".png", ".py", ".json")):
            assert (page.parent / path).exists()
            continue
        headings = re.findall(r"^#+ (.*)", (page.parent / (path or page.name)).read_text("utf-8"), re.M)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)]


def test_every_event_is_documented():
    """A row names a family once, as in `tool.started`, `.held`."""
    documented, family = set(), ""
    for before, name in re.findall(r"`(\w*)(\.\w+)?`", (ROOT / "docs" / "library.md").read_text("utf-8")):
        family = before or family
        documented.add(family + name)
    assert {kind.__struct_config__.tag for kind in AnyEvent.__args__} - documented == set()


def test_every_command_is_documented_for_each_face():
    lines, routes, terminal = ((ROOT / "docs" / f"{name}.md").read_text("utf-8") for name in PAGES_OF_FACES)
    for command in COMMANDS:
        assert f"| `{command.name}` |" in lines
        assert not command.route or command.route.path in routes
        assert all(f"`{slash.usage.split()[0]}" in terminal for slash in command.slashes)


def test_the_architecture_page_names_only_files_that_exist():
    names = re.findall(r"`([\w/]+\.(?:py|js|toml))`", (ROOT / "docs" / "architecture.md").read_text("utf-8"))
    assert names and [name for name in names if not (ROOT / name).exists() and not (SOURCE / name).exists()] == []
