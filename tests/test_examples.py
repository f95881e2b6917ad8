"""Each example, run as its docstring says."""

import asyncio
import os
import subprocess
import sys

import aiohttp
import pytest
from support import ROOT, Tiers, last

from luff.testing import Gate, call

EXAMPLES = ROOT / "examples"


async def run(workspace, *arguments):
    process = await asyncio.create_subprocess_exec(sys.executable, *arguments, cwd=workspace, stdout=subprocess.PIPE)
    output, _ = await process.communicate()
    assert process.returncode == 0
    return output.decode().replace("\r\n", "\n")


async def test_custom_tool(luff, workspace):
    luff.script([call("in_stock", item="rope"), last])
    assert await run(workspace, EXAMPLES / "custom_tool.py") == "12\n"


async def test_steering(luff, workspace):
    luff.script([["A sail", Gate()], "It is a wing."])
    expected = "A sail\n[The steer landed at step 2.]\nIt is a wing.\n[It is now seen.]\n"
    assert await run(workspace, EXAMPLES / "steering.py") == expected


async def test_supervisor(luff, workspace):
    def step(request):
        return "I will fix the code." if "Put the tests back" in last(request) else Gate()

    luff.script([call("write_file", path="tests/test_it.py", content=""), step, step])
    assert (await run(workspace, EXAMPLES / "supervisor.py")).endswith("completed: I will fix the code.\n")


async def test_strategy(luff, serve, workspace):
    luff.configure(Tiers(serve, strong=["ok"]).settings)
    assert await run(workspace, EXAMPLES / "strategy.py") == "t:strong, by money_matters: it touches money\n"


@pytest.mark.slow
async def test_testing_an_agent(workspace):
    assert "1 passed" in await run(workspace, "-m", "pytest", "-p", "no:cacheprovider", EXAMPLES / "test_agent.py")


async def test_mounted(luff, workspace):
    luff.script(["Mounted."])
    command = sys.executable, "-m", "uvicorn", "mounted:app", "--app-dir", EXAMPLES, "--port", "0", "--no-access-log"
    environment = os.environ | {"LUFF_TOKEN": "t"}
    process = await asyncio.create_subprocess_exec(*command, cwd=workspace, env=environment, stderr=subprocess.PIPE)
    try:
        await process.stderr.readuntil(b"running on ")
        url = (await process.stderr.readuntil(b" ")).decode().strip()
        async with aiohttp.ClientSession(url, headers={"Authorization": "Bearer t"}) as client:
            assert "<title>Luff" in await (await client.get("/luff/")).text()
            answer = await client.post("/luff/api/v1/agent/run", json={"request": "go"})
            assert (await answer.json())["answer"] == "Mounted."
    finally:
        process.terminate()
        await process.communicate()
