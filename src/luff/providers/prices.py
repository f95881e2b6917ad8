"""What a request cost, in US dollars, and what else the price list knows of a model."""

import asyncio
import datetime
import importlib

from luff.core.conversation import Usage
from luff.providers.target import Target
from luff.providers.windows import Window
from luff.settings.schema import Price
from luff.threads import in_thread


class Tariff:
    def __init__(self, target: Target) -> None:
        self._target, self._price, self._model = target, target.price, target.model
        self._loading: asyncio.Future[object] | None = None

    def prepare(self) -> None:
        """genai-prices takes half a second to import, which is best spent while a model is answering."""
        if isinstance(self._price, str) and not self._loading:
            self._loading = asyncio.get_running_loop().run_in_executor(None, importlib.import_module, "genai_prices")

    async def window(self) -> Window:
        """A server on this machine has the window that it was started with, whatever its model is called."""
        if self._target.is_on_this_machine and not isinstance(self._price, str):
            return Window()
        return await in_thread(lambda: _listed_window(self._target))

    async def cost(self, usage: Usage) -> float | None:
        if isinstance(self._price, Price):
            return _at(self._price, usage)
        self.prepare()
        if not self._loading:
            return None
        await asyncio.shield(self._loading)
        import genai_prices

        counts = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
        )
        try:
            return float(genai_prices.calc_price(counts, self._model, provider_id=self._price).total_price)
        except (LookupError, ValueError):  # The model is not listed, or the server's counts do not add up.
            return None


def _listed_window(target: Target) -> Window:
    from genai_prices.data_snapshot import get_snapshot
    from genai_prices.types import TieredPrices

    provider = target.price if isinstance(target.price, str) else None
    for url in (target.base_url, None):  # By its address, a declared provider may turn out to be a listed one.
        try:
            _, model = get_snapshot().find_provider_model(target.model, None, provider, url)
        except LookupError:
            continue
        rate = model.get_prices(datetime.datetime.now(datetime.UTC)).input_mtok
        steps = [tier.start for tier in rate.tiers] if isinstance(rate, TieredPrices) else []
        return Window(model.context_window, min(steps, default=None))
    return Window()


def _at(price: Price, usage: Usage) -> float:
    fresh = usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens
    read, write = (price.input if rate is None else rate for rate in (price.cache_read, price.cache_write))
    cached = usage.cache_read_tokens * read + usage.cache_write_tokens * write
    return (max(fresh, 0) * price.input + cached + usage.output_tokens * price.output) / 1e6
