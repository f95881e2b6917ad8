"""Gemma as the router's classifier, behind a LiteRT-LM server."""

import importlib.util
import shutil
import subprocess
import urllib.parse

from luff import system
from luff.core.text import one_line
from luff.errors import ModelUnavailableError, UsageError
from luff.extras import how_to_add
from luff.local import hub
from luff.local.service import Service, is_listening
from luff.providers.target import Target
from luff.settings.schema import GemmaClassifier, Price

REPOSITORY, FILE, SIZE = "litert-community/Gemma3-1B-IT", "gemma3-1b-it-int4.litertlm", "584 MB"
TERMS = "https://ai.google.dev/gemma/terms"
SERVICE = "gemma"
MAX_TOKENS = 256

_SETTING = "experimental.gemmaModelRouter.classifier"


def target(settings: GemmaClassifier) -> Target:
    try:
        parts = urllib.parse.urlsplit(host := settings.host.rstrip("/"))
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise UsageError(f"{_SETTING}.host must be an address such as http://localhost:9379, not {settings.host!r}.")
    request: dict[str, object] = {"temperature": 0, "max_completion_tokens": MAX_TOKENS}
    if settings.api == "gemini":  # This replaces the schema, which the servers of that format do not take.
        config = {"temperature": 0, "maxOutputTokens": MAX_TOKENS, "responseMimeType": "application/json"}
        request = {"generationConfig": config}
    url = host if settings.api == "gemini" else f"{host.removesuffix('/v1')}/v1"
    return Target(
        SERVICE, settings.model, settings.api, url, proxy="", request=request, price=Price(0, 0), streams=False
    )


def install(model: str) -> None:
    """Download the weights, and import them into LiteRT-LM as `model`."""
    command = _litert()
    try:
        weights = hub.download(REPOSITORY, FILE)
    except ModelUnavailableError as error:
        how = f"Accept the terms on the Hugging Face page of {REPOSITORY}, and set HF_TOKEN to your token."
        raise ModelUnavailableError(f"{error} {how}" if "HTTP 40" in str(error) else str(error)) from None
    done = subprocess.run([*command, "import", str(weights), model], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise ModelUnavailableError(
            f"litert-lm could not import {weights}: {one_line(done.stderr or done.stdout, 300)}"
        )


def ensure_server(settings: GemmaClassifier) -> None:
    """Start one, unless something is listening there already."""
    if is_listening(settings.host):
        return
    if not target(settings).is_on_this_machine:
        raise ModelUnavailableError(
            f"Nothing listens at {settings.host}, and Luff only starts servers on this machine."
        )
    port = urllib.parse.urlsplit(settings.host).port or 80
    if settings.api == "openai-chat":
        argv = [*_litert(), "serve", "--port", str(port)]
    elif program := shutil.which("lit"):
        argv = [program, "serve", f"--port={port}"]
    else:
        raise ModelUnavailableError(
            f"Nothing listens at {settings.host}, and `lit` is not on the PATH. Run: luff local setup --gemma"
        )
    Service(SERVICE).start(argv, f"{settings.model} at port {port}", settings.host, lambda: is_listening(settings.host))


def check_installed() -> None:
    if not all(map(importlib.util.find_spec, ("litert_lm_cli", "huggingface_hub"))):
        raise ModelUnavailableError(f"LiteRT-LM is not installed. Add it with: {how_to_add('gemma')}")


def _litert() -> list[str]:
    check_installed()
    return system.python_module("litert_lm_cli.main")
