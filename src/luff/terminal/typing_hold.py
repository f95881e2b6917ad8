"""Telling the session that the user is writing a message, so that no change starts meanwhile."""

import asyncio
import contextlib
import math
import time

from luff.errors import LuffError
from luff.ids import new_id
from luff.session import Session
from luff.terminal.screen import Screen
from luff.terminal.view import View

RENEW_SECONDS = 1.0
TICK_SECONDS = 0.05


class TypingHold:
    """It runs beside the controller's actions, so that a first key never waits behind one of them."""

    def __init__(self, session: Session, view: View, screen: Screen) -> None:
        self.writer = new_id()
        self._session, self._view, self._screen = session, view, screen
        self._last_key = self._last_told = -math.inf
        self._is_held = False
        self._news = asyncio.Event()

    def note_key(self) -> None:
        self._last_key = time.monotonic()
        self._news.set()

    async def let_go(self) -> None:
        """Until the next key."""
        self._last_key = self._last_told = -math.inf
        if self._is_held:
            self._is_held = False
            await self._session.typing(done=True, writer=self.writer)

    async def run(self) -> None:
        while True:
            has_more_to_tell = self._is_held or self._has_fresh_key
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(TICK_SECONDS if has_more_to_tell else None):
                    await self._news.wait()
            self._news.clear()
            with contextlib.suppress(LuffError):  # The events will meet the same fault, and report it.
                await self._tell()

    @property
    def _has_fresh_key(self) -> bool:
        return self._last_key > self._last_told and time.monotonic() - self._last_key < 2 * RENEW_SECONDS

    async def _tell(self) -> None:
        screen, summary, now = self._screen, self._view.summary, time.monotonic()
        if screen.is_in_editor:  # Its keys cannot be seen from here.
            self._last_key = now
        if screen.draft.is_message or screen.is_in_editor:
            is_due = now - self._last_told >= min(RENEW_SECONDS, summary.config.typing_hold / 3)
            if self._has_fresh_key and is_due and summary.busy and summary.config.typing_hold:
                self._last_told = now
                self._is_held |= await self._session.typing(writer=self.writer)
        elif not screen.unfinished:  # A draft that was sent is stored first, so that no change can slip in between.
            await self.let_go()
