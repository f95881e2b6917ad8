"""`luff doctor`. It downloads nothing, and asks a hosted model only with --online."""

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
from luff.providers.base import ModelFailure
from luff.providers.catalogue import is_local
from luff.providers.target import Target
from luff.providers.trial import try_out
from luff.routing import policy
from luff.routing.health import describe
from luff.settings import files
from luff.settings.home import store_location
from luff.settings.project import project_of
from luff.settings.schema import EMBEDDED, Settings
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


def run(output_format: str, *, online: bool = False) -> int:
    async def gathered() -> list[Finding]:
        return [finding async for finding in _findings(online)]

    findings = asyncio.run(gathered())
    if output_format == "json":
        write_json(findings)
    else:
        marks = {"ok": "✓", "note": "·", "problem": "✗"}
        write(sys.stdout, harmless("".join(f"{marks[it.status]} {it.check:<12} {it.text}\n" for it in findings)))
    return FAILED if any(each.status == "problem" for each in findings) else COMPLETED


async def _findings(online: bool) -> AsyncIterator[Finding]:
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
        for finding in await _with_store(options, store, online):
            yield finding
    for notice in dict.fromkeys(notices):
        yield Finding("settings", "note", notice)


async def _with_store(options: AgentOptions, store: Store, online: bool) -> list[Finding]:
    findings, settings = list[Finding](), options.settings
    try:
        agent = Agent.of(options, store)
        try:
            findings += await _models(agent, online)
            agent.check(settings)
            service.check(options, runs=False)
            if online:
                findings += await _asked(agent)
        finally:
            await agent.close()
        own = files.own_file()
        findings.insert(0, Finding("settings", "ok", str(own) if own.exists() else f"{own}, which is not there yet"))
    except LuffError as error:
        findings.insert(0, Finding("settings", "problem", str(error)))
    for server in await tried(store, settings.mcp_servers, options.workspace):
        is_ready = server.state == "ready"
        advice = "" if is_ready else f". Mend its entry, or run: luff mcp remove {server.name}"
        findings.append(Finding("mcp", "ok" if is_ready else "problem", f"{server.name}: {server.status}{advice}"))
    return [*findings, _sandbox(settings), *_skills(options.workspace, store), *_others(settings)]


async def _models(agent: Agent, online: bool) -> list[Finding]:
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
            access = _access(models.catalogue.target(name))
            findings.append(Finding("keys", "ok", f"{name}: {access}.{'' if online else ' It was not asked.'}"))
    if not findings:
        variables = ", ".join(models.catalogue.key_variables().values())
        findings.append(Finding("keys", "note", f"No hosted model is in use. For one, set any of: {variables}."))
    local = next(filter(is_local, [*chain.models, settings.routing.local_classifier or ""]), None)
    findings.append(_local_model(local))
    if settings.routing.local_classifier == EMBEDDED:
        try:
            embedded.download(lambda question: False)
            findings.append(Finding("classifier", "ok", "downloaded"))
        except LuffError as error:
            findings.append(Finding("classifier", "problem", f"{error} See: luff local setup"))
    return findings


def _access(target: Target) -> str:
    if target.key_command:
        return "gets its key from a command"
    if target.signs_in:
        return "signs in with the cloud's own credentials"
    if target.key:
        return "has a key"
    return "has headers of your own, and no key" if target.headers else "needs no key"


async def _asked(agent: Agent) -> list[Finding]:
    """Of the chain, its helpers' model and the models listed under `providers`. Health is neither read nor written."""
    settings, models = agent.options.settings, agent.models
    chain = policy.chain_for(policy.default_choice(settings, os.environ), settings.routing, models.catalogue)
    helpers = policy.utility_models(settings, models.catalogue, chain.models[0])
    listed = [f"{provider}:{model}" for provider, each in settings.providers.items() for model in each.models]
    names = [*chain.models, *(helpers if settings.routing.utility else helpers[:1]), *listed]
    findings, passed_over = list[Finding](), list[Finding]()
    for name in (name for name in dict.fromkeys(names) if not is_local(name)):
        started = time.monotonic()
        try:
            warnings = await try_out(await models.get(name), chain.link(name).effort or settings.model.effort)
        except LuffError as error:
            findings.append(Finding("online", "problem", f"{name}: not asked. {error}"))
        except ModelFailure as failure:
            findings.append(Finding("online", "problem", f"{name}: {failure.reason.rstrip('.')}."))
            if failure.refused == "access" and chain.auto and not chain.written and name in chain.models:
                passed_over.append(findings[-1])
        else:
            facts = models.directory.facts(name)
            window = f"{'is' if facts.is_certain else 'is not known, and is taken as'} {facts.window:,} tokens"
            text = f"{name}: called a tool in {time.monotonic() - started:.1f} s. Its window {window}."
            findings.append(Finding("online", "ok", text))
            findings += [Finding("online", "note", warning) for warning in warnings]
    if len(passed_over) < len(chain.models):
        for finding in passed_over:
            finding.status, finding.text = "note", f"{finding.text} `auto` passes over it."
    return findings or [Finding("online", "problem", "There is no hosted model to ask. Set a provider's key.")]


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
        if is_needed:
            return Finding("sandbox", "problem", str(error))
        return Finding("sandbox", "note", f"Not in use. {error}")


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
