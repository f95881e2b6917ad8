"""The embedded model. A small model's choices are not repeatable, so these assert on the protocol."""

import importlib.util
import re
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest
from msgspec.structs import replace
from support import SPENT, Tiers, eventually, is_alive, missing, posix_only

import luff
from luff.local import weights
from luff.providers.http import HttpModel
from luff.testing import ScriptedModel

SMALL = "HuggingFaceTB/SmolLM2-360M-Instruct"

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900), pytest.mark.xdist_group("local")]


@pytest.fixture(autouse=True)
def engine(monkeypatch):
    if not importlib.util.find_spec("xllamacpp"):
        missing("the extra `local` is not installed")
    monkeypatch.setenv("LUFF_LOCAL_THREADS", "1")


@pytest.fixture
def downloaded():
    try:
        weights.open_model(SMALL, lambda question: True, print)
    except luff.ModelUnavailableError as error:
        missing(str(error))


@pytest.fixture
def refusing_hub(tmp_path):
    """The environment of a machine with no models, whose hub refuses everything; and the paths asked of it."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(403)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        cache = {name: str(tmp_path / "hf") for name in ("HF_HOME", "HF_HUB_CACHE")}
        yield cache | {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "NO_PROXY": "127.0.0.1"}, asked
        server.shutdown()


@posix_only
async def test_a_real_model_is_cut_steered_and_uses_a_real_tool(luff, workspace, downloaded):
    flags = "--approval-mode", "auto_edit", "--max-steps", "4", "-o", "stream-json", "--input-format", "stream-json"
    running = await luff.start("-p", "Write a short greeting to hello.txt", "-m", f"local:{SMALL}", *flags, stdin=-1)
    await running.until("step.started")
    receipt = (await luff("steer", "Name the file welcome.txt instead")).json
    assert (await running.until("message.delivered"))["id"] == receipt["id"]
    assert (await running.until("message.seen"))["id"] == receipt["id"]
    assert not (await running.until("tool.finished"))["is_error"]
    await running.until("turn.ended")
    assert list(workspace.iterdir())

    running.send(type="send", text="Tell me a very long story about the sea.")
    await running.until("message.seen")
    running.send(type="send", text="Stop. Say goodbye.", when="now")
    assert (await running.until("reply.finished"))["finish"] == "cut"
    await running.until("message.seen")  # The server has one slot, so the cut freed it.

    children = [child.pid for child in psutil.Process(running.process.pid).children()]
    running.process.send_signal(signal.SIGKILL)
    assert "cannot code" in (await running.done()).err
    assert children
    await eventually(lambda: not any(map(is_alive, children)))


@pytest.mark.parametrize("api", ["openai-chat", "openai-responses", "anthropic"])
async def test_an_adapter_completes_a_tool_call_against_llama_cpp(start, downloaded, api):
    local = weights.open_model(SMALL, lambda question: False, print)
    try:
        target = (await local.served()).target
        base_url = target.base_url.removesuffix("/v1" if api == "anthropic" else "")
        target = replace(target, api=api, base_url=base_url, request={"temperature": 0})
        model = HttpModel(target)
        model.profile = local.profile
        rig = await start(model, tools=[], approval_mode="auto_edit", max_steps=2)
        await rig.session.run("Write a short greeting to hello.txt")
        asked, answered = await rig.journal("reply.finished")
        (finished, *_) = await rig.journal("tool.finished")
        assert (finished.call, finished.is_error) == (asked.calls[0].id, False)
        assert answered.usage.input_tokens > asked.usage.input_tokens > 0
        assert not (answered.usage.estimated or await rig.journal("model.failed"))
    finally:
        await local.close()


async def test_a_chain_can_end_in_the_local_model_which_gets_its_own_prompt(start, downloaded):
    hosted = ScriptedModel([SPENT, "Back again."])
    rig = await start((hosted, f"local:{SMALL}"), tools=[], approval_mode="auto_edit", max_steps=2)
    result = await rig.session.run("Write a short greeting to hello.txt")
    assert (result.models, result.usage.cost) == ([f"local:{SMALL}"], 0)
    await rig.session.set_model(hosted)
    assert (await rig.session.run("Thanks")).answer == "Back again."
    assert hosted.requests[1]["tools"] == hosted.requests[0]["tools"]
    assert len(await rig.journal("context.rebased")) == 2


async def test_nothing_is_downloaded_unasked(luff, refusing_hub):
    env, asked = refusing_hub
    done = await luff("-p", "task", env=env)
    assert (done.code, "--yes" in done.err, "724 MB" in done.err, asked) == (3, True, True, [])


async def test_plain_local_goes_on_to_the_smallest_model_when_the_hub_refuses(luff, refusing_hub):
    env, asked = refusing_hub
    done = await luff("-p", "task", "--yes", env=env)
    tried = [path for path in asked if "/api/models/" in path]  # How many there are depends on this machine's size.
    assert (done.code, done.err.count("HTTP 403"), tried[-1]) == (3, len(tried), f"/api/models/{SMALL}")


async def test_a_cached_gguf_of_the_right_quantisation_is_found_without_the_network(luff, refusing_hub, tmp_path):
    env, asked = refusing_hub
    snapshot = tmp_path / "hf" / "models--own--repo" / "snapshots" / "abc"
    snapshot.mkdir(parents=True)
    for name in ("mmproj-Q8_0.gguf", "m-Q4_K_M.gguf", "m-q8_0-00001-of-00002.gguf", "m-q8_0-00002-of-00002.gguf"):
        (snapshot / name).write_text("not really a model")
    done = await luff("-p", "task", "-m", "local:own/repo:Q8_0", env=env)
    assert (done.code, asked) == (3, [])
    assert f"cannot load {snapshot / 'm-q8_0-00001-of-00002.gguf'}" in done.err


@pytest.mark.parametrize(("model", "problem"), [("gone.gguf", "does not exist"), ("local:smol", "OWNER/REPO")])
async def test_a_bad_local_name_is_a_usage_error(luff, model, problem):
    done = await luff("-p", "task", "-m", model)
    assert (done.code, problem in done.err) == (2, True)


async def test_setup_leaves_a_server_that_later_runs_share_and_it_classifies_under_a_schema(luff, serve, downloaded):
    luff.configure(Tiers(serve, deadline=300).settings)
    try:
        assert (await luff("local", "setup", "--classifier", "--model", f"local:{SMALL}", "--yes")).code == 0
        opinion = (await luff("route", "explain", "rename x to y", "-o", "json")).json["opinions"][-2]
        assert (opinion["strategy"], opinion["model"][:2]) == ("local-classifier", "t:")
        assert opinion["usage"]["cache_read_tokens"] > 100  # The probe left the prompt in that very server.
        pid = int(re.search(r"pid (\d+)", (await luff("local", "status")).out)[1])
    finally:
        await luff("local", "stop")
    assert not is_alive(pid)
