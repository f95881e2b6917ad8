"""`luff local`: setting up what runs on this machine, and looking after its servers."""

import asyncio
import collections
import sys
import time
from collections.abc import Callable

from msgspec.structs import replace

from luff.cli.exits import COMPLETED
from luff.cli.models import Folder
from luff.cli.output import confirm, say, table, write, write_json
from luff.core.conversation import Context
from luff.display import harmless
from luff.errors import ModelUnavailableError, UsageError
from luff.local import embedded, gemma, weights
from luff.local import model as embedded_model
from luff.local.model import LocalModel
from luff.local.service import Service, is_listening
from luff.providers.base import Model, ModelFailure
from luff.providers.catalogue import is_local
from luff.providers.http import HttpModel
from luff.routing import classifiers, policy
from luff.routing.strategies import RouteRequest
from luff.selection.utility_models import ask
from luff.settings import files
from luff.settings.schema import EMBEDDED, Settings

PROBE = "Fix the typo in the first line of README.md"
PROBE_SECONDS = 300
SERVERS = (embedded_model.SERVICE, gemma.SERVICE)

Consent = Callable[[str], bool]


def setup(classifier: bool, model: str | None, gemma: bool, accept_terms: bool, yes: bool) -> int:
    def consent(question: str) -> bool:
        if yes or confirm(question):
            return True
        raise UsageError(f"Nothing was downloaded. {question} To say yes, add --yes.")

    settings = files.load_own()
    if gemma and model:
        raise UsageError("--gemma and --model each set up one thing. Run them one after the other.")
    if gemma:
        values = _set_up_gemma(settings, consent, accept_terms)
    else:
        values = _set_up_model(model, consent, classifier) if model else _set_up_classifier(settings, consent)
    say(f"Set {', '.join(values)} in {files.save(values)}.")
    if "model.name" not in values and not (chain := Folder().chain(None)).fast:
        how = "set routing.strong and routing.fast, or a provider's key" if chain.auto else "set model.name to auto"
        say(f"The classifier only runs when auto has two tiers to choose from: {how}.")
    return COMPLETED


def start(server: str | None) -> int:
    settings = files.load_own()
    model, router = _embedded_model(settings), settings.experimental.gemma_model_router
    wanted = [server] if server else [name for name, used in zip(SERVERS, (model, router.enabled), strict=True) if used]
    if embedded_model.SERVICE in wanted:
        record = _opened(model or "local", confirm).share()
        say(f"{record.serves} is served at {record.address}.")
    if gemma.SERVICE in wanted:
        gemma.ensure_server(router.classifier)
        say(f"Gemma's server is at {router.classifier.host}.")
    if not wanted:
        say("Your settings use no local server, and the embedded classifier needs none. See: luff local setup --help")
    return COMPLETED


def stop(server: str | None) -> int:
    stopped = [name for name in ([server] if server else SERVERS) if Service(name).stop()]
    say(f"Stopped the server of: {', '.join(stopped)}." if stopped else "No server that Luff started is running.")
    return COMPLETED


def status(output_format: str) -> int:
    settings = files.load_own()
    router, model = settings.experimental.gemma_model_router, _embedded_model(settings)
    idle = {embedded_model.SERVICE: "not running: each Luff starts its own" if model else "not running"}
    if router.enabled and is_listening(router.classifier.host):
        idle[gemma.SERVICE] = f"running at {router.classifier.host}, not started by Luff"
    have = "downloaded" if embedded.is_downloaded() else "not downloaded"
    rows = [("classifier", settings.routing.local_classifier == EMBEDDED, have)]
    for name, used in zip(SERVERS, (bool(model), router.enabled), strict=True):
        record = Service(name).running()
        state = record and f"running {record.serves}, at {record.address} (pid {record.pid})"
        rows.append((name, used, state or idle.get(name, "not running")))
    if output_format == "json":
        write_json([dict(zip(("name", "in_use", "state"), row, strict=True)) for row in rows])
    else:
        lines = ([name, "yes" if used else "no", state] for name, used, state in rows)
        write(sys.stdout, table([["", "IN USE", "STATE"], *lines]))
    return COMPLETED


