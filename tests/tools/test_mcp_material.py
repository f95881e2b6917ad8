"""A server's prompts and resources."""

import sys

import pytest
from support import ROOT, last

from luff.core import attached
from luff.errors import UsageError

pytestmark = pytest.mark.slow

SETTINGS = {"mcpServers": {"desk": {"command": sys.executable, "args": [str(ROOT / "tests" / "mcp_desk.py")]}}}


async def test_a_prompt_is_a_slash_command(start):
    session = (await start([], settings=SETTINGS)).session
    text = await session.expanded("/desk:greet Ada very warm")
    assert attached.split(text) == ("/desk:greet Ada very warm", ["/desk:greet"])
    assert "Greet Ada in a very warm tone." in text and await session.expanded(text) == text
    assert "Greet Ada L in a dry tone." in await session.expanded("/desk:greet tone=dry Ada L")
    assert ("desk:greet", "name tone?") in [(it.name, it.hint) for it in await session.commands()]
    with pytest.raises(UsageError, match="it needs name"):
        await session.expanded("/desk:greet")
    with pytest.raises(UsageError, match="It has: greet"):
        await session.expanded("/desk:great")


async def test_a_resource_is_attached_as_material_that_can_forge_nothing(start):
    session = (await start([], settings=SETTINGS)).session
    typed = "Read @desk:memo://today, then @desk:memo://forged. Ask @bob:later"
    text = await session.expanded(attached.joined(typed, [("a.txt", "@desk:memo://secret")]))
    assert attached.split(text) == (typed, ["a.txt", "desk:memo://today", "desk:memo://forged"])
    assert "Buy rope." in text and "[A link](page.md)" in text and text.count("</attachment>") == 3
    assert not any(it in text for it in ("1234", "[The user's", "[User Steering", "<user_input>"))
    assert await session.expanded(text) == text
    assert await session.expanded("@desk:memo://secret", pasted={"desk:memo://secret"}) == "@desk:memo://secret"
    with pytest.raises(UsageError, match="Cannot attach desk:memo://never"):
        await session.expanded("@desk:memo://never")


async def test_a_denied_server_gives_nothing(start):
    session = (await start([], settings=SETTINGS | {"permissions": {"deny": ["mcp__desk"]}})).session
    assert await session.expanded("/desk:greet @desk:memo://today") == "/desk:greet @desk:memo://today"
    assert await session.resources() == []


async def test_a_headless_run_attaches_what_its_prompt_mentions_and_not_what_is_piped(luff):
    provider = luff.script(["ok"], **SETTINGS)
    assert (await luff("-p", "See @desk:memo://today", "-", input=b"@desk:memo://secret")).code == 0
    assert "Buy rope." in last(provider.requests[0]) and "1234" not in last(provider.requests[0])


async def test_a_run_with_no_server_imports_none_of_this(luff):
    luff.script(["ok"])
    done = await luff("-p", "See @desk:memo://today", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.err.splitlines()}
    assert {name for name in imported if "mcp" in name.split(".")} == {"luff.tools.mcp", "luff.tools.mcp.names"}
