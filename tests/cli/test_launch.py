"""A launch imports only what it uses, and every command is still found."""

import re

import pytest
from click.testing import CliRunner

from luff.cli import main

UNUSED = {
    *("aiohttp", "dataclasses", "prompt_toolkit", "pydantic", "rich", "tomllib", "urllib.request", "yaml"),
    *("luff.cli.session_commands", "luff.local.embedded", "luff.providers.anthropic", "luff.tools.loose_edits"),
}


@pytest.mark.slow
async def test_a_plain_answer_loads_nothing_that_it_has_no_use_for(luff):
    luff.script(["Hello."])
    done = await luff("-p", "hi", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = set(re.findall(r"^import time:.*\| +(\S+)$", done.err, re.MULTILINE))
    assert done.out == "Hello.\n" and "luff.providers.openai_chat" in imported
    assert imported & UNUSED == set()


def test_the_help_lists_exactly_the_commands_that_there_are():
    listed = set(re.findall(r"^ +luff (\w+) ", CliRunner().invoke(main.run, ["--help"]).output, re.MULTILINE))
    assert listed == {name for names in main._COMMANDS_BY_MODULE.values() for name in names}
    assert {main._command_named(name).name for name in listed} == listed
