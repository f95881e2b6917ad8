"""Finding the window of a model that the catalogue does not know, by asking its server.

One request lists the models. A server that has no such list is asked nothing more. Some lists have the window, and
otherwise the pages of Ollama, llama.cpp and LM Studio are asked for together. Any failure means "not known".
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import Struct

from luff.providers.target import Target

SECONDS = 2.0
LOADING_SECONDS = 300.0
SMALLEST_WINDOW = 256
HOW_TO_RAISE = (
    "To raise it, start Ollama with OLLAMA_CONTEXT_LENGTH=64000, or set the context length in Ollama's app, "
    "or num_ctx in the Modelfile"
)

# From a path under the server's root, a body to post and a time limit, to the JSON of the answer or None.
Ask = Callable[[str, dict[str, Any] | None, float], Awaitable[Any]]


class Window(Struct, frozen=True):
    tokens: int | None = None
    price_rises_at: int | None = None
    is_ollama: bool = False  # It cuts a prompt that does not fit, and does not say so.


async def of_server(target: Target, ask: Ask, list_path: str, notify: Callable[[str], None]) -> Window:
    if target.seems_ollama and (window := await _of_ollama(target, ask, notify)).is_ollama:
        return window
    if target.seems_ollama and not target.guesses_window:
        return Window()
    if not (listed := _entries(await ask(list_path, None, SECONDS), "data")):
        return Window()
    # These are vLLM's, OpenRouter's, Groq's, and Anthropic's or LiteLLM's.
    fields = ("max_model_len", "context_length", "context_window", "max_input_tokens")
    if tokens := _tokens(_named(listed, "id", target.model), *fields):
        return Window(tokens)
    ollama, llama_cpp, lm_studio = await asyncio.gather(
        _of_ollama(target, ask, notify), ask("/props", None, SECONDS), ask("/api/v0/models", None, SECONDS)
    )
    if ollama.is_ollama:
        return ollama
    slot = llama_cpp.get("default_generation_settings") if isinstance(llama_cpp, dict) else None
    loaded = _named(_entries(lm_studio, "data") or [], "id", target.model)
    return Window(_tokens(slot, "n_ctx") or _tokens(loaded, "loaded_context_length"))


async def _of_ollama(target: Target, ask: Ask, notify: Callable[[str], None]) -> Window:
    """Ollama settles a window when it loads the model, which a request with no prompt makes it do."""
    if target.model.endswith((":cloud", "-cloud")):  # Ollama passes these on, and loads nothing.
        return Window()
    if (running := _entries(await ask("/api/ps", None, SECONDS), "models")) is None:
        return Window()
    names = target.model, f"{target.model}:latest"
    if not _named(running, "name", *names):
        notify(f"Waiting for Ollama to load {target.model}.")
        await ask("/api/generate", {"model": target.model, "stream": False}, LOADING_SECONDS)
        running = _entries(await ask("/api/ps", None, SECONDS), "models") or []
    return Window(_tokens(_named(running, "name", *names), "context_length"), is_ollama=True)


def _entries(page: object, key: str) -> list[dict[str, Any]] | None:
    entries = page.get(key) if isinstance(page, dict) else None
    return [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else None


def _named(entries: list[dict[str, Any]], key: str, *names: str) -> dict[str, Any] | None:
    wanted = [name.lower() for name in names]
    return next((entry for entry in entries if str(entry.get(key)).lower() in wanted), None)


def _tokens(entry: object, *fields: str) -> int | None:
    values = [entry.get(field) for field in fields] if isinstance(entry, dict) else []
    return next((value for value in values if type(value) is int and SMALLEST_WINDOW <= value < 2**31), None)
