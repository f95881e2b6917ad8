"""What proves to a provider who is asking: a fixed key, or one that is fetched and renewed."""

import asyncio
import importlib
import time

from luff.core.text import one_line
from luff.providers.grants import Grant, not_granted
from luff.providers.target import Target
from luff.threads import in_thread

SIGN_IN_SECONDS = 60.0


class Credentials:
    """The models of one provider share it, and requests that come together share one renewal."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._grant, self._until = Grant(target.key), 0.0 if target.renews_key else float("inf")
        self._renewal: asyncio.Task[Grant] | None = None

    async def current(self) -> Grant:
        """Raises `ModelFailure`."""
        if time.time() < self._until:
            return self._grant
        if not self._renewal or self._renewal.done():
            self._renewal = asyncio.create_task(self._renew())
            self._renewal.add_done_callback(lambda task: task.cancelled() or task.exception())
        # A request that is cut, or has a short deadline, leaves the renewal running for the next.
        return await asyncio.shield(self._renewal)

    def refused(self, grant: Grant) -> None:
        if grant is self._grant and self._target.renews_key:
            self._until = 0.0

    async def close(self) -> None:
        if self._renewal and self._renewal.cancel():
            await asyncio.wait([self._renewal])

    async def _renew(self) -> Grant:
        target = self._target
        if target.key_command:
            from luff.providers.key_command import key_from

            grant = Grant(await key_from(target.key_command, target.key_source), target.key_seconds)
        else:
            grant = await _sign_in(target)
        self._grant, self._until = grant, time.time() + grant.seconds
        return grant


async def _sign_in(target: Target) -> Grant:
    advice = "Check that Luff's extra of that name is installed"
    try:
        async with asyncio.timeout(SIGN_IN_SECONDS):
            cloud = await in_thread(lambda: importlib.import_module(f"luff.providers.clouds.{target.cloud}"))
            advice = cloud.ADVICE
            grant: Grant = await in_thread(lambda: cloud.sign_in(target))
            return grant
    except Exception as error:  # The vendors' libraries raise many kinds, from the programs and servers that they ask.
        why = f"no answer in {SIGN_IN_SECONDS:g} s" if isinstance(error, TimeoutError) else one_line(str(error), 300)
        raise not_granted(f"cannot sign in to {target.cloud}: {why.rstrip('.')}. {advice}") from None
