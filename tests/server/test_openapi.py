"""Schemathesis, with the server's own description of itself."""

import asyncio
import itertools
import sys

from serving import TOKEN


async def test_no_request_gets_a_500(server, tmp_path):
    agents = {"desk": {"published": True, "rateLimit": 100_000}}
    api = await server(itertools.repeat("ok"), settings={"agents": agents}, env={"HF_HUB_OFFLINE": "1"})
    await api.ok("POST", "agent/run", {"request": "task", "session_id": "known"})
    # Most requests go to a session that exists. An event stream is asked to end, and the session is not deleted.
    (tmp_path / "schemathesis.toml").write_text(
        '[parameters]\n"path.session" = "known"\n"path.agent_id" = "desk"\n"query.until_idle" = "true"\n'
        '[checks.not_a_server_error]\nexpected-statuses = ["2xx", "4xx", "503"]\n'
    )
    command = (
        *("-c", "from schemathesis.cli import schemathesis; schemathesis()", "run", f"{api.url}/openapi.json"),
        *("--header", f"Authorization: Bearer {TOKEN}", "--checks", "not_a_server_error", "--seed", "1"),
        *("--phases", "fuzzing", "--max-examples", "12", "--exclude-operation-id-regex", "^delete_session"),
    )
    process = await asyncio.create_subprocess_exec(sys.executable, *command, cwd=tmp_path, stdout=-1, stderr=-2)
    report = (await process.communicate())[0].decode()
    assert process.returncode == 0, report
