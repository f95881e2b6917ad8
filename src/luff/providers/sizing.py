"""What one process knows of a model's true window, and the refusal of a prompt that would be cut in silence."""

import asyncio
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from luff.providers import windows
from luff.providers.base import ModelFailure
from luff.providers.prices import Tariff
from luff.providers.target import Target
from luff.providers.transport import Transport
from luff.providers.windows import HOW_TO_RAISE, Window

CRAMPED_TOKENS = 32_000
# The rest is for the reply, and for the error of an estimate.
USABLE = 0.9


class Sizing:
    def __init__(self, target: Target, transport: Transport, tariff: Tariff, notify: Callable[[str], None]) -> None:
        self._target, self._transport, self._tariff, self._notify = target, transport, tariff, notify
        self._found = Window()
        self._finding: asyncio.Task[None] | None = None
        self._said: set[str] = set()

    async def settle(self, *, afresh: bool = False) -> None:
        """It asks once. A request that is cut leaves the question running for the next."""
        if not (self._target.guesses_window or self._target.seems_ollama):
            return
        if not self._finding or (afresh and self._finding.done()):
            self._finding = asyncio.create_task(self._find())
        if not self._finding.done():
            await asyncio.shield(self._finding)

    async def check_fit(self, tokens: int) -> None:
        """Ollama is asked again if it did not say, or seems too small: it may have been started anew since."""
        await self.settle()
        is_ollama = self._found.is_ollama or self._target.seems_ollama
        if is_ollama and tokens > (self._found.tokens or 0) * USABLE:
            await self.settle(afresh=True)
        window = self._found.tokens
        if self._found.is_ollama and window and tokens > window * USABLE:
            raise ModelFailure(
                "context_overflow",
                f"Ollama's window of {window:,} tokens is too small for a prompt of about {tokens:,} and a reply, "
                f"so nothing was sent. {HOW_TO_RAISE}",
                scope="reply",
            )

    @property
    def warning(self) -> str | None:
        found, model = self._found, self._target.model
        if found.is_ollama and not found.tokens:
            return f"Ollama did not say how large a window {model} has. It may cut a long prompt in silence."
        if found.is_ollama and found.tokens and found.tokens < CRAMPED_TOKENS:
            return f"Ollama gives {model} a window of only {found.tokens:,} tokens. {HOW_TO_RAISE}."
        return None

    def applied_to(self, target: Target) -> Target:
        """The very same target, if there is no news. A window from the settings stands."""
        found = self._found
        is_news = target.guesses_window or found.tokens != target.window
        if not (found.tokens and self._target.guesses_window and is_news):
            return target
        traits = replace(target.traits, price_rises_at=target.traits.price_rises_at or found.price_rises_at)
        return replace(target, window=found.tokens, guesses_window=False, traits=traits)

    async def close(self) -> None:
        if self._finding and self._finding.cancel():
            await asyncio.wait([self._finding])

    async def _find(self) -> None:
        target, found = self._target, Window()
        if target.api != "gemini" and not target.cloud:
            found = await self._of_server()
        if not (found.tokens or found.is_ollama or target.seems_ollama):
            found = await self._tariff.window()
        if found.tokens or not self._found.tokens:
            self._found = found

    async def _of_server(self) -> Window:
        is_anthropic = self._target.api == "anthropic"
        root = self._transport.base_path.removesuffix("/v1")

        def headers(key: str | None) -> dict[str, str]:
            if is_anthropic:
                from luff.providers.anthropic import VERSION

                return {"anthropic-version": VERSION} | ({"x-api-key": key} if key else {})
            return {"authorization": f"Bearer {key}"} if key else {}

        async def ask(path: str, body: dict[str, Any] | None, seconds: float) -> Any:
            return await self._transport.page(root + path, headers, body, seconds)

        is_under_v1 = is_anthropic or root != self._transport.base_path
        return await windows.of_server(self._target, ask, "/v1/models" if is_under_v1 else "/models", self._say)

    def _say(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._notify(text)
