"""`luff doctor`, completion and the settings' schema."""

import json
import os
import subprocess
import sys
from pathlib import Path

import json5
import jsonschema
import pytest
from support import ROOT, need, posix_only
from test_docs import blocks


async def test_doctor_passes_a_sound_set_up_and_asks_no_model(luff):
    provider = luff.script([])
    done = await luff("doctor")
    assert done.code == 0 and "✓ keys" in done.out and "✓ store" in done.out and provider.requests == []


@pytest.mark.parametrize(
    ("settings", "check", "advice"),
    [
        ({"model": {"name": "anthropic:m"}}, "keys", "Set ANTHROPIC_API_KEY"),
        ({"steering": {"patiense": 1}}, "settings", "Did you mean 'patience'?"),
        ({"permissions": {"deny": ["shel"]}}, "settings", "Did you mean 'shell'?"),
        ({"store": "settings.json"}, "store", "Move that file away"),
        ({"sandbox": {"enabled": True}}, "sandbox", "bubblewrap"),
        ({"model": {"name": "local:no/such"}}, "local model", "luff local setup --model local:no/such"),
        ({"mcpServers": {"x": {}}}, "mcp", "luff mcp remove x"),
    ],
)
async def test_doctor_says_how_to_fix_each(luff, settings, check, advice):
    luff.script([], **settings)
    done = await luff("doctor", "-o", "json", env={"PATH": ""})
    (problem,) = (finding for finding in done.json if finding["status"] == "problem")
    assert done.code == 1 and problem["check"] == check and advice in problem["text"]


@posix_only
def test_bash_completes_commands_flags_and_choices():
    need("bash")
    script = """
        eval "$(luff completion bash)"
        try() { COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMPREPLY=(); _luff_completion luff; echo ${COMPREPLY[*]}; }
        try luff ste; try luff --approval-mode a; try luff mcp add --pro
    """
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["steer", "auto_edit", "--project"]


async def test_the_schema_takes_the_manuals_settings_and_refuses_a_slip(luff):
    schema = (await luff("schema")).json
    assert schema == json.loads((ROOT / "docs" / "settings.schema.json").read_text())
    validator = jsonschema.Draft202012Validator(schema)
    validator.check_schema(schema)
    for text in blocks("jsonc"):
        validator.validate({"$schema": "x"} | json5.loads(text))
    assert not validator.is_valid({"steering": {"default": "soon"}}) and not validator.is_valid({"modle": {}})
