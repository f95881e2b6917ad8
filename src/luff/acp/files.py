"""The editor's own methods for files, through which the file tools reach its unsaved text."""

import asyncio
import contextlib
from pathlib import Path

from acp import Client, RequestError, schema

READ_SECONDS, SAVE_SECONDS = 5, 30  # A save may run a formatter.
_FAILURES = RequestError, ValueError, ConnectionError, TimeoutError


class EditorFiles:
    def __init__(self, client: Client, offered: schema.FileSystemCapabilities) -> None:
        self._client, self._can_save = client, bool(offered.write_text_file)
        self.session_id = ""  # It is set as soon as the session exists.

    async def text_of(self, path: Path) -> str | None:
        with contextlib.suppress(*_FAILURES):
            async with asyncio.timeout(READ_SECONDS):
                return (await self._client.read_text_file(session_id=self.session_id, path=str(path))).content
        return None

    async def save(self, path: Path, text: str) -> None:
        if self._can_save:
            with contextlib.suppress(*_FAILURES):
                async with asyncio.timeout(SAVE_SECONDS):
                    await self._client.write_text_file(session_id=self.session_id, path=str(path), content=text)
