"""`luff doctor`. It asks no hosted model, and downloads nothing."""

import asyncio
import contextlib
import os
import platform
import shutil
import sys
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from luff import service
from luff.agent import Agent
from luff.cli.exits import COMPLETED, FAILED
from luff.cli.flags import Flags
from luff.cli.mcp import tried
from luff.cli.output import write, write_json
from luff.core.text import counted
from luff.display import harmless
from luff.errors import LuffError
from luff.local import embedded, weights
from luff.options import AgentOptions
from luff.providers.catalogue import is_local
from luff.routing import policy
from luff.routing.health import describe
from luff.settings import files
from luff.settings.home import store_location
from luff.settings.project import project_of
from luff.settings.schema import Settings
from luff.store import Store, open_store
from luff.telemetry import exporters
from luff.tools import sandbox, skills
from luff.tools.workspace import Workspace
from luff.version import VERSION


class Finding(Struct):
    """A `note` is about something that is not in use, or that Luff can do without."""

    check: str
    status: Literal["ok", "note", "problem"]
    text: str


def run(output_format: str) -> int:
    async def gathered() -> list[Finding]:
        return [finding async for finding in _findings()]

    findings = asyncio.run(gathered())
    if output_format == "json":
        write_json(findings)
    else:
        marks = {"ok": "✓", "note": "·", "problem": "✗"}
        write(sys.stdout, harmless("".join(f"{marks[it.status]} {it.check:<12} {it.text}\n" for it in findings)))
    return FAILED if any(each.status == "problem" for each in findings) else COMPLETED


async def _findings() -> AsyncIterator[Finding]:
    yield Finding("luff", "ok", f"{VERSION}, on Python {platform.python_version()} and {platform.system()}")
    notices: list[str] = []
    try:
        options = Flags().options(notices.append, lambda question: False, None)
    except LuffError as error:
        yield Finding("settings", "problem", f"{error} Nothing else can be checked until that is mended.")
        return
    try:
        store = await open_store(location := store_location(options.settings.store))
        await store.change_shared("doctor", lambda _: "written")
    except LuffError as error:
        yield Finding("store", "problem", f"{error} `store` in {files.own_file()} can name another.")
        return
    with contextlib.closing(store):
        yield Finding("store", "ok", str(location) if isinstance(location, Path) else "PostgreSQL")
        for finding in await _with_store(options, store):
            yield finding
    for notice in dict.fromkeys(notices):
        yield Finding("settings", "note", notice)


async def _with_store(options: AgentOptions, store: Store) -> list[Finding]:
    findings, settings = list[Finding](), options.settings
    try:
        agent = Agent.of(options, store)
        try:
            findings += await _models(agent)
            agent.check(settings)
            service.check(options, runs=False)
        finally:
            await agent.close()
        findings.insert(
            0,
            Finding(
                "settings", "ok", f"{files.own_file()}{'' if files.own_file().exists() else ', which is not there yet'}"
            ),
        )
    except LuffError as error:
        findings.insert(0, Finding("settings", "problem", str(error)))
    for server in await tried(store, settings.mcp_servers, options.workspace):
        is_ready = server.state == "ready"
        advice = "" if is_ready else f". Mend its entry, or run: luff mcp remove {server.name}"
        findings.append(Finding("mcp", "ok" if is_ready else "problem", f"{server.name}: {server.status}{advice}"))
    return [*findings, _sandbox(settings), *_skills(options.workspace, store), *_others(settings)]


async def _models(agent: Agent) -> list[Finding]:
    settings, models, health = agent.options.settings, agent.models, await agent.health()
    chain = policy.chain_for(policy.default_choice(settings, os.environ), settings.routing, models.catalogue)
    findings = []
    for name in (name for name in chain.models if not is_local(name)):
        facts = models.directory.facts(name)
        if facts.problem:
            findings.append(Finding("keys", "problem", f"{name}: {facts.problem}."))
        elif mark := health.mark_on(facts.address, time.time()):
            findings.append(
                Finding("keys", "note", f"{name}: {describe(mark, time.time())}. To try it again: luff models reset")
            )
        else:
            target = models.catalogue.target(name)
            findings.append(
                Finding("keys", "ok", f"{name}: {'has a key' if target.key else 'needs no key'}. It was not asked.")
            )
    if not findings:
        variables = ", ".join(models.catalogue.key_variables().values())
        findings.append(Finding("keys", "note", f"No hosted model is in use. For one, set any of: {variables}."))
    local = next(filter(is_local, [*chain.models, settings.routing.local_classifier or ""]), None)
    findings.append(_local_model(local))
    if settings.routing.local_classifier == embedded.NAME:
        try:
            embedded.download(lambda question: False)
            findings.append(Finding("classifier", "ok", "downloaded"))
        except LuffError as error:
            findings.append(Finding("classifier", "problem", f"{error} See: luff local setup"))
    return findings


def _local_model(name: str | None) -> Finding:
    try:
        found = weights.at_hand("" if name in (None, "local") else str(name).removeprefix("local:"))
    except LuffError as error:
        return Finding("local model", "problem" if name else "note", str(error))
    if found:
        return Finding("local model", "ok", f"{found} is downloaded")
    return Finding(
        "local model",
        "problem" if name else "note",
        f"It is not downloaded. Run: luff local setup --model {name or ''}".strip(),
    )


def _sandbox(settings: Settings) -> Finding:
    is_needed = settings.sandbox.enabled or any(preset.sandbox for preset in settings.agents.values())
    try:
        return Finding("sandbox", "ok", sandbox.program())
    except LuffError as error:
        return Finding(
            "sandbox", "problem" if is_needed else "note", str(error) if is_needed else f"Not in use. {error}"
        )


def _skills(root: Path, store: Store) -> Iterator[Finding]:
    found, problems = skills.discover(Workspace(root, project_of(root), store.folder("doctor")), users=True)
    if found:
        yield Finding("skills", "ok", f"{counted(len(found), 'skill')}: {', '.join(found)}")
    yield from (Finding("skills", "problem", problem) for problem in problems)


def _others(settings: Settings) -> Iterator[Finding]:
    if exporter := exporters.chosen_exporter(settings.tracing):
        yield Finding("tracing", "note", f"The exporter {exporter} is asked for. Nothing was sent to it.")
    if not shutil.which("rg"):
        yield Finding("search", "note", "Without ripgrep (rg) on the PATH, searching a large project is slower.")