def logs(server: str | None, lines: int) -> int:
    paths = [path for name in ([server] if server else SERVERS) if (path := Service(name).log).exists()]
    for path in paths:
        with path.open(encoding="utf-8", errors="replace") as log:
            write(sys.stdout, harmless(f"{path}:\n{''.join(collections.deque(log, lines))}"))
    if not paths:
        say("There is no log: Luff has started no such server.")
    return COMPLETED


def _set_up_classifier(settings: Settings, consent: Consent) -> dict[str, object]:
    embedded.download(consent)
    loaded, started = embedded.Embedded(embedded.own_examples(settings.routing.examples)), time.perf_counter()
    _report(classifiers.Rating(*loaded.classify(PROBE)), started)
    return {"routing.localClassifier": EMBEDDED}


def _set_up_model(name: str, consent: Consent, classifies: bool) -> dict[str, object]:
    model = _opened(name, consent)
    model.share()
    _probe(model, Service(embedded_model.SERVICE), classifies)
    return {"routing.localClassifier" if classifies else "model.name": model.name}


def _set_up_gemma(settings: Settings, consent: Consent, accepted: bool) -> dict[str, object]:
    gemma.check_installed()
    served = replace(settings.experimental.gemma_model_router.classifier, api="openai-chat")
    target = gemma.target(served)
    if not (accepted or confirm(f"Gemma comes under Google's terms: {gemma.TERMS}\nDo you accept them?")):
        raise UsageError(f"Nothing was downloaded. Read Gemma's terms at {gemma.TERMS}, then add --accept-terms.")
    consent(f"Download {gemma.REPOSITORY} ({gemma.SIZE})?")
    gemma.install(served.model)
    gemma.ensure_server(served)
    _probe(HttpModel(target), Service(gemma.SERVICE), classifies=True)
    key = "experimental.gemmaModelRouter"
    return {f"{key}.classifier.api": served.api, f"{key}.enabled": True}


def _probe(model: Model, service: Service, classifies: bool) -> None:
    """What does not answer is stopped, and never written into the settings."""
    classifier, started = classifiers.two_way(), time.perf_counter()
    query = classifier.query(bounded=isinstance(model, LocalModel)), classifiers.shown(RouteRequest(PROBE, (), "", ""))

    async def reply() -> str:
        try:
            async with asyncio.timeout(PROBE_SECONDS):
                return (await ask(model, *(query if classifies else (Context("Answer in one word."), "Hello!"))))[0]
        finally:
            await model.close()

    try:
        text = asyncio.run(reply())
        if classifies:
            return _report(classifier.read(text), started)
    except (ModelFailure, TimeoutError, classifiers.BabbleError) as error:
        service.stop()
        raise ModelUnavailableError(
            f"{model.name} started, but did not answer: {str(error) or 'it took too long'}. Your settings are "
            "unchanged. See: luff local logs"
        ) from None
    return say(f"It answered in {time.perf_counter() - started:.1f} s, and stays running until: luff local stop")


def _report(rating: classifiers.Rating, started: float) -> None:
    tier = {True: "strong", False: "fast", None: "unsure"}[rating.hard]
    say(f"It rated “{PROBE}” as {tier} in {(time.perf_counter() - started) * 1000:,.0f} ms: {rating.reason}")


def _opened(name: str, consent: Consent) -> LocalModel:
    if not is_local(name):
        raise UsageError(f"{name!r} is not an embedded model. Write local, local:OWNER/REPO[:QUANT] or a .gguf file.")
    return weights.open_model("" if name == "local" else name.removeprefix("local:"), consent, say)


def _embedded_model(settings: Settings) -> str | None:
    chain = policy.chain_for(settings.model.name, settings.routing, Folder().catalogue)
    return next(filter(is_local, [settings.routing.local_classifier or "", *chain.models]), None)
