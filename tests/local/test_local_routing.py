"""Classifiers on this machine, and `luff local`."""

import hashlib
import importlib.util
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import Tiers, is_alive, missing, verdict

import luff
from luff.local import embedded
from luff.local.service import free_port, is_listening
from luff.settings import files
from luff.testing import Fail

EASY, HARD = (
    "bump the version in package.json to 3.1.4",
    "we get intermittent deadlocks under load, find the root cause",
)


def needs(module):
    if not importlib.util.find_spec(module):
        (missing if sys.platform == "linux" else pytest.skip)(f"{module} is not installed")


@pytest.fixture
def classifier():
    try:
        embedded.download(lambda question: True)
    except luff.ModelUnavailableError as error:
        missing(str(error))


@pytest.fixture
def hub(tmp_path):
    """The environment for a hub that answers every download with the same bytes."""
    content = b"not really weights"

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            for header in (
                ("ETag", hashlib.sha256(content).hexdigest()),
                ("X-Repo-Commit", embedded.REVISION),
                ("Content-Length", len(content)),
            ):
                self.send_header(*header)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        folders = {name: str(tmp_path / "user") for name in ("HF_HOME", "HF_HUB_CACHE", "HOME", "USERPROFILE")}
        yield folders | {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "NO_PROXY": "127.0.0.1"}
        server.shutdown()


def with_gemma(settings, host, **classifier):
    router = {"enabled": True, "autoStartServer": False, "classifier": {"host": host, **classifier}}
    return settings | {"experimental": {"gemmaModelRouter": router}}


@pytest.mark.parametrize("api", ["gemini", "openai-chat"])
async def test_gemma_is_asked_in_either_format_and_nothing_hosted_is_even_when_it_fails(start, serve, api):
    gemma, t = serve([verdict("flash"), "blah", Fail(500)], api=api), Tiers(serve, ["ok"] * 2, ["ok"], deadline=60)
    rig = await start(None, settings=with_gemma(t.settings, gemma.base_url.removesuffix("/v1"), api=api))
    for text in "abc":
        await rig.session.run(text)
    assert t.asked == ["fast", "strong", "strong"]
    routed = await rig.journal("model.routed")
    assert [(each.source, each.failed) for each in routed] == [("gemma", False), ("default", True), ("default", True)]
    asked = gemma.requests[0]
    assert asked["model"] == "gemma3-1b-gpu-custom" and asked.get("generationConfig", asked)["temperature"] == 0
    assert api != "gemini" or asked["method"] == "generateContent"


async def test_any_model_on_this_machine_can_classify_and_a_dead_one_is_not_replaced(start, serve):
    small = serve([verdict("flash"), Fail(500)], name="small")
    t = Tiers(serve, ["ok"], ["ok"], localClassifier="small:qwen", deadline=60)
    t.settings["providers"] |= small.settings["providers"]
    rig = await start(None, settings=t.settings)
    for text in "ab":
        await rig.session.run(text)
    assert t.asked == ["fast", "strong"] and small.requests[0]["response_format"]["type"] == "json_schema"


@pytest.mark.slow
async def test_the_embedded_classifier_routes_names_its_examples_and_learns_the_users(start, serve, classifier, home):
    (home / "mine.jsonl").write_bytes(b'\xef\xbb\xbf{"text": "Frobnicate the wibble", "tier": "fast"}\r\n\r\n')
    t = Tiers(serve, ["ok"] * 3, ["ok"] * 2, localClassifier="embedded", examples="mine.jsonl", deadline=100)
    rig = await start(None, settings=t.settings)
    for text in (EASY, HARD, "ok, go ahead", "frobnicate the wibble", f"{EASY}. " * 40):
        await rig.session.run(text)
    assert t.asked == ["fast", "strong", "strong", "fast", "strong"]
    routed = await rig.journal("model.routed")
    assert [each.source for each in routed] == ["embedded", "embedded", "default", "embedded", "default"]
    assert routed[0].reason.startswith("like “") and "unsure" in routed[2].opinions[-2].reason


async def test_a_classifier_that_is_not_downloaded_says_how_and_no_hosted_one_stands_in(luff, serve):
    luff.configure((t := Tiers(serve, ["ok"], localClassifier="embedded")).settings)
    done = await luff("-p", "go")
    assert (done.out, t.asked) == ("ok\n", ["strong"]) and "luff local setup" in done.err


async def test_setup_tries_the_classifier_and_writes_the_settings(luff, classifier, home):
    (home / "settings.json").write_text('{\n  // mine\n  "approvalMode": "plan"\n}')
    done = await luff("local", "setup", "--yes")
    assert (done.code, files.load_own().routing.local_classifier) == (0, "embedded")
    assert "as fast" in done.err and "// mine" in (home / "settings.json").read_text()
    assert (await luff("local", "status", "-o", "json")).json[0] == {
        "name": "classifier",
        "in_use": True,
        "state": "downloaded",
    }


async def test_a_download_needs_a_yes_and_the_right_sha256(luff, hub, home):
    needs("onnxruntime")
    environment = hub
    assert "--yes" in (await luff("local", "setup", env=environment)).err
    done = await luff("local", "setup", "--yes", env=environment)
    assert done.code == 3 and "SHA-256" in done.err
    assert not embedded.is_downloaded() and not (home / "settings.json").exists()


async def test_gemma_is_set_up_as_far_as_the_real_litert_lm_goes_without_weights(luff, hub, tmp_path, serve):
    needs("litert_lm_cli")
    environment, host = hub, f"http://127.0.0.1:{free_port()}"
    router = {"classifier": {"host": host, "api": "openai-chat"}}
    luff.configure(
        settings := Tiers(serve, ["ok"], deadline=60).settings | {"experimental": {"gemmaModelRouter": router}}
    )
    assert "--accept-terms" in (await luff("local", "setup", "--gemma", "--yes", env=environment)).err
    try:
        done = await luff("local", "setup", "--gemma", "--yes", "--accept-terms", env=environment)
        assert done.code == 3 and "started, but did not answer" in done.err
        assert list((tmp_path / "user").glob(".litert-lm/models/gemma3-1b-gpu-custom/*"))
        assert not is_listening(host) and not files.load_own().experimental.gemma_model_router.enabled

        router["enabled"] = True
        luff.configure(settings)
        assert (await luff("-p", "go", env=environment)).out == "ok\n"
        assert host in (await luff("local", "status")).out and is_listening(host)
        assert "gemma.log" in (await luff("local", "logs")).out
    finally:
        stopped = await luff("local", "stop")
    assert "gemma" in stopped.err and not is_listening(host)


async def test_stop_spares_a_stranger_that_has_the_pid(luff, home):
    with subprocess.Popen(
        [sys.executable, "-c", "input()"], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as stranger:
        (home / "local").mkdir(parents=True)
        record = {"pid": stranger.pid, "mark": "0" * 32, "serves": "x", "address": "http://127.0.0.1:1"}
        (home / "local/gemma.json").write_text(json.dumps(record))
        assert "No server" in (await luff("local", "stop")).err
        assert is_alive(stranger.pid)
