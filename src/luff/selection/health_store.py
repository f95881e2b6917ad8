"""The models' health, where every session and process sees it."""

import time
from collections.abc import Callable

import msgspec

from luff.routing.health import Address, Health, Mark
from luff.store import Store

# Helper requests have a board of their own, so that their failures never move a session to another model.
MAIN, UTILITY = "health", "utility-health"


class HealthStore:
    def __init__(self, store: Store, name: str = MAIN) -> None:
        self._store, self._name = store, name

    async def read(self) -> Health:
        return _decode(await self._store.shared(self._name))

    async def mark(self, key: str, mark: Mark) -> None:
        await self._change(lambda health: health.marked(key, mark, time.time()))

    async def heal(self, address: Address) -> None:
        if (health := await self.read()) != health.healed(address):
            await self._change(lambda health: health.healed(address))

    async def reset(self) -> None:
        await self._change(lambda health: Health())

    async def _change(self, change: Callable[[Health], Health]) -> None:
        await self._store.change_shared(self._name, lambda text: msgspec.json.encode(change(_decode(text))).decode())


def _decode(text: str | None) -> Health:
    return msgspec.json.decode(text, type=Health) if text else Health()
