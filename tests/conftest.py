import contextlib
import os
import re
import sys
import time

import pytest
from fronts import Front
from postgres import Postgres, programs
from serving import Server
from support import Command, Rig, missing, need
from tmux import Terminal

from luff.routing import fallback
from luff.testing import LoopbackProvider

# These start real processes. Any other test that takes about a second or more has the mark written on it.
SLOW_FIXTURES = {"luff", "postgres"}


def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if SLOW_FIXTURES & set(item.fixturenames) or parameters.get("location") == "postgresql":
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test sees the developer's settings, sessions, keys or endpoints."""
    for name in os.environ:
        if re.search(
            r"^PG|_API_KEY$|_BASE_URL$|^LUFF_|^GEMINI_|^OLLAMA_|^OTEL_|^(ANTHROPIC|AWS|AZURE|GOOGLE|CLOUD_ML)_", name
        ):
            monkeypatch.delenv(name)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # Each run of the command would compile it afresh.
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("LUFF_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "work").mkdir()
    return (tmp_path / "work").resolve()


@pytest.fixture
async def start(workspace):
    """Make an agent with a scripted model, and open a session."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(steps, **options):
            rig = await Rig.open(steps, workspace=workspace, **options)
            stack.push_async_callback(rig.close)
            return rig

        yield start


@pytest.fixture
def use(start):
    """Have the model make one call, and get the event that gave it its result."""

    async def use(call, **options):
        rig = await start([call, "done"], **options)
        await rig.session.run("go")
        return (await rig.journal("tool.finished"))[0]

    return use


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:
        yield lambda steps, **options: stack.enter_context(LoopbackProvider(steps, **options))


@pytest.fixture
def front(serve):
    """A host with a scripted provider behind it."""
    with contextlib.ExitStack() as stack:
        yield lambda steps, api="openai-chat", **options: stack.enter_context(Front(serve(steps, api=api), **options))


@pytest.fixture
def hosted(serve, monkeypatch):
    """A loopback provider in the place of a built-in one."""
    apis = {"anthropic": "anthropic", "gemini": "gemini", "openai": "openai-responses"}

    def hosted(name, steps):
        provider = serve(steps, api=apis.get(name, "openai-chat"))
        monkeypatch.setenv(f"{name.upper()}_BASE_URL", provider.base_url)
        monkeypatch.setenv(f"{name.upper()}_API_KEY", "key-of-the-test")
        return provider

    return hosted


@pytest.fixture
def clock(monkeypatch):
    """Moves the wall clock forward."""
    real, ahead = time.time, []
    monkeypatch.setattr(time, "time", lambda: real() + sum(ahead))
    return ahead.append


@pytest.fixture
def connect(start, serve):
    """Open a session whose model is behind real HTTP."""

    async def connect(steps, api="openai-chat", **provider_settings):
        provider = serve(steps, api=api)
        settings = provider.settings
        settings["providers"]["loopback"] |= provider_settings
        rig = await start(None, settings=settings)
        rig.model = provider
        return rig

    return connect


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr(fallback, "TOTAL_BACKOFF_SECONDS", 0)


@pytest.fixture
async def luff(workspace, home, serve):
    """The real command, run in the workspace."""
    command = Command(workspace, home, serve)
    yield command
    await command.close()


@pytest.fixture
async def terminal(luff, tmp_path):
    """Open the real program in tmux, with a script for its model unless that is None."""
    if sys.platform == "win32":
        pytest.skip("tmux does not run on Windows")
    need("tmux")
    async with contextlib.AsyncExitStack() as stack:

        async def terminal(steps, *arguments, settings=None, ready="/help", **options):
            opened = Terminal(luff.workspace, tmp_path)
            opened.provider = None if steps is None else luff.script(steps, **settings or {})
            stack.push_async_callback(opened.close)
            await opened.start(*arguments, **options)
            await opened.until(ready)
            return opened

        yield terminal


@pytest.fixture
async def server(luff):
    """Start `luff serve`, with a script for its model unless that is None."""
    async with contextlib.AsyncExitStack() as stack:

        async def server(steps, *arguments, settings=None, **options):
            provider = None if steps is None else luff.script(steps, **settings or {})
            started = await Server.start(luff, *arguments, **options)
            started.provider = provider
            stack.push_async_callback(started.close)
            return started

        yield server


@pytest.fixture(scope="session")
def postgres():
    if not programs():
        missing("PostgreSQL is not installed")
    with contextlib.closing(Postgres()) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    return tmp_path / "new" / "db" if request.param == "sqlite" else request.getfixturevalue("postgres").database()
